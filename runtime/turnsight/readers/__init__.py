"""Transcripts in, traces out. A file's content decides its format, never its name."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from turnsight.errors import InputError, TranscriptWarning
from turnsight.readers.damage import Damage, naming
from turnsight.readers.detection import open_reader
from turnsight.readers.files import identity_files
from turnsight.trace import Trace
from turnsight.trace.text import well_formed_json

__all__ = ["READER_VERSION", "identity_files", "read_messages", "read_traces"]

READER_VERSION = 4
"""Raise this whenever the same file would give other events: cached results are keyed on it."""


def read_traces(path: str | os.PathLike[str], warn: Callable[[str], None] | None = None) -> Iterator[Trace]:
    """The conversations in a transcript; `-` is standard input.

    Events are streamed if each trace is walked before the next is asked for. `warn` hears, once and
    at the end, of what was skipped. Raises `TranscriptError`, perhaps while a trace is being walked.
    """
    source = os.fspath(path)
    damage = Damage()
    with ExitStack() as stack:
        with naming(source):
            reader, records = open_reader(source, damage, stack)
        yield from reader.traces(records)
    if damage and warn:
        lost_all = not (reader.found_events or reader.session.subagent)
        alarm = f"no turn could be read, though it looks like {reader.agent}'s format: " if lost_all else ""
        warn(f"{source}: {alarm}{damage}")


def read_messages(messages: Iterable[Mapping[str, Any]]) -> Trace:
    """A list of OpenAI or Anthropic messages. Raises `InputError` for one that cannot be read.

    Those of an unknown role or type are skipped, with a `TranscriptWarning`.
    """
    from turnsight.readers.formats.messages import MessagesReader

    damage = Damage()
    try:
        record = {"messages": [well_formed_json(message) for message in messages]}
    except RecursionError as error:
        raise InputError("the messages are nested too deeply") from error
    (trace,) = MessagesReader(None, damage).traces(iter([(None, record)]))
    if damage.damaged:
        raise InputError(f"cannot read {damage.first}")
    if damage:
        warnings.warn(f"messages: {damage}", TranscriptWarning, stacklevel=2)
    return Trace(list(trace.events), trace.session)
