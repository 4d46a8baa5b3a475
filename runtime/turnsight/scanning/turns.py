"""The turns of a scan, and the lists of those that are worth reading."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from turnsight.batch.repeats import Turn, reading
from turnsight.scanning.resume import resume_command
from turnsight.scoring.results import ENDINGS, READS_AS_CORRECTION, FileResult

LATEST = 50
"""Every conversation ends with an unanswered turn, so only this many of the newest are ranked."""
MIN_RUN = 2

_LONG_TURN_EVENTS = 100
# In the training corpus, turns with these requests and endings were corrected more often than others.
_RISKY_ENDINGS = ("mid_work", "done_unchecked")
_RISKY_REQUESTS = {"looks": "you asked for a change of looks", "fix": "you asked for a fix"}


@dataclass(frozen=True, slots=True)
class DatedTurn(Turn):
    when: datetime
    """In the local time zone. If the transcript has no times, this is when its file was last changed."""

    @property
    def corrected(self) -> bool:
        return is_correction(reading(self.score))

    @property
    def likeliest_kind(self) -> str | None:
        """The kind of the correction. It is None unless the reply reads as one."""
        kinds = (self.corrected and self.score.reply and self.score.reply.kinds) or {}
        return max(kinds, key=kinds.__getitem__, default=None)

    def to_json(self) -> dict[str, Any]:
        return {"type": "turn", **self.score.to_json(), "conversation": self.conversation}


@dataclass(frozen=True, slots=True)
class Run:
    """Turns that were corrected one after another."""

    turns: tuple[DatedTurn, ...]
    """In their order. The request of the first one began the run."""

    @property
    def resume(self) -> str | None:
        """The agent's own command to resume the session, quoted for a shell."""
        return resume_command(self.turns[-1].score)

    def to_json(self) -> dict[str, Any]:
        first, last = self.turns[0].score, self.turns[-1].score
        return {
            "length": len(self.turns),
            "turns": [turn.score.id for turn in self.turns],
            "time": last.time,
            "source": first.source,
            "line": first.line,
            "repository": last.repository,
            "resume": self.resume,
        }


class Interjected(NamedTuple):
    """A message that the person typed while the agent worked."""

    turn: DatedTurn
    position: int
    """Its index among the turn's interjections."""
    line: int | None
    p_correction: float | None


def is_correction(p_correction: float | None) -> bool:
    return (p_correction or 0) >= READS_AS_CORRECTION


def clearest_corrections(turns: Iterable[DatedTurn]) -> tuple[DatedTurn, ...]:
    corrected = (turn for turn in turns if turn.corrected)
    return tuple(sorted(corrected, key=lambda turn: -(reading(turn.score) or 0)))


def interjections(turns: Iterable[DatedTurn]) -> tuple[Interjected, ...]:
    """Those that read most clearly as corrections come first."""
    every = (
        Interjected(turn, position, said.line, said.p_correction)
        for turn in turns
        for position, said in enumerate(turn.score.interjections)
    )
    return tuple(sorted(every, key=lambda said: -(said.p_correction or 0)))


def runs_of_corrections(files: Iterable[FileResult], turns: Iterable[DatedTurn]) -> tuple[Run, ...]:
    """The longest first, and then the newest. A run that a resumed or forked transcript repeats is one."""
    candidates = sorted(
        _runs_in_files(files, [turn for turn in turns if turn.corrected]),
        key=lambda run: (len(run), run[-1].when),
        reverse=True,
    )
    runs, listed = [], set[int]()
    for run in candidates:
        if listed.isdisjoint(map(id, run)):
            listed.update(map(id, run))
            runs.append(Run(tuple(run)))
    return tuple(runs)


def _runs_in_files(files: Iterable[FileResult], corrected: Sequence[DatedTurn]) -> Iterator[list[DatedTurn]]:
    by_id = {turn.score.id: turn for turn in corrected}
    by_id_and_number = {(turn.score.id, turn.score.turn): turn for turn in corrected}
    # Where times are coarse, two turns of one transcript share an id, and only their numbers differ.
    for file in files:
        ids = [score.id for score in file.scores]
        shared = len(set(ids)) < len(ids)
        runs: list[list[DatedTurn]] = []
        continues_at = None
        for score in file.scores:
            turn = by_id_and_number.get((score.id, score.turn)) or (None if shared else by_id.get(score.id))
            if turn:
                if score.turn != continues_at:
                    runs.append([])
                runs[-1].append(turn)
            continues_at = score.turn + 1 if turn else None
        yield from (run for run in runs if len(run) >= MIN_RUN)


def worth_a_second_look(turns: Iterable[DatedTurn], base_rate: float) -> tuple[DatedTurn, ...]:
    """Of the latest unanswered turns, first those that left tests failing, and then the high forecasts."""
    # A person who interrupted a turn has already looked at it, and the interruption raised its forecast.
    unanswered = (turn for turn in turns if turn.score.reply is None and not turn.score.interrupted)
    latest = [turn for turn in unanswered if not turn.score.routine][:LATEST]
    chosen = (turn for turn in latest if _left_tests_failing(turn) or turn.score.p_correction > base_rate)
    return tuple(sorted(chosen, key=lambda turn: (not _left_tests_failing(turn), -turn.score.p_correction)))


def _left_tests_failing(turn: DatedTurn) -> bool:
    return any(fact.code == "tests_failed" for fact in turn.score.evidence)


def reason_to_look(turn: DatedTurn, corrected: Iterable[DatedTurn] = ()) -> str:
    """What stands out in a turn, in a sentence or two. It does not explain the forecast."""
    score = turn.score
    reasons = [
        fact.description + (f" (line {fact.line})" if fact.line else "") for fact in score.evidence[:1]
    ]
    if score.ending in (*_RISKY_ENDINGS, "admits_unfinished"):
        reasons.append(f"the agent {ENDINGS[score.ending].replace('; ', ', but ')}")
    if any(is_correction(said.p_correction) for said in score.interjections):
        reasons.append("you corrected the agent while it worked")
    if is_correction(turn.request_reading):
        reasons.append("it answers a correction, and those often need another")
    elif score.request_type in _RISKY_REQUESTS:
        reasons.append(f"{_RISKY_REQUESTS[score.request_type]}, and those are often corrected")
    if (count := sum(other.conversation == turn.conversation for other in corrected)) > 1:
        reasons.append(f"you corrected {count} other turns of this session")
    if score.events >= _LONG_TURN_EVENTS:
        reasons.append(f"the agent worked for long ({score.events:,} steps)")
    reasons = reasons or ["its forecast is above the base rate, though nothing else stands out"]
    return " ".join(f"{reason[0].upper()}{reason[1:]}." for reason in reasons[:2])
