"""Finding and reading `turnsight.toml`, or `[tool.turnsight]` in `pyproject.toml`."""

import os
import tomllib
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from turnsight.checking.settings import Settings, SettingsError
from turnsight.errors import first_line

OWN_FILE = "turnsight.toml"
PYPROJECT = "pyproject.toml"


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
