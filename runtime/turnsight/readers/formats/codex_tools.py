"""Reads Codex's tool calls and their output, which has no error flag.

The `exec` tool runs JavaScript that calls other tools. That script is searched for calls, and never run.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from turnsight.readers.calls import Pending, arguments
from turnsight.readers.fields import Record, string, string_or_none, text_of, text_parts
from turnsight.readers.formats.codex_prompts import Goals, answers_in, offered_options
from turnsight.trace import Diff, Event, Harness, ToolCall, diff, tool_call, tool_result
from turnsight.trace.text import well_formed
from turnsight.trace.tools import patch_hunks, replacement_hunk, unified_hunks

_OPS = {
    **dict.fromkeys(("exec", "exec_command", "shell_command", "local_shell", "write_stdin", "wait"), "run"),
    "view_image": "read",
    "web__run": "external",
}
_SCRIPT_TOOLS = ("exec", "wait")  # `wait` collects the rest of a script that was still running
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?[0-9]{1,12})", re.MULTILINE)
_PRINTED_RESULT = re.compile(r'\{"chunk_id":[^{}]{0,200}?"output":"')
_PRINTED_FAILURE = re.compile(r'"exit_code":-?[1-9]')
_FAILURES = ("Script failed", "apply_patch verification failed", "exec_command failed", "write_stdin failed")
# A refusal is the whole output, or the reason inside a tool's error. Codex also reports a process that could
# not start as `Rejected`, so only the reasons below count.
_REASON_FOLLOWS = re.compile(
    r"""(?:Script failed\n.*?Script error:\s++(?:Error: )?)?"""
    r"""(?:\w++ failed\b.*?Rejected\(\\*+"|Wall time: [^\n]*+\nOutput:\n\[\{"type":"text","text":")?""",
    re.DOTALL,
)
_BY_PERSON = re.compile(r"(?:exec command |patch )?rejected by user|user rejected MCP tool call")
_BY_POLICY = re.compile(
    r"`.*?` rejected: |(?:patch|write_stdin) rejected: |(?:\w++ ){0,2}rejected by configuration"
    r"|approval required by policy|approval policy is |blocked by policy|Network access to .{0,300} blocked"
    r"|(?:Command|Tool call) blocked by PreToolUse hook|This action was rejected due to unacceptable risk"
    r"|Automatic approval review|Auto-reviewer denied|MCP tool call requires approval"
    r"|user cancelled MCP tool call",
    re.DOTALL,
)
_NOT_A_REFUSAL = ("sandbox error", "execution error", "Failed to ", "failed to ", "missing command")
_QUESTION_TOOLS = ("request_user_input", "request_user_input_async")
_STATUS_CHARS = 300  # only the start of the output holds the status; the program wrote the rest

_BEGIN_PATCH, _END_PATCH = "*** Begin Patch", "*** End Patch"
_CALL = re.compile(r"\btools\.(\w++)\(")
_COMMAND = re.compile(
    r"""\b(?:cmd|command)["']?\s*+[:=]\s*+(?:String\.raw)?"""
    r"""(?:"((?:[^"\\]++|\\.)*+)|'((?:[^'\\]++|\\.)*+)|`((?:[^`\\]++|\\.)*+))""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


@dataclass(slots=True)
class _Call:
    is_script: bool = False
    only_patches: bool = False
    proposed: list[Diff] = field(default_factory=list)
    questions: Record | None = None


@dataclass(slots=True)
class _Outcome:
    """The outcome that Codex showed to the person. It has more detail than the model's copy."""

    failed: bool = False
    applied: list[Diff] = field(default_factory=list)
    denied: bool = False


class CodexTools:
    """Pairs outputs with calls, so that a patch becomes diffs only once it has been applied."""

    def __init__(self, goals: Goals) -> None:
        self.offered: list[str] = []
        """The options of the agent's latest questions."""
        self._goals = goals
        self._calls = Pending[_Call]()
        self._outcomes = Pending[_Outcome]()
        self._nested = _Outcome()  # calls inside a script have ids of their own

    def read(self, item: Record) -> list[Event]:
        kind, call_id = item.get("type"), string_or_none(item.get("call_id"))
        if kind == "function_call":
            return self._call(string(item["name"]), arguments(item.get("arguments")), call_id)
        if kind == "custom_tool_call":
            return self._call(string(item["name"]), {"input": string(item.get("input"))}, call_id)
        if kind == "local_shell_call":
            return self._call("local_shell", item.get("action") or {}, call_id)
        if kind == "web_search_call":  # no output follows
            return [tool_call("web_search", item.get("action") or {})]
        if kind in ("function_call_output", "custom_tool_call_output"):
            return self._output(item.get("output"), call_id)
        return []

    def note_end(self, event: Record) -> None:
        """Take the event that ends a command or a patch."""
        call_id = string_or_none(event.get("call_id") or event.get("id"))
        failed = event.get("success") is False or event.get("status") in ("failed", "declined")
        changes = {} if failed else event.get("changes") or {}
        applied = [_changed_file(path, change) for path, change in changes.items()]
        denied = ended_status(event) == "denied"
        if call_id in self._calls:
            self._outcomes.add(call_id, _Outcome(failed, applied, denied))
        else:
            self._nested.denied |= denied
            self._nested.failed |= failed
            self._nested.applied += applied

    def end_turn(self) -> None:
        self._calls.clear()

    @property
    def is_waiting(self) -> bool:
        """Whether a call or its outcome waits for an output."""
        return bool(self._calls or self._outcomes) or self._nested != _Outcome()

    def _call(self, tool: str, args: Record, call_id: str | None) -> list[Event]:
        nested = list(_nested_calls(string(args.get("input")))) if tool == "exec" else []
        steps: list[tuple[str, Record]] = [*nested] or [(tool, args)]
        pending = _Call(tool in _SCRIPT_TOOLS, all(name == "apply_patch" for name, _ in steps))
        if tool in _QUESTION_TOOLS:
            pending.questions, self.offered = args, offered_options(args)
        if any(name == "create_goal" for name, _ in steps):
            self._goals.note_call(str(args.get("objective") or args.get("input")))
        if tool != "wait":
            self._nested = _Outcome()
        events: list[Event] = [_step(name, values, call_id, pending.proposed) for name, values in steps]
        self._calls.add(call_id, pending)
        return events

    def _output(self, output: Any, call_id: str | None) -> list[Event]:
        call = self._calls.pop(call_id) or _Call()
        outcome = self._outcomes.pop(call_id) or _Outcome()
        if call.is_script:
            outcome, self._nested = self._nested, _Outcome()
        text, exit_code = _unwrap(output)
        refusal = None if exit_code == 0 else refusal_in(text)
        status = "denied" if refusal or outcome.denied else _status(text[:_STATUS_CHARS], exit_code)
        # A script can complete with its patch applied and a later command failed.
        went_through = status == "ok" or (call.is_script and text.startswith("Script completed"))
        diffs = outcome.applied or (call.proposed if went_through and not outcome.failed else [])
        if status == "ok" and outcome.failed:
            status = "error"
        if diffs and call.only_patches and status == "ok":
            return [*diffs]
        events: list[Event] = [*diffs, tool_result(text, status, call_id=call_id)]
        if call.questions is not None:
            events += answers_in(text, call.questions)
        return [*events, Harness("denial")] if refusal == "person" else events


def refusal_in(output: str) -> Literal["person", "policy"] | None:
    """Who refused the call, if its output is a refusal. Output that only quotes one does not count."""
    opening = _REASON_FOLLOWS.match(output)
    start = opening.end() if opening else 0
    if _BY_PERSON.match(output, start):
        return "person"
    return "policy" if _BY_POLICY.match(output, start) else None


def ended_status(item: Record) -> str:
    """The status in the record that ends a call. Codex also marks some failures of its own as declined."""
    status = item.get("status")
    if status not in ("failed", "declined"):
        return "ok"
    output = string(item.get("aggregated_output") or item.get("stderr"))
    if status == "declined":
        return "error" if output.startswith(_NOT_A_REFUSAL) else "denied"
    return "denied" if item.get("exit_code") in (None, -1) and refusal_in(output) else "error"


def _changed_file(path: str, change: Record) -> Diff:
    if "unified_diff" in change:
        return diff(path, unified_hunks(string(change["unified_diff"])))
    content = string(change.get("content"))
    hunk = replacement_hunk(content, "") if change.get("type") == "delete" else replacement_hunk("", content)
    return diff(path, [hunk] if hunk else [])


def _command_line(words: list[str]) -> str:
    runs_a_script = len(words) == 3 and words[1] in ("-c", "-lc")
    return string(words[2]) if runs_a_script else shlex.join(words)


def _step(tool: str, args: Record, call_id: str | None, proposed: list[Diff]) -> ToolCall:
    """Build one call, and add the diffs of its patch to `proposed`."""
    if isinstance(words := args.get("command"), list):
        if len(words) == 2 and words[0] == "apply_patch":  # old versions ran it through the shell
            tool, args = "apply_patch", {"input": words[1]}
        else:
            args = args | {"command": _command_line(words)}
    call = tool_call(tool, args, op=_OPS.get(tool), id=call_id)
    if tool == "apply_patch" and (files := patch_hunks(string(args.get("input")))):
        proposed += (diff(path, hunks) for path, hunks in files.items())
        call.path = next(iter(files))
    return call


def _unwrap(output: Any) -> tuple[str, Any]:
    """The text and, where the output is wrapped with one, the exit code."""
    if isinstance(output, str) and output.startswith('{"output"'):
        output = arguments(output)
        output.setdefault("output", output.get("input"))
    if isinstance(output, dict):
        text = text_of(output.get("output", output.get("content")))
        return text, (output.get("metadata") or {}).get("exit_code")
    texts, exit_code = text_parts(output), None
    for index, text in enumerate(texts):
        if printed := _PRINTED_RESULT.match(text):  # a script printed a command's whole result as JSON
            texts[index] = _unescape(text[printed.end() :].removesuffix('"}'))
            exit_code = 1 if _PRINTED_FAILURE.search(printed[0]) else exit_code or 0
    return "\n".join(texts), exit_code


def _status(opening: str, exit_code: Any) -> str:
    if exit_code is None and (match := _EXIT_CODE.search(opening)):
        exit_code = int(match[1])
    if opening.startswith("aborted"):
        return "interrupted"
    return "error" if exit_code or opening.startswith(_FAILURES) else "ok"


def _nested_calls(script: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each call's tool with its command or patch. For other calls, yield their source code."""
    code, patches = _without_patches(script)
    patches.reverse()
    position = 0
    while call := _CALL.search(code, position):
        tool, previous_end, position = call[1], position, call.end()
        following = _CALL.search(code, position)
        end = following.start() if following else len(code)
        if tool == "apply_patch" and patches:
            yield tool, {"input": patches.pop()}
        elif tool in ("exec_command", "shell_command") and (
            # A command is written in the call, or put in a variable before it.
            found := _COMMAND.search(code, position, end) or _COMMAND.search(code, previous_end, position)
        ):
            whole = _COMMAND.match(code, found.start()) or found  # its text may itself look like a call
            position = max(position, whole.end())
            yield tool, {"cmd": _unescape(whole[1] or whole[2] or whole[3] or "")}
        else:
            yield tool, {"input": code[position:end].partition(");")[0].strip()}


def _unescape(literal: str) -> str:
    """The value of a JavaScript or JSON string, given without its quotes."""
    return well_formed(_ESCAPE.sub(_unescaped, literal))


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)


def _without_patches(script: str) -> tuple[str, list[str]]:
    """Separate the script's code from its patches, because a patch may hold text that looks like a call."""
    first, *rest = script.split(_BEGIN_PATCH)
    code, patches = [first], []
    for piece in rest:
        body, _, after = piece.partition(_END_PATCH)
        is_raw = code[-1].rstrip().endswith("String.raw`")
        patches.append(_BEGIN_PATCH + (body if is_raw else _unescape(body)) + _END_PATCH)
        code.append(after)
    return "".join(code), patches
