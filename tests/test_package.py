import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
HEAVY = ("torch", "transformers", "onnx", "turnsight_export")


def run(*command, **options):
    return subprocess.run([*map(str, command)], capture_output=True, text=True, **options)


def test_the_runtime_imports_nothing_heavy_and_opens_no_socket(example):
    script = f"""
import importlib, os, pkgutil, sys
sockets = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
import turnsight
assert "onnxruntime" not in sys.modules and "ORT_DISABLE_TELEMETRY" not in os.environ
assert turnsight.load().score({str(example)!r})
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and not sockets
for module in pkgutil.walk_packages(turnsight.__path__, "turnsight."):
    importlib.import_module(module.name)
assert not set({HEAVY}) & set(sys.modules)
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    done = run(sys.executable, "-c", script, env=environment)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_works_outside_the_checkout_and_without_torch(example, corpus, tmp_path, source):
    assert run(sys.executable, "-m", "venv", tmp_path / "env").returncode == 0
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        assert run(scripts / "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT).returncode == 0
        (target,) = tmp_path.glob("*.whl")
    installed = run(scripts / "pip", "install", "--no-compile", target)
    assert installed.returncode == 0, installed.stderr

    scored = run(scripts / "turnsight", "score", example, "--format", "jsonl", cwd=tmp_path)
    assert [json.loads(line)["turn"] for line in scored.stdout.splitlines()] == [1, 2, 3, 4], scored.stderr
    refused = run(scripts / "turnsight", "export", "--out", "bundle", cwd=tmp_path)
    assert refused.returncode == 3
    assert "the extra `export`" in refused.stderr
    if source == "wheel":  # this process lends its torch, behind the installed packages
        packages = next((tmp_path / "env").glob("**/site-packages"))
        tune = ["train", corpus, "--labels", corpus.parent / "labels.jsonl", "--from", "turnsight-light"]
        environment = os.environ | {"PYTHONPATH": str(packages)}
        tuned = run(sys.executable, "-m", "turnsight", *tune, "--out", "mine", cwd=tmp_path, env=environment)
        assert tuned.returncode == 0, tuned.stderr
        scored = run(scripts / "turnsight", "score", example, "--model", "mine", cwd=tmp_path)
        assert scored.returncode == 0, scored.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the recipe removes a library of Linux")
def test_the_small_install_runs_every_command_or_names_its_extra(example, corpus, tmp_path):
    section = (ROOT / "docs/embedding.md").read_text().partition("### A smaller install")[2]
    recipe = section.partition("```sh\n")[2].partition("```")[0].replace(".venv", str(tmp_path / "env"))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PATH": path}
    installed = run("bash", "-ec", recipe, cwd=ROOT, env=environment | {"PIP_NO_COMPILE": "0"})
    assert installed.returncode == 0, installed.stderr

    def turnsight(*arguments, input=""):
        home = {"HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "1"}
        return run(tmp_path / "env/bin/turnsight", *arguments, cwd=tmp_path, env=home, input=input)

    light = ("--model", "turnsight-light")
    for arguments in (
        ["--help"],
        ["score", example],
        ["convert", example],
        ["scan", example, "--html", "page.html"],
        ["check", example],
        ["serve"],
        ["eval", corpus, *light],
        ["models", "verify"],
    ):
        done = turnsight(*arguments)
        assert done.returncode == 0, (arguments, done.stderr)
    stop = {"hook_event_name": "Stop", "session_id": "s", "transcript_path": str(example)}
    assert turnsight("hook", input=json.dumps(stop)).stderr == ""
    for extra, arguments in {
        "hub": ["models", "pull", "org/repo"],
        "export": ["export", "--out", "b"],
    }.items():
        refused = turnsight(*arguments)
        assert (refused.returncode, f"the extra `{extra}`" in refused.stderr) == (3, True)


def test_the_javascript_package_is_in_neither_the_wheel_nor_the_sdist():
    from hatchling.builders.sdist import SdistBuilder
    from hatchling.builders.wheel import WheelBuilder

    for builder in (WheelBuilder, SdistBuilder):
        sources = [Path(file.path) for file in builder(str(ROOT)).recurse_included_files()]
        assert ROOT / "runtime" / "turnsight" / "errors.py" in sources
        assert not [path for path in sources if path.is_relative_to(ROOT / "runtime" / "js")]
