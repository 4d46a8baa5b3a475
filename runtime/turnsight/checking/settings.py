"""The settings of `check`. A TOML file and the flags use the same names, and get the same validation."""

import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec

from turnsight.errors import InputError, first_line
from turnsight.files import read_text
from turnsight.trace.evidence import DESCRIPTIONS

OWN_FILE = "turnsight.toml"
PYPROJECT = "pyproject.toml"

_TOML_ENDINGS = ("toml", "tml", "tom", "tmol", "toml.txt", "toml.toml")
_OTHER_ENDINGS = ("", "cfg", "conf", "ini", "json", "txt", "yaml", "yml")
_BLOCKING_SETTING = re.compile(rb"""(?<![-\w])fail-(on|above)["']?\s*[:=]""")

_Text = Annotated[str, msgspec.Meta(pattern=r"\S")]


class SettingsError(InputError):
    """A setting or a flag is unknown, or has a value that it cannot take."""


@dataclass(frozen=True, slots=True)
class Settings:
    """What a project asks of `check`. docs/ci.md describes each setting."""

    fail_above: float | None = None
    fail_on: tuple[str, ...] = ()
    fail_commits: bool = False
    """Whether the rules also fail the turns that made a commit, and not only the final turns."""
    review_budget: float | None = None
    """The share of turns to point out, which must be one of the bundle's bands."""
    model: Path | None = None
    model_hash: str | None = None
    precision: str | None = None
    waivers: Mapping[str, str] = field(default_factory=dict)
    """For the id of each waived turn, the reason."""
    file: Path | None = None
    """The settings file that was read."""

    def updated(self, entries: Mapping[str, object], origin: str) -> Self:
        """A copy in which `entries` replace these settings. An error puts `origin` before the key."""
        changes: dict[str, Any] = {}
        for key, value in entries.items():
            if key not in _PARSERS:
                raise SettingsError(f"{origin}{key}: unknown setting; {_suggestion(key, _PARSERS)}")
            try:
                changes[key.replace("-", "_")] = _PARSERS[key](value)
            except ValueError as error:
                raise SettingsError(f"{origin}{key}: {error}") from error
        return replace(self, **changes)


def read_settings(file: Path) -> Settings:
    """The settings in `file`. If its name ends in pyproject.toml, they are under [tool.turnsight]."""
    if (entries := _entries(file)) is None:
        raise SettingsError(f"{file}: it has no [tool.turnsight]")
    return _settings(file, entries)


def find_settings() -> Settings:
    """The nearest settings from the working folder up to the repository's root, or else the defaults.

    A file name or heading that is nearly right is an error. If it were ignored, a check that should
    block would only advise.
    """
    here = Path.cwd()
    for folder in (Path(os.path.relpath(folder)) for folder in (here, *here.parents)):
        if misnamed := next(filter(_is_misnamed, sorted(folder.glob("*"))), None):
            raise SettingsError(f"{misnamed}: settings must be TOML in a file named {OWN_FILE}; rename it")
        files = [folder / name for name in (OWN_FILE, PYPROJECT) if os.path.lexists(folder / name)]
        found = [(file, entries) for file in files if (entries := _entries(file)) is not None]
        if len(found) > 1:
            raise SettingsError(f"{files[0]} and {files[1]} both hold settings; keep them in one")
        if found:
            return _settings(*found[0])
        if os.path.lexists(folder / ".git"):
            break
    return Settings()


def _settings(file: Path, entries: dict[str, Any]) -> Settings:
    if heading := next((key for key in entries if _resembles(key, "tool", "turnsight")), None):
        raise SettingsError(f"{file}: remove the heading with `{heading}`; here the settings need no heading")
    settings = Settings(file=file).updated(entries, f"{file}: ")
    if settings.model and os.path.lexists(beside := file.parent / settings.model):
        return replace(settings, model=beside)
    return settings


def _entries(file: Path) -> dict[str, Any] | None:
    """None for a pyproject.toml that has no settings of ours."""
    try:
        document = tomllib.loads(read_text(file))
    except InputError as error:
        raise SettingsError(str(error)) from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{file}: not TOML: {first_line(error)}") from error
    if not file.name.lower().endswith(PYPROJECT):
        return document
    entries = None
    for keys, value in _walk(document):
        if keys == ("tool", "turnsight") and isinstance(value, dict):
            entries = value
        elif _is_misplaced(keys, value):
            raise SettingsError(f"{file}: {'.'.join(keys)}: did you mean the table [tool.turnsight]?")
    return entries


def _walk(table: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each value of a pyproject.toml with the keys that lead to it, except for those in our own table."""
    for key, value in table.items():
        yield (keys := (*above, key)), value
        if isinstance(value, dict) and keys != ("tool", "turnsight"):
            yield from _walk(value, keys)


def _is_misplaced(keys: tuple[str, ...], value: object) -> bool:
    """Whether this entry was meant as our table. Others may name turnsight as a dependency or a script."""
    *above, name = keys
    near_the_top = len(above) <= 1 and all(_resembles(key, "tool") for key in above)
    if near_the_top and _resembles(name, "turnsight", "tool.turnsight"):
        return True
    has_rule = isinstance(value, dict) and not value.keys().isdisjoint(("fail-on", "fail-above"))
    return has_rule and "turnsight" in name.lower()


def _is_misnamed(file: Path) -> bool:
    stem, _, ending = file.name.lower().lstrip("._").partition(".")
    if not _resembles(stem.removesuffix("rc"), "turnsight"):
        return False
    with suppress(OSError):
        # On a file system that ignores letter case, TurnSight.toml is the file that we read.
        if file.with_name(OWN_FILE).exists() and file.samefile(file.with_name(OWN_FILE)):
            return False
        if ending in _OTHER_ENDINGS and file.is_file():  # it may also be a report or a workflow
            return bool(_BLOCKING_SETTING.search(file.read_bytes()))
    return ending in _TOML_ENDINGS and file.name != OWN_FILE


def _resembles(word: str, *names: str) -> bool:
    """Whether `word` is one of `names`, apart from letter case and one typing mistake."""
    similar_length = [name for name in names if abs(len(name) - len(word)) <= 1]
    return bool(get_close_matches(word.lower(), similar_length, cutoff=0.85))


def _convert(value: object, kind: Any, expected: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"must be {expected}, not {value!r}") from error


def _probability(value: object) -> object:
    return _convert(value, Annotated[float, msgspec.Meta(ge=0, le=1)], "a number from 0 to 1")


def _share(value: object) -> float:
    if number := re.fullmatch(r"([0-9]*\.?[0-9]+) ?(%?)", str(value)):
        share = float(number[1]) / (100 if number[2] else 1)
        if 0 < share < 1:
            return share
    raise ValueError(f'must be a share such as "5%" or 0.05, not {value!r}')


def _evidence_codes(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    codes = [code for item in items for code in _text(item).replace(",", " ").split()]
    for code in codes:
        if code not in DESCRIPTIONS:
            raise ValueError(f"{code!r} is not an evidence code; {_suggestion(code, DESCRIPTIONS)}")
    if items and not codes:
        raise ValueError("names no evidence code")
    return tuple(code for code in DESCRIPTIONS if code in codes)


def _hash(value: object) -> str:
    if not re.fullmatch("[0-9a-f]{12,64}", digits := _text(value).lower()):
        raise ValueError(f"must be the bundle's hash, or at least its first 12 digits, not {value!r}")
    return digits


def _waivers(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('must be a table whose lines are ID = "reason"')
    for turn, reason in value.items():
        if turn in _PARSERS:  # TOML gives every line after a table's heading to that table
            raise ValueError(f"{turn} is a setting, so it must stand above this table")
        if not re.fullmatch("[0-9a-f]{16}", turn):
            raise ValueError(f"{turn!r} is not a turn's id, which is 16 hexadecimal digits in lower case")
        if not (isinstance(reason, str) and reason.strip()):
            raise ValueError(f"{turn} needs a reason, in quotes")
    return value


def _text(value: object) -> str:
    return str(_convert(value, _Text, "a string that is not empty"))


def _suggestion(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"


_PARSERS: dict[str, Callable[[object], object]] = {
    "fail-above": _probability,
    "fail-on": _evidence_codes,
    "fail-commits": lambda value: _convert(value, bool, "true or false"),
    "review-budget": _share,
    "model": lambda value: value if isinstance(value, Path) else Path(_text(value)),
    "model-hash": _hash,
    "precision": lambda value: _convert(str(value), Literal["fp32", "int8"], '"fp32" or "int8"'),
    "waivers": _waivers,
}
