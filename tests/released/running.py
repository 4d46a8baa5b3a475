"""Runs the command line in a made-up home that holds the release's files."""

import io
import json
import os
import runpy
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest

from turnsight.cli import main

HERE = Path(__file__).parent
PROGRAMS, RECORDED, SAVED = HERE / "programs", HERE / "recorded", HERE / "saved"
EXAMPLE = "examples/claude-code.jsonl"
AGENT_SETTINGS = {
    "claude_code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
# Variables with these prefixes could lead to the real files of whoever runs the tests.
PRIVATE = ("CLAUDE_", "CODEX_", "GEMINI_", "COPILOT_", "OPENCODE_", "OPENHANDS_", "PI_", "MSWEA_", "XDG_")


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run(*arguments):
    """In this process, which is quicker."""
    out, err = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", ["turnsight", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
    return Done(stop.value.code, out.getvalue(), err.getvalue())


def run_process(*arguments, stdin=""):
    """For `hook` and `serve`, which take over their process."""
    command = [sys.executable, "-m", "turnsight", *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")
    return Done(done.returncode, done.stdout, done.stderr)


def recorded(name):
    return json.loads((RECORDED / f"{name}.json").read_bytes())


@contextmanager
def at_home(folder):
    """Makes `folder` both the home and the working folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(PRIVATE)]:
            patch.delenv(name)
        for name in ("HOME", "USERPROFILE", "LOCALAPPDATA"):
            patch.setenv(name, str(folder))
        patch.setenv("TURNSIGHT_CACHE_DIR", str(folder / "new-cache"))
        patch.setenv("TURNSIGHT_MODELS_DIR", str(folder / "pulled"))
        patch.chdir(folder)
        yield folder


def fill_home(folder):
    with tarfile.open(SAVED / "files.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    shutil.copytree(SAVED / "settings", folder / "settings")
    shutil.copytree(PROGRAMS / "examples", folder / "examples")
    runpy.run_path(str(PROGRAMS / "examples/made_up_history.py"))["write_history"](folder / "history", 40)


def write_launchers(home):
    """The two programs that the hook entries name. They lead to this Python."""
    for name, arguments in {"turnsight": "-m turnsight", "python": ""}.items():
        path = home / ".local/bin" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        path.chmod(0o755)
