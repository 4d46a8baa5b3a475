"""Scores a large transcript that has grown, without reading its earlier turns again.

A checkpoint in the cache names a place a few turns before the end. The next run checks that the file still
starts with the bytes that it had, and reads on from that place. Those few turns give back the text that a
forecast needs, which the cache must not hold. In any doubt, the file is read from its start.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from turnsight.batch.cache import Cache
from turnsight.batch.folding import with_current_repository
from turnsight.errors import TranscriptError
from turnsight.readers import describe_skipped
from turnsight.readers.seeking import Bookmark, Extent, SeekableTranscript, open_seekable
from turnsight.scoring.forecaster import Position
from turnsight.scoring.model import Model
from turnsight.scoring.results import ROW_VERSION, FileResult, Score

_VERSION = 1
"""Raise this when the stored form of a checkpoint changes. Other versions are then misses."""
_PLACES_TO_KEEP = 1000

_Kept = TypeVar("_Kept")


class _Place(NamedTuple):
    bookmark: Bookmark
    position: Position


class _Checkpoint(Struct, Generic[_Kept]):
    extent: Extent
    start: _Place
    hashes: bytes
    """The ids of the records before `start`, to know a record that is written again."""
    first_turn: int
    """The first turn that can be scored from `start`."""
    kept: _Kept


class Resumable(Generic[_Kept]):
    """One reading of a file: take all of `trace` through `cursor`, and then call `save`."""

    def __init__(self, model: Model, file: SeekableTranscript, cache: Cache, form: type[_Kept]) -> None:
        self._file, self._cache = file, cache
        self._key = cache.named_key(f"checkpoint {os.path.realpath(file.source)}", _VERSION, ROW_VERSION)
        self._places: deque[_Place] = deque(maxlen=_PLACES_TO_KEEP)
        self.cursor = model.forecaster.new_cursor()
        self.first_turn = 1
        """The first turn that the cursor will give."""
        self.kept: _Kept | None = None
        """What an earlier run saved about the turns before `first_turn`."""

        saved = cache.load(self._key, _Checkpoint[form])  # type: ignore[valid-type]
        # The checksum comes before the reading, so a change in between makes the next run start again.
        self._lines = lines = file.index(saved.extent if saved else None)
        if saved and lines.starts_with_earlier and file.go_to(saved.start.bookmark, saved.hashes, lines):
            self.cursor.skip_to(saved.start.position, file.task, saved.first_turn)
            self.first_turn, self.kept = saved.first_turn, saved.kept
            self._places.append(saved.start)
        self.trace = file.trace(lines, self._note_place)

    def result(self, scores: tuple[Score, ...]) -> FileResult:
        source, coded = self._file.source, self._file.reader.damage.warnings()
        warnings = (f"{source}: {skipped}",) if (skipped := describe_skipped(coded)) else ()
        return FileResult(source, scores, warnings, coded_warnings=tuple(coded))

    def save(self, keep: Callable[[int], _Kept]) -> None:
        """`keep` gives what the next run needs to know about the turns before the given one."""
        for start in reversed(self._places):
            # All turns before that of the last place have their reply, so no later record can change them.
            last = self._places[-1].position
            if self.cursor.recovers(start.position, last):
                hashes = self._file.reader.seen.hashes[: start.bookmark.seen].tobytes()
                checkpoint = _Checkpoint(self._lines.extent, start, hashes, last.turn, keep(last.turn))
                self._cache.store(self._key, checkpoint)
                return

    def _note_place(self) -> None:
        """Keep the first place in each turn from which the reader could go on."""
        position = self.cursor.position()
        if not position or (self._places and self._places[-1].position.turn == position.turn):
            return
        if (bookmark := self._file.bookmark()) and bookmark.line <= self._lines.complete:
            self._places.append(_Place(bookmark, position))


@contextmanager
def resumable(
    model: Model, source: str, cache_settings: str, form: type[_Kept]
) -> Iterator[Resumable[_Kept] | None]:
    """Gives None for a file that is small or cannot be resumed. `form` is the type of what is kept."""
    with open_seekable(source) as file, Cache(cache_settings if file else None) as cache:
        yield Resumable(model, file, cache, form) if file else None


def score_resuming(model: Model, source: str, cache_settings: str, *, last: bool) -> FileResult | None:
    """What `Model.score_file` gives, or None if the file cannot be resumed, has no row or has an error."""
    with suppress(TranscriptError), resumable(model, source, cache_settings, tuple[Score, ...]) as file:
        if not file:
            return None
        earlier = tuple(replace(row, source=source) for row in file.kept or ())
        new = tuple(model.forecaster.score_trace(file.trace, last=last, text=False, cursor=file.cursor))
        if new:
            file.save(lambda turn: () if last else _rows_before(turn, file.kept or (), new))
            return with_current_repository(file.result(earlier + new))
    return None


def _rows_before(turn: int, kept: tuple[Score, ...], new: tuple[Score, ...]) -> tuple[Score, ...]:
    return (*kept, *(replace(row, source=None) for row in new if row.turn < turn))
