import json
import re
import shutil
import subprocess
import sys

import pytest

from check.runs import inverted_bundle
from made_up import conversation, write_trace
from turnsight.trace import Assistant, UserTurn

FIELDS = {
    "source",
    "session_id",
    "agent",
    "turn",
    "line",
    "time",
    "p_correction",
    "kinds",
    "interrupted",
    "reply",
    "model",
}


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_table_shows_forecast_base_rate_kind_and_place(cli, model, example):
    done = cli("score", example)
    first = model.score(example)[0]
    assert (done.returncode, done.stderr) == (0, "")
    expected = [
        "1",
        f"{first.p_correction:.2f}",
        f"{model.base_rate:.2f}",
        first.likeliest_kind,
        f"{first.reply.p_correction:.2f}",
        "says it is done; names no check",
        f"{example}:{first.line}",
    ]
    assert re.split(r"  +", done.stdout.splitlines()[1].strip()) == expected
    assert "The base rate is that of the training corpus" in done.stdout


def test_an_inverted_calibration_is_a_warning_on_standard_error(cli, model, example, tmp_path):
    done = cli("score", example, "--model", inverted_bundle(model, tmp_path / "bundle"), "--format", "jsonl")
    assert (done.returncode, done.stderr.count("the calibration is inverted")) == (0, 1)
    assert "inverted" not in done.stdout.replace(str(tmp_path), "")


def test_rows_hold_no_text_unless_asked(cli, example):
    plain, worded = (
        cli("score", example, "--format", "jsonl"),
        cli("score", example, "--format", "jsonl", "--text"),
    )
    assert [row["turn"] for row in rows(plain)] == [1, 2, 3, 4]
    assert rows(plain)[0].keys() >= FIELDS
    assert rows(plain)[-1]["reply"] is None
    assert "due date" in worded.stdout
    assert "due date" not in plain.stdout


def test_convert_then_score_the_last_turn_from_standard_input(cli, model, example):
    (row,) = rows(cli("score", "-", "--last", "--format", "jsonl", input=cli("convert", example).stdout))
    assert (row["source"], row["agent"], row["turn"]) == ("-", "claude_code", 4)
    assert row["p_correction"] == pytest.approx(model.score(example)[-1].p_correction, abs=1e-5)


def test_bad_files_get_a_line_each_and_the_rest_is_scored(cli, example, tmp_path):
    (tmp_path / "notes.txt").write_text("shopping list\n")
    write_trace(tmp_path / "unanswered.jsonl", [UserTurn("hello?")])
    done = cli(
        "score", "gone.jsonl", "notes.txt", "unanswered.jsonl", example, "--format", "jsonl", cwd=tmp_path
    )
    assert (done.returncode, len(rows(done))) == (3, 4)
    gone, notes, unanswered, counts = done.stderr.splitlines()
    assert "gone.jsonl: No such file" in gone
    assert "notes.txt: not a transcript" in notes
    assert "unanswered.jsonl: no boundary" in unanswered
    assert counts.endswith("1 scored, 1 with no boundary, 2 unreadable; boundaries: 4")


def test_a_folder_may_hold_other_files(cli, example, tmp_path):
    shutil.copy(example, tmp_path)
    (tmp_path / "notes.txt").write_text("shopping list\n")
    done = cli("score", tmp_path, "--format", "jsonl")
    assert (done.returncode, len(rows(done))) == (0, 4)


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["."], 3, "found no file"),
        ([".", "--model", "nowhere"], 3, "nowhere: no such bundle"),
        ([".", "--threads", "0"], 2, "--threads"),
    ],
)
def test_exit_codes(cli, tmp_path, args, code, message):
    done = cli("score", *args, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (code, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_text_cannot_drive_the_terminal(cli, tmp_path):
    path = write_trace(tmp_path / "chat.jsonl", [UserTurn("\x1b[2J[bold]hi\x9b"), Assistant("ok")])
    assert r"\x1b[2J[bold]hi\x9b" in cli("score", path, "--text").stdout


def test_a_closed_pipe_ends_quietly(tmp_path):
    path = write_trace(tmp_path / "long.jsonl", conversation(0, turns=600, max_calls=0)[0])
    command = [sys.executable, "-m", "turnsight", "score", path, "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
