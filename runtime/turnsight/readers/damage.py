"""What goes wrong with a file: in part, which is counted, or as a whole, which is an error."""

from collections.abc import Iterator
from contextlib import contextmanager

from turnsight.errors import TranscriptError, first_line
from turnsight.readers.limits import MIB
from turnsight.readers.warnings import FileWarning, WarningCode

_TYPES_TO_NAME = 3
_NAME_CHARS = 40


class Damage:
    """The records of one file that were skipped or mended."""

    def __init__(self) -> None:
        self.damaged = 0
        self.unknown = 0
        self.first = ""
        self.elsewhere = ""
        """What part of the conversation is kept in a place that was not read."""
        self.breaks_off = self.unfinished_line = False
        self._types: list[str] = []

    def note(self, place: int | str | None, cause: str) -> None:
        """`place` is a line's number, or says where in a format that has no lines."""
        self.damaged += 1
        if not self.first:
            self.first = f"{f'line {place}' if isinstance(place, int) else place or 'its start'} ({cause})"

    def note_unknown(self, kind: object) -> None:
        self.unknown += 1
        name = repr(kind[:_NAME_CHARS]) if isinstance(kind, str) else "none"
        if len(self._types) < _TYPES_TO_NAME and name not in self._types:
            self._types.append(name)

    def note_break(self, place: int | str, cause: str) -> None:
        self.breaks_off = True
        self.note(place, cause)

    def warnings(self) -> list[FileWarning]:
        candidates = (
            (self.elsewhere, FileWarning(WarningCode.HISTORY_ELSEWHERE, detail=self.elsewhere)),
            (self.damaged, FileWarning(WarningCode.DAMAGED_RECORDS, self.damaged, self.first)),
            (self.unknown, FileWarning(WarningCode.UNKNOWN_TYPES, self.unknown, ", ".join(self._types))),
            (self.breaks_off, FileWarning(WarningCode.BREAKS_OFF)),
            (self.unfinished_line, FileWarning(WarningCode.UNFINISHED_LINE)),
        )
        return [warning for applies, warning in candidates if applies]

    def __bool__(self) -> bool:
        return bool(self.damaged or self.unknown or self.elsewhere)


class Unreadable(Exception):
    """Why a file cannot be read, from code that does not know the file's name."""


def too_large(what: str, limit: int) -> Unreadable:
    return Unreadable(f"{what} is over the limit of {limit // MIB:,} MiB")


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Turns whatever stops the reading into one line that names the file."""
    try:
        yield
    except (Unreadable, OSError) as error:
        raise TranscriptError(f"{source}: {first_line(error)}") from error
    except MemoryError as error:
        raise TranscriptError(f"{source}: not enough memory to read it") from error
