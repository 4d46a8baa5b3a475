"""Reads SWE-agent's trajectories. Two lists describe the run, and only `history` has the task."""

import re
from collections.abc import Iterator

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.fields import Record, said, string, text_of
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import task_in
from turnsight.trace import Event, UserTurn, diff
from turnsight.trace.tools import replacement_hunk

_AROUND_THE_TASK = (("<pr_description>\n", "\n</pr_description>"), ("\nISSUE:\n", "\nINSTRUCTIONS:\n"))
_FILE_COMMANDS = ("open", "create")
_OTHER_COMMANDS = ("goto", "scroll_up", "scroll_down", "find_file", "search_dir", "search_file", "submit")
_WINDOW_EDITS = ("edit", "insert")  # they change the file that is open, which only their output names
_OPEN_FILE = re.compile(r"\[File: (.{1,500}?) \([0-9]+ lines total\)\]")
_EDIT_REFUSED = ("Your proposed edit has introduced", "Your edit was not applied")


class SweAgentReader(Reader):
    agent = "swe_agent"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._has_task = False
        self._new_lines: str | None = None

    @staticmethod
    def recognises(record: Record) -> bool:
        return "trajectory" in record and "history" in record

    def read(self, record: Record) -> Iterator[Event]:
        yield NewConversation()
        self.line, self._has_task = None, False
        yield from self.each(record["history"], self._message, "message")

    def _message(self, message: Record) -> Iterator[Event]:
        role = message["role"]
        if role == "system" or message.get("is_demo"):
            return
        if role == "assistant":
            self.calls.pending.clear()
            yield from said(message.get("thought", message.get("content")))
            if action := string(message.get("action")).strip():
                yield self._call(action, message.get("tool_calls"))
        elif self._has_task:
            yield from self._result(text_of(message["content"]))
        else:
            self._has_task = True
            yield UserTurn(task_in(text_of(message["content"]), _AROUND_THE_TASK))

    def _call(self, action: str, tool_calls: list[Record] | None) -> Event:
        first_line, _, body = action.partition("\n")
        name, _, operand = first_line.partition(" ")
        self._new_lines = (body.removesuffix("end_of_edit") or operand) if name in _WINDOW_EDITS else None
        if name == "str_replace_editor" and tool_calls:
            return self.calls.call(name, tool_calls[0]["function"]["arguments"])
        if name == "str_replace_editor":
            command, _, rest = operand.partition(" ")
            return self.calls.call(name, {"command": command, "path": _first_word(rest)})
        if name in _FILE_COMMANDS:
            return self.calls.call(name, {"path": _first_word(operand)})
        is_its_own = name in (*_OTHER_COMMANDS, *_WINDOW_EDITS)
        return self.calls.call(name if is_its_own else "bash", {"command": action})

    def _result(self, output: str) -> list[Event]:
        new_lines, self._new_lines = self._new_lines, None
        output = output.removeprefix("OBSERVATION:\n")
        if output.startswith(_EDIT_REFUSED):
            return self.calls.result(None, output, "error")
        if new_lines is not None and (file := _OPEN_FILE.search(output[:2000])):
            return self.calls.result(None, output, "ok", [diff(file[1], [replacement_hunk("", new_lines)])])
        return self.calls.result(None, output)


def _first_word(text: str) -> str:
    return text.partition(" ")[0].strip("\"'")
