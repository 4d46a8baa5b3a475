"""What a scan says: its opening, the runs, the second look, and the comparisons of models."""

import json
import random
import shlex
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from statistics import mean

import numpy as np
import pytest

from made_up import write_trace
from turnsight import Score
from turnsight.evaluation.rates import student
from turnsight.scanning import wording
from turnsight.scanning.matching import matched_comparisons
from turnsight.scanning.resume import resume_command
from turnsight.scanning.turns import DatedTurn, reason_to_look, worth_a_second_look
from turnsight.trace import Assistant, UserTurn, diff, tool_call, tool_result
from turnsight.trace.events import Interjection

JSONL = ("--format", "jsonl")
COMPLAINT = "that did not work, it still fails with the same error"
THANKS = "thanks, now add a footer"
SCORE = Score("a.jsonl", "s-1", "claude_code", 1, 2, None, 0.5, {"not_done": 0.4}, False, None, "m")
MONDAY = datetime(2026, 3, 2, 12, tzinfo=UTC)


def turn(conversation="c", week=0, **fields):
    return DatedTurn(replace(SCORE, **fields), conversation, None, MONDAY + timedelta(weeks=week))


def test_it_opens_with_the_rate_and_its_trend_in_sentences(scan, chat, model, tmp_path):
    for day in range(1, 21):
        replies = [COMPLAINT if day <= 10 else THANKS, "/commit", THANKS + "!" * (day % 3)]
        chat(tmp_path / f"{day}.jsonl", "add a cart", *replies, day=f"2026-03-{day:02}")
    done, out = scan(tmp_path, *JSONL), scan(tmp_path).out
    replies = [row["reply"] for row in done.rows if row["reply"]]
    rate, typed = (mean(r["p_correction"] for r in replies if keep or not r["command"]) for keep in (1, 0))
    first, second = out.splitlines()[1:3]
    assert first == f"  You correct your agent in about {rate:.0%} of your replies."
    assert second.startswith("  That has fallen: ")
    assert "since 11 Mar 2026" in second
    assert f"Without the 20 replies that are only a slash command, the rate is {typed:.0%}." in out
    assert done.summary["corrections"]["without_commands"]["rate"] == pytest.approx(typed)
    assert done.summary["trend"]["verdict"] == "lower"
    assert ["95% interval" in text for text in (out, scan(tmp_path, "--verbose").out)] == [False, True]


def test_runs_come_longest_and_then_newest_with_their_request(scan, chat, tmp_path):
    old = ("build the old cart", COMPLAINT, COMPLAINT)
    chat(tmp_path / "old.jsonl", *old, day="2026-03-01")
    chat(tmp_path / "copy.jsonl", *old, day="2026-03-01", thread="old")
    chat(tmp_path / "new.jsonl", "go", THANKS, COMPLAINT, COMPLAINT, THANKS, COMPLAINT, day="2026-03-09")
    chat(tmp_path / "long.jsonl", "build the long cart", COMPLAINT, COMPLAINT, day="2026-02-01")
    resumed = ("build the long cart", COMPLAINT, COMPLAINT, COMPLAINT)
    chat(tmp_path / "resumed.jsonl", *resumed, day="2026-02-01", thread="long")
    runs = scan(tmp_path, "--top", 9, *JSONL).summary["runs"]
    assert [(run["length"], run["time"][:10]) for run in runs] == [
        (3, "2026-02-01"),
        (2, "2026-03-09"),
        (2, "2026-03-01"),
    ]
    assert (runs[0]["resume"], runs[1]["line"]) == ("claude --resume resumed", 4)
    out = scan(tmp_path).out
    assert out.index("request   build the long cart") < out.index(f"request   {THANKS}")
    assert "    resume    claude --resume resumed\n" in out
    assert "cart" not in scan(tmp_path, "--no-text").out


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell")
def test_a_resume_command_gives_a_shell_exactly_the_folder_and_the_id(tmp_path):
    folder = tmp_path / 'it\'s $(a) `b` ; "c" & d'
    folder.mkdir()
    command = resume_command(replace(SCORE, agent="codex", project=str(folder)))
    script = f'codex() {{ printf "%s\\n" "$PWD" "$@"; }}; {command}'
    ran = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True)
    assert (ran.stdout.splitlines(), ran.stderr) == ([str(folder), "resume", "s-1"], "")
    for name in ("line\nbreak", "back\\slash"):
        (tmp_path / name).mkdir()
        assert resume_command(replace(SCORE, project=str(tmp_path / name))) == "claude --resume s-1"


@pytest.mark.parametrize(
    "fields", [{"session_id": it} for it in (None, "--help", "a b", "a;b")] + [{"agent": "aider"}]
)
def test_there_is_no_resume_command_without_a_plain_id_and_an_agent_that_takes_one(fields):
    assert resume_command(replace(SCORE, **fields)) is None


def test_claude_code_resumes_the_session_that_the_file_is_named_after():
    name = "7c1e5a20-4b9d-4f0e-9a31-5d2f6c8e1b47"
    assert shlex.split(resume_command(replace(SCORE, source=f"p/{name}.jsonl")))[-1] == name


@pytest.mark.parametrize(
    ("asked", "edits", "routine"),
    [
        ("/commit --auto", True, True),
        ("Commit and push.", False, True),
        ("looks good, can you open a PR?", False, True),
        ("merge these two functions", True, False),
        ("add push notifications", False, False),
        ("why did the commit fail?", False, False),
    ],
)
def test_routine_turns_are_not_offered(scan, model, tmp_path, monkeypatch, asked, edits, routine):
    monkeypatch.setattr(type(model), "base_rate", 0.0)
    events = [UserTurn(asked), *[diff("a.py", ["+x"])] * edits, Assistant("Done.")]
    done = scan(write_trace(tmp_path / "a.jsonl", events), *JSONL)
    assert (done.rows[0]["routine"], len(done.summary["unanswered"])) == (routine, not routine)


def test_failing_tests_come_first_whatever_the_forecast_and_each_turn_has_a_reason(scan, model, tmp_path):
    tests = [tool_call("Bash", {"command": "pytest"}), tool_result("1 failed, 3 passed", "error")]
    path = write_trace(tmp_path / "a.jsonl", [UserTurn("add a cart"), *tests, Assistant("All tests pass.")])
    out = scan(path).out
    assert "why       Success was claimed over a failing test run (line 5)." in out
    assert f"the base rate in the training corpus is {model.base_rate:.2f}" in out
    assert "not done" not in out.replace("_", " ")
    failing, high = turn(p_correction=0.01, evidence=model.score(path)[0].evidence), turn(p_correction=0.9)
    assert worth_a_second_look([high, turn(p_correction=0.1), failing], 0.16) == (failing, high)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"ending": "done_unchecked"}, "The agent says it is done, but names no check."),
        (
            {"ending": "explains", "request_type": "fix"},
            "You asked for a fix, and those are often corrected.",
        ),
        ({}, "Its forecast is above the base rate, though nothing else stands out."),
    ],
)
def test_reasons_use_the_heads_that_a_bundle_has(fields, reason):
    assert reason_to_look(turn(**fields)) == reason


def test_a_session_that_went_badly_is_a_reason():
    corrected = [turn(), turn(), turn("another")]
    assert reason_to_look(turn(), corrected) == "You corrected 2 other turns of this session."


def test_interjections_are_listed_and_counted_apart_from_replies(scan, tmp_path):
    typed = [Interjection(COMPLAINT), Interjection("also add a footer please")]
    events = [UserTurn("add a cart"), Assistant("On it."), *typed, Assistant("Done."), UserTurn(THANKS)]
    path = write_trace(tmp_path / "a.jsonl", events)
    summary, out = scan(path, *JSONL).summary, scan(path).out
    interjections = summary["interjections"]
    assert (interjections["count"], interjections["corrections"], summary["corrections"]["replies"]) == (
        2,
        1,
        1,
    )
    assert [said["line"] for said in interjections["clearest"]] == [4]
    for part in (
        "2 messages in mid-turn, and 1 reads as a correction",
        f"typed     {COMPLAINT}",
        f"{path}:4",
    ):
        assert part in out
    assert COMPLAINT not in scan(path, "--no-text").out


def history(*blocks, seed=0):
    """A block is a model, a repository, a week, a number of conversations and their rate."""
    rng, turns, readings = random.Random(seed), [], []
    for block, (llm, repository, week, conversations, rate, *agent) in enumerate(blocks):
        for number in range(conversations):
            fields = {"agent_model": llm, "repository": repository, "agent": agent[0] if agent else "codex"}
            for _ in range(rng.randint(3, 9)):
                turns.append(turn(f"{block}-{number}", week, **fields))
                readings.append(rate + rng.uniform(-0.05, 0.05))
    return turns, readings


def test_a_model_that_got_the_harder_repository_is_not_blamed_for_it():
    blocks = [("a", "easy", 0, 40, 0.1), ("a", "hard", 0, 6, 0.5), ("b", "easy", 0, 6, 0.1)]
    turns, readings = history(*blocks, ("b", "hard", 0, 25, 0.5))
    (pair,) = matched_comparisons(turns, readings)
    assert (pair.name, pair.against, pair.verdict) == ("b", "a", "noise")
    assert wording.matched(pair).verdict == "There is no clear difference between b and a."


def test_the_interval_is_that_of_leaving_out_each_conversation():
    blocks = [("a", "x", 0, 9, 0.3), ("b", "x", 0, 5, 0.2), ("a", "x", 1, 4, 0.4), ("b", "x", 1, 1, 0.3)]
    turns, readings = history(*blocks)

    def difference(without=None):
        weights, gaps = [], []
        for when in {it.when for it in turns}:
            kept = [pair for pair in zip(turns, readings, strict=True) if pair[0].conversation != without]
            b, a = ([r for it, r in kept if (it.when, it.score.agent_model) == (when, llm)] for llm in "ba")
            if a and b:
                weights.append(len(a) * len(b) / (len(a) + len(b)))
                gaps.append(mean(b) - mean(a))
        return np.average(gaps, weights=weights)

    each = np.array([difference(name) for name in {it.conversation for it in turns}])
    smaller = np.unique(
        [it.conversation for it in turns if it.score.agent_model == "b"], return_inverse=True
    )[1]
    margin = student(smaller) * np.sqrt((len(each) - 1) * each.var())
    (pair,) = matched_comparisons(turns, readings)
    assert pair.interval == pytest.approx((difference() - margin, difference() + margin))
    assert wording.matched(pair).verdict == "You correct b less often than a."


@pytest.mark.parametrize(
    ("second", "verdict", "words"),
    [
        ([("b", "x", 1, 8, 0.1)], "inseparable", "cannot be separated from the weeks."),
        ([("b", "y", 0, 8, 0.1)], "inseparable", "cannot be separated from the repositories."),
        ([("b", "x", 1, 6, 0.1), ("b", "y", 0, 6, 0.1)], "inseparable", "from the repositories and weeks."),
        ([("b", "x", 0, 8, 0.1, "pi")], "lower", "cannot be separated from their different agents."),
        ([("b", "x", 0, 4, 0.1)], "too_few", "Each needs 5 conversations."),
    ],
)
def test_it_says_what_a_difference_cannot_be_separated_from(second, verdict, words):
    pair = matched_comparisons(*history(("a", "x", 0, 20, 0.4), *second))[0]
    assert (pair.verdict, wording.matched(pair).grounds.endswith(words)) == (verdict, True)


def test_scan_compares_models(scan, chat, tmp_path):
    for number in range(12):
        said = [THANKS, COMPLAINT][number % 2] + "!" * (number % 3)
        chat(tmp_path / f"{number}.jsonl", "go", said, llm=f"m-{number % 2}")
    (pair,) = scan(tmp_path, *JSONL).summary["matched"]
    assert (pair["name"], pair["against"], pair["verdict"], pair["replies"]) == ("m-1", "m-0", "higher", 12)
    assert "You correct m-1 more often than m-0" in scan(tmp_path).out
    json.dumps(pair, allow_nan=False)
