"""Reads pi's sessions in the order of the file, so an abandoned branch keeps its turns."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from turnsight.readers.base import Reader
from turnsight.readers.calls import typed_answers
from turnsight.readers.fields import Record, said, string, string_or_none, text_of, thought, unique_id
from turnsight.readers.files import Home, configured_path
from turnsight.readers.mid_turn import Work
from turnsight.readers.records import parse_json
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness

_WRAPPERS = Wrappers()
# pi puts these around the typed words: the files named on its command line, a skill, and notes on images.
_FILES = re.compile(r'(?:<file name="[^"\n]++">(?>.*?</file>)\s*+)++', re.DOTALL)
_SKILL = re.compile(r'<skill name="([^"\n]++)" location="[^"\n]++">(?>.*?\n</skill>)\s*+', re.DOTALL)
_IMAGE_NOTE = re.compile(r"^\[Image(?: converted from| omitted:|: original) .*+$", re.MULTILINE)
_PASTED_IMAGES = re.compile(r"(?:\S{0,300}pi-clipboard-[\w-]++\.\w++\s*+)++")

_BOOKKEEPING = (
    *("model_change", "thinking_level_change", "session_info", "label", "usage", "context_edit"),
    *("branch_summary", "custom", "custom_message"),
)
_OTHER_ROLES = ("bashExecution", "custom", "hookMessage", "branchSummary", "compactionSummary", "system")

# pi has no permissions or questions of its own. These are the words of the extensions that it ships.
_REJECTED = ("Blocked by user", "User cancelled the selection", "User cancelled the questionnaire")
_BLOCKED = ("Tool execution was blocked", "Dangerous command blocked", "Plan mode: command blocked")
_QUESTION_TOOLS = ("question", "questionnaire")
_TYPED_ANSWER = re.compile(r"^(?:User|.{1,100}?: user) wrote: (.*+)", re.MULTILINE)


class PiReader(Reader):
    agent = "pi"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._work = Work()
        self._last_id: object = None

    @staticmethod
    def home() -> Home:
        folder = configured_path("PI_CODING_AGENT_DIR", "~/.pi/agent")
        chosen = configured_path("PI_CODING_AGENT_SESSION_DIR", _session_folder_in(folder / "settings.json"))
        elsewhere = (Home(chosen, ("*.jsonl",)),) if chosen.parts else ()
        return Home(folder / "sessions", ("*/*.jsonl",), elsewhere)

    @staticmethod
    def recognises(record: Record) -> bool:
        kind, message = record.get("type"), record.get("message")
        is_message = kind == "message" and isinstance(message, dict) and "role" in message
        # Factory Droid's records look the same, but its messages have none of these keys.
        is_message = is_message and not {"timestamp", "stopReason", "toolCallId"}.isdisjoint(
            record["message"]
        )
        return is_message or (kind == "session" and "cwd" in record)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if kind == "session" or record.get("parentId", self._last_id) != self._last_id:
            self._work.stops()  # the person went to another branch
        self._last_id = record.get("id")
        if kind == "message":
            yield from self._message(record["message"], unique_id(record.get("id")))
        elif kind == "compaction":
            yield Harness("compaction")
        elif kind == "session":
            yield from self.set_session_id(record.get("id"))
            self.session.project = string_or_none(record.get("cwd"))
            self.session.started_at = self.time
        elif kind not in _BOOKKEEPING:
            self.damage.note_unknown(kind)

    def _message(self, message: Record, entry_id: str | None) -> Iterator[Event]:
        role = message.get("role")
        if role == "user":
            sent = text_of(message["content"]).strip()
            if _WRAPPERS.typed(sent) or not sent:
                # An entry's id has only eight digits, too few to tell it from those of other sessions.
                key = f"{entry_id}@{self.time}" if entry_id else None
                yield self._work.message(_typed(sent), self.time, key)
        elif role == "assistant":
            self._work.stops()
            self.session.model = string_or_none(message.get("model")) or self.session.model
            yield from self.each(message["content"], self._block, "block")
            if message.get("stopReason") == "aborted":
                yield Harness("interrupt")
        elif role == "toolResult":
            self._work.goes_on(self.time)
            yield from self._result(message)
        elif role not in _OTHER_ROLES:
            self.damage.note_unknown(role)

    def _block(self, block: Record) -> list[Event]:
        if block.get("type") == "toolCall":
            return [self.calls.call(block["name"], block.get("arguments"), block.get("id"))]
        return thought(block.get("thinking")) + said(block.get("text"))

    def _result(self, message: Record) -> list[Event]:
        call_id, output = message.get("toolCallId"), text_of(message.get("content"))
        is_question, failed = message.get("toolName") in _QUESTION_TOOLS, message.get("isError")
        if (failed or is_question) and output in _REJECTED:
            return self.calls.refused(call_id)
        if failed:
            return self.calls.result(call_id, output, "denied" if output.startswith(_BLOCKED) else "error")
        answers = _TYPED_ANSWER.findall(output) if is_question else []
        return self.calls.result(call_id, output, "ok") + typed_answers(answers)


def _typed(text: str) -> str:
    if files := _FILES.match(text):
        text = text[files.end() :]
    if skill := _SKILL.match(text):
        text = f"/skill:{skill[1]} {text[skill.end() :]}"
    text = _WRAPPERS.typed(_IMAGE_NOTE.sub("", text))
    return "" if _PASTED_IMAGES.fullmatch(text) else text


def _session_folder_in(settings: Path) -> str:
    """The setting `sessionDir`. A relative one is below each project, so it cannot be found from here."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        folder = string(parse_json(settings.read_bytes()).get("sessionDir"))
        if configured_path(None, folder).is_absolute():
            return folder
    return ""
