"""Scoring a conversation while it happens."""

from collections.abc import Mapping
from typing import Any

from turnsight.scoring.forecaster import Forecaster, Pending
from turnsight.scoring.results import Score
from turnsight.trace import Event, Session, Trace, UserTurn
from turnsight.trace.boundaries import Turns
from turnsight.trace.canonical import as_event, is_framing


class Conversation:
    """One live conversation, in constant memory. `Model.conversation` makes it; keep it to one thread."""

    def __init__(self, forecaster: Forecaster, session: Session) -> None:
        self._forecaster = forecaster
        self._trace = Trace((), session)
        self._turns = Turns(forecaster.config.window)
        self._past = forecaster.past()

    def push(self, event: Event | Mapping[str, Any]) -> None:
        """Add an event, or its canonical JSON object. Encoding it waits until a score needs it."""
        if is_framing(event):
            return
        event = as_event(event)
        if isinstance(event, UserTurn) and self._forecaster.config.context and self._turns.boundary():
            self._past.read(event)
        if leaving := self._turns.push(event):
            self._past.leave(leaving)

    def score(self) -> Score | None:
        """The forecast if the agent stopped now. None until it has acted on the latest request."""
        boundary = self._turns.boundary()
        if boundary is None:
            return None
        pending = Pending(self._past.moment(boundary))
        return next(self._forecaster.score([pending], self._trace, text=False))
