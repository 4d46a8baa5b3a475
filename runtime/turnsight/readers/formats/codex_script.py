"""The calls inside the JavaScript that Codex's `exec` tool runs. The script is scanned, never run."""

import re
from collections.abc import Iterator

from turnsight.trace.text import well_formed

_BEGIN_PATCH, _END_PATCH = "*** Begin Patch", "*** End Patch"
_CALL = re.compile(r"\btools\.(\w++)\(")
_COMMAND = re.compile(
    r"""\b(?:cmd|command)["']?\s*+[:=]\s*+(?:String\.raw)?"""
    r"""(?:"((?:[^"\\]++|\\.)*+)|'((?:[^'\\]++|\\.)*+)|`((?:[^`\\]++|\\.)*+))""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


def nested_calls(script: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each call's tool, with the command or the patch that it was given, or else its source."""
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
            yield tool, {"cmd": unescape(whole[1] or whole[2] or whole[3] or "")}
        else:
            yield tool, {"input": code[position:end].partition(");")[0].strip()}


def unescape(literal: str) -> str:
    """The value of a JavaScript or JSON string, given without its quotes."""
    return well_formed(_ESCAPE.sub(_unescaped, literal))


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)


def _without_patches(script: str) -> tuple[str, list[str]]:
    """The script's own code and its patches apart, since a patch may hold any code."""
    first, *rest = script.split(_BEGIN_PATCH)
    code, patches = [first], []
    for piece in rest:
        body, _, after = piece.partition(_END_PATCH)
        is_raw = code[-1].rstrip().endswith("String.raw`")
        patches.append(_BEGIN_PATCH + (body if is_raw else unescape(body)) + _END_PATCH)
        code.append(after)
    return "".join(code), patches
