"""Opens a transcript: as a stream of UTF-8, whatever its compression and encoding, or as an SQLite store."""

import codecs
import io
import json
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from turnsight.errors import first_line
from turnsight.readers.warnings import Damage, Unreadable

STANDARD_INPUT = "-"
MIB = 1 << 20
# A file that passes one of these limits is refused. A JSON-lines file as a whole has no limit.
MAX_LINE = 128 * MIB
MAX_DOCUMENT = 128 * MIB
MAX_DECOMPRESSED = 2048 * MIB
MAX_NESTING = 1000
MAX_VALUES = 4_000_000  # in one line or document; once parsed, `{}` takes a hundred times as much memory

_BUFFER = 1 << 18
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
# A virtual table's columns cannot be listed without the extension that made it.
_TABLES_AND_COLUMNS = """
    SELECT name FROM sqlite_master WHERE type = 'table'
    UNION SELECT t.name || '.' || c.name
    FROM (SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0) t, pragma_table_info(t.name) c
"""


def too_large(what: str, limit: int) -> Unreadable:
    return Unreadable(f"{what} is over the limit of {limit // MIB:,} MiB")


@contextmanager
def open_transcript(source: str, damage: Damage) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if source == STANDARD_INPUT else stack.enter_context(_open(source))
        except (ValueError, AttributeError) as error:  # the path holds a NUL, or standard input is closed
            raise Unreadable(f"cannot be opened: {first_line(error)}") from error
        start, file = _peek(file)
        if start.startswith((_GZIP, _ZSTD)):
            if file.seekable():
                _check_decompressed_size(file, start)
            start, file = _peek(_stream(_decompressed(file, start, damage)))
        if (encoding := json.detect_encoding(start)) != "utf-8":
            file = _stream(text.encode() for text in codecs.iterdecode(_chunks(file), encoding, "replace"))
        yield file


@contextmanager
def open_store(source: str) -> Iterator[tuple[sqlite3.Connection, set[str]]]:
    """A connection, and the name of each `table` and `table.column`.

    The connection is read-only, because the agent may be using the store.
    """
    path = Path(source).resolve()
    if not path.is_file():
        raise Unreadable("an SQLite store must be given by its path, not through a pipe")
    # Without a write-ahead log, nobody is writing. `mode=ro` would then create a log beside the file.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with store_errors(), closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as store:
        store.text_factory = lambda data: data.decode(errors="replace")
        store.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_LINE)
        yield store, {name for (name,) in store.execute(_TABLES_AND_COLUMNS)}


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise Unreadable(f"cannot read the SQLite store: {first_line(error)}") from error


def _open(source: str) -> IO[bytes]:
    return Path(source).open("rb", buffering=_BUFFER)


def _peek(file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """Return the first bytes, and a stream that still starts with them."""
    start = file.read(4)
    if not file.seekable():
        return start, _stream(chain([start], _chunks(file)))
    file.seek(-len(start), io.SEEK_CUR)
    return start, file


def _check_decompressed_size(file: IO[bytes], magic: bytes) -> None:
    """Decompress once without parsing, so that a file that is too large is refused quickly."""
    position = file.tell()
    for _ in _decompressed(file, magic, Damage()):
        pass
    file.seek(position)


def _decompressed(file: IO[bytes], magic: bytes, damage: Damage) -> Iterator[bytes]:
    if magic.startswith(_GZIP):
        import gzip
        import zlib

        stream: io.BufferedIOBase = gzip.GzipFile(fileobj=file, mode="rb")
        errors: tuple[type[Exception], ...] = (EOFError, gzip.BadGzipFile, zlib.error)
    else:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        stream, errors = zstd.ZstdFile(file), (EOFError, zstd.ZstdError)
    size = 0
    try:
        while chunk := stream.read1(_BUFFER):
            size += len(chunk)
            if size > MAX_DECOMPRESSED:
                raise too_large("its decompressed size", MAX_DECOMPRESSED)
            yield chunk
    except errors as error:
        if not size:
            raise Unreadable(f"cannot be decompressed: {first_line(error)}") from error
        damage.note_break(f"byte {size:,}", "the compressed data breaks off, and the rest is lost")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _BUFFER), b"")


def _stream(chunks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Chunks(chunks), _BUFFER)


class _Chunks(io.RawIOBase):
    """A readable file that is made from an iterator of bytes."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(chunk))
        buffer[:size], self._left = chunk[:size], chunk[size:]
        return size
