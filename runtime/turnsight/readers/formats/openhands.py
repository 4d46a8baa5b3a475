"""Reads OpenHands conversations.

From version 1, a conversation is a folder with one event in each file, or the same events in one file.
Earlier versions wrote an array of actions and observations.
"""

from collections.abc import Iterator
from pathlib import Path

from turnsight.errors import UnknownFormatError, first_line
from turnsight.readers.base import Reader
from turnsight.readers.fields import Record, is_failure, said, string, text_of, thought, unique_id
from turnsight.readers.files import Home, configured_path, event_files
from turnsight.readers.records import Content, Records
from turnsight.readers.streams import open_transcript
from turnsight.readers.warnings import Damage, Unreadable
from turnsight.trace import Diff, Event, Harness, UserTurn, diff
from turnsight.trace.tools import replacement_hunk, unified_hunks

# OpenHands writes these itself, as a critic's follow-up or after a malformed call, with the user as source.
_MACHINE_PREFIXES = (
    "The task appears incomplete (iteration",
    "Error validating ",
    "Your last response did not include a function call",
)
_BOOKKEEPING = (
    *("SystemPromptEvent", "ConversationStateUpdateEvent", "ConversationErrorEvent", "TokenEvent"),
    *("CondensationRequest", "CondensationSummaryEvent", "HookExecutionEvent", "LLMCompletionLogEvent"),
)

_SOURCES = ("user", "agent", "environment")
# The person can take these actions directly. They are not prompts.
_BY_HAND = ("run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive")
_NOT_CALLS = ("system", "null", "recall", "change_agent_state", "condensation_request")


class OpenHandsReader(Reader):
    agent = "openhands"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        if source and (folder := Path(source).absolute()).is_dir():
            self.session.id = (folder.parent if folder.name == "events" else folder).name

    @staticmethod
    def home() -> Home:
        default = configured_path("OPENHANDS_PERSISTENCE_DIR", "~/.openhands") / "conversations"
        return Home(configured_path("OPENHANDS_CONVERSATIONS_DIR", default), ("*/events",))

    @staticmethod
    def recognises(record: Record) -> bool:
        return "source" in record and record.get("kind") in (
            "SystemPromptEvent",
            "MessageEvent",
            "ActionEvent",
        )

    def read(self, record: Record) -> Iterator[Event]:
        kind, call_id = record.get("kind"), record.get("tool_call_id")
        self.session.started_at = self.session.started_at or self.time
        if kind == "MessageEvent":
            yield from _message(record)
        elif kind == "ActionEvent":
            yield from thought(record.get("reasoning_content")) + said(record.get("thought"))
            args = record.get("action") or (record.get("tool_call") or {}).get("arguments")
            yield self.calls.call(record["tool_name"], args, call_id)
        elif kind == "ObservationEvent":
            seen = record["observation"]
            failed = seen.get("is_error") or seen.get("error") or is_failure(seen.get("exit_code"))
            output = text_of(seen.get("content", seen.get("output")))
            yield from self.calls.result(call_id, output, "error" if failed else "ok")
        elif kind == "AgentErrorEvent":
            yield from self.calls.result(call_id, string(record.get("error")), "error")
        elif kind == "UserRejectObservation" and record.get("rejection_source") == "hook":
            yield from self.calls.result(call_id, string(record.get("rejection_reason")), "denied")
        elif kind == "UserRejectObservation":
            yield from self.calls.refused(call_id)
        elif kind in ("PauseEvent", "InterruptEvent"):
            yield Harness("interrupt")
        elif kind == "Condensation":
            yield Harness("compaction")
        elif kind not in _BOOKKEEPING:
            self.damage.note_unknown(kind)


def _message(event: Record) -> Iterator[Event]:
    message = event["llm_message"]
    if event["source"] == "agent":
        yield from thought(message.get("reasoning_content")) + said(message["content"])
    elif event["source"] == "user":
        text = text_of(message["content"]).strip()
        if not text.startswith(_MACHINE_PREFIXES):
            yield UserTurn(text, key=unique_id(event.get("id")))


def folder_records(source: str, damage: Damage) -> Records:
    files = event_files(Path(source))
    if not files:
        raise UnknownFormatError(f"{source}: a folder, and not one of OpenHands events")
    return ((None, record) for file in files for record in _file_records(file, damage, file is files[-1]))


def _file_records(file: Path, damage: Damage, is_last: bool) -> list[Record]:
    found = Damage()
    try:
        with open_transcript(str(file), found) as stream:
            records = [record for _, record in Content(stream, found).json_records()]
    except (OSError, Unreadable) as error:
        damage.note(file.name, first_line(error))
        return []
    if is_last and not records:  # the agent is still writing this file
        return []
    if found or not records:
        damage.note(file.name, "not one whole JSON object in UTF-8")
    return records


class OpenHandsV0Reader(Reader):
    """Reads the array that OpenHands wrote before version 1."""

    agent = "openhands"

    @staticmethod
    def recognises(record: Record) -> bool:
        has_shape = {"action", "args"} <= record.keys() or {"observation", "extras"} <= record.keys()
        return has_shape and record.get("source") in _SOURCES

    def read(self, record: Record) -> Iterator[Event]:
        action = record.get("action")
        self.session.started_at = self.session.started_at or self.time
        if "observation" in record:
            yield from self._observation(record)
        elif record.get("source") not in _SOURCES:
            self.damage.note_unknown(record.get("source"))
        elif action == "condensation":
            yield Harness("compaction")
        elif record["source"] == "user" and action == "message":
            yield UserTurn(string(record["args"]["content"]).strip())
        elif record["source"] == "agent" and action not in _NOT_CALLS:
            yield from self._action(record)
        elif action not in (*_NOT_CALLS, *_BY_HAND):
            self.damage.note_unknown(action)

    def _action(self, event: Record) -> Iterator[Event]:
        action, args = event["action"], event["args"]
        if action == "message":
            yield from said(args["content"])
        elif action == "finish":
            yield from said(args.get("final_thought") or args.get("thought") or event.get("message"))
        elif action == "think":
            yield from thought(args.get("thought"))
        else:
            yield from said(args.get("thought"))
            given = {name: value for name, value in args.items() if value and name != "thought"}
            yield self.calls.call(action, given, str(event.get("id")))

    def _observation(self, event: Record) -> list[Event]:
        kind, cause, extras = event["observation"], str(event.get("cause")), event.get("extras") or {}
        if kind == "user_rejected":
            return self.calls.refused(cause)
        if cause not in self.calls.pending or kind in ("null", "agent_state_changed"):
            return []
        exit_code = (extras.get("metadata") or extras).get("exit_code")
        status = "error" if kind == "error" or is_failure(exit_code) else None
        return self.calls.result(cause, string(event.get("content")), status, _applied(extras))


def _applied(extras: Record) -> list[Diff]:
    path = string(extras.get("path"))
    if extras.get("diff"):
        return [diff(path, unified_hunks(string(extras["diff"])))]
    if extras.get("new_content") and not extras.get("old_content"):
        return [diff(path, [replacement_hunk("", string(extras["new_content"]))])]
    return []
