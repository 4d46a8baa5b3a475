"""Turns the rows of OpenCode's SQLite store into the records of `opencode export`.

OpenCode 1 keeps a session in `session`, `message` and `part`. OpenCode 2 uses `session_v2` and
`session_message`. A store that was upgraded has both, and may hold a session in each.
"""

import sqlite3
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby
from typing import Any

from turnsight.readers.fields import Record
from turnsight.readers.records import Records, parse_json
from turnsight.readers.warnings import Damage

_PARTS = """
    SELECT message.id, CAST(message.data AS BLOB), CAST(part.data AS BLOB)
    FROM message LEFT JOIN part ON part.message_id = message.id
    WHERE message.session_id = ? ORDER BY message.time_created, message.id, part.id
"""
_MESSAGES = "SELECT id, type, CAST(data AS BLOB) FROM session_message WHERE session_id = ? ORDER BY {order}"


def is_store(tables: set[str]) -> bool:
    has_sessions = not tables.isdisjoint(("session", "session_v2"))
    return has_sessions and ("session_message" in tables or {"message", "part"} <= tables)


def store_records(store: sqlite3.Connection, damage: Damage) -> Records:
    """Yield each session as an export without messages, and then its messages one at a time."""
    for info, is_version_2 in _sessions(store):
        yield None, {"info": info, "messages": []}
        if info["parentID"]:
            continue
        layouts = [_version_1(store, info["id"], damage), _version_2(store, info["id"], damage)]
        for messages in reversed(layouts) if is_version_2 else layouts:
            if first := next(messages, None):
                yield from ((None, message) for message in chain([first], messages))
                break


def _sessions(store: sqlite3.Connection) -> list[tuple[Record, bool]]:
    """Each session, and whether OpenCode 2 has it. The oldest is first, so a fork follows its origin."""
    sessions = {}
    for table in ("session", "session_v2"):
        if not _columns(store, table):
            continue
        query = f"SELECT id, parent_id, directory, CAST(time_created AS INTEGER) FROM {table} ORDER BY id"
        for session_id, parent, folder, created in store.execute(query):
            info = {"id": session_id, "parentID": parent, "directory": folder, "time": {"created": created}}
            sessions[session_id] = info, table == "session_v2"
    return sorted(sessions.values(), key=lambda session: session[0]["time"]["created"] or 0)


def _columns(store: sqlite3.Connection, table: str) -> set[str]:
    return {name for (name,) in store.execute("SELECT name FROM pragma_table_info(?)", [table])}


def _version_1(store: sqlite3.Connection, session_id: str, damage: Damage) -> Iterator[Record]:
    if not _columns(store, "message"):
        return
    for (message_id, data), rows in groupby(store.execute(_PARTS, [session_id]), lambda row: row[:2]):
        parsed = partial(_parsed, message_id=message_id, damage=damage)
        if info := parsed(data):
            parts = [part for *_, part_data in rows if part_data and (part := parsed(part_data))]
            yield {"info": info | {"id": message_id}, "parts": parts}


def _version_2(store: sqlite3.Connection, session_id: str, damage: Damage) -> Iterator[Record]:
    if not (columns := _columns(store, "session_message")):
        return
    query = _MESSAGES.format(order="seq" if "seq" in columns else "time_created, id")
    for message_id, kind, data in store.execute(query, [session_id]):
        if (message := _parsed(data, message_id, damage)) is not None:
            yield message | {"id": message_id, "type": kind}


def _parsed(data: Any, message_id: Any, damage: Damage) -> Record | None:
    place = f"message {message_id!r:.40}"
    try:
        value = parse_json(data or b"", partial(damage.note, place))
    except ValueError:
        value = None
    if isinstance(value, dict):
        return value
    damage.note(place, "not a JSON object")
    return None
