"""The base class of all readers. To add a format, subclass `Reader` and list it in `registry.py`."""

import sqlite3
from abc import ABC, abstractmethod
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from itertools import chain
from typing import Any, ClassVar, NamedTuple

from turnsight.errors import InputError
from turnsight.readers.calls import Calls
from turnsight.readers.fields import Record, iso_time, string_or_none
from turnsight.readers.files import Home
from turnsight.readers.records import Records
from turnsight.readers.warnings import Damage, errors_naming
from turnsight.trace import Event, Harness, Interjection, Session, Trace, UserTurn

# Readers do not check each field's type first, because that would slow down every good record.
_BAD_RECORD = (InputError, TypeError, AttributeError, LookupError, ValueError, OverflowError, RecursionError)

_KEYS_TO_REMEMBER = 100_000
_MAX_HELD = 1000


class NewConversation(Event):
    """A reader yields this between conversations. After the yield, its `session` is a new, empty one."""


class ReaderState(NamedTuple):
    """What a reader knows between two records. It goes into the cache, so it holds no text."""

    values: tuple[Any, ...] = ()
    """Flags, counts and ids."""
    lines: tuple[int, ...] = ()
    """The records whose text still matters. A reader that resumes reads them again first."""
    digest: int = 0
    """The `stable_hash` of that text, which proves that it was recovered."""


class Reader(ABC):
    """Turns one transcript's records into events, in the order of the file.

    A subclass implements `read` and at least one of the three `recognises` methods. If its agent keeps
    transcripts in a fixed place, it also implements `home`.
    """

    agent: ClassVar[str]
    supplies_prompt: ClassVar[bool] = True
    """Whether to add an empty prompt when the agent acts before any prompt."""
    one_session_per_file: ClassVar[bool] = False
    """Whether the first records describe the whole file, so that a scan can select the file by them."""
    resumes: ClassVar[bool] = False
    """Whether it implements `state` and `restore`. Only `model` may then change in a session with an id."""

    def __init__(self, source: str | None, damage: Damage) -> None:
        self.source, self.damage = source, damage
        self.session = Session(self.agent)
        self.calls = Calls()
        self.line: int | None = None
        self.time: str | None = None
        self.found_events = False
        self.seen = Seen()
        self.held: list[Event] = []
        """Interjections that the agent has not acted on, and the harness events after them."""

    @staticmethod
    def home() -> Home | None:
        """Where the agent keeps its transcripts on this machine. The folder need not exist."""
        return None

    @staticmethod
    def recognises(record: Record) -> bool:
        """Whether this JSON record can only come from this format."""
        return False

    @staticmethod
    def recognises_text(lines: list[str]) -> bool:
        """Whether a text file with these first lines has this format. `read` then gets `{"text": line}`."""
        return False

    @staticmethod
    def recognises_store(tables: set[str]) -> bool:
        """Whether an SQLite store with these tables has this format. If so, implement `store_records`."""
        return False

    def store_records(self, store: sqlite3.Connection) -> Records:
        """The rows of the store, as records for `read`."""
        raise NotImplementedError

    @abstractmethod
    def read(self, record: Record) -> Iterable[Event]:
        """The events that `record` completes. Those without a line get the reader's line and time."""

    def finish(self) -> Iterable[Event]:
        """The events that were still held back when the file ended."""
        return ()

    def state(self) -> ReaderState | None:
        """All that later records depend on, besides `seen`. It is None while an event is held back."""
        return None

    def restore(self, state: ReaderState) -> None:
        """Return to `state`. This reader has read the records at `state.lines`, and no others."""
        raise NotImplementedError

    def set_session_id(self, value: Any) -> Iterator[Event]:
        """Set the session's id. A different id starts a new conversation, as happens in joined files."""
        if self.session.id not in (None, value):
            yield NewConversation()
        self.session.id = string_or_none(value)

    def each(self, items: Any, read: Callable[[Record], Iterable[Event]], name: str) -> Iterator[Event]:
        """Read each item of a list inside a record. A bad item is skipped, and the others are kept."""
        if not isinstance(items, list):
            raise TypeError(type(items))
        for number, item in enumerate(items, 1):
            try:
                yield from read(item)
            except _BAD_RECORD as error:
                self.damage.note(self.line or f"{name} {number}", _cause(error))

    def traces(self, records: Records) -> Iterator[Trace]:
        """Yield each conversation that has events. If there is none, yield one empty trace."""
        events = self._events(records)
        while True:
            session = self.session
            conversation = _without_replayed_interjections(self._conversation(events), self.held)
            if opening := self._opening(conversation):
                self.found_events = True
                unread: deque[Event] = deque()
                yield Trace(chain(opening, conversation, unread), session, self.source)
                unread.extend(conversation)  # the caller may ask for the next trace before it reads this one
            if self.session is session:
                break
        if not self.found_events:
            yield Trace((), self.session, self.source)

    def later_events(self, records: Records) -> Iterator[Event]:
        """The events of records from the middle of a conversation."""
        return _without_replayed_interjections(self._conversation(self._events(records)), self.held)

    def recall(self, records: Records) -> None:
        """Read records only for what they leave in the reader."""
        deque(self._events(records, finish=False), maxlen=0)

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

    def _events(self, records: Records, *, finish: bool = True) -> Iterator[Event]:
        with errors_naming(self.source or "messages"):
            for number, (line, record) in enumerate(records, 1):
                self.line, self.time = line, iso_time(record.get("timestamp"))
                try:
                    yield from self.read(record)
                except _BAD_RECORD as error:
                    self.damage.note(line or f"record {number}", _cause(error))
            try:
                yield from self.finish() if finish else ()
            except _BAD_RECORD as error:
                self.damage.note(self.line, _cause(error))


def _without_replayed_interjections(events: Iterable[Event], held: list[Event]) -> Iterator[Event]:
    """A message that the agent never got to may come back in the next user turn, and counts only there."""
    for event in events:
        if (type(event) is Interjection or (held and type(event) is Harness)) and len(held) < _MAX_HELD:
            held.append(event)
            continue
        if held:
            reply = f"\n{event.text}\n" if isinstance(event, UserTurn) else ""
            yield from (e for e in held if not (isinstance(e, Interjection) and f"\n{e.text}\n" in reply))
            held.clear()
        yield event
    yield from held
    held.clear()


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return str(error) if isinstance(error, InputError) else "a field is missing or has the wrong type"


def stable_hash(text: str) -> int:
    """Unlike `hash`, it is the same in every process."""
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


class Seen:
    """Finds records that were written twice. It remembers at least the latest 100,000 keys."""

    def __init__(self, hashes: bytes = b"") -> None:
        """`hashes` are the first bytes of an earlier one's `hashes`, to go on from there."""
        self.hashes = array("Q", hashes)
        recent = max(0, len(self.hashes) - 1) // _KEYS_TO_REMEMBER * _KEYS_TO_REMEMBER
        self._recent = set(self.hashes[recent:])
        self._older = set(self.hashes[max(0, recent - _KEYS_TO_REMEMBER) : recent])

    def repeats(self, key: str) -> bool:
        """Whether `key` was given before."""
        digest = stable_hash(key)
        if digest in self._recent or digest in self._older:
            return True
        if len(self._recent) == _KEYS_TO_REMEMBER:
            self._older, self._recent = self._recent, set()
        self._recent.add(digest)
        self.hashes.append(digest)
        return False
