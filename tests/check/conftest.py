import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from typing import NamedTuple

import pytest

import turnsight
from check.repository import git
from turnsight import checking
from turnsight.cli import main

load_once = cache(turnsight.load)


@pytest.fixture(scope="session")
def model():
    return load_once("turnsight-light")


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Runs the command in this process, in a folder that is the root of its own repository."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()
    monkeypatch.setattr(checking, "load", load_once)
    monkeypatch.setattr("turnsight.scoring.model.DEFAULT_BUNDLE", "turnsight-light")  # it is quick
    monkeypatch.setattr("gc.freeze", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["turnsight", "check", *map(str, arguments)])
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
            main()
        return Done(stop.value.code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def repository(check, monkeypatch):
    """Makes that folder a real repository, which no configuration of this machine affects."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):  # set when the tests run from a git hook
        monkeypatch.delenv(name, raising=False)
    git("init", "--initial-branch=main")
