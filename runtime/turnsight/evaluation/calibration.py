"""Fits a bundle's probabilities to earlier transcripts, and checks the fit on later ones."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np

from turnsight.bundle.folder import MANIFEST, Bundle
from turnsight.bundle.manifest import ForecastSpec, Platt
from turnsight.errors import InputError, first_line
from turnsight.evaluation import metrics
from turnsight.evaluation.figures import Case, Fit, Truth, fit
from turnsight.files import staged_folder

MIN_TURNS = 200
MIN_OF_EACH_CLASS = 30
MIN_TO_FIT = 15  # of each class, for a slope to mean anything
MIN_TO_CHECK = 30
EARLIER_SHARE = 0.7
MIN_SLOPE = 0.1  # a flat or falling fit would lose the order of the turns
_SUFFIX = "-calibrated"
_ROUNDING = 5e-8  # a score of 0 or 1 is one that was rounded


@dataclass(frozen=True, slots=True)
class Refit:
    against: Truth
    fitted_turns: int
    later_turns: int
    before: Fit
    after: Fit
    """Both on the later turns, which the fit never saw."""
    platt: dict[str, Platt]
    base_rate: float
    bands: list[dict[str, float]]

    @classmethod
    def of(
        cls, cases: Sequence[Case], config: ForecastSpec, against: Truth, warn: Callable[[str], None]
    ) -> Self:
        """Raises `InputError`, with the number that it needs, if there are too few cases."""
        earlier, later = split_by_time(cases)
        _require_enough(earlier, later)
        change = _fit(_forecasts(earlier), _outcomes(earlier))
        if change.a == MIN_SLOPE:
            warn("the forecast hardly ranks these turns, so the new one stays near their base rate")
        scale = sum(_changed(change, _forecasts(earlier))) / max(sum(_forecasts(earlier)), _ROUNDING)
        platt = {"corr": _compose(config.heads.correction, change)}
        for kind, old in config.heads.kinds.items():
            platt[f"grp_{kind}"] = _compose(old, _fit_kind(earlier, kind, scale))
        before = fit(_outcomes(later), _forecasts(later))
        after = fit(_outcomes(later), _changed(change, _forecasts(later)))
        if after.brier >= before.brier:
            warn("the refit did no better on the later transcripts, so the original may serve you as well")
        # A refit keeps the order of the turns, so every turn may inform the bands.
        bands = metrics.bands(_outcomes(cases), np.round(_changed(change, _forecasts(cases)), 7))
        base_rate = float(np.mean(_outcomes(cases)))
        return cls(against, len(earlier), len(later), before, after, platt, base_rate, bands)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"platt": {head: list(pair) for head, pair in self.platt.items()}}


def split_by_time(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """Whole transcripts, in the order in which they began: about 70% of the turns, and the rest."""
    by_source: dict[str | None, list[Case]] = {}
    for case in cases:
        by_source.setdefault(case.score.source, []).append(case)
    transcripts = sorted(by_source.values(), key=lambda its: (_began(its), its[0].score.source))
    ordered = [case for transcript in transcripts for case in transcript]
    cuts = np.cumsum([len(transcript) for transcript in transcripts[:-1]]).tolist()
    cut = min(cuts, key=lambda cut: abs(cut - EARLIER_SHARE * len(cases)), default=len(cases))
    return ordered[:cut], ordered[cut:]


def _began(cases: Sequence[Case]) -> float:
    """By the transcript's own clock or, if it has none, by the file's."""
    for case in cases:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(case.score.time or "").timestamp()
    with suppress(OSError):
        return Path(cases[0].score.source or "").stat().st_mtime
    return 0.0


def _require_enough(earlier: Sequence[Case], later: Sequence[Case]) -> None:
    turns, fitted = len(earlier) + len(later), sum(case.corrected for case in earlier)
    corrections = fitted + sum(case.corrected for case in later)
    needs = (
        (MIN_TURNS, turns, "turns with a label or a reply"),
        (MIN_OF_EACH_CLASS, corrections, "corrections"),
        (MIN_OF_EACH_CLASS, turns - corrections, "replies that are not corrections"),
        (MIN_TO_CHECK, len(later), "turns in later transcripts, to check the fit on"),
        (MIN_TO_FIT, fitted, "corrections in the earlier transcripts"),
        (MIN_TO_FIT, len(earlier) - fitted, "other replies in the earlier transcripts"),
    )
    for needed, found, what in needs:
        if found < needed:
            raise InputError(f"too few to calibrate: it needs {needed} {what}; found {found}")


def _fit(probabilities: Sequence[float], outcomes: Sequence[float]) -> Platt:
    """The change to make to the logits of these probabilities."""
    change = Platt(*metrics.fit_platt(_logits(probabilities), outcomes))
    return change if change.a > MIN_SLOPE else _with_mean(probabilities, float(np.mean(outcomes)), MIN_SLOPE)


def _fit_kind(cases: Sequence[Case], kind: str, scale: float) -> Platt:
    """A kind too rare for a fit of its own keeps its share of the corrections, which grew by `scale`."""
    probabilities = [case.score.kinds[kind] for case in cases]
    outcomes = [case.kinds[kind] for case in cases if kind in case.kinds]
    # Leaving out corrections of unknown kind would make every kind look rarer than it is.
    if len(outcomes) == len(cases) and sum(outcomes) >= MIN_TO_FIT:
        return _fit(probabilities, outcomes)
    return _with_mean(probabilities, scale * float(np.mean(probabilities)), 1.0)


def _with_mean(probabilities: Sequence[float], mean: float, slope: float) -> Platt:
    """The change with this slope that gives the probabilities this mean, by bisection."""
    scaled, low, high = slope * _logits(probabilities), -40.0, 40.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if (1 / (1 + np.exp(-scaled - middle))).mean() < mean else (low, middle)
    return Platt(slope, low)


def _compose(first: Platt, then: Platt) -> Platt:
    """A score's logit is `first` of the head's, so a change to it is another Platt of the head's."""
    return Platt(then.a * first.a, then.a * first.b + then.b)


def _changed(change: Platt, probabilities: Sequence[float]) -> list[float]:
    return [change(logit) for logit in _logits(probabilities).tolist()]


def _logits(probabilities: Sequence[float]) -> np.ndarray:
    clipped = np.clip(probabilities, _ROUNDING, 1 - _ROUNDING)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _forecasts(cases: Sequence[Case]) -> list[float]:
    return [case.score.p_correction for case in cases]


def _outcomes(cases: Sequence[Case]) -> list[float]:
    return [case.outcome for case in cases]


def check_destination(bundle: Bundle, out: Path) -> None:
    """Raises `InputError` unless `out` is a new or empty folder outside the bundle."""
    try:
        if out.resolve().is_relative_to(bundle.folder.resolve()):
            raise InputError(f"{out}: is in the bundle, which is never changed; choose another folder")
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out}: already exists; choose a new or empty folder")
    except (OSError, RuntimeError) as error:  # before Python 3.13, a loop of links is the latter
        raise InputError(f"{out}: {first_line(error)}") from error


def write_refitted(bundle: Bundle, refit: Refit, out: Path) -> None:
    """Built aside and then moved, so that a failure leaves no half of a bundle."""
    check_destination(bundle, out)
    manifest = json.dumps(refitted_manifest(bundle.manifest, refit), indent=1) + "\n"
    try:
        with staged_folder(out, last=MANIFEST) as scratch:
            _copy_contents(bundle.folder, scratch)
            (scratch / MANIFEST).write_text(manifest, encoding="utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {first_line(error)}") from error


def refitted_manifest(manifest: dict[str, Any], refit: Refit) -> dict[str, Any]:
    """The new probabilities, without the figures that were measured under the old."""
    record = refit.to_json()
    entries = {key: value for key, value in manifest.items() if key != "metrics"}
    entries["model"] = str(manifest["model"]).removesuffix(_SUFFIX) + _SUFFIX
    entries["platt"] = manifest["platt"] | record.pop("platt")
    entries["base_rate"], entries["bands"] = record.pop("base_rate"), record.pop("bands")
    entries["calibration"] = record
    if isinstance(int8 := manifest.get("int8"), dict):
        entries["int8"], entries["precision"] = int8 | {"verdict": None}, "fp32"
    return entries


def _copy_contents(source: Path, target: Path) -> None:
    """Without links or permissions: the original may be read-only, or links into a download cache."""
    for path in source.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            (target / path.name).mkdir()
            _copy_contents(path, target / path.name)
        else:
            shutil.copyfile(path, target / path.name)
