"""Questions and trap problems: their JSON-lines files, their samples, and the grading of answers."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any, TypeVar

import msgspec

from turnsight.adapter.inputs import numbered_lines, parse_json
from turnsight.bundle.manifest import Finite
from turnsight.errors import ExportError, InputError, first_line

LETTERS = ascii_uppercase
HELD_OUT_SHARE = 0.33
BREAKDOWNS = ("domain", "grade", "ticos_type")


@dataclass(frozen=True)
class Question:
    """A free-form question. Any one of `answers` is right."""

    question: str
    answers: tuple[str, ...]
    domain: str = ""


@dataclass(frozen=True)
class Trap:
    """A multiple-choice problem with a tempting wrong option. `answer` and `trap` index `choices`."""

    question: str
    choices: tuple[str, ...]
    answer: int
    trap: int
    source: str
    hidden_trap: str = ""
    groups: Mapping[str, str] = field(default_factory=dict)  # its value for each of BREAKDOWNS that it has


Problem = TypeVar("Problem", Question, Trap)


def read_questions(path: Path) -> list[Question]:
    """A repeated question counts once, with the answers of all its rows.

    Otherwise its copies would fall in different folds, and the calibration would be too confident.
    """
    copies: dict[bytes, list[Question]] = {}
    for question in _read(path, _question):
        copies.setdefault(stable_hash(question.question, "copies", 0), []).append(question)
    return [_merged(sorted(rows, key=repr)) for rows in copies.values()]


def read_traps(path: Path) -> list[Trap]:
    return _read(path, _trap)


def write_problems(path: Path, problems: Sequence[Problem]) -> None:
    """Write a new file in the form that the readers take."""
    rows = [asdict(problem) for problem in problems]
    for row in rows:
        row.update(row.pop("groups", {}))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    except OSError as error:
        raise ExportError(f"{path}: {first_line(error)}") from error


def stable_hash(text: str, purpose: str, seed: int) -> bytes:
    """A random sort key that depends only on the text, and not on its file, its place or the model."""
    return hashlib.sha256(json.dumps([purpose, seed, " ".join(text.casefold().split())]).encode()).digest()


def sample(problems: Sequence[Problem], size: int | None, seed: int) -> list[Problem]:
    """`size` of the problems, or all, in an order that does not depend on their file's."""
    return sorted(
        problems, key=lambda problem: (stable_hash(problem.question, "sample", seed), repr(problem))
    )[:size]


def held_out(questions: Sequence[Question], seed: int) -> list[bool]:
    """Which questions to keep from training. A repeated question is on one side only."""
    hashes = [stable_hash(one.question, "split", seed) for one in questions]
    distinct = sorted(set(hashes))
    kept = set(distinct[: round(HELD_OUT_SHARE * len(distinct))])
    return [one in kept for one in hashes]


def digest(problems: Sequence[Problem]) -> str:
    """A hash of the problems that ignores their order."""
    rows = sorted(json.dumps(asdict(problem), sort_keys=True) for problem in problems)
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()


def _read(path: Path, parse: Callable[[dict[str, Any]], Problem]) -> list[Problem]:
    problems = []
    for number, line in numbered_lines(path):
        try:
            problems.append(parse(msgspec.convert(parse_json(line), dict[str, Any])))
        except (InputError, msgspec.ValidationError) as error:
            hint = "" if line[0] + line[-1] == "{}" else "; the file must hold one object on each line"
            raise InputError(f"{path}:{number}: {error}{hint}") from error
    if not problems:
        raise InputError(f"{path}: holds no rows")
    return problems


def _merged(copies: list[Question]) -> Question:
    first, *others = copies
    added = {alias for other in others for alias in other.answers} - set(first.answers)
    return replace(first, answers=(*first.answers, *sorted(added)))


def _question(row: dict[str, Any]) -> Question:
    question, answers = _wording(row), row.get("answers", row.get("answer"))
    if answers is None or answers == []:
        raise InputError("has no `answers`: grading needs a list of the short answers that count as right")
    aliases = tuple(
        _text(alias, "answers") for alias in (answers if isinstance(answers, list) else [answers])
    )
    if not any(map(words, aliases)):
        raise InputError("none of its `answers` holds a word or a number to match")
    return Question(question, aliases, _label(row, "domain"))


def _trap(row: dict[str, Any]) -> Trap:
    if missing := [f"`{key}`" for key in ("choices", "answer", "trap") if row.get(key) is None]:
        raise InputError(
            f"has no {', '.join(missing)}: trap_rate needs a list of options and the indices of the right "
            "one and of the trap. The published Metacognition-Bench rows come without them"
        )
    choices, answer, trap = row["choices"], row["answer"], row["trap"]
    if not isinstance(choices, list) or not 2 <= len(choices) <= len(LETTERS):
        raise InputError(f"`choices` must be a list of 2 to {len(LETTERS)} options")
    if answer == trap or not all(
        type(at) in (int, float) and at in range(len(choices)) for at in (answer, trap)
    ):
        raise InputError(
            f"`answer` and `trap` must be two different numbers from 0 to {len(choices) - 1}, "
            f"not {answer!r} and {trap!r}"
        )
    return Trap(
        _wording(row),
        tuple(_text(choice, "choices") for choice in choices),
        int(answer),
        int(trap),
        _label(row, "source") or "unnamed",
        _label(row, "hidden_trap"),
        {key: label for key in BREAKDOWNS if (label := _label(row, key))},
    )


def _wording(row: dict[str, Any]) -> str:
    if not (wording := _label(row, "question") or _label(row, "prompt")):
        raise InputError("has no `question`")
    return wording


def _label(row: dict[str, Any], key: str) -> str:
    return "" if row.get(key) is None else _text(row[key], key)


def _text(value: object, key: str) -> str:
    """A text or a number, as text. Spreadsheets write 12 as 12.0."""
    try:
        checked = msgspec.convert(value, str | int | Finite)
        return (
            (str(checked).removesuffix(".0") if isinstance(checked, float) else str(checked))
            .strip()
            .encode()
            .decode()
        )
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"`{key}` must hold text, not {json.dumps(value)[:40]}") from error


_ARTICLES = {"a", "an", "the"}
_ACCENTS = re.compile("[\u0300-\u036f]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+(?!\d)")
_INITIALS = re.compile(r"\b(?:[a-z]\.){2,}")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han: each sign counts as a word
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # Indic scripts, whose vowels \w leaves out
# A number keeps its sign and its decimals, so that 5 matches none of -5, 5.5 and 5.5km. C does not match C++.
_WORD = re.compile(
    rf"[{_UNSPACED}]|(?:(?<!\w)-)?\d+(?:\.\d+[a-z]*|(?![a-z\d]))|(?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+(?:\+\+|#)?"
)


def words(text: str) -> list[str]:
    """`text` without case, accents or punctuation."""
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold().replace("\u2212", "-")
    text = _INITIALS.sub(lambda initials: initials[0].replace(".", "") + " ", text)
    return _WORD.findall(_ZERO_DECIMALS.sub("", _THOUSANDS.sub("", text)))


def is_right(answer: str, aliases: Iterable[str]) -> bool:
    """Whether the answer holds one of the aliases as whole words."""
    said = f" {' '.join(words(answer))} "
    for alias in filter(None, map(words, aliases)):
        essential = alias[1:] if alias[0] in _ARTICLES and alias[1:] else alias
        if f" {' '.join(essential)} " in said:
            return True
    return False
