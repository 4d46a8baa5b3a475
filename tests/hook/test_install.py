import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from turnsight.hook.install import hook_command, is_hook_command

ENTRY = {"type": "command", "command": "/opt/bin/turnsight hook", "timeout": 15}
OTHER = {"type": "command", "command": "say 'fertig ✓'"}
CLAUDE = ("--agent", "claude_code")

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, modes and a POSIX shell")


@pytest.fixture
def path(home):
    (home / ".claude").mkdir()
    return home / ".claude" / "settings.json"


def entries(path, event="Stop"):
    groups = json.loads(path.read_bytes())["hooks"][event]
    return [entry for group in groups for entry in group["hooks"]]


def test_each_agent_that_is_here_gets_its_own_form(run, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "a"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "b"))
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path / "c"))
    assert run("install").code == 3
    for folder in ("a", "b", "c/.gemini"):
        (tmp_path / folder).mkdir(parents=True)
    done = run("install")
    assert (done.code, done.out.count(": installed"), "/hooks" in done.err) == (0, 3, True)
    assert "trusted folder" in done.err
    files = [("a/settings.json", "Stop", 15), ("b/hooks.json", "Stop", 15)]
    files.append(("c/.gemini/settings.json", "AfterAgent", 15_000))
    for file, event, timeout in files:
        (entry,) = entries(tmp_path / file, event)
        assert (entry["type"], entry["timeout"], is_hook_command(entry["command"])) == (
            "command",
            timeout,
            True,
        )
    assert run("uninstall").out.count(": uninstalled") == 3
    assert {(tmp_path / file).read_text() for file, _, _ in files} == {"{}\n"}
    assert not list(home.iterdir())


@pytest.mark.parametrize(
    "content",
    [
        '\ufeff{\r\n\t"z": "Zoë \\u00e9 \\/ \\ud83d",\r\n\t"a": [1.50, 12345678901234567891]\r\n}'.encode(),
        '{"z": "Zoë"}'.encode("utf-16"),
        b'{"hooks":{"Stop":[{"hooks":[{"type":"prompt","prompt":"]}"}]}, 7]},"env":{}}',
        b'{\n    "hooks" : {\n        "PreToolUse": [ ]\n    },\n\n    "model": "x"\n}\n\n',
    ],
)
def test_every_other_setting_stays_in_its_order(run, path, content):
    path.write_bytes(content)
    assert run("install").code == 0
    state = path.stat()
    assert is_hook_command(json.loads(path.read_bytes())["hooks"]["Stop"][-1]["hooks"][0]["command"])
    assert run("install").out.endswith("already installed\n")
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (state.st_ino, state.st_mtime_ns)
    assert run("uninstall").code == 0
    assert json.dumps(json.loads(path.read_bytes())) == json.dumps(json.loads(content))
    assert run("uninstall").out.endswith("not installed\n")


def test_an_old_entry_is_updated_in_place_and_its_neighbours_stay(run, path):
    def settings(*groups):
        return {"hooks": {"Stop": [{"hooks": group} for group in groups]}}

    old = {"type": "command", "command": "turnsight hook --threads 1", "statusMessage": "Looking"}
    new = old | {"command": hook_command([]), "timeout": 15}
    expected = {"install": settings([new, OTHER], [OTHER]), "uninstall": settings([OTHER], [OTHER])}
    for verb, after in expected.items():
        path.write_text(json.dumps(settings([old, OTHER], [OTHER], [old, old])))
        assert run(verb, program=sys.argv[0]).code == 0
        assert json.loads(path.read_bytes()) == after


@pytest.mark.parametrize(
    ("command", "ours"),
    [
        ("'/Users/R&D Team/bin/turnsight' hook --model 'org/repo#small'", True),
        ("& 'C:/Program Files/turnsight.exe' hook", True),
        ("/usr/bin/python3 -P -m turnsight hook", True),
        ("/opt/bin/turnsight hook; exit 0", True),
        ("turnsight hook; say done; exit 0", False),
        ("turnsight hook && say done", False),
        ("turnsight hook|tee log", False),
        ("echo turnsight hook", False),
        ("/opt/turnsight/notify hook", False),
        ("turnsight score --last", False),
        ("'unclosed", False),
        ("", False),
    ],
)
def test_which_commands_are_ours(command, ours):
    assert is_hook_command(command) is ours


@pytest.mark.parametrize(
    ("agent", "event"), [("claude_code", "Stop"), ("codex", "Stop"), ("gemini", "AfterAgent")]
)
def test_an_entry_of_the_first_release_is_upgraded(run, tmp_path, agent, event):
    path = shutil.copy(Path(__file__).parents[1] / f"released/saved/hooks/{agent}.json", tmp_path)
    assert run("install", "--agent", agent, "--settings", path).out.endswith(": installed\n")
    (entry,) = entries(Path(path), event)
    assert entry["command"] == hook_command([])


@posix
def test_the_entry_exits_0_and_can_be_removed_after_the_program_is_gone(run, path, tmp_path):
    script = tmp_path / "turnsight"
    script.touch(0o755)
    run("install", program=script)
    script.unlink()
    (entry,) = entries(path)
    done = subprocess.run(entry["command"], shell=True, input="{}", capture_output=True, text=True)
    assert (done.returncode, done.stdout, str(script) in done.stderr) == (0, "", True)
    assert run("uninstall").out.endswith(": uninstalled\n")


def test_a_command_of_the_persons_own_is_named_and_kept(run, path):
    text = json.dumps({"hooks": {"Stop": [{"hooks": [OTHER | {"command": "turnsight hook | tee log"}]}]}})
    path.write_text(text)
    assert "turnsight hook | tee log" in run("uninstall").err
    assert path.read_text() == text


def test_a_frozen_program_installs_itself_under_any_name(run, path, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", "/opt/app/sidecar-x86_64")
    assert run("install", *CLAUDE).code == 0
    assert [entry["command"] for entry in entries(path)] == ["/opt/app/sidecar-x86_64 hook; exit 0"]
    assert run("uninstall", *CLAUDE).out.endswith(": uninstalled\n")


def test_powershell_gets_its_own_quotes(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["-c"])
    monkeypatch.setattr(sys, "executable", "C:/Users/Pat O'Neil/python.exe")
    command = hook_command([], powershell=True)
    assert command == "& 'C:/Users/Pat O''Neil/python.exe' -P -m turnsight hook; exit 0"
    assert is_hook_command(command)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n  // mine\n  "a": 1\n}', "line 2 has a comment"),
        (b'{"a": 1,}', "not JSON at line 1"),
        (b"[]", "not a JSON object"),
        (b'{"hooks": []}', "`hooks` is not an object"),
        (b'{"hooks": {"Stop": {}}}', "`hooks.Stop` is not a list"),
        (b'{"hooks": {}, "hooks": {}}', "`hooks` twice"),
        (b'{"env": {"A": "1", "A": "2"}}', "`A` twice"),
        (b'{"a": 1e400}', "Out of range"),
        ('{"a": "é"}'.encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_refusal_is_a_failure_and_spares_the_other_agents(run, home, path, content, cause):
    path.write_bytes(content)
    done = run("install", *CLAUDE, "--agent", "gemini")
    refusal, next_step = done.err.splitlines()
    assert (done.code, cause in refusal, path.read_bytes()) == (3, True, content)
    assert "trusted folder" in next_step
    assert is_hook_command(json.loads(refusal.partition("`hooks.Stop`: ")[2])["hooks"][0]["command"])
    assert entries(home / ".gemini/settings.json", "AfterAgent")


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["install", "--nonsense"], 2),
        (["install", "--agent", "cursor"], 2),
        (["install", "--settings", "file.json"], 2),
        (["--threads", "1", "install"], 2),
        (["install", "--model", "nowhere"], 3),
    ],
)
def test_a_failed_install_does_not_exit_0(run, path, args, code):
    assert (run(*args).code, path.exists()) == (code, False)


def test_uninstall_minds_comments_only_where_the_hook_may_be(run, path):
    for text, code in [
        ("// mine\n{}", 0),
        ("// mine\n" + json.dumps({"hooks": {"Stop": [{"hooks": [ENTRY]}]}}), 3),
    ]:
        path.write_text(text)
        assert (run("uninstall").code, path.read_text()) == (code, text)


def test_a_bundle_without_bands_is_refused(run, path, bundle_with):
    done = run("install", "--model", bundle_with(bands=[]))
    assert (done.code, "calibrate" in done.err, path.exists()) == (3, True, False)


def test_a_dry_run_shows_the_change_and_no_key(run, home, path):
    text = '{\n  "model": "x",\n  "apiKey": "sk-ant-0123456789abcdefghij"\n}\n'
    path.write_text(text)
    done = run("install", *CLAUDE, "--agent", "codex", "--dry-run")
    assert (done.code, done.out.count('+    "Stop": [\n'), "0123456789" in done.out) == (0, 2, False)
    assert (path.read_text(), (home / ".codex").exists()) == (text, False)
    run("install")
    assert '-    "Stop": [\n' in run("uninstall", "--dry-run").out
    assert entries(path)


@posix
def test_a_link_and_its_targets_mode_are_kept(run, path, tmp_path):
    target = tmp_path / "dotfiles.json"
    target.write_text("{}")
    target.chmod(0o640)
    path.symlink_to(target)
    assert run("install").code == 0
    assert (path.is_symlink(), target.stat().st_mode & 0o777, len(entries(target))) == (True, 0o640, 1)


@posix
@pytest.mark.parametrize(
    ("protect", "cause"),
    [
        (lambda path: path.chmod(0o444), "read-only"),
        (lambda path: path.parent.with_name("twin").hardlink_to(path), "hard link"),
    ],
)
def test_what_cannot_be_replaced_faithfully_is_left(run, path, protect, cause):
    path.write_text("{}")
    protect(path)
    for flags in ([], ["--dry-run"]):
        done = run("install", *flags)
        assert (done.code, cause in done.err, path.read_text()) == (3, True, "{}")


def test_a_full_disk_loses_nothing(run, path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text('{"a": 1}')
    monkeypatch.setattr(os, "fsync", full)
    assert run("install").code == 3
    assert (path.read_text(), list(path.parent.iterdir())) == ('{"a": 1}', [path])


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can write another's file")
def test_under_sudo_the_file_stays_the_persons(run, path):
    path.write_text("{}")
    os.chown(path, 1234, 1234)
    assert run("install").code == 0
    assert (path.stat().st_uid, path.stat().st_gid, len(entries(path))) == (1234, 1234, 1)


@posix
@pytest.mark.parametrize("as_script", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_shell_can_run_the_entry_from_any_project(
    run, tmp_path, eager_bundle, example, monkeypatch, as_script
):
    script = tmp_path / "Zoë's tools" / "turnsight"
    if as_script:
        script.parent.mkdir()
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m turnsight "$@"\n')
        script.chmod(0o755)
    path = tmp_path / "project" / ".claude" / "settings.local.json"
    monkeypatch.chdir(eager_bundle.parent)
    assert run("install", *CLAUDE, "--settings", path, "--model", eager_bundle.name, program=script).code == 0
    (tmp_path / "project" / "turnsight.py").write_text("raise SystemExit(2)")
    (entry,) = entries(path)
    assert (shlex.split(entry["command"])[0] == str(script)) is as_script
    payload = json.dumps({"transcript_path": str(example)})
    done = subprocess.run(
        entry["command"], shell=True, cwd=tmp_path / "project", input=payload, capture_output=True, text=True
    )
    assert "worth a second look" in json.loads(done.stdout)["systemMessage"]
