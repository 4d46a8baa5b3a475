import json
import sys
from types import SimpleNamespace

import pytest

from made_up import write_trace
from turnsight.cli import main
from turnsight.trace import Assistant, UserTurn, tool_call, tool_result
from turnsight.trace.events import Interjection

COMPLAINT = "that did not work, it still fails with the same error"
KEY = "ghp_" + "abcdefghij0123456789"


@pytest.fixture
def show(capsys, monkeypatch, model):
    def invoke(*args):
        monkeypatch.setattr("turnsight.cli.show.load", lambda *_, **__: model)
        monkeypatch.setattr(sys, "argv", ["turnsight", "show", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return invoke


def test_an_id_from_scan_shows_its_turn_and_scores_no_other_file(show, scan, chat, home, scored, model):
    folder = home / ".claude/projects/p"
    path = chat(folder / "a.jsonl", "one", "two", "add a cart", COMPLAINT, "five", "six", "seven")
    chat(folder / "b.jsonl", "other")
    wanted = model.score(path)[2].id
    cold = show(wanted, "--context", 1)
    assert (cold.code, scored) == (0, ["a.jsonl"])
    order = ["Turn 3 of 7, shop", "you       two", "| add a cart", "a correction):", f"| {COMPLAINT}", "five"]
    places = [cold.out.index(part) for part in (*order, f"{path}:6", "claude --resume a")]
    assert places == sorted(places)
    assert "you       one" not in cold.out
    assert "six" not in cold.out
    assert f"id {wanted[:10]}" in scan().out
    assert show(wanted[:10].upper(), "--context", 1).out == cold.out
    assert show(f"{path}:5", "--context", 1).out == show(f"{path}:6", "--context", 1).out == cold.out


def test_it_shows_calls_and_interjections_masked_and_harmless(show, model, tmp_path):
    work = [
        tool_call("Bash", {"command": f"deploy {KEY}"}),
        tool_result("ok"),
        Interjection("not \x1b[2J there"),
    ]
    events = [UserTurn(f"use {KEY}\n    resume    echo"), *work, Assistant("Done.")]
    path = write_trace(tmp_path / "a.jsonl", events)
    out = show(model.score(path)[0].id, path).out
    for part in ("| Bash deploy [masked]", r"| not \x1b[2J there", "|     resume", "You have not replied."):
        assert part in out
    row = json.loads(show(f"{path}:2", "--format", "jsonl").out)
    assert (row["calls"], row["before"]) == (["Bash deploy [masked]"], [])
    assert KEY not in out + json.dumps(row)


def test_a_turn_that_two_files_hold_is_shown_with_its_reply(show, chat, model, tmp_path):
    first = chat(tmp_path / "a.jsonl", "add a cart")
    chat(tmp_path / "b.jsonl", "add a cart", COMPLAINT, thread="a")
    assert COMPLAINT in show(model.score(first)[0].id, tmp_path).out


@pytest.mark.parametrize(
    ("args", "code", "cause"),
    [
        (("xyz",), 2, "neither a turn's id"),
        (("abcd1234",), 3, "name them after the id"),
        (("abcd1234", "gone.jsonl"), 3, "gone.jsonl: no such file"),
        (("abcd1234", "-"), 3, "a pipe does not work"),
        (("a.jsonl:99",), 3, "no turn holds line 99"),
        (("notes.txt:1",), 3, "not a transcript"),
    ],
)
def test_an_error_names_its_cause(show, chat, tmp_path, monkeypatch, args, code, cause):
    monkeypatch.chdir(chat(tmp_path / "a.jsonl", "go").parent)
    (tmp_path / "notes.txt").write_text("hello\n")
    done = show(*args)
    assert (done.code, cause in done.err) == (code, True)


def test_an_ambiguous_start_lists_the_ids(show, chat, tmp_path, monkeypatch):
    for module in ("scoring.forecaster", "scanning.showing"):
        monkeypatch.setattr(f"turnsight.{module}.turn_id", lambda at, _: f"abcd{at.turn}")
    done = show("abcd", chat(tmp_path / "a.jsonl", "one", "two"))
    assert (done.code, "abcd1, abcd2" in done.err) == (3, True)
