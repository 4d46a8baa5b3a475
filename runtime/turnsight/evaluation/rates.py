"""Estimates how often replies are corrections, with 95% intervals.

Readings are calibrated, so their mean estimates the rate. Counting the readings above 0.5 would lose the
doubtful replies. The turns of one conversation are not independent, so the sampling error comes from a
jackknife that leaves out one conversation at a time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import hypot, nan, sqrt
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from turnsight.evaluation.figures import MIN_GROUPS, Case
from turnsight.evaluation.metrics import Floats, logits, numbered, shift_to_mean, sigmoid

MIN_LABELS = 30
"""Fewer labels say too little about the reader's error to correct a rate."""
_Z = 1.96


@dataclass(frozen=True, slots=True)
class Rate:
    """The estimated share of replies that are corrections. A figure is NaN if it cannot be measured."""

    replies: int
    conversations: int
    rate: float
    interval: tuple[float, float]
    labelled: int = 0
    """How many of these replies have a label that corrected the estimate."""

    @classmethod
    def of(cls, readings: Sequence[float], conversations: Sequence[str], person_error: float = 0.0) -> Self:
        """The mean reading. Its interval is symmetric in log-odds, so it stays between 0 and 1.

        `person_error` is the reader's error between people, as a standard deviation in log-odds. More
        replies from one person do not reduce it. Without it, the interval holds sampling error only.
        """
        count, rate = len(set(conversations)), sum(readings) / len(readings) if readings else nan
        if count < MIN_GROUPS or not 0 < rate < 1:
            return cls(len(readings), count, rate, (nan, nan))
        conversation = numbered(conversations)
        error = jackknife(_means_without_each(conversation, readings)) / (rate * (1 - rate))
        margin = hypot(student(conversation) * error, _Z * person_error)
        low, high = sigmoid(logits(rate) + np.array([-margin, margin])).tolist()
        return cls(len(readings), count, rate, (low, high))

    @classmethod
    def corrected(
        cls, readings: Sequence[float], conversations: Sequence[str], labels: Sequence[bool | None]
    ) -> Self:
        """The mean reading, plus the reader's mean error on the labelled replies.

        This is prediction-powered inference. `labels` has None for each reply without a label, and the
        others must be a random sample. They measure the reader's error, so `person_error` is not needed.
        """
        values, conversation = np.asarray(readings, np.float64), numbered(conversations)
        labelled = np.array([label is not None for label in labels])
        errors = np.array([bool(label) for label in labels]) - values
        rate = float(np.clip(values.mean() + errors[labelled].mean(), 0, 1))
        counts = len(values), len(set(conversations))
        if len(set(conversation[labelled])) < MIN_GROUPS:
            return cls(*counts, rate, (nan, nan), int(labelled.sum()))
        means = _means_without_each(conversation, values)
        measured = jackknife(means + _means_without_each(conversation, errors, labelled))
        # A small sample may miss the reader's rare, large errors. It has at least the error that a
        # calibrated reader would have, which at this rate is p * (1 - p) in variance.
        shifted = sigmoid(logits(values) + shift_to_mean(logits(values), max(rate, values.mean())))
        expected = hypot(jackknife(means), sqrt((shifted * (1 - shifted)).mean() / labelled.sum()))
        margin = student(conversation[labelled]) * max(measured, expected)
        return cls(*counts, rate, (max(rate - margin, 0.0), min(rate + margin, 1.0)), int(labelled.sum()))


class Trend(StrEnum):
    """How the later rate differs from the earlier one."""

    LOWER = "lower"
    HIGHER = "higher"
    NOISE = "noise"
    TOO_FEW = "too_few"


@dataclass(frozen=True, slots=True)
class Comparison:
    """Two rates of one person. The reader's error for that person is in both, so no interval includes it."""

    before: Rate
    after: Rate
    difference: float
    interval: tuple[float, float]
    verdict: Trend

    @classmethod
    def of(cls, readings: Sequence[float], conversations: Sequence[str], is_after: Sequence[bool]) -> Self:
        """If a conversation has turns on both sides, the jackknife leaves both parts out together."""
        values, names, later = np.asarray(readings), np.asarray(conversations), np.asarray(is_after, bool)
        before, after = (Rate.of(values[side].tolist(), names[side].tolist()) for side in (~later, later))
        difference = after.rate - before.rate
        if min(before.conversations, after.conversations) < MIN_GROUPS:
            return cls(before, after, difference, (nan, nan), Trend.TOO_FEW)
        conversation = numbered(conversations)
        early, late = (_means_without_each(conversation, values, side) for side in (~later, later))
        margin = max(student(conversation[~later]), student(conversation[later])) * jackknife(late - early)
        low, high = max(difference - margin, -1.0), min(difference + margin, 1.0)
        verdict = Trend.LOWER if high < 0 else Trend.HIGHER if low > 0 else Trend.NOISE
        return cls(before, after, difference, (low, high), verdict)


@dataclass(frozen=True, slots=True)
class RateEstimator:
    """Gives the rate of any part of one history, from its readings and from its labels if it has some."""

    person_error: float
    labels: Mapping[str, bool] = field(default_factory=dict)
    """Whether the reply was a correction, by the turn's id."""
    shift: float = 0.0
    """What to add to each reading's log-odds, so that the mean of all is the corrected rate."""

    @classmethod
    def of(cls, cases: Sequence[Case], person_error: float, labels: Mapping[str, bool]) -> Self:
        """`cases` are all the read replies of the history."""
        overall = cls(person_error, labels).rate(cases)
        if not overall.labelled:
            return cls(person_error)
        # No shift reaches a mean of 0 or 1, and a sample cannot show that the rate is exactly that.
        mean = float(np.clip(overall.rate, 0.5 / overall.labelled, 1 - 0.5 / overall.labelled))
        return cls(person_error, labels, shift_to_mean(logits([case.outcome for case in cases]), mean))

    def rate(self, cases: Sequence[Case]) -> Rate:
        """A part with too few labels of its own borrows the correction of the whole history."""
        if _are_enough([case for case in cases if case.score.id in self.labels]):
            labels = [self.labels.get(case.score.id) for case in cases]
            return Rate.corrected([case.outcome for case in cases], _groups(cases), labels)
        return Rate.of(self.readings(cases), _groups(cases), self.person_error)

    def kind_rate(self, cases: Sequence[Case], kind: str) -> Rate:
        """The correction changes a kind's probability by the same factor as the reply's reading."""
        readings = [
            min(case.kinds[kind] * (shifted / case.outcome if case.outcome else 1), 1)
            for case, shifted in zip(cases, self.readings(cases), strict=True)
        ]
        return Rate.of(readings, _groups(cases), self.person_error)

    def compare(self, cases: Sequence[Case], is_after: Sequence[bool]) -> Comparison:
        return Comparison.of(self.readings(cases), _groups(cases), is_after)

    def readings(self, cases: Sequence[Case]) -> list[float]:
        """The readings, with the correction that the labels ask for."""
        readings = [case.outcome for case in cases]
        return sigmoid(logits(readings) + self.shift).tolist() if self.shift else readings


def doubt_about_labels(cases: Sequence[Case], labels: Mapping[str, bool]) -> str | None:
    """Why these labels do not correct the rate of these cases, or may correct it wrongly."""
    sample = [case for case in cases if case.score.id in labels]
    if not _are_enough(sample):
        return (
            f"the rates are not corrected: that needs {MIN_LABELS} labels from {MIN_GROUPS} conversations, "
            f"and these turns have {len(sample):,} from {len(set(_groups(sample))):,}"
        )
    readings = np.array([case.outcome for case in cases])
    gap = abs(np.mean([case.outcome for case in sample]) - readings.mean())
    if gap > 4 * readings.std() / sqrt(len(sample)) + 1e-9:  # four standard errors
        return "the labelled replies do not look like a random sample, so the corrected rates may be biased"
    return None


def _are_enough(labelled: Sequence[Case]) -> bool:
    return len(labelled) >= MIN_LABELS and len(set(_groups(labelled))) >= MIN_GROUPS


def _groups(cases: Sequence[Case]) -> list[str]:
    return [case.group for case in cases]


def _means_without_each(conversation: NDArray[np.intp], values: ArrayLike, used: ArrayLike = True) -> Floats:
    """The mean of the `used` values, once without each conversation."""
    weights = np.ones(len(conversation)) * np.asarray(used)
    sums, counts = np.bincount(conversation, weights * np.asarray(values)), np.bincount(conversation, weights)
    return np.asarray((sums.sum() - sums) / (counts.sum() - counts), np.float64)


def jackknife(estimates: Floats) -> float:
    """The standard error, from the estimates that each leave one conversation out."""
    return sqrt((len(estimates) - 1) * estimates.var())


def student(conversation: NDArray[np.intp]) -> float:
    """The 97.5th percentile of Student's t. Its degrees of freedom come from Kish's effective sample size."""
    replies = np.bincount(conversation)
    freedom = max(float(replies.sum() ** 2 / (replies**2).sum()) - 1, 2)
    return _Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
