"""From a stream of bytes to numbered records: JSON lines, a JSON document, or lines of text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, Any

import orjson

from turnsight.readers import limits
from turnsight.readers.damage import Damage, Unreadable, too_large
from turnsight.readers.documents import document_records
from turnsight.readers.fields import Record
from turnsight.readers.parsing import decode, parse_json

Records = Iterator[tuple[int | None, Record]]

_OPENING_LINES = 4
_OPENING_LINES_OF_TEXT = 500
_ENDS = 1 << 16  # how much of each end of a line is looked at
_PLACES_TO_UNGLUE = 20
_ARRAY = re.compile(rb"\[\s*+(?:[{\]]|$)")
_PADDING = b" \t\r\n\0\x1a"  # a crash can leave NULs, and old Windows tools end a file with Ctrl-Z


class Content:
    """An open file, of which the first lines that are not blank have been looked at."""

    def __init__(self, file: IO[bytes], damage: Damage) -> None:
        self._file, self._damage = file, damage
        self._lines = enumerate(iter(partial(file.readline, limits.MAX_LINE + 1), b""), 1)
        self._head: list[tuple[int, bytes]] = []
        self.opening: list[bytes] = []
        self._look_ahead(2, limits.MAX_LINE)  # the second tells a torn first line from a document
        self._look_ahead(_OPENING_LINES, limits.MIB)

    def opening_text(self) -> str:
        """The start of each of the first few hundred lines, to know a Markdown format by."""
        self._look_ahead(_OPENING_LINES_OF_TEXT, limits.MIB)
        if len(self._head) == 1 and len(self._head[0][1]) < limits.MIB:  # its lines may end in a bare CR
            self._head = list(enumerate(self._head[0][1].splitlines(keepends=True), self._head[0][0]))
        lines = (data[:200].rstrip(b"\r\n") for _, data in self._head if data.strip(_PADDING))
        return b"\n".join(lines).decode(errors="replace")

    def _look_ahead(self, count: int, room: int) -> None:
        size = sum(len(data) for _, data in self._head)
        while len(self.opening) < count and size <= room and (found := next(self._lines, None)):
            line, data = found[0], found[1].removeprefix(codecs.BOM_UTF8)
            if stripped := data.strip(_PADDING):
                is_long = len(stripped) > 2 * _ENDS
                self.opening.append(stripped[:_ENDS] + stripped[-_ENDS:] if is_long else stripped)
            # Of a run of blank lines only the first is kept, so that they cannot fill the memory.
            if stripped or len(data) > limits.MAX_LINE or (self._head and self._head[-1][1].strip(_PADDING)):
                self._head.append((line, data))
                size += len(data)

    @property
    def looks_like_json(self) -> bool:
        return bool(self.opening and (self.opening[0].startswith(b"{") or _ARRAY.match(self.opening[0])))

    @property
    def is_document(self) -> bool:
        """Whether the JSON is anything but one value a line."""
        if not self.looks_like_json:
            return self.opening[1:2] in ([b"{"], [b"["])  # after a line such as a tool's banner
        first, *rest = self.opening
        if first.startswith(b"["):
            return not (first.endswith(b"]") and rest)
        if first.endswith(b"}"):
            return b"}\r{" in first  # lines that end in a bare CR
        is_torn_line = bool(rest) and rest[0].startswith(b'{"') and not first.endswith(b"[")
        return not is_torn_line

    def json_records(self, give_up_after: int | None = None) -> Records:
        """`give_up_after` ends a file that has so many damaged lines before its first record."""
        return self._document() if self.is_document else self._json_lines(give_up_after)

    def text_records(self) -> Records:
        """Each line as `{"text": ...}`, without its line ending."""
        size = 0
        for line, data in chain(self._head, self._lines):
            if (size := size + len(data)) > limits.MAX_DOCUMENT:
                raise too_large("the document", limits.MAX_DOCUMENT)
            text, was_valid = decode(data)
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
        room = limits.MAX_DOCUMENT - sum(map(len, pieces))
        while room >= 0 and (chunk := self._file.read(limits.MIB)):
            pieces.append(chunk)
            room -= len(chunk)
        if room < 0:
            raise too_large("the JSON document", limits.MAX_DOCUMENT)
        return document_records(b"".join(pieces), first_line, self._damage)

    def _json_lines(self, give_up_after: int | None) -> Records:
        for line, data in chain(self._head, self._lines):
            try:
                value = orjson.loads(data) if len(data) < limits.MIB else None
            except orjson.JSONDecodeError:
                value = None
            if type(value) is dict:
                give_up_after = None
                yield line, value
                continue
            for record in self._unusual_line(line, data):
                give_up_after = None
                yield line, record
            if give_up_after and self._damage.damaged >= give_up_after:
                return

    def _unusual_line(self, line: int, data: bytes) -> Iterator[Record]:
        if len(data) > limits.MAX_LINE:
            raise too_large(f"line {line}", limits.MAX_LINE)
        # A last line without its newline is still being written, which is no damage.
        is_finished = data.endswith(b"\n")
        pieces = [data.removeprefix(codecs.BOM_UTF8).strip(_PADDING)]
        for index, piece in enumerate(filter(None, pieces)):
            try:
                value = parse_json(piece, partial(self._damage.note, line))
            except Unreadable as error:
                raise Unreadable(f"line {line}: {error}") from error
            except ValueError as error:
                if is_finished and index == 0 and (halves := _unglued(piece)):
                    pieces += halves
                elif is_finished:
                    self._damage.note(line, str(error))
                elif piece.startswith((b"{", b"[")):
                    self._damage.unfinished_line = True
                continue
            if isinstance(value, dict):
                yield value
            elif _is_message_list(value):
                yield {"messages": value}
            else:
                self._damage.note(line, "not a JSON object")


def _unglued(data: bytes) -> list[bytes]:
    """The halves of a line where a writer went on after a crash, if the second is a whole record."""
    opening = data[: data.find(b'":', 0, 40) + 2]  # a file's records mostly open with the same key
    start = 0
    for _ in range(_PLACES_TO_UNGLUE if opening.startswith(b'{"') and len(data) < limits.MIB else 0):
        if (start := data.find(opening, start + 1)) < 0:
            break
        with suppress(orjson.JSONDecodeError):
            orjson.loads(data[start:])
            return [data[:start], data[start:]]
    return []


def _is_message_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) and "role" in item for item in value)
