"""Splits a stream of bytes into numbered records: JSON lines, a JSON document, or lines of text."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec

from turnsight.readers import streams
from turnsight.readers.fields import Record
from turnsight.readers.streams import MIB, too_large
from turnsight.readers.warnings import Damage, Unreadable
from turnsight.trace.text import well_formed_json

Records = Iterator[tuple[int | None, Record]]

_OPENING_LINES = 4
_OPENING_LINES_OF_TEXT = 500
_ENDS = 1 << 16  # detection keeps this many bytes from each end of a long line
_MAX_NEIGHBOUR = 16 * MIB
_ARRAY = re.compile(rb"\[\s*+(?:[{\]]|$)")
_PADDING = b" \t\r\n\0"  # a crash can leave NUL bytes in a file

# A string that has lost its closing quote ends with its line, so that the damage stays there.
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\\n]++|\\.?)*+"?)*+([\[\]{}])')

_decode = msgspec.json.Decoder().decode
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class Content:
    """An open file. `opening` holds its first lines that are not blank, from which its layout is detected."""

    def __init__(self, file: IO[bytes], damage: Damage, first_line: int = 1) -> None:
        self._file, self._damage = file, damage
        self._lines = enumerate(iter(partial(file.readline, streams.MAX_LINE + 1), b""), first_line)
        self._head: list[tuple[int, bytes]] = []
        self.opening: list[bytes] = []
        self._look_ahead(2, streams.MAX_LINE)  # the second line shows whether the first is damaged
        self._look_ahead(_OPENING_LINES, MIB)

    def opening_text(self) -> list[str]:
        """The start of each of the first few hundred lines, from which a text format is recognised."""
        self._look_ahead(_OPENING_LINES_OF_TEXT, MIB)
        starts = (data[:200].rstrip(b"\r\n") for _, data in self._head if data.strip(_PADDING))
        return [start.decode(errors="replace") for start in starts]

    def _look_ahead(self, count: int, room: int) -> None:
        size = sum(len(data) for _, data in self._head)
        while len(self.opening) < count and size <= room and (found := next(self._lines, None)):
            line, data = found
            if stripped := data.strip(_PADDING):
                is_long = len(stripped) > 2 * _ENDS
                self.opening.append(stripped[:_ENDS] + stripped[-_ENDS:] if is_long else stripped)
            # Keep only the first of several blank lines, so that they cannot fill the memory.
            if stripped or len(data) > streams.MAX_LINE or (self._head and self._head[-1][1].strip(_PADDING)):
                self._head.append((line, data))
                size += len(data)

    @property
    def looks_like_json(self) -> bool:
        return bool(self.opening and (self.opening[0].startswith(b"{") or _ARRAY.match(self.opening[0])))

    @property
    def is_document(self) -> bool:
        """Whether the JSON is an array or is indented, and so does not have one value on each line."""
        if not self.looks_like_json:
            return self.opening[1:2] in ([b"{"], [b"["])  # the first line may be a tool's banner
        first, *rest = self.opening
        if first.startswith(b"["):
            return not (first.endswith(b"]") and rest)
        if first.endswith(b"}"):
            return False
        is_damaged_line = bool(rest) and rest[0].startswith(b'{"') and not first.endswith(b"[")
        return not is_damaged_line

    def json_records(self, give_up_after: int | None = None) -> Records:
        """Stop early if `give_up_after` damaged lines come before the first record."""
        return self._document() if self.is_document else self.json_lines(give_up_after)

    def text_records(self) -> Records:
        """Each line as `{"text": ...}`, without its line ending."""
        size = 0
        for line, data in chain(self._head, self._lines):
            if (size := size + len(data)) > streams.MAX_DOCUMENT:
                raise too_large("the document", streams.MAX_DOCUMENT)
            text, was_valid = _to_text(data)
            if not was_valid:
                self._damage.note(line, "invalid UTF-8")
            yield line, {"text": text.rstrip("\r\n")}

    def _document(self) -> Records:
        if not self.looks_like_json:
            self._damage.note(self._head.pop(0)[0], "not JSON")
        first_line = line = self._head[0][0]
        pieces = []
        for number, data in self._head:
            pieces += [b"\n" * (number - line), data]
            line = number + 1
        room = streams.MAX_DOCUMENT - sum(map(len, pieces))
        while room >= 0 and (chunk := self._file.read(MIB)):
            pieces.append(chunk)
            room -= len(chunk)
        if room < 0:
            raise too_large("the JSON document", streams.MAX_DOCUMENT)
        return _document_records(b"".join(pieces), first_line, self._damage)

    def json_lines(self, give_up_after: int | None = None) -> Records:
        for line, data in chain(self._head, self._lines):
            try:  # nearly every line is a short, valid object
                record = _decode(data) if len(data) < MIB else None
            except _DECODE_ERRORS:
                record = None
            if type(record) is dict or (record := self._unusual_line(line, data)) is not None:
                give_up_after = None
                yield line, record
            elif give_up_after and self._damage.damaged >= give_up_after:
                return

    def _unusual_line(self, line: int, data: bytes) -> Record | None:
        if len(data) > streams.MAX_LINE:
            raise too_large(f"line {line}", streams.MAX_LINE)
        if not (content := data.strip(_PADDING)):
            return None
        try:
            value = parse_json(content, partial(self._damage.note, line))
        except Unreadable as error:
            raise Unreadable(f"line {line}: {error}") from error
        except ValueError as error:
            is_cut_short = content.startswith((b"{", b"[")) and not isinstance(error, _TrailingText)
            if is_cut_short and not data.endswith(b"\n"):  # the agent is still writing this line
                self._damage.unfinished_line = True
            else:
                self._damage.note(line, str(error))
            return None
        if isinstance(value, dict):
            return value
        if _is_message_list(value):
            return {"messages": value}
        self._damage.note(line, "not a JSON object")
        return None


def _is_message_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) and "role" in item for item in value)


def _document_records(data: bytes, line: int, damage: Damage) -> Iterator[tuple[int, Record]]:
    """Each outermost object, with the number of its first line. `data` starts on `line`."""
    _check_value_count(data)
    counted = previous_end = 0
    for start, end, closing in _objects(data):
        line, counted = line + data.count(b"\n", counted, start), start
        opens_another_array, previous_end = data.find(b"]", previous_end, start) >= 0, end
        if closing is None:
            damage.note_break(line, "the JSON breaks off")
            continue
        if closing:
            damage.note_break(line + data.count(b"\n", start, end), "the JSON breaks off after it")
        try:
            record = parse_json(data[start:end] + closing, partial(damage.note, line))
        except ValueError as error:
            damage.note(line, str(error))
            continue
        if opens_another_array and {"role", "content"} <= record.keys():
            yield line, {"messages": []}  # each list of messages is a conversation of its own
        yield line, record


def _objects(data: bytes) -> Iterator[tuple[int, int, bytes | None]]:
    """Yield the start and end of each outermost object, and the closing brackets that it lacks.

    An object that was cut short ends after the last whole item of one of its lists. If it has no
    such item, its closing brackets are None.
    """
    open_brackets = bytearray()
    position = start = last_item = 0
    while match := _NEXT_BRACKET.match(data, position):
        position, bracket = match.end(), match[1]
        if not open_brackets:
            if bracket == b"{":
                start, last_item = position - 1, 0
                open_brackets += bracket
        elif bracket in b"{[":
            open_brackets += bracket
            if len(open_brackets) > streams.MAX_NESTING:
                raise Unreadable(
                    f"its JSON is nested deeper than the limit of {streams.MAX_NESTING:,} levels"
                )
        else:
            open_brackets.pop()
            if not open_brackets:
                yield start, position, b""
            elif open_brackets == b"{[":
                last_item = position
    if open_brackets:
        yield start, last_item, b"]}" if last_item else None


class _TrailingText(ValueError):
    """A whole JSON value is followed by more text."""


def parse_json(data: bytes | str, on_mended: Callable[[str], None] | None = None) -> Any:
    """Parse one value. It may hold invalid UTF-8, lone surrogates or NaN, as agents' files do.

    Raises `ValueError`, with a message that quotes nothing from `data`.
    """
    if len(data) > streams.MAX_VALUES:
        _check_value_count(data.encode() if isinstance(data, str) else data)
    try:
        return _decode(data)
    except _DECODE_ERRORS:  # the standard library is slower, but it accepts more
        text, was_valid = (data, True) if isinstance(data, str) else _to_text(data)
    try:
        value = json.loads(text, strict=False)
        value = well_formed_json(value) if _SURROGATE_ESCAPE.search(text) else value
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    except ValueError as error:
        if getattr(error, "msg", "") == "Extra data":
            raise _TrailingText("more text follows the JSON on the same line") from error
        line = getattr(error, "lineno", 1)
        raise ValueError("not JSON" if line == 1 else f"not JSON, {line - 1:,} lines further down") from error
    if on_mended and not was_valid:
        on_mended("invalid UTF-8")
    return value


def neighbour(path: Path) -> Record:
    """The object in a small file that describes a transcript. It is empty if the file cannot be read."""
    with suppress(OSError, ValueError, Unreadable):
        if path.is_file() and path.stat().st_size < _MAX_NEIGHBOUR:
            value = parse_json(path.read_bytes())
            return value if isinstance(value, dict) else {}
    return {}


def _to_text(data: bytes) -> tuple[str, bool]:
    """Return the text, and whether all of it was valid UTF-8."""
    text = data.decode("utf-8-sig", errors="replace")
    return text, text.count("\ufffd") == data.count("\ufffd".encode())


def _check_value_count(data: bytes) -> None:
    if _count_separators(data) <= streams.MAX_VALUES:  # a quick upper bound, which includes strings
        return
    structure, strings = _STRING.subn(b"", data, count=streams.MAX_VALUES)
    if strings == streams.MAX_VALUES or _count_separators(structure) > streams.MAX_VALUES:
        raise Unreadable(f"a record is over the limit of {streams.MAX_VALUES:,} JSON values")


def _count_separators(data: bytes) -> int:
    return sum(map(data.count, (b",", b"{", b"[")))
