"""Reads Copilot Chat in VS Code: one JSON document, or a log of the changes to that document.

A change can reach any part of the document, so a log gives its events only after its last line.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.calls import feedback_reply, typed_answers
from turnsight.readers.fields import (
    Record,
    is_failure,
    iso_time,
    said,
    string,
    string_or_none,
    thought,
    unique_id,
)
from turnsight.readers.files import Home, editor_home
from turnsight.readers.mid_turn import time_between
from turnsight.readers.records import neighbour
from turnsight.readers.warnings import Damage
from turnsight.trace import (
    Diff,
    Event,
    Harness,
    Interjection,
    ToolCall,
    ToolResult,
    UserTurn,
    diff,
    tool_call,
    tool_result,
)
from turnsight.trace.tools import replacement_hunk

_WHOLE, _SET, _PUSH, _DELETE = range(4)  # the kinds of line in a log
_COMPLETE, _CANCELLED = 1, 2  # values of `modelState`
_DENIED, _SKIPPED = 0, 5  # the types of `isConfirmed` for a call that did not run
# To steer, VS Code ends the response between two steps and at once sends the message as a new request.
_STEERING_DELAY = timedelta(seconds=2)

# A request with one of these comes from a button, a finished command or another agent.
_NOT_TYPED = ("confirmation", "isSystemInitiated", "requestHiddenFromTranscript", "origin")
_PARTS_WITHOUT_EVENT = (
    *("undoStop", "codeblockUri", "prepareToolInvocation", "progressMessage", "progressTask", "warning"),
    *("progressTaskSerialized", "confirmation", "elicitation", "elicitation2", "elicitationSerialized"),
    *("command", "treeData", "extensions", "pullRequest", "multiDiffData", "hook", "info", "workspaceEdit"),
    *("mcpServersStarting", "mcpServersStartingSlow", "mcpAuthenticationRequired", "disabledClaudeHooks"),
    *("clearToPreviousToolInvocation", "systemNotification", "autoModeResolution", "voiceProgress"),
    "notebookEditGroup",
)
_TOOLS_BY_OP = {
    "read": "readFile getErrors viewImage readNotebookCellOutput get_terminal_output",
    "edit": "replaceString multiReplaceString insertEdit applyPatch editNotebook editFile",
    "write": "createFile",
    "run": "runInTerminal run_in_terminal runTests run_task runNotebookCell",
    "search": "findTextInFiles findFiles searchCodebase listDirectory searchWorkspaceSymbols listCodeUsages",
    "external": "fetchWebPage githubRepo",
}
_OP_OF_TOOL = {tool: op for op, tools in _TOOLS_BY_OP.items() for tool in tools.split()}
_FENCE = re.compile(r"`{3,}[\w+#-]*")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]")
_MAX_LINES = 1_000_000  # a range that ends further down means "to the end of the file"


@dataclass(slots=True)
class _Request:
    record: Record
    line: int | None
    response_line: int | None


class VsCodeReader(Reader):
    agent = "vscode_copilot"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._document: Record = {"requests": []}
        self._requests: dict[object, _Request] = {}  # it keeps those that an edit or an undo removed
        self._words: list[str] = []
        self._follows_edit = False
        self._paused_at: str | None = None  # when the latest response ended, if that was between two steps

    @staticmethod
    def home() -> Home:
        folders = ("workspaceStorage/*/chatSessions", "globalStorage/emptyWindowChatSessions")
        return editor_home(*(f"{folder}/*.{ending}" for folder in folders for ending in ("json", "jsonl")))

    @staticmethod
    def recognises(record: Record) -> bool:
        if record.get("kind") in (_SET, _PUSH):
            return isinstance(record.get("k"), list) and record["k"][:1] == ["requests"]
        document = record.get("v") if record.get("kind") == _WHOLE else record
        if not isinstance(document, dict) or not isinstance(document.get("requests"), list):
            return False
        return "responderUsername" in document or {"sessionId", "creationDate"} <= document.keys()

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("kind")
        if kind == _WHOLE or "requests" in record:
            document = record.get("v", record)
            if document.get("sessionId", document) != self._document.get("sessionId"):
                yield from self.finish()
                yield NewConversation()
            self._document = document
            self._remember(document["requests"], line=None)
        elif kind in (_SET, _PUSH, _DELETE):
            self._apply(record)
        else:
            self.damage.note_unknown(record.get("type", kind))

    def _apply(self, change: Record) -> None:
        path = change["k"]
        if path[0] not in ("requests", "workingDirectory"):
            return
        parent: Any = self._document
        for step in path[:-1]:
            parent = parent[step]
        if change["kind"] == _PUSH:
            items = parent[path[-1]] = parent.get(path[-1]) or []
            del items[change.get("i", len(items)) :]
            items += change.get("v") or []
        else:
            parent[path[-1]] = change.get("v")
        if path[0] == "requests" and len(path) <= 2:
            self._remember([change["v"]] if len(path) == 2 else change.get("v") or [], self.line)
        elif path[2:3] == ["response"]:
            self._requests[_identity(self._document["requests"][path[1]])].response_line = self.line

    def _remember(self, records: list[Record], line: int | None) -> None:
        for record in records:
            known = self._requests.setdefault(_identity(record), _Request(record, line, line))
            known.record = record

    def finish(self) -> Iterator[Event]:
        requests, self._requests = list(self._requests.values()), {}
        self.session.id = string_or_none(self._document.get("sessionId"))
        self.session.started_at = iso_time(self._document.get("creationDate"))
        if requests:
            folder = Path(self.source or "").absolute().parent
            workspace = neighbour(folder.parent / "workspace.json") if folder.name == "chatSessions" else {}
            uris = (self._document.get("workingDirectory"), *map(workspace.get, ("folder", "workspace")))
            self.session.project = next((_path(uri) for uri in uris if isinstance(uri, str)), None)
        self.line = self._paused_at = None
        yield from self.each(requests, self._request, "request")

    def _request(self, held: Any) -> Iterator[Event]:
        request = held.record
        self.line, self.time = held.line, iso_time(request.get("timestamp"))
        model = string_or_none(request.get("modelId"))
        self.session.model = model.removeprefix("copilot/") if model else self.session.model
        text = _without_participant(request["message"])
        if not any(map(request.get, _NOT_TYPED)):
            yield self._message(text, unique_id(request.get("requestId")))
        state = request.get("modelState") or {}
        ended_at = iso_time(state.get("completedAt"))
        self.line, self.time = held.response_line, ended_at or self.time
        self._words, self._follows_edit = [], False
        events = [*self.each(request.get("response") or [], self._part, "part"), *self._flush()]
        if request.get("isCanceled") or state.get("value") == _CANCELLED:
            events.append(Harness("interrupt"))
        self._paused_at = ended_at if state.get("value") == _COMPLETE and _ends_in_work(events) else None
        yield from events

    def _message(self, text: str, request_id: str | None) -> Event:
        if self._paused_at and self.time and time_between(self._paused_at, self.time) <= _STEERING_DELAY:
            return Interjection(text)
        # A fork gives its requests new ids, but keeps their times.
        return UserTurn(text, key=None if self.time else request_id)

    def _part(self, part: Record) -> Iterator[Event]:
        kind = part.get("kind")
        if part.get("subAgentInvocationId") or part.get("fromSubAgent") or kind in _PARTS_WITHOUT_EVENT:
            return
        if kind in (None, "markdownContent", "markdownVuln"):
            self._words.append(_markdown(part.get("content", part)))
        elif kind == "inlineReference":
            self._words.append(f"`{_reference_name(part)}`")
        elif kind in ("textEditGroup", "externalEdit"):
            yield from self._flush(before_edit=True)
            yield _edit(part)
        elif kind == "thinking":
            value = part.get("value") or ""
            if ideas := thought("".join(value)):
                yield from [*self._flush(), *ideas]
        elif kind == "toolInvocationSerialized":
            yield from [*self._flush(), *self._tool(part)]
        elif kind == "questionCarousel":
            yield from [*self._flush(), *_answers(part)]
        elif kind == "planReview":
            yield from [*self._flush(), *_plan_review(part)]
        else:
            self.damage.note_unknown(kind)

    def _flush(self, *, before_edit: bool = False) -> list[Event]:
        """The text since the last event. VS Code draws an edit inside a fence, which is not text."""
        lines = "".join(self._words).strip().split("\n")
        if self._follows_edit and _FENCE.fullmatch(lines[0].strip()):
            del lines[0]
        if before_edit and lines and _FENCE.fullmatch(lines[-1].strip()):
            del lines[-1]
        self._words, self._follows_edit = [], before_edit
        return said("\n".join(lines))

    def _tool(self, part: Record) -> list[Event]:
        if part["toolId"].endswith("_internal"):  # another tool called it, and stands for it
            return []
        call, data = _call(part), part.get("toolSpecificData") or {}
        approval = part.get("isConfirmed")
        if not isinstance(approval, dict):
            approval = {"type": _DENIED} if approval is False else {}
        if approval.get("type") in (_DENIED, _SKIPPED):
            if approval.get("source", "user") == "user":
                return [call, *self.calls.refused(call.id)]
            return [call, tool_result("A rule denied this call.", "denied", call_id=call.id)]
        details = part["resultDetails"] if isinstance(part.get("resultDetails"), dict) else {}
        if details.get("isError"):
            return [call, tool_result(_output(details), "error", call_id=call.id)]
        if call.command:
            code = (data.get("terminalCommandState") or {}).get("exitCode")
            output = _COLOUR.sub("", string((data.get("terminalCommandOutput") or {}).get("text")))
            if code is None and not output:  # older versions do not record how a command ended
                return [call]
            return [call, tool_result(output, "error" if is_failure(code) else "ok", call_id=call.id)]
        if call.op in ("edit", "write"):  # an edit that was applied follows as a part of its own
            return [call]
        output = _output(details) or _markdown(part.get("pastTenseMessage"))
        return [call, tool_result(output, call_id=call.id)]


def _ends_in_work(events: list[Event]) -> bool:
    has_finished = any(isinstance(event, ToolCall) and event.tool == "task_complete" for event in events)
    return bool(events) and isinstance(events[-1], ToolCall | ToolResult | Diff) and not has_finished


def _identity(request: Any) -> object:
    return (isinstance(request, dict) and unique_id(request.get("requestId"))) or id(request)


def _without_participant(message: Any) -> str:
    """A request's text without the name, such as `@workspace`, that says who should answer."""
    if isinstance(message, str):
        return message.strip()
    text = string(message["text"]).strip()
    for part in message.get("parts") or []:
        if part.get("kind") == "agent":
            name = part.get("text") or "@" + string((part.get("agent") or {}).get("name"))
            return text.removeprefix(name).strip()
    return text


def _markdown(value: Any) -> str:
    return string(value["value"] if isinstance(value, dict) else value)


def _path(uri: Any) -> str:
    """The path in a URI, which is text or an object. A Windows drive loses the slash before it."""
    path = unquote(urlsplit(uri).path) if isinstance(uri, str) else string(uri.get("path", uri.get("fsPath")))
    return path[1:] if path[2:3] == ":" else path


def _reference_name(part: Record) -> str:
    target = part["inlineReference"]
    name = part.get("name") or target.get("name") or _path(target.get("uri", target)).rpartition("/")[2]
    return string(name)


def _call(part: Record) -> ToolCall:
    name, data = part["toolId"].removeprefix("copilot_"), part.get("toolSpecificData") or {}
    op, message = _OP_OF_TOOL.get(name), part.get("invocationMessage")
    if data.get("kind") == "terminal":
        line = data.get("commandLine") or {"original": data.get("command")}
        op, args = "run", {"command": string(line.get("userEdited") or line.get("original"))}
    elif isinstance(message, dict) and message.get("uris"):
        args = {"path": _path(next(iter(message["uris"])))}
    else:
        args = {"description": _markdown(message)}
    op = op or ("external" if name.startswith("mcp_") else "other")
    return tool_call(name, args, op=op, id=string_or_none(part.get("toolCallId")))


def _output(details: Record) -> str:
    output = details.get("output")
    if not isinstance(output, list):
        return string_or_none(output) or ""
    return "\n".join(string(item.get("value")) for item in output if item.get("isText"))


def _edit(part: Record) -> Diff:
    """VS Code records the range that an edit replaced, but not the text that was in it."""
    edits = [edit for group in part.get("edits") or [] for edit in group]
    hunks = (replacement_hunk("", string(edit.get("text"))) for edit in edits)
    event = diff(_path(part["uri"]), filter(None, hunks))
    event.removed = sum(_line_count(edit["range"]) for edit in edits)
    if counts := part.get("diff"):
        event.added, event.removed = (
            min(abs(int(counts[side])), _MAX_LINES) for side in ("added", "removed")
        )
    return event


def _line_count(span: Record) -> int:
    lines = int(span["endLineNumber"]) - int(span["startLineNumber"])
    ends_inside_a_line = bool(span["endColumn"] > (1 if lines else span["startColumn"]))
    return lines + ends_inside_a_line if 0 <= lines < _MAX_LINES else 0


def _answers(part: Record) -> list[Event]:
    if part.get("autoReply"):
        return []
    questions = [question for question in part["questions"] if not question.get("password")]
    answers = ((part.get("data") or {}).get(question["id"]) for question in questions)
    typed = (answer.get("freeformValue") if isinstance(answer, dict) else answer for answer in answers)
    options = [option for question in questions for option in question.get("options") or []]
    offered = (string_or_none(option.get("value")) or "" for option in options)
    return typed_answers((text for text in typed if isinstance(text, str)), offered)


def _plan_review(part: Record) -> list[Event]:
    verdict = part.get("data") or {}
    feedback = string(verdict.get("feedback"))
    plan = said(part.get("content"))
    if verdict.get("rejected"):
        return [*plan, Harness("denial"), *feedback_reply(feedback)]
    return [*plan, *(typed_answers([feedback]) if verdict.get("action") else feedback_reply(feedback))]
