"""Reads Qwen Code's chats. Its records look like Claude Code's, but they hold Gemini's parts."""

from collections.abc import Iterator
from typing import Any

from turnsight.readers.base import Reader
from turnsight.readers.calls import typed_answers
from turnsight.readers.fields import Record, said, string, string_or_none, thought, unique_id
from turnsight.readers.files import Home, configured_path
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness, Interjection, UserTurn

_WRAPPERS = Wrappers(
    blocks=("qwen:user-prompt-submit-context", "task-notification"),
    prefixes=(
        *("I ran the following shell command:", "System: Please continue."),
        *("Here is the user's editor context", "Here is a summary of changes in the user's editor context"),
    ),
    request_after=("[User message received during tool execution]:",),
    context_after=("--- Content from referenced files ---",),
)
_SUBTYPES_FROM_A_PERSON = (None, "mid_turn_user_message", "realtime_message")
_GOAL_CONTROLS = ("", "clear", "pause", "resume", "status", "stop")
_CANCELLED = "[Operation Cancelled] Reason: "
_REFUSALS = ("User did not allow tool call", '" was canceled by the user.')
_ANSWERS = "User has provided the following answers:"


class QwenReader(Reader):
    agent = "qwen"
    one_session_per_file = True

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._command: UserTurn | None = None  # a slash command waits here until the model answers it
        self._expansion_follows = False
        self._options: list[str] = []  # what the agent offered with its latest questions

    @staticmethod
    def home() -> Home:
        folder = configured_path("QWEN_RUNTIME_DIR", configured_path("QWEN_HOME", "~/.qwen"))
        return Home(folder / "projects", ("*/chats/*.jsonl", "*/chats/archive/*.jsonl"))

    @staticmethod
    def recognises(record: Record) -> bool:
        message = record.get("message")
        has_parts = isinstance(message, dict) and "parts" in message
        return "sessionId" in record and "uuid" in record and (has_parts or "systemPayload" in record)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if kind not in ("user", "assistant", "tool_result", "system"):
            self.damage.note_unknown(kind)
            return
        if self.session.id is None:
            self.session.id = string_or_none(record.get("sessionId"))
            self.session.project = string_or_none(record.get("cwd"))
            self.session.started_at = self.time
            self.session.subagent = bool(record.get("isSidechain"))
        if record.get("isSidechain"):
            return
        parts = (record.get("message") or {}).get("parts") or []
        if kind == "system":
            yield from self._system(record, record.get("systemPayload") or {})
        elif kind == "user":
            yield from self._user(record, parts)
        elif kind == "tool_result":
            yield from self._results(parts, record.get("toolCallResult") or {})
        else:
            if self._command:
                yield self._command
            self._command, self._expansion_follows = None, False
            self.session.model = string_or_none(record.get("model")) or self.session.model
            yield from self.each(parts, self._part, "part")

    def _system(self, record: Record, payload: Record) -> Iterator[Event]:
        subtype = record.get("subtype")
        if subtype == "chat_compression":
            yield Harness("compaction")
        elif subtype == "turn_result" and payload.get("state") == "cancelled":
            yield Harness("interrupt")
        elif subtype == "slash_command" and payload.get("phase") == "invocation":
            typed = string(payload.get("rawCommand")).strip()
            name, _, objective = typed.partition(" ")
            self._expansion_follows = bool(payload.get("sentToModel"))
            if self._expansion_follows or (name == "/goal" and objective.strip() not in _GOAL_CONTROLS):
                key = unique_id(record.get("uuid"))
                self._command = UserTurn(typed, key=key, line=self.line, time=self.time)

    def _user(self, record: Record, parts: list[Record]) -> Iterator[Event]:
        subtype = record.get("subtype")
        if subtype not in _SUBTYPES_FROM_A_PERSON or record.get("provenance", "real_user") != "real_user":
            return
        shown = string((record.get("systemPayload") or {}).get("displayText"))
        text = _WRAPPERS.typed_across([shown] if shown else (string(part.get("text")) for part in parts))
        if subtype == "mid_turn_user_message":
            yield Interjection(text)
        elif self._expansion_follows:
            self._expansion_follows = False
        elif text or any("inlineData" in part or "fileData" in part for part in parts):
            self._command = None
            yield UserTurn(text, key=unique_id(record.get("uuid")))

    def _part(self, part: Record) -> list[Event]:
        if not (call := part.get("functionCall")):
            return (thought if part.get("thought") else said)(part.get("text"))
        event = self.calls.call(call["name"], call.get("args"), call.get("id"))
        if call["name"] == "ask_user_question":
            self._options = _offered(call.get("args"))
        return [event]

    def _results(self, parts: list[Record], outcome: Record) -> Iterator[Event]:
        for result in (part["functionResponse"] for part in parts if "functionResponse" in part):
            call_id, response = result.get("id") or outcome.get("callId"), result.get("response") or {}
            output = str(response.get("error") or response.get("output") or "")
            if result.get("name") == "ask_user_question" and output.startswith(_ANSWERS):
                yield from self.calls.result(call_id, _ANSWERS, "ok")
                answers = (answer.partition("**: ")[2] for answer in output.split("\n**")[1:])
                yield from typed_answers(filter(self._is_typed, answers))
            elif "error" in response or outcome.get("status") in ("error", "cancelled"):
                yield from self._failure(call_id, output, outcome)
            else:
                yield from self.calls.result(call_id, output)

    def _failure(self, call_id: Any, output: str, outcome: Record) -> list[Event]:
        if output.endswith(_REFUSALS):
            return self.calls.refused(call_id)
        if output.startswith(_CANCELLED) or outcome.get("status") == "cancelled":
            # A hook or an editor that denies a call gives a reason of its own.
            reason = output.removeprefix(_CANCELLED).lower()
            status = "interrupted" if not reason or "cancel" in reason or "abort" in reason else "denied"
            return self.calls.result(call_id, "The call was cancelled.", status)
        is_denied = outcome.get("errorType") == "execution_denied"
        return self.calls.result(call_id, output, "denied" if is_denied else "error")

    def _is_typed(self, answer: str) -> bool:
        """The options that a person picked from a list are joined with commas."""
        return answer.strip() not in self._options and not set(answer.strip().split(", ")) <= {*self._options}


def _offered(args: Any) -> list[str]:
    try:
        return [option["label"] for question in args["questions"] for option in question["options"]]
    except (TypeError, KeyError):  # a bad argument is the model's mistake, not damage
        return []
