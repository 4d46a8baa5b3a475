"""Builds the events for a tool call, for its result and for an edit."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from turnsight.trace.events import Diff, TestCounts, ToolCall, ToolResult
from turnsight.trace.text import MAX_ARGUMENT, MAX_HUNK, MAX_TEXT, clip

_TOOLS_BY_OP = {
    "read": "read Read cat open view read_file NotebookRead",
    "edit": "edit Edit str_replace str_replace_editor apply_patch MultiEdit NotebookEdit",
    "write": "write Write create create_file",
    "run": "bash Bash shell run_terminal_cmd execute python",
    "search": "grep Grep Glob glob search search_dir search_file find_file codebase_search list_dir LS",
    "external": "WebFetch WebSearch web_search fetch",
}
_OP_OF_TOOL = {tool: op for op, tools in _TOOLS_BY_OP.items() for tool in tools.split()}
_PATH_ARGUMENTS = ("file_path", "path", "notebook_path", "filePath", "filename")

_GIT = re.compile(r"\s*(?:git|gh)\s+\S")
_EXTERNAL = re.compile(
    r"\b(?:curl|wget|ssh|scp|rsync|npm publish|cargo publish|pip upload|twine|docker push|kubectl|terraform"
    r"|aws|gcloud|az|vercel|netlify|fly deploy|heroku|wrangler|gh (?:pr|release|repo|api))\b"
)

# These patterns start with a literal character, because the regex engine finds one quickly.
_TEST_OUTCOME = re.compile(r" (?<=[0-9] )(passed|failed|error)(?:(?<=error)s)?\b")
_EXCEPTION = re.compile(r"\n(\w+(?:Error|Exception))\b")
_MAX_COUNT_DIGITS = 12

_PATCH_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: (.*)")


def tool_call(
    tool: str,
    args: Mapping[str, Any],
    *,
    op: str | None = None,
    id: str | None = None,
    line: int | None = None,
    time: str | None = None,
) -> ToolCall:
    """Build a call of `tool`. Pass `op` if the tool does not have a common name."""
    texts = {name: value if type(value) is str else argument_text(value) for name, value in args.items()}
    op = op or _OP_OF_TOOL.get(tool) or ("external" if tool.startswith("mcp__") else "other")
    if op == "run":
        op = _op_of_command(texts.get("command") or texts.get("cmd") or "")
    for name, text in texts.items():
        if len(text) > MAX_ARGUMENT:
            texts[name] = clip(text, MAX_ARGUMENT)
    path = None
    for name in _PATH_ARGUMENTS:
        if name in texts and isinstance(args[name], str):
            path = texts[name]
            break
    return ToolCall(tool, op, path, texts, id, line=line, time=time)


def tool_result(
    output: str,
    status: str = "ok",
    *,
    call_id: str | None = None,
    line: int | None = None,
    time: str | None = None,
) -> ToolResult:
    """Build a result from a tool's whole output. Test counts and exceptions are read before it is clipped."""
    return ToolResult(
        clip(output, MAX_TEXT),
        status,
        len(output),
        _test_counts(output),
        "Traceback (most recent call last)" in output,
        _last_exception(output),
        "Script completed successfully" in output,
        call_id,
        line=line,
        time=time,
    )


def argument_text(value: Any) -> str:
    if type(value) in (int, bool):  # these are common, and `json.dumps` takes ten times as long
        return str(value).lower()
    return value if isinstance(value, str) else json.dumps(value)


def _op_of_command(command: str) -> str:
    if _GIT.match(command):
        return "git"
    return "external" if _EXTERNAL.search(command) else "run"


def _test_counts(output: str) -> TestCounts | None:
    if " passed" not in output and " failed" not in output and " error" not in output:
        return None
    counts = {"passed": 0, "failed": 0, "error": 0}
    for match in _TEST_OUTCOME.finditer(output):
        before = output[max(0, match.start() - _MAX_COUNT_DIGITS) : match.start()]
        counts[match[1]] += int(before[len(before.rstrip("0123456789")) :])
    return TestCounts(*counts.values()) if any(counts.values()) else None


def _last_exception(output: str) -> str | None:
    if "Error" not in output and "Exception" not in output:
        return None
    names = _EXCEPTION.findall("\n" + output)
    return clip(names[-1], MAX_ARGUMENT) if names else None


def diff(path: str, hunks: Iterable[str], *, line: int | None = None, time: str | None = None) -> Diff:
    """Build the event for an edit to `path`. Each line of a hunk starts with `+`, `-` or a space."""
    added = removed = 0
    clipped = []
    for hunk in hunks:
        added += hunk.startswith("+") + hunk.count("\n+")
        removed += hunk.startswith("-") + hunk.count("\n-")
        clipped.append(clip(hunk, MAX_HUNK))
    return Diff(path, added, removed, clipped, line=line, time=time)


def replacement_hunk(old: str, new: str) -> str:
    """The hunk that turns `old` into `new`. For a new file, `old` is empty."""
    sides = (("-", old), ("+", new))
    return "\n".join(
        sign + text.removesuffix("\n").replace("\n", "\n" + sign) for sign, text in sides if text
    )


def unified_hunks(text: str) -> list[str]:
    """The hunks of one file's unified diff, without their headers."""
    hunks = (hunk.partition("\n")[2] for hunk in ("\n" + text).split("\n@@")[1:])
    return [hunk.removesuffix("\n") for hunk in hunks if hunk]


def patch_hunks(patch: str) -> dict[str, list[str]]:
    """The hunks of each file in a `*** Begin Patch` text, the format of the tool `apply_patch`."""
    files: dict[str, list[list[str]]] = {}
    hunks: list[list[str]] = [[]]  # lines before the first file header are dropped
    for row in patch.split("\n"):
        if header := _PATCH_FILE.match(row):
            hunks = files.setdefault(header[1].strip(), [[]])
        elif row.startswith("@@"):
            hunks.append([])
        elif row.startswith(("+", "-", " ")):
            hunks[-1].append(row)
    return {path: ["\n".join(rows) for rows in hunks if rows] for path, hunks in files.items()}
