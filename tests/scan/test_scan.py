import io
import json
import multiprocessing
import os
import shutil
import signal
import sys
from concurrent.futures import as_completed
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from statistics import mean

import pytest
from msgspec import structs

from made_up import conversation, write_lines, write_trace
from turnsight import FileResult, Reply
from turnsight.batch import pipeline, workers

JSONL = ("--format", "jsonl")
COMPLAINT = "that did not work, it still fails with the same error"
KEY = "ghp_" + "abcdefghij0123456789"


def names(done):
    return {os.path.basename(row["source"]) for row in done.rows}  # noqa: PTH119


def test_it_finds_each_agent_where_its_variable_says(scan, chat, home, tmp_path, monkeypatch):
    nothing = scan()
    assert nothing.code == 3
    assert f"found no transcript in {home / '.claude' / 'projects'}" in nothing.err
    chat(home / ".claude/projects/p/default.jsonl", "go")
    assert names(scan(*JSONL)) == {"default.jsonl"}

    chat(tmp_path / "claude/projects/p/moved.jsonl", "go")
    (tmp_path / "sessions").mkdir()
    said = [{"type": "message", "role": role, "content": [{"text": "hi"}]} for role in ("user", "assistant")]
    write_lines(
        tmp_path / "sessions/rollout-1.jsonl", ({"type": "response_item", "payload": it} for it in said)
    )
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    assert names(scan(*JSONL)) == {"moved.jsonl", "rollout-1.jsonl"}
    assert names(scan(*JSONL, "--agent", "Claude-Code")) == {"moved.jsonl"}


def test_the_counts_add_up(scan, chat, tmp_path):
    first = chat(tmp_path / "first.jsonl", "a", "b")
    chat(tmp_path / "resumed.jsonl", "a", "b", "c", thread="first")
    chat(tmp_path / "old.jsonl", "a", day="2025-01-01")
    chat(tmp_path / "touched.jsonl", "a", day="2025-01-01").touch()
    (tmp_path / "subagent.jsonl").write_text(first.read_text().replace('"cwd"', '"isSidechain": true, "cwd"'))
    for name, content in {"empty.jsonl": "", "notes.txt": "hello\n", "broken.jsonl": "hello\n"}.items():
        (tmp_path / name).write_text(content)
    done = scan(tmp_path, first, "--since", "2026-01-01", *JSONL)
    ones = ("filtered_out", "named_twice", "subagent", "no_turn", "not_a_transcript", "unreadable")
    assert done.summary["files"] == {"found": 9, "scored": 3, "not_reached": 0, **dict.fromkeys(ones, 1)}
    assert done.summary["turns"] == {"scored": 6, "counted": 3, "repeated": 2, "filtered_out": 1}
    assert (done.code, [row["turn"] for row in done.rows]) == (3, [3, 2, 1])
    assert "6 turns scored: 3 counted (2 with a reply), 2 repeated, 1 filtered out" in done.err
    assert "broken.jsonl: not a transcript" in done.err


@pytest.mark.parametrize(
    ("options", "kept", "read"),
    [
        ((), "abc", "cba"),
        (("--project", "SHOP"), "ab", "ba"),
        (("--project", "/work/shop", "--project", "blog"), "ac", "ca"),
        (("--since", "2026-03-10"), "bc", "cb"),
        (("--until", "2026-03-10"), "ab", "cba"),
        (("--since", "2026-03-10T12:30", "--until", "2026-03-20"), "c", "cb"),
        (("--agent", "codex"), "", ""),
    ],
)
def test_filters_spare_the_model_and_the_newest_go_first(scan, chat, scored, tmp_path, options, kept, read):
    chat(tmp_path / "a.jsonl", "go", day="2026-03-01", project="/work/shop/api")
    chat(tmp_path / "b.jsonl", "go", day="2026-03-10", project="/work/shopping")
    chat(tmp_path / "c.jsonl", "go", day="2026-03-20", project="/work/blog")
    done = scan(tmp_path, *options, *JSONL)
    assert names(done) == {f"{name}.jsonl" for name in kept}
    assert scored == [f"{name}.jsonl" for name in read]
    assert done.summary["files"]["filtered_out"] == 3 - len(read)
    assert (done.code, "no turn passes the filters" in done.err) == ((0, False) if kept else (3, True))


def test_this_folder_and_days_ago_and_a_file_without_times(scan, chat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, ago in (("recent", 6), ("older", 8)):
        chat(tmp_path / f"{name}.jsonl", "go", day=date.today() - timedelta(ago), project=str(tmp_path))
    write_trace(tmp_path / "undated.jsonl", conversation(0)[0])
    assert names(scan(".", "--since", "1w", *JSONL)) == {"recent.jsonl", "undated.jsonl"}
    assert names(scan(".", "--project", ".", *JSONL)) == {"recent.jsonl", "older.jsonl"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--since", "03/04/2026"), "is not a date"),
        (("--until", "9999-12-31"), "is not a date"),
        (("--since", "2026-03-04", "--until", "2026-03-03"), "before --since"),
        (("--agent", "clod"), "only for claude_code"),
    ],
)
def test_wrong_usage_names_its_cause(scan, options, cause):
    done = scan(*options)
    assert (done.code, cause in done.err) == (2, True)


def test_the_answers_are_those_of_the_rows(scan, chat, model, tmp_path):
    for day in range(1, 15):
        prompts = ("add a cart", COMPLAINT if day < 8 else "thanks, now commit", f"add page {day}")
        chat(tmp_path / f"{day}.jsonl", *prompts, day=f"2026-03-{day:02}", llm=f"m-{day % 2}")
    done = scan(tmp_path, "--compare", "2026-03-08", "--top", "20", *JSONL)
    summary, corrections = done.summary, done.summary["corrections"]
    read = {row["id"]: row for row in done.rows if row["reply"]}

    def rate(keep=lambda row: True):
        return pytest.approx(mean(row["reply"]["p_correction"] for row in read.values() if keep(row)))

    assert (corrections["replies"], corrections["conversations"], corrections["rate"]) == (28, 14, rate())
    weeks = [(week["name"], week["replies"], bool(week["interval"])) for week in corrections["by_week"]]
    assert weeks == [("2026-02-23", 2, False), ("2026-03-02", 14, True), ("2026-03-09", 12, True)]
    for llm in corrections["by_agent_model"]:
        assert llm["rate"] == rate(lambda row, llm=llm: row["agent_model"] == llm["name"])
    for kind in corrections["by_kind"]:
        assert kind["rate"] == pytest.approx(
            mean(row["reply"]["kinds"][kind["name"]] for row in read.values())
        )
    assert summary["compare"]["before"]["rate"] == rate(lambda row: row["time"] < "2026-03-08")
    assert summary["compare"]["verdict"] == "lower"
    assert [read[name]["turn"] for name in summary["clearest_corrections"]] == [1] * 7
    last = sorted((row for row in done.rows if not row["reply"]), key=lambda row: -row["p_correction"])
    assert summary["unanswered"] == [row["id"] for row in last if row["p_correction"] > model.base_rate]
    assert "more than noise" in scan(tmp_path, "--compare", "2026-03-08").out
    assert "Too few to tell" in scan(tmp_path, "--compare", "2027-01-01").out


def test_only_the_latest_unanswered_turns_are_ranked(scan, chat, model, tmp_path, monkeypatch):
    monkeypatch.setattr("turnsight.scanning.turns.LATEST", 3)
    monkeypatch.setattr(type(model), "base_rate", 0.0)
    for day in range(1, 6):
        chat(tmp_path / f"{day}.jsonl", f"fix bug {day}" * day, day=f"2026-03-{day:02}")
    done = scan(tmp_path, "--top", "9", *JSONL)
    latest = sorted(done.rows[:3], key=lambda row: -row["p_correction"])
    assert done.summary["unanswered"] == [row["id"] for row in latest]


def test_a_turn_that_you_stopped_is_not_offered_for_a_second_look(scan, chat, model, tmp_path, monkeypatch):
    monkeypatch.setattr(type(model), "base_rate", 0.0)
    chat(tmp_path / "ended.jsonl", "go")
    stopped = chat(tmp_path / "stopped.jsonl", "go", "[Request interrupted by user]")
    stopped.write_text("".join(stopped.read_text().splitlines(keepends=True)[:-1]))
    done = scan(tmp_path, *JSONL)
    ids = {row["interrupted"]: row["id"] for row in done.rows if not row["reply"]}
    assert (len(ids), done.summary["unanswered"]) == (2, [ids[False]])


def test_a_narrow_terminal_gets_folded_lines_and_whole_paths(scan, chat, tmp_path, monkeypatch):
    path = chat(tmp_path / ("a long name " * 6 + ".jsonl"), "add a cart to the shop " * 4, COMPLAINT)
    piped = scan(path).out
    monkeypatch.setenv("COLUMNS", "60")
    assert scan(path).out == piped
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = scan(path).out
    assert shown.split() == piped.split()
    assert f"    where     {path}:2\n" in shown
    assert "\n" + " " * 14 + "add a cart" in shown
    assert max(len(line) for line in shown.splitlines() if str(path) not in line) <= 60


def test_the_forecast_is_judged_as_eval_judges_it(scan, cli, corpus):
    figures = json.loads(cli("eval", corpus, "--model", "turnsight-light", *JSONL).stdout)["overall"]
    found = scan(corpus, *JSONL).summary["forecast"]
    assert found.pop("auroc_interval") == pytest.approx(figures.pop("auroc_interval"))
    assert found == pytest.approx(figures)
    assert f"AUROC {figures['auroc']:.2f} (" in scan(corpus, "--verbose").out
    assert "AUROC" not in scan(corpus).out


def test_words_are_masked_harmless_optional_and_never_cached(scan, chat, home, model, scored, tmp_path):
    request, answer = f"deploy with {KEY}", "[bold]ok[/] \x1b]0;title\x07"
    path = chat(tmp_path / "a.jsonl", request, COMPLAINT, answer=answer, project="/\x1b[2J", llm="\x1b[31m")
    shown = scan(path).out
    for part in ("deploy with [masked]", r"[bold]ok[/] \x1b]0;title\x07", COMPLAINT, f"{path}:2"):
        assert part in shown
    assert "\x1b" not in shown
    assert (scan(path).out, scored) == (shown, ["a.jsonl"])
    assert "deploy" not in scan(path, "--no-text").out + scan(path, *JSONL, "--html", tmp_path / "p.html").out
    assert scan(path, "--text", *JSONL).rows[1]["text"]["request"] == "deploy with [masked]"
    (cache,) = home.glob("*.sqlite")
    assert b"deploy" not in cache.read_bytes()


def test_ctrl_c_reports_what_was_finished_and_the_next_scan_goes_on(scan, chat, model, scored, tmp_path):
    for day in (1, 2, 3):
        chat(tmp_path / f"{day}.jsonl", "go", day=f"2026-03-0{day}")

    def out_of_order(model, score, sizes, processes):
        yield from (score(model, source) for source in list(sizes)[::2])
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "_score_uncached", out_of_order)
        stopped = scan(tmp_path)
    assert stopped.code == 130
    assert stopped.out.startswith("Stopped early: this leaves out 2 files")
    assert "3 files found: 1 scored, 2 not reached" in stopped.err
    assert scan(tmp_path).code == 0
    assert scored == ["3.jsonl", "1.jsonl", "2.jsonl"]


def test_a_terminal_gets_a_bar_with_the_time_left(scan, chat, tmp_path, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    size = chat(tmp_path / "a.jsonl", "go").stat().st_size
    assert scan(tmp_path).code == 0
    assert f"{size}/{size} bytes" in terminal.getvalue()
    assert "left" in terminal.getvalue()


def test_many_files_with_one_fault_take_one_line(scan, chat, tmp_path):
    for number in range(8):
        with chat(tmp_path / f"{number}.jsonl", "go").open("a") as file:
            file.write('{"type": "novelty"}\n')
        (tmp_path / f"bad-{number}.jsonl").write_text("hello\n")
    brief, full = scan(tmp_path).err, scan(tmp_path, "--verbose").err
    assert "8 files have records of unknown type" in brief
    assert "and 3 more unreadable" in brief
    assert [(told.count("novelty"), told.count("bad-")) for told in (brief, full)] == [(1, 5), (8, 8)]


def test_a_bundle_that_cannot_read_replies_says_what_it_cannot_answer(
    scan, chat, model, tmp_path, monkeypatch
):
    path = chat(tmp_path / "a.jsonl", "add a cart", COMPLAINT)
    rows = [replace(row, reply=row.reply and Reply(row.reply.line)) for row in model.score(path)]
    monkeypatch.setattr(model, "config", structs.replace(model.config, format=1, reply=None, base_rate=None))
    monkeypatch.setattr(type(model), "score_file", lambda *_, **__: FileResult(str(path), tuple(rows)))
    done = scan(path, "--compare", "2026-03-04", "--html", tmp_path / "page.html", "--verbose")
    assert done.code == 0
    for part in ("cannot read replies", "Not known without readings", "base rate is unknown", f"{path}:4"):
        assert part in done.out
    assert "cannot read replies" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert scan(path, *JSONL).summary["corrections"] is None


def test_the_page_is_private_and_replaces_only_a_page(scan, example, tmp_path):
    transcript, page = shutil.copy(example, tmp_path), tmp_path / "page.html"
    refused = scan("--html", transcript)
    assert (refused.code, "will not replace it" in refused.err) == (3, True)
    assert "its folder does not exist" in scan(example, "--html", tmp_path / "no/page.html").err
    for options, quotes in (((), True), (("--no-text",), False)):
        assert scan(example, "--html", page, *options).code == 0
        assert ("New York" in page.read_text(encoding="utf-8")) is quotes
    assert sorted(path.name for path in tmp_path.iterdir()) == [example.name, page.name]
    assert os.name == "nt" or page.stat().st_mode & 0o077 == 0


def test_a_read_only_folder_for_the_page_is_refused_before_the_wait(
    scan, example, scored, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "access", lambda *_, **__: False)  # whoever runs the tests may be root
    done = scan(example, "--html", tmp_path / "page.html")
    assert (done.code, "its folder is read-only" in done.err, scored) == (3, True, [])


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signal masks")
def test_ctrl_c_does_not_reach_workers_that_are_starting(model, chat, scored, tmp_path, monkeypatch):
    def interrupt_first(futures):
        for worker in multiprocessing.active_children():
            os.kill(worker.pid, signal.SIGINT)
        return as_completed(futures)

    monkeypatch.setattr(workers, "as_completed", interrupt_first)
    score = partial(pipeline._score_file, last=False, text=False, prompt=None)
    (result,) = workers.score_in_processes(model, score, [str(chat(tmp_path / "a.jsonl", "go"))])
    assert (len(result.scores), scored) == (1, [])
