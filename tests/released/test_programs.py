"""The release's examples, and the programs in its docs, run as they were."""

import json
import runpy
import shutil
import subprocess
import sys

import pytest

import turnsight.cli
from released.running import EXAMPLE, PROGRAMS, run


@pytest.fixture
def program(monkeypatch, capsys):
    """Runs one as Python would, and gives the lines that it printed."""

    def start(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(PROGRAMS / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return start


def test_the_readme(program):
    assert [line.split()[0] for line in program("readme.py")] == ["1", "2", "3", "4"]


def test_the_page_on_scoring(program):
    *turns, live = program("docs_scoring.py")
    assert len(turns) == 4
    assert "'code': 'tests_failed'" in live


def test_the_page_on_adapters(home, tmp_path, monkeypatch):
    shutil.copytree(home / "adapter", tmp_path / "smollm2")
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(PROGRAMS / "docs_adapters.py"))["adapter"].thresholds.escalate == 0.8


@pytest.mark.parametrize("bundle", [[], ["turnsight-light"]], ids=["default", "light"])
def test_golden(program, bundle):
    lines = [json.loads(line) for line in program("examples/golden.py", EXAMPLE, *bundle)]
    assert lines[0]["text"] == f"USER\n{lines[0]['event']['text']}"
    assert all(line["input_ids"] and len(line["feat"]) == 69 for line in lines[:-4])
    assert [line["row"]["turn"] for line in lines[-4:]] == [1, 2, 3, 4]


def test_made_up_history(program, tmp_path):
    program("examples/made_up_history.py", tmp_path / "demo")
    files = sorted((tmp_path / "demo").iterdir())
    assert len(files) == 240
    assert run("convert", files[0]).rows[1]["kind"] == "user_turn"


def test_the_sidecar(program, capsys):
    with pytest.raises(SystemExit) as stop:
        program("examples/sidecar.py", "--version")
    assert (stop.value.code, capsys.readouterr().out) == (0, f"turnsight {turnsight.__version__}\n")


def test_the_sidecar_names_a_module_that_it_lacks(program, capsys, monkeypatch):
    def main():
        raise ModuleNotFoundError(name="torch")

    monkeypatch.setattr(turnsight.cli, "main", main)
    with pytest.raises(SystemExit) as stop:
        program("examples/sidecar.py")
    assert stop.value.code == 3
    assert capsys.readouterr().err.startswith("turnsight: this needs torch")


@pytest.mark.skipif(not shutil.which("node"), reason="it needs Node")
def test_the_node_client():
    command = ["node", "examples/node/live.mjs", sys.executable, "-m", "turnsight"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("forecast 0.")
    assert "- the last test run failed\n" in done.stdout


def test_the_command_that_the_action_runs(tmp_path):
    reports = {name: tmp_path / name for name in ("json", "junit", "markdown")}
    options = [f"--report={name}={path}" for name, path in reports.items()]
    done = run("check", "--format=github", *options, "--fail-on=call_denied", "--", "every-event.jsonl")
    assert done.code == 1
    assert "::error" in done.out
    assert json.loads(reports["json"].read_bytes())["outcome"] == "breach"
    assert "<failure" in reports["junit"].read_text(encoding="utf-8")
    assert "every-event" in reports["markdown"].read_text(encoding="utf-8").replace("\\", "")
