import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import turnsight
from check.runs import changed_bundle, turn, write_run
from made_up import write_lines, write_trace
from readers import conversation
from turnsight.trace import UserTurn

JSONL = ("--format", "jsonl")


def test_it_advises_unless_a_rule_is_set(check):
    run = write_run("run.jsonl", failing=True)
    assert check(run).code == 0
    assert check(run, "--fail-on", "call_denied").code == 0
    done = check(run, "--fail-on", "call_denied,tests_failed", "--fail-on", "repeated_failure", *JSONL)
    assert (done.code, done.rows[0]["status"], done.rows[0]["rules"]) == (1, "breach", ["tests_failed"])


def test_a_forecast_fails_only_above_the_threshold(check, model, example):
    (final,) = model.score(example, last=True)
    assert check(example, "--fail-above", final.p_correction).code == 0
    done = check(example, "--fail-above", final.p_correction - 1e-6, *JSONL)
    assert (done.code, done.rows[0]["rules"]) == (1, ["fail_above"])
    assert done.rows[0].items() >= final.to_json().items()
    assert check(example, "--fail-above", 0).code == 1


def test_earlier_turns_do_not_count(check):
    run = write_trace(Path("run.jsonl"), [*turn(failing=True), *turn("It still fails.")])
    done = check(run, "--fail-on", "tests_failed", *JSONL)
    assert (done.code, [row["turn"] for row in done.rows]) == (0, [2])


def test_the_review_budget_picks_a_band_and_never_fails(check, model, example):
    forecast = model.score(example, last=True)[0].p_correction
    thresholds = {0.1: forecast, 0.05: forecast + 1e-6}
    bands = [{"top": top, "threshold": value, "precision": 0.4} for top, value in thresholds.items()]
    options = (example, "--model", changed_bundle(model, "bundle", bands=bands), *JSONL)
    narrow, wide = check(*options), check(*options, "--review-budget", "10%")
    assert (narrow.code, narrow.rows[0]["status"]) == (0, "not_flagged")
    assert (wide.code, wide.rows[0]["status"]) == (0, "second_look")
    assert wide.rows[0]["policy"]["review_threshold"] == forecast
    refused = check(*options, "--review-budget", "0.07")
    assert refused.code == 2
    assert "5%, 10%" in refused.err


def test_a_bundle_without_bands_or_base_rate_says_so(check, model, example):
    done = check(example, "--model", changed_bundle(model, "bare", bands=None, base_rate=None))
    assert done.code == 0
    assert "base rate unknown" in done.out
    assert "no bands" in done.out
    unmeasured = changed_bundle(model, "unmeasured", bands=[{"top": 0.05, "threshold": 0.3}])
    assert "from 0.300: the top 5% in the training corpus\n" in check(example, "--model", unmeasured).out
    damaged = check(example, "--model", changed_bundle(model, "damaged", bands=[{"top": 0.05}]))
    assert damaged.code == 3
    assert "`threshold` - at `$.bands[0]`" in damaged.err


def test_a_pinned_hash_refuses_another_bundle(check, model, example):
    pin = ("--model-hash", model.fingerprint[:12])
    assert "(pinned)" in check(example, *pin).out
    done = check(example, *pin, "--model", changed_bundle(model, "other", base_rate=0.5))
    assert (done.code, done.out) == (3, "")
    assert "model-hash pins" in done.err


@pytest.mark.parametrize(("pin", "precision"), [("56f9d8f28c1f", ""), ("e69ac726472a", 'precision = "int8"')])
def test_a_hash_that_the_first_release_pinned_finds_its_bundle(check, example, monkeypatch, pin, precision):
    monkeypatch.setattr("turnsight.checking.load", turnsight.load)
    monkeypatch.setattr("turnsight.scoring.model.DEFAULT_BUNDLE", "turnsight-base")
    assert check(example, *JSONL).rows[0]["bundle"]["name"] == "turnsight-base"
    Path("turnsight.toml").write_text(f'model-hash = "{pin}"\n{precision}')
    done = check(example, *JSONL)
    assert (done.code, done.rows[0]["bundle"]["name"]) == (0, "turnsight-light")
    unknown = check(example, "--model-hash", "0" * 12)
    assert (unknown.code, "but the hash of turnsight-base" in unknown.err) == (3, True)


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ([], "found no transcript"),
        (["empty"], "found no transcript"),
        (["runs/*.jsonl"], "No such file"),
        (["notes.txt"], "not a transcript"),
        (["good.jsonl", "notes.txt"], "not a transcript"),
        (["unanswered.jsonl"], "no transcript has a boundary"),
        (["good.jsonl", "drifted"], "no turn could be read"),
    ],
)
def test_what_cannot_be_checked_is_never_a_pass(check, paths, cause):
    Path("empty").mkdir()
    Path("drifted").mkdir()
    Path("notes.txt").write_text("some notes\n")
    write_run("good.jsonl")
    write_trace(Path("unanswered.jsonl"), [UserTurn("Hello?")])
    write_lines(
        Path("drifted/run.json"), [{"type": "thread.started", "thread_id": "s"}, {"type": "item.done"}]
    )
    done = check(*paths, "--format", "json")
    assert (done.code, done.rows[0]["outcome"]) == (3, "incomplete")
    assert cause in done.err


def test_a_folder_may_hold_other_files_and_unanswered_prompts(check):
    write_run("runs/good.jsonl")
    write_trace(Path("runs/unanswered.jsonl"), [UserTurn("Hello?")])
    Path("runs/notes.txt").write_text("some notes\n")
    done = check("runs")
    assert done.code == 0
    assert "1 skipped, 1 not transcripts" in done.out
    assert check("runs/notes.txt", "runs").code == 3


def test_an_unreadable_file_does_not_hide_a_breach(check):
    done = check("missing.jsonl", write_run("run.jsonl", failing=True), "--fail-on", "tests_failed")
    assert done.code == 1
    assert "1 in breach, 1 could not be checked" in done.out


def test_the_report_does_not_depend_on_order_threads_or_repeats(check):
    runs = [write_run(f"{n}.jsonl", request=f"Mend part {n}.", failing=n == 2) for n in range(4)]
    rule = ("--fail-on", "tests_failed", *JSONL)
    first, second = check(*runs, *rule), check(*runs[::-1], runs[0], "--threads", 1, *rule)
    assert first == second
    assert (len(first.rows), first.rows[0]["source"]) == (4, "2.jsonl")


def headless(name):
    """The conversation's first turn as an unattended run saves it, without its prompt."""
    if name == "codex":
        return write_lines(Path("run.jsonl"), conversation.codex_exec()[:6])
    init, _, *work = conversation.claude_stream()[:5]
    if name == "stream":
        return write_lines(Path("run.jsonl"), [init, *work])
    Path("execution.json").write_text(json.dumps([init, *work], indent=2))
    return Path("execution.json")


@pytest.mark.parametrize("name", ["stream", "action", "codex"])
def test_a_headless_run_takes_its_prompt(check, name):
    run = headless(name)
    Path("task.md").write_text(f"{conversation.ASK}\n", encoding="utf-8-sig", newline="\r\n")
    (without,) = check(run, *JSONL).rows
    (given,) = check(run, "--prompt", conversation.ASK, "--text", *JSONL).rows
    assert (without["prompt_missing"], given["prompt_missing"]) == (True, False)
    assert given["text"]["request"] == conversation.ASK
    assert given["p_correction"] != without["p_correction"]
    assert check(run, "--prompt-file", "task.md", "--text", *JSONL).rows == [given]
    assert "without this turn's prompt" in check(run).out


def test_a_given_prompt_scores_as_if_the_transcript_held_it(check, model):
    (held,) = model.score(write_lines(Path("whole.jsonl"), conversation.claude_stream()[:5]))
    (row,) = check(headless("stream"), "--prompt", conversation.ASK, *JSONL).rows
    assert row["p_correction"] == held.p_correction


@pytest.mark.parametrize("name", ["stream", "action", "codex"])
def test_a_run_that_breaks_off_is_judged_but_is_no_pass(check, name):
    run = headless(name)
    run.write_bytes(run.read_bytes().rstrip())
    assert check(run).code == 0
    run.write_bytes(run.read_bytes()[:-10])
    done = check(run)
    assert (done.code, "it breaks off" in done.err) == (3, True)
    assert "incomplete: 1 judged, 1 could not be checked" in done.out


def test_the_headline_counts_what_was_read_in_part(check):
    run = write_lines(Path("run.jsonl"), [*conversation.codex_exec(), {"type": "novelty"}])
    done = check(run)
    assert (done.code, "1 read in part" in done.out) == (0, True)


def test_a_prompt_replaces_neither_a_real_one_nor_a_later_turns(check, example):
    assert check(example, "--prompt", "Other words.", *JSONL) == check(example, *JSONL)
    resumed = write_lines(Path("run.jsonl"), conversation.codex_exec())
    (row,) = check(resumed, "--prompt", "The first task.", *JSONL).rows
    assert (row["turn"], row["prompt_missing"]) == (2, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--fail-on", "test_failed"], "did you mean tests_failed?"),
        (["--fail-on", "xyz"], "choose from success_claimed_over_failure, "),
        (["--fail-on", ","], "names no evidence code"),
        (["--fail-above", "50"], "--fail-above: must be a number from 0 to 1"),
        (["--fail-above", "nan"], "from 0 to 1"),
        (["--review-budget", "5"], '"5%"'),
        (["--model-hash", "abc"], "12 digits"),
        (["--prompt", " "], "the prompt is empty"),
        (["--prompt", "a", "--prompt-file", "b"], "not both"),
        (["--prompt-file", "none.md"], "No such file"),
        (["--config", "none.toml"], "No such file"),
        (["--report", "junit"], "FORMAT=FILE"),
        (["--report", "html=a.html"], "FORMAT=FILE"),
        (["--report", "jsonl=./run.jsonl"], "would be overwritten"),
    ],
)
def test_wrong_usage_is_one_line_and_exit_2(check, flags, cause):
    done = check(write_run("run.jsonl"), *flags)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err


def test_reports_are_also_written_to_files(check, example):
    assert check(example, "--report", "junit=out/a=b.xml", "--report", "markdown=s.md").code == 0
    assert Path("out/a=b.xml").read_text() == check(example, "--format", "junit").out
    assert Path("s.md").read_text() == check(example, "--format", "markdown").out
    unwritten = check(example, "--report", "junit=out")
    assert unwritten.code == 3
    assert "out: cannot be written" in unwritten.err


def test_a_closed_pipe_keeps_the_exit_code_and_nothing_is_written_at_home(example, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    names = ("HOME", "XDG_CACHE_HOME", "TURNSIGHT_CACHE_DIR", "TMPDIR")
    with os.fdopen(writer, "w") as closed:
        done = subprocess.run(
            [sys.executable, "-m", "turnsight", "check", "-", "--fail-above", "0"],
            input=example.read_bytes(),
            stdout=closed,
            stderr=subprocess.PIPE,
            env=os.environ | dict.fromkeys(names, str(tmp_path)),
            cwd=tmp_path,
        )
    assert (done.returncode, done.stderr) == (1, b"")
    assert not list(tmp_path.iterdir())
