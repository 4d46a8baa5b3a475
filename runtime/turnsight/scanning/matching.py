"""Compares two models, or two agents, within the same repositories and weeks.

People change their model when their work changes, so plain rates mostly compare the work. Here each week
of each repository gives its own difference, and the differences are averaged with Mantel-Haenszel weights.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from enum import StrEnum
from math import nan
from statistics import fmean
from typing import NamedTuple

import numpy as np

from turnsight.evaluation.figures import MIN_GROUPS
from turnsight.evaluation.metrics import Floats, numbered
from turnsight.evaluation.rates import jackknife, student
from turnsight.scanning.turns import DatedTurn

_MAX_COMPARED = 6  # each further comparison is another chance of a false finding


class Verdict(StrEnum):
    """How often `name` is corrected, beside `against`."""

    LOWER = "lower"
    HIGHER = "higher"
    NOISE = "noise"
    TOO_FEW = "too_few"
    INSEPARABLE = "inseparable"
    """Both were used enough, but not in the same repositories in the same weeks."""


@dataclass(frozen=True, slots=True)
class MatchedComparison:
    grouping: str
    """`agent` or `agent_model`."""
    name: str
    against: str
    verdict: Verdict
    replies: int
    """How many replies, to either, lie in a repository and a week where both were used."""
    rate: float
    against_rate: float
    """These two are plain rates, over all repositories and weeks, if there is no `difference`."""
    difference: float = nan
    interval: tuple[float, float] = (nan, nan)
    differs_in: tuple[str, ...] = ()
    """What the difference cannot be separated from: `repository`, `week`, `agent` or `agent_model`."""


class _Reply(NamedTuple):
    reading: float
    conversation: str
    repository: str | None
    week: date
    agent: str
    agent_model: str | None

    @property
    def stratum(self) -> Hashable:
        return self.repository, self.week


def monday_of(turn: DatedTurn) -> date:
    return turn.when.date() - timedelta(turn.when.weekday())


def matched_comparisons(turns: Sequence[DatedTurn], readings: Sequence[float]) -> list[MatchedComparison]:
    """Each model, and each agent, against the more used one that it shares the most work with."""
    replies = [
        _Reply(
            read, it.conversation, it.score.repository, monday_of(it), it.score.agent, it.score.agent_model
        )
        for it, read in zip(turns, readings, strict=True)
    ]
    comparisons = []
    for grouping in ("agent_model", "agent"):
        groups: dict[str, list[_Reply]] = {}
        for reply in replies:
            if name := getattr(reply, grouping):
                groups.setdefault(name, []).append(reply)
        names = sorted(groups, key=lambda name: (-len(groups[name]), name))[:_MAX_COMPARED]
        for rank, name in enumerate(names[1:], 1):
            overlaps = [_overlap(groups[name], groups[other]) for other in names[:rank]]
            against = names[overlaps.index(max(overlaps))]
            comparisons.append(_compare(grouping, groups[name], groups[against]))
    return comparisons


def _overlap(ours: Sequence[_Reply], theirs: Sequence[_Reply]) -> int:
    return (Counter(reply.stratum for reply in ours) & Counter(reply.stratum for reply in theirs)).total()


def _compare(grouping: str, all_ours: Sequence[_Reply], all_theirs: Sequence[_Reply]) -> MatchedComparison:
    ours, theirs = _shared(all_ours, all_theirs, "stratum")
    name, against = (getattr(side[0], grouping) for side in (all_ours, all_theirs))
    rate, against_rate = (fmean(reply.reading for reply in side) for side in (all_ours, all_theirs))
    result = MatchedComparison(
        grouping, name, against, Verdict.TOO_FEW, len(ours + theirs), rate, against_rate
    )
    if not _are_enough(all_ours, all_theirs):
        return result
    if not _are_enough(ours, theirs):
        fields = ("repository", "week")
        apart = tuple(field for field in fields if not _are_enough(*_shared(all_ours, all_theirs, field)))
        return replace(result, verdict=Verdict.INSEPARABLE, differs_in=apart or fields)

    rate, against_rate, margin = _matched_rates(ours, theirs)
    difference = rate - against_rate
    low, high = max(difference - margin, -1.0), min(difference + margin, 1.0)
    other = "agent" if grouping == "agent_model" else "agent_model"
    is_known = all(any(getattr(reply, other) for reply in side) for side in (ours, theirs))
    return replace(
        result,
        verdict=Verdict.LOWER if high < 0 else Verdict.HIGHER if low > 0 else Verdict.NOISE,
        rate=rate,
        against_rate=against_rate,
        difference=difference,
        interval=(low, high),
        differs_in=(other,) if is_known and not _are_enough(*_shared(ours, theirs, other)) else (),
    )


def _shared(
    ours: Sequence[_Reply], theirs: Sequence[_Reply], field: str
) -> tuple[list[_Reply], list[_Reply]]:
    """The replies of each side that have a value of `field` which the other side has too."""
    both = {getattr(reply, field) for reply in ours} & {getattr(reply, field) for reply in theirs}
    first, second = ([reply for reply in side if getattr(reply, field) in both] for side in (ours, theirs))
    return first, second


def _are_enough(*sides: Sequence[_Reply]) -> bool:
    return all(len({reply.conversation for reply in side}) >= MIN_GROUPS for side in sides)


def _matched_rates(ours: Sequence[_Reply], theirs: Sequence[_Reply]) -> tuple[float, float, float]:
    """The two weighted rates, and the 95% margin of their difference from a jackknife over conversations."""
    replies = [*ours, *theirs]
    conversation = numbered([reply.conversation for reply in replies])
    stratum = numbered([repr(reply.stratum) for reply in replies])
    side = np.arange(len(replies)) >= len(ours)

    # A cell is one conversation in one stratum. It holds a count and a sum of readings for each side.
    pairs, cell = np.unique(np.column_stack([conversation, stratum]), axis=0, return_inverse=True)
    cells = np.zeros((len(pairs), 2, 2))
    np.add.at(cells, (cell.ravel(), side.astype(int)), [(1, reply.reading) for reply in replies])
    strata = np.zeros((stratum.max() + 1, 2, 2))
    np.add.at(strata, pairs[:, 1], cells)

    total = _terms(strata).sum(axis=0)
    without_each = np.tile(total, (conversation.max() + 1, 1))
    its_strata = strata[pairs[:, 1]]
    np.add.at(without_each, pairs[:, 0], _terms(its_strata - cells) - _terms(its_strata))
    weights, our_sums, their_sums = without_each.T
    factor = max(student(conversation[~side]), student(conversation[side]))
    margin = factor * jackknife((our_sums - their_sums) / weights)
    return float(total[1] / total[0]), float(total[2] / total[0]), margin


def _terms(strata: Floats) -> Floats:
    """For each stratum its weight, and that weight times the mean of each side."""
    (our_count, our_sum), (their_count, their_sum) = strata.transpose(1, 2, 0)
    terms = np.column_stack([our_count * their_count, our_sum * their_count, their_sum * our_count])
    return np.asarray(terms / np.maximum(our_count + their_count, 1)[:, None])
