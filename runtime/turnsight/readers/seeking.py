"""Reads a file of JSON lines from its middle. Only a reader with `resumes` can do this."""

import os
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from turnsight.errors import TranscriptError
from turnsight.readers.base import Reader, ReaderState, Seen
from turnsight.readers.records import Content, Records
from turnsight.readers.registry import open_reader
from turnsight.readers.streams import MIB, STANDARD_INPUT
from turnsight.readers.warnings import Damage, errors_naming
from turnsight.trace import Event, Trace

MIN_BYTES = MIB
"""A smaller file is quick to read in full."""
_BLOCK = 1 << 18
_NEWLINE = ord("\n")


class Extent(NamedTuple):
    """The first `size` bytes of a file."""

    size: int = 0
    crc: int = 0


class Bookmark(NamedTuple):
    """The place after a record, and what the reader knew there. It holds no text."""

    line: int
    state: ReaderState
    agent_model: str | None
    damage: Damage
    seen: int
    """How many hashes the reader's `Seen` had."""


class Lines:
    """One quick pass over a file's bytes. It gives their checksum, and finds any line afterwards."""

    def __init__(self, file: IO[bytes], earlier: Extent | None = None) -> None:
        self._lines_before = [0]  # for each block
        self.starts_with_earlier = False
        """Whether the file still starts with the bytes of `earlier`."""
        size = crc = 0
        file.seek(0)
        while block := file.read(_BLOCK):
            if earlier and size < earlier.size <= size + len(block):
                self.starts_with_earlier = zlib.crc32(block[: earlier.size - size], crc) == earlier.crc
            size, crc = size + len(block), zlib.crc32(block, crc)
            newlines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == _NEWLINE))
            self._lines_before.append(self._lines_before[-1] + newlines)
            if len(block) < _BLOCK:  # the file may grow now, and blocks must have one size
                break
        self.extent = Extent(size, crc)
        self.complete = self._lines_before[-1]
        """How many lines had their newline."""

    def seek(self, file: IO[bytes], line: int) -> None:
        """Move the file to the start of a line. The first is 1."""
        block = max(0, bisect_left(self._lines_before, line - 1) - 1)
        file.seek(block * _BLOCK)
        for _ in range(line - 1 - self._lines_before[block]):
            file.readline()


# A report quotes from a file that was just scored, and does so several times. One pass serves them all.
_latest_lines: dict[str, tuple[tuple[int, int], Lines]] = {}


class SeekableTranscript:
    """An open transcript of one conversation. `open_seekable` makes it."""

    def __init__(self, source: str, file: IO[bytes], opening: Reader, task: Event) -> None:
        self.source, self.task = source, task
        self.session = opening.session
        """The session as it was at the task, which is the first event."""
        self._file, self._format = file, type(opening)
        stat = os.fstat(file.fileno())
        self._version = stat.st_size, stat.st_mtime_ns
        self.reader = self._new_reader()

    def index(self, earlier: Extent | None = None) -> Lines:
        """Pass over the file now. It never trusts a pass that was made before."""
        with errors_naming(self.source):
            lines = Lines(self._file, earlier)
        _latest_lines[self.source] = self._version, lines
        return lines

    def bookmark(self) -> Bookmark | None:
        """Call this between two records. It is None while the reader holds an event back."""
        reader = self.reader
        if reader.held or not reader.line or (state := reader.state()) is None:
            return None
        seen = len(reader.seen.hashes)
        return Bookmark(reader.line, state, reader.session.model, replace(reader.damage), seen)

    def go_to(self, bookmark: Bookmark, hashes: bytes, lines: Lines) -> bool:
        """Make `trace` start after `bookmark`. If this returns False, it starts at the first line."""
        reader = self._new_reader()
        reader.session = replace(self.session, model=bookmark.agent_model)
        reader.recall(self._records_at(bookmark.state.lines, lines))
        reader.restore(bookmark.state)
        if reader.state() != bookmark.state:
            return False
        reader.line, reader.damage, reader.seen = bookmark.line, replace(bookmark.damage), Seen(hashes)
        self.reader = reader
        return True

    def trace(self, lines: Lines, after_each_record: Callable[[], None]) -> Trace:
        """The callback runs once the caller has taken all the events that a record gave."""
        first_line = (self.reader.line or 0) + 1

        def records() -> Records:
            for record in self._records_from(first_line, lines, self.reader.damage):
                yield record
                after_each_record()

        if first_line == 1:
            return next(self.reader.traces(records()))
        return Trace(self.reader.later_events(records()), self.reader.session, self.source)

    def events_from(self, line: int) -> Iterator[Event]:
        """The events from any line on. The first may be wrong, because earlier records are not known."""
        reader = self._new_reader()
        reader.session = replace(self.session)
        version, lines = _latest_lines.get(self.source, (None, None))
        if not lines or version != self._version:
            lines = self.index()
        return reader.later_events(self._records_from(line, lines, reader.damage))

    def _new_reader(self) -> Reader:
        return self._format(self.source, Damage())

    def _records_from(self, line: int, lines: Lines, damage: Damage) -> Records:
        lines.seek(self._file, line)
        yield from Content(self._file, damage, line).json_lines()

    def _records_at(self, numbers: tuple[int, ...], lines: Lines) -> Records:
        for line in numbers:
            yield from islice(self._records_from(line, lines, Damage()), 1)


@contextmanager
def open_seekable(source: str) -> Iterator[SeekableTranscript | None]:
    """Gives None for a small file, for one that cannot be read, and for any other format or encoding."""
    with ExitStack() as stack:
        transcript = None
        with suppress(TranscriptError), errors_naming(source):
            transcript = _open(source, stack)
        yield transcript


def _open(source: str, stack: ExitStack) -> SeekableTranscript | None:
    path = Path(source)
    if source == STANDARD_INPUT or not path.is_file() or path.stat().st_size < MIN_BYTES:
        return None
    file = stack.enter_context(path.open("rb", buffering=_BLOCK))
    if file.read(2) != b'{"':  # this excludes compression, UTF-16 and a byte order mark
        return None
    file.seek(0)
    if Content(file, Damage()).is_document:
        return None
    reader, records = open_reader(source, Damage(), stack)
    task = next(iter(next(reader.traces(records)).events), None) if reader.resumes else None
    return SeekableTranscript(source, file, reader, task) if task and reader.session.id else None
