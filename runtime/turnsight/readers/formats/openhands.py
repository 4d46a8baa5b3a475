"""OpenHands from version 1: a folder with one event in each file, or the same events in one file."""

from collections.abc import Iterator
from pathlib import Path

from turnsight.errors import UnknownFormatError, first_line
from turnsight.readers.base import Reader
from turnsight.readers.calls import Calls
from turnsight.readers.damage import Damage, Unreadable
from turnsight.readers.fields import Record, identity, is_failure, string, text_of
from turnsight.readers.files import event_files
from turnsight.readers.opening import open_transcript
from turnsight.readers.records import Content, Records
from turnsight.readers.speech import said, thought
from turnsight.trace import Event, Harness, UserTurn

# A critic's follow-up, and the answers to a malformed call, have the user as their source.
_MACHINE_PREFIXES = (
    "The task appears incomplete (iteration",
    "Error validating ",
    "Your last response did not include a function call",
)
_BOOKKEEPING = (
    *("SystemPromptEvent", "ConversationStateUpdateEvent", "ConversationErrorEvent", "TokenEvent"),
    *("CondensationRequest", "CondensationSummaryEvent", "HookExecutionEvent", "LLMCompletionLogEvent"),
)


class OpenHandsReader(Reader):
    agent = "openhands"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._calls = Calls()
        if source and (folder := Path(source).absolute()).is_dir():
            self.session.id = (folder.parent if folder.name == "events" else folder).name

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
            yield self._calls.call(record["tool_name"], args, call_id)
        elif kind == "ObservationEvent":
            seen = record["observation"]
            failed = seen.get("is_error") or seen.get("error") or is_failure(seen.get("exit_code"))
            output = text_of(seen.get("content", seen.get("output")))
            yield from self._calls.result(call_id, output, "error" if failed else "ok")
        elif kind == "AgentErrorEvent":
            yield from self._calls.result(call_id, string(record.get("error")), "error")
        elif kind == "UserRejectObservation" and record.get("rejection_source") == "hook":
            yield from self._calls.result(call_id, string(record.get("rejection_reason")), "denied")
        elif kind == "UserRejectObservation":
            yield from self._calls.refused(call_id)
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
            yield UserTurn(text, key=identity(event.get("id")))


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
    if is_last and not records:  # still being written, which is no damage
        return []
    if found or not records:
        damage.note(file.name, "not one whole JSON object in UTF-8")
    return records
