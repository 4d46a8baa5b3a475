import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from typing import NamedTuple

import pytest

import turnsight
from turnsight import checking
from turnsight.cli import main

load_once = cache(turnsight.load)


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
    monkeypatch.setattr("gc.freeze", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["turnsight", "check", *map(str, arguments)])
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
            main()
        return Done(stop.value.code, out.getvalue(), err.getvalue())

    return run
