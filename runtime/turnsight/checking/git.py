"""Reading the git repository of the working folder, without ever fetching."""

import os
import subprocess
from typing import IO

from turnsight.errors import InputError, first_line

# A partial clone fetches a missing object when asked for it. The first variable stops a git too old
# to know the second.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


class GitError(InputError):
    """git is missing, or could not do what was asked."""


def git(*arguments: str, into: IO[bytes] | None = None) -> str:
    """What the command prints, unless that goes `into` a file."""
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
        raise GitError(f"cannot run git: {first_line(error)}") from error
    if done.returncode:
        lines = done.stderr.splitlines() or [f"exit code {done.returncode}"]
        cause = next((line for line in lines if line.startswith("fatal: ")), lines[0])
        raise GitError(f"git {arguments[0]}: {cause.removeprefix('fatal: ')}")
    return done.stdout or ""
