"""Pairs tool calls with their results, for the agents whose tools differ mainly in their names."""

import re
from collections import deque
from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from turnsight.readers.fields import Record, string, string_or_none, unique_id
from turnsight.readers.records import parse_json
from turnsight.trace import (
    Assistant,
    Diff,
    Event,
    Harness,
    Interjection,
    Thinking,
    ToolCall,
    UserTurn,
    diff,
    tool_call,
    tool_result,
)
from turnsight.trace.text import MAX_ARGUMENT, clip
from turnsight.trace.tools import patch_hunks, replacement_hunk

_T = TypeVar("_T")
_MAX_PENDING = 1000  # no agent runs more at once, so an older call will never get its result

# The names are in lower case and have no underscores, because agents spell them in several ways.
_TOOLS_BY_OP = {
    "read": "read readfile readmanyfiles readlints view viewimage goto scrollup scrolldown readfiles",
    "edit": "edit editfile editnotebook multiedit replace strreplace searchreplace insert patch applypatch"
    " delete deletefile strreplaceeditor strreplacebasededittool fileeditor editor texteditor"
    " replaceinfile applydiff insertcontent searchandreplace notebookedit",
    "write": "write writefile create createfile writetofile",
    "run": "bash shell powershell terminal run runshellcommand runterminalcmd runipython executebash"
    " executeipythoncell bashcommand execcommand shellcommand readbash writebash execute executecommand"
    " runcommands",
    "search": "grep rg glob find ls list listdirectory grepsearch searchfilecontent"
    " semanticsearch codesearch searchfiles listfiles searchcodebase listcodedefinitionnames",
    "external": "webfetch websearch googlewebsearch browse browser browseinteractive callmcptool calltoolmcp"
    " fetchurl fetchwebcontent browseraction usemcptool usemcpserver",
}
_OP_OF_TOOL = {tool: op for op, tools in _TOOLS_BY_OP.items() for tool in tools.split()}
_OP_OF_EDITOR_COMMAND = {"view": "read", "create": "write"}
_OTHER_PATHS = ("absolute_path", "dir_path", "target_file", "target_notebook")
_OLD = ("old_string", "oldString", "old_str", "oldText", "old_text")
_NEW = (
    "new_string",
    "newString",
    "new_str",
    "newText",
    "new_text",
    "content",
    "contents",
    "file_text",
    "insert_text",
)
_PATCH = ("input", "patch", "patchText")
# An agent uses these tools to speak or think. Their results only repeat its words.
_SPEECH: dict[str, tuple[type[Assistant | Thinking], str]] = {
    "finish": (Assistant, "message"),
    "task_complete": (Assistant, "summary"),
    "think": (Thinking, "thought"),
}
_ERRORS = (
    *("Error", "ERROR", "Ran into [", "<tool_use_error>", "apply_patch verification failed"),
    *("No replacement was performed", "File already exists at"),
)
_EXIT_CODE = re.compile(
    r'(?:exit code:?|exited with code|<returncode>|"(?:exit_code|returncode)":) ?-?([0-9])', re.IGNORECASE
)
# The harness writes this header, so it is more reliable than anything that the program printed.
_EXIT_CODE_HEADER = re.compile(
    r'(?:Exit code:?|<returncode>|\{\s*+"(?:exit_code|returncode)":'
    r"|Chunk ID: \w++\nWall time: .*+\nProcess exited with code) ?-?([0-9])"
)
_STATUS_CHARS = 200  # a status is at the start or the end of the output


class Pending(Generic[_T]):
    """Keeps a value for each call until its result comes. Calls without a usable id pair in order."""

    def __init__(self) -> None:
        self._by_id: dict[str, _T] = {}
        self._in_order: deque[_T] = deque(maxlen=_MAX_PENDING)

    def add(self, call_id: str | None, value: _T) -> None:
        if not (key := unique_id(call_id)):
            self._in_order.append(value)
            return
        self._by_id[key] = value
        if len(self._by_id) > _MAX_PENDING:
            del self._by_id[next(iter(self._by_id))]

    def pop(self, call_id: str | None) -> _T | None:
        if key := unique_id(call_id):
            return self._by_id.pop(key, None)
        return self._in_order.popleft() if self._in_order else None

    def __contains__(self, call_id: str | None) -> bool:
        return call_id in self._by_id

    def __len__(self) -> int:
        return len(self._by_id) + len(self._in_order)

    def clear(self) -> None:
        self._by_id.clear()
        self._in_order.clear()


class _Call(NamedTuple):
    op: str = "other"
    diffs: tuple[Diff, ...] = ()
    is_speech: bool = False


class Calls:
    """Pairs results with calls, so that an edit becomes a diff only once it has been applied."""

    def __init__(self) -> None:
        self.pending = Pending[_Call]()

    def call(self, tool: Any, args: Any, call_id: Any = None) -> Event:
        tool, args, call_id = string(tool), arguments(args), string_or_none(call_id)
        if tool in _SPEECH and (words := string_or_none(args.get(_SPEECH[tool][1]))):
            self.pending.add(call_id, _Call(is_speech=True))
            return _SPEECH[tool][0](words.strip())
        call, diffs = call_and_diffs(tool, args, call_id)
        self.pending.add(call_id, _Call(call.op, tuple(diffs)))
        return call

    def result(
        self, call_id: Any, output: str, status: str | None = None, applied: list[Diff] | None = None
    ) -> list[Event]:
        """If `status` is None, the output decides it. `applied` is the edit as the agent recorded it."""
        call_id = string_or_none(call_id)
        call = self.pending.pop(call_id) or _Call()
        status = status or status_from_output(output, call.op)
        if status == "ok" and (call.is_speech or applied or call.diffs):
            return [*(applied or call.diffs)]
        return [tool_result(output, status, call_id=call_id)]

    def refused(self, call_id: Any, feedback: str = "", key: str | None = None) -> list[Event]:
        """The person rejected the call. The output is dropped, and `feedback` becomes their reply."""
        denied = self.result(call_id, "The user rejected this tool call.", "denied")
        return [*denied, Harness("denial"), *feedback_reply(feedback, key)]


def feedback_reply(feedback: str, key: str | None = None) -> list[Event]:
    """What the person typed with a rejection, as a reply. No earlier event may hold these words."""
    return [UserTurn(text, key=key)] if (text := feedback.strip()) else []


def typed_answers(answers: Iterable[str], offered: Iterable[str] = ()) -> list[Event]:
    """The answers to an agent's questions, as one interjection. An offered option was not typed."""
    options = {"", *(option.strip() for option in offered)}
    typed = [text for answer in answers if (text := answer.strip()) not in options]
    return [Interjection("\n".join(typed))] if typed else []


def arguments(value: Any) -> Record:
    """A call's arguments as an object. A model wrote this JSON, so it may be invalid."""
    try:
        parsed = parse_json(value) if isinstance(value, str) else value
    except ValueError:
        parsed = None
    if isinstance(parsed, dict):
        return parsed
    return {"input": string(value)} if value else {}


def call_and_diffs(tool: str, args: Record, call_id: str | None = None) -> tuple[ToolCall, list[Diff]]:
    """Return the call, and the edits that it makes if it succeeds."""
    op = _OP_OF_TOOL.get(tool.lower().replace("_", ""))
    if op == "edit":
        op = _OP_OF_EDITOR_COMMAND.get(string_or_none(args.get("command")) or "", op)
    call = tool_call(tool, args, op=op, id=call_id)
    diffs = []
    call.path = call.path or clip(_first_text(args, _OTHER_PATHS), MAX_ARGUMENT) or None
    if call.op in ("edit", "write"):
        if files := patch_hunks(_first_text(args, _PATCH)):
            diffs = [diff(path, hunks) for path, hunks in files.items()]
            call.path = call.path or clip(diffs[0].path, MAX_ARGUMENT) or None
        elif hunks := _replacements(args):
            diffs = [diff(call.path or "", hunks)]
    return call, diffs


def status_from_output(output: str, op: str) -> str:
    """Work out a result's status from its output, for formats that have no error flag."""
    if op in ("run", "git", "external"):
        if header := _EXIT_CODE_HEADER.match(output[:_STATUS_CHARS]):
            return "ok" if header[1] == "0" else "error"
        closing = _EXIT_CODE.findall(output[-_STATUS_CHARS:])
        opening = _EXIT_CODE.findall(output[:_STATUS_CHARS])
        if codes := closing[-1:] or opening:
            return "ok" if codes[0] == "0" else "error"
    return "error" if output.startswith(_ERRORS) else "ok"


def _replacements(args: Record) -> list[str]:
    edits = args["edits"] if isinstance(args.get("edits"), list) else [args]
    edits = [edit for edit in edits if isinstance(edit, dict)]  # a bad item is the model's mistake
    hunks = (replacement_hunk(_first_text(edit, _OLD), _first_text(edit, _NEW)) for edit in edits)
    return [hunk for hunk in hunks if hunk]


def _first_text(args: Record, names: tuple[str, ...]) -> str:
    return next((value for name in names if isinstance(value := args.get(name), str)), "")
