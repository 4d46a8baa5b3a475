"""The list of readers. It chooses the reader for a file, and finds each agent's transcripts."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from itertools import chain, islice

import msgspec

from turnsight.errors import EmptyFileError, InputError, UnknownFormatError, UnknownStoreError, first_line
from turnsight.readers.base import Reader
from turnsight.readers.fields import Record
from turnsight.readers.files import Found, Home
from turnsight.readers.records import Content, Records
from turnsight.readers.streams import STANDARD_INPUT, open_store, open_transcript, store_errors
from turnsight.readers.warnings import Damage, Unreadable

# Each entry names a module in `formats/` and a class in it. The first reader that recognises a file gets
# it, so a specific format goes before a general one. A module is imported only when its turn comes.
READERS = (
    "claude_code.ClaudeCodeReader",
    "codex.CodexReader",
    "canonical.CanonicalReader",
    "claude_code.ClaudeStreamReader",
    "codex.CodexExecReader",
    "gemini.GeminiReader",
    "opencode.OpenCodeReader",
    "cursor.CursorReader",
    "copilot.CopilotReader",
    "pi.PiReader",
    "qwen.QwenReader",
    "droid.DroidReader",
    "goose.GooseReader",
    "vscode.VsCodeReader",
    "cline.ClineReader",
    "cline_ui.ClineChatReader",
    "cline_session.ClineSessionReader",
    "openhands.OpenHandsReader",
    "openhands.OpenHandsV0Reader",
    "atif.AtifReader",
    "swe_agent.SweAgentReader",
    "mini_swe_agent.MiniSweAgentReader",
    "messages.MessagesReader",
    "aider.AiderReader",
    "specstory.SpecStoryReader",
    "forks.RooCodeReader",
    "forks.KiloCodeReader",
)

_RECORDS_TO_RECOGNISE = 200
_SQLITE = b"SQLite format 3\0"
_SPAN_KEYS = {"resourceSpans", "batches", "spans", "data", "attributes", "tags"}
# Invalid JSON that has one of these words near its start is a damaged transcript, not some other file.
_TRANSCRIPT_WORDS = (
    *(b'"sessionId"', b'"session_id"', b'"ses_', b'"ATIF-', b'"trajectory"', b'"role"'),
    *(b'"responderUsername"', b'"working_dir"', b'"agent": "lead"'),
)


def reader_classes() -> Iterator[type[Reader]]:
    return map(_load, READERS)


def homes() -> dict[str, Home]:
    """The home of each agent that has one, by the agent's name in a row. The folders need not exist."""
    return {reader.agent: home for reader in reader_classes() if (home := reader.home())}


def discover(agents: Iterable[str] | None = None) -> Iterator[Found]:
    """Find the transcripts of these agents, or of all agents that have a home. None of them is opened."""
    known = homes()
    names = list(known if agents is None else dict.fromkeys(agents))
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"no fixed place is known for {unknown[0]!r}, only for {', '.join(known)}")
    return (Found(str(path), True, name) for name in names for path in known[name].transcripts())


def open_reader(source: str, damage: Damage, stack: ExitStack) -> tuple[Reader, Records]:
    """Return the reader for `source` and the records to give it. `stack` closes what is opened."""
    if source != STANDARD_INPUT and os.path.isdir(source):  # noqa: PTH112 - Path.is_dir can raise
        from turnsight.readers.formats.openhands import OpenHandsReader, folder_records

        return OpenHandsReader(source, damage), folder_records(source, damage)
    content = Content(stack.enter_context(open_transcript(source, damage)), damage)
    if content.opening in ([], [b"[]"]):
        raise EmptyFileError(f"{source}: the file is empty")
    if content.opening[0].startswith(_SQLITE):
        return _store_reader(source, damage, stack)
    if len(content.opening) == 1 and b"\r" in content.opening[0]:
        raise UnknownFormatError(f"{source}: its lines end in a lone CR; save it with LF or CRLF")
    if not content.looks_like_json:
        lines = content.opening_text()
        if reader := next((reader for reader in reader_classes() if reader.recognises_text(lines)), None):
            return reader(source, damage), content.text_records()
    try:
        if found := _json_reader(content):
            return found[0](source, damage), found[1]
    except Unreadable:
        if content.looks_like_json:
            raise
    opening = b"".join(line[:500] for line in content.opening)
    if damage.damaged and content.looks_like_json and any(word in opening for word in _TRANSCRIPT_WORDS):
        raise Unreadable(f"damaged at {damage.first}, and no conversation could be read")
    raise UnknownFormatError(f"{source}: not a transcript in a format that turnsight reads")


@cache
def _load(entry: str) -> type[Reader]:
    module, name = entry.split(".")
    reader: type[Reader] = getattr(import_module(f"turnsight.readers.formats.{module}"), name)
    return reader


def _store_reader(source: str, damage: Damage, stack: ExitStack) -> tuple[Reader, Records]:
    store, tables = stack.enter_context(open_store(source))
    found = next((reader for reader in reader_classes() if reader.recognises_store(tables)), None)
    if not found:
        raise UnknownStoreError(f"{source}: an SQLite database, but not one that turnsight reads")
    from turnsight.readers.formats.forks import KiloCodeReader

    is_kilo = issubclass(KiloCodeReader, found) and KiloCodeReader.owns(source)
    reader = (KiloCodeReader if is_kilo else found)(source, damage)

    def records() -> Records:
        with store_errors():
            try:
                yield from reader.store_records(store)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:  # the store is locked or damaged
                    raise
                raise UnknownStoreError(
                    f"{source}: the store has an unknown layout: {first_line(error)}"
                ) from error

    return reader, records()


def _json_reader(content: Content) -> tuple[type[Reader], Records] | None:
    records = content.json_records(give_up_after=_RECORDS_TO_RECOGNISE)
    head = []
    for line, record in islice(records, _RECORDS_TO_RECOGNISE):
        head.append((line, record))
        if reader := next((reader for reader in reader_classes() if reader.recognises(record)), None):
            return reader, chain(head, records)
        if _holds_spans(record):
            raise Unreadable("holds OpenTelemetry spans, which turnsight does not read")
    return None


def _holds_spans(record: Record) -> bool:
    try:
        return not _SPAN_KEYS.isdisjoint(record) and b'"gen_ai.' in msgspec.json.encode(record)
    except RecursionError:  # no span is nested this deeply
        return False
