"""Reads the chat that Cline, Roo Code and Kilo Code display, `ui_messages.json`.

It says less about tools than the task's history, so it is read only where that file is not beside it.
"""

from collections.abc import Iterator

from turnsight.readers.calls import arguments, status_from_output, typed_answers
from turnsight.readers.fields import Record, said, string, string_or_none, thought
from turnsight.readers.formats import cline_tools as tools
from turnsight.readers.formats.cline import TaskReader
from turnsight.readers.warnings import Damage
from turnsight.trace import Event, Harness, Interjection

# The chat has names of its own for the tools.
_TOOLS = {
    "editedExistingFile": "replace_in_file",
    "appliedDiff": "apply_diff",
    "newFileCreated": "write_to_file",
    "listFilesTopLevel": "list_files",
    "listFilesRecursive": "list_files",
}
_CALLS = ("tool", "command", "use_mcp_server", "browser_action_launch")


class ClineChatReader(TaskReader):
    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._has_begun = False
        self._options: list[str] | None = None  # of the question that waits for an answer
        self._call: Record | None = None  # its result is known only when the next request starts
        self._output: list[str] = []
        self._status: str | None = None
        self._feedback: Record | None = None
        self._was_cancelled = False  # a request says so before the words that it had got

    @staticmethod
    def recognises(record: Record) -> bool:
        return "ts" in record and record.get("type") in ("say", "ask") and record["type"] in record

    def read(self, record: Record) -> Iterator[Event]:
        if record.get("type") not in ("say", "ask"):
            self.damage.note_unknown(record.get("type"))
            return
        kind, text = record[record["type"]], string(record.get("text"))
        if self.session.subagent or (record.get("partial") and kind != "text"):
            return
        if kind == "api_req_started":
            request = arguments(text)
            self.note_project(string(request.get("request")))
            yield from self._settle(string(request.get("request")).partition("<environment_details>")[0])
            yield from self._interrupt()
            self._was_cancelled = request.get("cancelReason") == "user_cancelled"
        elif self._call is not None and kind == "user_feedback":
            self._feedback = {**record, "line": self.line}
        elif self._call is not None and kind == "command_output":
            self._output.append(text)
        elif self._call is not None and kind in ("diff_error", "error"):
            self._status = "error"
        else:
            if kind in (*_CALLS, "resume_task", "completion_result"):
                yield from self._settle(None)
            if kind in ("resume_task", "user_feedback"):
                yield from self._interrupt()
            self.set_time(record)
            yield from self._message(kind, text)

    def finish(self) -> Iterator[Event]:
        yield from self._settle(None)
        yield from self._interrupt()

    def _interrupt(self) -> list[Event]:
        was_cancelled, self._was_cancelled = self._was_cancelled, False
        return [Harness("interrupt")] if was_cancelled else []

    def _message(self, kind: str, text: str) -> Iterator[Event]:
        if kind == "task" or (kind == "text" and not self._has_begun):  # Roo Code has no `task`
            self._has_begun = True
            yield self.user_turn(text.strip())
        elif kind == "user_feedback":
            options, self._options = self._options, None
            if options is None:
                yield self.user_turn(text.strip())
            else:
                yield from self.calls.result(None, "", "ok") + typed_answers([text], options)
        elif kind in ("text", "completion_result"):
            yield from said(text.removesuffix("HAS_CHANGES"))
        elif kind in tools.SPEECH:
            yield from said(string(arguments(text).get("response", text)))
        elif kind == "reasoning":
            yield from thought(text)
        elif kind == "followup":
            question = arguments(text)
            self._options = tools.offered(question)
            self.calls.pending.clear()
            yield self.calls.call("ask_followup_question", question)
        elif kind in _CALLS:
            command: Record = {"tool": "execute_command", "command": text.removesuffix("REQ_APP")}
            self._call = args = command if kind == "command" else arguments(text)
            name = string_or_none(args.pop("tool", None)) or kind
            if name == "editedExistingFile":
                args["diff"] = args.get("diff") or args.get("content")
            self.calls.pending.clear()
            yield self.calls.call(_TOOLS.get(name, name), args)
        elif kind in ("condense", "condense_context", "sliding_window_truncation"):
            yield Harness("compaction")
        elif kind in ("resume_task", "resume_completed_task"):
            self._options = None

    def _settle(self, request: str | None) -> Iterator[Event]:
        """End the open call. `request` is what the model was then told, in the versions that record it."""
        call, feedback, status, output = self._call, self._feedback, self._status, "\n".join(self._output)
        self._call, self._feedback, self._status, self._output = None, None, None, []
        if call is None:
            return
        told = (request or "").partition("] Result:")[2].strip()
        was_refused = told.startswith(tools.REFUSALS) if told else feedback is not None and not output
        if was_refused:
            yield from self.calls.refused(None)
        elif request is not None or output or status:
            op = "run" if "command" in call else "other"
            status = status or tools.status(told) or status_from_output(told or output, op)
            yield from self.calls.result(None, output, status, tools.edits(call))
        if feedback:
            self.line = feedback["line"]
            self.set_time(feedback)
            words = string(feedback.get("text")).strip()
            yield self.user_turn(words) if was_refused else Interjection(words)
