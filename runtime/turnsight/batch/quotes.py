"""Reads files again for the text of chosen turns, because the cache holds no text."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from turnsight.errors import TranscriptError
from turnsight.masking import mask
from turnsight.readers import read_traces
from turnsight.scoring.results import Score, Text
from turnsight.trace.boundaries import boundaries, turn_id


class Quotes:
    """The text of some turns, with keys masked. A turn has none if its file no longer holds it."""

    def __init__(self, scores: Iterable[Score] = ()) -> None:
        wanted: dict[str, set[tuple[str, int]]] = {}
        for score in scores:
            if not score.text:
                wanted.setdefault(score.source or "-", set()).add((score.id, score.turn))
        self._texts = {source: dict(_read(source, turns)) for source, turns in wanted.items()}

    def of(self, score: Score) -> Text | None:
        if text := self._texts.get(score.source or "-", {}).get((score.id, score.turn)):
            # A reply that came after the scoring has no reading to go with it.
            return text if score.reply else replace(text, reply=None)
        return score.text


def can_reread(source: str) -> bool:
    """A pipe gives its content only once."""
    return source != "-" and (os.path.isfile(source) or os.path.isdir(source))  # noqa: PTH112, PTH113


def _read(source: str, wanted: set[tuple[str, int]]) -> Iterator[tuple[tuple[str, int], Text]]:
    if not can_reread(source):
        return
    left = set(wanted)
    with suppress(TranscriptError):
        for trace in read_traces(source):
            for at, reply in boundaries(trace.events, window=1):
                if (key := (turn_id(at, trace.session), at.turn)) in left:
                    answer, replied = (mask(said.text) if said else None for said in (at.answer, reply))
                    interjections = tuple(mask(said.text) for said in at.interjections)
                    yield key, Text(mask(at.request.text), answer, replied, interjections)
                    left.remove(key)
                    if not left:
                        return
