"""Choosing the reader for a file, by what it holds."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice

import orjson

from turnsight.errors import EmptyFileError, UnknownFormatError
from turnsight.readers.base import Reader
from turnsight.readers.damage import Damage, Unreadable
from turnsight.readers.fields import Record
from turnsight.readers.formats.claude_code import ClaudeCodeReader
from turnsight.readers.opening import STANDARD_INPUT, open_transcript
from turnsight.readers.records import Content, Records

_RECORDS_TO_RECOGNISE = 200
_SQLITE = b"SQLite format 3\0"
_SPAN_KEYS = {"resourceSpans", "batches", "spans", "data", "attributes", "tags"}
# JSON that opens with one of these and cannot be parsed is a damaged transcript, not some other file.
_TELLING_WORDS = (b'"sessionId"', b'"session_id"', b'"ses_', b'"ATIF-', b'"trajectory"', b'"role"')


def open_reader(source: str, damage: Damage, stack: ExitStack) -> tuple[Reader, Records]:
    """The reader for `source` and the records to give it. `stack` closes what is opened."""
    if source != STANDARD_INPUT and os.path.isdir(source):  # noqa: PTH112 - Path.is_dir can raise
        from turnsight.readers.formats.openhands import OpenHandsReader, folder_records

        return OpenHandsReader(source, damage), folder_records(source, damage)
    content = Content(stack.enter_context(open_transcript(source, damage)), damage)
    if not content.opening:
        raise EmptyFileError(f"{source}: the file is empty")
    if content.opening[0].startswith(_SQLITE):
        from turnsight.readers.formats.opencode import OpenCodeReader
        from turnsight.readers.formats.opencode_store import store_records

        return OpenCodeReader(source, damage), store_records(source, damage, stack)
    if not content.looks_like_json and (text_reader := _text_reader(content)):
        return text_reader(source, damage), content.text_records()
    try:
        if found := _json_reader(content):
            return found[0](source, damage), found[1]
    except Unreadable:
        if content.looks_like_json:
            raise
    opening = b"".join(line[:500] for line in content.opening)
    if damage.damaged and content.looks_like_json and any(word in opening for word in _TELLING_WORDS):
        raise Unreadable(f"damaged at {damage.first}, and no conversation could be read")
    raise UnknownFormatError(f"{source}: not a transcript in a format that turnsight reads")


def _json_reader(content: Content) -> tuple[type[Reader], Records] | None:
    records = content.json_records(give_up_after=_RECORDS_TO_RECOGNISE)
    head = []
    for line, record in islice(records, _RECORDS_TO_RECOGNISE):
        head.append((line, record))
        if reader := next((reader for reader in _json_readers() if reader.recognises(record)), None):
            return reader, chain(head, records)
        if _holds_spans(record):
            raise Unreadable("holds OpenTelemetry spans, which turnsight does not read")
    return None


def _json_readers() -> Iterator[type[Reader]]:
    """The commonest format first, so that its files never wait for the others to be imported."""
    yield ClaudeCodeReader
    from turnsight.readers.registry import JSON_READERS

    yield from JSON_READERS


def _text_reader(content: Content) -> type[Reader] | None:
    from turnsight.readers.registry import TEXT_READERS

    opening = {"text": content.opening_text()}
    return next((reader for reader in TEXT_READERS if reader.recognises(opening)), None)


def _holds_spans(record: Record) -> bool:
    try:
        return not _SPAN_KEYS.isdisjoint(record) and b'"gen_ai.' in orjson.dumps(record)
    except orjson.JSONEncodeError:  # deeper than any span
        return False
