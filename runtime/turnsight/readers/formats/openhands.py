"""Reads OpenHands conversations.

From version 1, a conversation is a folder with one event in each file, or the same events in one file.
Earlier versions wrote an array of actions and observations.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from turnsight.errors import UnknownFormatError, first_line
from turnsight.readers.base import Reader
from turnsight.readers.calls import arguments
from turnsight.readers.fields import Record, is_failure, said, string, text_of, thought, unique_id
from turnsight.readers.files import Home, configured_path, event_files
from turnsight.readers.mid_turn import Feedback, Work
from turnsight.readers.records import Content, Records
from turnsight.readers.streams import open_transcript
from turnsight.readers.warnings import Damage, Unreadable
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Diff, Event, Harness, diff
from turnsight.trace.tools import argument_text, replacement_hunk, unified_hunks

_WRAPPERS = Wrappers(
    prefixes=(
        "The task appears incomplete (iteration",
        "The goal is NOT yet complete (audit iteration",
        "Resuming a goal that was paused or interrupted.",
        "Your last response did not include a function call",
        "Your previous response was blocked by the model's content filter.",
        "[Stop hook feedback]",
        "Error validating ",
        # A run without a person gives these answers to the agent's questions.
        "Please continue on whatever approach you think is suitable.",
        "Please continue working on the task on whatever approach you think is suitable.",
    ),
    request_after=("--- End of prior session ---",),
)
_MALFORMED_CALL = re.compile(
    r"Parameter '[^'\n]*+' is (?:not allowed for function '|expected to be (?:an \w++\.$|one of \[))"
    r"|Missing required parameters for function '|Function '[^'\n]*+' not found in available tools: "
)
# OpenHands gives one of these reasons when the person typed none.
_NO_REASON = re.compile(r"User (?:rejected|cancelled) the actions?(?:\.(?: Please ask the user .*)?)?")
_BOOKKEEPING = (
    *("SystemPromptEvent", "ConversationStateUpdateEvent", "ConversationErrorEvent", "TokenEvent"),
    *("CondensationRequest", "CondensationSummaryEvent", "HookExecutionEvent", "LLMCompletionLogEvent"),
    *("SecurityAnalysisEvent", "StreamingDeltaEvent"),
)
_ENDS_THE_RUN = ("UserRejectObservation", "PauseEvent", "InterruptEvent", "ConversationErrorEvent")
# Another agent, driven through the Agent Client Protocol, reports only the kind of each tool.
_TOOL_OF_KIND = {"execute": "bash", "search": "grep", "fetch": "web_fetch"}

_SOURCES = ("user", "agent", "environment")
# The person can take these actions directly. They are not prompts.
_BY_HAND = ("run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive")
_NOT_CALLS = ("system", "null", "recall", "change_agent_state", "condensation_request")


class OpenHandsReader(Reader):
    agent = "openhands"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._work, self._feedback = Work(), Feedback()
        self._has_finished = False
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
        if self.session.subagent:
            return
        has_stopped = record.get("key") == "execution_status" and record.get("value") != "running"
        if kind in _ENDS_THE_RUN or has_stopped:
            self._work.stops()
        if kind in ("MessageEvent", "ActionEvent"):
            yield from self._feedback.release()
        if kind == "MessageEvent":
            yield from self._message(record)
        elif kind == "ActionEvent":
            self._work.stops()  # a message before the result answers a request for confirmation
            yield from thought(record.get("reasoning_content")) + said(record.get("thought"))
            args = record.get("action") or (record.get("tool_call") or {}).get("arguments")
            yield self.calls.call(record["tool_name"], args, call_id)
            self._has_finished = record["tool_name"] == "finish"
        elif kind == "ObservationEvent":
            seen = record["observation"]
            failed = seen.get("is_error") or seen.get("error") or is_failure(seen.get("exit_code"))
            output = text_of(seen.get("content", seen.get("output")))
            yield from self.calls.result(call_id, output, "error" if failed else "ok")
            if not self._has_finished:
                self._work.goes_on(self.time)
        elif kind == "ACPToolCallEvent":
            yield from self._other_agents_call(record)
        elif kind == "AgentErrorEvent":
            yield from self.calls.result(call_id, string(record.get("error")), "error")
        elif kind == "UserRejectObservation":
            yield from self._rejection(record)
        elif kind in ("PauseEvent", "InterruptEvent"):
            yield Harness("interrupt")
        elif kind == "Condensation":
            yield Harness("compaction")
        elif kind not in _BOOKKEEPING:
            self.damage.note_unknown(kind)

    def finish(self) -> Iterable[Event]:
        return self._feedback.release()

    def _message(self, event: Record) -> Iterator[Event]:
        message = event["llm_message"]
        if event["source"] == "agent":
            self._work.stops()
            yield from thought(message.get("reasoning_content")) + said(message["content"])
        elif event["source"] == "user" and event.get("sender"):  # another agent sent it
            self.session.subagent = not self.found_events
        elif event["source"] == "user" and (text := _typed(text_of(message["content"]))) is not None:
            yield self._work.message(text, self.time, unique_id(event.get("id")))

    def _rejection(self, event: Record) -> list[Event]:
        call_id, reason = event.get("tool_call_id"), string(event.get("rejection_reason"))
        if event.get("rejection_source") == "hook":
            return self.calls.result(call_id, reason, "denied")
        if not _NO_REASON.fullmatch(reason):
            self._feedback.hold(reason, unique_id(event.get("id")), self.line, self.time)
        return self.calls.refused(call_id)

    def _other_agents_call(self, event: Record) -> Iterator[Event]:
        """The event is written when the call starts, and again when it ends."""
        call_id, kind = event["tool_call_id"], string(event.get("tool_kind"))
        if call_id not in self.calls.pending:
            args = arguments(event.get("raw_input")) or {
                "command" if kind == "execute" else "title": event["title"]
            }
            yield self.calls.call(_TOOL_OF_KIND.get(kind, kind or "other"), args, call_id)
        failed = event.get("is_error") or event.get("status") == "failed"
        if failed or event.get("status") == "completed":
            edits = [_edit(block) for block in event.get("content") or [] if block.get("type") == "diff"]
            output = argument_text(event.get("raw_output") or "")
            yield from self.calls.result(call_id, output, "error" if failed else "ok", edits)


def _typed(sent: str) -> str | None:
    """The person's words, which are empty for an image alone. None if OpenHands wrote the message."""
    text = _WRAPPERS.typed(sent)
    return None if (sent.strip() and not text) or _MALFORMED_CALL.match(text) else text


def _edit(block: Record) -> Diff:
    old, new = (string(block.get(f"{side}_text", block.get(f"{side}Text"))) for side in ("old", "new"))
    return diff(string(block.get("path")), [replacement_hunk(old, new)])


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
        damage.unfinished_line = True
        return []
    if found or not records:
        damage.note(file.name, "not one whole JSON object in UTF-8")
    return records


class OpenHandsV0Reader(Reader):
    """Reads the array that OpenHands wrote before version 1."""

    agent = "openhands"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._work = Work()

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
            if (text := _typed(string(record["args"]["content"]))) is not None:
                yield self._work.message(text, self.time)
        elif record["source"] == "agent" and action not in _NOT_CALLS:
            yield from self._action(record)
        elif action not in (*_NOT_CALLS, *_BY_HAND):
            self.damage.note_unknown(action)

    def _action(self, event: Record) -> Iterator[Event]:
        action, args = event["action"], event["args"]
        self._work.stops()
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
        if kind == "user_rejected" or extras.get("agent_state", "running") != "running":
            self._work.stops()
        if kind == "user_rejected":
            return self.calls.refused(cause)
        if cause not in self.calls.pending or kind in ("null", "agent_state_changed"):
            return []
        self._work.goes_on(self.time)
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
