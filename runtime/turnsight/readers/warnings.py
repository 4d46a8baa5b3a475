"""What can go wrong with a file. Programs decide by a warning's code, and only reports use its sentence."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum

from turnsight.errors import TranscriptError, first_line

_TYPES_TO_NAME = 3
_NAME_CHARS = 40


class WarningCode(StrEnum):
    NO_TURN_READ = "no_turn_read"
    """Records were skipped and no event is left. The detail is the agent whose format the file has."""
    HISTORY_ELSEWHERE = "history_elsewhere"
    """Part of the conversation is kept in a place that was not read. The detail says where."""
    DAMAGED_RECORDS = "damaged_records"
    """The detail is the place of the first damaged record, and what is wrong with it."""
    UNKNOWN_TYPES = "unknown_types"
    """The detail names the first few unknown types."""
    BREAKS_OFF = "breaks_off"
    """A JSON document or a compressed stream stops before its end. `DAMAGED_RECORDS` counts it too."""
    UNFINISHED_LINE = "unfinished_line"
    """The last line is only part of a record. This is normal while the agent is still writing."""
    UNKNOWN_STORE = "unknown_store"
    """The file is an SQLite database whose tables or columns no reader knows."""
    NO_BOUNDARY = "no_boundary"
    """Scoring found no request that the agent acted on."""
    SUBAGENT = "subagent"
    """Scoring found no boundary, because the prompts come from another agent."""


_SENTENCES = {
    WarningCode.NO_TURN_READ: "no turn could be read, though it looks like {detail}'s format",
    WarningCode.HISTORY_ELSEWHERE: "{detail}",
    WarningCode.DAMAGED_RECORDS: "skipped or mended {count:,} damaged {records}{the_first} at {detail}",
    WarningCode.UNKNOWN_TYPES: "skipped {count:,} {records} of unknown type ({detail})",
    WarningCode.BREAKS_OFF: "it breaks off, so its end is lost",
    WarningCode.UNFINISHED_LINE: "its last line is unfinished",
    WarningCode.UNKNOWN_STORE: "skipped, because this release of turnsight cannot read the store's layout",
    WarningCode.NO_BOUNDARY: "no boundary: it holds no person's request that the agent acted on",
    WarningCode.SUBAGENT: "no boundary: it is a subagent's, whose prompts come from another agent",
}
_SKIPPED = (
    WarningCode.UNKNOWN_STORE,
    WarningCode.HISTORY_ELSEWHERE,
    WarningCode.DAMAGED_RECORDS,
    WarningCode.UNKNOWN_TYPES,
)


@dataclass(frozen=True, slots=True)
class FileWarning:
    """One thing to know about a file. msgspec encodes it to JSON and decodes it again."""

    code: WarningCode
    count: int = 0
    """How many records it is about, for the codes that count records."""
    detail: str = ""

    def sentence(self) -> str:
        """The warning in English, without the file's path."""
        records, the_first = ("records", ", the first") if self.count > 1 else ("record", "")
        return _SENTENCES[self.code].format(
            count=self.count, detail=self.detail, records=records, the_first=the_first
        )


def describe_skipped(warnings: Iterable[FileWarning]) -> str:
    """One line that says what a reader skipped, without the path. It is empty if nothing was skipped."""
    sentences = {warning.code: warning.sentence() for warning in warnings}
    skipped = "; ".join(sentences[code] for code in _SKIPPED if code in sentences)
    alarm = sentences.get(WarningCode.NO_TURN_READ)
    return f"{alarm}: {skipped}" if alarm else skipped


@dataclass(slots=True)
class Damage:
    """Counts the records of one file that were skipped or mended, while the file is read."""

    damaged: int = 0
    unknown: int = 0
    first: str = ""
    elsewhere: str = ""
    """A sentence about a part of the conversation that is kept in a place that was not read."""
    breaks_off: bool = False
    unfinished_line: bool = False
    types: tuple[str, ...] = ()
    """The first few unknown types."""

    def note(self, place: int | str | None, cause: str) -> None:
        """Count a damaged record. `place` is a line number, or a phrase for a format without lines."""
        self.damaged += 1
        if not self.first:
            self.first = f"{f'line {place}' if isinstance(place, int) else place or 'its start'} ({cause})"

    def note_unknown(self, kind: object) -> None:
        self.unknown += 1
        name = repr(kind[:_NAME_CHARS]) if isinstance(kind, str) else "none"
        if len(self.types) < _TYPES_TO_NAME and name not in self.types:
            self.types += (name,)

    def note_break(self, place: int | str, cause: str) -> None:
        self.breaks_off = True
        self.note(place, cause)

    def warnings(self) -> list[FileWarning]:
        candidates = (
            (self.elsewhere, FileWarning(WarningCode.HISTORY_ELSEWHERE, detail=self.elsewhere)),
            (self.damaged, FileWarning(WarningCode.DAMAGED_RECORDS, self.damaged, self.first)),
            (self.unknown, FileWarning(WarningCode.UNKNOWN_TYPES, self.unknown, ", ".join(self.types))),
            (self.breaks_off, FileWarning(WarningCode.BREAKS_OFF)),
            (self.unfinished_line, FileWarning(WarningCode.UNFINISHED_LINE)),
        )
        return [warning for applies, warning in candidates if applies]

    def __bool__(self) -> bool:
        return bool(self.damaged or self.unknown or self.elsewhere)


class Unreadable(Exception):
    """The whole file cannot be read. `errors_naming` adds the file's name to the message."""


@contextmanager
def errors_naming(source: str) -> Iterator[None]:
    """Turn any error that stops the reading into a `TranscriptError` that names the file."""
    try:
        yield
    except (Unreadable, OSError) as error:
        raise TranscriptError(f"{source}: {first_line(error)}") from error
    except MemoryError as error:
        raise TranscriptError(f"{source}: not enough memory to read it") from error
