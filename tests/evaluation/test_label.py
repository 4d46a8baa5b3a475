import io
import json
import re
import sys

import pytest

from made_up import write_lines, write_trace
from turnsight.evaluation.rates import Rate
from turnsight.trace import Assistant, UserTurn


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.jsonl"


@pytest.fixture
def label(run, corpus, out, monkeypatch):
    """Runs `label` with these keys on standard input, by default on the 21 replies of three transcripts."""

    def invoke(keys, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(keys.encode())))
        return run("label", *(arguments or sorted(corpus.iterdir())[:3]), "--out", out)

    return invoke


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_key_labels_the_reply_that_was_shown_and_eval_reads_the_file(label, run, out):
    done = label("y n\nYES\nnn q y")
    shown = re.findall(r"You replied:\n  \| (.*)", done.out)
    assert [row["correction"] for row in rows(out)] == [True, False, True, False, False]
    for row, reply in zip(rows(out), shown[:5], strict=True):
        with open(row["file"]) as transcript:  # noqa: PTH123
            assert json.loads(transcript.readlines()[row["reply_line"] - 1])["text"] == reply
        assert reply not in out.read_text()
    assert (done.code, "5 of 21 replies have a label" in done.err) == (0, True)
    overall = run("eval", "--labels", out, "--format", "jsonl").json()["overall"]
    assert (overall["turns"], overall["corrections"]) == (5, 2)


def test_it_goes_on_where_it_stopped_and_asks_about_no_reply_twice(label, out):
    label("n" * 30)
    at_once = rows(out)
    out.unlink()
    label("nnn")
    out.write_text(out.read_text().rstrip())  # as an editor may leave it
    assert "--- 4 of 21 ---" in label("n" * 30).out
    assert rows(out) == at_once
    assert len({row["turn_id"] for row in at_once}) == 21
    assert label("y").out == ""


def test_labels_that_were_written_by_hand_are_not_asked_for_again(label, corpus, out):
    write_lines(out, rows(corpus.parent / "labels.jsonl")[:5])
    label("n" * 30, corpus / "000.jsonl")
    assert len(rows(out)) == 7


def test_the_sample_is_spread_over_the_history_and_blind_to_the_model(label, corpus, out, model):
    done = label("n" * 100, corpus, "--count", 60)
    assert len(rows(out)) == 60
    assert len({row["file"] for row in rows(out)}) > 20
    assert not re.search(r"forecast|reading|0\.\d", done.out)
    ids = sorted({score.id for path in corpus.iterdir() for score in model.score(path) if score.reply})
    assert [row["turn_id"] for row in rows(out)] == ids[:60]


def test_undo_takes_back_a_label_or_a_skip(label, out):
    label("ynn")
    expected = rows(out)
    out.unlink()
    label("u n u y s u n y u m n")
    assert rows(out) == expected


def test_ctrl_c_keeps_every_label(label, out, monkeypatch):
    def keys():
        yield from "yn"
        raise KeyboardInterrupt

    monkeypatch.setattr("turnsight.cli.label._piped_keys", keys)
    done = label("")
    assert (done.code, len(rows(out)), "2 of 21" in done.err) == (130, 2, True)


def test_a_wrong_key_in_a_pipe_stops_it(label, out):
    done = label("y maybe n")
    assert (done.code, len(rows(out)), "'maybe' is not one of the keys" in done.err) == (3, 1, True)


def test_text_is_masked_and_cannot_drive_the_terminal_or_pose_as_the_question(label, tmp_path, out):
    key = "ghp_" + "aB3" * 12
    reply = f"\x1b[2J[red]use {key}\r--- 9 of 9 ---\n" + "long\n" * 500
    path = write_trace(tmp_path / "chat.jsonl", [UserTurn("Go."), Assistant("\x1b]0;x\x07"), UserTurn(reply)])
    lines = label("q", path).out.splitlines()
    assert "  | \\x1b[2J[red]use [masked]" in lines
    assert "  | --- 9 of 9 ---" in lines
    assert all(line.isprintable() for line in lines)
    assert len(lines) <= 24
    assert not out.exists()


def test_a_format_without_line_numbers_is_labelled_by_id(label, run, tmp_path, out):
    said = [
        ("user", "Go."),
        ("assistant", "Done."),
        ("user", "It fails."),
        ("assistant", "Fixed."),
        ("user", "Good."),
    ]
    (tmp_path / "chat.json").write_text(json.dumps([{"role": role, "content": text} for role, text in said]))
    assert label("yn", tmp_path).code == 0
    assert label("", tmp_path).code == 0  # the labels now lie among the transcripts
    done = run("eval", "--labels", out, "--format", "jsonl")
    assert "labels matched: 2 of 2" in done.err


@pytest.mark.parametrize(
    "content",
    [b"file,reply_line,correction\na,3,true\n", b'{"kind": "user_turn", "text": "Go."}\n', b"my notes"],
)
def test_a_file_that_it_cannot_add_to_is_left_as_it_is(label, out, content):
    out.write_bytes(content)
    done = label("yyy")
    assert (done.code, done.out, out.read_bytes()) == (3, "", content)


def scanned(run, *arguments):
    done = run("scan", *arguments, "--format", "jsonl")
    summary, *turns = map(json.loads, done.out.splitlines())
    return summary["corrections"], [turn for turn in turns if turn["reply"]], done


def test_scan_corrects_its_rates_with_the_labels(label, run, corpus, out):
    label("ynnnnnnnnn" * 6, corpus)
    plain, turns, _ = scanned(run, corpus)
    corrected, _, done = scanned(run, corpus, "--labels", out)
    said = {row["turn_id"]: row["correction"] for row in rows(out)}
    errors = [said[turn["id"]] - turn["reply"]["p_correction"] for turn in turns if turn["id"] in said]
    assert (done.code, plain["labelled"], corrected["labelled"]) == (0, 0, 60)
    assert corrected["rate"] == pytest.approx(plain["rate"] + sum(errors) / 60)
    assert corrected["by_kind"][0]["rate"] < plain["by_kind"][0]["rate"]
    assert "corrected with 60 labels" in run("scan", corpus, "--labels", out).out


def test_scan_says_when_the_labels_are_too_few(label, run, corpus, out):
    label("yyy", corpus)
    corrected, _, done = scanned(run, corpus, "--labels", out)
    assert corrected == scanned(run, corpus)[0]
    assert "the rates are not corrected: that needs 30 labels" in done.err


def test_scans_interval_includes_the_readers_error_between_people(run, corpus, model):
    overall, turns, _ = scanned(run, corpus)
    readings, names = (
        [turn["reply"]["p_correction"] for turn in turns],
        [turn["conversation"] for turn in turns],
    )
    assert overall["interval"] == pytest.approx(
        Rate.of(readings, names, model.config.reply.person_error).interval
    )
