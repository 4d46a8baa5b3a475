"""Finds the files to read: below the paths that a person names, or in an agent's own folder."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from turnsight.errors import first_line
from turnsight.readers.streams import MAX_DOCUMENT, STANDARD_INPUT

_EVENT_FILE = re.compile(r"event-([0-9]+)-.*\.json")
_CONTINUATION = re.compile(r"\.cont-[0-9]+\.json$")
_CONTINUED_IN = re.compile(rb'"continued_trajectory_ref"\s*+:\s*+"([^"]++)"')
_JSON_LINES = (".jsonl", ".jsonl.gz", ".jsonl.zst")
# The ending of a file's name, and the ending of a file beside it that holds the same conversation.
_FULLER_COPIES = (
    (".zst", ""),
    (".gz", ""),
    ("ui_messages.json", "api_conversation_history.json"),  # Cline's tasks
    (".compaction.json", ".messages.json"),  # Cline's sessions
    (".ledger.jsonl", ".jsonl"),  # Qwen Code's list of the prompts in a chat
)
# Gemini CLI and VS Code copy a `.json` session to a `.jsonl` file when they resume it.
_RESUMED_AS_A_LOG = re.compile(r"(?:session-.*|[0-9a-f]{8}-[0-9a-f-]{27})\.json")
_EDITORS = (
    *("Code", "Code - Insiders", "Code - Exploration", "Code - OSS", "VSCodium", "VSCodium - Insiders"),
    *("Cursor", "Windsurf", "Kiro", "Trae", "Antigravity", "Positron"),
)


class Found(NamedTuple):
    source: str
    expected: bool
    """Whether it is an error for this not to be a transcript. A folder may hold other files."""
    agent: str | None = None
    """The agent in whose home it was discovered."""

    def __fspath__(self) -> str:
        return self.source

    def to_json(self) -> dict[str, str | None]:
        return {"source": self.source, "agent": self.agent}


class Home(NamedTuple):
    """The place where an agent keeps its transcripts."""

    folder: Path
    patterns: tuple[str, ...]
    """Globs below the folder. They leave out subagents, if those have a folder of their own."""
    others: tuple["Home", ...] = ()
    """More places, for an agent that has several."""

    def transcripts(self) -> list[Path]:
        paths = {path for pattern in self.patterns for path in self._glob(pattern)}
        paths.update(path for home in self.others for path in home.transcripts())
        names: dict[Path, set[str]] = {}
        for path in paths:
            names.setdefault(path.parent, set()).add(path.name)
        return sorted(path for path in paths if not _is_superseded(path.name, names[path.parent]))

    def _glob(self, pattern: str) -> list[Path]:
        is_right_kind = os.path.isdir if pattern.endswith("/events") else os.path.isfile
        try:
            return [path for path in self.folder.glob(pattern) if is_right_kind(path)]
        except OSError:  # treat a folder that cannot be entered like one that does not exist
            return []


def configured_path(variable: str | None, default: str | Path) -> Path:
    """The path in an environment variable, or else `default`. A leading `~` is expanded in both."""
    path = (variable and os.environ.get(variable)) or default
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises for a user without a home


def editor_home(*patterns: str) -> Home:
    """These globs below the `User` folder of VS Code, and of each editor that is built on it."""
    by_platform = {
        "linux": configured_path("XDG_CONFIG_HOME", "~/.config"),
        "darwin": configured_path(None, "~/Library/Application Support"),
        "win32": configured_path("APPDATA", "~/AppData/Roaming"),
    }
    settings = configured_path("VSCODE_APPDATA", by_platform.get(sys.platform, by_platform["linux"]))
    users = [folder / editor / "User" for folder in (settings, *by_platform.values()) for editor in _EDITORS]
    users.append(configured_path("XDG_DATA_HOME", "~/.local/share") / "code-server/User")
    if os.environ.get("VSCODE_PORTABLE"):
        users.append(configured_path("VSCODE_PORTABLE", "") / "user-data/User")
    first, *others = (Home(user, patterns) for user in dict.fromkeys(users))
    # Remote servers, such as the one in WSL, and Flatpak keep their folders elsewhere.
    places = (".*-server*/data/User", ".vscode-remote/data/User", ".var/app/*/config/*/User")
    globs = tuple(f"{place}/{pattern}" for place in places for pattern in patterns)
    return first._replace(others=(*others, Home(configured_path(None, "~"), globs)))


def find_files(paths: Iterable[str], on_error: Callable[[str], None]) -> Iterator[Found]:
    """Yield each named file, and each file below a named folder, in order of name.

    A folder of OpenHands events is one transcript. Links to folders are not followed.
    """
    for path in paths:
        if path != STANDARD_INPUT and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir can raise
            yield from _below(path, on_error)
        else:
            yield Found(path, expected=True)


def identity_files(path: str | os.PathLike[str]) -> list[Path]:
    """`path`, and the other existing files whose size and mtime decide what is read from it."""
    files = [Path(path)]
    if files[0].name.endswith(_JSON_LINES):
        return files
    with suppress(OSError, ValueError):  # reading it will say what is wrong
        if files[0].is_dir():
            files += event_files(files[0])
        elif (log := Path(f"{files[0].resolve()}-wal")).exists():
            files.append(log)
        else:
            while (name := _continued_in(files[-1])) and (file := continuation(files, name)):
                files.append(file)
    return files


def event_files(folder: Path) -> list[Path]:
    """The files of an OpenHands conversation, in order."""
    events = folder / "events" if (folder / "events").is_dir() else folder
    found = ((int(name[1]), file) for file in events.iterdir() if (name := _EVENT_FILE.fullmatch(file.name)))
    return [file for _, file in sorted(found) if file.is_file()]


def continuation(files: list[Path], reference: str) -> Path | None:
    """The file that continues the ATIF trajectory in `files`. It must be in the same folder."""
    name = reference.replace("\\", "/").rpartition("/")[2]
    numbered = _CONTINUATION.search(name)
    renamed_alike = [files[0].stem + numbered[0]] if numbered else []
    candidates = (files[0].parent / candidate for candidate in (*renamed_alike, name))
    return next((file for file in candidates if file not in files and os.path.isfile(file)), None)  # noqa: PTH113


def _is_superseded(name: str, siblings: Collection[str]) -> bool:
    """Whether another file in the same folder holds everything that this one holds."""
    for ending, fuller in _FULLER_COPIES:
        if name.endswith(ending):
            return name.removesuffix(ending) + fuller in siblings
    if _CONTINUATION.search(name):
        return _CONTINUATION.sub(".json", name) in siblings
    return f"{name}l" in siblings and bool(_RESUMED_AS_A_LOG.fullmatch(name))


def _continued_in(file: Path) -> str | None:
    if not file.is_file():  # reading a pipe here would use up its content
        return None
    with file.open("rb") as stream:
        opening = stream.read(4096)
        if b'"ATIF-' not in opening and b'"continued_trajectory_ref"' not in opening:
            return None
        found = _CONTINUED_IN.search(opening + stream.read(MAX_DOCUMENT))
    return found[1].decode(errors="replace") if found else None


def _below(top: str, on_error: Callable[[str], None]) -> Iterator[Found]:
    def report(error: OSError) -> None:
        on_error(f"{error.filename}: {first_line(error)}")

    for folder, subfolders, names in os.walk(top, onerror=report):
        subfolders[:] = sorted(name for name in subfolders if name not in (".git", "node_modules"))
        others = {name for name in names if not _EVENT_FILE.fullmatch(name)}
        if len(others) < len(names):
            yield Found(folder, expected=True)
        for name in sorted(others):
            source = os.path.join(folder, name)  # noqa: PTH118 - Path would normalise what the person typed
            # A pipe or a socket would never end, and a link may lead nowhere.
            if os.path.isfile(source) and not _is_superseded(name, others):  # noqa: PTH113
                yield Found(source, expected=name.endswith(_JSON_LINES))
