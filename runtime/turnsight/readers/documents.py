"""JSON that is not one value a line: an array of records, or indented objects."""

import re
from collections.abc import Iterator
from functools import partial

from turnsight.readers import limits
from turnsight.readers.damage import Damage, Unreadable
from turnsight.readers.fields import Record
from turnsight.readers.parsing import TOO_DEEP, check_value_count, parse_json

# A string that has lost its closing quote ends with its line, so that the damage stays there.
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\\n]++|\\.?)*+"?)*+([\[\]{}])')


def document_records(data: bytes, line: int, damage: Damage) -> Iterator[tuple[int, Record]]:
    """Each outermost object, with the number of its first line. `data` starts on `line`."""
    check_value_count(data)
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
    """Where each object starts and ends, and the brackets that it lacks; None if nothing can be saved.

    An object that was cut short is closed after the last whole item of one of its lists.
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
            if len(open_brackets) > limits.MAX_NESTING:
                raise Unreadable(f"its JSON is {TOO_DEEP}")
        else:
            open_brackets.pop()
            if not open_brackets:
                yield start, position, b""
            elif open_brackets == b"{[":
                last_item = position
    if open_brackets:
        yield start, last_item, b"]}" if last_item else None
