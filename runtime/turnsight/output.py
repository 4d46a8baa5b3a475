"""Escapes text from transcripts, so that it cannot control a terminal."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

# Control characters, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return `text` on one line, with its control characters escaped."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def json_line(row: Mapping[str, Any]) -> str:
    """All ASCII, so that it survives any locale and no text in it can act on a terminal."""
    return json.dumps(row).replace("\x7f", "\\u007f")


def quick_json_line(row: Mapping[str, Any]) -> str:
    """`json_line` several times faster, for a row whose numbers are all finite. 1e-05 is written 0.00001."""
    with suppress(UnicodeEncodeError):  # a lone surrogate
        if (line := msgspec.json.encode(row)).isascii() and b"\x7f" not in line:
            return msgspec.json.format(line, indent=0).decode()
    return json_line(row)
