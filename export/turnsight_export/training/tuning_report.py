"""What `train --from` measured out of fold, and what that means for a person who must choose a model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from turnsight.bundle.folder import Bundle
from turnsight.evaluation import metrics
from turnsight.evaluation.calibration import MIN_OF_EACH_CLASS, MIN_TURNS
from turnsight.evaluation.figures import Case, plain
from turnsight.output import printable


@dataclass(frozen=True)
class Tuning:
    source: str
    """The name of the model that was tuned."""
    turns: int
    corrections: int
    groups: int
    auroc_before: float
    auroc_after: float
    change_interval: tuple[float, float]
    """A paired 95% interval of after minus before, from resampling whole groups."""
    after_interval: tuple[float, float]

    @classmethod
    def of(cls, source: str, before: Sequence[Case], after: Sequence[Case]) -> Self:
        corrected, groups = [case.corrected for case in before], [case.group for case in before]
        old, new = (
            metrics.bootstrap_auroc(corrected, [case.score.p_correction for case in cases], groups)
            for cases in (before, after)
        )
        intervals = metrics.percentile_interval(new - old), metrics.percentile_interval(new)
        counts = len(before), sum(corrected), len(set(groups))
        return cls(source, *counts, float(old[0]), float(new[0]), *intervals)

    def to_json(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in asdict(self).items()}


def tuning_lines(tuning: Tuning, out: Path) -> Iterator[str]:
    """The report on the bundle that was written to `out`."""
    return map(printable, _lines(tuning, out))


def _lines(tuning: Tuning, out: Path) -> Iterator[str]:
    spec = Bundle.open(out).require_forecast()
    change, (low, high) = tuning.auroc_after - tuning.auroc_before, tuning.change_interval
    yield f"{tuning.source} fine-tuned on {tuning.turns:,} turns, {tuning.corrections:,} of them corrected"
    yield ""
    yield f"AUROC before  {tuning.auroc_before:6.3f}"
    yield f"AUROC after   {tuning.auroc_after:6.3f}  (out of fold, over {tuning.groups:,} groups)"
    yield f"change        {change:+.3f}  (95% interval {low:+.3f} to {high:+.3f})"
    yield ""
    bands = ", ".join(f"{band.precision:.0%} of the top {band.top:.0%}" for band in spec.bands or ())
    yield f"Corrected: {spec.base_rate:.0%} of all turns; by forecast, {bands}."
    scarcer = min(tuning.corrections, tuning.turns - tuning.corrections)
    if few := tuning.turns < MIN_TURNS or scarcer < MIN_OF_EACH_CLASS:
        yield (
            "Warning: with so few labels, these figures and the calibration are mostly noise. "
            f"Label {MIN_TURNS} turns, with at least {MIN_OF_EACH_CLASS} of each answer."
        )
    by_chance = "the tuned forecast is not clearly better than chance (0.5)"
    if warning := spec.calibration_warning or (None if tuning.after_interval[0] > 0.5 else by_chance):
        yield f"Warning: {warning}."
    if round(change, 3) <= 0:
        or_calibrate = "" if few else ", or use `turnsight calibrate` on it"
        yield f"Fine-tuning did not help. Keep {tuning.source}{or_calibrate}."
        yield f"The tuned copy is in {out}."
    elif not low > 0:
        yield "No gain is shown: a change of this size could be chance. More labels would tell."
        yield f"The tuned copy is in {out}."
    elif few or warning:
        yield f"Fine-tuning raised the AUROC. The tuned copy is in {out}, but do not yet rely on it."
    else:
        yield f"Fine-tuning helped. Use it with --model {out}"
