"""Reads files again for the text of chosen turns, because the cache holds no text."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from turnsight.errors import TranscriptError
from turnsight.masking import mask
from turnsight.readers import read_traces
from turnsight.readers.seeking import SeekableTranscript, open_seekable
from turnsight.scoring.results import Score, Text
from turnsight.trace import Event, UserTurn
from turnsight.trace.boundaries import Boundary, boundaries, turn_id

# These only estimate how many lines a turn takes, with the end of the turn before it.
_LINES_FOR_EACH_EVENT, _LINES_BEFORE = 1.5, 20
_WIDER = (1, 2, 4, 16, 64)

TurnKey = tuple[str, int]
"""A score's `id` and `turn`."""


class FoundTurn(NamedTuple):
    boundary: Boundary
    """Only its messages are reliable. It may count its `turn` and `start` from the middle of the file."""
    reply: UserTurn | None
    previous_reply: UserTurn | None
    """The reply to the turn before. It is the request, unless the person wrote twice."""


class Quotes:
    """The text of some turns, with keys masked. A turn has none if its file no longer holds it."""

    def __init__(self, scores: Iterable[Score] = ()) -> None:
        wanted: dict[str, list[Score]] = {}
        for score in scores:
            if not score.text:
                wanted.setdefault(score.source or "-", []).append(score)
        self._texts = {
            source: {key: _masked_text(turn) for key, turn in find_turns(source, rows)}
            for source, rows in wanted.items()
        }

    def of(self, score: Score) -> Text | None:
        if text := self._texts.get(score.source or "-", {}).get((score.id, score.turn)):
            # A reply that came after the scoring has no reading to go with it.
            return text if score.reply else replace(text, reply=None)
        return score.text


def can_reread(source: str) -> bool:
    """A pipe gives its content only once."""
    return source != "-" and (os.path.isfile(source) or os.path.isdir(source))  # noqa: PTH112, PTH113


def find_turns(source: str, scores: Iterable[Score]) -> Iterator[tuple[TurnKey, FoundTurn]]:
    """Each of these turns that the file still holds. Of a large file, it reads only their surroundings."""
    if not can_reread(source):
        return
    left = {(score.id, score.turn): score for score in scores}
    with suppress(TranscriptError):
        last_line = max((score.line or 0 for score in left.values()), default=0)
        if sum(map(_lines_to_read, left.values())) < last_line:
            with open_seekable(source) as file:
                for key, score in list(left.items()):
                    if file and (turn := _find_near(file, score)):
                        del left[key]
                        yield key, turn
        for trace in read_traces(source) if left else ():
            for turn in _turns(trace.events):
                if left.pop(key := (turn_id(turn.boundary, trace.session), turn.boundary.turn), None):
                    yield key, turn
                    if not left:
                        return


def _find_near(file: SeekableTranscript, score: Score) -> FoundTurn | None:
    """Read from a little before the turn, and from further back until all of it is as it was scored."""
    line, span = score.line or 0, _lines_to_read(score)
    for first_line in (max(1, line - span * factor) for factor in _WIDER):
        # The task stands in for the request of the turn in which we start.
        for turn in _turns(chain([file.task] if first_line > 1 else [], file.events_from(first_line))):
            at = turn.boundary
            has_its_start = turn.previous_reply or first_line == 1
            if has_its_start and turn_id(at, file.session) == score.id and _has_same_lines(turn, score):
                return turn
            if turn.reply and (turn.reply.line or 0) > line:
                break
    return None


def _lines_to_read(score: Score) -> int:
    return int(_LINES_FOR_EACH_EVENT * score.events) + _LINES_BEFORE


def _has_same_lines(turn: FoundTurn, score: Score) -> bool:
    at = turn.boundary
    return (
        (at.last.line, at.events) == (score.line, score.events)
        and [said.line for said in at.interjections] == [said.line for said in score.interjections]
        and (not score.reply or score.reply.line == (turn.reply and turn.reply.line))
    )


def _turns(events: Iterable[Event]) -> Iterator[FoundTurn]:
    previous_reply = None
    for at, reply in boundaries(events, window=1):
        yield FoundTurn(at, reply, previous_reply)
        previous_reply = reply


def _masked_text(turn: FoundTurn) -> Text:
    at = turn.boundary
    answer, reply = (mask(said.text) if said else None for said in (at.answer, turn.reply))
    return Text(mask(at.request.text), answer, reply, tuple(mask(said.text) for said in at.interjections))
