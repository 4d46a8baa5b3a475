"""`claude -p --output-format stream-json`, and the same messages as claude-code-action saves them."""

from collections.abc import Iterable, Iterator

from turnsight.readers.base import NewConversation
from turnsight.readers.damage import Damage
from turnsight.readers.fields import Record, string_or_none
from turnsight.readers.formats.claude_code import ClaudeCodeReader
from turnsight.readers.speech import said
from turnsight.trace import Assistant, Event, Harness, UserTurn

_MESSAGES = ("user", "assistant", "system")
_PROGRESS = ("rate_limit_event", "stream_event", "tool_progress", "tool_use_summary", "auth_status")


class ClaudeStreamReader(ClaudeCodeReader):
    one_session_per_file = False

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._answered = False
        self._handed_back = False

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        return "session_id" in record and (
            (kind in ("user", "assistant") and "message" in record)
            or (kind in ("system", "result") and "subtype" in record)
        )

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if record.get("parent_tool_use_id") or kind in _PROGRESS:  # the first marks a subagent's work
            return
        if record.get("subtype") == "init":
            yield from self._start(record)
        self.session.id = self.session.id or string_or_none(record.get("session_id"))
        if kind == "result":
            # It repeats the final text, and is all that `--output-format json` prints.
            if not self._answered and not record.get("is_error"):
                yield from self._with_prompt(said(record.get("result")))
            self._answered, self._handed_back = False, True
        elif kind in _MESSAGES:
            renamed = {"toolUseResult": record.get("tool_use_result"), "isMeta": record.get("isSynthetic")}
            yield from self._with_prompt(super().read(renamed | record))
        else:
            self.damage.note_unknown(kind)

    def _start(self, init: Record) -> Iterator[Event]:
        if self.session.id not in (None, init.get("session_id")):
            yield NewConversation()
        self.session.project = string_or_none(init.get("cwd"))
        self.session.model = string_or_none(init.get("model"))

    def _with_prompt(self, events: Iterable[Event]) -> Iterator[Event]:
        """The stream omits prompts, so work that follows a result is a new turn."""
        for event in events:
            if self._handed_back and not isinstance(event, Harness):
                self._handed_back = False
                if not isinstance(event, UserTurn):
                    yield UserTurn("", missing=True)
            self._answered |= isinstance(event, Assistant)
            yield event
