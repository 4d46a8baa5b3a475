"""Reads Cursor's agent transcripts. They hold no tool results, so every edit counts as applied."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from turnsight.readers.base import Reader
from turnsight.readers.calls import arguments, call_and_diffs
from turnsight.readers.fields import Record, said, string, text_of
from turnsight.readers.files import Home, configured_path
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness, UserTurn

WRAPPERS = Wrappers(
    blocks=(
        *("timestamp", "image_files", "attached_files", "mcp_server_catalog", "mcp_meta_tools"),
        *("manually_attached_skills", "cursor_commands", "system_reminder", "system_notification"),
    ),
    prefixes=("Briefly inform the user about the task result", "The beginning of the above subagent result"),
    context_after=("--- Cursor Command: ",),
)
# Inside `<user_query>`, a tag such as `<timestamp>` is part of what the person pasted.
_IN_A_QUERY = replace(WRAPPERS, blocks=("cursor_commands", "system_reminder", "system_notification"))
_PLAN_APPROVED = "\nImplement the plan as specified, it is attached"  # after the plan's title, if it has one
_COMMAND = re.compile(r"--- Cursor Command: (\S+?)(?:\.md)? ---")

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TIMESTAMP = re.compile(  # such as "Monday, Jun 8, 2026, 10:15 AM (UTC+5:30)"
    r"<timestamp>\s*+\w++, (?P<month>\w{3})\w*+ (?P<day>\d\d?), (?P<year>\d{4})(?:,| at) "
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d)?(?:\s(?P<half>[AP])M)?"
    r" \((?:UTC|GMT)(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?\)"
)


class CursorReader(Reader):
    agent = "cursor"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._tags_queries = False
        self._last_query: str | None = None
        self._context_was_resent = False
        self._sent_at: str | None = None  # only a prompt has a time, so the whole turn gets it
        if source and "agent-transcripts" in (path := Path(source)).parts:  # the records hold no ids
            self.session.id = path.stem
            self.session.subagent = path.parent.name == "subagents"

    @staticmethod
    def home() -> Home:
        patterns = ("*/agent-transcripts/*/*.jsonl", "*/agent-transcripts/*.jsonl")
        return Home(configured_path(None, "~/.cursor/projects"), patterns)

    @staticmethod
    def recognises(record: Record) -> bool:
        return record.get("role") in ("user", "assistant") and isinstance(record.get("message"), dict)

    def read(self, record: Record) -> Iterator[Event]:
        role = record.get("role")
        if self.session.subagent:
            return
        self.time = self.time or self._sent_at
        if role == "user":
            yield from self._user(record["message"]["content"])
        elif role == "assistant":
            self._context_was_resent = False
            content = record["message"]["content"]
            yield from said(content) if isinstance(content, str) else self.each(content, self._block, "block")
        elif record.get("type") != "turn_ended":
            self.damage.note_unknown(record.get("type") or role)
        elif record.get("status") == "aborted" or "User aborted" in str(record.get("error")):
            yield Harness("interrupt")

    def _user(self, content: str | list[Record]) -> Iterator[Event]:
        text = text_of(content)
        context, tag, rest = text.partition("<user_query>")
        if sent_at := _time_in(context):
            self.time = self._sent_at = sent_at
            self.session.started_at = self.session.started_at or sent_at
        has_image = "<image_files>" in context or (
            isinstance(content, list) and any(block.get("type") == "image" for block in content)
        )
        if self._tags_queries and not (tag or has_image):
            self._context_was_resent = True
            return
        self._tags_queries |= bool(tag)
        sent = rest.rsplit("</user_query>", 1)[0].strip() if tag else text
        query = (_IN_A_QUERY if tag else WRAPPERS).typed(sent)
        if not query and (command := _COMMAND.search(text)):
            query = f"/{command[1]}"
        # When the context fills up, Cursor sends its preamble and the current query again.
        is_replay = self._context_was_resent and query == self._last_query
        self._context_was_resent, self._last_query = False, query
        is_from_person = (
            query or has_image or (tag and not sent)
        ) and _PLAN_APPROVED not in f"\n{query[:300]}"
        if is_from_person and not is_replay:
            yield UserTurn(query)

    def _block(self, block: Record) -> Iterator[Event]:
        if block.get("type") == "text":
            yield from said(string(block["text"]).replace("[REDACTED]", ""))  # it marks hidden reasoning
        elif block.get("type") == "tool_use":
            call, diffs = call_and_diffs(string(block["name"]), arguments(block.get("input")))
            yield call
            yield from diffs
        else:
            self.damage.note_unknown(block.get("type"))


def _time_in(context: str) -> str | None:
    if not (found := _TIMESTAMP.search(context)):
        return None
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "P")
    offset = timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))
    with suppress(ValueError):  # no such date or zone
        zone = timezone(-offset if found["sign"] == "-" else offset)
        date = int(found["year"]), _MONTHS.index(found["month"]) + 1, int(found["day"])
        return datetime(*date, hour, int(found["minute"]), tzinfo=zone).isoformat()
    return None
