"""A `<tool-use>` block of SpecStory, which shows a call as prose and keeps no arguments or error flag."""

import re

from turnsight.readers.calls import Calls, apparent_status, call_and_diffs
from turnsight.readers.formats.claude_tools import REFUSED_BY_PERSON
from turnsight.trace import Diff, Event, diff, tool_call, tool_result
from turnsight.trace.tools import replacement_hunk, unified_hunks

_ATTRIBUTE = re.compile(r'data-tool-(type|name)="([^"]*+)"')
_INLINE_CODE = re.compile(r"`([^`]++)`")
_EDITED = re.compile(r"The file (.{1,500}?) has been updated|File created successfully at: (.{1,500})")
_OP_OF_TYPE = {"shell": "run", "write": "edit", "read": "read", "search": "search"}
_CALL_LANGUAGES = ("bash", "sh", "diff")


def tool_events(block: str) -> list[Event]:
    opening, _, body = block.partition("\n")
    attributes = dict(_ATTRIBUTE.findall(opening))
    tool = attributes.get("name", "")
    op = call_and_diffs(tool, {})[0].op
    if op == "other":
        op = _OP_OF_TYPE.get(attributes.get("type", ""), op)
    operand = _last_code(body.partition("\n```")[0])
    # Nothing is escaped, so a file or an output may hold fences of its own.
    written, opening, result = body.rpartition("\n```text\n")
    if op == "write" and opening:
        fences = _fences(written, one_output=True) + _fences(opening + result)
    else:
        fences = _fences(body, one_output=op in ("run", "read"))
    output = fences.pop()[2] if fences and fences[-1][1] not in _CALL_LANGUAGES else None
    if op == "run":
        args = {"command": fences[0][2] if fences else operand}
    elif named := _EDITED.match(output or ""):
        args = {"path": named[1] or named[2]}
    else:
        args = {"path" if op in ("read", "edit", "write") else "input": operand} if operand else {}
    call = tool_call(tool, args, op=op)
    if output and output.startswith(REFUSED_BY_PERSON):
        return [call, *Calls().refused(None)]
    status = apparent_status(output or "", op)
    if status == "ok" and op in ("edit", "write"):
        return [call, *_diffs(call.path or "", fences)]
    return [call] if output is None else [call, tool_result(output, status)]


def _fences(body: str, *, one_output: bool = False) -> list[tuple[str, str, str]]:
    """Each fenced block's caption, language and text.

    With `one_output`, the first block that is no call runs to the last fence.
    """
    fences, caption = [], ""
    lines = iter(body.split("\n"))
    for line in lines:
        if line.startswith("```"):
            language = line.lstrip("`")
            fence, text = line.removesuffix(language), []
            if one_output and language.strip() not in _CALL_LANGUAGES:
                rest = "\n" + "\n".join(lines)
                text.append(rest.rsplit(f"\n{fence}", 1)[0][1:])
            while (inner := next(lines, fence)).rstrip() != fence:
                text.append(inner)
            fences.append((caption, language.strip(), "\n".join(text)))
        elif line.strip():
            caption = line
    return fences


def _last_code(prose: str) -> str:
    found: list[str] = _INLINE_CODE.findall(prose)
    return found[-1] if found else ""


def _diffs(path: str, fences: list[tuple[str, str, str]]) -> list[Diff]:
    patches = [
        diff(_last_code(caption) or path, unified_hunks(text) or [text])
        for caption, language, text in fences
        if language == "diff"
    ]
    return patches or [diff(path, [replacement_hunk("", text) for *_, text in fences[:1]])]
