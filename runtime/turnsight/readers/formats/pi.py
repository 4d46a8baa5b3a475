"""Reads pi's sessions in the order of the file, so an abandoned branch keeps its turns."""

from collections.abc import Iterator

from turnsight.readers.base import Reader
from turnsight.readers.fields import Record, said, string_or_none, text_of, thought, unique_id
from turnsight.readers.files import Home, configured_path
from turnsight.trace import Event, Harness, UserTurn

_BOOKKEEPING = (
    *("model_change", "thinking_level_change", "session_info", "label"),
    *("branch_summary", "custom", "custom_message"),
)
_OTHER_ROLES = ("bashExecution", "custom", "hookMessage", "branchSummary", "compactionSummary", "system")


class PiReader(Reader):
    agent = "pi"

    @staticmethod
    def home() -> Home:
        return Home(configured_path("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions", ("*/*.jsonl",))

    @staticmethod
    def recognises(record: Record) -> bool:
        kind, message = record.get("type"), record.get("message")
        is_message = kind == "message" and isinstance(message, dict) and "role" in message
        return is_message or (kind == "session" and "cwd" in record)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if kind == "message":
            yield from self._message(record["message"], unique_id(record.get("id")))
        elif kind == "compaction":
            yield Harness("compaction")
        elif kind == "session":
            yield from self.set_session_id(record.get("id"))
            self.session.project = string_or_none(record.get("cwd"))
            self.session.started_at = self.time
        elif kind not in _BOOKKEEPING:
            self.damage.note_unknown(kind)

    def _message(self, message: Record, entry_id: str | None) -> Iterator[Event]:
        role = message.get("role")
        if role == "user":
            # An entry's id has only eight digits, too few to tell it from those of other sessions.
            key = f"{entry_id}@{self.time}" if entry_id else None
            yield UserTurn(text_of(message["content"]).strip(), key=key)
        elif role == "assistant":
            self.session.model = string_or_none(message.get("model")) or self.session.model
            yield from self.each(message["content"], self._block, "block")
            if message.get("stopReason") == "aborted":
                yield Harness("interrupt")
        elif role == "toolResult":
            status = "error" if message.get("isError") else "ok"
            yield from self.calls.result(message.get("toolCallId"), text_of(message.get("content")), status)
        elif role not in _OTHER_ROLES:
            self.damage.note_unknown(role)

    def _block(self, block: Record) -> list[Event]:
        if block.get("type") == "toolCall":
            return [self.calls.call(block["name"], block.get("arguments"), block.get("id"))]
        return thought(block.get("thinking")) + said(block.get("text"))
