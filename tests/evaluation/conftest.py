import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from turnsight import Reply, Score, load
from turnsight.cli import main


@pytest.fixture(scope="session")
def model():
    return load("turnsight-light")


@pytest.fixture
def run(capsys, monkeypatch):
    """The command line in this process, which spares each test an interpreter's start."""

    def invoke(*args):
        light = () if "--model" in args else ("--model", "turnsight-light")
        monkeypatch.setattr(sys, "argv", ["turnsight", *map(str, args), *light])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err, json=lambda: json.loads(out))

    return invoke


@pytest.fixture
def row():
    def make(turn=1, p=0.2, reading=None, **fields):
        kinds = None if reading is None else {"not_done": reading / 2}
        reply = Reply(10 * turn + 1, reading, kinds)
        defaults = {"source": "a", "session_id": None, "agent": "codex", "line": 10 * turn, "time": None}
        defaults |= {"kinds": {"not_done": p / 2}, "interrupted": False, "reply": reply, "model": "made-up"}
        defaults["id"] = f"{fields.get('source')} {fields.get('project')} {turn}"
        return Score(turn=turn, p_correction=p, **defaults | fields)

    return make


@pytest.fixture
def history(row):
    """Transcripts, a day apart, whose replies are corrections with the chance `truth(forecast)`."""

    def make(truth, files=20, turns=50, sure=True):
        random, transcripts = np.random.default_rng(0), []
        for day in range(1, files + 1):
            forecasts = random.uniform(0.05, 0.6, turns).tolist()
            readings = [float(random.random() < truth(p)) if sure else truth(p) for p in forecasts]
            where = {"source": f"{100 - day}.jsonl", "time": f"2025-03-{day:02}T10:00:00Z"}
            pairs = enumerate(zip(forecasts, readings, strict=True), 1)
            transcripts.append([row(turn, p, reading, **where) for turn, (p, reading) in pairs])
        return transcripts

    return make
