"""Clips the text of events, and makes it valid Unicode."""

import re
from typing import Any

MAX_TEXT = 4000
MAX_HUNK = 2000
MAX_ARGUMENT = 500
CLIP_MARK = "\n...[clipped]...\n"

_SURROGATE = re.compile("[\ud800-\udfff]")


def clip(text: str, limit: int) -> str:
    """Remove the middle of a text that is longer than `limit`. A second clip changes nothing."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return text[:head] + CLIP_MARK + text[len(text) - (limit - head) :]


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON can hold but UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def well_formed_json(value: Any) -> Any:
    """Apply `well_formed` to every string in a JSON value."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, list):
        return [well_formed_json(item) for item in value]
    if isinstance(value, dict):
        return {well_formed_json(key): well_formed_json(item) for key, item in value.items()}
    return value
