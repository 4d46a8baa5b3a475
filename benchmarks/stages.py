"""Where the shipped bundle's time goes, by timing the calls of each stage in one pass."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any
from unittest import mock

from benchmarks.slices import Workload, events_of
from turnsight.bundle.graph import Graph
from turnsight.bundle.store import LIGHT_BUNDLE
from turnsight.scoring.model import load
from turnsight.scoring.tokenizer import Wordwise


def time_shares(files: Sequence[Workload]) -> dict[str, float]:
    model, spent = load(LIGHT_BUNDLE, threads=1), Counter[str]()

    def timed(call: Callable[..., Any], stage_of: Callable[[Any], str]) -> Callable[..., Any]:
        def wrapper(subject: Any, *arguments: Any) -> Any:
            began = time.perf_counter_ns()
            result = call(subject, *arguments)
            spent[stage_of(subject)] += time.perf_counter_ns() - began
            return result

        return wrapper

    read = timed(events_of, lambda _: "reading")
    began = time.perf_counter_ns()
    with ExitStack() as stack:
        stack.enter_context(
            mock.patch.object(Wordwise, "__call__", timed(Wordwise.__call__, lambda _: "tokenising"))
        )
        stack.enter_context(mock.patch.object(Graph, "run", timed(Graph.run, lambda graph: graph.path.name)))
        for file in files:
            model.score(read(file.path))
    total = time.perf_counter_ns() - began
    spent["the rest"] = total - spent.total()
    return {stage: part / total for stage, part in spent.most_common()}
