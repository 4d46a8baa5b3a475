"""A conversation as canonical events, whichever agent wrote it."""

from turnsight.trace.canonical import event_from_json, event_to_json, trace_to_json
from turnsight.trace.events import (
    Assistant,
    Diff,
    Event,
    Harness,
    Interjection,
    Session,
    SessionEnd,
    Thinking,
    ToolCall,
    ToolResult,
    Trace,
    UserTurn,
)
from turnsight.trace.tools import diff, tool_call, tool_result

__all__ = [
    "Assistant",
    "Diff",
    "Event",
    "Harness",
    "Interjection",
    "Session",
    "SessionEnd",
    "Thinking",
    "ToolCall",
    "ToolResult",
    "Trace",
    "UserTurn",
    "diff",
    "event_from_json",
    "event_to_json",
    "tool_call",
    "tool_result",
    "trace_to_json",
]
