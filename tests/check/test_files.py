"""The files that `check` names for a plain transcript."""

import re
from pathlib import Path

import pytest

from check.repository import Chat, commit
from made_up import write_trace
from turnsight.trace import Assistant, UserTurn, diff

JSONL = ("--format", "jsonl")
OUTSIDE = ["/home/ada/.ssh/config", "/home/ada/shop-two/a.py", "/home/ada/shop/../a.py", "../a.py", "~/a.py"]


def named(check, project, *paths):
    Path("run.jsonl").write_text(Chat("a", project).ask("Edit.").edit(*paths).say("Done.").text)
    return check("run.jsonl", *JSONL).rows[0]["files"]


def test_the_final_turns_files_are_apart_from_the_earlier_ones(check):
    chat = Chat("a").ask("One.").edit("a.py", "b.py").say("Done.").ask("Two.").edit("c.py").say("Done.")
    chat.ask("Three.").edit("b.py").edit("d.py", refused=True).say("Done.")
    Path("run.jsonl").write_text(chat.text)
    (row,) = check("run.jsonl", *JSONL).rows
    assert (row["files"], row["earlier_files"]) == (["b.py"], ["c.py", "a.py"])
    assert "edited: `b.py`<br>earlier: `c.py`, `a.py`" in check("run.jsonl", "--format", "markdown").out


def test_each_file_of_a_run_has_its_own_edits(check):
    for name in "ab":
        Path(f"{name}.jsonl").write_text(Chat(name).ask("Edit.").edit(f"{name}.py").say("Done.").text)
    Path("ab.jsonl").write_text("")
    rows = check("a.jsonl", "ab.jsonl", "a.jsonl", "b.jsonl", *JSONL).rows
    assert {row["source"]: row["files"] for row in rows} == {"a.jsonl": ["a.py"], "b.jsonl": ["b.py"]}


@pytest.mark.parametrize(
    ("project", "paths", "names"),
    [
        ("/home/ada/shop", ["src/a.py", *OUTSIDE], ["src/a.py"]),
        ("C:\\Users\\ada\\shop", ["c:\\Users\\ada\\shop\\src\\a.py", "c:\\Users\\ada\\a.py"], ["src/a.py"]),
        ("/home/ada/shop", [".claude/worktrees/x/src/a.py", "REDACTED.py"], ["src/a.py"]),
        ("/workspace", ["src/a.py"], ["src/a.py"]),
        *((wide, OUTSIDE, []) for wide in ("/", "/home", "/home/ada", "/home/ada/", "~")),
        ("/Users/ada/Documents", ["taxes/2025.md"], []),
    ],
)
def test_only_what_lies_in_the_project_is_named(check, project, paths, names):
    assert named(check, project, *paths) == names


@pytest.mark.parametrize(
    ("project", "names"),
    [
        ("/home/ada/shop/web", ["web/a.py", "web/new.py", "README.md"]),
        ("/home/ada", ["web/a.py", "README.md"]),
    ],
)
def test_the_checkout_shows_where_the_root_was(check, repository, project, names):
    commit("refs/heads/main", "Start", {"web/a.py": "", "README.md": ""})
    paths = [f"/home/ada/shop/{name}" for name in ("web/a.py", "web/new.py", "README.md")]
    assert named(check, project, *paths, "/home/ada/.claude/README.md", *OUTSIDE) == names


def test_a_run_without_a_project_names_relative_paths_and_those_in_the_checkout(check, repository):
    paths = ["./a.py", str(Path("b.py").resolve()), "", *OUTSIDE]
    write_trace(
        Path("run.jsonl"), [UserTurn("Edit."), *(diff(path, []) for path in paths), Assistant("Done.")]
    )
    assert check("run.jsonl", *JSONL).rows[0]["files"] == ["a.py", "b.py"]


def test_an_annotation_has_a_path_from_the_root_wherever_the_check_runs(check, repository, monkeypatch):
    commit("refs/heads/main", "Start", {"web/a.py": ""})
    Path("web").mkdir()
    monkeypatch.chdir("web")
    chat = Chat("a", "/srv/shop/web").ask("Edit.").edit("a.py", "scratch.py").say("Done.")
    Path("run.jsonl").write_text(chat.ask("Commit it.").say("Committed.").text)
    out = check("run.jsonl", "--fail-above", 0, "--format", "github").out
    assert re.findall("file=(.*?)::", out) == ["web/a.py"]
