"""The commands `eval` and `calibrate`. They import what they need only when they run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turnsight.batch.tally import Tally
from turnsight.cli.common import (
    Exit,
    FormatOption,
    ModelOption,
    NoCacheOption,
    OutputFormat,
    PrecisionOption,
    ThreadsOption,
    tell,
)
from turnsight.output import json_line
from turnsight.scoring.model import Model, load

if TYPE_CHECKING:
    from turnsight.evaluation.figures import Case, Truth

PathsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="PATH",
        help="Transcripts or folders. Default: the labels' folder, or else this machine's history.",
        show_default=False,
    ),
]
LabelsOption = Annotated[
    Path | None,
    typer.Option(
        "--labels",
        metavar="FILE",
        readable=False,
        help="JSON lines, one for each reply. Default: the bundle's readings of the replies.",
    ),
]


def evaluate(
    paths: PathsArgument = None,
    labels: LabelsOption = None,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Measure how well a bundle forecasts, on labels or on your own history."""
    from turnsight.evaluation.figures import Evaluation
    from turnsight.evaluation.report import evaluation_lines

    model, tally = load(folder, precision=precision, threads=threads), Tally(tell)
    cases, against = _gather(model, paths or [], labels, tally, cache=not no_cache)
    evaluation = Evaluation.of(cases, model.name, against)
    lines = (
        evaluation_lines(evaluation) if output is OutputFormat.TABLE else [json_line(evaluation.to_json())]
    )
    print(*lines, sep="\n")
    if tally.failed:
        raise typer.Exit(Exit.BAD_INPUT)


def calibrate(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="A new folder for the refitted bundle.")],
    paths: PathsArgument = None,
    labels: LabelsOption = None,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Copy a bundle, with its probabilities refitted to you or your team."""
    from turnsight.evaluation.calibration import Refit, check_destination, write_refitted
    from turnsight.evaluation.report import refit_lines

    model, tally = load(folder, precision=precision, threads=threads), Tally(tell)
    check_destination(model.bundle, out)  # before the wait, not after it
    cases, against = _gather(model, paths or [], labels, tally, cache=not no_cache)
    refit = Refit.of(cases, model.config, against, tell)
    write_refitted(model.bundle, refit, out)
    if output is OutputFormat.TABLE:
        print(*refit_lines(refit, model.name, str(out)), sep="\n")
    else:
        print(json_line({"model": model.name, "out": str(out), **refit.to_json()}))
    if tally.failed:
        raise typer.Exit(Exit.BAD_INPUT)


def _gather(
    model: Model, paths: list[str], labels: Path | None, tally: Tally, *, cache: bool
) -> tuple[list["Case"], "Truth"]:
    from turnsight.evaluation.figures import Truth
    from turnsight.evaluation.gathering import gather_labels, gather_readings

    if labels is None:
        return gather_readings(model, paths, tally, cache=cache), Truth.READINGS
    return gather_labels(model, paths, labels, tally, cache=cache), Truth.LABELS
