"""Reads GitHub Copilot CLI's event log."""

from collections.abc import Iterator

from turnsight.readers.base import Reader
from turnsight.readers.fields import Record, iso_time, said, string, string_or_none, thought, unique_id
from turnsight.readers.files import Home, configured_path
from turnsight.trace import Event, Harness, UserTurn

# The other types with these prefixes, such as `tool.execution_start`, add nothing to the trace.
_BOOKKEEPING = ("session.", "assistant.", "tool.", "system.", "subagent.", "hook.", "permission.", "skill.")


class CopilotReader(Reader):
    agent = "copilot"

    @staticmethod
    def home() -> Home:
        folder = configured_path("COPILOT_HOME", "~/.copilot") / "session-state"
        return Home(folder, ("*/events.jsonl", "*.jsonl"))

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
                yield UserTurn(string(data["content"]).strip(), key=unique_id(record.get("id")))
        elif kind == "assistant.message":
            self.session.model = string_or_none(data.get("model")) or self.session.model
            yield from thought(data.get("reasoningText"))
            yield from said(data.get("content"))
            for call in data.get("toolRequests") or []:
                yield self.calls.call(call["name"], call.get("arguments"), call.get("toolCallId"))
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
            yield from self.set_session_id(data.get("sessionId"))
            self.session.started_at = iso_time(data.get("startTime"))
            self.session.project = string_or_none((data.get("context") or {}).get("cwd"))
        elif not kind.startswith(_BOOKKEEPING):
            self.damage.note_unknown(kind)

    def _result(self, data: Record) -> list[Event]:
        call_id, error = data.get("toolCallId"), data.get("error") or {}
        if data.get("success"):
            return self.calls.result(call_id, string((data.get("result") or {}).get("content")))
        if error.get("code") in ("denied", "rejected"):  # its message may quote the person's correction
            return self.calls.result(call_id, "Permission was denied.", "denied")
        return self.calls.result(call_id, string(error.get("message")), "error")
