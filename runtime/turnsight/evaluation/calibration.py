"""Fits a bundle's probabilities to earlier transcripts, checks the fit on later ones, and writes a copy."""

import json
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec import structs

from turnsight.bundle.folder import MANIFEST, Bundle
from turnsight.bundle.manifest import Band, CalibrationSpec, ForecastSpec, Heads, Platt, Slope
from turnsight.errors import InputError, first_line
from turnsight.evaluation import metrics
from turnsight.evaluation.figures import MIN_GROUPS, Case, Fit, Truth, fit, plain
from turnsight.files import staged_folder

MIN_TURNS = 200
MIN_OF_EACH_CLASS = 30
MIN_TO_FIT = 15  # of each class; with fewer, a slope is mostly noise
MIN_TO_CHECK = 30
EARLIER_SHARE = 0.7
MIN_SLOPE = 0.1  # a slope of zero or less would lose or reverse the order of the turns
_SUFFIX = "-calibrated"


@dataclass(frozen=True)
class HeadsRefit:
    """The new calibration of the forecast's heads, or of the reading's."""

    before: Fit
    after: Fit
    """`before` and `after` are measured on the later turns, which the fit never saw."""
    slope: Slope
    platt: dict[str, Platt]
    base_rate: float
    bands: list[dict[str, float]]


@dataclass(frozen=True)
class Refit(HeadsRefit):
    """What `calibrate` found. The inherited fields describe the forecast."""

    against: Truth
    fitted_turns: int
    later_turns: int
    auroc: float
    auroc_interval: tuple[float, float]
    """The forecast's AUROC on all turns. A refit does not change it."""
    reading: HeadsRefit | None
    """None without labels, since readings cannot be fitted to themselves."""
    warning: str | None = None
    """The `calibration_warning` of the refitted bundle."""

    @classmethod
    def of(
        cls, cases: Sequence[Case], config: ForecastSpec, against: Truth, warn: Callable[[str], None]
    ) -> Self:
        """Raises `InputError`, with the number that it needs, if there are too few cases."""
        earlier, later = split_by_time(cases)
        if shortage := _shortage(earlier, later):
            raise InputError(f"too few to calibrate: {shortage}")
        forecast, reading = refit_heads(config.heads, earlier, later), None
        if against is Truth.LABELS and config.reply_heads:
            read = as_readings(earlier), as_readings(later)
            if shortage := _shortage(*read, needs_all=False):
                warn(f"too few replies have a reading, so the readings stay as they are: {shortage}")
            else:
                reading = refit_heads(config.reply_heads, *read)
        for name, heads in (("forecast", forecast), ("reading", reading)):
            if heads and heads.after.brier >= heads.before.brier:
                warn(f"the refitted {name} did no better than the original on the later transcripts")
        groups = [case.group for case in cases]
        draws = metrics.bootstrap_auroc(
            [case.corrected for case in cases],
            _forecasts(cases),
            groups if len(set(groups)) >= MIN_GROUPS else None,
        )
        # Readings that are not refitted now keep what an earlier calibration found about them.
        earlier_slope = config.calibration.reading_slope if config.calibration else None
        refitted = structs.replace(
            config,
            platt=config.platt | forecast.platt,
            base_rate=forecast.base_rate,
            bands=tuple(Band(**band) for band in forecast.bands),
            calibration=CalibrationSpec(forecast.slope, reading.slope if reading else earlier_slope),
        )
        return cls(
            **vars(forecast),
            against=against,
            fitted_turns=len(earlier),
            later_turns=len(later),
            auroc=float(draws[0]),
            auroc_interval=metrics.percentile_interval(draws),
            reading=reading,
            warning=refitted.calibration_warning,
        )

    def to_json(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in asdict(self).items()}


def split_by_time(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The earliest transcripts, which hold about 70% of the turns, and then the others."""
    by_session: dict[tuple[str | None, str | None], list[Case]] = {}
    for case in cases:  # a database holds many sessions in one file
        by_session.setdefault((case.score.source, case.score.session_id), []).append(case)
    transcripts = sorted(by_session.values(), key=lambda its: (_began(its), its[0].score.source))
    ordered = [case for transcript in transcripts for case in transcript]
    cuts = np.cumsum([len(transcript) for transcript in transcripts[:-1]]).tolist()
    cut = min(cuts, key=lambda cut: abs(cut - EARLIER_SHARE * len(cases)), default=len(cases))
    return ordered[:cut], ordered[cut:]


def _began(cases: Sequence[Case]) -> float:
    """When a transcript began. If it has no times, its file's time stands in."""
    for case in cases:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromisoformat(case.score.time or "").timestamp()
    with suppress(OSError):
        return Path(cases[0].score.source or "").stat().st_mtime
    return 0.0


def _shortage(earlier: Sequence[Case], later: Sequence[Case], *, needs_all: bool = True) -> str | None:
    """The first count that is too low. Without `needs_all`, only those of the two parts are checked."""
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
    for needed, found, what in needs if needs_all else needs[3:]:
        if found < needed:
            return f"it needs {needed} {what}; found {found}"
    return None


def as_readings(cases: Sequence[Case]) -> list[Case]:
    """The cases with each reading in the place of its forecast, so that the same code refits both."""
    return [
        replace(case, score=replace(case.score, p_correction=reply.p_correction, kinds=reply.kinds or {}))
        for case in cases
        if (reply := case.score.reply) and reply.p_correction is not None
    ]


def refit_heads(heads: Heads, earlier: Sequence[Case], later: Sequence[Case]) -> HeadsRefit:
    change, slope = _fit(_forecasts(earlier), _outcomes(earlier))
    scale = sum(_changed(change, _forecasts(earlier))) / max(sum(_forecasts(earlier)), 1e-9)
    platt = {"corr": _compose(heads.correction, change)}
    for kind, old in heads.kinds.items():
        platt[f"grp_{kind}"] = _compose(old, _fit_kind(earlier, kind, scale))
    # A refit keeps the order of the turns, so the bands may be measured on all of them.
    cases = [*earlier, *later]
    return HeadsRefit(
        before=fit(_outcomes(later), _forecasts(later)),
        after=fit(_outcomes(later), _changed(change, _forecasts(later))),
        slope=slope,
        platt=platt,
        base_rate=float(np.mean(_outcomes(cases))),
        bands=metrics.bands(_outcomes(cases), np.round(_changed(change, _forecasts(cases)), 7)),
    )


def _fit(probabilities: Sequence[float], outcomes: Sequence[float]) -> tuple[Platt, Slope]:
    """The change to make to the logits of these probabilities, and the slope that the data had."""
    logits = metrics.logits(probabilities)
    change = Platt(*metrics.fit_platt(logits, outcomes))
    if change.a > MIN_SLOPE:
        return change, Slope.RISING
    flattened = Platt(MIN_SLOPE, metrics.shift_to_mean(MIN_SLOPE * logits, float(np.mean(outcomes))))
    return flattened, Slope.INVERTED if change.a < -MIN_SLOPE else Slope.FLAT


def _fit_kind(cases: Sequence[Case], kind: str, scale: float) -> Platt:
    """If a kind is too rare to fit, its mean is multiplied by `scale`, as that of all corrections was."""
    probabilities = [case.score.kinds[kind] for case in cases]
    outcomes = [case.kinds[kind] for case in cases if kind in case.kinds]
    # Leaving out corrections of unknown kind would make every kind look rarer than it is.
    if len(outcomes) == len(cases) and sum(outcomes) >= MIN_TO_FIT:
        return _fit(probabilities, outcomes)[0]
    return Platt(
        1.0, metrics.shift_to_mean(metrics.logits(probabilities), scale * float(np.mean(probabilities)))
    )


def _compose(first: Platt, then: Platt) -> Platt:
    """The one scaling that does what `first` does to a logit, followed by `then`."""
    return Platt(then.a * first.a, then.a * first.b + then.b)


def _changed(change: Platt, probabilities: Sequence[float]) -> list[float]:
    return [change(logit) for logit in metrics.logits(probabilities).tolist()]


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
    except (OSError, RuntimeError) as error:  # before Python 3.13, a loop of links raises RuntimeError
        raise InputError(f"{out}: {first_line(error)}") from error


def write_refitted(bundle: Bundle, refit: Refit, out: Path) -> None:
    """Write a copy of the bundle with the new calibration. A failure leaves nothing in `out`."""
    check_destination(bundle, out)
    manifest = json.dumps(refitted_manifest(bundle, refit), indent=1) + "\n"
    try:
        with staged_folder(out, last=MANIFEST) as scratch:
            _copy_contents(bundle.folder, scratch)
            (scratch / MANIFEST).write_text(manifest, encoding="utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {first_line(error)}") from error


def refitted_manifest(bundle: Bundle, refit: Refit) -> dict[str, Any]:
    """The manifest with the new calibration, and without the figures that were measured under the old."""
    spec, found = bundle.require_forecast(), refit.to_json()
    entries = with_heads(bundle.manifest, refit)
    entries["model"] = spec.name.removesuffix(_SUFFIX) + _SUFFIX
    record = {key: found[key] for key in ("against", "fitted_turns", "later_turns", "before", "after")}
    reading_slope = spec.calibration.reading_slope if spec.calibration else None
    if refit.reading:
        entries["reply"] = with_heads(entries["reply"], refit.reading)
        reading_slope = refit.reading.slope
    entries["calibration"] = record | {"forecast_slope": refit.slope, "reading_slope": reading_slope}
    return without_int8_verdict(entries, spec)


def without_int8_verdict(entries: dict[str, Any], spec: ForecastSpec) -> dict[str, Any]:
    """A verdict holds only for the probabilities that it was reached under."""
    if not spec.int8:
        return entries
    precision = "fp32" if "fp32" in spec.precisions else "int8"
    return entries | {"int8": entries["int8"] | {"verdict": None}, "precision": precision}


def with_heads(entries: dict[str, Any], heads: HeadsRefit) -> dict[str, Any]:
    kept = {key: value for key, value in entries.items() if key != "metrics"}
    return kept | {"platt": kept["platt"] | heads.platt, "base_rate": heads.base_rate, "bands": heads.bands}


def _copy_contents(source: Path, target: Path) -> None:
    """Copy no links or permissions, since the original may be read-only or link into a download cache."""
    for path in source.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            (target / path.name).mkdir()
            _copy_contents(path, target / path.name)
        else:
            shutil.copyfile(path, target / path.name)
