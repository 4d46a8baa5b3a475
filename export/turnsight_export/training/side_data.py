"""Training data besides the labels: a judge's view of each turn, and made-up messages."""

import re
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from turnsight.errors import InputError
from turnsight.evaluation.labels import GROUPS
from turnsight.files import read_text
from turnsight.scoring.results import ENDINGS, REQUEST_TYPES

_WORD = re.compile(r"[^\W\d_]+")
# These are common in developers' Spanish, Portuguese, French, German and Italian, and are not English words.
_FOREIGN = (
    "que qué para não nao você pra uma por los las el del pero está esta est les une des pas je dans pour "
    "avec ça nicht und ist das ich bitte che sono"
)
_FOREIGN_WORDS = frozenset(_FOREIGN.split())
_Row = TypeVar("_Row")


class Judgement(Struct, frozen=True):
    """What a large model made of one turn, without seeing the reply."""

    file: str
    line: int
    forecast: Annotated[float, Meta(ge=0, le=1)]
    request: str
    ending: str
    standing: bool

    def __post_init__(self) -> None:
        _check_names(request=(self.request,), ending=(self.ending,))


class MadeUp(Struct, frozen=True):
    """A message without a transcript: the agent's last one if it has an `ending`, or else the person's."""

    text: str
    correction: bool | None = None
    kinds: tuple[str, ...] = ()
    request: str | None = None
    standing: bool | None = None
    ending: str | None = None
    language: str | None = None

    def __post_init__(self) -> None:
        if (self.correction is None) == (self.ending is None):
            raise ValueError("a message needs either `correction` or `ending`")
        _check_names(kinds=self.kinds, request=(self.request,), ending=(self.ending,))


def read_lines(path: Path, row: type[_Row]) -> list[_Row]:
    """Decode each line of a JSON-lines file as a `row`."""
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                rows.append(msgspec.json.decode(line, type=row, strict=False))
        except msgspec.DecodeError as error:
            raise InputError(f"{path}:{number}: {error}") from error
    return rows


def looks_english(text: str) -> bool:
    """A rough test: the text has no other script, and fewer than two words of a neighbouring language."""
    words = _WORD.findall(text.lower())
    other_script = sum(ord(letter) > 0x36F for word in words for letter in word)
    return other_script < 2 and len(_FOREIGN_WORDS.intersection(words)) < 2


def _check_names(**fields: tuple[str | None, ...]) -> None:
    known = {"kinds": (*GROUPS, "other"), "request": REQUEST_TYPES, "ending": tuple(ENDINGS)}
    for field, names in fields.items():
        if any(name is not None and name not in known[field] for name in names):
            raise ValueError(f"`{field}` must be one of {', '.join(known[field])}")
