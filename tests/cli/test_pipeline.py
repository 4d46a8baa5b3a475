"""Every command treats a file in the same way, and the library's functions give what the commands print."""

import ast
import json
import os
import shutil
import subprocess
import sys
from dataclasses import FrozenInstanceError
from datetime import date
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import SimpleNamespace

import pytest

import turnsight
from made_up import write_trace
from turnsight import FileStatus, WarningCode
from turnsight.batch import pipeline, workers
from turnsight.cli import main
from turnsight.trace import UserTurn

COMMANDS = ("score", "scan", "check", "eval")
LIGHT = "turnsight-light"


@pytest.fixture(autouse=True)
def folder(example, tmp_path, monkeypatch):
    """The working folder, which is its own repository and has one transcript in `runs`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TURNSIGHT_CACHE_DIR", str(tmp_path / "cache"))
    for name in (".git", "runs"):
        Path(name).mkdir()
    shutil.copy(example, "runs/good.jsonl")


@pytest.fixture(scope="module")
def light():
    return turnsight.load(LIGHT, threads=2)


@pytest.fixture
def run(light, capsys, monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    for module in ("cli.score", "cli.scan", "cli.evaluation", "checking"):
        monkeypatch.setattr(f"turnsight.{module}.load", lambda *_, **__: light)

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["turnsight", *arguments, "--format", "jsonl"])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, rows=list(map(json.loads, out.splitlines())), err=err)

    return invoke


@pytest.mark.parametrize("command", COMMANDS)
def test_an_empty_file_is_an_error_only_if_it_is_named_or_alone(run, command):
    Path("runs/empty.jsonl").touch()
    assert run(command, "runs").code == 0
    named = run(command, "runs", "runs/empty.jsonl")
    assert (named.code, "empty.jsonl: the file is empty" in named.err) == (3, True)
    Path("runs/good.jsonl").unlink()
    assert run(command, "runs").code == 3


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_that_several_paths_lead_to_counts_once(run, command):
    Path("link.jsonl").symlink_to("runs/good.jsonl")
    once = run(command, "runs/good.jsonl")
    often = run(command, "runs/good.jsonl", "./runs/good.jsonl", "runs", "link.jsonl")
    if command == "scan":
        assert often.rows[0]["files"] == once.rows[0]["files"] | {"found": 4, "named_twice": 3}
        often.rows[0]["files"] = once.rows[0]["files"]
    assert once.rows and (often.code, often.rows) == (0, once.rows)


@pytest.mark.parametrize("name", ["build breaks off", "a: no boundary: b", "1 damaged record"])
def test_no_decision_depends_on_words_in_a_files_name(run, name):
    content = Path("runs/good.jsonl").read_text() + '{"type": "novelty"}\n'
    for copy in (f"{name}.jsonl", "plain.jsonl"):
        Path(copy).write_text(content)
    assert run("check", f"{name}.jsonl").code == 0
    assert "2 files have records of unknown type" in run("scan", f"{name}.jsonl", "plain.jsonl").err


def test_each_file_gets_a_status_and_codes_whether_or_not_it_is_cached(light):
    good = Path("runs/good.jsonl").read_text()
    contents = {"odd.jsonl": good + '{"type": "novelty"}\n{"ty', "bad.jsonl": "hi\n", "notes.txt": "hi\n"}
    for name, content in contents.items():
        Path("runs", name).write_text(content)
    write_trace(Path("runs/asked.jsonl"), [UserTurn("Hello?")])
    for path in Path("runs").iterdir():
        os.utime(path, ns=(10**18 + 1, 10**18 + 1))
    fresh, cached = (list(pipeline.score_files(light, pipeline.list_files("runs"))) for _ in range(2))
    assert cached == fresh
    found = [(file.status, [warning.code for warning in file.coded_warnings]) for file in cached]
    assert found == [
        (FileStatus.NO_TURN, [WarningCode.NO_BOUNDARY]),
        (FileStatus.UNREADABLE, []),
        (FileStatus.SCORED, []),
        (FileStatus.NOT_A_TRANSCRIPT, []),
        (FileStatus.SCORED, [WarningCode.UNKNOWN_TYPES, WarningCode.UNFINISHED_LINE]),
    ]
    assert [bool(file.error) for file in cached] == [False, True, False, False, False]
    assert json.loads(json.dumps(cached[-1].to_json()))["coded_warnings"][0]["code"] == "unknown_types"


def test_the_library_gives_what_the_commands_print(run, light):
    scanned = turnsight.scan("runs", model=light, since=date(2020, 1, 1), text=True)
    summary, *turns = run("scan", "runs", "--since", "2020-01-01", "--text").rows
    assert scanned.to_json() == {"summary": summary, "turns": turns}
    assert len(scanned.turns) == 4 and all(turn.score.text for turn in scanned.turns)

    checked = turnsight.check(Path("runs"), model=light, fail_above=0, fail_on=("tests_failed",))
    assert checked.outcome == "breach"
    assert checked.rows() == run("check", "runs", "--fail-above", "0", "--fail-on", "tests_failed").rows
    assert checked.to_json() == json.loads(checked.report("json"))

    evaluated = turnsight.evaluate(["runs"], model=LIGHT)
    assert [evaluated.to_json()] == run("eval", "runs").rows
    for result, field in ((scanned, "turns"), (checked, "findings"), (evaluated, "figures")):
        with pytest.raises(FrozenInstanceError):
            setattr(result, field, None)


def test_discovered_transcripts_can_be_scored_and_scanned(light, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(Path("claude").absolute()))
    project = shutil.copytree("runs", Path("claude/projects/shop").absolute())
    (project / "opened-and-closed.jsonl").touch()
    found = turnsight.discover("claude-code")
    assert found[0].to_json() == {"source": str(project / "good.jsonl"), "agent": "claude_code"}
    assert len(light.score(found[0])) == 4
    assert turnsight.scan(found, model=light).file_counts == {"scored": 1, "no_turn": 1}
    assert turnsight.scan([], model=light).files == ()
    assert turnsight.check([], model=light).outcome == "incomplete"


def test_the_library_starts_no_process_and_does_not_swallow_ctrl_c(light, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    shutil.copy("runs/good.jsonl", "runs/copy.jsonl")
    monkeypatch.setattr(pipeline, "MIN_BYTES_FOR_PROCESSES", 0)
    monkeypatch.setattr(workers, "score_in_processes", interrupt)
    assert turnsight.scan("runs", model=light, cache=False).repeated == 4
    with pytest.raises(KeyboardInterrupt):
        turnsight.scan("runs", model=light, cache=False, processes=True)


@pytest.mark.parametrize("names_first", [True, False])
def test_importing_submodules_does_not_replace_the_functions(names_first):
    steps = [
        "from turnsight import check, discover, evaluate, scan",
        "import turnsight.scanning.page, turnsight.checking.reports, turnsight.cli.scan, turnsight.cli.check",
    ]
    script = [
        "import inspect, turnsight",
        *(steps if names_first else reversed(steps)),
        "assert all(map(inspect.isfunction, (check, discover, evaluate, scan)))",
        "assert (turnsight.scan, turnsight.check) == (scan, check)",
    ]
    subprocess.run([sys.executable, "-c", "\n".join(script)], check=True)


def test_every_public_name_exists_and_is_not_also_a_submodule():
    assert [name for name in turnsight.__all__ if not hasattr(turnsight, name)] == []
    assert {module.name for module in iter_modules(turnsight.__path__)}.isdisjoint(turnsight.__all__)


def test_the_examples_import_only_public_names(example):
    nodes = [node for file in example.parent.glob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and "turnsight" in node.module]
    assert {node.module for node in imports} == {"turnsight.cli", "turnsight.trace"}
    for node in imports:
        assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)


@pytest.mark.skipif(os.name == "nt", reason="it needs a POSIX shell")
@pytest.mark.parametrize(("arguments", "code"), [("scan runs", 0), ("check runs --fail-above 0", 1)])
def test_a_closed_standard_output_keeps_the_exit_code(arguments, code):
    command = ["sh", "-c", f'"$0" -m turnsight {arguments} --model {LIGHT} >&-', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False)
