"""Claude Code's tool calls and results."""

from typing import Any

from turnsight.readers.fields import Record, string, string_or_none, text_of
from turnsight.readers.formats.claude_prompts import INTERRUPT
from turnsight.readers.pending import Pending
from turnsight.trace import Diff, Event, Harness, diff, tool_call, tool_result
from turnsight.trace.tools import replacement_hunk

_OPS = {"PowerShell": "run"}
_EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
REFUSED_BY_PERSON = (
    "The user doesn't want to proceed with this tool use",
    "The user doesn't want to take this action",
)
_REFUSED_BY_RULE = ("Permission for this ", "Permission to use ", "Claude requested permissions to ")
_FEEDBACK = "the user said:"
_CANCELLED_WITH_SIBLING = ("<tool_use_error>Sibling tool call errored", "<tool_use_error>Cancelled: parallel")


class ClaudeTools:
    """Pairs results with calls, so that an edit becomes a diff only once it has been applied."""

    def __init__(self) -> None:
        self.edits = Pending[Record | None]()

    def call(self, block: Record) -> Event:
        tool, call_id = string(block["name"]), string_or_none(block.get("id"))
        args = block.get("input") or {}
        call = tool_call(tool, args, op=_OPS.get(tool), id=call_id)
        self.edits.add(call_id, args if tool in _EDIT_TOOLS else None)
        return call

    def result(self, block: Record, details: Any, denial_kind: Any) -> list[Event]:
        call_id = string_or_none(block.get("tool_use_id"))
        edit = self.edits.pop(call_id)
        output = text_of(block.get("content"))
        details = details if isinstance(details, dict) else {}
        failed = block.get("is_error")
        if failed and (output.startswith(REFUSED_BY_PERSON) or denial_kind == "user-rejected"):
            # What the person typed with the refusal is their correction, which no forecast may see.
            refusal = output.partition(_FEEDBACK)[0].rstrip()
            return [tool_result(refusal, "denied", call_id=call_id), Harness("denial")]
        if details.get("interrupted") or output.startswith(INTERRUPT):
            status = "interrupted"
        elif failed:
            status = "denied" if denial_kind else _failure(output)
        elif edit is not None or "structuredPatch" in details:
            return [_applied_edit(edit or {}, details)]
        else:
            status = "ok"
        return [tool_result(output, status, call_id=call_id)]


def _failure(output: str) -> str:
    if output.startswith(_REFUSED_BY_RULE):
        return "denied"
    # A command that the person stopped has its exit code first.
    stopped = output.partition("\n")[2].startswith(INTERRUPT)
    return "interrupted" if stopped or output.startswith(_CANCELLED_WITH_SIBLING) else "error"


def _applied_edit(args: Record, details: Record) -> Diff:
    """From the patch that the CLI recorded or, for a new file or where there is none, from the call."""
    path = string(details.get("filePath") or args.get("file_path") or args.get("notebook_path"))
    if patch := details.get("structuredPatch"):
        return diff(path, ("\n".join(hunk["lines"]) for hunk in patch))
    if content := args.get("content") or args.get("new_source") or details.get("content"):
        return diff(path, [replacement_hunk("", string(content))])
    edits = args.get("edits") or [args]
    hunks = (
        replacement_hunk(string(edit.get("old_string")), string(edit.get("new_string"))) for edit in edits
    )
    return diff(path, filter(None, hunks))
