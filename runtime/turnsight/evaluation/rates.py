"""How often replies are corrections, with intervals that take a conversation's turns together.

Readings are calibrated, so a rate is their mean. To count those above a half would lose the doubtful ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import log, nan, sqrt, tanh
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from turnsight.evaluation.figures import MIN_GROUPS

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Rate:
    """What cannot be measured is NaN."""

    replies: int
    conversations: int
    rate: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, readings: Sequence[float], conversations: Sequence[str]) -> Self:
        """The interval is even in log-odds, so it stays within 0 and 1, and leans as a low rate's must."""
        count, rate = len(set(conversations)), sum(readings) / len(readings) if readings else nan
        if count < MIN_GROUPS or not 0 < rate < 1:
            return cls(len(readings), count, rate, (nan, nan))
        conversation = _numbered(conversations)
        sums, replies = _totals(conversation, readings), _totals(conversation, np.ones(len(readings)))
        margin = _student(replies) * _error(_rates_without_each(sums, replies)) / (rate * (1 - rate))
        log_odds = log(rate / (1 - rate))
        return cls(len(readings), count, rate, (_share(log_odds - margin), _share(log_odds + margin)))


class Trend(StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    NOISE = "noise"
    TOO_FEW = "too_few"


@dataclass(frozen=True, slots=True)
class Comparison:
    before: Rate
    after: Rate
    difference: float
    interval: tuple[float, float]
    verdict: Trend

    @classmethod
    def of(cls, readings: Sequence[float], conversations: Sequence[str], is_after: Sequence[bool]) -> Self:
        """A conversation that spans the date is left out with both of its parts."""
        values, names, later = np.asarray(readings), np.asarray(conversations), np.asarray(is_after, bool)
        before, after = (Rate.of(values[side].tolist(), names[side].tolist()) for side in (~later, later))
        difference = after.rate - before.rate
        if min(before.conversations, after.conversations) < MIN_GROUPS:
            return cls(before, after, difference, (nan, nan), Trend.TOO_FEW)
        conversation = _numbered(conversations)
        early_sums, early, late_sums, late = (
            _totals(conversation, column) for column in (values * ~later, ~later, values * later, later)
        )
        differences = _rates_without_each(late_sums, late) - _rates_without_each(early_sums, early)
        margin = max(_student(early), _student(late)) * _error(differences)
        low, high = max(difference - margin, -1.0), min(difference + margin, 1.0)
        verdict = Trend.LOWER if high < 0 else Trend.HIGHER if low > 0 else Trend.NOISE
        return cls(before, after, difference, (low, high), verdict)


def _numbered(conversations: Sequence[str]) -> NDArray[np.intp]:
    return np.unique(np.asarray(conversations), return_inverse=True)[1]


def _totals(conversation: NDArray[np.intp], values: Sequence[float] | NDArray[Any]) -> Floats:
    return np.bincount(conversation, values).astype(np.float64)


def _rates_without_each(sums: Floats, replies: Floats) -> Floats:
    return np.asarray((sums.sum() - sums) / (replies.sum() - replies))


def _error(estimates: Floats) -> float:
    """The jackknife's standard error, from the estimates that each leave one conversation out."""
    return sqrt((len(estimates) - 1) * estimates.var())


def _student(replies: Floats) -> float:
    """t's 97.5th percentile. Conversations of unequal length count as fewer: Kish's effective number."""
    freedom = max(float(replies.sum() ** 2 / (replies**2).sum()) - 1, 2)
    return 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3


def _share(log_odds: float) -> float:
    return (1 + tanh(log_odds / 2)) / 2
