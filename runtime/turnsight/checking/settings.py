"""What a project asks of the gate. A file and the flags use the same names, and get the same checks."""

import os
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from turnsight.errors import InputError, first_line
from turnsight.trace.evidence import DESCRIPTIONS

OWN_FILE = "turnsight.toml"
PYPROJECT = "pyproject.toml"


class SettingsError(InputError):
    """A setting or a flag is unknown, or has a value that it cannot take."""


@dataclass(frozen=True, slots=True)
class Settings:
    fail_above: float | None = None
    fail_on: tuple[str, ...] = ()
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
        """With `entries` in place of its own values. In an error, `origin` goes before the key."""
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
    if (entries := _entries(file)) is None:
        raise SettingsError(f"{file}: it has no [tool.turnsight]")
    return _settings(file, entries)


def find_settings() -> Settings:
    """The nearest settings from the working folder up to the repository's root, or else the defaults."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        files = [Path(os.path.relpath(folder / name)) for name in (OWN_FILE, PYPROJECT)]
        found = [
            (file, entries)
            for file in files
            if os.path.lexists(file) and (entries := _entries(file)) is not None
        ]
        if len(found) > 1:
            raise SettingsError(f"{files[0]} and {files[1]} both hold settings; keep them in one")
        if found:
            return _settings(*found[0])
        if os.path.lexists(folder / ".git"):
            break
    return Settings()


def _settings(file: Path, entries: dict[str, Any]) -> Settings:
    if "tool" in entries:
        raise SettingsError(f"{file}: [tool.turnsight] is for {PYPROJECT}; here the settings need no heading")
    settings = Settings(file=file).updated(entries, f"{file}: ")
    if settings.model and os.path.lexists(beside := file.parent / settings.model):
        return replace(settings, model=beside)
    return settings


def _entries(file: Path) -> dict[str, Any] | None:
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{file}: {first_line(error)}") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{file}: TOML must be saved as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{file}: not TOML: {first_line(error)}") from error
    return _tool_table(file, document.get("tool")) if file.name.endswith(PYPROJECT) else document


def _tool_table(file: Path, tools: object) -> dict[str, Any] | None:
    if not isinstance(tools, dict):
        return None
    # A mistyped heading would otherwise turn a blocking gate into an advisory one.
    for name in get_close_matches("turnsight", tools, n=1, cutoff=0.85):
        if name != "turnsight" or not isinstance(table := tools[name], dict):
            raise SettingsError(f"{file}: tool.{name}: did you mean the table [tool.turnsight]?")
        return table
    return None


def _probability(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1:
        raise ValueError(f"must be a number from 0 to 1, not {value!r}")
    return float(value)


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
            raise ValueError(f"{code!r} is no evidence code; {_suggestion(code, DESCRIPTIONS)}")
    if items and not codes:
        raise ValueError("names no evidence code")
    return tuple(code for code in DESCRIPTIONS if code in codes)


def _hash(value: object) -> str:
    if not re.fullmatch("[0-9a-f]{12,64}", digits := _text(value).lower()):
        raise ValueError(f"must be the bundle's hash, or at least its first 12 digits, not {value!r}")
    return digits


def _precision(value: object) -> str:
    if value not in ("fp32", "int8"):
        raise ValueError(f'must be "fp32" or "int8", not {value!r}')
    return str(value)


def _waivers(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError('must be a table whose lines are ID = "reason"')
    for turn, reason in value.items():
        if turn in _PARSERS:  # TOML gives every line after a table's heading to that table
            raise ValueError(f"{turn} is a setting, so it must stand above this table")
        if not re.fullmatch("[0-9a-f]{16}", turn):
            raise ValueError(f"{turn!r} is no turn's id, which is 16 hexadecimal digits in lower case")
        if not (isinstance(reason, str) and reason.strip()):
            raise ValueError(f"{turn} needs a reason, in quotes")
    return value


def _text(value: object) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise ValueError(f"must be a string that is not empty, not {value!r}")
    return value


def _suggestion(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"


_PARSERS: dict[str, Callable[[object], object]] = {
    "fail-above": _probability,
    "fail-on": _evidence_codes,
    "review-budget": _share,
    "model": lambda value: value if isinstance(value, Path) else Path(_text(value)),
    "model-hash": _hash,
    "precision": _precision,
    "waivers": _waivers,
}
