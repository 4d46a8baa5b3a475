"""Reads Cursor's agent transcripts. They hold no tool results, so every edit counts as applied."""

from collections.abc import Iterator
from pathlib import Path

from turnsight.readers.base import Reader
from turnsight.readers.calls import arguments, call_and_diffs
from turnsight.readers.fields import Record, said, string, text_of, without_blocks
from turnsight.readers.files import Home, configured_path
from turnsight.readers.warnings import Damage
from turnsight.trace import Event, Harness, UserTurn

_WRAPPERS = ("timestamp", "image_files", "mcp_server_catalog")
_MACHINE_PREFIXES = (
    "Briefly inform the user about the task result",
    "The beginning of the above subagent result",
)
_PLAN_APPROVED = "\nImplement the plan as specified, it is attached"  # after the plan's title, if it has one


class CursorReader(Reader):
    agent = "cursor"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._tags_queries = False
        self._last_query: str | None = None
        self._context_was_resent = False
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
        if role == "user":
            yield from self._user(text_of(record["message"]["content"]))
        elif role == "assistant":
            self._context_was_resent = False
            content = record["message"]["content"]
            yield from said(content) if isinstance(content, str) else self.each(content, self._block, "block")
        elif record.get("type") != "turn_ended":
            self.damage.note_unknown(record.get("type") or role)
        elif record.get("status") == "aborted" or "User aborted" in str(record.get("error")):
            yield Harness("interrupt")

    def _user(self, text: str) -> Iterator[Event]:
        _, tag, rest = text.partition("<user_query>")
        if self._tags_queries and not tag:
            self._context_was_resent = True
            return
        self._tags_queries = bool(tag)
        query = (
            (rest.rpartition("</user_query>")[0] or rest).strip() if tag else without_blocks(text, _WRAPPERS)
        )
        # When the context fills up, Cursor sends its preamble and the current query again.
        is_replay = self._context_was_resent and query == self._last_query
        self._context_was_resent, self._last_query = False, query
        is_machine = query.startswith(_MACHINE_PREFIXES) or _PLAN_APPROVED in f"\n{query[:300]}"
        if (query or tag) and not (is_replay or is_machine):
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
