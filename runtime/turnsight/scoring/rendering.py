"""Format 1: the text that the encoder reads for an event, and the numbers that go beside it."""

import json
from array import array
from collections.abc import Iterable
from itertools import count
from math import log1p

import numpy as np

from turnsight.bundle.graph import Floats
from turnsight.bundle.manifest import D_FEAT
from turnsight.trace import events as ev
from turnsight.trace.text import clip

# Where each feature stands. The first four open a one-hot block.
KIND, OP, STATUS, HARNESS = 0, 8, 16, 20
TEXT_LENGTH, RAW_LENGTH, ADDED, REMOVED = 27, 28, 29, 30
TRACEBACK, TESTS_FAILED, TESTS_PASSED, SCRIPT_OK, EXCEPTION = 31, 32, 33, 34, 35
POSITION, CLOSING, HUNKS = 36, 37, 38
# A count is stored as log1p(count) / scale.
SCALES = {TEXT_LENGTH: 10, RAW_LENGTH: 10, ADDED: 6, REMOVED: 6, POSITION: 8, HUNKS: 3}
_ZEROS = array("d", [0.0] * D_FEAT)  # NumPy takes an array's bytes at once, but a list's numbers one by one


def render(event: ev.Event, max_chars: int) -> str:
    match event:
        case ev.ToolCall():
            body = event.command or json.dumps(event.args)[:400]
            return f"CALL {event.tool} op={event.op} path={event.path or ''}\n{clip(body, max_chars // 2)}"
        case ev.ToolResult():
            tests = " tests={}p/{}f/{}e".format(*event.tests) if event.tests else ""
            flags = " ".join(["traceback"] * event.traceback + ["script_ok"] * event.script_ok)
            return f"RESULT status={event.status}{tests} {flags}\n{clip(event.text, max_chars // 2)}"
        case ev.Assistant():
            return f"AGENT\n{clip(event.text, max_chars)}"
        case ev.UserTurn() | ev.Interjection():
            return f"USER\n{clip(event.text, max_chars)}"
        case ev.Thinking():
            return f"THINK\n{clip(event.text, max_chars // 3)}"
        case ev.Diff():
            body = "\n".join(event.hunks)
            return f"DIFF {event.path} +{event.added} -{event.removed}\n{clip(body, max_chars)}"
        case ev.Harness():
            detail = event.detail
            body = detail.get("text") or detail.get("path") or detail.get("condition") or ""
            return f"HARNESS {event.event} {detail.get('kind', '')}\n{clip(body, 300)}"
    return "END"


def features(events: Iterable[ev.Event], start: int = 0) -> Floats:
    """A row for each event. `start` is the first one's index in its trace."""
    positions = count(start)  # no window holds an interjection, so it has no position and no features
    rows = [
        _ZEROS if isinstance(event, ev.Interjection) else _feature_row(event, next(positions))
        for event in events
    ]
    return np.frombuffer(b"".join(rows)).reshape(-1, D_FEAT).round(4).astype(np.float32)


def scaled(feature: int, number: int) -> float:
    return log1p(number) / SCALES[feature]


def _feature_row(event: ev.Event, index: int) -> "array[float]":
    row = _ZEROS[:]
    row[KIND + ev.KINDS.index(event.kind)] = 1.0
    row[POSITION] = scaled(POSITION, index)
    row[TEXT_LENGTH] = scaled(TEXT_LENGTH, len(getattr(event, "text", "")))
    match event:
        case ev.ToolCall():
            _one_hot(row, OP, ev.OPS, event.op)
        case ev.ToolResult():
            _one_hot(row, STATUS, ev.STATUSES, event.status)
            passed, failed, _ = event.tests or (0, 0, 0)
            row[RAW_LENGTH] = scaled(RAW_LENGTH, event.raw_len)
            row[TRACEBACK] = float(event.traceback)
            row[TESTS_FAILED] = float(failed > 0)
            row[TESTS_PASSED] = float(passed > 0 and failed == 0)
            row[SCRIPT_OK] = float(event.script_ok)
            row[EXCEPTION] = float(bool(event.exception))
        case ev.Diff():
            row[ADDED] = scaled(ADDED, event.added)
            row[REMOVED] = scaled(REMOVED, event.removed)
            row[HUNKS] = scaled(HUNKS, len(event.hunks))
        case ev.Harness():
            _one_hot(row, HARNESS, ev.HARNESS_EVENTS, event.event)
        case ev.SessionEnd():
            row[CLOSING] = 1.0
    return row


def _one_hot(row: "array[float]", offset: int, names: tuple[str, ...], name: str) -> None:
    if name in names:
        row[offset + names.index(name)] = 1.0
