"""Forecasts paired with what followed, by a label or by the bundle's reading of the reply."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from turnsight.batch.repeats import Turn
from turnsight.evaluation.labels import GROUPS, Label, match_labels
from turnsight.scoring.results import Score

READS_AS_CORRECTION = 0.5


class Truth(StrEnum):
    """What forecasts are judged against."""

    LABELS = "labels"
    READINGS = "readings"


@dataclass(frozen=True, slots=True)
class Case:
    score: Score
    outcome: float
    """The chance that the reply was a correction: 0 or 1 by a label, in between by a reading."""
    kinds: Mapping[str, float]
    """The same for each kind that is known."""
    group: str
    """Cases of one group are not independent, so they are resampled together."""
    after_correction: bool
    """Whether the reply before this one, which asked for the turn, is known to be a correction."""

    @property
    def corrected(self) -> bool:
        return self.outcome >= READS_AS_CORRECTION


def labelled_cases(scores: Sequence[Score], labels: Iterable[Label]) -> Iterator[Case]:
    """The boundaries of one transcript that have a label."""
    matched = match_labels(labels, [score.line for score in scores])
    for index, label in sorted(matched.items()):
        before = matched.get(index - 1) if scores[index].turn > 1 else None
        # A correction that names no kind could be of any.
        known = GROUPS if label.kinds or not label.correction else ()
        kinds = {kind: float(label.correction and kind in label.kinds) for kind in known}
        after_correction = before is not None and before.correction
        yield Case(scores[index], float(label.correction), kinds, label.group, after_correction)


def read_cases(turns: Iterable[Turn]) -> Iterator[Case]:
    """The turns whose reply the bundle has read."""
    for turn in turns:
        if (reply := turn.score.reply) and reply.p_correction is not None:
            after_correction = (turn.request_reading or 0) >= READS_AS_CORRECTION
            yield Case(turn.score, reply.p_correction, reply.kinds or {}, turn.conversation, after_correction)
