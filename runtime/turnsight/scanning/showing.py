"""`show`: finds one turn by its id or its place, with the turns around it and what the agent did."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from turnsight.batch.pipeline import InputFile, Paths, cached_results, discover, list_files, score_files
from turnsight.batch.quotes import Quotes, can_reread
from turnsight.batch.repeats import without_repeats
from turnsight.errors import InputError, TranscriptError
from turnsight.masking import mask
from turnsight.readers import read_traces
from turnsight.scanning.resume import resume_command
from turnsight.scanning.selection import SelectionError
from turnsight.scoring.model import Model
from turnsight.scoring.results import FileResult, Score
from turnsight.trace import ToolCall
from turnsight.trace.boundaries import boundaries, turn_id

_ID = re.compile("[0-9a-f]{4,16}")
_PLACE = re.compile(r"(?s)(?P<source>.+):(?P<line>[0-9]{1,12})")
_EVENTS_KEPT = 5000


@dataclass(frozen=True, slots=True)
class ShownTurn:
    """One turn in its context. Every score has its text, with keys masked."""

    score: Score
    before: tuple[Score, ...]
    after: tuple[Score, ...]
    turns: int
    """How many turns its transcript has."""
    calls: tuple[str, ...]
    """Each tool that the agent called in the turn, with its command or its path."""

    def to_json(self) -> dict[str, Any]:
        return {
            "type": "turn",
            **self.score.to_json(),
            "calls": list(self.calls),
            "resume": resume_command(self.score),
            "before": [score.to_json() for score in self.before],
            "after": [score.to_json() for score in self.after],
        }


def find_turn(name: str, paths: Paths | None, model: Model, *, context: int, cache: bool) -> ShownTurn:
    """`name` is an id, the start of one, or `FILE:LINE`. Only the files that hold the turn are scored."""
    if place := _PLACE.fullmatch(name):
        score, scores = _at_line(place["source"], int(place["line"]), model, cache)
    elif _ID.fullmatch(prefix := name.strip().lower()):
        score, scores = _with_id(prefix, paths, model, cache)
    else:
        raise SelectionError(f"{name!r} is neither a turn's id (4 to 16 hex digits) nor FILE:LINE")

    transcript = _transcript_of(score, scores)
    index = score.turn - transcript[0].turn
    near = transcript[max(index - context, 0) : index + context + 1]
    quotes = Quotes(near)
    near = [replace(other, text=quotes.of(other)) for other in near]
    at = min(index, context)
    return ShownTurn(near[at], tuple(near[:at]), tuple(near[at + 1 :]), transcript[-1].turn, _calls(score))


def _with_id(prefix: str, paths: Paths | None, model: Model, cache: bool) -> tuple[Score, Sequence[Score]]:
    listed = list_files(discover() if paths is None else paths)
    files = [file for file in listed if not file.result]
    for file in files:
        if file.named:
            _require_file(file.source)
    cached = cached_results(model, [file.source for file in files]) if cache else {}
    holders = [
        file for file in files if any(name.startswith(prefix) for name in _ids(file, cached.get(file.source)))
    ]
    results = {result.source: result.scores for result in score_files(model, holders, cache=cache)}
    turns = without_repeats(score for scores in results.values() for score in scores)
    matches = {turn.score.id: turn.score for turn in reversed(turns) if turn.score.id.startswith(prefix)}
    if not matches:
        hint = "; if you scanned other files, name them after the id" * (paths is None)
        raise InputError(f"no turn has the id {prefix} in {len(files):,} file{'s' * (len(files) != 1)}{hint}")
    if len(matches) > 1:
        raise InputError(f"several ids start with {prefix}: {', '.join(sorted(matches)[:5])}")
    (score,) = matches.values()
    return score, results[score.source or ""]


def _ids(file: InputFile, cached: FileResult | None) -> Iterator[str]:
    if cached:
        yield from (score.id for score in cached.scores)
        return
    with suppress(TranscriptError):
        for trace in read_traces(file.source):
            yield from (turn_id(at, trace.session) for at, _ in boundaries(trace.events, window=1))


def _at_line(source: str, line: int, model: Model, cache: bool) -> tuple[Score, Sequence[Score]]:
    """The turn that holds this line. A turn starts at the person's request."""
    _require_file(source)
    (result,) = score_files(model, [InputFile(source, named=True)], cache=cache)
    if result.error:
        raise InputError(result.error)
    for score in result.scores:
        next_request = score.reply.line if score.reply else None
        if (score.line and line <= score.line) or (next_request and line < next_request):
            return score, result.scores
    if result.scores and (last := result.scores[-1]).reply and last.reply.line == line:
        return last, result.scores
    raise InputError(f"{source}: no turn holds line {line}")


def _require_file(source: str) -> None:
    if not can_reread(source):
        raise InputError(f"{source}: no such file (a pipe does not work here, because it is read twice)")


def _transcript_of(score: Score, scores: Sequence[Score]) -> Sequence[Score]:
    """A file may hold several transcripts. In each, the turns are numbered from 1."""
    start = end = next(index for index, other in enumerate(scores) if other is score)
    while start and scores[start - 1].turn == scores[start].turn - 1:
        start -= 1
    while end + 1 < len(scores) and scores[end + 1].turn == scores[end].turn + 1:
        end += 1
    return scores[start : end + 1]


def _calls(score: Score) -> tuple[str, ...]:
    with suppress(TranscriptError):
        for trace in read_traces(score.source or ""):
            for at, _ in boundaries(trace.events, _EVENTS_KEPT):
                if (at.turn, turn_id(at, trace.session)) == (score.turn, score.id):
                    calls = (event for event in at.window[-at.events :] if isinstance(event, ToolCall))
                    return tuple(
                        mask(f"{call.tool} {call.command or call.path or ''}").strip() for call in calls
                    )
    return ()
