"""Reads message lists: OpenAI's Chat Completions and Responses, and Anthropic's Messages."""

from collections.abc import Iterator
from typing import Any

from turnsight.errors import InputError
from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.calls import Calls
from turnsight.readers.fields import Record, said, string_or_none, text_of, text_parts, thought
from turnsight.readers.formats import claude_code, codex
from turnsight.readers.formats.claude_code import REFUSED_BY_PERSON
from turnsight.readers.warnings import Damage
from turnsight.trace import Event, Harness, UserTurn

# Agents without function calling use these to return a tool's output, in the user's role.
_TOOL_OUTPUT = ("<returncode>", "<tool_response>", "EXECUTION RESULT of [", "OBSERVATION:")
_ASSISTANT_FIELDS = ("content", "tool_calls", "function_call", "refusal", "reasoning_content")


class MessagesReader(Reader):
    agent = "messages"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._history: list[object] = []
        self._response: list[Event] = []  # it is held, because the next request in a log repeats it

    @staticmethod
    def recognises(record: Record) -> bool:
        messages = record["messages"] if isinstance(record.get("messages"), list) else [record]
        return any(
            isinstance(message, dict)
            and message.get("role") in ("user", "assistant")
            and "content" in message
            for message in messages
        )

    def read(self, record: Record) -> Iterator[Event]:
        if "messages" not in record:
            yield from self.message(record)
            return
        history = [_role_and_text(message) for message in record["messages"]]
        known = len(self._history)
        if not (0 < known < len(history) and history[:known] == self._history):
            yield from self.finish()
            yield NewConversation()
            self.begin()
            known = 0
        self._history, self._response = history, []
        if self.line == 1:  # a line number helps only in a file with several conversations
            self.line = None
        self.session.model = string_or_none(record.get("model"))
        yield from self.each(record["messages"][known:], self.message, "message")
        if isinstance(response := record.get("response"), dict):
            self.session.model = string_or_none(response.get("model")) or self.session.model
            choices = response.get("choices")
            answers = [choices[0]["message"]] if choices else response.get("output") or [response]
            self._response = list(self.each(answers, self.message, "response"))
            for event in self._response:
                event.line, event.time = self.line, self.time

    def finish(self) -> Iterator[Event]:
        response, self._response = self._response, []
        return iter(response)

    def begin(self) -> None:
        self.calls = Calls()

    def message(self, message: Record) -> Iterator[Event]:
        role, kind = message.get("role"), message.get("type")
        if role == "user":
            yield from self.user(message)
        elif role == "assistant":
            yield from self.assistant(message)
        elif role in ("tool", "function"):
            yield from self.calls.result(message.get("tool_call_id"), text_of(message.get("content")))
        elif kind in ("function_call", "custom_tool_call"):
            args = message.get("arguments") or message.get("input")
            yield self.calls.call(message["name"], args, message.get("call_id"))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            yield from self.calls.result(message.get("call_id"), text_of(message.get("output")))
        elif kind == "reasoning":
            yield from thought(message.get("summary"))
        elif role is None and kind is None:
            raise KeyError("role")
        elif role not in ("system", "developer", "exit"):
            self.damage.note_unknown(role or kind)

    def live_message(self, message: Record) -> list[Event]:
        """Read one message from a running app. What a file's reader would skip raises `InputError`."""
        if message.get("role") == "assistant" and message.keys().isdisjoint(_ASSISTANT_FIELDS):
            raise InputError("this assistant message has no `content` and no `tool_calls`")
        self.damage = Damage()
        try:
            events = list(self.message(message))
        except (TypeError, AttributeError, LookupError, ValueError) as error:
            cause = (
                f"has no `{error.args[0]}`"
                if isinstance(error, KeyError)
                else "has a field of the wrong type"
            )
            raise InputError(f"this message {cause}") from error
        if self.damage.unknown:
            raise InputError(
                f"the role or type {message.get('role') or message.get('type')!r:.40} is unknown"
            )
        return events

    def user(self, message: Record) -> Iterator[Event]:
        content = message["content"]
        results = [block for block in _blocks(content) if block.get("type") == "tool_result"]
        for block in results:
            call_id, output = block.get("tool_use_id"), text_of(block.get("content"))
            if output.startswith(REFUSED_BY_PERSON):
                yield from self.calls.refused(call_id)
            else:
                yield from self.calls.result(call_id, output, "error" if block.get("is_error") else "ok")
        parts = text_parts(content)
        text = claude_code.typed_text([codex.typed_text(parts)])
        if text.startswith(claude_code.INTERRUPT):
            yield Harness("interrupt")
            text = text.partition("]")[2].strip()
        is_an_image_alone = bool(content) and not parts and not results
        if text.startswith(_TOOL_OUTPUT):
            yield from self.calls.result(None, text)
        elif is_an_image_alone or (text and not claude_code.is_machine_text(text)):
            self.calls.pending.clear()
            yield UserTurn(text)

    def assistant(self, message: Record) -> Iterator[Event]:
        content = message.get("content")
        yield from thought(message.get("reasoning_content"))
        if not isinstance(content, list):
            yield from said(content or message.get("refusal"))
        for block in _blocks(content):
            if block.get("type") in ("tool_use", "server_tool_use"):
                yield self.calls.call(block["name"], block.get("input"), block.get("id"))
            else:
                yield from thought(block.get("thinking")) + said(block.get("text") or block.get("refusal"))
        for call in message.get("tool_calls") or []:
            function = call.get("function") or call["custom"]
            args = function.get("arguments") or function.get("input")
            yield self.calls.call(function["name"], args, call.get("id"))
        if function := message.get("function_call"):
            yield self.calls.call(function["name"], function.get("arguments"))


def _blocks(content: Any) -> list[Record]:
    return content if isinstance(content, list) else []


def _role_and_text(message: Any) -> object:
    """The role and text, which identify a message in a later request even if its cache markers moved."""
    try:
        return message.get("role"), text_of(message.get("content"))
    except (TypeError, AttributeError):
        return None
