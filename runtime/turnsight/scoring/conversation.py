"""Scoring a conversation while it happens."""

from collections.abc import Mapping
from typing import Any

from turnsight.scoring.forecaster import Forecaster, Pending
from turnsight.scoring.results import Reply, Score
from turnsight.trace import Event, Session, Trace, UserTurn
from turnsight.trace.boundaries import Turns
from turnsight.trace.canonical import as_event, is_framing


class Conversation:
    """One live conversation, in constant memory. `Model.conversation` makes it; keep it to one thread."""

    def __init__(self, forecaster: Forecaster, session: Session) -> None:
        self._forecaster = forecaster
        self._trace = Trace((), session)
        self._turns = Turns(forecaster.config.window)
        self._memory = forecaster.new_memory()

    def push(self, event: Event | Mapping[str, Any]) -> Reply | None:
        """Add an event, or its canonical JSON object. If it is a reply, return its reading."""
        if is_framing(event):
            return None
        event = as_event(event)
        reading = None
        if isinstance(event, UserTurn) and self._turns.boundary():
            reading = self._forecaster.read(event)
            self._memory.add_reply(event)
        if leaving := self._turns.push(event):
            self._memory.add_old_event(leaving)
        return reading

    def score(self) -> Score | None:
        """The forecast if the agent stopped now. None until it has acted on the latest request."""
        boundary = self._turns.boundary()
        if boundary is None:
            return None
        pending = Pending(self._memory.snapshot(boundary))
        return next(self._forecaster.score([pending], self._trace, text=False))
