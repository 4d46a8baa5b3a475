"""Which files are read: below a folder that a person names, and in the agents' own homes."""

import os
from pathlib import Path

import pytest

from turnsight import InputError
from turnsight.readers import discover, find_files, identity_files

# The variable that moves each home, the folder that it replaces, and a transcript below that.
HOMES = {
    "claude_code": ("CLAUDE_CONFIG_DIR", ".claude", "projects/-repo/1.jsonl"),
    "codex": ("CODEX_HOME", ".codex", "sessions/2026/03/01/rollout-1.jsonl.zst"),
    "gemini": ("GEMINI_CLI_HOME", ".", ".gemini/tmp/repo/chats/session-1.jsonl"),
    "opencode": ("XDG_DATA_HOME", ".local/share", "opencode/opencode.db"),
    "copilot": ("COPILOT_HOME", ".copilot", "session-state/1/events.jsonl"),
    "pi": ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions/--repo--/1.jsonl"),
}
OTHER_VARIABLES = (
    *("OPENCODE_DB", "OPENHANDS_PERSISTENCE_DIR", "OPENHANDS_CONVERSATIONS_DIR"),
    *("MSWEA_GLOBAL_CONFIG_DIR", "XDG_CONFIG_HOME", "LOCALAPPDATA", "PI_CODING_AGENT_SESSION_DIR"),
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in (*(variable for variable, *_ in HOMES.values()), *OTHER_VARIABLES):
        monkeypatch.delenv(variable, raising=False)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    return tmp_path


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def below(folder, found):
    return [Path(item.source).relative_to(folder).as_posix() for item in found]


@pytest.mark.parametrize("agent", HOMES)
def test_a_home_is_found_and_its_variable_moves_it(home, monkeypatch, agent):
    variable, folder, transcript = HOMES[agent]
    touch(home / folder, transcript)
    touch(home / "moved [1]", transcript)
    assert list(discover()) == [(str(home / folder / transcript), True, agent)]
    monkeypatch.setenv(variable, "~/moved [1]")
    assert below(home, discover([agent])) == [f"moved [1]/{transcript}"]


def test_the_other_homes(home, monkeypatch):
    monkeypatch.setenv("OPENCODE_DB", str(home / "my [own].db"))
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(home / "mini"))
    files = [
        "my [own].db",
        ".cursor/projects/repo/agent-transcripts/1/1.jsonl",
        "mini/last_mini_run.traj.json",
    ]
    touch(home, *files, ".openhands/conversations/1/events/event-0-x.json")
    assert sorted(below(home, discover())) == sorted([*files, ".openhands/conversations/1/events"])


def test_geminis_sandbox_and_the_folder_that_pi_was_given_are_searched_too(home, monkeypatch):
    usual = [".cache/.gemini/tmp/r/chats/session-1.jsonl", ".pi/agent/sessions/r/1.jsonl"]
    touch(home, *usual, "set/1.jsonl", "variable/1.jsonl", "1.jsonl")
    monkeypatch.chdir(home)
    for setting, found in (
        ('{"sessionDir": "~/set"}', ["set/1.jsonl"]),
        ('{"sessionDir": "set"}', []),
        ("{", []),
    ):
        (home / ".pi/agent/settings.json").write_text(setting)
        assert below(home, discover()) == [*usual, *found]
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "~/variable")
    assert below(home, discover()) == [*usual, "variable/1.jsonl"]


def test_subagents_and_second_copies_are_not_discovered(home):
    kept = [".codex/archived_sessions/rollout-1.jsonl", ".gemini/tmp/r/chats/session-1.jsonl"]
    touch(home, *kept, f"{kept[0]}.zst", kept[1][:-1], ".codex/history.jsonl")
    touch(home, ".claude/projects/r/1/subagents/agent-1.jsonl", ".gemini/tmp/r/chats/1/session-2.jsonl")
    assert below(home, discover()) == kept


def test_an_agent_without_a_home_is_refused(home):
    with pytest.raises(InputError, match="'aider'"):
        discover(["aider"])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs links and named pipes")
def test_a_folder_with_other_files_loops_and_pipes(tmp_path):
    touch(tmp_path, "a.jsonl", "a.jsonl.zst", "b.json", "b.cont-1.json", ".git/c.jsonl")
    touch(tmp_path, "s/events/event-0-x.json", "s/events/event-1-x.json")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.jsonl").symlink_to(tmp_path / "self.jsonl")
    os.mkfifo(tmp_path / "pipe.json")
    found = list(find_files([str(tmp_path)], pytest.fail))
    assert below(tmp_path, found) == ["a.jsonl", "b.json", "s/events"]
    assert [item.expected for item in found] == [True, False, True]
    for name in ("a.jsonl", "b.json", "pipe.json", "absent"):
        assert identity_files(tmp_path / name) == [tmp_path / name]
