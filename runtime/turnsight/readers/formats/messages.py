"""Reads message lists: OpenAI's Chat Completions and Responses, and Anthropic's Messages."""

import re
from collections.abc import Iterator
from typing import Any

from turnsight.errors import InputError
from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.calls import Calls, Pending, arguments, feedback_reply
from turnsight.readers.fields import Record, said, string_or_none, text_of, text_parts, thought
from turnsight.readers.formats import claude_prompts, claude_tools, codex_prompts, codex_tools
from turnsight.readers.warnings import Damage
from turnsight.trace import Event, Harness, Interjection, UserTurn

# Agents without function calling use these to return a tool's output, in the user's role.
_TOOL_OUTPUT = ("<returncode>", "<tool_response>", "EXECUTION RESULT of [", "OBSERVATION:")
# Claude Code passes a message that was typed mid-turn to the model in a reminder.
_QUEUED = re.compile(
    r"<system-reminder>\s*+The user sent a new message while you were working:\n"
    r"(.*?)(?:\n\nIMPORTANT: After completing your current task[^<]*+)?(?:</system-reminder>|\Z)",
    re.DOTALL,
)
_ASSISTANT_FIELDS = ("content", "tool_calls", "function_call", "refusal", "reasoning_content")


class Questions:
    """Finds the answers that a person typed into the question tools of Claude Code and Codex."""

    def __init__(self) -> None:
        self._asked = Pending[tuple[str, Record]]()

    def note_call(self, tool: Any, args: Any, call_id: Any) -> None:
        if tool in (claude_tools.QUESTION_TOOL, "request_user_input") and isinstance(call_id, str):
            self._asked.add(call_id, (tool, arguments(args)))

    def answers(self, call_id: Any, output: str) -> list[Event]:
        tool, args = self._asked.pop(string_or_none(call_id)) or ("", {})
        if tool == claude_tools.QUESTION_TOOL:
            return claude_tools.answers_in(output, args, {})
        return codex_prompts.answers_in(output, args) if tool else []


class MessagesReader(Reader):
    agent = "messages"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._history: list[object] = []
        self._questions = Questions()
        self._feedback: set[str] = set()  # the rejections of one step's calls may repeat the same words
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
            yield from self._tool_message(message.get("tool_call_id"), text_of(message.get("content")))
        elif kind in ("function_call", "custom_tool_call"):
            args = message.get("arguments") or message.get("input")
            yield self._call(message["name"], args, message.get("call_id"))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            yield from self._tool_message(message.get("call_id"), text_of(message.get("output")))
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
        feedback: list[str] = []
        for block in results:
            output, status = text_of(block.get("content")), "error" if block.get("is_error") else "ok"
            yield from self._result(block.get("tool_use_id"), output, status, feedback)
        yield from self._reply(feedback)
        parts = text_parts(content)
        yield from _interjections(*parts)
        text = codex_prompts.typed_text(claude_prompts.typed_in_request(parts))
        if text.startswith(claude_prompts.INTERRUPT):
            yield Harness("interrupt")
            text = claude_prompts.WRAPPERS.typed(text.partition("]")[2])
        has_attachment = any("text" not in block for block in _blocks(content)) and not results
        if text.startswith(_TOOL_OUTPUT):
            yield from self.calls.result(None, text)
        elif text or has_attachment:
            self.calls.pending.clear()
            yield UserTurn(text)

    def _call(self, tool: Any, args: Any, call_id: Any) -> Event:
        self._feedback.clear()
        self._questions.note_call(tool, args, call_id)
        return self.calls.call(tool, args, call_id)

    def _tool_message(self, call_id: Any, output: str) -> Iterator[Event]:
        feedback: list[str] = []
        yield from self._result(call_id, output, None, feedback)
        yield from self._reply(feedback)

    def _result(self, call_id: Any, output: str, status: str | None, feedback: list[str]) -> Iterator[Event]:
        """A proxy can put the results of Claude Code or Codex in any API's messages, so both are known."""
        call_id, queued, output = string_or_none(call_id), _interjections(output), _QUEUED.sub("", output)
        refusal = None if status == "ok" else codex_tools.refusal_in(output)
        if claude_tools.is_refusal(output):
            yield from self.calls.refused(call_id)
            feedback.append(claude_tools.split_refusal(output)[1])
        elif refusal == "person":
            yield from self.calls.refused(call_id)
        else:
            yield from self.calls.result(call_id, output, "denied" if refusal else status)
        yield from self._questions.answers(call_id, output)
        yield from queued

    def _reply(self, feedback: list[str]) -> list[Event]:
        new = [text for text in dict.fromkeys(feedback) if text not in self._feedback]
        self._feedback.update(new)
        return feedback_reply("\n".join(new))

    def assistant(self, message: Record) -> Iterator[Event]:
        content = message.get("content")
        yield from thought(message.get("reasoning_content"))
        if not isinstance(content, list):
            yield from said(content or message.get("refusal"))
        for block in _blocks(content):
            if block.get("type") in ("tool_use", "server_tool_use"):
                yield self._call(block["name"], block.get("input"), block.get("id"))
            else:
                yield from thought(block.get("thinking")) + said(block.get("text") or block.get("refusal"))
        for call in message.get("tool_calls") or []:
            function = call.get("function") or call["custom"]
            args = function.get("arguments") or function.get("input")
            yield self._call(function["name"], args, call.get("id"))
        if function := message.get("function_call"):
            yield self._call(function["name"], function.get("arguments"), None)


def _interjections(*texts: str) -> list[Event]:
    return [Interjection(words.strip()) for text in texts for words in _QUEUED.findall(text)]


def _blocks(content: Any) -> list[Record]:
    return content if isinstance(content, list) else []


def _role_and_text(message: Any) -> object:
    """The role and text, which identify a message in a later request even if its cache markers moved."""
    try:
        return message.get("role"), text_of(message.get("content"))
    except (TypeError, AttributeError):
        return None
