"""Removes repeated turns: a resumed or forked transcript holds copies of earlier ones."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import NamedTuple

from turnsight.scoring.results import Score

_YEARS = range(1971, 3000)  # any other year comes from a wrong clock, and some systems cannot convert it


@dataclass(frozen=True, slots=True)
class Turn:
    """A turn that is counted once, however many transcripts hold it."""

    score: Score
    conversation: str
    """An id that is the same for all transcripts that share history. Their turns are not independent."""
    request_reading: float | None
    """The reading of the request, which was the reply to the turn before."""


class _Copy(NamedTuple):
    score: Score
    transcript: int
    length: int
    before: Score | None
    after: Score | None


def without_repeats(scores: Iterable[Score]) -> list[Turn]:
    """One turn for each id, whatever the order of the files.

    A copy with a reply is preferred, and then the fullest. Where forks reply differently, the earliest
    reply counts, as after a rewind in one file: to take the highest reading would inflate the rate.
    """
    transcripts = _transcripts(scores)
    copies: dict[tuple[str, int], list[_Copy]] = {}
    ended: dict[str, float] = {}
    originals = _originals(row for rows in transcripts for row in rows)
    for number, rows in enumerate(transcripts):
        for key, copy in _copies(number, rows, originals):
            copies.setdefault(key, []).append(copy)
            ended[copy.score.id] = min(ended.get(copy.score.id, inf), _end(copy.score))

    def preference(copy: _Copy) -> tuple[float, ...]:
        # A reply has no time of its own, but the turn that it asked for has.
        replied = ended[copy.after.id] if copy.after else inf
        return copy.score.reply is None, -copy.score.events, replied, _end(copy.score), -copy.length

    conversations = [transcripts[origin][0].id for origin in _origins(len(transcripts), copies.values())]
    chosen = (min(same, key=preference) for same in copies.values())
    return [
        Turn(copy.score, conversations[copy.transcript], reading(copy.before) if copy.before else None)
        for copy in chosen
    ]


def reading(score: Score) -> float | None:
    return score.reply.p_correction if score.reply else None


def timestamp(score: Score) -> float | None:
    """When the turn ended, in seconds since 1970. A time without a zone is a local one."""
    with suppress(ValueError, OverflowError, OSError):
        if (moment := datetime.fromisoformat(score.time or "")).year in _YEARS:
            return moment.timestamp()
    return None


def _end(score: Score) -> float:
    return timestamp(score) or inf


def _transcripts(scores: Iterable[Score]) -> list[list[Score]]:
    """Splits the scores by transcript, since a file may hold several. Sorting by name breaks later ties."""
    transcripts: list[list[Score]] = []
    for score in scores:
        last = transcripts[-1][-1] if transcripts else None
        if last is None or last.source != score.source or last.turn >= score.turn:
            transcripts.append([])
        transcripts[-1].append(score)
    return sorted(transcripts, key=lambda rows: rows[0].source or "")


def _originals(scores: Iterable[Score]) -> dict[str, str]:
    """The id of the turn that each turn copies, where a fork of an OpenCode session was exported by itself.

    Such a fork has new ids, but its history keeps its times to the millisecond and gets the same forecasts.
    """
    first: dict[object, Score] = {}
    originals: dict[str, str] = {}
    for score in scores:
        if score.agent == "opencode" and score.time:
            original = first.setdefault((score.time, score.turn, round(score.p_correction, 3)), score)
            if original.source != score.source and original.id != score.id:
                originals[score.id] = originals.get(original.id, original.id)
    return originals


def _copies(
    number: int, rows: list[Score], originals: dict[str, str]
) -> Iterator[tuple[tuple[str, int], _Copy]]:
    """Where times are coarse, two turns of one transcript may share an id. They are still two."""
    seen: dict[str, int] = {}
    for before, score, after in zip([None, *rows[:-1]], rows, [*rows[1:], None], strict=True):
        seen[score.id] = seen.get(score.id, 0) + 1
        yield (
            (originals.get(score.id, score.id), seen[score.id]),
            _Copy(score, number, len(rows), before, after),
        )


def _origins(count: int, repeats: Iterable[list[_Copy]]) -> list[int]:
    """Union-find: transcripts that share a turn get the same representative."""
    parent = list(range(count))

    def origin(number: int) -> int:
        while parent[number] != number:
            parent[number] = parent[parent[number]]
            number = parent[number]
        return number

    for first, *others in repeats:
        for other in others:
            parent[origin(other.transcript)] = origin(first.transcript)
    return [origin(number) for number in range(count)]
