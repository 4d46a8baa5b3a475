"""Reads OpenCode's sessions, from `opencode export` or from its SQLite store."""

import glob
import os
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.calls import Calls
from turnsight.readers.fields import (
    Record,
    is_failure,
    iso_time,
    said,
    string,
    string_or_none,
    thought,
    unique_id,
)
from turnsight.readers.files import Home, configured_path
from turnsight.readers.records import Records, parse_json
from turnsight.readers.warnings import Damage
from turnsight.trace import Event, Harness, UserTurn, diff
from turnsight.trace.tools import unified_hunks

_BOOKKEEPING = ("step-start", "step-finish", "patch", "snapshot", "retry", "agent", "file", "subtask")
_SHELL_LINE = "The following tool was executed by the user"

_SESSIONS = "SELECT id, parent_id, directory, time_created FROM session ORDER BY time_created, id"
_PARTS = """
    SELECT message.id, CAST(message.data AS BLOB), CAST(part.data AS BLOB)
    FROM message LEFT JOIN part ON part.message_id = message.id
    WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id
"""
_ONLY_IN_THE_NEWER_TABLE = """
    SELECT count(*) FROM (SELECT DISTINCT session_id AS id FROM session_message) AS newer
    WHERE NOT EXISTS (SELECT 1 FROM message WHERE message.session_id = newer.id)
"""


class OpenCodeReader(Reader):
    agent = "opencode"
    _after_shell_line = False  # a command that the person ran is stored as the assistant's next message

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
        return {"session", "message", "part"} <= tables

    def store_records(self, store: sqlite3.Connection) -> Records:
        """Yield each session as an export without messages, and then its messages one at a time."""
        with suppress(sqlite3.Error):  # most stores have no such table
            if unread := store.execute(_ONLY_IN_THE_NEWER_TABLE).fetchone()[0]:
                self.damage.elsewhere = (
                    f"the table `session_message` is not read, and alone holds {unread:,} of its sessions"
                )
        for session_id, parent, folder, created in store.execute(_SESSIONS).fetchall():
            info = {"id": session_id, "parentID": parent, "directory": folder, "time": {"created": created}}
            yield None, {"info": info, "messages": []}
            if not parent:
                yield from ((None, message) for message in _messages(store, session_id, self.damage))

    def read(self, record: Record) -> Iterator[Event]:
        self.line = None
        if "messages" not in record:
            yield from self._message(record)
            return
        yield NewConversation()
        self._after_shell_line = False
        info = record["info"]
        self.session.id = string_or_none(info.get("id"))
        self.session.project = string_or_none(info.get("directory"))
        self.session.started_at = _created(info)
        self.session.subagent = bool(info.get("parentID"))
        if not self.session.subagent:
            yield from self.each(record["messages"], self._message, "message")

    def _message(self, message: Record) -> Iterator[Event]:
        info, parts = message["info"], message["parts"]
        self.time = _created(info)
        is_shell_output, self._after_shell_line = self._after_shell_line, False
        if info["role"] == "user":
            self._after_shell_line = any(
                part.get("synthetic") and part.get("text") == _SHELL_LINE for part in parts
            )
            for part in parts:
                if part.get("type") not in ("text", "compaction", *_BOOKKEEPING):
                    self.damage.note_unknown(part.get("type"))
            yield from _prompt(info, parts)
        elif not is_shell_output and info.get("summary") is not True:  # skip a compaction's summary
            self.session.model = string_or_none(info.get("modelID")) or self.session.model
            yield from self.each(parts, self._part, f"message {unique_id(info.get('id'))!r:.40}, part")
            if (info.get("error") or {}).get("name") == "MessageAbortedError":
                yield Harness("interrupt")

    def _part(self, part: Record) -> Iterator[Event]:
        kind = part.get("type")
        if kind == "text":
            yield from said(part["text"])
        elif kind == "reasoning":
            yield from thought(part["text"])
        elif kind == "tool":
            yield from _tool(part)
        elif kind not in _BOOKKEEPING:
            self.damage.note_unknown(kind)


def _created(info: Record) -> str | None:
    time = info.get("time")
    return iso_time(time.get("created")) if isinstance(time, dict) else None


def _prompt(info: Record, parts: list[Record]) -> Iterator[Event]:
    kinds = [part.get("type") for part in parts]
    typed = (part for part in parts if not (part.get("synthetic") or part.get("ignored")))
    text = "\n".join(string(part["text"]) for part in typed if part.get("type") == "text").strip()
    if "compaction" in kinds:
        yield Harness("compaction")
    elif text or "file" in kinds or "subtask" in kinds:
        yield UserTurn(text, key=unique_id(info.get("id")))


def _tool(part: Record) -> Iterator[Event]:
    calls, call_id, state = Calls(), part.get("callID"), part["state"]
    call = calls.call(part["tool"], state.get("input"), call_id)
    yield call
    metadata = state.get("metadata") or {}
    if state.get("status") == "completed":
        failed = is_failure(metadata.get("exit")) or part["tool"] == "invalid"
        applied = None
        if part["tool"] == "edit" and metadata.get("diff"):
            applied = [diff(string(state["input"].get("filePath")), unified_hunks(string(metadata["diff"])))]
        yield from calls.result(call_id, string(state.get("output")), "error" if failed else "ok", applied)
    elif state.get("status") == "error":
        error = string(state.get("error")).removeprefix("Error: ")
        if error.startswith("The user rejected permission"):
            yield from calls.refused(call_id)
        elif error.startswith("The user has specified a rule"):
            yield from calls.result(call_id, error, "denied")
        else:
            status = "interrupted" if "execution aborted" in error else "error"
            yield from calls.result(call_id, error, status)


def _messages(store: sqlite3.Connection, session_id: str, damage: Damage) -> Iterator[Record]:
    for (message_id, data), rows in groupby(store.execute(_PARTS, [session_id]), lambda row: row[:2]):
        parsed = partial(_parsed, place=f"message {message_id!r:.40}", damage=damage)
        if info := parsed(data):
            parts = [part for *_, part_data in rows if part_data and (part := parsed(part_data))]
            yield {"info": info | {"id": message_id}, "parts": parts}


def _parsed(data: Any, place: str, damage: Damage) -> Record | None:
    try:
        value = parse_json(data or b"", partial(damage.note, place))
    except ValueError:
        value = None
    if isinstance(value, dict):
        return value
    damage.note(place, "not a JSON object")
    return None
