"""`codex exec --json`, which omits the prompt."""

import re
import shlex
from collections.abc import Iterator

from turnsight.readers.base import Reader
from turnsight.readers.fields import Record, is_failure, string, text_of
from turnsight.readers.parsing import arguments
from turnsight.readers.speech import said, thought
from turnsight.trace import Event, UserTurn, diff, tool_call, tool_result
from turnsight.trace.tools import unified_hunks

_PROGRESS = ("item.started", "item.updated", "turn.completed", "turn.failed", "error")
_STATUSES = {"failed": "error", "declined": "denied"}
_SHELL = re.compile(r"\S*sh -l?c ")
_MAX_TO_UNQUOTE = 20_000  # shlex is slow, and the command is clipped anyway


class CodexExecReader(Reader):
    agent = "codex"

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        return kind == "thread.started" or (kind == "item.completed" and "item" in record)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if kind == "thread.started":
            yield from self.name_session(record.get("thread_id"))
        elif kind == "turn.started":
            yield UserTurn("", missing=True)
        elif kind == "item.completed":
            yield from self._item(record["item"])
        elif kind not in _PROGRESS:
            self.damage.note_unknown(kind)

    def _item(self, item: Record) -> Iterator[Event]:
        kind, status = item.get("type"), _STATUSES.get(string(item.get("status")), "ok")
        if kind == "agent_message":
            yield from said(item["text"])
        elif kind == "reasoning":
            yield from thought(item["text"])
        elif kind == "command_execution":
            yield tool_call("exec_command", {"cmd": _script(string(item["command"]))}, op="run")
            failed = status == "ok" and is_failure(item.get("exit_code"))
            yield tool_result(string(item.get("aggregated_output")), "error" if failed else status)
        elif kind == "file_change":
            changes = item["changes"]
            diffs = [diff(string(file["path"]), unified_hunks(string(file.get("diff")))) for file in changes]
            yield tool_call("apply_patch", {"path": diffs[0].path} if diffs else {})
            yield from diffs if status == "ok" else [tool_result("", status)]
        elif kind == "mcp_tool_call":
            yield tool_call(f"mcp__{item['server']}__{item['tool']}", arguments(item.get("arguments")))
            output = (item.get("error") or {}).get("message") or (item.get("result") or {}).get("content")
            yield tool_result(text_of(output), status)
        elif kind == "web_search":
            yield tool_call("web_search", {"query": string(item.get("query"))})
        elif kind == "todo_list":
            yield tool_call("update_plan", {"plan": item.get("items")})
        elif kind not in ("error", "collab_tool_call"):
            self.damage.note_unknown(kind)


def _script(command: str) -> str:
    """What `bash -lc '...'` runs."""
    if not (shell := _SHELL.match(command)):
        return command
    quoted = command[shell.end() :]
    try:
        return " ".join(shlex.split(quoted)) if len(quoted) < _MAX_TO_UNQUOTE else quoted.strip("'\"")
    except ValueError:
        return quoted
