"""Which transcripts the slow encoders are trained, judged and timed on."""

import json
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from turnsight.errors import TranscriptError
from turnsight.evaluation.labels import Label
from turnsight.readers import find_files, read_traces
from turnsight.trace.boundaries import boundaries
from turnsight.trace.events import Event

WINDOW = 24


class Workload(NamedTuple):
    path: Path
    agent: str
    events: int
    boundaries: int
    windowed: int
    """How many of its events lie in some window."""


def events_of(path: Path) -> list[Event]:
    return [event for trace in read_traces(path) for event in trace.events]


def workloads(folder: Path) -> list[Workload]:
    """The JSON-lines transcripts below `folder` that have a boundary."""
    found = []
    for file in find_files([str(folder)], print):
        with suppress(TranscriptError):
            found += [_workload(Path(file.source))] if file.source.endswith(".jsonl") else []
    return [file for file in found if file.boundaries]


def _workload(path: Path) -> Workload:
    agent, count, ends, windowed = "", 0, 0, 0
    for trace in read_traces(path):
        events = list(trace.events)
        windows = [range(at.start, at.start + len(at.window)) for at, _ in boundaries(events, WINDOW)]
        agent, count, ends = trace.session.agent, count + len(events), ends + len(windows)
        windowed += len(set[int]().union(*windows))
    return Workload(path, agent, count, ends, windowed)


def chattiest(files: Sequence[Workload], count: int) -> list[Workload]:
    """The files with the fewest events to encode for each boundary, until they hold `count` boundaries."""
    chosen: list[Workload] = []
    for file in sorted(files, key=lambda file: file.windowed / file.boundaries):
        if sum(other.boundaries for other in chosen) < count:
            chosen.append(file)
    return chosen


def sample(files: Sequence[Workload], count: int, seed: int) -> list[Workload]:
    return random.Random(seed).sample(files, min(count, len(files)))


def write_labels(path: Path, labels: Sequence[Label]) -> Path:
    path.write_text("".join(json.dumps(asdict(label)) + "\n" for label in labels), encoding="utf-8")
    return path
