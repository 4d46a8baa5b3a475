"""From the files that a job has to the final boundary of each conversation in them."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from turnsight.errors import TranscriptError, UnknownFormatError
from turnsight.readers import find_files, read_traces
from turnsight.readers.records import parse_json
from turnsight.scoring.model import Model
from turnsight.scoring.results import FileResult, Score
from turnsight.trace import Event, UserTurn


@dataclass(frozen=True, slots=True)
class FinalScorer:
    """It uses no cache, so that a verdict rests on the files alone and nothing is written."""

    model: Model
    prompt: str | None = None
    text: bool = False

    def score_paths(self, paths: Iterable[str]) -> Iterator[FileResult]:
        """A file that only happens to lie in a folder has no error, and `is_transcript` is false."""
        errors: list[str] = []
        expected: dict[str, bool] = {}
        for found in find_files(paths, errors.append):
            expected[found.source] = found.expected or expected.get(found.source, False)
        for source, is_expected in expected.items():
            result = self.score_file(source)
            yield result if result.is_transcript or is_expected else replace(result, error=None)
        yield from (FileResult("", error=error) for error in errors)

    def score_file(self, path: str, name: str | None = None) -> FileResult:
        """`name` stands for the path in the result, for a file that is only a copy."""
        source = name or path
        scores: list[Score] = []
        notes: list[str] = []
        try:
            for trace in read_traces(path, notes.append):
                events = _with_prompt(trace.events, self.prompt) if self.prompt else trace.events
                named = replace(trace, events=events, source=source)
                scores += self.model.score(named, last=True, text=self.text)
        except TranscriptError as error:
            is_transcript = not isinstance(error, UnknownFormatError)
            return FileResult(source, error=str(error).replace(path, source, 1), is_transcript=is_transcript)
        notes = [note.replace(path, source, 1) for note in notes]
        if notes and not scores:  # its turns may be in what was skipped, as when a format has changed
            return FileResult(source, error=notes[0])
        if any(" breaks off" in note for note in notes) or (scores and _ends_in_mid_record(path)):
            return FileResult(source, tuple(scores), error="it breaks off, so the end of its run is unknown")
        return FileResult(source, tuple(scores), tuple(notes))


def _ends_in_mid_record(path: str) -> bool:
    """Readers take half a last line for one still being written. To a gate it is a run whose end is lost."""
    if path == "-" or not os.path.isfile(path):  # noqa: PTH113 - a pipe cannot be read again
        return False
    with suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
        if file.peek().startswith(b"{"):
            (last,) = deque(file, maxlen=1)
            try:
                if last.startswith(b"{") and not last.endswith(b"\n"):
                    parse_json(last)
            except ValueError:
                return True
    return False


def _with_prompt(events: Iterable[Event], prompt: str) -> Iterator[Event]:
    """Only the first turn that lacks a prompt gets it: a later one answered something else."""
    rest = iter(events)
    for event in rest:
        if isinstance(event, UserTurn) and event.missing:
            yield replace(event, text=prompt, missing=False)
            break
        yield event
    yield from rest
