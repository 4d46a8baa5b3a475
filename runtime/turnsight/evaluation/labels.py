"""Reads a labels file, and matches each label to the turn whose reply it describes."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import msgspec

from turnsight.errors import InputError
from turnsight.files import read_text
from turnsight.scoring.results import Score
from turnsight.trace import Session, UserTurn
from turnsight.trace.boundaries import Boundary, turn_id

GROUPS = (
    "not_done",
    "unrequested",
    "rule_violation",
    "blind_action",
    "drift",
    "communication",
    "damage",
    "quality",
    "ungrounded",
)
"""The kinds of correction that have a head. A label may also say `other`."""

_KINDS = (*GROUPS, "other")
_SEPARATORS = ",;\t|"
_EMPTY_CELLS = ("", "NA", "N/A", "#N/A", "NaN", "NULL")
# A spreadsheet saves true and false in its user's language.
_TRUTH_WORDS = {
    **dict.fromkeys(("yes", "y", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), True),
    **dict.fromkeys(("no", "n", "falsch", "faux", "falso", "onwaar"), False),
}
_JSON = json.JSONDecoder(parse_constant=lambda _: None)  # Python writes a data frame's gaps as NaN

_Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Label:
    """Whether one reply was a correction, and of which kinds."""

    file: str
    reply_line: int | None
    correction: bool
    kinds: tuple[str, ...]
    group: str
    """Labels of one group share people or projects, so they are held out and resampled together."""
    fold: int | None
    turn_id: str | None = None
    """The row's `id`. It names the turn in a format where a line number cannot."""
    origin: str = field(default="a label", compare=False)
    """The labels file and the line in it, for messages."""


class Place(NamedTuple):
    """Where a boundary and its reply are in their transcript."""

    line: int | None
    has_reply: bool
    reply_line: int | None
    agent: str
    turn_id: str

    @classmethod
    def of(cls, score: Score) -> Self:
        reply = score.reply
        return cls(score.line, reply is not None, reply.line if reply else None, score.agent, score.id)

    @classmethod
    def at(cls, boundary: Boundary, reply: UserTurn | None, session: Session) -> Self:
        reply_line = reply.line if reply else None
        return cls(
            boundary.last.line, reply is not None, reply_line, session.agent, turn_id(boundary, session)
        )


def read_labels(path: Path) -> dict[str, list[Label]]:
    """The labels of each transcript that the file names. Raises `InputError`."""
    by_file: dict[str, list[Label]] = {}
    for origin, row in _rows(path):
        try:
            if not isinstance(row, dict):
                raise ValueError("a label must be a JSON object")
            label = _label({_snake_case(key): value for key, value in row.items()}, origin)
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from error
        by_file.setdefault(label.file, []).append(label)
    if not by_file:
        raise InputError(f"{path}: holds no label")
    return by_file


def _correction_and_kinds(row: _Row) -> tuple[bool, tuple[str, ...]]:
    word = row.get("correction")
    correction = _convert("correction", _TRUTH_WORDS.get(str(word).lower(), word), bool, "true or false")
    # A cell holds the list as text, such as "Not done, drift" or "['not_done', 'drift']".
    names = re.findall(r"[^,;|/\[\]'\"]+", str(row.get("kinds") or ""))
    kinds = tuple(_snake_case(name) for name in names if name.strip())
    if unknown := [kind for kind in kinds if kind not in _KINDS]:
        raise ValueError(f"`kinds` must be a list of these: {', '.join(_KINDS)}; found {unknown[0]!r}")
    return correction, kinds


def match_labels(
    labels: Iterable[Label], places: Sequence[Place], warn: Callable[[str], None] = lambda _: None
) -> dict[int, Label]:
    """The label of each boundary of one file, by the boundary's index in `places`.

    A label that names no reply, or that repeats or contradicts another, is left out, and `warn` names it.
    """

    def refuse(label: Label, cause: str) -> None:
        warn(f"{label.origin}: not used: {cause}")

    on_reply: dict[int, list[Label]] = {}
    before_reply: dict[int, list[Label]] = {}
    for label in labels:
        try:
            index, exact = _find_reply(label, places)
            (on_reply if exact else before_reply).setdefault(index, []).append(label)
        except LookupError as error:
            refuse(label, str(error))
    for index in sorted(on_reply.keys() & before_reply.keys()):
        for label in before_reply[index]:
            refuse(label, f"{_target(label)} is not a reply, and the next reply has its own label")

    matched: dict[int, Label] = {}
    for index, same in sorted((before_reply | on_reply).items()):
        first = next((label for label in same if label.kinds), same[0])
        disagree = any(_contradicts(first, label) for label in same)
        if not disagree:
            matched[index] = first
        for label in same:
            if disagree:
                refuse(label, f"the {len(same)} labels for {_target(label)} contradict each other")
            elif label is not first:
                refuse(label, f"it repeats {first.origin}")
    return matched


def _find_reply(label: Label, places: Sequence[Place]) -> tuple[int, bool]:
    """The index of the label's boundary, and whether the label is on the reply itself and not before it."""
    replied = {index: place for index, place in enumerate(places) if place.has_reply}
    line = label.reply_line
    if line is None:
        found = [index for index, place in replied.items() if place.turn_id == label.turn_id]
    else:
        found = [index for index, place in replied.items() if _is_on_reply(line, place)]
    if len(found) > 1:
        found = [index for index in found if places[index].turn_id == label.turn_id] or found
    if len(found) > 1:
        raise LookupError(f"{_target(label)} could be any of {len(found)} replies")
    if found:
        return found[0], True
    if line is None:
        raise LookupError(f"{label.file} has no answered turn with the id {label.turn_id}")
    for index, place in replied.items():
        # Between a boundary and its reply there are only records that are no events.
        if place.line and place.reply_line and place.line < line < place.reply_line:
            return index, False
    lines = [place.reply_line for place in replied.values() if place.reply_line]
    if not lines:
        raise LookupError(f"{label.file} has no " + ("line numbers; give `turn_id`" if replied else "reply"))
    if line > max(lines):
        raise LookupError(f"{_target(label)} is after its last reply, which is on line {max(lines)}")
    nearest = min(lines, key=lambda other: abs(other - line))
    raise LookupError(f"{_target(label)} is not a reply; the nearest reply is on line {nearest}")


def _is_on_reply(line: int, place: Place) -> bool:
    """Codex writes each prompt twice, on consecutive lines."""
    return line == place.reply_line or (place.agent == "codex" and line - 1 == place.reply_line)


def _contradicts(one: Label, other: Label) -> bool:
    if one.correction != other.correction:
        return True
    return bool(one.correction and one.kinds and other.kinds) and set(one.kinds) != set(other.kinds)


def _target(label: Label) -> str:
    where = f"turn {label.turn_id}" if label.reply_line is None else f"line {label.reply_line}"
    return f"{where} of {label.file}"


def _label(row: _Row, origin: str) -> Label:
    text, line = Annotated[str, msgspec.Meta(min_length=1)], Annotated[int, msgspec.Meta(ge=1)]
    file = _convert("file", row.get("file"), text, "a transcript's path")
    its_id = None if row.get("turn_id") is None else str(row["turn_id"])
    reply_line = None
    if row.get("reply_line") is not None or not its_id:
        reply_line = _convert(
            "reply_line", _plain_digits(row.get("reply_line")), line, "a line number from 1"
        )
    fold = _convert("fold", _plain_digits(row.get("fold")), int | None, "a whole number")
    group = file if row.get("group") is None else str(row["group"])
    return Label(file, reply_line, *_correction_and_kinds(row), group, fold, its_id, origin)


def _convert(name: str, value: object, kind: Any, expected: str) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)  # a cell holds a number or a boolean as text
    except msgspec.ValidationError as error:
        found = "nothing" if value is None else repr(value)
        raise ValueError(f"`{name}` must be {expected}; found {found}") from error


def _plain_digits(value: object) -> object:
    """A whole number without a spreadsheet's formatting: 1,234 or 1.234 is 1234, and 12,0 is 12."""
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"\d{1,3}[.,]000", value):
        raise ValueError(f"{value} could be {value[:-4]} or {value[:-4]}000; write it with digits only")
    if re.fullmatch(r"[1-9]\d{0,2}([\s,.']\d{3})+", whole := re.sub(r"[.,]00?$", "", value)):
        return re.sub(r"\D", "", whole)
    return whole


def _rows(path: Path) -> Iterator[tuple[str, object]]:
    """Each row of JSON lines, a JSON array, CSV or TSV, after its place in the file."""
    text = read_text(path)
    read = {"{": _json_lines, "[": _json_array, "": _json_lines}.get(text.lstrip()[:1], _table)
    return read(path, text)


def _json_lines(path: Path, text: str) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                yield f"{path}:{number}", _JSON.decode(line)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}:{number}: not JSON; each line must hold one label") from error


def _json_array(path: Path, text: str) -> Iterator[tuple[str, object]]:
    try:
        rows = _JSON.decode(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a JSON array of labels: {error}") from error
    return ((f"{path}: label {number}", row) for number, row in enumerate(rows, 1))


def _table(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """The header is the first row with a `correction` column, so a title may stand above it."""
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            if not (header := next(filter(None, map(_header, reader)), None)):
                continue
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise InputError(f"{path}:{reader.line_num}: two columns are named `{twice[0]}`")
            for row in reader:
                origin, cells = f"{path}:{reader.line_num}", [cell.strip() for cell in row]
                if any(cells[len(header) :]):
                    raise InputError(f"{origin}: more cells than the header has; put a list in quotes")
                if any(cells) and _header(cells) != header:  # joined files repeat their header
                    pairs = zip(header, cells, strict=False)
                    yield origin, {name: cell for name, cell in pairs if cell not in _EMPTY_CELLS}
            return
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: not a table: {error}") from error
    raise InputError(f"{path}: not JSON, and not a table whose header has a `correction` column")


def _header(row: list[str]) -> list[str] | None:
    names = [_snake_case(cell) for cell in row]
    return names if "correction" in names and sum(map(bool, names)) > 1 else None


def _snake_case(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())
