"""Reads Gemini CLI's chats: one JSON object, or a log in which a later line may replace a message.

The latest messages are held until they can no longer be replaced. A rewound turn stays where it is.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

from turnsight.readers.base import Reader, Seen
from turnsight.readers.calls import arguments, typed_answers
from turnsight.readers.fields import Record, iso_time, said, string, string_or_none, thought, unique_id
from turnsight.readers.files import Home, configured_path
from turnsight.readers.mid_turn import Feedback, time_between
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness, Interjection, UserTurn, diff
from turnsight.trace.tools import unified_hunks

_MESSAGES_TO_HOLD = 16
WRAPPERS = Wrappers(
    blocks=("session_context", "hook_context", "state_snapshot", "scratchpad"),
    prefixes=(
        "Here is the user's editor context as a JSON object.",
        "Here is a summary of changes in the user's editor context",
        "I ran the following shell command:\n```",
        "User has manually exited Plan Mode.",
        "Plan approved. Switching to ",
        "- **Workspace Directories:**",
        "This is the Gemini CLI. We are setting up the context",
        "Background execution update:\n<background_output>",
        "System: Please continue.",
        "System: Potential loop detected",
        "[System: You ",  # three nudges after an empty response
    ),
    messages=("[Continuing from previous AI thoughts...]",),
    context_after=("--- Content from referenced files ---", "--- Content from referenced context ---"),
)
_STEERING = re.compile(r"User (?:steering update|hints):\n<user_input>(.*)</user_input>", re.DOTALL)
_COMMAND = re.compile(r"(?:/[\w:-]++|\?)(?:\s|$)")
_CONTINUE = "Please continue."
_NO_ANSWER = "[The previous response was interrupted before it completed.]"

_DENIALS = ("User denied execution", "User did not allow tool call")
# These tools succeed even when the person says no.
_DIALOG_TOOLS = ("ask_user", "enter_plan_mode", "exit_plan_mode")
_DIALOG_REJECTED = ("Plan rejected.", "User cancelled ", "User dismissed ")
_DENIED_BY_POLICY = re.compile(
    r'Tool execution (?:blocked:|(?:for ".{1,200}?" )?(?:denied by policy|requires user confirmation))'
)


class GeminiReader(Reader):
    agent = "gemini"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._held: dict[object, list[Event]] = {}
        self._begin()

    def _begin(self) -> None:
        self._released = Seen()
        self._unanswered: list[object] = []  # the keys of the user messages since the last answer
        self._command: UserTurn | None = None  # a slash command waits here until the model answers it
        self._prompt: str | None = None
        self._is_working = False
        self._is_compressing = False
        self._written_at: str | None = None

    @staticmethod
    def home() -> Home:
        user = configured_path("GEMINI_CLI_HOME", "~")
        patterns = ("*/chats/session-*.jsonl", "*/chats/session-*.json")
        in_the_macos_sandbox = Home(user / ".cache/.gemini/tmp", patterns)
        return Home(user / ".gemini/tmp", patterns, (in_the_macos_sandbox,))

    @staticmethod
    def recognises(record: Record) -> bool:
        return {"sessionId", "projectHash"} <= record.keys() or record.get("type") == "gemini"

    def read(self, record: Record) -> Iterator[Event]:
        if "sessionId" in record:
            if record["sessionId"] != self.session.id:
                yield from self.finish()
                self._begin()
            yield from self.set_session_id(record["sessionId"])
            self.session.started_at = self.session.started_at or iso_time(record.get("startTime"))
            self.session.subagent = record.get("kind") == "subagent"
            if "messages" in record:
                self.line = None
                yield from self.each(record["messages"], self._message, "message")
        elif "$set" in record:
            # After the chat has begun, a new list comes from a rewind or a compression and only repeats it.
            if self._prompt is None:
                yield from self.each(record["$set"].get("messages", []), self._message, "message")
        elif "$rewindTo" in record or "$patch" in record:  # they change only what the model sees from now on
            self._unanswered.clear()
        elif self._is_restated_answer(record):
            while self._unanswered:  # these were restated with it
                self._held.pop(self._unanswered.pop(), None)
            self._command = None
        else:
            self._written_at = self.time
            yield from self._message(record)

    def _is_restated_answer(self, message: Record) -> bool:
        """After a compression or a restore, the CLI writes the history that it keeps again, under new ids.

        It writes them all at once. A live answer is a string and names its model, but a copy is a list.
        """
        content = message.get("content")
        if message.get("type") != "gemini" or "model" in message or not isinstance(content, list):
            return False
        at_once = self.time and time_between(self._written_at, self.time).total_seconds() < 1
        has_call = any("functionCall" in part for part in _parts(content))
        return bool(self._is_compressing or at_once) and (has_call or _text(content) not in ("", _NO_ANSWER))

    def finish(self) -> Iterator[Event]:
        self.line = self.time = None
        return self._release(keep=0)

    def _message(self, message: Record) -> Iterator[Event]:
        key = unique_id(message.get("id"))
        if self.session.subagent or (key and key not in self._held and self._released.repeats(key)):
            return
        events = list(self._events_of(message, key))
        for event in events:
            if event.line is None:
                event.line = self.line
            event.time = event.time or iso_time(message.get("timestamp"))
        place = key or object()
        self._held[place] = events
        is_user = message.get("type") == "user"
        self._unanswered = [*self._unanswered[-_MESSAGES_TO_HOLD:], place] if is_user else []
        yield from self._release(keep=_MESSAGES_TO_HOLD)

    def _release(self, keep: int) -> Iterator[Event]:
        while len(self._held) > keep:
            yield from self._held.pop(next(iter(self._held)))

    def _events_of(self, message: Record, key: str | None) -> Iterator[Event]:
        kind = message.get("type")
        if kind == "user":
            yield from self._user(message, key)
        elif kind == "gemini":
            yield from self._answer(message)
        elif kind not in ("info", "warning", "error"):
            self.damage.note_unknown(kind)
        elif _text(message.get("content")).startswith("Request cancelled."):
            self._command, self._is_working = None, False
            yield Harness("interrupt")

    def _user(self, message: Record, key: str | None) -> Iterator[Event]:
        parts = _parts(message.get("content"))
        sent, shown = _text(parts).strip(), _text(message.get("displayContent")).strip()
        has_results = any("functionResponse" in part for part in parts)
        self._is_compressing |= "</state_snapshot>" in sent
        if steering := _STEERING.match(sent):
            # A hint that comes too late for the agent's last step starts a turn of its own.
            words = steering[1].strip()
            yield Interjection(words) if has_results or self._is_working else UserTurn(words, key=key)
            return
        if has_results or self._is_continuation(sent, shown):
            return
        text = WRAPPERS.typed_across([shown] if shown else _texts(parts))
        has_attachment = any("inlineData" in part or "fileData" in part for part in parts)
        if has_attachment and all(word.startswith("@") for word in text.split()):
            text = ""  # a pasted image appears as `@` and the path of its file
        elif not text:
            return
        self._prompt, self._command, self._is_working = text, None, False
        if _COMMAND.match(text):
            self._command = UserTurn(text, key=key, line=self.line, time=iso_time(message.get("timestamp")))
        else:
            yield UserTurn(text, key=key)

    def _is_continuation(self, sent: str, shown: str) -> bool:
        """When the CLI or a hook sends the model back to work, the message shows the prompt once more."""
        if not shown or shown != self._prompt:
            return False
        was_expanded = _COMMAND.match(shown) or shown in sent or WRAPPERS.unwrap(sent) != sent
        return sent == _CONTINUE or not was_expanded

    def _answer(self, message: Record) -> Iterator[Event]:
        if (text := _text(message.get("content"))) == _NO_ANSWER:
            return
        self._is_compressing = False
        if self._command:
            self._held[object()], self._command = [self._command], None
        self.session.model = string_or_none(message.get("model")) or self.session.model
        for idea in message.get("thoughts") or []:
            yield from thought(f"{string(idea.get('subject'))}\n{string(idea.get('description'))}")
        yield from said(text)
        calls, feedback = message.get("toolCalls") or [], Feedback()
        self._is_working = bool(calls)
        yield from self.each(calls, lambda call: self._tool_call(call, feedback), "call")
        yield from feedback.release()

    def _tool_call(self, call: Record, feedback: Feedback) -> Iterator[Event]:
        call_id, status, output = call.get("id"), call.get("status"), _output(call.get("result"))
        yield self.calls.call(call["name"], call.get("args"), call_id)
        if status == "cancelled" and any(words in output for words in _DENIALS):
            self._is_working = False
            yield from self.calls.refused(call_id)
        elif call["name"] in _DIALOG_TOOLS and output.startswith(_DIALOG_REJECTED):
            feedback.hold(plan_feedback(output), unique_id(call_id))
            yield from self.calls.refused(call_id)
        elif status == "cancelled":
            yield from self.calls.result(call_id, output, "interrupted")
        elif status == "error":
            yield from self.calls.result(
                call_id, output, "denied" if _DENIED_BY_POLICY.match(output) else status
            )
        elif status == "success":
            shown, applied = call.get("resultDisplay"), None
            if isinstance(shown, dict) and shown.get("fileDiff"):
                path = string(call["args"].get("file_path") or shown.get("fileName"))
                applied = [diff(path, unified_hunks(string(shown["fileDiff"])))]
            yield from self.calls.result(call_id, output, None, applied)
            if call["name"] == "ask_user":
                yield from _typed_answers(arguments(call.get("args")), output)


def plan_feedback(output: str) -> str:
    """What the person typed when they rejected a plan."""
    return output.partition("User feedback: ")[2].partition("\n\nThe plan is stored at: ")[0]


def _typed_answers(args: Record, output: str) -> list[Event]:
    options = (option for question in args.get("questions") or [] for option in question.get("options") or [])
    labels = {string(option.get("label")) for option in options}
    answers = (string(answer) for answer in (arguments(output).get("answers") or {}).values())
    # Several choices are joined with commas, and a typed one comes last.
    typed = (", ".join(dropwhile(labels.__contains__, a.split(", "))) for a in answers if a not in labels)
    return typed_answers(typed, offered=("Yes", "No"))


def _parts(content: Any) -> list[Any]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [{"text": part} if isinstance(part, str) else part for part in parts]


def _texts(content: Any) -> list[str]:
    return [string(part["text"]) for part in _parts(content) if "text" in part and not part.get("thought")]


def _text(content: Any) -> str:
    return "\n".join(_texts(content))


def _output(result: Any) -> str:
    responses = (
        part["functionResponse"].get("response") or {}
        for part in _parts(result)
        if "functionResponse" in part
    )
    output = "\n".join(str(item.get("output") or item.get("error") or "") for item in responses)
    return output or _text(result)
