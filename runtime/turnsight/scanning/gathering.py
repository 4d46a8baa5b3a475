"""From files to the turns that count, and what became of all the rest."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from turnsight.batch.batch import Progress, score_files
from turnsight.batch.repeats import Turn, timestamp, without_repeats
from turnsight.readers import Found
from turnsight.scanning.selection import Selection, modified_at
from turnsight.scoring.model import Model
from turnsight.scoring.results import FileResult, Score


class Fate(StrEnum):
    """What became of a file. Each has exactly one."""

    SCORED = "scored"
    FILTERED = "filtered_out"
    NAMED_TWICE = "named_twice"
    SUBAGENT = "subagent"
    NO_TURN = "no_turn"
    NOT_A_TRANSCRIPT = "not_a_transcript"
    UNREADABLE = "unreadable"
    NOT_REACHED = "not_reached"


class DatedTurn(NamedTuple):
    turn: Turn
    when: datetime
    """In the local zone. Where the transcript has no times, it is the file's."""

    @property
    def likeliest_kind(self) -> str | None:
        """By the reply, where one was read, and else by the forecast."""
        score = self.turn.score
        kinds = (score.reply and score.reply.kinds) or score.kinds
        return max(kinds, key=kinds.__getitem__, default=None)


@dataclass
class History:
    turns: list[DatedTurn] = field(default_factory=list)
    """Newest first."""
    files: Counter[Fate] = field(default_factory=Counter)
    repeated: int = 0
    filtered_out: int = 0
    errors: list[str] = field(default_factory=list)

    @property
    def scored(self) -> int:
        return len(self.turns) + self.repeated + self.filtered_out

    def fail(self, error: str) -> None:
        self.files[Fate.UNREADABLE] += 1
        self.errors.append(error)

    def gather(
        self,
        model: Model,
        found: Iterable[Found],
        selection: Selection,
        *,
        cache: bool,
        warn: Callable[[str], None],
        progress: Progress,
    ) -> None:
        """Score the newest files first. After Ctrl-C, this holds those that were finished."""
        files, modified = self._choose(found, selection)
        scores: list[Score] = []
        left = len(files)
        try:
            with closing(score_files(model, files, cache=cache, progress=progress)) as results:
                for file, result in results:
                    self._count(file, result)
                    scores += result.scores
                    left -= 1
                    for warning in result.warnings:
                        warn(warning)
        except KeyboardInterrupt:
            self.files[Fate.NOT_REACHED] = left
        turns = without_repeats(scores)
        dated = (DatedTurn(turn, _when(turn.score, modified)) for turn in turns)
        selected = (item for item in dated if selection.holds(item.turn.score, item.when))
        self.turns = sorted(selected, key=lambda item: (item.when, item.turn.score.turn), reverse=True)
        self.repeated, self.filtered_out = len(scores) - len(turns), len(turns) - len(self.turns)

    def _choose(self, found: Iterable[Found], selection: Selection) -> tuple[list[Found], dict[str, float]]:
        files, modified, seen = [], {}, set()
        for file in found:
            if (real := os.path.realpath(file.source)) in seen:
                self.files[Fate.NAMED_TWICE] += 1
                continue
            seen.add(real)
            modified[file.source] = modified_at(file.source)
            if selection.may_hold(file.source, modified[file.source]):
                files.append(file)
            else:
                self.files[Fate.FILTERED] += 1
        return sorted(files, key=lambda file: -modified[file.source]), modified

    def _count(self, file: Found, result: FileResult) -> None:
        if result.scores:
            self.files[Fate.SCORED] += 1
        elif not result.error:
            by_an_agent = any(": no boundary: it is a subagent's" in warning for warning in result.warnings)
            self.files[Fate.SUBAGENT if by_an_agent else Fate.NO_TURN] += 1
        elif not result.is_transcript and not file.expected:
            self.files[Fate.NOT_A_TRANSCRIPT] += 1
        elif result.error.endswith(": the file is empty"):  # an agent that was opened and closed leaves one
            self.files[Fate.NO_TURN] += 1
        else:
            self.fail(result.error)


def _when(score: Score, modified: dict[str, float]) -> datetime:
    return datetime.fromtimestamp(timestamp(score) or modified[score.source or ""]).astimezone()
