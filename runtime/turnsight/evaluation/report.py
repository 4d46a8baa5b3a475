"""The text reports of `eval` and `calibrate`."""

from collections.abc import Iterator, Sequence
from math import isnan

from turnsight.evaluation.calibration import Refit
from turnsight.evaluation.figures import MIN_GROUPS, READS_AS_CORRECTION, Evaluation, Figures, Ranking, Truth
from turnsight.output import printable

_AGAINST = {Truth.LABELS: "labels", Truth.READINGS: "its own readings of the replies (no labels)"}
_BASELINES = {"turn_length": "length of the turn", "previous_correction": "previous reply corrected"}
_COLUMNS = ("", "turns", "base rate", "top 10%", "AUROC", "95% interval", "within", "AP", "Brier", "ECE")
FEW_CORRECTIONS = 30


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    yield printable(f"{evaluation.model} against {_AGAINST[evaluation.against]}")
    yield ""
    yield from aligned(_summary(evaluation), right=False)
    yield ""
    parts: dict[str, Ranking] = {
        "forecast": evaluation.overall,
        "  not interrupted": evaluation.not_interrupted,
        **{f"  agent {printable(name)}": figures for name, figures in evaluation.agents.items()},
        **{f"  kind {printable(name)}": figures for name, figures in evaluation.kinds.items()},
        **{_BASELINES[name]: ranking for name, ranking in evaluation.baselines.items()},
        **({"reading of the reply": evaluation.reading} if evaluation.reading else {}),
    }
    yield from aligned([_COLUMNS, *(_row(name, part) for name, part in parts.items())])
    yield ""
    yield from _caveats(evaluation)


def refit_lines(refit: Refit, model: str, out: str) -> Iterator[str]:
    yield printable(f"{model} refitted to {_AGAINST[refit.against]}, on {refit.fitted_turns:,} turns")
    yield ""
    fits = {"forecast before": refit.before, "forecast after": refit.after}
    if refit.reading:
        fits |= {"reading before": refit.reading.before, "reading after": refit.reading.after}
    rows = [
        (name, *map(_number, (fit.mean_forecast, fit.mean_outcome, fit.brier, fit.calibration_error)))
        for name, fit in fits.items()
    ]
    header = (f"{refit.later_turns:,} later turns", "mean", "observed", "Brier", "calibration error")
    yield from aligned([header, *rows])
    yield ""
    bands = ", ".join(f"{band['precision']:.0%} of the top {band['top']:.0%}" for band in refit.bands)
    yield f"Corrected: {refit.base_rate:.0%} of all turns; by forecast, {bands}."
    low, high = refit.auroc_interval
    if not isnan(low):
        yield f"The forecast's AUROC is {refit.auroc:.2f} ({low:.2f}-{high:.2f}). A refit does not change it."
    if refit.warning:
        yield f"Warning: {refit.warning}."
        yield printable(f"The copy is in {out}, but do not rely on it to pick out turns.")
    elif not low > 0.5:
        yield "That is not clearly better than chance (0.5). More turns would tell."
        yield printable(f"The copy is in {out}, but do not yet rely on it to pick out turns.")
    else:
        yield printable(f"Use it with --model {out}")


def is_mostly_noise(ranking: Ranking) -> bool:
    return min(ranking.corrections, ranking.turns - ranking.corrections) < FEW_CORRECTIONS


def _summary(evaluation: Evaluation) -> list[tuple[str, str]]:
    overall = evaluation.overall
    labelled = evaluation.against is Truth.LABELS
    units = "groups" if labelled else "conversations"
    corrected = "corrected" if labelled else f"read as {READS_AS_CORRECTION} or more"
    interval = (
        f"an interval needs {MIN_GROUPS} {units}, with both corrections and other replies"
        if isnan(overall.auroc_interval[0])
        else f"95% interval {_interval(overall)}, resampling {evaluation.groups:,} {units}"
    )
    means = f"mean forecast {_number(overall.mean_forecast)}, observed {_number(overall.mean_outcome)}"
    rows = [
        ("AUROC", overall.auroc, interval),
        ("within project", overall.auroc_within_project, f"projects large enough: {overall.projects:,}"),
        ("precision in the top 10%", overall.precision_top_10, f"base rate {_number(overall.base_rate)}"),
        ("average precision", overall.average_precision, ""),
        ("coverage at 80% precision", overall.coverage_at_80_precision, ""),
        ("Brier score", overall.brier, ""),
        ("calibration error", overall.calibration_error, means),
    ]
    return [
        ("turns", f"{overall.turns:,}, of which {overall.corrections:,} {corrected}"),
        *((name, f"{_number(value):<5}  {note and f'({note})'}") for name, value, note in rows),
    ]


def _row(name: str, part: Ranking) -> tuple[str, ...]:
    top = brier = error = ""
    if isinstance(part, Figures):
        top, brier, error = map(_number, (part.precision_top_10, part.brier, part.calibration_error))
    ranking = (_number(part.auroc), _interval(part), _number(part.auroc_within_project))
    counts = (f"{part.turns:,}", _number(part.base_rate))
    return (name, *counts, top, *ranking, _number(part.average_precision), brier, error)


def _caveats(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.calibration_warning:
        yield f"Warning: {evaluation.calibration_warning}."
    if is_mostly_noise(evaluation.overall):
        yield f"With fewer than {FEW_CORRECTIONS} corrections or other replies, these are mostly noise."
    if evaluation.against is Truth.READINGS:
        yield f"Rates are mean readings. For ranking, {READS_AS_CORRECTION} or more counts as a correction."
        yield "Readings can be wrong, and may share mistakes with the forecast."
    yield "These figures are too good if the bundle was trained or calibrated on these transcripts."


def _interval(part: Ranking) -> str:
    low, high = part.auroc_interval
    return "-" if isnan(low) else f"{low:.3f}-{high:.3f}"


def _number(value: float) -> str:
    return "-" if isnan(value) else f"{value:.3f}"


def aligned(rows: Sequence[Sequence[str]], *, right: bool = True) -> Iterator[str]:
    """The lines of a plain table. The first column is aligned left."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        padded = (cell.rjust(width * right) for cell, width in zip(cells, others, strict=True))
        yield "  ".join([name.ljust(first), *padded]).rstrip()
