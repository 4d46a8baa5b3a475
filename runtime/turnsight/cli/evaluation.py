"""The commands `eval` and `calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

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
from turnsight.evaluation import gathering
from turnsight.evaluation.calibration import Refit, check_destination, write_refitted
from turnsight.evaluation.report import evaluation_lines, refit_lines
from turnsight.output import json_line
from turnsight.scoring.model import load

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
        help="JSON lines, a JSON array, CSV or TSV. Default: the bundle's readings of the replies.",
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
    model = load(folder, precision=precision, threads=threads)
    result = gathering.evaluate(paths or None, labels=labels, model=model, cache=not no_cache, processes=True)
    for line in result.sample.summary_lines():
        tell(line)
    if output is OutputFormat.TABLE:
        print(*evaluation_lines(result.figures), sep="\n")
    else:
        print(json_line(result.to_json()))
    _exit_if_unreadable(result.sample)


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
    model = load(folder, precision=precision, threads=threads)
    check_destination(model.bundle, out)  # a wrong folder should fail before the scoring, which may be long
    sample = gathering.gather(model, paths or None, labels, cache=not no_cache, processes=True)
    for line in sample.summary_lines():
        tell(line)
    refit = Refit.of(sample.cases, model.config, sample.against, tell)
    write_refitted(model.bundle, refit, out)
    if output is OutputFormat.TABLE:
        print(*refit_lines(refit, model.name, str(out)), sep="\n")
    else:
        print(json_line({"model": model.name, "out": str(out), **refit.to_json()}))
    _exit_if_unreadable(sample)


def _exit_if_unreadable(sample: gathering.Sample) -> None:
    if any(file.error for file in sample.files):
        raise typer.Exit(Exit.BAD_INPUT)
