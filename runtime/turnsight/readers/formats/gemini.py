"""Reads Gemini CLI's chats: one JSON object, or a log in which a later line may replace a message.

The latest messages are held until they can no longer be replaced. A rewound turn stays where it is.
"""

import re
from collections.abc import Iterator
from typing import Any

from turnsight.readers.base import Reader, Seen
from turnsight.readers.fields import (
    Record,
    iso_time,
    said,
    string,
    string_or_none,
    thought,
    unique_id,
    without_blocks,
)
from turnsight.readers.files import Home, configured_path
from turnsight.readers.warnings import Damage
from turnsight.trace import Event, Harness, UserTurn, diff
from turnsight.trace.tools import unified_hunks

_MESSAGES_TO_HOLD = 16
_WRAPPERS = ("session_context", "hook_context", "state_snapshot")
_REFERENCED_FILES = "--- Content from referenced files ---"
# The CLI writes these itself, in the user's role.
_NUDGES = ("System: Please continue.", "System: Potential loop detected")
_DENIALS = ("User denied execution", "User did not allow tool call")
_COMMAND = re.compile(r"(?:/[\w:-]++|\?)(?:\s|$)")


class GeminiReader(Reader):
    agent = "gemini"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._held: dict[object, list[Event]] = {}
        self._released = Seen()
        self._command: UserTurn | None = None  # a slash command waits here until the model answers it
        self._has_begun = False

    @staticmethod
    def home() -> Home:
        folder = configured_path("GEMINI_CLI_HOME", "~") / ".gemini/tmp"
        return Home(folder, ("*/chats/session-*.jsonl", "*/chats/session-*.json"))

    @staticmethod
    def recognises(record: Record) -> bool:
        return {"sessionId", "projectHash"} <= record.keys() or record.get("type") == "gemini"

    def read(self, record: Record) -> Iterator[Event]:
        if "sessionId" in record:
            if record["sessionId"] != self.session.id:
                yield from self.finish()
                self._released, self._command, self._has_begun = Seen(), None, False
            yield from self.set_session_id(record["sessionId"])
            self.session.started_at = self.session.started_at or iso_time(record.get("startTime"))
            self.session.subagent = record.get("kind") == "subagent"
            if "messages" in record:
                self.line = None
                yield from self.each(record["messages"], self._message, "message")
        elif "$set" in record:
            # After the chat has begun, a new list comes from a rewind or a compression and only repeats it.
            if not self._has_begun:
                yield from self.each(record["$set"].get("messages", []), self._message, "message")
        elif "$rewindTo" not in record:
            yield from self._message(record)

    def finish(self) -> Iterator[Event]:
        self.line = self.time = None
        return self._release(keep=0)

    def _message(self, message: Record) -> Iterator[Event]:
        key = unique_id(message.get("id"))
        if self.session.subagent or (key and key not in self._held and self._released.repeats(key)):
            return
        events = list(self._events_of(message, key))
        for event in events:
            if event.line is None:
                event.line = self.line
            event.time = event.time or iso_time(message.get("timestamp"))
        if events and isinstance(events[0], UserTurn) and key not in self._held:
            self._has_begun = True
            yield from self._release(keep=0)
        self._held[key or object()] = events
        yield from self._release(keep=_MESSAGES_TO_HOLD)

    def _release(self, keep: int) -> Iterator[Event]:
        while len(self._held) > keep:
            yield from self._held.pop(next(iter(self._held)))

    def _events_of(self, message: Record, key: str | None) -> Iterator[Event]:
        kind, content = message.get("type"), message.get("content")
        if kind == "user":
            text = without_blocks(_text(message.get("displayContent") or content), _WRAPPERS)
            text = text.partition(_REFERENCED_FILES)[0].strip()
            if _COMMAND.match(text):
                self._command = UserTurn(
                    text, key=key, line=self.line, time=iso_time(message.get("timestamp"))
                )
            elif text and not text.startswith(_NUDGES):
                self._command = None
                yield UserTurn(text, key=key)
        elif kind == "gemini":
            if self._command:
                self._held[object()], self._command = [self._command], None
            self.session.model = string_or_none(message.get("model")) or self.session.model
            for idea in message.get("thoughts") or []:
                yield from thought(f"{string(idea.get('subject'))}\n{string(idea.get('description'))}")
            yield from said(_text(content))
            yield from self.each(message.get("toolCalls") or [], self._tool_call, "call")
        elif kind not in ("info", "warning", "error"):
            self.damage.note_unknown(kind)
        elif _text(content).startswith("Request cancelled."):
            self._command = None
            yield Harness("interrupt")

    def _tool_call(self, call: Record) -> Iterator[Event]:
        call_id, status, output = call.get("id"), call.get("status"), _output(call.get("result"))
        yield self.calls.call(call["name"], call.get("args"), call_id)
        if status == "cancelled" and any(words in output for words in _DENIALS):
            yield from self.calls.refused(call_id)
        elif status in ("cancelled", "error"):
            yield from self.calls.result(call_id, output, "error" if status == "error" else "interrupted")
        elif status == "success":
            shown, applied = call.get("resultDisplay"), None
            if isinstance(shown, dict) and shown.get("fileDiff"):
                path = string(call["args"].get("file_path") or shown.get("fileName"))
                applied = [diff(path, unified_hunks(string(shown["fileDiff"])))]
            yield from self.calls.result(call_id, output, None, applied)


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [content] if content else []


def _text(content: Any) -> str:
    parts = ({"text": part} if isinstance(part, str) else part for part in _parts(content))
    return "\n".join(string(part["text"]) for part in parts if "text" in part and not part.get("thought"))


def _output(result: Any) -> str:
    responses = (
        part["functionResponse"].get("response") or {}
        for part in _parts(result)
        if isinstance(part, dict) and "functionResponse" in part
    )
    output = "\n".join(str(item.get("output") or item.get("error") or "") for item in responses)
    return output or _text(result)
