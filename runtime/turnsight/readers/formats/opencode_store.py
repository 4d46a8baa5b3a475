"""OpenCode's SQLite store, as the records of an export. It may be live, so it is only ever read."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from turnsight.errors import UnknownFormatError, first_line
from turnsight.readers import limits
from turnsight.readers.damage import Damage, Unreadable
from turnsight.readers.fields import Record
from turnsight.readers.parsing import parse_json
from turnsight.readers.records import Records

_SESSIONS = "SELECT id, parent_id, directory, time_created FROM session ORDER BY time_created, id"
_PARTS = """
    SELECT message.id, CAST(message.data AS BLOB), CAST(part.data AS BLOB)
    FROM message LEFT JOIN part ON part.message_id = message.id
    WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id
"""
_ONLY_IN_THE_NEWER_TABLE = """
    SELECT count(*) FROM (SELECT DISTINCT session_id AS id FROM session_message) AS newer
    WHERE NOT EXISTS (SELECT 1 FROM message WHERE message.session_id = newer.id)
"""


def store_records(source: str, damage: Damage, stack: ExitStack) -> Records:
    path = Path(source).resolve()
    if not path.is_file():
        raise Unreadable("an SQLite store must be given by its path, not through a pipe")
    # Without a log nobody is writing, and a plain read-only connection would create one beside the file.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        store = stack.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)))
        store.text_factory = lambda data: data.decode(errors="replace")
        store.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.MAX_LINE)
        tables = {name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise _unreadable(error) from error
    if not {"session", "message", "part"} <= tables:
        raise UnknownFormatError(f"{source}: an SQLite database, but not OpenCode's")
    with suppress(sqlite3.Error):  # most stores have no such table
        if unread := store.execute(_ONLY_IN_THE_NEWER_TABLE).fetchone()[0]:
            damage.elsewhere = (
                f"the table `session_message` is not read, and alone holds {unread:,} of its sessions"
            )
    return _records(store, damage)


def _records(store: sqlite3.Connection, damage: Damage) -> Records:
    try:
        for session_id, parent, directory, created in store.execute(_SESSIONS).fetchall():
            info = {
                "id": session_id,
                "parentID": parent,
                "directory": directory,
                "time": {"created": created},
            }
            yield None, {"info": info, "messages": []}
            if not parent:
                yield from ((None, message) for message in _messages(store, session_id, damage))
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise _unreadable(error) from error


def _messages(store: sqlite3.Connection, session_id: str, damage: Damage) -> Iterator[Record]:
    for (message_id, data), rows in groupby(store.execute(_PARTS, [session_id]), lambda row: row[:2]):
        parsed = partial(_parsed, place=f"message {message_id!r:.40}", damage=damage)
        if info := parsed(data):
            parts = [part for *_, part_data in rows if part_data and (part := parsed(part_data))]
            yield {"info": info | {"id": message_id}, "parts": parts}


def _parsed(data: Any, place: str, damage: Damage) -> Record | None:
    try:
        value = parse_json(data or b"", partial(damage.note, place))
    except ValueError:
        value = None
    if isinstance(value, dict):
        return value
    damage.note(place, "not a JSON object")
    return None


def _unreadable(error: Exception) -> Unreadable:
    return Unreadable(f"cannot read the SQLite store: {first_line(error)}")
