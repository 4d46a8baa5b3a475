"""Turns the paths in a transcript, which are those of the agent's machine, into paths in the repository.

A report must not show a home folder, or a file outside the repository. So a path is named only if git
knows the name, or if it lies in the folder that the agent worked in.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from os.path import expanduser

from turnsight.checking.git import git
from turnsight.errors import InputError
from turnsight.repositories import holds_more_than_a_project

_DRIVE = re.compile(r"[A-Za-z]:(?:/|$)")
_WORKTREE = re.compile(r"^(?:\.claude/worktrees|\.worktrees)/[^/]+/")


class Checkout:
    """The repository in the working folder. If there is none, it has no root and no files."""

    @cached_property
    def root(self) -> str | None:
        try:
            return _normal(git("rev-parse", "--show-toplevel").removesuffix("\n"))
        except InputError:
            return None

    @cached_property
    def files(self) -> frozenset[str]:
        if not self.root:
            return frozenset()
        return frozenset(git("ls-files", "-z", "--full-name", "--", ":/").split("\0")[:-1])

    def names(self, paths: Collection[str], project: str | None) -> dict[str, str]:
        """The name in the repository of each of one conversation's `paths` that has one."""
        if not paths:
            return {}
        folder = _folder(project)
        whole = {path: _whole(path, folder) for path in paths if "REDACTED" not in path}
        own = [root for root in (self.root, folder) if root and not _is_too_wide(root)]
        own = [root for root in own if any(_below(root, path) for path in whole.values())]
        # The agent may have worked in a subfolder, and some transcripts do not say where it worked.
        guessed = {root for path in whole.values() for root, name in _splits(path) if name in self.files}
        guessed = {root for root in guessed if not _is_too_wide(root) and _may_be_root(root, folder)}
        root = max(
            [*own, *sorted(guessed)],
            key=lambda root: sum(_below(root, path) in self.files for path in whole.values()),
            default=None,
        )
        names = {}
        for given, path in whole.items():
            if not _is_absolute(path):
                names[given] = path
            elif root and (name := _below(root, path)):
                in_own_folder = bool(own) and _below(own[0], path)
                names[given] = name if name in self.files or in_own_folder else ""
        return {path: _WORKTREE.sub("", name) for path, name in names.items() if _stays_inside(name)}

    def names_among(
        self, files: Collection[str], paths: Iterable[str], project: str | None
    ) -> dict[str, str]:
        """For each of `paths` that is one of a commit's `files`, that file.

        A path outside the agent's folder may be in another worktree, or in another repository. It counts
        only if the agent did not edit that file in its own folder.
        """
        folder = _folder(project)
        inside: dict[str, str] = {}
        outside: dict[str, str] = {}
        for given in paths:
            for root, name in _splits(_whole(given, folder)):
                if name in files:
                    is_inside = folder is None or _is_at_or_above(root, folder)
                    (inside if is_inside else outside)[given] = name
                if name in files or name in self.files:  # docs/README.md is not README.md
                    break
        found = set(inside.values())
        return inside | {path: name for path, name in outside.items() if name not in found}

    def present(self, names: Iterable[str]) -> list[str]:
        """The names that a link can point to. Without a checkout, we have to assume that all can."""
        return [name for name in names if name in self.files or not self.files]


def _normal(path: str) -> str:
    path = path.replace("\\", "/")
    if _DRIVE.match(path) or path.startswith("~"):  # `..` must not remove this start
        start, _, rest = path.partition("/")
        return f"{start.upper()}{posixpath.normpath(f'/{rest}')}".rstrip("/")
    return posixpath.normpath(path)


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or bool(_DRIVE.match(path))


def _folder(project: str | None) -> str | None:
    """Some formats give a repository's name as the project, and not a folder."""
    return _normal(project) if project and _is_absolute(_normal(project)) else None


def _whole(path: str, folder: str | None) -> str:
    path = _normal(path)
    return path if _is_absolute(path) or not folder else _normal(f"{folder}/{path}")


def _below(root: str, path: str) -> str | None:
    return path.removeprefix(f"{root}/") if path.startswith(f"{root}/") else None


def _is_at_or_above(root: str, folder: str) -> bool:
    return f"{folder}/".startswith(f"{root}/")


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Each way to read `path` as a root and a name below it, with the longest name first."""
    parts = path.split("/")
    return (("/".join(parts[:index]), "/".join(parts[index:])) for index in range(len(parts)))


def _is_too_wide(folder: str) -> bool:
    home = _normal(expanduser("~"))  # noqa: PTH111 - Path raises without a home
    return folder == "~" or _is_at_or_above(folder, home) or holds_more_than_a_project(folder)


def _may_be_root(root: str, folder: str | None) -> bool:
    return folder is None or _is_too_wide(folder) or _is_at_or_above(root, folder)


def _stays_inside(name: str) -> bool:
    return name.partition("/")[0] not in ("", ".", "..")
