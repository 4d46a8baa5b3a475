"""Level 2: its inputs at a boundary, and the logits that it gives."""

from collections import deque
from collections.abc import Callable, Sequence
from math import log1p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnsight.bundle.graph import Floats, Graph
from turnsight.bundle.manifest import D_FEAT, ForecastSpec, Platt
from turnsight.errors import BundleError
from turnsight.scoring.language import Language
from turnsight.scoring.rendering import features
from turnsight.trace import Event, UserTurn
from turnsight.trace.boundaries import Boundary

Encode = Callable[[Sequence[Event]], Floats]
Feeds = dict[str, NDArray[Any]]

D_CONTEXT = 8
RECENT_REPLIES = 3

_ENDING_CHARS = 200
_MAX_CHARS = 4000
# The means start from this many typical replies, so that the first real one does not decide them.
_PRIOR_REPLIES, PRIOR_READING, _PRIOR_LENGTH = 3, 0.16, 0.43
_SIGMOID = Platt(1, 0)


class Snapshot(NamedTuple):
    """All that a forecast may see: a boundary, and what is remembered from before its window."""

    boundary: Boundary
    context: list[float]
    summary: Floats | None = None
    recent_replies: tuple[UserTurn, ...] = ()


class Logits(NamedTuple):
    """Level 2's outputs at one boundary."""

    heads: list[float]
    """The correction's logit, then each kind's."""
    ending: Floats | None = None
    request_type: Floats | None = None


class ReplySums(NamedTuple):
    replies: int = _PRIOR_REPLIES
    readings: float = _PRIOR_REPLIES * PRIOR_READING
    lengths: float = _PRIOR_REPLIES * _PRIOR_LENGTH


class EarlierReplies:
    """Sums up a conversation's replies so far, in constant memory."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=RECENT_REPLIES)
        self.sums = ReplySums()

    def add(self, logit: float, chars: int) -> None:
        """`logit` is `reply.onnx`'s own `corr`, so a new calibration of the readings moves no forecast."""
        reading = _SIGMOID(logit)
        self._recent.append(reading)
        replies, readings, lengths = self.sums
        self.sums = ReplySums(replies + 1, readings + reading, lengths + _length(chars))

    def features(self) -> list[float]:
        """The first part of the input `context`."""
        recent = self._recent or [PRIOR_READING]
        return [
            float(bool(self._recent)),
            recent[-1],
            sum(recent) / len(recent),
            self.sums.readings / self.sums.replies,
            self.sums.lengths / self.sums.replies,
        ]


def turn_features(at: Boundary) -> list[float]:
    """The rest of the input `context`. An agent that ends on a question is seldom corrected."""
    answer = at.answer.text if at.answer else ""
    asks = any(mark in answer[-_ENDING_CHARS:] for mark in "?\N{FULLWIDTH QUESTION MARK}")
    return [_length(len(at.request.text)), _length(len(answer)), float(asks)]


def recent_readings(logits: Sequence[float]) -> list[float]:
    """The input `earlier`: the transformer's readings of the latest replies, the newest first."""
    readings = [_SIGMOID(logit) for logit in reversed(logits)]
    return (readings + [PRIOR_READING] * RECENT_REPLIES)[:RECENT_REPLIES]


class Level2:
    def __init__(
        self, graph: Graph, encode: Encode, config: ForecastSpec, language: Language | None = None
    ) -> None:
        self.graph = graph
        self._encode = encode
        self._config = config
        self._language = language

    def inputs(self, snapshots: Sequence[Snapshot]) -> Feeds:
        feeds = level2_inputs(snapshots, self._encode, self._config)
        if self._language:
            feeds |= _language_inputs(snapshots, self._language)
        return feeds

    def __call__(self, snapshots: Sequence[Snapshot]) -> list[Logits]:
        feeds = self.inputs(snapshots)
        step = len(snapshots) if self._config.level2_takes_batches else 1
        rows: list[Logits] = []
        for start in range(0, len(snapshots), step):
            batch = {name: tensor[start : start + step] for name, tensor in feeds.items()}
            corr, grp, *classes = self.graph.run(batch, *self._outputs)
            heads = head_logits(self.graph, corr, grp, (step, len(self._config.groups)))
            rows += map(Logits, heads, *classes)
        return rows

    @property
    def _outputs(self) -> list[str]:
        return ["corr", "grp", "ending", "request_type"] if self._language else ["corr", "grp"]


def level2_inputs(snapshots: Sequence[Snapshot], encode: Encode, config: ForecastSpec) -> Feeds:
    count, boundaries = len(snapshots), [snapshot.boundary for snapshot in snapshots]
    vectors = encode([event for at in boundaries for event in (at.task, at.request, *at.window)])
    lengths = np.array([len(at.window) for at in boundaries], np.int64)
    firsts = np.cumsum(lengths + 2) - (lengths + 2)
    vec = np.zeros((count, config.window, config.d_vec), np.float32)
    feat = np.zeros((count, config.window, D_FEAT), np.float32)
    for row, (at, first, length) in enumerate(zip(boundaries, firsts, lengths, strict=True)):
        vec[row, :length] = vectors[first + 2 : first + 2 + length]
        feat[row, :length] = features(at.window, at.start)
    feeds: Feeds = {
        "vec": vec,
        "feat": feat,
        "lengths": lengths,
        "task": vectors[firsts],
        "src": np.full(count, config.unknown_source, np.int64),
        "req": vectors[firsts + 1],
    }
    if config.context:
        feeds["context"] = np.array([snapshot.context for snapshot in snapshots], np.float32)
    if config.summary:
        feeds["summ"] = np.array([snapshot.summary for snapshot in snapshots])
    return feeds


def head_logits(graph: Graph, corr: Floats, grp: Floats, shape: tuple[int, int]) -> list[list[float]]:
    """Check a graph's outputs against the expected shape of `grp`, and put them side by side."""
    rows, groups = shape
    if corr.size != rows or grp.size != rows * groups:
        raise BundleError(f"{graph.path}: it does not give one logit for `corr` and {groups} for `grp`")
    logits = np.concatenate([corr.reshape(rows, 1), grp.reshape(shape)], axis=1)
    if not np.isfinite(logits).all():
        raise BundleError(f"{graph.path}: damaged: it gave a logit that is not a finite number")
    return list(logits.tolist())


def _language_inputs(snapshots: Sequence[Snapshot], language: Language) -> Feeds:
    boundaries = [snapshot.boundary for snapshot in snapshots]
    earlier = (
        recent_readings([float(language.message(reply.text).logits[0]) for reply in snapshot.recent_replies])
        for snapshot in snapshots
    )
    return {
        "message": np.array([language.message(at.request.text).logits for at in boundaries]),
        "answer": np.array([language.answer(at.answer.text if at.answer else "") for at in boundaries]),
        "earlier": np.array(list(earlier), np.float32),
    }


def _length(chars: int) -> float:
    return log1p(min(chars, _MAX_CHARS)) / 10
