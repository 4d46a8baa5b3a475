"""Level 2: from the vectors at a boundary to logits."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnsight.bundle.graph import Floats, Graph
from turnsight.bundle.manifest import D_FEAT, ForecastSpec
from turnsight.errors import BundleError
from turnsight.scoring.rendering import features
from turnsight.trace import Event
from turnsight.trace.boundaries import Boundary

Encode = Callable[[Sequence[Event]], Floats]


class Moment(NamedTuple):
    """A boundary, and what is remembered there from before its window."""

    boundary: Boundary
    context: list[float]
    summary: Floats | None = None


class Level2:
    def __init__(self, graph: Graph, encode: Encode, config: ForecastSpec) -> None:
        self._graph = graph
        self._encode = encode
        self._config = config

    def __call__(self, moments: Sequence[Moment]) -> Floats:
        """A row for each boundary: the correction's logit, then each group's."""
        feeds = level2_inputs(moments, self._encode, self._config)
        step = len(moments) if self._config.level2_takes_batches else 1
        rows = []
        for start in range(0, len(moments), step):
            batch = {name: tensor[start : start + step] for name, tensor in feeds.items()}
            rows.append(head_logits(self._graph, batch, step, len(self._config.heads.groups)))
        return np.concatenate(rows)


def level2_inputs(moments: Sequence[Moment], encode: Encode, config: ForecastSpec) -> dict[str, NDArray[Any]]:
    count, boundaries = len(moments), [moment.boundary for moment in moments]
    vectors = encode([event for at in boundaries for event in (at.task, at.request, *at.window)])
    lengths = np.array([len(at.window) for at in boundaries], np.int64)
    firsts = np.cumsum(lengths + 2) - (lengths + 2)
    vec = np.zeros((count, config.window, config.d_vec), np.float32)
    feat = np.zeros((count, config.window, D_FEAT), np.float32)
    for row, (at, first, length) in enumerate(zip(boundaries, firsts, lengths, strict=True)):
        vec[row, :length] = vectors[first + 2 : first + 2 + length]
        feat[row, :length] = features(at.window, at.start)
    feeds: dict[str, NDArray[Any]] = {
        "vec": vec,
        "feat": feat,
        "lengths": lengths,
        "task": vectors[firsts],
        "src": np.full(count, config.unknown_source, np.int64),
        "req": vectors[firsts + 1],
    }
    if config.context:
        feeds["context"] = np.array([moment.context for moment in moments], np.float32)
    if config.summary:
        feeds["summ"] = np.array([moment.summary for moment in moments])
    return feeds


def head_logits(graph: Graph, feeds: dict[str, NDArray[Any]], count: int, groups: int) -> Floats:
    """The outputs `corr` and `grp`, side by side."""
    corr, grp = graph.run(feeds, "corr", "grp")
    if corr.size != count or grp.size != count * groups:
        raise BundleError(f"{graph.path}: it does not give one logit for `corr` and {groups} for `grp`")
    logits = np.hstack([corr.reshape(count, 1), grp.reshape(count, groups)])
    if not np.isfinite(logits).all():
        raise BundleError(f"{graph.path}: damaged: it gave a logit that is not a finite number")
    return logits
