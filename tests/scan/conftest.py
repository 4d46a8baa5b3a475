import json
import os
import re
import sys
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

import turnsight
from made_up import write_lines
from turnsight import readers
from turnsight.cli import main

READER_SOURCES = "".join(path.read_text("utf-8") for path in Path(readers.__file__).parent.rglob("*.py"))
AGENT_VARIABLES = re.findall(r'configured_path\("(\w+)"', READER_SOURCES)
assert "CLAUDE_CONFIG_DIR" in AGENT_VARIABLES, "the tests would read this machine's own transcripts"


@pytest.fixture(scope="session")
def model():
    """These tests score many turns, and some depend on this bundle's readings."""
    return turnsight.load("turnsight-light")


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path_factory):
    """An empty one, with none of the variables that move an agent's folder."""
    folder = tmp_path_factory.mktemp("home")
    for name in (*AGENT_VARIABLES, "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE", "TURNSIGHT_CACHE_DIR"):
        monkeypatch.setenv(name, str(folder))
    return folder


@pytest.fixture
def scan(capsys, monkeypatch, model):
    """The command in this process, with the model that is already loaded."""

    def invoke(*args):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            if "--model" not in args:
                patch.setattr("turnsight.cli.scan.load", lambda *_, **__: model)
            patch.setattr(sys, "argv", ["turnsight", "scan", *map(str, args)])
            main()
        out, err = capsys.readouterr()
        summary, *rows = map(json.loads, out.splitlines()) if out and "jsonl" in args else [None]
        return SimpleNamespace(code=stop.value.code, out=out, err=err, summary=summary, rows=rows)

    return invoke


@pytest.fixture
def chat():
    """Writes a Claude Code transcript, last changed on its day. The same `thread` gives the same ids."""

    def write(path, *prompts, day="2026-03-04", project="/work/shop", thread=None, answer="Done.", llm="m-1"):
        records = []
        for turn, prompt in enumerate(prompts):
            answered = {"model": llm, "content": [{"type": "text", "text": answer}]}
            for role, message in (("user", {"content": prompt}), ("assistant", answered)):
                where = {"sessionId": path.stem, "cwd": project, "timestamp": f"{day}T12:{turn:02}:00"}
                uuid = f"{thread or path.stem}-{turn}-{role}"
                records.append({"type": role, "uuid": uuid, "message": {"role": role, **message}, **where})
        path.parent.mkdir(parents=True, exist_ok=True)
        changed = datetime.fromisoformat(f"{day}T13:00").timestamp()
        os.utime(write_lines(path, records), (changed, changed))
        return path

    return write


@pytest.fixture
def scored(model, monkeypatch):
    """The names of the files that reach the model, in order."""
    names, score_file = [], model.score_file

    def record(path, **options):
        names.append(os.path.basename(path))  # noqa: PTH119
        return score_file(path, **options)

    monkeypatch.setattr(type(model), "score_file", lambda _, path, **options: record(path, **options))
    return names
