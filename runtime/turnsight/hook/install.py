"""Adds the hook to an agent's settings file, and removes it. All three agents nest the entry alike:

{"hooks": {EVENT: [{"hooks": [ENTRY, ...]}, ...]}}
"""

import copy
import difflib
import json
import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from turnsight.errors import InputError, first_line
from turnsight.files import read_text, write_atomically
from turnsight.readers import homes

Json = dict[str, Any]

_GRACE_SECONDS = 5  # the agent waits this much longer than the hook does, so it never reports a timeout
# Once turnsight is moved or uninstalled, the shell exits with 127, and Gemini CLI then retries the turn
# without end. This ending has the same meaning in POSIX shells and in PowerShell.
_ALWAYS_SUCCEED = "; exit 0"
_SCRIPTS = ("turnsight", "turnsight.exe")
_AS_MODULE = re.compile(r"(?:-[A-Za-z] )*-m turnsight hook(?: |$)")
_QUOTED = re.compile(r"'[^']*'|\"[^\"$`]*\"")
_SHELL_SYNTAX = re.compile(r"[;&|<>`\n#]|\$\(")


@dataclass(frozen=True, slots=True)
class Agent:
    settings: Path
    event: str
    timeout_scale: int = 1
    """An entry's `timeout` is a number of seconds times this."""
    uses_powershell: bool = False
    """Whether the agent runs hooks in PowerShell on Windows."""
    next_step: str | None = None


@dataclass(frozen=True, slots=True)
class Change:
    """What `install` or `uninstall` did to a settings file, or would do."""

    diff: list[str]
    """This is empty if nothing changes. Keys in the lines around the change are masked."""
    own_commands: list[str]
    """The person's commands that run the hook among other things. They are never changed."""


def agents() -> dict[str, Agent]:
    """Return each agent with its user-wide settings file, which lies beside its transcripts."""
    folders = {name: home.folder for name, home in homes().items()}
    return {
        "claude_code": Agent(folders["claude_code"].parent / "settings.json", "Stop"),
        "codex": Agent(
            folders["codex"] / "hooks.json",
            "Stop",
            uses_powershell=True,
            next_step="Codex skips a new or changed hook until you trust it: open /hooks there",
        ),
        "gemini": Agent(
            folders["gemini"].parent / "settings.json",
            "AfterAgent",
            timeout_scale=1000,
            uses_powershell=True,
            next_step="Gemini CLI runs hooks only in a trusted folder: see /permissions there",
        ),
    }


def install(agent: Agent, options: Sequence[str], timeout: int, *, dry_run: bool = False) -> Change:
    """Add the hook with these options. An earlier entry is updated in place. Raises `InputError`."""
    command = hook_command(options, powershell=agent.uses_powershell and sys.platform == "win32")
    seconds = timeout + _GRACE_SECONDS
    entry = {"type": "command", "command": command, "timeout": seconds * agent.timeout_scale}
    group = {"hooks": [entry]}
    advice = f". To install by hand, add to `hooks.{agent.event}`: {json.dumps(group, ensure_ascii=False)}"
    with _explaining(agent.settings, advice):
        before = _parse(_read(agent.settings), agent.event)
        after = copy.deepcopy(before)
        if ours := _our_entries(after, agent.event):
            ours[0].update(entry)
            _remove(after, agent.event, ours[1:])
        else:
            after.setdefault("hooks", {}).setdefault(agent.event, []).append(group)
        return _save(agent, before, after, dry_run)


def uninstall(agent: Agent, *, dry_run: bool = False) -> Change:
    """Remove the entries of every installation. Raises `InputError`."""
    with _explaining(agent.settings):
        text = _read(agent.settings)
        if "turnsight" not in text and Path(_frozen_program() or "turnsight").name not in text:
            return Change([], [])  # a file without the hook does not need to be plain JSON
        before = _parse(text, agent.event)
        after = copy.deepcopy(before)
        _remove(after, agent.event, _our_entries(after, agent.event))
        return _save(agent, before, after, dry_run)


def hook_command(options: Sequence[str], *, powershell: bool = False) -> str:
    """Return the shell command for this installation, with a full path: the agent has its own PATH."""
    script = Path(sys.argv[0]).absolute()
    if frozen := _frozen_program():
        program = [frozen]
    elif script.name in _SCRIPTS and script.is_file() and os.access(script, os.X_OK):
        program = [script.as_posix()]
    else:  # without -P, Python would import from the project that the agent is working in
        program = [Path(sys.executable).as_posix(), "-P", "-m", "turnsight"]
    words = [*program, "hook", *options]
    command = "& " + " ".join(map(_quote_for_powershell, words)) if powershell else shlex.join(words)
    return command + _ALWAYS_SUCCEED


def is_hook_command(command: str) -> bool:
    """Whether a command runs the hook, from any installation, and does nothing else."""
    command = command.strip().removeprefix("& ").removesuffix(_ALWAYS_SUCCEED)
    if _SHELL_SYNTAX.search(_QUOTED.sub("", command)):
        return False
    try:
        program, *arguments = shlex.split(command)
    except ValueError:  # the command is empty, or has an open quote
        return False
    if PureWindowsPath(program).name in _SCRIPTS or program == _frozen_program():  # with either slash
        return arguments[:1] == ["hook"]
    return bool(_AS_MODULE.match(" ".join(arguments)))


def _frozen_program() -> str | None:
    return Path(sys.executable).as_posix() if getattr(sys, "frozen", False) else None


def _quote_for_powershell(word: str) -> str:
    return word if re.fullmatch(r"[\w./:-]+", word) else "'" + word.replace("'", "''") + "'"


def _command_entries(settings: Json, event: str) -> Iterator[tuple[Json, Json]]:
    """Yield each entry that runs a command, after its group."""
    for group in settings.get("hooks", {}).get(event, []):
        if isinstance(group, dict) and isinstance(group.get("hooks"), list):
            for entry in group["hooks"]:
                if isinstance(entry, dict) and isinstance(entry.get("command"), str):
                    yield group, entry


def _our_entries(settings: Json, event: str) -> list[Json]:
    return [entry for _, entry in _command_entries(settings, event) if is_hook_command(entry["command"])]


def _remove(settings: Json, event: str, entries: list[Json]) -> None:
    """Remove these entries, and the lists and objects that held nothing else."""
    for group, entry in list(_command_entries(settings, event)):
        if any(entry is unwanted for unwanted in entries):
            group["hooks"] = [other for other in group["hooks"] if other is not entry]
            if group == {"hooks": []}:
                settings["hooks"][event].remove(group)
    if entries and not settings["hooks"][event]:
        del settings["hooks"][event]
        if not settings["hooks"]:
            del settings["hooks"]


def _read(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise ValueError("it is not a regular file")
    return read_text(path.absolute()) if path.exists() else ""


def _parse(text: str, event: str) -> Json:
    """Raise `ValueError` if the settings could not be written back without a loss."""
    try:
        settings = json.loads(text, object_pairs_hook=_refuse_repeated_keys) if text.strip() else {}
    except json.JSONDecodeError as error:
        if text.startswith(("//", "/*"), error.pos):
            raise ValueError(f"line {error.lineno} has a comment, which would be lost") from error
        raise ValueError(f"it is not JSON at line {error.lineno} ({error.msg})") from error
    if not isinstance(settings, dict):
        raise ValueError("it is not a JSON object")
    if not isinstance(hooks := settings.get("hooks", {}), dict):
        raise ValueError("`hooks` is not an object")
    if not isinstance(hooks.get(event, []), list):
        raise ValueError(f"`hooks.{event}` is not a list")
    return settings


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> Json:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"it has `{key}` twice, and one would be lost")
    return dict(pairs)


def _save(agent: Agent, before: Json, after: Json, dry_run: bool) -> Change:
    from turnsight.masking import mask  # it is slow to import, and the hook itself does not need it

    old, new = (json.dumps(each, indent=2, ensure_ascii=False, allow_nan=False) for each in (before, after))
    if old != new:
        _replace(agent.settings, f"{new}\n", dry_run)
    name = str(agent.settings)
    diff = difflib.unified_diff(old.split("\n"), new.split("\n"), name, name, n=1, lineterm="")
    commands = [entry["command"] for _, entry in _command_entries(after, agent.event)]
    own = [command for command in commands if "turnsight hook" in command and not is_hook_command(command)]
    return Change(list(map(mask, diff)), list(map(mask, own)))


def _replace(path: Path, text: str, dry_run: bool) -> None:
    old = path.stat() if path.exists() else None
    if old and not (old.st_mode & 0o200 and os.access(path, os.W_OK)):
        raise ValueError("it is read-only")
    if old and old.st_nlink > 1:
        raise ValueError("it has a hard link, which would be lost")
    if not dry_run:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text.encode(errors="backslashreplace"))  # half an emoji stays an escape
        if old and sys.platform != "win32" and os.geteuid() == 0:  # under sudo, the file stays the person's
            os.chown(path, old.st_uid, old.st_gid)


@contextmanager
def _explaining(path: Path, advice: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error}{advice}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not changed: {first_line(error)}{advice}") from error
