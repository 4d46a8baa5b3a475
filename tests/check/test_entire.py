import json
import os
import subprocess
from pathlib import Path

import pytest

from check.runs import turn
from turnsight.trace import Trace, trace_to_json

BRANCH = "entire/checkpoints/v1"
OLD, FIRST, SECOND = "00aaaaaaaaaa", "11bbbbbbbbbb", "22cccccccccc"
ULID = "01K9ZQ4T7M3XW8R2B6YH5NVCDE"
JSONL = ("--format", "jsonl")


def git(*arguments, input=None):
    return subprocess.run(["git", *arguments], input=input, check=True, capture_output=True).stdout.decode()


def commit(ref, message, files=None):
    def data(text):
        return f"data {len(text.encode())}\n{text}\n"

    stream = f"commit {ref}\ncommitter A <a@example.com> 0 +0000\n{data(message)}"
    stream += f"from {ref}^0\n" if git("for-each-ref", ref) else ""
    stream += "".join(f"M 644 inline {path}\n{data(text)}" for path, text in (files or {}).items())
    git("fast-import", "--quiet", input=stream.encode())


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


def store(checkpoint, files):
    root = f"{checkpoint[:2]}/{checkpoint[2:]}/"
    commit(f"refs/heads/{BRANCH}", "Checkpoint", {root + path: text for path, text in files.items()})


@pytest.fixture(autouse=True)
def repository(check, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):  # set when the tests run from a git hook
        monkeypatch.delenv(name, raising=False)
    git("init", "--initial-branch=main")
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
        f"turnsight: checkpoint {FIRST}: this clone holds no transcript for it; fetch {BRANCH}",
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
