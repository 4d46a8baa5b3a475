"""Reads Goose's sessions: its SQLite store, an export, or the JSON lines of its older versions."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.calls import arguments
from turnsight.readers.fields import Record, iso_time, said, string, string_or_none, thought
from turnsight.readers.files import Home, configured_path
from turnsight.readers.mid_turn import time_between
from turnsight.readers.records import Records, parse_json
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness, Interjection, UserTurn

_WRAPPERS = Wrappers(blocks=("info-msg", "turn-context"))
_BLOCKS_WITHOUT_EVENT = (
    *("image", "document", "redactedThinking", "toolConfirmationRequest", "actionRequired", "error"),
    *("systemNotification", "frontendToolRequest", "contextLengthExceeded", "summarizationRequested"),
    "conversationCompacted",
)
_COMMAND = re.compile(r"/[\w:-]++(?:\s|$)")
_REFUSAL = "The user has declined to run this tool."
_STOPPED_CALL = "Interrupted by the user to make a correction"
# After Ctrl-C, the CLI writes this in the agent's role.
_INTERRUPT = re.compile(r"The (?:existing call to \S+|tool calling loop) was interrupted\. How would you")
_ARGUMENT_NAMES = {"before": "old_string", "after": "new_string"}
_EARLY_PROMPT = timedelta(minutes=1)  # a first prompt may be a little older than the session that it opens

_SESSIONS = "SELECT * FROM sessions ORDER BY created_at, id"
_MESSAGES = "SELECT * FROM messages WHERE session_id = ? ORDER BY created_timestamp, id"


class GooseReader(Reader):
    """A turn has no key. Its time and text identify it in a fork, and after an import into the store."""

    agent = "goose"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._begin()

    def _begin(self) -> None:
        self.calls.pending.clear()
        self._request: str | None = None
        self._was_compacted = self._was_imported = False
        self._command: UserTurn | None = None  # a slash command waits here until it starts the agent
        self._notice_follows = False

    @staticmethod
    def home() -> Home:
        folders = [
            configured_path("XDG_DATA_HOME", "~/.local/share") / "goose",
            configured_path("APPDATA", "~/AppData/Roaming") / "Block/goose/data",
            configured_path(None, "~/Library/Application Support/Block/goose"),
        ]
        if os.environ.get("GOOSE_PATH_ROOT"):
            folders = [configured_path("GOOSE_PATH_ROOT", "") / "data"]
        first, *others = (Home(folder / "sessions", ("sessions.db", "*.jsonl")) for folder in folders)
        return first._replace(others=tuple(others))

    @staticmethod
    def recognises(record: Record) -> bool:
        if "role" in record:
            is_response = "object" in record or "model" in record  # an API's response has `created` too
            has_blocks = isinstance(record.get("content"), list)
            return has_blocks and isinstance(record.get("created"), int) and not is_response
        return _is_header(record)

    @staticmethod
    def recognises_store(tables: set[str]) -> bool:
        return {"sessions.working_dir", "messages.content_json"} <= tables

    def store_records(self, store: sqlite3.Connection) -> Records:
        """Yield each session as an export without messages, and then its messages one at a time."""
        store.row_factory = sqlite3.Row  # the columns depend on the store's version
        for session in map(dict, store.execute(_SESSIONS).fetchall()):
            with suppress(ValueError, TypeError):
                session["model_config"] = parse_json(session.get("model_config_json") or "")
            yield None, session | {"conversation": []}
            for row in map(dict, store.execute(_MESSAGES, [session["id"]])):
                note = partial(self.damage.note, f"message {row['id']!r:.40}")
                try:
                    content = parse_json(row["content_json"], note)
                    metadata = parse_json(row.get("metadata_json") or "{}", note)
                except (ValueError, TypeError):
                    note("not JSON")
                    continue
                fields = {
                    "id": row.get("message_id"),
                    "role": row["role"],
                    "created": row["created_timestamp"],
                }
                yield None, fields | {"content": content, "metadata": metadata}

    def read(self, record: Record) -> Iterator[Event]:
        if "role" in record:
            yield from self._message(record)
        elif _is_header(record):
            yield NewConversation()
            self._begin()
            self._describe(record)
            if "conversation" in record:
                self.line = None
                yield from self.each(record["conversation"] or [], self._message, "message")
        elif record != {"messages": []}:  # this only marks the start of another JSON array
            self.damage.note_unknown(record.get("type"))

    def _describe(self, header: Record) -> None:
        session = self.session
        session.id = string_or_none(header.get("id")) or Path(self.source or "").name.partition(".")[0]
        session.project = string_or_none(header.get("working_dir")) or None
        session.subagent = header.get("session_type") in ("sub_agent", "hidden")
        if isinstance(model := header.get("model_config"), dict):
            session.model = string_or_none(model.get("model_name"))
        if started := iso_time(header.get("created_at")):  # SQLite writes UTC without saying so
            session.started_at = f"{started}Z" if len(started) == len("2026-03-01T10:00:00") else started

    def _message(self, message: Record) -> Iterator[Event]:
        if self.session.subagent:
            return
        self.time = iso_time(message.get("created"))
        self.session.started_at = self.session.started_at or self.time
        self._was_imported = self._is_imported(message)
        if self._was_imported:
            return
        blocks, metadata = message["content"], message.get("metadata") or {}
        if metadata.get("userVisible") is False:
            yield from self._hidden(message["role"], _text(blocks, "assistant"))
        elif message["role"] == "user":
            yield from self.each(blocks, self._user_block, "block")
            yield from self._prompt(blocks, metadata)
        elif self._notice_follows:
            self._notice_follows = False
        else:
            self._was_compacted = False
            yield from self.each(blocks, self._agent_block, "block")

    def _is_imported(self, message: Record) -> bool:
        """Whether Goose copied the message from another agent's transcript, where it already counts.

        Such a message is older than its session, but its id names that session. A fork keeps the old ids.
        """
        age = time_between(self.time, self.session.started_at)
        is_older = age > (timedelta() if self._was_imported else _EARLY_PROMPT)
        return is_older and str(message.get("id")).startswith(f"msg_{self.session.id}_")

    def _hidden(self, role: str, text: str) -> Iterator[Event]:
        """Goose wrote this message for the model alone."""
        if role != "user":
            if "summary" in text or "compacted" in text:
                self._was_compacted = True
                yield Harness("compaction")
        elif self._command:
            yield self._command
            self._command, self._notice_follows = None, False
        elif text.strip() == self._request:  # a compaction hid a new prompt, so its copy is the one to read
            self._request = None

    def _prompt(self, blocks: list[Record], metadata: Record) -> Iterator[Event]:
        text = _WRAPPERS.typed(_text(blocks, "user"))
        if not text and not any(block.get("type") in ("image", "document") for block in blocks):
            return
        is_copy = self._was_compacted and text == self._request  # a compaction repeats the last request
        self._command, self._notice_follows, self._was_compacted = None, False, False
        if metadata.get("steer"):
            self._request = text
            yield Interjection(text)
        elif metadata.get("agentVisible") is False and _COMMAND.match(text):
            self._command, self._notice_follows = UserTurn(text, line=self.line, time=self.time), True
        elif not is_copy:
            self._request = text
            yield UserTurn(text)

    def _user_block(self, block: Record) -> list[Event]:
        if block.get("type") != "toolResponse":
            return [] if block.get("type") == "text" else self._without_event(block)
        call_id, result = block.get("id"), block["toolResult"]
        value = result.get("value") or []
        if isinstance(value, list):  # older versions stored only the content
            value = {"content": value}
        output = string(result.get("error")) or _text(value.get("content") or [], "assistant")
        if output.startswith(_REFUSAL):
            return self.calls.refused(call_id)
        if result.get("status") == "error":
            return self.calls.result(call_id, output, "interrupted" if _STOPPED_CALL in output else "error")
        return self.calls.result(call_id, output, "error" if value.get("isError") else None)

    def _agent_block(self, block: Record) -> list[Event]:
        kind = block.get("type")
        if kind == "text":
            return [Harness("interrupt")] if _INTERRUPT.match(block["text"]) else said(block["text"])
        if kind in ("thinking", "reasoning"):
            return thought(block.get("thinking") or block.get("text"))
        if kind != "toolRequest":
            return self._user_block(block)
        call = block["toolCall"].get("value") or {"name": "invalid"}
        name, args = call["name"].removeprefix("developer__"), arguments(call.get("arguments"))
        if name == "edit":
            args = {_ARGUMENT_NAMES.get(key, key): value for key, value in args.items()}
        elif name == "text_editor" and args.get("command") == "write":
            name = "write"
        return [self.calls.call(name, args, block.get("id"))]

    def _without_event(self, block: Record) -> list[Event]:
        if block.get("type") not in _BLOCKS_WITHOUT_EVENT:
            self.damage.note_unknown(block.get("type"))
        return []


def _is_header(record: Record) -> bool:
    if "conversation" in record:
        return "working_dir" in record
    return "message_count" in record and ("working_dir" in record or "description" in record)


def _text(blocks: Any, reader: str) -> str:
    """The text that is meant for `reader`. A tool may return one for the model and one for the person."""
    texts = []
    for block in blocks:
        if reader in ((block.get("annotations") or {}).get("audience") or [reader]):
            holder = block["resource"] if block.get("type") == "resource" else block
            if block.get("type") in ("text", "resource"):
                texts.append(string(holder.get("text")))
    return "\n".join(texts)
