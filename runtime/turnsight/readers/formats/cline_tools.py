"""The tools of Cline and its forks: calls that are written as XML, their edits, and their results."""

import re
from collections.abc import Iterator
from typing import Any

from turnsight.readers.fields import Record, between_tags, string_or_none
from turnsight.trace import Diff, diff
from turnsight.trace.tools import replacement_hunk, unified_hunks

# The agent speaks through these tools. Each has the argument that holds its words.
SPEECH = {
    "attempt_completion": "result",
    "plan_mode_respond": "response",
    "plan_mode_response": "response",
    "act_mode_respond": "response",
    "submit_and_exit": "summary",
}
QUESTIONS = ("ask_followup_question", "ask_question")
REFUSALS = ("The user denied this operation", '{"status":"denied"')

_XML_TOOLS = (
    *(*SPEECH, *QUESTIONS, "thinking", "execute_command", "read_file", "write_to_file", "replace_in_file"),
    *("apply_diff", "apply_patch", "insert_content", "search_and_replace", "edit_file", "delete_file"),
    *("search_files", "list_files", "list_code_definition_names", "codebase_search", "browser_action"),
    *("use_mcp_tool", "access_mcp_resource", "load_mcp_documentation", "web_fetch", "web_search"),
    *("new_task", "switch_mode", "fetch_instructions", "update_todo_list", "run_slash_command"),
    *("use_skill", "use_subagents", "new_rule", "report_bug", "condense", "summarize_task"),
    *("generate_image", "generate_explanation"),
)
_XML_TOOL = re.compile(f"<({'|'.join(_XML_TOOLS)})>")
_XML_ARGUMENT = re.compile(r"<(\w++)>")
_MARKER = re.compile(r"^(?:[-<]{3,} (SEARCH)>?|(={3,})|[+>]{3,} (REPLACE)>?)[ \t\r]*+$\n?", re.MULTILINE)
_LINE_HINTS = re.compile(r"(?::(?:start|end)_line:[ 0-9]*+\n)*+(?:-------\n)?")

_FAILURES = (
    *("The tool execution failed", "Unable to apply", "<error_details>", "Missing value for required"),
    *('{"status":"error"', "Skipping tool", "Tool ["),
)
_BLOCKED = re.compile(r'Access to .{1,500} is blocked by|\{"status":"error","type":"access_denied"')
_FAILED_COMMAND = re.compile(r"Command executed.{0,500}Command execution was not successful")


def xml_pieces(text: str, *, was_cut_off: bool) -> Iterator[tuple[str | None, str]]:
    """Split a message into prose, which has no name, and each tool's name with its element's content."""
    position = 0
    while opening := _XML_TOOL.search(text, position):
        closing = f"</{opening[1]}>"
        if (end := text.find(closing, opening.end())) < 0:
            text = text[: opening.start()] if was_cut_off else text  # half a call is not prose
            break
        yield None, text[position : opening.start()]
        yield opening[1], text[opening.end() : end]
        position = end + len(closing)
    yield None, text[position:]


def xml_arguments(content: str) -> Record:
    """A file's content may hold the tag that closes it, so a value ends at the last such tag."""
    args: Record = {}
    position = 0
    while opening := _XML_ARGUMENT.search(content, position):
        closing = f"</{opening[1]}>"
        if (end := content.rfind(closing, opening.end())) < 0:
            break
        args[opening[1]], position = content[opening.end() : end].strip(), end + len(closing)
    if "args" in args:  # Roo Code nests the paths of several files in it
        args.setdefault("path", between_tags(args["args"], "path"))
    return args


def usual_arguments(args: Record) -> Record:
    """The arguments, with `command` and `path` for the tools that take several commands or files."""
    args = {key: value for key, value in args.items() if key != "task_progress"}
    if isinstance(commands := args.pop("commands", None), list | str):
        args["command"] = commands if isinstance(commands, str) else "\n".join(map(_command, commands))
    if isinstance(files := args.get("files") or args.get("paths"), list) and files:
        args.setdefault("path", files[0].get("path") if isinstance(files[0], dict) else files[0])
    return args


def _command(item: Any) -> str:
    if isinstance(item, dict) and isinstance(item.get("args", []), list):
        return " ".join(map(str, [item.get("command", ""), *item.get("args", [])]))
    return str(item)


def edits(args: Record) -> list[Diff]:
    """The edits that a call gives as SEARCH and REPLACE blocks, or as a unified diff."""
    if nested := string_or_none(args.get("args")):
        files = [(between_tags(file, "path"), file) for file in nested.split("<file>")[1:]]
    else:
        files = [(string_or_none(args.get("path")) or "", string_or_none(args.get("diff")) or "")]
    return [diff(path, hunks) for path, text in files if (hunks := list(_hunks(text)) or unified_hunks(text))]


def _hunks(text: str) -> Iterator[str]:
    old: str | None = None
    start: int | None = None
    for marker in _MARKER.finditer(text.replace("<![CDATA[", "\n").replace("]]>", "\n")):
        if marker[1]:
            hints = _LINE_HINTS.match(marker.string, marker.end())
            old, start = None, hints.end() if hints else marker.end()
        elif marker[2] and start is not None and old is None:
            old, start = marker.string[start : marker.start()], marker.end()
        elif marker[3] and old is not None:
            if hunk := replacement_hunk(old, marker.string[start : marker.start()]):
                yield hunk
            old = start = None


def status(output: str) -> str | None:
    """What the extension's own wording says about a result. None leaves it to the general rules."""
    if _BLOCKED.match(output):
        return "denied"
    if output.startswith("Task was interrupted before this tool call"):
        return "interrupted"
    return "error" if output.startswith(_FAILURES) or _FAILED_COMMAND.match(output) else None


def offered(args: Record) -> list[str]:
    """The answers that a question offers. Cline gives a JSON list, and Roo Code gives XML or objects."""
    options = args.get("options") or args.get("follow_up") or args.get("suggest") or []
    if isinstance(options, str):
        suggested = re.findall(r"<suggest[^<>]*+>([^<]*+)", options)
        return suggested or [
            text.replace('\\"', '"') for text in re.findall(r'"((?:[^"\\]|\\.)*+)"', options)
        ]
    if not isinstance(options, list):
        return []
    texts = (item.get("text", item.get("answer")) if isinstance(item, dict) else item for item in options)
    return [text for text in texts if isinstance(text, str)]
