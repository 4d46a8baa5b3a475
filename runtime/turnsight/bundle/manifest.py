"""What `hindsight.json` says about a forecast, as typed and validated objects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

from msgspec import Meta, Struct, field

from turnsight.trace import events

Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Size = Annotated[int, Meta(ge=1, le=100_000)]

D_FEAT = 69
N_LABELS = 30  # the last features, which stay at zero
LAYOUT = {
    "d_feat": D_FEAT,
    "kinds": list(events.KINDS),
    "ops": list(events.OPS),
    "statuses": list(events.STATUSES),
    "harness_events": list(events.HARNESS_EVENTS),
    "n_labels": N_LABELS,
}
"""The features that every format expects. A manifest must state exactly these."""

DEFAULT_PERSON_ERROR = 0.55
"""The default of `reply.person_error`: turnsight-light is off by 6 points on average for strangers."""

_DECIMALS = 7  # float32 holds no more
# A head's slope is near 1, and `calibrate` leaves a tenth of it to a forecast that does not rank.
_FLAT_SLOPE = 0.2


class Platt(NamedTuple):
    """Platt scaling, which turns a logit into a probability."""

    a: Finite
    b: Finite

    def __call__(self, logit: float) -> float:
        """sigmoid(a * logit + b), written so that it cannot overflow."""
        return 0.5 + 0.5 * math.tanh((self.a * logit + self.b) / 2)


@dataclass(frozen=True, slots=True, order=True)
class Band:
    """The turns with the highest forecasts, in the data that the bundle was calibrated on."""

    top: float
    """The share of those turns whose forecast reaches the threshold."""
    threshold: float
    precision: float | None = None
    """The share of the turns in the band that were corrected."""


@dataclass(frozen=True, slots=True)
class Heads:
    """The calibration of the correction head and of each kind."""

    groups: tuple[str, ...]
    correction: Platt
    kinds: Mapping[str, Platt]
    """The groups that have a calibration. The others are never reported."""

    @classmethod
    def of(cls, platt: Mapping[str, Platt | None], groups: tuple[str, ...]) -> Self:
        if not (correction := platt.get("corr")):
            raise ValueError("`platt` has no `corr`")
        return cls(groups, correction, {kind: pair for kind in groups if (pair := platt.get(f"grp_{kind}"))})

    def __call__(self, logits: Sequence[float]) -> tuple[float, dict[str, float]]:
        """The probability of a correction and of each kind, from its logit and then each group's."""
        logit_of = dict(zip(self.groups, logits[1:], strict=True))
        kinds = {kind: round(platt(logit_of[kind]), _DECIMALS) for kind, platt in self.kinds.items()}
        return round(self.correction(logits[0]), _DECIMALS), kinds


class Metrics(Struct, frozen=True):
    auroc: float | None = None


class ReplySpec(Struct, frozen=True):
    """The reader of replies."""

    max_chars: Size
    platt: dict[str, Platt | None]
    person_error: Annotated[float, Meta(ge=0, le=10)] = DEFAULT_PERSON_ERROR
    """How far a person's mean reading lies from their true rate: a standard deviation, in log-odds."""


class Slope(StrEnum):
    """How corrections followed a probability, in the turns that `calibrate` fitted it to."""

    RISING = "rising"
    FLAT = "flat"
    INVERTED = "inverted"


class CalibrationSpec(Struct, frozen=True):
    """What `turnsight calibrate` found. Release 0.1.0 recorded neither slope."""

    forecast_slope: Slope | None = None
    reading_slope: Slope | None = None
    """None if the readings were not refitted."""


class LanguageSpec(Struct, frozen=True):
    """Format 3's transformer."""

    message_tokens: tuple[Size, Size]
    """How many tokens it reads from the start of the person's message, and how many from the end."""
    answer_tokens: tuple[Size, Size]
    reading_share: Annotated[float, Meta(ge=0, le=1)]
    """Its weight in a reading's logits. The light reader has the rest."""
    standing: Platt
    endings: tuple[str, ...]
    request_types: tuple[str, ...]


class Int8Spec(Struct, frozen=True):
    verdict: dict[str, Any] | None = None
    """What `turnsight quantize` measured against fp32."""
    only: bool = False
    """True if the fp32 graphs were left out, to make the bundle smaller."""


class ForecastSpec(Struct, frozen=True, dict=True):
    """The top level of the manifest. docs/bundles.md describes each key."""

    format: int
    name: str = field(name="model")
    d_vec: Size
    window: Size
    max_len: Size
    max_chars: Size
    summary: bool
    unknown_source: Annotated[int, Meta(ge=0, le=100_000)]
    groups: tuple[str, ...]
    platt: dict[str, Platt | None]
    reply: ReplySpec | None = None
    base_rate: Finite | None = None
    bands: tuple[Band, ...] | None = None
    metrics: Metrics | None = None
    encoder: str | None = None
    level2_batch: str | None = None
    precision: str | None = None
    int8: Int8Spec | None = None
    language: LanguageSpec | None = None
    calibration: CalibrationSpec | None = None

    def __post_init__(self) -> None:
        if self.context and not self.reply:
            raise ValueError(f"format {self.format} needs `reply`")
        if (self.format == 3) != (self.language is not None):
            raise ValueError("format 3, and no other, needs `language`")
        _ = self.heads, self.reply_heads  # a missing calibration is found now, and not while scoring

    @cached_property
    def heads(self) -> Heads:
        return Heads.of(self.platt, self.groups)

    @cached_property
    def reply_heads(self) -> Heads | None:
        return Heads.of(self.reply.platt, self.groups) if self.reply else None

    @property
    def calibration_warning(self) -> str | None:
        """Why the probabilities of a calibrated bundle should not be relied on, or None."""
        if self.calibration is None:
            return None
        forecast, reading = self.calibration.forecast_slope, self.calibration.reading_slope
        if reading in (Slope.FLAT, Slope.INVERTED):
            return f"the calibration is {reading}: the readings disagreed with the labels, so they say little"
        if forecast is Slope.INVERTED or self.heads.correction.a < 0:
            return "the calibration is inverted: turns with higher forecasts were corrected less often"
        if forecast is Slope.FLAT or self.heads.correction.a < _FLAT_SLOPE:
            return "the calibration is flat: turns with higher forecasts were not corrected more often"
        for band in sorted(self.bands or ()):
            if band.precision is not None and band.precision <= (self.base_rate or 0) + 1e-9:
                return (
                    f"the top {band.top:.0%} of forecasts did no better than the base rate in calibration: "
                    f"{band.precision:.0%} of them were corrected, and {self.base_rate or 0:.0%} of all turns"
                )
        return None

    @property
    def context(self) -> bool:
        """Whether level 2 takes the input `context`."""
        return self.format >= 2

    @property
    def light_encoder(self) -> bool:
        return self.encoder == "light"

    @property
    def level2_takes_batches(self) -> bool:
        """Only our own export says so. A graph may declare a free batch axis and still fail on a batch."""
        return self.level2_batch == "any"

    @property
    def precisions(self) -> list[str]:
        """The precisions that the bundle has graphs for."""
        if not self.int8:
            return ["fp32"]
        return ["int8"] if self.int8.only else ["fp32", "int8"]
