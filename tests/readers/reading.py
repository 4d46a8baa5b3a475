"""Writes records to a file and says briefly what is read from it."""

import json

import pytest

from turnsight.readers import read_traces
from turnsight.trace import event_to_json


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write(folder, records, name="chat.jsonl"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json_lines(records), encoding="utf-8")
    return path


def events_of(path, warn=None):
    return [event for trace in read_traces(path, warn) for event in trace.events]


def brief(event):
    match event.kind:
        case "tool_call":
            return f"call {event.op} {event.command or event.path or event.tool}"
        case "tool_result":
            return f"result {event.status}"
        case "diff":
            return f"diff {event.path} +{event.added} -{event.removed}"
        case "harness":
            return f"{event.event} {event.detail.get('text', '')}".strip()
    return f"{event.kind.removesuffix('_turn')} {event.text}".strip()


def story(folder, records):
    """A line for each event of a file that must give no warning."""
    warnings = []
    events = events_of(write(folder, records), warnings.append)
    assert not warnings
    return [brief(event) for event in events]


def save(folder, content, name="chat"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path):
    """The events without their lines, which a file's layout may move, and the warnings."""
    warnings = []
    return [event_to_json(event) for event in events_of(path, warnings.append)], warnings


def added(folder, base, *records):
    """The events that `records` add to a whole conversation."""
    return story(folder, [*base, *records])[len(story(folder, base)) :]


def markdown_added(folder, base, more):
    known = len(events_of(save(folder, base), pytest.fail))
    return [brief(event) for event in events_of(save(folder, base + more), pytest.fail)[known:]]


def assert_only_a_reply_holds(words, path):
    """A forecast sees every event before the reply, so none of those may hold the reply's words."""
    assert [event.kind for event in events_of(path) if words in repr(event)] == ["user_turn"]
