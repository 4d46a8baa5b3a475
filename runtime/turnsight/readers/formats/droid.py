"""Reads Factory Droid's sessions: a header, and then Anthropic's messages inside records like pi's."""

import re
from collections.abc import Iterator

from turnsight.readers.base import Reader
from turnsight.readers.calls import arguments, typed_answers
from turnsight.readers.fields import Record, said, string, string_or_none, text_of, thought, unique_id
from turnsight.readers.files import Home, configured_path
from turnsight.readers.mid_turn import Work
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness

_INTERRUPTS = ("Request interrupted by user", "Request cancelled by user")
_WRAPPERS = Wrappers(
    blocks=("system-notification",),
    prefixes=('{"type":"bash_result"',),
    messages=(*_INTERRUPTS, "[resume the mission]"),
)
_REFUSALS = ("Tool execution cancelled by user", "Plan not approved")
_STOPPED = ("Tool execution was interrupted", "Tool cancelled:", "tool execution cancelled")
_BLOCKED = "This command is blocked by"
_ANSWER = re.compile(r"^\[answer\] (.*?)(?=\n\n\d+\. \[question\] |\Z)", re.MULTILINE | re.DOTALL)
_OPTION = re.compile(r"\[option\] *(.*)")
_COMMENT_ON_PLAN = "\n\nUser comment: "


class DroidReader(Reader):
    agent = "droid"
    one_session_per_file = True

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._work = Work()
        self._asking: dict[str | None, list[str]] = {}  # the options of the calls that wait for the person

    @staticmethod
    def home() -> Home:
        folder = configured_path("FACTORY_HOME_OVERRIDE", "~") / ".factory/sessions"
        return Home(folder, ("*.jsonl", "*/*.jsonl"))

    @staticmethod
    def recognises(record: Record) -> bool:
        if record.get("type") == "session_start":
            return "id" in record and not {"title", "owner", "cwd"}.isdisjoint(record)
        message = record.get("message") if record.get("type") == "message" else None
        content = message.get("content") if isinstance(message, dict) else None
        blocks = content if isinstance(content, list) else []
        return any(isinstance(block, dict) and block.get("type") == "tool_use" for block in blocks)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        self.session.started_at = self.session.started_at or self.time
        if kind == "session_start":
            yield from self.set_session_id(record.get("id"))
            self.session.project = string_or_none(record.get("cwd"))
            is_worker = record.get("decompSessionType") == "worker"
            self.session.subagent = is_worker or bool(record.get("callingSessionId"))
        elif kind not in ("message", "compaction_state", "agent_turn_outcome", "todo_state", "session_end"):
            self.damage.note_unknown(kind)
        elif self.session.subagent:
            return
        elif kind == "message":
            yield from self._message(record["message"], unique_id(record.get("id")))
        elif kind == "compaction_state":
            yield Harness("compaction")
        elif kind != "todo_state":
            self._work.stops()

    def _message(self, message: Record, key: str | None) -> Iterator[Event]:
        content = message["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        if message["role"] == "assistant":
            if message.get("visibility") != "user_only":
                self.session.model = string_or_none(message.get("modelId")) or self.session.model
                self._asking.clear()
                self._work.stops()
                yield from self.each(blocks, self._agent_block, "block")
            return
        for block in blocks:
            if block.get("type") not in ("text", "tool_result", "image", "document"):
                self.damage.note_unknown(block.get("type"))
        results = [block for block in blocks if block.get("type") == "tool_result"]
        if results:
            self._work.goes_on(self.time)
        yield from self.each(results, self._result, "result")
        texts = [string(block["text"]).strip() for block in blocks if block.get("type") == "text"]
        if any(text in _INTERRUPTS for text in texts):
            self._work.stops()
            yield Harness("interrupt")
        if not _is_from_person(message):
            return
        text = _WRAPPERS.typed(texts)
        has_attachment = not results and any(block.get("type") in ("image", "document") for block in blocks)
        # Of a custom slash command, only the expansion is recorded. It is a reply without words.
        is_command = "interactionMode" in message and "".join(texts).endswith("</system-notification>")
        if text or has_attachment or is_command:
            yield self._work.message(text, self.time, key)

    def _agent_block(self, block: Record) -> list[Event]:
        if block.get("type") != "tool_use":
            return thought(block.get("thinking")) + said(block.get("text"))
        name, args = block["name"], arguments(block.get("input"))
        if name in ("AskUser", "ExitSpecMode"):
            self._asking[block.get("id")] = _OPTION.findall(string_or_none(args.get("questionnaire")) or "")
        return [self.calls.call(name, args, block.get("id"))]

    def _result(self, block: Record) -> list[Event]:
        call_id, output = block.get("tool_use_id"), text_of(block.get("content"))
        reason = output.removeprefix("Error: ")
        if reason.startswith((*_REFUSALS, *_STOPPED)):
            self._work.stops()  # Droid stops, and waits for the person
            if reason.startswith(_REFUSALS):
                return self.calls.refused(call_id)
            return self.calls.result(call_id, output, "interrupted")
        if reason.startswith(_BLOCKED):
            return self.calls.result(call_id, output, "denied")
        if block.get("is_error") or call_id not in self._asking:
            return self.calls.result(call_id, output, "error" if block.get("is_error") else None)
        output, _, comment = _plan_message(output).partition(_COMMENT_ON_PLAN)
        answers = _ANSWER.findall(output)
        result = self.calls.result(call_id, "The user answered." if answers else output, "ok")
        return result + typed_answers([*answers, comment], self._asking[call_id])


def _is_from_person(message: Record) -> bool:
    is_hidden = message.get("hiddenFromUserViews") or message.get("isUserVisible") is False
    is_notice = message.get("visibility", "both") != "both" or "hookEventName" in message
    return not (is_hidden or is_notice)


def _plan_message(output: str) -> str:
    """The result of an approved plan may be a JSON object that holds the message."""
    return string_or_none(arguments(output).get("message")) or output
