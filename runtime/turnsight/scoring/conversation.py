"""Scoring a conversation while it happens."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from turnsight.errors import InputError
from turnsight.readers.warnings import Damage
from turnsight.scoring.forecaster import Forecaster, Pending
from turnsight.scoring.results import Reply, Score
from turnsight.trace import Event, Harness, Session, Trace, UserTurn
from turnsight.trace.boundaries import Turns
from turnsight.trace.canonical import as_event, is_framing
from turnsight.trace.text import well_formed_json

if TYPE_CHECKING:
    from turnsight.readers.formats.messages import MessagesReader

Pushed = Event | Mapping[str, Any]


class Conversation:
    """One live conversation, in constant memory. `Model.conversation` makes it; keep it to one thread."""

    def __init__(self, forecaster: Forecaster, session: Session) -> None:
        self._forecaster = forecaster
        self._trace = Trace((), session)
        self._turns = Turns(forecaster.config.window)
        self._memory = forecaster.new_memory()
        self._messages = _new_reader()
        self._has_prompt = False

    def push(self, event: Pushed) -> Reply | None:
        """Add an event, its canonical JSON object, or an OpenAI or Anthropic message.

        If it is the person's reply to a turn, return its reading.
        """
        return self._add(self._events_of(event))

    def push_all(self, events: Sequence[Pushed]) -> Reply | None:
        """Add all of them, or none if one raises `InputError`. Return the reading of the last reply."""
        # Reading a message changes the record of open tool calls, so a spare reader checks them first.
        spare = _new_reader()
        for number, event in enumerate(events, 1):
            try:
                _convert(event, spare)
            except InputError as error:
                raise InputError(f"event {number}: {error}") from error
        return self._add(chain.from_iterable(map(self._events_of, events)))

    def score(self) -> Score | None:
        """The forecast if the agent stopped now. None until it has acted on the latest request."""
        boundary = self._turns.boundary()
        if boundary is None:
            return None
        pending = Pending(self._memory.snapshot(boundary))
        return next(self._forecaster.score([pending], self._trace, text=False))

    def _events_of(self, given: Pushed) -> Iterator[Event]:
        for event in _convert(given, self._messages):
            if not self._has_prompt and _is_message(given) and not isinstance(event, UserTurn | Harness):
                yield UserTurn("", missing=True)  # as for a list of messages that opens with a greeting
            yield event

    def _add(self, events: Iterable[Event]) -> Reply | None:
        reply = None
        for event in events:
            if isinstance(event, UserTurn):
                self._has_prompt = True
                if self._turns.boundary():
                    reply = event
                    self._memory.add_reply(event)
            if leaving := self._turns.push(event):
                self._memory.add_old_event(leaving)
        return self._forecaster.read(reply) if reply else None


def _new_reader() -> "MessagesReader":
    from turnsight.readers.formats.messages import MessagesReader  # most commands start without it

    return MessagesReader(None, Damage())


def _is_message(given: Pushed) -> bool:
    """The items of OpenAI's Responses API have a `type` in place of a `role`."""
    return isinstance(given, Mapping) and "kind" not in given and ("role" in given or "type" in given)


def _convert(given: Pushed, messages: "MessagesReader") -> list[Event]:
    if isinstance(given, Mapping) and _is_message(given):
        return messages.live_message(well_formed_json(dict(given)))
    return [] if is_framing(given) else [as_event(given)]
