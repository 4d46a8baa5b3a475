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
    "qwen": ("QWEN_HOME", ".qwen", "projects/-repo/chats/1.jsonl"),
    "droid": ("FACTORY_HOME_OVERRIDE", ".", ".factory/sessions/-repo/1.jsonl"),
    "goose": ("XDG_DATA_HOME", ".local/share", "goose/sessions/sessions.db"),
    "cline": ("CLINE_DIR", ".cline", "data/sessions/1/1.messages.json"),
    "kilo_code": ("XDG_DATA_HOME", ".local/share", "kilo/kilo.db"),
    "vscode_copilot": ("XDG_CONFIG_HOME", ".config", "Code/User/workspaceStorage/1/chatSessions/1.jsonl"),
    "pi": ("PI_CODING_AGENT_DIR", ".pi/agent", "sessions/--repo--/1.jsonl"),
}
OTHER_VARIABLES = (
    *("OPENCODE_DB", "OPENHANDS_PERSISTENCE_DIR", "OPENHANDS_CONVERSATIONS_DIR"),
    *("MSWEA_GLOBAL_CONFIG_DIR", "XDG_CONFIG_HOME", "LOCALAPPDATA", "PI_CODING_AGENT_SESSION_DIR"),
    *("QWEN_RUNTIME_DIR", "GOOSE_PATH_ROOT", "CLINE_DATA_DIR", "CLINE_SESSION_DATA_DIR", "KILO_DB"),
    *("APPDATA", "VSCODE_APPDATA", "VSCODE_PORTABLE"),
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


@pytest.mark.parametrize(
    "editor",
    [
        *(".config/Code - Insiders", "Library/Application Support/VSCodium", "AppData/Roaming/Cursor"),
        *(".vscode-server/data", ".var/app/com.visualstudio.code/config/Code", ".local/share/code-server"),
    ],
)
def test_the_agents_in_an_editor_on_each_system(home, editor):
    files = {
        "vscode_copilot": "emptyWindowChatSessions/1.json",
        "cline": "saoudrizwan.claude-dev/tasks/1/api_conversation_history.json",
        "roo_code": "rooveterinaryinc.roo-cline/tasks/1/ui_messages.json",
        "kilo_code": "kilocode.kilo-code/tasks/1/api_conversation_history.json",
    }
    storage = home / editor / "User/globalStorage"
    touch(storage, *files.values(), "saoudrizwan.claude-dev/tasks/1/ui_messages.json")
    assert {found.agent: below(storage, [found])[0] for found in discover()} == files
    assert len(list(discover())) == len(files)


@pytest.mark.parametrize(
    ("variable", "transcript"),
    [
        ("APPDATA", "Block/goose/data/sessions/1.jsonl"),
        ("GOOSE_PATH_ROOT", "data/sessions/sessions.db"),
        ("QWEN_RUNTIME_DIR", "projects/-repo/chats/archive/1.jsonl"),
        ("CLINE_DATA_DIR", "tasks/1/api_conversation_history.json"),
        ("CLINE_SESSION_DATA_DIR", "1/1.messages.json"),
        ("VSCODE_APPDATA", "Code/User/workspaceStorage/1/chatSessions/1.json"),
        ("VSCODE_PORTABLE", "user-data/User/workspaceStorage/1/chatSessions/1.json"),
    ],
)
def test_other_variables_that_move_a_home(home, monkeypatch, variable, transcript):
    touch(home / "moved", transcript)
    monkeypatch.setenv(variable, str(home / "moved"))
    assert below(home / "moved", discover()) == [transcript]


def test_subagents_and_second_copies_are_not_discovered(home):
    kept = [".codex/archived_sessions/rollout-1.jsonl", ".gemini/tmp/r/chats/session-1.jsonl"]
    kept.append(".qwen/projects/r/chats/1.jsonl")
    touch(home, ".qwen/projects/r/chats/1.ledger.jsonl")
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
