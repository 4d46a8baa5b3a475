"""Tool calls and results, for the agents whose tools differ in little but their names."""

import re
from typing import Any, NamedTuple

from turnsight.readers.fields import Record, string, string_or_none
from turnsight.readers.parsing import arguments
from turnsight.readers.pending import Pending
from turnsight.trace import Assistant, Diff, Event, Harness, Thinking, ToolCall, diff, tool_call, tool_result
from turnsight.trace.text import MAX_ARGUMENT, clip
from turnsight.trace.tools import patch_hunks, replacement_hunk

# In lower case and without underscores, since `read_file`, `ReadFile` and `readFile` are all in use.
_TOOLS_BY_OP = {
    "read": "read readfile readmanyfiles readlints view viewimage goto scrollup scrolldown",
    "edit": "edit editfile editnotebook multiedit replace strreplace searchreplace insert patch applypatch"
    " delete deletefile strreplaceeditor strreplacebasededittool fileeditor",
    "write": "write writefile create createfile",
    "run": "bash shell powershell terminal run runshellcommand runterminalcmd runipython executebash"
    " executeipythoncell bashcommand execcommand shellcommand readbash writebash",
    "search": "grep rg glob find ls list listdirectory grepsearch searchfilecontent"
    " semanticsearch codesearch",
    "external": "webfetch websearch googlewebsearch browse browser browseinteractive callmcptool calltoolmcp",
}
_OP_OF_TOOL = {tool: op for op, tools in _TOOLS_BY_OP.items() for tool in tools.split()}
_OP_OF_EDITOR_COMMAND = {"view": "read", "create": "write"}
_OTHER_PATHS = ("absolute_path", "dir_path", "target_file", "target_notebook")
_OLD = ("old_string", "oldString", "old_str", "oldText")
_NEW = ("new_string", "newString", "new_str", "newText", "content", "contents", "file_text", "insert_text")
_PATCH = ("input", "patch", "patchText")
# With these an agent speaks or thinks, and their results only echo that.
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
# A harness's own header, which outranks whatever the program went on to print.
_EXIT_CODE_HEADER = re.compile(
    r'(?:Exit code:?|<returncode>|\{\s*+"(?:exit_code|returncode)":'
    r"|Chunk ID: \w++\nWall time: .*+\nProcess exited with code) ?-?([0-9])"
)
_STATUS_CHARS = 200  # a status opens or closes the output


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
        """Without a `status`, the output decides it. `applied` is the edit as the agent recorded it."""
        call_id = string_or_none(call_id)
        call = self.pending.pop(call_id) or _Call()
        status = status or apparent_status(output, call.op)
        if status == "ok" and (call.is_speech or applied or call.diffs):
            return [*(applied or call.diffs)]
        return [tool_result(output, status, call_id=call_id)]

    def refused(self, call_id: Any) -> list[Event]:
        """The person said no. The output is dropped, since it may quote their correction."""
        return [*self.result(call_id, "The user rejected this tool call.", "denied"), Harness("denial")]


def call_and_diffs(tool: str, args: Record, call_id: str | None = None) -> tuple[ToolCall, list[Diff]]:
    """The call, and what it will have changed if it succeeds."""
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


def apparent_status(output: str, op: str) -> str:
    """For formats with no error flag."""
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
    edits = [edit for edit in edits if isinstance(edit, dict)]  # a model wrote them, so this is no damage
    hunks = (replacement_hunk(_first_text(edit, _OLD), _first_text(edit, _NEW)) for edit in edits)
    return [hunk for hunk in hunks if hunk]


def _first_text(args: Record, names: tuple[str, ...]) -> str:
    return next((value for name in names if isinstance(value := args.get(name), str)), "")
