"""From a path to a stream of UTF-8, whatever the file's compression and encoding."""

import codecs
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from turnsight.errors import first_line
from turnsight.readers import limits
from turnsight.readers.damage import Damage, Unreadable, too_large

STANDARD_INPUT = "-"
_BUFFER = 1 << 18
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_ENCODING_OF_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ENCODING_OF_ZEROS = {b"\1\0\1\0": "utf-16-le", b"\0\1\0\1": "utf-16-be"}  # two ASCII characters


@contextmanager
def open_transcript(source: str, damage: Damage) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        try:
            file: IO[bytes] = (
                sys.stdin.buffer if source == STANDARD_INPUT else stack.enter_context(_open(source))
            )
        except (ValueError, AttributeError) as error:  # a NUL in the path, or standard input closed
            raise Unreadable(f"cannot be opened: {first_line(error)}") from error
        start, file = _peek(file)
        if start.startswith((_GZIP, _ZSTD)):
            if file.seekable():
                _check_decompressed_size(file, start)
            start, file = _peek(_stream(_decompressed(file, start, damage)))
        if encoding := _wide_encoding(start):
            texts = codecs.iterdecode(_chunks(file), encoding, errors="replace")
            file = _stream(text.encode() for text in texts)
        yield file


def _open(source: str) -> IO[bytes]:
    return Path(source).open("rb", buffering=_BUFFER)


def _peek(file: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    """The first bytes, and a stream that still has them."""
    start = file.read(4)
    if not file.seekable():
        return start, _stream(chain([start], _chunks(file)))
    file.seek(-len(start), io.SEEK_CUR)
    return start, file


def _wide_encoding(start: bytes) -> str | None:
    for bom, encoding in _ENCODING_OF_BOM.items():
        if start.startswith(bom):
            return encoding
    return _ENCODING_OF_ZEROS.get(bytes(min(byte, 1) for byte in start))


def _check_decompressed_size(file: IO[bytes], magic: bytes) -> None:
    """A dry run, so that the refusal does not wait for gigabytes to be parsed."""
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
            if size > limits.MAX_DECOMPRESSED:
                raise too_large("its decompressed size", limits.MAX_DECOMPRESSED)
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
    """Pieces of bytes as a file."""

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
