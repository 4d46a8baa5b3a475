"""Reads a task of Cline, Roo Code or Kilo Code from its history, `api_conversation_history.json`.

Nearly all text in the user's role is the extension's. The person's words are inside a tag, often
within a tool's result, and count only where the extension puts that tag.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from turnsight.readers.base import Reader
from turnsight.readers.calls import arguments, call_and_diffs
from turnsight.readers.fields import Record, iso_time, said, string, string_or_none, thought
from turnsight.readers.files import Home, configured_path, editor_home
from turnsight.readers.formats import cline_tools as tools
from turnsight.readers.records import neighbour
from turnsight.readers.warnings import Damage
from turnsight.trace import Diff, Event, Harness, Interjection, UserTurn

TASK_FILES = ("tasks/*/api_conversation_history.json", "tasks/*/ui_messages.json")
_EXTENSIONS = {
    "cline": ("saoudrizwan.claude-dev", "saoudrizwan.cline-nightly"),
    "roo_code": ("rooveterinaryinc.roo-cline", "rooveterinaryinc.roo-code-nightly"),
    "kilo_code": ("kilocode.kilo-code",),
}

# The extension writes one of these sentences before the tag that holds the person's words.
_LEAD_INS = {
    "reply": (
        "The user denied this operation and provided the following feedback:",
        "The user has provided feedback on the results.",
        "You seem to be having trouble proceeding.",
        "New instructions for task continuation:",
        "New message to respond to with",
        "The user also provided the following message when switching",
    ),
    "remark": (
        "The user provided the following feedback:",
        "The user approved this operation and provided the following context:",
    ),
}
_LEAD_IN = "|".join(f"(?P<{kind}>{'|'.join(map(re.escape, texts))})" for kind, texts in _LEAD_INS.items())
_WORDS = re.compile(
    rf"^(?:(?:{_LEAD_IN})(?:[^\n<]|<response>){{0,200}}+\s*+)?<(?P<tag>task|feedback|answer|user_message)>",
    re.MULTILINE,
)
# In these, the extension writes a notice first, and the person's words may come further down.
_SWITCHED_MODE = "[The user has switched to ACT MODE"
_NOTICES = (_SWITCHED_MODE, "[TASK RESUMPTION]", "Command is still running")
_USER_BLOCKS = ("text", "tool_result", "image", "document", "file", "media")
_RESULT_HEADER = "] Result:"
_COMMAND = re.compile(r'<explicit_instructions type="([^"\n]{1,100})">')
_MENTION = re.compile(r" \(see below for [a-z ]{1,30}\)")
_INTERRUPTION = re.compile(r"\[Response interrupted by ([^\]\n]{1,200})\]\s*$")
_PROJECT = re.compile(r"^# Current (?:Working|Workspace) Directory \((.+)\) Files", re.MULTILINE)
_TASK_ID = re.compile(r"(?:([0-9]{13})|[0-9a-f]{8}-[0-9a-f-]{27})$")  # Cline's is the time it began


class _Call(NamedTuple):
    id: str | None
    name: str
    edits: list[Diff]
    options: list[str]

    @property
    def awaits_person(self) -> bool:
        return self.name in tools.SPEECH or self.name in tools.QUESTIONS


class TaskReader(Reader):
    """What the two files of a task have in common: the folder that they are in."""

    agent = "cline"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._times_said = Counter[str]()
        path = Path(source or "").absolute()
        self.session.agent = _agent_of(path)
        if path.name.startswith(("api_conversation_history", "ui_messages")):
            if found := _TASK_ID.search(path.parent.name):
                self.session.id = found[0]
                self.session.started_at = iso_time(int(found[1])) if found[1] else None
            item = neighbour(path.with_name("history_item.json"))  # only Roo Code and its forks write it
            self.session.project = string_or_none(item.get("workspace"))
            self.session.subagent = bool(item.get("parentTaskId"))

    def set_time(self, record: Record) -> None:
        self.time = iso_time(record.get("ts"))
        self.session.started_at = self.session.started_at or self.time
        if self.line == 1:  # the extension writes the whole list on one line
            self.line = None
        if isinstance(model := record.get("modelInfo"), dict):
            self.session.model = string_or_none(model.get("modelId") or model.get("id")) or self.session.model

    def note_project(self, text: str) -> None:
        details = text.partition("<environment_details>")[2] if not self.session.project else ""
        if found := _PROJECT.search(details):
            self.session.project = found[1]

    def user_turn(self, text: str) -> UserTurn:
        """The key is the same in both files of a task, and in the session that continues it."""
        self._times_said[text] += 1
        return UserTurn(text, key=self.session.id and f"{self.session.id}:{self._times_said[text]}")


class ClineReader(TaskReader):
    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._open: list[_Call] = []  # the calls of the agent's latest message that have no result yet

    @staticmethod
    def home() -> Home:
        data = configured_path("CLINE_DATA_DIR", configured_path("CLINE_DIR", "~/.cline") / "data")
        sessions = Home(configured_path("CLINE_SESSION_DATA_DIR", data / "sessions"), ("*/*.messages.json",))
        return Home(data, TASK_FILES, (sessions, task_home("cline")))

    @staticmethod
    def recognises(record: Record) -> bool:
        content = record.get("content") if record.get("role") == "user" else None
        blocks = content if isinstance(content, list) else [{"text": content}]
        texts = (block.get("text") for block in blocks if isinstance(block, dict))
        return any(isinstance(text, str) and is_extension_text(text) for text in texts)

    def read(self, record: Record) -> Iterator[Event]:
        self.set_time(record)
        yield from self.message(record)

    def message(self, message: Record) -> Iterator[Event]:
        if self.session.subagent:
            return
        if message.get("isSummary") or message.get("isTruncationMarker"):
            yield Harness("compaction")
        elif message.get("type") == "reasoning":
            yield from thought(message.get("summary") or message.get("text"))
        elif message["role"] == "assistant":
            self._open = []
            self.calls.pending.clear()
            yield from self.each(blocks_of(message["content"]), self._agent_block, "block")
        else:
            for block in blocks_of(message["content"]):
                if block.get("type") not in _USER_BLOCKS:
                    self.damage.note_unknown(block.get("type"))
            yield from self.user(message)

    def _agent_block(self, block: Record) -> Iterator[Event]:
        if block.get("type") == "tool_use":
            yield from self._call(block["name"], arguments(block.get("input")), block.get("id"))
        elif block.get("type") in ("thinking", "reasoning"):
            yield from thought(block.get("thinking") or block.get("text"))
        else:
            text = string(block.get("text"))
            interruption = _INTERRUPTION.search(text)
            text = text[: interruption.start()] if interruption else text
            for name, content in tools.xml_pieces(text, was_cut_off=bool(interruption)):
                if name in (None, "thinking"):
                    yield from (thought if name else said)(content)
                else:
                    yield from self._call(string(name), tools.xml_arguments(content), None)
            if interruption and interruption[1] == "user":
                yield Harness("interrupt")

    def _call(self, name: str, args: Record, call_id: Any) -> list[Event]:
        edits = tools.edits(args) or call_and_diffs(name, args)[1]
        self._open.append(_Call(string_or_none(call_id), name, edits, tools.offered(args)))
        if name in tools.SPEECH:
            return said(string_or_none(args.get(tools.SPEECH[name])))
        if name in ("condense", "summarize_task"):
            return [Harness("compaction")]
        return [self.calls.call(name, tools.usual_arguments(args), call_id)]

    def take_call(self, call_id: Any = None) -> _Call:
        """The call with this id or, for a result that is plain text, the first call that has no result."""
        for index, call in enumerate(self._open):
            if call_id in (None, call.id):
                return self._open.pop(index)
        return _Call(string_or_none(call_id), "", [], [])

    def result(self, call: _Call, output: str, status: str | None) -> list[Event]:
        if call.name in (*tools.SPEECH, "condense", "summarize_task"):
            return []
        return self.calls.result(call.id, output, status, call.edits)

    def user(self, message: Record) -> Iterator[Event]:
        """The results come first, so that none of them stands after the reply that ends their turn."""
        replies: list[str] = []
        remarks: list[str] = []  # typed with an approval or as an answer, or else with a refusal
        was_refused = False
        for call, text, is_error in self._pieces(blocks_of(message["content"])):
            output, words, is_remark = _split(text, takes_bare_tag=call is None or call.awaits_person)
            if call and text.startswith(tools.REFUSALS):
                was_refused = is_remark = True
                yield from self.calls.refused(call.id)
            elif call and (output or not is_remark):
                yield from self.result(call, output, tools.status(output) or ("error" if is_error else None))
            if words is None or (call and words in map(str.strip, call.options)):
                continue
            is_answer = call is not None and call.name in tools.QUESTIONS and not output
            (remarks if is_remark or is_answer else replies).append(words)
        if was_refused:
            replies, remarks = [*filter(None, remarks), *replies], []
        yield from (Interjection(words) for words in remarks if words)
        if replies:
            yield self.user_turn("\n".join(replies).strip())

    def _pieces(self, blocks: list[Record]) -> Iterator[tuple[_Call | None, str, bool]]:
        """Each text of a message, with the call whose result it is, and that result's error flag."""
        call: _Call | None = None
        previous, is_error = None, False
        for block in blocks:
            is_result = block.get("type") == "tool_result"
            if is_result:
                call, is_error = self.take_call(block.get("tool_use_id")), bool(block.get("is_error"))
            for text in texts_of(block.get("content") if is_result else [block]):
                self.note_project(text)
                if text.startswith("[") and (is_result or not call) and _has_header(text):
                    # A call can have two results: a remark or a first failure, and then its output.
                    call = call or (previous if previous and not self._open else self.take_call())
                    previous, text = call, text.partition(_RESULT_HEADER)[2]
                if text := text.strip():
                    yield call, text, is_error
                    call, is_error = None, False
            if is_result and call:
                yield call, "", is_error
                call, is_error = None, False


def task_home(agent: str) -> Home:
    folders = (f"globalStorage/{extension}" for extension in _EXTENSIONS[agent])
    return editor_home(*(f"{folder}/{file}" for folder in folders for file in TASK_FILES))


def _agent_of(path: Path) -> str:
    """The three agents write the same files, so only the folder tells them apart."""
    folders = {part.lower() for part in path.parts}
    if ".kilocode" in folders:  # the home of its CLI
        return "kilo_code"
    return next((agent for agent, names in _EXTENSIONS.items() if folders.intersection(names)), "cline")


def blocks_of(content: Any) -> list[Record]:
    return content if isinstance(content, list) else [{"type": "text", "text": string(content)}]


def texts_of(content: Any) -> list[str]:
    return [string(block["text"]) for block in blocks_of(content) if block.get("type") == "text"]


def is_extension_text(text: str) -> bool:
    """The extension adds its view of the editor to each message that it sends."""
    has_details = text.startswith("<environment_details>") or "\n<environment_details>\n" in text
    return has_details and text.rstrip().endswith("</environment_details>")


def _has_header(text: str) -> bool:
    """A header names the call, as in `[read_file for 'a.py'] Result:`. A notice has a capital letter."""
    return text[1:2].islower() and _RESULT_HEADER in text


def _split(text: str, *, takes_bare_tag: bool) -> tuple[str, str | None, bool]:
    """Return a tool's output, the person's words if there are any, and whether they are only a remark."""
    if text.startswith(('{"status":"denied"', '{"status":"approved"', '{"status":"guidance"')):
        verdict, _, output = text.partition("\n")
        fields = arguments(verdict)
        feedback = string_or_none(fields.get("feedback"))
        return output.strip(), feedback and feedback.strip(), fields.get("status") == "approved"
    command = ""
    if takes_bare_tag and (found := _COMMAND.match(text)):  # a command's instructions precede the words
        command, text = f"/{found[1]} ", text.rpartition("</explicit_instructions>")[2].strip()
    candidates = _WORDS.finditer(text) if text.startswith(_NOTICES) else filter(None, [_WORDS.match(text)])
    for found in candidates:
        if found["reply"] or found["remark"] or (takes_bare_tag and not found.start()):
            rest, closing = text[found.end() :], f"</{found['tag']}>"
            words = rest.partition(f"\n{closing}" if f"\n{closing}" in rest else closing)[0]
            words = command + _MENTION.sub("", words).strip()
            return text[: found.start()].strip(), words.strip(), bool(found["remark"])
    leaves_plan_mode = takes_bare_tag and text.startswith(_SWITCHED_MODE)  # a reply without words
    return text, "" if leaves_plan_mode else None, False
