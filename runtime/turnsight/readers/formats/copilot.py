"""GitHub Copilot CLI's event log."""

from collections.abc import Iterator

from turnsight.readers.base import Reader
from turnsight.readers.calls import Calls
from turnsight.readers.damage import Damage
from turnsight.readers.fields import Record, identity, iso_time, string, string_or_none
from turnsight.readers.speech import said, thought
from turnsight.trace import Event, Harness, UserTurn

# Each of these families has many members that say nothing new, such as `tool.execution_start`.
_BOOKKEEPING = ("session.", "assistant.", "tool.", "system.", "subagent.", "hook.", "permission.", "skill.")


class CopilotReader(Reader):
    agent = "copilot"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._calls = Calls()

    @staticmethod
    def recognises(record: Record) -> bool:
        kinds = ("session.start", "user.message", "assistant.message")
        return record.get("type") in kinds and isinstance(record.get("data"), dict)

    def read(self, record: Record) -> Iterator[Event]:
        kind, data = string(record.get("type")), record.get("data") or {}
        if record.get("agentId") or data.get("parentToolCallId"):  # a subagent's work
            return
        if kind == "user.message":
            source = string(data.get("source"))
            if not (data.get("isAutopilotContinuation") or source.startswith(("system", "skill-", "agent-"))):
                yield UserTurn(string(data["content"]).strip(), key=identity(record.get("id")))
        elif kind == "assistant.message":
            self.session.model = string_or_none(data.get("model")) or self.session.model
            yield from thought(data.get("reasoningText"))
            yield from said(data.get("content"))
            for call in data.get("toolRequests") or []:
                yield self._calls.call(call["name"], call.get("arguments"), call.get("toolCallId"))
        elif kind == "tool.execution_complete":
            yield from self._result(data)
        elif kind == "permission.completed" and data["result"]["kind"] == "denied-interactively-by-user":
            yield Harness("denial")
        elif kind == "abort":
            if string(data.get("reason")).startswith("user"):
                yield Harness("interrupt")
        elif kind == "session.compaction_complete":
            yield Harness("compaction")
        elif kind == "session.start":
            yield from self.name_session(data.get("sessionId"))
            self.session.started_at = iso_time(data.get("startTime"))
            self.session.project = string_or_none((data.get("context") or {}).get("cwd"))
        elif not kind.startswith(_BOOKKEEPING):
            self.damage.note_unknown(kind)

    def _result(self, data: Record) -> list[Event]:
        call_id, error = data.get("toolCallId"), data.get("error") or {}
        if data.get("success"):
            return self._calls.result(call_id, string((data.get("result") or {}).get("content")))
        if error.get("code") in ("denied", "rejected"):  # its message may quote the person's correction
            return self._calls.result(call_id, "Permission was denied.", "denied")
        return self._calls.result(call_id, string(error.get("message")), "error")
