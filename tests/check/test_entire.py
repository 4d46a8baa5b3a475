import json
from itertools import pairwise
from pathlib import Path

import pytest

from check.repository import BRANCH, Chat, commit, git, store
from check.runs import turn
from turnsight.trace import Trace, trace_to_json

OLD, FIRST, SECOND = "00aaaaaaaaaa", "11bbbbbbbbbb", "22cccccccccc"
ULID = "01K9ZQ4T7M3XW8R2B6YH5NVCDE"
JSONL = ("--format", "jsonl")


def work(checkpoint):
    commit("refs/heads/main", f"Work\n\nEntire-Checkpoint: {checkpoint}\n")


def transcript(turns, failing=False):
    events = [event for number in range(turns) for event in turn(f"Step {number}.", failing=failing)]
    return "".join(json.dumps(record) + "\n" for record in trace_to_json(Trace(events)))


def conversation(folder, session, turns, **options):
    return {
        f"{folder}metadata.json": json.dumps({"session_id": session}),
        f"{folder}full.jsonl": transcript(turns, **options),
    }


@pytest.fixture(autouse=True)
def _base(repository):
    work(OLD)
    store(OLD, conversation("0/", "old", 1, failing=True))
    git("tag", "base")


def clone(monkeypatch, *options):
    git("config", "uploadpack.allowFilter", "true")
    git("clone", *options, Path.cwd().as_uri(), "clone")
    monkeypatch.chdir("clone")


def test_each_conversation_in_the_range_is_judged_once_at_its_longest(check, monkeypatch):
    work(FIRST)
    store(FIRST, conversation("0/", "a", 1, failing=True) | conversation("1/", "b", 2))
    commit("refs/heads/main", "Made by hand")
    work(SECOND)
    store(SECOND, conversation("0/", "a", 3) | {"tasks/t/full.jsonl": transcript(1, failing=True)})
    clone(monkeypatch)
    Path("sub").mkdir()
    monkeypatch.chdir("sub")
    done = check("--entire", "base..HEAD", "--fail-on", "tests_failed", *JSONL)
    assert (done.code, done.err) == (0, "")
    assert {row["source"]: row["turn"] for row in done.rows} == {
        f"origin/{BRANCH}:22/cccccccccc/0/full.jsonl": 3,
        f"origin/{BRANCH}:11/bbbbbbbbbb/1/full.jsonl": 2,
    }
    assert all(git("show", row["source"]) == transcript(row["turn"]) for row in done.rows)
    assert check("--entire", "HEAD", "--fail-on", "tests_failed").code == 1


def test_squashes_parts_and_the_other_layouts_are_read(check):
    commit(
        "refs/heads/main", f"Squash\n\n    Entire-Checkpoint: {FIRST}\n\n* Entire-Checkpoint: {SECOND}\n\nEnd"
    )
    lines = transcript(3).splitlines()
    store(FIRST, {"0/full.jsonl": "\n".join(lines[:5]), "0/full.jsonl.001": "\n".join(lines[5:])})
    store(SECOND, conversation("", "at the root", 2))
    work(ULID)
    commit(f"refs/entire/checkpoints/DE/{ULID}", "Checkpoint", conversation("0/", "in a ref", 4))
    done = check("--entire", "base..", *JSONL)
    assert (done.code, done.err, sorted(row["turn"] for row in done.rows)) == (0, "", [2, 3, 4])


def test_conversations_whose_ids_were_redacted_are_not_merged(check):
    work(FIRST)
    store(FIRST, conversation("0/", "REDACTED", 1) | conversation("1/", "REDACTED", 2))
    assert len(check("--entire", "base..", *JSONL).rows) == 2


def test_a_missing_or_unreadable_checkpoint_is_named_and_the_rest_is_judged(check):
    work(FIRST)
    work(SECOND)
    store(SECOND, {"0/full.jsonl": "some notes\n"})
    done = check("--entire", "HEAD", *JSONL)
    assert (done.code, len(done.rows)) == (3, 1)
    assert done.err.splitlines() == [
        f"turnsight: checkpoint {FIRST}: it is not in this repository, which has no remote",
        f"turnsight: {BRANCH}:22/cccccccccc/0/full.jsonl: not a transcript in a format that turnsight reads",
    ]


@pytest.mark.parametrize(
    ("commits", "cause"),
    [
        ("base..", "no commit in it has an Entire-Checkpoint trailer"),
        ("HEAD..HEAD", "it holds no commit"),
        ("nowhere..HEAD", "git log: "),
        ("--output=written", "git log: "),
        ("", "git log: "),
    ],
)
def test_a_range_with_nothing_to_judge_is_never_a_pass(check, commits, cause):
    commit("refs/heads/main", "Made by hand")
    done = check(f"--entire={commits}")
    assert (done.code, done.err.count("\n")) == (3, 1)
    assert cause in done.err
    assert not Path("written").exists()


def test_a_shallow_clone_that_cuts_the_range_is_refused(check, monkeypatch):
    work(FIRST)
    store(FIRST, conversation("0/", "a", 1))
    clone(monkeypatch, "--depth=1", "--no-single-branch")
    done = check("--entire", "HEAD")
    assert done.code == 3
    assert "shallow clone" in done.err


def test_a_partial_clone_is_never_made_to_fetch(check, monkeypatch):
    clone(monkeypatch, "--filter=blob:none")
    before = git("count-objects", "-v")
    done = check("--entire", "HEAD")
    assert (done.code, git("count-objects", "-v")) == (3, before)
    assert f"checkpoint {OLD}: " in done.err


def test_without_git_it_says_so(check, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = check("--entire", "HEAD")
    assert done.code == 3
    assert "cannot run git" in done.err


def test_a_trailer_may_end_the_message(check):
    commit("refs/heads/main", f"Work\n\nEntire-Checkpoint: {FIRST}")
    store(FIRST, conversation("0/", "a", 1))
    work(SECOND)
    store(SECOND, conversation("0/", "b", 2))
    assert sorted(row["turn"] for row in check("--entire", "base..", *JSONL).rows) == [1, 2]


def test_the_branch_and_the_file_name_of_early_releases_are_read(check):
    work(FIRST)
    commit("refs/heads/entire/sessions", "Checkpoint", {"11/bbbbbbbbbb/full.log": transcript(2)})
    (row,) = check("--entire", "base..", *JSONL).rows
    assert row["source"] == "entire/sessions:11/bbbbbbbbbb/full.log"


def test_a_shallow_checkpoint_branch_does_not_cut_the_range(check, monkeypatch):
    store(FIRST, conversation("0/", "a", 1))
    clone(monkeypatch, "--single-branch")
    git("fetch", "--depth=1", "origin", f"{BRANCH}:{BRANCH}")
    assert git("rev-parse", "--is-shallow-repository") == "true\n"
    assert check("--entire", "HEAD").code == 0


def test_a_longer_copy_of_a_subagent_does_not_hide_its_parent(check):
    parent, subagent = Chat("parent"), Chat("parent", subagent=True)
    parent.ask("Sort the shelves.").run("pytest")
    parent.commit("By the subagent", ["a.py"], copy=subagent.ask("Sort. " * 900).say("Sorted."))
    parent.run("pytest", failing=True).say("One test fails.").commit("By the parent", ["b.py"])
    done = check("--entire", "base..", "--fail-on", "tests_failed", "--format", "json")
    (report,) = done.rows
    (finding,) = report["findings"]
    assert (done.code, [each["lead"] for each in report["commits"]]) == (1, [finding["id"]] * 2)


@pytest.mark.parametrize(
    "ids", [("2026-03-10-a", "2026-03-11-a"), ("REDACTED", "REDACTED"), ("a", "resumed")]
)
def test_a_copy_from_mid_turn_gives_way_to_the_one_that_continues_it(check, ids):
    chat = Chat(ids[0]).ask("Commit a failing test, then fix it.").run("pytest", failing=True)
    chat.call("git commit").commit("Test", ["test_a.py"])
    chat.id = ids[1]
    chat.result("ok").run("pytest").say("It passes now.").commit("Fix", ["a.py"])
    done = check("--entire", "base..", "--fail-on", "tests_failed", *JSONL)
    assert (done.code, [(row["evidence"], row["mid_turn"]) for row in done.rows]) == (0, [([], False)])


def test_two_of_cursors_agents_with_one_prompt_are_two_conversations(check):
    prompt = "<timestamp>Monday, Jun 8, 2026, 10:15 AM (UTC)</timestamp><user_query>Sort it.</user_query>"
    work(FIRST)
    for number, answer in enumerate(["Sorted.", "It is sorted now."]):
        said = {"user": prompt, "assistant": answer}
        lines = [
            json.dumps({"role": role, "message": {"content": text}}) + "\n" for role, text in said.items()
        ]
        store(FIRST, conversation(f"{number}/", f"s{number}", 1) | {f"{number}/full.jsonl": "".join(lines)})
    assert [bool(row["time"]) for row in check("--entire", "base..", *JSONL).rows] == [True, True]


def test_an_empty_copy_is_no_error_if_its_session_has_another(check):
    work(FIRST)
    store(FIRST, conversation("0/", "a", 1) | {"0/full.jsonl": ""})
    work(SECOND)
    store(SECOND, conversation("0/", "a", 1))
    assert (check("--entire", "base..").code, check("--entire", "base..HEAD~").code) == (0, 3)


def test_a_session_whose_copies_differ_has_one_final_turn(check):
    Chat("a").ask("Paint it red.").edit("a.py").say("It is red.").commit("Red", ["a.py"])
    Chat("a").ask("Paint it dark blue instead.").edit("b.py").say("It is blue.").commit("Blue", ["b.py"])
    (report,) = check("--entire", "base..", "--format", "json").rows
    assert [finding["files"] for finding in report["findings"]] == [["b.py"]]
    assert sorted(each["files"] for each in report["commits"]) == [["a.py"], ["b.py"]]


@pytest.mark.parametrize("output", ["table", "markdown", "github", "junit"])
def test_an_unfinished_turn_is_marked_and_its_forecast_does_not_count(check, output):
    chat = Chat("a").ask("Commit it.").edit("a.py").call("git commit").commit("Work", ["a.py"])
    done = check("--entire", "base..", "--fail-above", 0, "--fail-commits", "--format", output)
    assert (done.code, "1 not finished" in done.out, "had not finished" in done.out) == (0, True, True)
    Path("run.jsonl").write_text(chat.text)
    assert check("run.jsonl", "--fail-above", 0).code == 1


def test_a_failure_counts_in_an_unfinished_turn_and_an_interrupted_turn_has_ended(check):
    Chat("a").ask("Commit it.").run("pytest", failing=True).call("git commit").commit("Work", ["a.py"])
    assert check("--entire", "base..", "--fail-on", "tests_failed").code == 1
    Chat("b").ask("Go on.").run("ls").ask("[Request interrupted by user]").commit("More", ["b.py"])
    (row,) = check("--entire", "HEAD~..", "--fail-above", 0, *JSONL).rows
    assert (row["mid_turn"], row["status"]) == (False, "breach")


def gemini_message(number):
    return {"id": f"m{number}", "type": "gemini" if number % 2 else "user", "content": f"Message {number}."}


def opencode_message(number):
    info = {"id": f"msg_{number}", "sessionID": "ses_a", "role": "assistant" if number % 2 else "user"}
    return {"info": info, "parts": [{"type": "text", "text": f"Message {number}."}]}


@pytest.mark.parametrize("cuts", [[0, 4], [0, 1, 3, 4]])
@pytest.mark.parametrize(
    ("header", "message"), [({}, gemini_message), ({"info": {"id": "ses_a"}}, opencode_message)]
)
def test_the_parts_of_a_document_are_joined(check, header, message, cuts):
    parts = [json.dumps(header | {"messages": [*map(message, range(*cut))]}) for cut in pairwise(cuts)]
    work(FIRST)
    store(
        FIRST, {f"0/full.jsonl.{number:03}".removesuffix(".000"): part for number, part in enumerate(parts)}
    )
    done = check("--entire", "base..", "--text", *JSONL)
    assert (done.code, done.err) == (0, "")
    assert [(row["turn"], row["text"]["answer"]) for row in done.rows] == [(2, "Message 3.")]


def test_a_missing_part_is_an_error(check):
    work(FIRST)
    store(FIRST, {"0/full.jsonl": transcript(1), "0/full.jsonl.002": transcript(1)})
    done = check("--entire", "base..")
    assert (done.code, "before 0/full.jsonl.002 is missing" in done.err) == (3, True)


@pytest.mark.parametrize(
    ("checkpoint", "options", "cloning", "advice"),
    [
        (FIRST, {}, ["--single-branch"], f"fetch {BRANCH}"),
        (ULID, {}, [], "fetch refs/entire/checkpoints/*"),
        (FIRST, {}, [], "it was not pushed"),
        (SECOND, {}, [], "stored this checkpoint without a transcript"),
        (FIRST, {"push_sessions": False}, ["--single-branch"], "say not to push"),
        (ULID, {"checkpoint_remote": {"repo": "org/logs"}}, [], "in org/logs; fetch refs/"),
    ],
)
def test_a_fetch_is_advised_only_where_it_can_help(check, monkeypatch, checkpoint, options, cloning, advice):
    store(SECOND, {"0/metadata.json": "{}"})
    settings = {".entire/settings.json": json.dumps({"strategy_options": options})}
    commit("refs/heads/main", f"Work\n\nEntire-Checkpoint: {checkpoint}\n", settings)
    clone(monkeypatch, *cloning)
    done = check("--entire", "base..")
    assert (done.code, advice in done.err, "fetch" in done.err) == (3, True, "fetch" in advice)
