"""Reads OpenCode's sessions, from `opencode export` or from its SQLite store.

In version 1, a message has `info` and `parts`. In version 2, it has a `type` and holds its own content.
"""

import glob
import os
import sqlite3
from collections.abc import Iterator
from typing import Any

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.calls import Calls, arguments, typed_answers
from turnsight.readers.fields import (
    Record,
    is_failure,
    iso_time,
    said,
    string,
    string_or_none,
    text_of,
    thought,
    unique_id,
)
from turnsight.readers.files import Home, configured_path
from turnsight.readers.formats import opencode_store
from turnsight.readers.mid_turn import Feedback, Work
from turnsight.readers.records import Records
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness, diff
from turnsight.trace.tools import unified_hunks

# OpenCode marks its own text as `synthetic`. Its plugins often do not.
_WRAPPERS = Wrappers(prefixes=("[SYSTEM DIRECTIVE: ",))
_PLUGIN_SIGNATURE = "<!-- OMO_INTERNAL_INITIATOR -->"
_SHELL_LINE = "The following tool was executed by the user"

_OTHER_PARTS = ("step-start", "step-finish", "patch", "snapshot", "retry", "agent", "file", "subtask")
_OTHER_MESSAGES = (
    "synthetic",
    "system",
    "skill",
    "shell",
    "agent-switched",
    "model-switched",
    "location-switched",
)

_REJECTED = (
    "The user rejected permission",
    "The user declined this tool call",
    "The user dismissed this question",
)
_FEEDBACK = "with the following feedback:"
_DENIED_BY_RULE = "The user has specified a rule"


class OpenCodeReader(Reader):
    agent = "opencode"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._first_keys: dict[int, str | None] = {}
        self._begin()

    def _begin(self) -> None:
        self._work = Work()
        self._prompt = ""
        self._may_replay = False  # after its context overflows, OpenCode sends the last prompt again
        self._after_shell_line = False  # the assistant's next message then holds the person's command
        self._was_stopped = False

    @staticmethod
    def home() -> Home:
        folder = configured_path("XDG_DATA_HOME", "~/.local/share") / "opencode"
        if not os.environ.get("OPENCODE_DB"):
            return Home(folder, ("opencode.db", "opencode-*.db"))
        store = folder / configured_path("OPENCODE_DB", folder)  # a relative name is below the data folder
        return Home(store.parent, (glob.escape(store.name),))

    @staticmethod
    def recognises(record: Record) -> bool:
        info = record.get("info")
        return isinstance(info, dict) and "messages" in record and "id" in info and "mini_version" not in info

    @staticmethod
    def recognises_store(tables: set[str]) -> bool:
        return opencode_store.is_store(tables)

    def store_records(self, store: sqlite3.Connection) -> Records:
        return opencode_store.store_records(store, self.damage)

    def read(self, record: Record) -> Iterator[Event]:
        self.line = None
        if "messages" not in record:
            yield from self._message(record)
            return
        yield NewConversation()
        self._begin()
        info = record["info"]
        self.session.id = string_or_none(info.get("id"))
        self.session.project = string_or_none((info.get("location") or info).get("directory"))
        self.session.started_at = _time(info, "created")
        self.session.subagent = bool(info.get("parentID"))
        if not self.session.subagent:
            yield from self.each(record["messages"], self._message, "message")

    def _message(self, message: Record) -> Iterator[Event]:
        if "type" in message:
            return self._version_2(message)
        return self._version_1(message["info"], message["parts"])

    def _version_1(self, info: Record, parts: list[Record]) -> Iterator[Event]:
        self.time = _time(info, "created")
        is_shell_output, self._after_shell_line = self._after_shell_line, False
        if info["role"] == "user":
            yield from self._user_parts(info, parts)
        elif not is_shell_output and info.get("summary") is not True:  # skip a compaction's summary
            self.session.model = string_or_none(info.get("modelID")) or self.session.model
            yield from self._step(info, parts)

    def _user_parts(self, info: Record, parts: list[Record]) -> Iterator[Event]:
        texts, has_attachment = [], False
        for part in parts:
            kind = part.get("type")
            if kind == "compaction":
                self._may_replay = bool(part.get("overflow"))
                yield Harness("compaction")
                return
            if kind == "text" and (part.get("synthetic") or part.get("ignored")):
                self._after_shell_line |= part.get("text") == _SHELL_LINE
            elif kind == "text":
                texts.append(string(part["text"]))
            elif kind == "subtask" and part.get("command"):
                texts.append(f"/{string(part['command'])}")
            elif kind not in _OTHER_PARTS:
                self.damage.note_unknown(kind)
            has_attachment |= kind in ("file", "subtask")
        yield from self._typed(info, texts, has_attachment)

    def _version_2(self, message: Record) -> Iterator[Event]:
        kind, self.time = message["type"], _time(message, "created")
        if kind == "user":
            has_attachment = any(message.get(name) for name in ("files", "skills", "agents"))
            yield from self._typed(message, [string(message["text"])], has_attachment)
        elif kind == "assistant":
            self.session.model = string_or_none((message.get("model") or {}).get("id")) or self.session.model
            yield from self._step(message, message["content"])
        elif kind == "idle":
            self._work.stops()
            if message.get("outcome") == "interrupted" and not self._was_stopped:
                yield Harness("interrupt")
        elif kind == "compaction":
            if message.get("status") != "failed":
                yield Harness("compaction")
        elif kind not in _OTHER_MESSAGES:
            self.damage.note_unknown(kind)

    def _typed(self, info: Record, texts: list[str], has_attachment: bool) -> Iterator[Event]:
        text = _WRAPPERS.typed(part for part in texts if not part.rstrip().endswith(_PLUGIN_SIGNATURE))
        is_replay, self._may_replay = self._may_replay and text.startswith(self._prompt), False
        if (text or has_attachment) and not is_replay:
            self._prompt, self._was_stopped = text, False
            yield self._work.message(text, self.time, self._key(info, text))

    def _key(self, info: Record, text: str) -> str | None:
        """The message's id, or its original's: a fork copies messages with their times but new ids."""
        key = unique_id(info.get("id"))
        first = self._first_keys.setdefault(hash((self.time, text)), key)
        started = self.session.started_at
        return first if self.time and started and self.time < started else key

    def _step(self, info: Record, parts: list[Record]) -> Iterator[Event]:
        feedback, name = Feedback(), f"message {unique_id(info.get('id'))!r:.40}, part"
        events = list(self.each(parts, lambda part: self._part(part, feedback), name))
        error = info.get("error") or {}
        was_denied = any(isinstance(event, Harness) for event in events)
        # Version 2 also aborts the step when the person rejects a call.
        if error.get("name") == "MessageAbortedError" or (error.get("type") == "aborted" and not was_denied):
            events.append(Harness("interrupt"))
        self._was_stopped = any(isinstance(event, Harness) for event in events)
        if info.get("finish") == "tool-calls" and not (error or was_denied):
            self._work.goes_on(_time(info, "completed") or self.time)
        else:
            self._work.stops()
        yield from events
        yield from feedback.release()

    def _part(self, part: Record, feedback: Feedback) -> Iterator[Event]:
        kind = part.get("type")
        if kind in ("step-start", "text", "reasoning"):  # from here on, the model may have read the feedback
            yield from feedback.release()
        if kind == "text":
            yield from said(part["text"])
        elif kind == "reasoning":
            yield from thought(part["text"])
        elif kind == "tool":
            yield from _tool(part, feedback)
        elif kind not in _OTHER_PARTS:
            self.damage.note_unknown(kind)


def _time(info: Record, name: str) -> str | None:
    time = info.get("time")
    return iso_time(time.get(name)) if isinstance(time, dict) else None


def _tool(part: Record, feedback: Feedback) -> Iterator[Event]:
    name, call_id = (part["tool"], part.get("callID")) if "tool" in part else (part["name"], part.get("id"))
    calls, state = Calls(), part["state"]
    args, metadata = arguments(state.get("input")), state.get("metadata") or {}
    yield calls.call(name, args, call_id)
    if state.get("status") == "error":
        yield from _failure(calls, call_id, state.get("error"), feedback)
    elif state.get("status") == "completed":
        failed = is_failure(metadata.get("exit")) or name == "invalid"
        applied = None
        if name == "edit" and metadata.get("diff"):
            applied = [
                diff(
                    string(args.get("filePath") or args.get("path")), unified_hunks(string(metadata["diff"]))
                )
            ]
        output = text_of(state.get("output", state.get("content")))
        yield from calls.result(call_id, output, "error" if failed else "ok", applied)
        if name == "question":
            options = (
                option for question in args.get("questions") or [] for option in question.get("options") or []
            )
            answers = (string(answer) for chosen in metadata.get("answers") or [] for answer in chosen)
            yield from typed_answers(answers, (string(option.get("label")) for option in options))


def _failure(calls: Calls, call_id: Any, error: Any, feedback: Feedback) -> list[Event]:
    kind, text = (error.get("type"), error.get("message")) if isinstance(error, dict) else (None, error)
    text = string(text).removeprefix("Error: ")
    if text.startswith(_REJECTED):
        feedback.hold(text.partition(_FEEDBACK)[2])
        return calls.refused(call_id)
    is_denied = kind == "permission.rejected"
    if text.startswith(_DENIED_BY_RULE) or (is_denied and text.startswith("Permission denied")):
        return calls.result(call_id, text, "denied")
    if is_denied:  # in version 2, the message is the feedback alone
        feedback.hold(text)
        return calls.refused(call_id)
    was_stopped = kind == "aborted" or "execution aborted" in text
    return calls.result(call_id, text, "interrupted" if was_stopped else "error")
