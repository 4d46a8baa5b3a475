"""The files that the release wrote, and the settings that it read, still work."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from released import outputs
from released.comparing import differences
from released.running import AGENT_SETTINGS, EXAMPLE, SAVED, at_home, recorded, run, write_launchers

SCORES, ADAPTER_SCORES = recorded("scores"), recorded("adapter_scores")


def rows(*options):
    done = run("score", EXAMPLE, "--format", "jsonl", *options)
    assert (done.code, done.err) == (0, "")
    return done.rows


@pytest.mark.parametrize("bundle", SCORES)
def test_a_bundle_gives_the_rows_that_it_gave(bundle):
    assert differences(SCORES[bundle], rows("--model", bundle, "--no-cache")) == []
    assert run("models", "verify", bundle).code == 0


@pytest.mark.parametrize("name", ADAPTER_SCORES)
def test_an_adapter_gives_the_rows_that_it_gave(name):
    assert differences(ADAPTER_SCORES[name], outputs.command_output(name)[1]) == []


def test_a_checkpoint_exports_to_a_bundle_that_scores_as_it_did(tmp_path):
    done = run("export", "checkpoint", "--out", tmp_path / "bundle")
    assert done.code == 0, done.err
    assert differences(SCORES["format-2"], rows("--model", tmp_path / "bundle", "--no-cache")) == []
    before, after = (
        json.loads(Path(folder, "hindsight.json").read_bytes())
        for folder in ("format-2", tmp_path / "bundle")
    )
    # A graph's bytes depend on PyTorch's version, and the other two keys come with int8.
    for key in ("sha256", "int8", "precision"):
        del before[key]
    assert differences(before, after) == []


def test_a_cache_is_opened_added_to_and_cleared(tmp_path, monkeypatch):
    """Its rows are keyed on inodes, so no copy of a transcript can be answered from them."""
    folder = shutil.copytree("cache", tmp_path / "cache")
    monkeypatch.setenv("TURNSIGHT_CACHE_DIR", str(folder))

    def results():
        info = dict(line.split(maxsplit=1) for line in run("cache", "info").out.splitlines())
        return int(info["results"])

    assert results() == 2
    for _ in range(2):  # it is written, and then read
        assert differences(SCORES["format-2"], rows("--model", "format-2")) == []
    assert results() == 3
    assert run("cache", "clear").code == 0
    assert not (folder / "results-1.sqlite").exists()


def check_in(folder, transcript, monkeypatch):
    transcript = Path(transcript).absolute()
    monkeypatch.chdir(folder)
    done = run("check", transcript, "--format", "json")
    assert done.code == 0, done.err
    return json.loads(done.out)


def test_turnsight_toml(monkeypatch):
    expected = {
        "bundle": {"name": "format-2-calibrated", "precision": "fp32"},
        "policy": {"fail_above": 0.01, "fail_on": ["success_claimed_over_failure"], "review_budget": 0.1},
        "findings": [{"status": "waived", "waiver": "The task was to write a failing test."}],
        "unused_waivers": ["0123456789abcdef"],
    }
    assert differences(expected, check_in("settings/toml", EXAMPLE, monkeypatch)) == []


def test_pyproject_toml(monkeypatch):
    expected = {
        "bundle": {"name": "format-2", "precision": "int8"},
        "policy": {"fail_above": None, "fail_on": ["tests_failed", "call_denied"], "review_budget": 0.2},
        "findings": [{"status": "waived", "waiver": "It was right to refuse."}],
    }
    assert differences(expected, check_in("settings/pyproject", "every-event.jsonl", monkeypatch)) == []


@pytest.mark.parametrize("agent", AGENT_SETTINGS)
def test_uninstall_finds_a_hook_entry(agent, tmp_path):
    settings = tmp_path / AGENT_SETTINGS[agent]
    settings.parent.mkdir()
    shutil.copy(SAVED / "hooks" / f"{agent}.json", settings)
    with at_home(tmp_path):
        assert run("hook", "uninstall").code == 0
    assert json.loads(settings.read_bytes()) == {"theme": "dark"}


@pytest.mark.skipif(os.name == "nt", reason="the entries are for a POSIX shell")
@pytest.mark.parametrize("agent", AGENT_SETTINGS)
def test_the_command_in_a_hook_entry_runs(agent, home):
    write_launchers(home)
    ((event, (group,)),) = json.loads((SAVED / "hooks" / f"{agent}.json").read_bytes())["hooks"].items()
    command = group["hooks"][0]["command"].replace("/home/ada", '"$HOME"')
    stop = json.dumps({"hook_event_name": event, "transcript_path": "worth-a-look.jsonl"})
    done = subprocess.run(command, shell=True, input=stop, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")  # a hook always exits 0, and names its faults here
    if "--model" in command:  # the turn is in that bundle's top band, and need not be in the default's
        assert "worth a second look" in json.loads(done.stdout)["systemMessage"]
