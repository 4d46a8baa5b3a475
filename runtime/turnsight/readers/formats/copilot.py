"""Reads GitHub Copilot CLI's event log."""

import re
from collections.abc import Iterable, Iterator

from turnsight.readers.base import Reader
from turnsight.readers.calls import Pending, arguments, typed_answers
from turnsight.readers.fields import Record, iso_time, said, string, string_or_none, thought, unique_id
from turnsight.readers.files import Home, configured_path
from turnsight.readers.mid_turn import Feedback
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness, Interjection, UserTurn

_WRAPPERS = Wrappers(
    blocks=("skill-context", "system_reminder", "system_notification", "current_datetime"),
    prefixes=("<skill-context", "You have not yet marked the task as complete"),
)
_OTHER_SOURCES = ("system", "skill-", "agent-", "schedule-")
_PASTED_IMAGE = re.compile(r"\[\N{CAMERA} [^\]\n]{1,500}\]")

# The other types with these prefixes, such as `tool.execution_start`, add nothing to the trace.
_BOOKKEEPING = (
    *("session.", "assistant.", "tool.", "system.", "subagent.", "hook.", "permission.", "skill.", "model."),
    *("user_input.", "elicitation.", "exit_plan_mode.", "auto_mode_switch.", "pending_messages.", "ui."),
    *("command.", "commands.", "capabilities.", "external_tool.", "mcp.", "mcp_app.", "sampling."),
    *("session_limits_exhausted.", "tool_search.", "workflow."),
)

_REJECTED = "The user rejected this tool call."
_PLAN_REJECTED = "Plan not approved"
_FEEDBACK = "User feedback:"
_AFTER_FEEDBACK = "\n\nPlease update the plan based on this feedback"
_TYPED_ANSWER = "User responded: "


class CopilotReader(Reader):
    agent = "copilot"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._feedback = Feedback()
        self._requests = Pending[Record]()
        self._decided = Pending[bool]()  # the calls whose denial has an event of its own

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
        if kind in ("user.message", "assistant.message", "session.start", "abort"):
            yield from self._feedback.release()
        key = unique_id(record.get("id"))
        if kind == "user.message":
            yield from _user(data, key)
        elif kind == "assistant.message":
            self.session.model = string_or_none(data.get("model")) or self.session.model
            yield from thought(data.get("reasoningText"))
            yield from said(data.get("content"))
            for call in data.get("toolRequests") or []:
                yield self.calls.call(call["name"], call.get("arguments"), call.get("toolCallId"))
                self._requests.add(call.get("toolCallId"), call)
        elif kind == "tool.execution_complete":
            if not data.get("isUserRequested"):  # the person ran this command with `!`
                yield from self._result(data, key)
        elif kind == "permission.completed":
            yield from self._permission(data, key)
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

    def finish(self) -> Iterable[Event]:
        return self._feedback.release()

    def _permission(self, data: Record, key: str | None) -> Iterator[Event]:
        if data["result"]["kind"] != "denied-interactively-by-user":
            return
        self._decided.add(data.get("toolCallId"), True)
        # A host's policy gives the same result as a person. Older logs do not say who decided.
        if data.get("decisionSource") in (None, "human_response"):
            self._feedback.hold(string(data["result"].get("feedback")), key, self.line, self.time)
            yield Harness("denial")

    def _result(self, data: Record, key: str | None) -> list[Event]:
        call_id, error = data.get("toolCallId"), data.get("error") or {}
        request = self._requests.pop(call_id) or {}
        output = string(
            (data.get("result") or {}).get("content") if data.get("success") else error.get("message")
        )
        is_denied = error.get("code") in ("denied", "rejected") or (error and output.startswith(_REJECTED))
        if is_denied and (
            self._decided.pop(call_id) or self._decided.pop(None) or not output.startswith(_REJECTED)
        ):
            # The output is dropped, because it may quote the person.
            return self.calls.result(call_id, "Permission was denied.", "denied")
        if is_denied or (request.get("name") == "exit_plan_mode" and output.startswith(_PLAN_REJECTED)):
            words = output.partition(_FEEDBACK)[2].partition(_AFTER_FEEDBACK)[0]
            self._feedback.hold(words, key, self.line, self.time)
            return self.calls.refused(call_id)
        events = self.calls.result(call_id, output, None if data.get("success") else "error")
        if request.get("name") == "ask_user" and output.startswith(_TYPED_ANSWER):
            choices = arguments(request.get("arguments")).get("choices") or []
            events += typed_answers(
                [output.removeprefix(_TYPED_ANSWER)], ["true", "false", *map(str, choices)]
            )
        return events


def _user(data: Record, key: str | None) -> Iterator[Event]:
    if data.get("isAutopilotContinuation") or string(data.get("source")).startswith(_OTHER_SOURCES):
        return
    sent = string(data["content"]).strip()
    text = _PASTED_IMAGE.sub("[Image]", _WRAPPERS.typed(sent))
    if text or not sent or data.get("attachments"):
        # A `queued` message waits until the agent has finished, and then starts a turn of its own.
        yield Interjection(text) if data.get("delivery") == "steering" else UserTurn(text, key=key)
