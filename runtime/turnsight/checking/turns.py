"""Notes what `check` needs to know of a turn besides its score, above all the files that it edited."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from turnsight.scoring.results import Score
from turnsight.trace import Assistant, Diff, Event, Harness, Session, Trace, UserTurn
from turnsight.trace.boundaries import Boundary, Turns
from turnsight.trace.evidence import claims_success

_STILL_AT_WORK = frozenset({"tool_call", "tool_result", "diff", "thinking"})


class Edit(NamedTuple):
    path: str
    """As the transcript has it, so it may hold a home folder. `Checkout` gives the name for a report."""
    line: int | None
    time: float | None


@dataclass(frozen=True, slots=True)
class Work:
    """What the agent did in one turn. Times are in seconds since 1970."""

    number: int
    request_key: str | None
    """The request's id or time, which is the same in every copy of the transcript."""
    request_hash: int
    began: float | None
    ended: float | None
    edits: tuple[Edit, ...]
    ran_tests: bool
    used_tools: bool
    says_done: bool
    asks: bool
    finished: bool
    """False if the transcript ends while the agent is at work."""

    def includes(self, second: int) -> bool:
        """Whether the agent was at work in this second. Git's times are no finer than that."""
        return bool(self.began and self.ended and self.began < second + 1 and second <= self.ended)


class Turn(NamedTuple):
    score: Score
    work: Work


class WorkLog:
    """The work of each turn in one file. Pass `watch` to the function that reads the file."""

    def __init__(self) -> None:
        self.conversations: list[list[Work]] = []
        self.sessions: list[Session] = []

    def watch(self, trace: Trace) -> Trace:
        return replace(trace, events=self._events(trace))

    def take(self) -> list[list[Work]]:
        """The conversations so far. The log is then empty, and ready for another file."""
        conversations, self.conversations, self.sessions = self.conversations, [], []
        return conversations

    def with_scores(self, scores: Sequence[Score]) -> list[list[Turn]]:
        """The turns of each conversation, from a score for every turn."""
        rest = iter(scores)
        return [[Turn(next(rest), work) for work in works] for works in self.conversations]

    def _events(self, trace: Trace) -> Iterator[Event]:
        turns = Turns(window=1)
        works: list[Work] = []
        edits: list[Edit] = []
        used_tools = at_work = False
        for event in trace.events:
            if isinstance(event, UserTurn):
                if at := turns.boundary():
                    works.append(_work(at, trace.session, edits, used_tools, finished=True))
                edits, used_tools = [], False
            elif isinstance(event, Diff):
                edits.append(Edit(event.path, event.line, _seconds(event.time)))
            used_tools |= event.kind == "tool_call"
            at_work = event.kind in _STILL_AT_WORK or (at_work and not _hands_back(event))
            turns.push(event)
            yield event
        if at := turns.boundary():
            works.append(_work(at, trace.session, edits, used_tools, finished=not at_work))
        if works:
            self.conversations.append(works)
            self.sessions.append(trace.session)


def _hands_back(event: Event) -> bool:
    """A turn ends with the agent's message, or when the person stops the agent."""
    stopped = isinstance(event, Harness) and event.event in ("interrupt", "denial")
    return stopped or isinstance(event, Assistant)


def _work(at: Boundary, session: Session, edits: list[Edit], used_tools: bool, *, finished: bool) -> Work:
    request, answer = at.request, at.answer.text if at.answer else ""
    return Work(
        number=at.turn,
        # Cursor's times are whole minutes, and people start several of its agents with one prompt.
        request_key=request.key or (request.time if session.agent != "cursor" else None),
        request_hash=hash(request.text),
        began=_seconds(request.time),
        ended=_seconds(at.last.time),
        edits=tuple(edits),
        ran_tests=at.ran_tests,
        used_tools=used_tools,
        says_done=claims_success(answer),
        asks=answer.endswith(("?", "\N{FULLWIDTH QUESTION MARK}")),
        finished=finished,
    )


def _seconds(time: str | None) -> float | None:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(time or "").timestamp()
    return None
