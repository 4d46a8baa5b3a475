"""OpenCode's sessions, from `opencode export` or, a message at a time, from its store."""

from collections.abc import Iterator

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.calls import Calls
from turnsight.readers.fields import Record, identity, is_failure, iso_time, string, string_or_none
from turnsight.readers.speech import said, thought
from turnsight.trace import Event, Harness, UserTurn, diff
from turnsight.trace.tools import unified_hunks

_BOOKKEEPING = ("step-start", "step-finish", "patch", "snapshot", "retry", "agent", "file", "subtask")
_SHELL_LINE = "The following tool was executed by the user"


class OpenCodeReader(Reader):
    agent = "opencode"
    _after_shell_line = False  # a command that the person ran is stored as the assistant's next message

    @staticmethod
    def recognises(record: Record) -> bool:
        info = record.get("info")
        return isinstance(info, dict) and "messages" in record and "id" in info and "mini_version" not in info

    def read(self, record: Record) -> Iterator[Event]:
        self.line = None
        if "messages" not in record:
            yield from self._message(record)
            return
        yield NewConversation()
        self._after_shell_line = False
        info = record["info"]
        self.session.id = string_or_none(info.get("id"))
        self.session.project = string_or_none(info.get("directory"))
        self.session.started_at = _created(info)
        self.session.subagent = bool(info.get("parentID"))
        if not self.session.subagent:
            yield from self.each(record["messages"], self._message, "message")

    def _message(self, message: Record) -> Iterator[Event]:
        info, parts = message["info"], message["parts"]
        self.time = _created(info)
        is_the_persons, self._after_shell_line = self._after_shell_line, False
        if info["role"] == "user":
            self._after_shell_line = any(
                part.get("synthetic") and part.get("text") == _SHELL_LINE for part in parts
            )
            yield from _prompt(info, parts)
        elif not is_the_persons and info.get("summary") is not True:  # a compaction's summary
            self.session.model = string_or_none(info.get("modelID")) or self.session.model
            yield from self.each(parts, self._part, f"message {identity(info.get('id'))!r:.40}, part")
            if (info.get("error") or {}).get("name") == "MessageAbortedError":
                yield Harness("interrupt")

    def _part(self, part: Record) -> Iterator[Event]:
        kind = part.get("type")
        if kind == "text":
            yield from said(part["text"])
        elif kind == "reasoning":
            yield from thought(part["text"])
        elif kind == "tool":
            yield from _tool(part)
        elif kind not in _BOOKKEEPING:
            self.damage.note_unknown(kind)


def _created(info: Record) -> str | None:
    time = info.get("time")
    return iso_time(time.get("created")) if isinstance(time, dict) else None


def _prompt(info: Record, parts: list[Record]) -> Iterator[Event]:
    kinds = [part.get("type") for part in parts]
    typed = (part for part in parts if not (part.get("synthetic") or part.get("ignored")))
    text = "\n".join(string(part["text"]) for part in typed if part.get("type") == "text").strip()
    if "compaction" in kinds:
        yield Harness("compaction")
    elif text or "file" in kinds or "subtask" in kinds:
        yield UserTurn(text, key=identity(info.get("id")))


def _tool(part: Record) -> Iterator[Event]:
    calls, call_id, state = Calls(), part.get("callID"), part["state"]
    call = calls.call(part["tool"], state.get("input"), call_id)
    yield call
    metadata = state.get("metadata") or {}
    if state.get("status") == "completed":
        failed = is_failure(metadata.get("exit")) or part["tool"] == "invalid"
        applied = None
        if part["tool"] == "edit" and metadata.get("diff"):
            applied = [diff(string(state["input"].get("filePath")), unified_hunks(string(metadata["diff"])))]
        yield from calls.result(call_id, string(state.get("output")), "error" if failed else "ok", applied)
    elif state.get("status") == "error":
        error = string(state.get("error")).removeprefix("Error: ")
        if error.startswith("The user rejected permission"):
            yield from calls.refused(call_id)
        elif error.startswith("The user has specified a rule"):
            yield from calls.result(call_id, error, "denied")
        else:
            yield from calls.result(
                call_id, error, "interrupted" if "execution aborted" in error else "error"
            )
