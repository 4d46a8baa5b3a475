"""Helpers that read the fields of a record. A wrong type raises `TypeError`, which counts as damage."""

from datetime import UTC, datetime
from typing import Any

from turnsight.trace import Assistant, Event, Thinking

Record = dict[str, Any]


def string(value: Any) -> str:
    """A field that must be text. Null counts as empty."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    raise TypeError(type(value))


def string_or_none(value: Any) -> str | None:
    """A field that no model reads. A value of another type is dropped, and the record is kept."""
    return value if isinstance(value, str) else None


def unique_id(value: Any) -> str | None:
    """An id, or None if it is missing or was redacted and so is no longer unique."""
    return value if value and isinstance(value, str) and "REDACTED" not in value else None


def iso_time(value: Any) -> str | None:
    """A time in ISO 8601, from ISO text or from seconds or milliseconds since 1970."""
    if isinstance(value, str):
        if value[10:11] == "T" and value[4] == "-":
            return value
        return value.replace(" ", "T", 1) if value[4:5] == "-" and value[:4].isdigit() else None
    if not isinstance(value, int | float) or not 1e8 < value < 1e13:
        return None
    moment = datetime.fromtimestamp(value / 1000 if value > 1e10 else value, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def is_failure(exit_code: Any) -> bool:
    """Null and -1 mean that the command is still running."""
    return exit_code is not None and float(exit_code) not in (0, -1)


def text_parts(content: Any) -> list[str]:
    """The texts in a message's content, which is a string or a list of parts."""
    if not isinstance(content, list):
        return [string(content)]
    return [string(part["text"]) for part in content if "text" in part]


def text_of(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(text_parts(content))


def between_tags(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()


def said(content: Any) -> list[Event]:
    """The agent's message as a list of one event, or of none if it is empty."""
    text = text_of(content).strip()
    return [Assistant(text)] if text else []


def thought(content: Any) -> list[Event]:
    """The agent's reasoning as a list of one event, or of none if it is empty."""
    text = text_of(content).strip()
    return [Thinking(text)] if text else []
