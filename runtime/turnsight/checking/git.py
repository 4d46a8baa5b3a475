"""What `check` asks of the git repository in the working folder. It never fetches."""

import os
import subprocess
from typing import IO, NamedTuple

from turnsight.errors import InputError, first_line

# A partial clone fetches a missing object when asked for it. The first variable stops a git too old
# to know the second.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


class Commit(NamedTuple):
    hash: str
    parents: tuple[str, ...]
    authored: int
    """In seconds since 1970, like `committed`. A rebase or an amendment changes only the latter."""
    committed: int
    subject: str
    message: str


def log(*revisions: str, options: tuple[str, ...] = ()) -> list[Commit]:
    """The commits that `revisions` select. Parents come before their children."""
    layout = ("-z", "--format=%H%n%P%n%at%n%ct%n%s%n%B", "--no-show-signature", "--encoding=UTF-8")
    output = git("log", *layout, "--topo-order", "--reverse", *options, "--end-of-options", *revisions, "--")
    entries = (entry.split("\n", 5) for entry in output.split("\0") if entry)
    return [
        Commit(name, tuple(parents.split()), int(authored or 0), int(committed or 0), subject, message)
        for name, parents, authored, committed, subject, message in entries
    ]


def is_cut_off(commit: Commit) -> bool:
    """Whether a shallow clone hides this commit's parents."""
    return not commit.parents and "\nparent " in git("cat-file", "commit", commit.hash).partition("\n\n")[0]


def changed_files(commit: Commit) -> list[str]:
    """Their paths from the repository's root. A renamed file has both of its names, and a merge has none."""
    options = ("-r", "-z", "--root", "--no-commit-id", "--name-only", "--no-renames")
    return git("diff-tree", *options, commit.hash, "--", ":/").split("\0")[:-1]


def git(*arguments: str, into: IO[bytes] | None = None) -> str:
    """Runs git, and returns its output or writes it `into` a file. Raises `InputError`."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | _OFFLINE,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise InputError(f"cannot run git: {first_line(error)}") from error
    if done.returncode:
        lines = done.stderr.splitlines() or [f"exit code {done.returncode}"]
        cause = next((line for line in lines if line.startswith("fatal: ")), lines[0])
        raise InputError(f"git {arguments[0]}: {cause.removeprefix('fatal: ')}")
    return done.stdout or ""
