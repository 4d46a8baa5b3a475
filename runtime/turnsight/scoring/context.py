"""Format 2's `context`: how the earlier replies read, and what a pooled vector loses of the turn."""

from collections import deque
from math import log1p

from turnsight.bundle.manifest import Platt
from turnsight.trace.boundaries import Boundary

D_CONTEXT = 8

_RECENT = 3
_ENDING_CHARS = 200
_MAX_CHARS = 4000
# The means start from this many typical replies, so that the first real one does not decide them.
_PRIOR_REPLIES, _PRIOR_READING, _PRIOR_LENGTH = 3, 0.16, 0.43


class EarlierReplies:
    """Sums up a conversation's replies so far, in constant memory."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_RECENT)
        self._count = _PRIOR_REPLIES
        self._readings = _PRIOR_REPLIES * _PRIOR_READING
        self._lengths = _PRIOR_REPLIES * _PRIOR_LENGTH

    def add(self, logit: float, chars: int) -> None:
        """`logit` is `reply.onnx`'s own `corr`, so that refitting the readings moves no forecast."""
        reading = Platt(1, 0)(logit)
        self._recent.append(reading)
        self._count += 1
        self._readings += reading
        self._lengths += _length(chars)

    def features(self) -> list[float]:
        recent = self._recent or [_PRIOR_READING]
        return [
            float(bool(self._recent)),
            recent[-1],
            sum(recent) / len(recent),
            self._readings / self._count,
            self._lengths / self._count,
        ]


def turn_features(at: Boundary) -> list[float]:
    """These follow the earlier replies' features. An agent that ends on a question is seldom corrected."""
    answer = at.answer.text if at.answer else ""
    asks = any(mark in answer[-_ENDING_CHARS:] for mark in "?\N{FULLWIDTH QUESTION MARK}")
    return [_length(len(at.request.text)), _length(len(answer)), float(asks)]


def _length(chars: int) -> float:
    return log1p(min(chars, _MAX_CHARS)) / 10
