"""Keeps results between runs, in SQLite. The cache only saves time, so any fault in it counts as a miss."""

import hashlib
import os
import sqlite3
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import msgspec

from turnsight.errors import TurnsightError, first_line
from turnsight.readers import READER_VERSION, identity_files
from turnsight.scoring.results import ROW_VERSION, FileResult

SCHEMA_VERSION = 1
_PAYLOAD_VERSION = 2
"""Raise this when the stored form of a result changes. Rows of other versions are then misses."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS results (
    slot BLOB PRIMARY KEY,     -- which file, scored how; a hash, so that no path is stored
    state BLOB NOT NULL,       -- the file as it was, and the code that read it
    checksum INTEGER NOT NULL, -- SQLite does not notice a flipped bit inside a value
    payload BLOB NOT NULL
)
"""
_BUSY_SECONDS = 2
_WRITE_EVERY_SECONDS = 1
# A newer file is not cached: a second change within one tick of the file system's clock keeps its times.
_SETTLE_NS, _COARSE_SETTLE_NS = 20_000_000, 2_000_000_000

_Stored = TypeVar("_Stored")


class Key(NamedTuple):
    slot: bytes
    state: bytes


class CacheInfo(NamedTuple):
    path: Path
    results: int
    size: int


def cache_path() -> Path:
    """Each schema has its own file, so that two releases on one machine can both use the cache."""
    if chosen := os.environ.get("TURNSIGHT_CACHE_DIR"):
        folder = Path(chosen)
    elif sys.platform == "darwin":  # platformdirs would follow XDG_CACHE_HOME, and leave a cache behind
        folder = Path(os.path.expanduser("~/Library/Caches/turnsight"))  # noqa: PTH111 - Path raises without a home
    else:
        import platformdirs  # a run without the cache does not need it

        folder = platformdirs.user_cache_path("turnsight", appauthor=False)
    return folder / f"results-{SCHEMA_VERSION}.sqlite"


def _file_key(source: str, settings: str) -> Key | None:
    try:
        if source == "-" or not (os.path.isfile(source) or os.path.isdir(source)):  # noqa: PTH112, PTH113
            return None
        stats = [file.stat() for file in identity_files(source)]
    except (OSError, ValueError):
        return None
    for stat in stats:
        settle = _SETTLE_NS if stat.st_mtime_ns % 10**7 else _COARSE_SETTLE_NS
        if 0 <= time.time_ns() - stat.st_mtime_ns < settle:
            return None
    states = [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    # The path as it was typed is in the key too, because some formats take their session id from it.
    slot = _digest(os.path.realpath(source), source, settings)
    return Key(slot, _digest(_PAYLOAD_VERSION, READER_VERSION, ROW_VERSION, states))


class Cache:
    """The results that were scored with one set of `settings`. If those are None, it stores nothing."""

    def __init__(self, settings: str | None) -> None:
        self._settings = settings
        self._path = cache_path() if settings else Path()
        self._unwritten: list[tuple[bytes, bytes, int, bytes]] = []
        self._written_at = time.monotonic()
        self._db: sqlite3.Connection | None = None
        for _ in range(2):  # the first try removes a damaged file
            if settings and not self._db:
                with self._ignoring_faults():
                    self._db = _connect(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._write()
        self._close()

    @property
    def is_usable(self) -> bool:
        return self._db is not None

    def key(self, source: str) -> Key | None:
        """Returns None for a pipe, a missing file, or a file that has only just changed."""
        return _file_key(source, self._settings) if self._settings else None

    def named_key(self, name: str, *state: object) -> Key:
        """A key for `load` and `store`. A new `state` replaces what was stored under the same `name`."""
        return Key(_digest(name, self._settings), _digest(READER_VERSION, state))

    def load(self, key: Key | None, form: type[_Stored]) -> _Stored | None:
        with suppress(msgspec.DecodeError):
            if payload := self._payload(key):
                return msgspec.json.decode(payload, type=form)
        return None

    def store(self, key: Key, value: object) -> None:
        """The caller makes sure that `value` holds no text from a transcript."""
        try:
            payload = msgspec.json.encode(value)
        except UnicodeEncodeError:  # the session is named after a file whose name is not UTF-8
            return
        self._unwritten.append((*key, _checksum(key, payload), payload))
        if time.monotonic() - self._written_at >= _WRITE_EVERY_SECONDS:
            self._write()

    def has(self, key: Key | None) -> bool:
        return self._payload(key) is not None

    def get(self, key: Key | None, source: str) -> FileResult | None:
        if not (result := self.load(key, FileResult)):
            return None
        for score in result.scores:  # nobody else has them yet, and copies would slow a cached run by a fifth
            object.__setattr__(score, "source", source)
        return replace(result, source=source, warnings=tuple(source + rest for rest in result.warnings))

    def put(self, key: Key | None, result: FileResult) -> None:
        """Stores a result without its path. An error is not stored, as its cause may be outside the file."""
        if not key or result.error or any(score.text for score in result.scores):
            return
        if key == self.key(result.source):  # otherwise the file changed while we read it
            self.store(key, result.renamed(""))

    def _payload(self, key: Key | None) -> bytes | None:
        if not (key and self._db):
            return None
        with self._ignoring_faults():
            query = "SELECT checksum, payload FROM results WHERE slot = ? AND state = ?"
            row = self._db.execute(query, key).fetchone()
            if row and isinstance(row[1], bytes) and row[0] == _checksum(key, row[1]):
                return row[1]
        return None

    def _write(self) -> None:
        rows, self._unwritten, self._written_at = self._unwritten, [], time.monotonic()
        if self._db and rows:
            with self._ignoring_faults(), self._db:
                self._db.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", rows)

    def _close(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    @contextmanager
    def _ignoring_faults(self) -> Iterator[None]:
        """After any fault, the run goes on without the cache. A damaged cache is removed and built again."""
        try:
            yield
        except (sqlite3.Error, OSError, ValueError, MemoryError) as error:
            self._close()
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_OK) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                with suppress(OSError):
                    _remove(self._path)


def cache_info() -> CacheInfo:
    path = cache_path()
    try:
        if not path.exists():
            return CacheInfo(path, 0, 0)
        db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
        try:
            return CacheInfo(
                path, db.execute("SELECT count(*) FROM results").fetchone()[0], path.stat().st_size
            )
        finally:
            db.close()
    except (sqlite3.Error, OSError) as error:
        raise TurnsightError(f"{path}: {first_line(error)}; `turnsight cache clear` removes it") from error


def clear_cache() -> Path:
    path = cache_path()
    try:
        _remove(path)
    except OSError as error:
        raise TurnsightError(f"{path}: {first_line(error)}") from error
    return path


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=_BUSY_SECONDS)
    try:
        if db.execute("PRAGMA user_version").fetchone()[0] != SCHEMA_VERSION:
            db.executescript(f"{_SCHEMA}; PRAGMA user_version = {SCHEMA_VERSION}")
        db.execute("PRAGMA synchronous = OFF")  # a power cut may cost the cache, which the checksums notice
    except sqlite3.Error:
        db.close()
        raise
    return db


def _remove(path: Path) -> None:
    for file in (path, Path(f"{path}-journal")):
        file.unlink(missing_ok=True)


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()[:16]


def _checksum(key: Key, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(key.slot + key.state))
