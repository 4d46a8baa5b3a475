"""What all readers share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, ClassVar

from turnsight.errors import InputError
from turnsight.readers.damage import Damage, naming
from turnsight.readers.fields import Record, iso_time, string_or_none
from turnsight.readers.records import Records
from turnsight.trace import Event, Harness, Session, Trace, UserTurn

# Checking each field's type first would cost every clean record to spare a rare bad one.
_BAD_RECORD = (InputError, TypeError, AttributeError, LookupError, ValueError, OverflowError, RecursionError)


class NewConversation(Event):
    """What a reader yields between conversations. When it resumes, `session` is a fresh one."""


class Reader(ABC):
    """Turns one transcript's records into events, in the order of the file."""

    agent: ClassVar[str]
    supplies_prompt: ClassVar[bool] = True
    one_session_per_file: ClassVar[bool] = False

    def __init__(self, source: str | None, damage: Damage) -> None:
        self.source, self.damage = source, damage
        self.session = Session(self.agent)
        self.line: int | None = None
        self.time: str | None = None
        self.found_events = False

    @staticmethod
    @abstractmethod
    def recognises(record: Record) -> bool:
        """Whether only this format has such a record."""

    @abstractmethod
    def read(self, record: Record) -> Iterable[Event]:
        """The events that `record` completes. Those without a line get the reader's line and time."""

    def finish(self) -> Iterable[Event]:
        """The events that were still held back when the file ended."""
        return ()

    def name_session(self, value: Any) -> Iterator[Event]:
        """Take a header's id. A different one starts a conversation, as where files were joined."""
        if self.session.id not in (None, value):
            yield NewConversation()
        self.session.id = string_or_none(value)

    def each(self, items: Any, read: Callable[[Record], Iterable[Event]], name: str) -> Iterator[Event]:
        """Read the list inside a record, where a bad item costs only itself."""
        if not isinstance(items, list):
            raise TypeError(type(items))
        for number, item in enumerate(items, 1):
            try:
                yield from read(item)
            except _BAD_RECORD as error:
                self.damage.note(self.line or f"{name} {number}", _cause(error))

    def traces(self, records: Records) -> Iterator[Trace]:
        """Each conversation that has events or, if none has, one empty trace."""
        events = self._events(records)
        while True:
            session = self.session
            conversation = self._conversation(events)
            if opening := self._opening(conversation):
                self.found_events = True
                unwalked: deque[Event] = deque()
                yield Trace(chain(opening, conversation, unwalked), session, self.source)
                unwalked.extend(conversation)  # for a caller that collects the traces first
            if self.session is session:
                break
        if not self.found_events:
            yield Trace((), self.session, self.source)

    def _opening(self, events: Iterator[Event]) -> list[Event]:
        """The first event, after an empty prompt if the agent acts without one."""
        for event in events:
            if isinstance(event, UserTurn) or not self.supplies_prompt:
                return [event]
            if not isinstance(event, Harness):
                return [UserTurn("", missing=True, line=event.line, time=event.time), event]
        return []

    def _conversation(self, events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            if event.line is None:
                if type(event) is NewConversation:
                    self.session = Session(self.agent)
                    return
                event.line, event.time = self.line, event.time or self.time
            yield event

    def _events(self, records: Records) -> Iterator[Event]:
        with naming(self.source or "messages"):
            for number, (line, record) in enumerate(records, 1):
                self.line, self.time = line, iso_time(record.get("timestamp"))
                try:
                    yield from self.read(record)
                except _BAD_RECORD as error:
                    self.damage.note(line or f"record {number}", _cause(error))
            try:
                yield from self.finish()
            except _BAD_RECORD as error:
                self.damage.note(self.line, _cause(error))


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return str(error) if isinstance(error, InputError) else "a field is missing or has the wrong type"
