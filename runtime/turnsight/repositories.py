"""Which repository a folder belongs to. Worktrees, subfolders and clones of one remote are one repository.

`repository_of` looks at one folder. `fold_folders` also uses what the other folders of a history show,
which matters when a folder has been deleted or is on another machine.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Worktrees that lie inside their repository, or beside it in a folder that is named after it.
_ATTACHED = re.compile(
    r"(?P<root>.+?)(?:/\.claude/worktrees|/\.worktrees|/\.conductor|[.-]worktrees|__worktrees)/[^/]"
)
# Tools that keep worktrees in a folder of their own. There, only the repository's name is in the path.
_DETACHED = (
    r"(?P<tool>.*?/conductor/workspaces)/(?P<name>[^/]+)",
    r"(?P<tool>.*?/\.archon/workspaces/[^/]+)/(?P<name>[^/]+)/(?:worktrees|source)(?:/|$)",
    r"(?P<tool>.*?/\.archon/worktrees/[^/]+)/(?P<name>[^/]+)/[^/]",
    r"(?P<tool>.*?/\.?vibe-kanban(?:-dev)?/worktrees|.*?/\.vibe-kanban-workspaces)/[^/]+/(?P<name>[^/]+)",
    r"(?P<tool>.*?/\.codex/worktrees)/[^/]+/(?P<name>[^/]+)",
    r"(?P<tool>.*?/\.?(?:claude-)?worktrees)/(?P<name>[^/]+)/[^/]",  # Cursor, Warp, T3 Code and others
)
_HOME = re.compile(r"(?i)(?:[a-z]:|/mnt/[a-z])?(?:/(?:home|users)(?:/[^/]+)?|/root)?")
# A session in one of these says nothing about the folders below it.
_HOLDS_REPOSITORIES = re.compile(
    r"(?i)code|coding|desktop|dev|developer|development|documents|downloads|git|github(?:\.com)?|projects?"
    r"|repos|repositories|source|src|te?mp|work|workspaces?"
)
_REMOTE = re.compile(r"(?:\w[\w+]*://)?(?:[^/]*@)?(?P<host>[\w.-]{2,})(?::\d+/|[:/])/*(?P<path>[^?#]+)")
_ORIGIN = re.compile(r'^\[remote "origin"\][^\[]*?^\s*url\s*=\s*(\S+)', re.MULTILINE)


class Folder(NamedTuple):
    """Where a session ran, as its transcript says."""

    path: str | None
    remote: str | None = None


class _Place(NamedTuple):
    """What can be known of a folder by itself."""

    root: str
    remote: str | None
    checked_out: bool = False
    """The root is a Git repository on this disk."""
    detached: bool = False
    """The root is only the repository's name below a tool's folder."""


def remote_name(url: str | None) -> str | None:
    """`host/owner/name`, whichever protocol the address uses. It leaves out a user name and a password."""
    found = _REMOTE.match((url or "").strip())
    return found and f"{found['host']}/{found['path'].rstrip('/').removesuffix('.git')}".lower()


def repository_of(path: str | None, remote: str | None = None) -> str | None:
    """The main checkout if it is on this disk, or else the remote, or else what the path itself shows."""
    place = _locate(Folder(path, remote))
    return (place.root if place.checked_out else remote or place.root) or None


def holds_more_than_a_project(path: str) -> bool:
    """Whether this is a home folder, a folder above one, or one such as `~/Documents`. Use `/` in it."""
    parent, _, name = path.rstrip("/").rpartition("/")
    is_below_home = bool(parent.partition("/")[2] and _HOME.fullmatch(parent))
    return bool(_HOME.fullmatch(path.rstrip("/")) or (is_below_home and _HOLDS_REPOSITORIES.fullmatch(name)))


def is_checked_out(path: str) -> bool:
    return _checkout(path) is not None


def fold_folders(folders: Iterable[Folder]) -> dict[Folder, str | None]:
    """The repository of each folder. Its name is the path of its main checkout, if any session shows one."""
    located = {folder: _locate(folder) for folder in set(folders)}
    places = sorted(set(located.values()), key=_preference)
    # Each place maps to a better name for the same repository. The steps go from sure to likely.
    leader = {place: place for place in places}

    def find(place: _Place) -> _Place:
        while leader[place] != place:
            place = leader[place]
        return place

    def join(*same: _Place) -> None:
        best, *others = sorted(map(find, same), key=_preference)
        leader.update(dict.fromkeys(others, best))

    by_root: dict[str, list[_Place]] = {}
    by_remote: dict[str, _Place] = {}
    for place in places:
        by_root.setdefault(_key(place.root), []).append(place)
        if place.remote:
            join(by_remote.setdefault(place.remote, place), place)

    # A folder such as /app may have held several repositories. A new owner does not make a new one.
    reused = {root for root, same in by_root.items() if len({_name(p.remote) for p in same if p.remote}) > 1}
    for root, same in by_root.items():
        if root and root not in reused:
            join(*same)

    with_remote = {find(place) for place in places if place.remote}
    by_name: dict[str, set[_Place]] = {}
    for place in places:
        if place.detached:
            continue
        unplaced = not (place.checked_out or find(place) in with_remote)
        if unplaced and (above := _enclosing(place, by_root)):
            join(above, place)
        else:
            for name in filter(None, (place.root, place.remote)):
                by_name.setdefault(_name(name), set()).add(place)

    for place in places:
        if place.detached and find(place).detached:
            same_name = {find(other) for other in by_name.get(_name(place.root), ())}
            if find(place) in with_remote:  # a checkout with another remote is another repository
                same_name -= with_remote
            if len(same_name) == 1:
                join(*same_name, place)
            elif not same_name:
                by_name.setdefault(_name(place.root), set()).add(place)

    def named(place: _Place) -> str | None:
        by_path = place.checked_out or not (place.detached or _key(place.root) in reused)
        return (place.root if by_path else None) or place.remote or place.root or None

    return {folder: named(find(place)) for folder, place in located.items()}


def _preference(place: _Place) -> tuple[object, ...]:
    root = place.root
    return not place.checked_out, place.detached, not root, len(root), root, not place.remote, place.remote


def _enclosing(place: _Place, by_root: dict[str, list[_Place]]) -> _Place | None:
    """The nearest folder above in which a session ran, if that may be a repository."""
    path = _key(place.root)
    while path := path.rpartition("/")[0]:
        for above in by_root.get(path, ()):
            is_plain_folder = _is_local(above.root) and os.path.isdir(above.root)  # noqa: PTH112
            if not _HOME.fullmatch(path) and (
                above.remote or not (is_plain_folder or _HOLDS_REPOSITORIES.fullmatch(_name(path)))
            ):
                return above
    return None


def _locate(folder: Folder) -> _Place:
    path = folder.path or ""
    if checkout := _checkout(path):
        return _Place(str(checkout), _origin(checkout) or folder.remote, checked_out=True)
    slashed = path.replace("\\", "/")
    attached = _ATTACHED.match(slashed)
    if attached and not _HOME.fullmatch(attached["root"]) and not attached["root"].endswith("/.claude"):
        root = path[: attached.end("root")]
        return _locate(Folder(root, folder.remote))
    for pattern in _DETACHED:
        if found := re.match(pattern, slashed):
            return _Place(f"{found['tool']}/{found['name']}", folder.remote, detached=True)
    return _Place(path.rstrip("/\\") or path, folder.remote)


def _checkout(path: str) -> Path | None:
    """The main checkout of the repository that holds this folder, or held it before it was deleted."""
    if not _is_local(path):
        return None
    start, home = Path(path), os.path.expanduser("~")  # noqa: PTH111
    with suppress(OSError, ValueError):
        for folder in (start, *start.parents):
            if _HOME.fullmatch(_key(str(folder))) or str(folder) == home:
                break  # a home folder under Git does not make all projects one
            if (git := folder / ".git").is_dir():
                return folder
            if git.is_file():
                return _main_checkout(folder)
    return None


def _main_checkout(folder: Path) -> Path:
    """A worktree's `.git` file points to `MAIN/.git/worktrees/NAME`. A submodule's does not."""
    pointer = os.fsdecode((folder / ".git").read_bytes()).removeprefix("gitdir:").strip()
    target = Path(os.path.normpath(folder / pointer))
    if target.parent.name != "worktrees":
        return folder
    store = target.parent.parent
    return store.parent if store.name in (".git", ".bare") else store


def _origin(checkout: Path) -> str | None:
    config = checkout / ".git" / "config"
    with suppress(OSError):
        if _is_local(str(checkout)) and config.is_file():
            found = _ORIGIN.search(config.read_text("utf-8", "replace"))
            return remote_name(found and found[1])
    return None


def _is_local(path: str) -> bool:
    """To look at a path that starts with two slashes, Windows would contact another machine."""
    return os.path.isabs(path) and not _key(path).startswith("//")  # noqa: PTH117


def _key(path: str) -> str:
    slashed = path.replace("\\", "/")
    return slashed.casefold() if slashed[1:2] == ":" else slashed  # Windows ignores letter case


def _name(path: str) -> str:
    return _key(path).rpartition("/")[2].casefold()
