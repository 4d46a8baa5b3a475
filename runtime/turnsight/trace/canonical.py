"""Converts events to and from the JSON objects of the canonical trace."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from turnsight.errors import InputError
from turnsight.trace import events as ev
from turnsight.trace.text import MAX_ARGUMENT, MAX_HUNK, MAX_TEXT, clip, well_formed_json
from turnsight.trace.tools import argument_text, tool_call, tool_result

VERSION = 1
_MAIN_FIELDS = {
    "user_turn": ("text",),
    "interjection": ("text",),
    "assistant": ("text",),
    "thinking": ("text",),
    "tool_call": ("tool", "args"),
    "tool_result": ("text", "status"),
    "diff": ("path", "added", "removed", "hunks"),
    "harness": ("event",),
}
_OPTIONAL_FIELDS = {"t", "time", "key", "prompt_missing"}

# The types of the fields that a model reads. Each field may be missing or null.
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None


class _Message(Struct):
    text: str | None = None


class _UserTurn(_Message):
    prompt_missing: bool | None = None


class _Call(Struct):
    tool: str | None = None
    args: dict[Any, Any] | None = None
    op: str | None = None
    path: str | UnsetType | None = UNSET


class _Parsed(Struct):
    tests: dict[str, _Count] | None = None
    traceback: Any = None
    exception: str | None = None
    script_ok: Any = None


class _Result(_Message):
    status: str | None = None
    raw_len: _Count | UnsetType = UNSET
    parsed: _Parsed | UnsetType | None = UNSET


class _Diff(Struct):
    path: str | None = None
    added: _Count = None
    removed: _Count = None
    hunks: list[Any] | None = None


class _Harness(_Message):
    event: str | None = None
    detail: dict[Any, Any] | None = None


def trace_to_json(trace: ev.Trace) -> Iterator[dict[str, Any]]:
    """Yield the header, each event, and the trailer."""
    events = iter(trace.events)
    first = list(islice(events, 1))  # a reader knows the session after its first event
    session = trace.session
    yield {
        "kind": "session",
        "version": VERSION,
        "session_id": session.id,
        "source": session.agent,
        "harness": session.agent,
        "repo": session.project,
        "started_at": session.started_at,
        "model": session.model,
        **({"repository_url": session.repository_url} if session.repository_url else {}),
    }
    for t, event in enumerate(chain(first, events), 1):
        yield event_to_json(event) | {"t": t}
    yield {"kind": "anchors", "outcome": "unknown", "model": session.model}  # the model is known by now


def event_to_json(event: ev.Event) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    match event:
        case ev.UserTurn():
            extras = {"key": event.key, "prompt_missing": event.missing}
            fields = {"text": event.text} | {name: value for name, value in extras.items() if value}
        case ev.Message():
            fields = {"text": event.text}
        case ev.ToolCall():
            fields = {name: getattr(event, name) for name in ("id", "tool", "op", "path", "args")}
        case ev.ToolResult():
            parsed = {
                "tests": event.tests and event.tests._asdict(),
                "traceback": event.traceback or None,
                "exception": event.exception,
                "script_ok": event.script_ok or None,
            }
            fields = {name: getattr(event, name) for name in ("call_id", "status", "raw_len", "text")}
            fields["parsed"] = parsed
        case ev.Diff():
            fields = {name: getattr(event, name) for name in ("path", "added", "removed", "hunks")}
        case ev.Harness():
            fields = {"event": event.event, "detail": event.detail, "text": event.text}
    return {"kind": event.kind, **fields, **({"time": event.time} if event.time else {})}


def event_from_json(record: Mapping[str, Any], line: int | None = None) -> ev.Event:
    """The event that `record` describes. Fields that can be derived, such as `op`, may be left out."""
    try:
        event = _event(record)
    except msgspec.ValidationError as error:
        raise InputError(f"an event has a wrong field: {error}") from error
    event.line, event.time = line, _label(record, "time")
    return event


def is_framing(record: object) -> bool:
    """Whether this is the header or the trailer of a canonical trace."""
    return isinstance(record, Mapping) and record.get("kind") in ("session", "anchors")


def as_event(given: ev.Event | Mapping[str, Any]) -> ev.Event:
    """Check an event from a caller. A misspelled field must not be scored as if it were empty."""
    if isinstance(given, ev.Event):
        return given
    if not isinstance(given, Mapping):
        raise InputError(f"an event must be an Event or a JSON object, not {type(given).__name__}")
    record = well_formed_json(dict(given))
    event = event_from_json(record)
    # A caller may leave a field out, or add its own. If it does both, it has probably used a wrong name.
    missing = [name for name in _MAIN_FIELDS.get(event.kind, ()) if name not in record]
    if missing and (unknown := record.keys() - event_to_json(event).keys() - _OPTIONAL_FIELDS):
        raise InputError(f"this {event.kind} has no `{missing[0]}`, and `{min(unknown):.40}` is unknown")
    if isinstance(event, ev.ToolCall) and event.op not in ev.OPS:
        raise InputError(f"`op` must be one of {', '.join(ev.OPS)}")
    if isinstance(event, ev.ToolResult) and event.status not in ev.STATUSES:
        raise InputError(f"`status` must be one of {', '.join(ev.STATUSES)}")
    return event


def _event(record: Mapping[str, Any]) -> ev.Event:
    match record.get("kind"):
        case "user_turn":
            turn = msgspec.convert(record, _UserTurn)
            return ev.UserTurn(turn.text or "", key=_label(record, "key"), missing=bool(turn.prompt_missing))
        case "interjection":
            return ev.Interjection(msgspec.convert(record, _Message).text or "")
        case "assistant":
            return ev.Assistant(msgspec.convert(record, _Message).text or "")
        case "thinking":
            return ev.Thinking(msgspec.convert(record, _Message).text or "")
        case "tool_call":
            return _call(msgspec.convert(record, _Call), _label(record, "id"))
        case "tool_result":
            return _result(msgspec.convert(record, _Result), _label(record, "call_id"))
        case "diff":
            edit = msgspec.convert(record, _Diff)
            hunks = [clip(argument_text(hunk), MAX_HUNK) for hunk in edit.hunks or ()]
            return ev.Diff(edit.path or "", edit.added or 0, edit.removed or 0, hunks)
        case "harness":
            harness = msgspec.convert(record, _Harness)
            values = (harness.detail or {}).items()
            detail = {name: clip(argument_text(value), MAX_TEXT) for name, value in values if value}
            return ev.Harness(harness.event or "", detail, clip(harness.text or "", MAX_TEXT))
        case "session_end":
            return ev.SessionEnd()
    raise InputError(f"an event's `kind` must be one of {', '.join(ev.KINDS)}, interjection")


def _call(fields: _Call, call_id: str | None) -> ev.ToolCall:
    call = tool_call(fields.tool or "", fields.args or {}, id=call_id)
    if fields.op is not None:
        call.op = fields.op
    if fields.path is not UNSET:
        call.path = clip(fields.path or "", MAX_ARGUMENT) or None
    return call


def _result(fields: _Result, call_id: str | None) -> ev.ToolResult:
    result = tool_result(fields.text or "", "ok" if fields.status is None else fields.status, call_id=call_id)
    if fields.raw_len is not UNSET:
        result.raw_len = fields.raw_len or 0
    if fields.parsed is not UNSET:  # it comes from the whole output, and `text` may have been clipped since
        parsed = fields.parsed or _Parsed()
        counts = parsed.tests and [parsed.tests.get(name) or 0 for name in ev.TestCounts._fields]
        result.tests = ev.TestCounts(*counts) if counts else None
        result.traceback, result.script_ok = bool(parsed.traceback), bool(parsed.script_ok)
        result.exception = parsed.exception or None
    return result


def _label(record: Mapping[str, Any], name: str) -> str | None:
    """An id or a time. No model reads these, so a value of another type is dropped without an error."""
    value = record.get(name)
    return value if isinstance(value, str) else None
