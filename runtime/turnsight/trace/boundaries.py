"""Finds the boundaries: the points where the agent has acted and waits for the person."""

import hashlib
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from turnsight.trace.events import (
    Assistant,
    Diff,
    Event,
    Harness,
    Interjection,
    Session,
    SessionEnd,
    UserTurn,
)
from turnsight.trace.evidence import Fact, TurnEvidence

_TURN_ID_DIGITS = 16
_MAX_INTERJECTIONS = 1000  # in one turn; this keeps the memory of a live conversation bounded
_MAX_CHORE_CHARS = 120
_CHORE = (
    r"(?i)(?:\A|[,.!] )(?:(?:ok(?:ay)?|yes|now|go|please|then|let'?s|(?:can|could) (?:you|we)) )*+"
    r"(?:[/$]?(?:commit|push|merge|amend|squash|rebase)"
    r"|(?:create|open|make|submit|checkout) (?:an? |the )?(?:new |draft )?(?:pr|pull request|branch))\b"
)


@dataclass(frozen=True, slots=True)
class Boundary:
    """The end of one of the agent's turns. It holds nothing that came later."""

    turn: int
    window: tuple[Event, ...]
    start: int
    """The index in the trace of the window's first event."""
    task: UserTurn
    request: UserTurn
    answer: Assistant | None
    """The agent's last message in this turn."""
    interrupted: bool
    events: int = 0
    """How many events followed the request."""
    evidence: tuple[Fact, ...] = ()
    interjections: tuple[Interjection, ...] = ()
    """They are not in the window, and `start` and `events` do not count them."""
    ran_tests: bool = False

    @property
    def last(self) -> Event:
        return self.window[-1]

    @property
    def routine(self) -> bool:
        """Whether the request was a slash command, or a Git chore in English that led to no edit."""
        text = self.request.text.strip()
        is_chore = len(text) <= _MAX_CHORE_CHARS and re.search(_CHORE, text)
        own_events = self.window[-self.events :]
        return self.request.command or bool(is_chore and not any(isinstance(it, Diff) for it in own_events))


class Turns:
    """Follows a trace event by event, and keeps only what its next boundary needs."""

    def __init__(self, window: int) -> None:
        self._window: deque[Event] = deque(maxlen=window)
        self._count = 0
        self._turn = 1
        self._task: UserTurn | None = None
        self._request: UserTurn | None = None
        self._answer: Assistant | None = None
        self._agent_acted = False
        self._interrupted = False
        self._request_index = 0
        self._evidence = TurnEvidence()
        self._interjections: deque[Interjection] = deque(maxlen=_MAX_INTERJECTIONS)

    def push(self, event: Event) -> Event | None:
        """Take the next event, and return the one that it pushes out of the window, if any."""
        if isinstance(event, UserTurn):
            if self._agent_acted:
                self._turn += 1
                self._interjections.clear()
            self._task = self._task or event
            self._request, self._answer = event, None
            self._agent_acted = self._interrupted = False
            self._request_index, self._evidence = self._count, TurnEvidence()
        elif self._task is None or isinstance(event, SessionEnd):
            # A trace starts at its first user turn. A forecast must not know that the session ended.
            return None
        elif isinstance(event, Interjection):
            self._interjections.append(event)
            return None
        elif isinstance(event, Harness):
            self._interrupted |= event.event == "interrupt"
        else:
            self._agent_acted, self._interrupted = True, False
            if isinstance(event, Assistant):
                self._answer = event
        self._evidence.push(event)
        leaving = self._window[0] if len(self._window) == self._window.maxlen else None
        self._window.append(event)
        self._count += 1
        return leaving

    @property
    def place(self) -> tuple[int, int] | None:
        """The turn and the number of events so far, once the agent has acted in this turn."""
        return (self._turn, self._count) if self._agent_acted else None

    def skip_to(self, turn: int, count: int) -> None:
        """Go to a `place`, after the task. Boundaries are incomplete until a new turn and a full window."""
        self._turn, self._count, self._agent_acted = turn, count, True

    def boundary(self) -> Boundary | None:
        """The boundary after the events so far, or None if the agent has not acted on the latest request."""
        if not (self._agent_acted and self._task and self._request):
            return None
        return Boundary(
            turn=self._turn,
            window=tuple(self._window),
            start=self._count - len(self._window),
            task=self._task,
            request=self._request,
            answer=self._answer,
            interrupted=self._interrupted,
            events=self._count - self._request_index - 1,
            evidence=self._evidence.facts(),
            interjections=tuple(self._interjections),
            ran_tests=self._evidence.ran_tests,
        )

    def follow(
        self, events: Iterable[Event], on_leaving: Callable[[Event], None] | None = None
    ) -> Iterator[tuple[Boundary, UserTurn | None]]:
        """Push these events, and yield what `boundaries` does."""
        for event in events:
            if isinstance(event, UserTurn) and (boundary := self.boundary()):
                yield boundary, event
            leaving = self.push(event)
            if on_leaving and leaving:
                on_leaving(leaving)
        if boundary := self.boundary():
            yield boundary, None


def boundaries(
    events: Iterable[Event], window: int, on_leaving: Callable[[Event], None] | None = None
) -> Iterator[tuple[Boundary, UserTurn | None]]:
    """Each boundary, with the reply that followed it. `on_leaving` gets events that leave the window."""
    return Turns(window).follow(events, on_leaving)


def turn_id(at: Boundary, session: Session) -> str:
    """An id that stays the same when a resumed, forked, moved or copied transcript repeats the turn."""
    request = at.request
    time = request.time if session.agent != "cursor" else None  # its whole minutes do not tell turns apart
    if key_or_time := request.key or time:
        parts: list[object] = [key_or_time, request.text]
    else:  # the text alone is not enough, because people often repeat a prompt such as "continue"
        parts = [session.id, at.task.text, at.turn, request.text, at.answer and at.answer.text]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:_TURN_ID_DIGITS]
