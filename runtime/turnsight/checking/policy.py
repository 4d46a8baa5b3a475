"""The rules that a final boundary is held to, and what they make of one."""

from dataclasses import dataclass
from enum import StrEnum
from math import isclose
from typing import Self

from turnsight.bundle.manifest import Band
from turnsight.checking.settings import Settings, SettingsError
from turnsight.errors import BundleError
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score

FORECAST_RULE = "fail_above"


class Status(StrEnum):
    """In the order in which a reviewer wants them."""

    BREACH = "breach"
    SECOND_LOOK = "second_look"
    WAIVED = "waived"
    NOT_FLAGGED = "not_flagged"


@dataclass(frozen=True, slots=True)
class Finding:
    score: Score
    status: Status
    rules: tuple[str, ...]
    """What it breaks, even if waived: `FORECAST_RULE` and evidence codes."""
    waiver: str | None = None


@dataclass(frozen=True, slots=True)
class Policy:
    settings: Settings
    model: Model
    band: Band | None
    """What is worth a second look. None for a bundle that has no bands."""

    @classmethod
    def of(cls, settings: Settings, model: Model) -> Self:
        if settings.model_hash and not model.fingerprint.startswith(settings.model_hash):
            raise BundleError(
                f"model-hash pins {settings.model_hash}, "
                f"but the hash of {model.name} at {model.precision} is {model.fingerprint}"
            )
        return cls(settings, model, _choose_band(model, settings.review_budget))

    def judge(self, score: Score) -> Finding:
        settings, forecast = self.settings, score.p_correction
        rules = [FORECAST_RULE] if settings.fail_above is not None and forecast > settings.fail_above else []
        rules += [fact.code for fact in score.evidence if fact.code in settings.fail_on]
        if not rules and not (self.band and forecast >= self.band.threshold):
            return Finding(score, Status.NOT_FLAGGED, ())
        if waiver := settings.waivers.get(score.id):
            return Finding(score, Status.WAIVED, tuple(rules), waiver)
        return Finding(score, Status.BREACH if rules else Status.SECOND_LOOK, tuple(rules))


def _choose_band(model: Model, budget: float | None) -> Band | None:
    bands = model.bands
    for band in bands:
        if budget is None or isclose(band.top, budget):
            return band
    if budget is None:
        return None
    offered = ", ".join(f"{band.top:.0%}" for band in bands) or "none; `turnsight calibrate` adds them"
    raise SettingsError(f"review-budget: must be one of the bands of {model.name}, which has {offered}")
