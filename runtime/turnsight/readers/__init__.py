"""Reads transcripts into traces. The format is detected from a file's content, never from its name.

A file goes through `streams` (bytes), `records` (JSON objects or lines), `registry` (which reader), and then
its reader in `formats/` (events). The readers share `base`, `fields` and `calls`.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any
from warnings import warn as python_warning

from turnsight.errors import InputError, TranscriptError, TranscriptWarning
from turnsight.readers.files import Found, find_files, identity_files
from turnsight.readers.registry import discover, homes, open_reader
from turnsight.readers.streams import STANDARD_INPUT
from turnsight.readers.warnings import Damage, FileWarning, WarningCode, describe_skipped, errors_naming
from turnsight.trace import Session, Trace
from turnsight.trace.text import well_formed_json

__all__ = [
    "READER_VERSION",
    "STANDARD_INPUT",
    "FileWarning",
    "Found",
    "WarningCode",
    "describe_skipped",
    "discover",
    "find_files",
    "homes",
    "identity_files",
    "peek_session",
    "read_file",
    "read_messages",
    "read_traces",
]

READER_VERSION = 7
"""Raise this whenever the same file would give other events: cached results are keyed on it."""


def read_traces(path: str | os.PathLike[str], warn: Callable[[str], None] | None = None) -> Iterator[Trace]:
    """Yield the conversations in a transcript. The path `-` means standard input.

    Events are streamed if you iterate over each trace before you ask for the next. If records were skipped,
    `warn` is called once, at the end. `TranscriptError` can also be raised while you iterate over a trace.
    """
    warnings: list[FileWarning] = []
    yield from read_file(path, warnings.append)
    if warn and (skipped := describe_skipped(warnings)):
        warn(f"{os.fspath(path)}: {skipped}")


def read_file(path: str | os.PathLike[str], on_warning: Callable[[FileWarning], None]) -> Iterator[Trace]:
    """Like `read_traces`, but `on_warning` gets each warning as an object, after the last trace."""
    source = os.fspath(path)
    damage = Damage()
    with ExitStack() as stack:
        with errors_naming(source):
            reader, records = open_reader(source, damage, stack)
        yield from reader.traces(records)
    if damage and not (reader.found_events or reader.session.subagent):
        on_warning(FileWarning(WarningCode.NO_TURN_READ, detail=reader.agent))
    for warning in damage.warnings():
        on_warning(warning)


def peek_session(source: str) -> Session | None:
    """The session of a file that holds only one, from its first records. None for any other file."""
    with suppress(TranscriptError), ExitStack() as stack, errors_naming(source):
        reader, records = open_reader(source, Damage(), stack)
        if reader.one_session_per_file and (session := next(reader.traces(records)).session).id:
            return session
    return None


def read_messages(messages: Iterable[Mapping[str, Any]]) -> Trace:
    """Read a list of OpenAI or Anthropic messages. Raises `InputError` for one that cannot be read.

    Messages of an unknown role or type are skipped, with a `TranscriptWarning`.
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
        python_warning(f"messages: {describe_skipped(damage.warnings())}", TranscriptWarning, stacklevel=2)
    return Trace(list(trace.events), trace.session)
