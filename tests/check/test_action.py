"""Runs the scripts of `action.yml` as a runner does, and the air-gapped recipe as the docs give it."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from check.repository import Chat, commit, git
from check.runs import write_run
from made_up import write_lines
from readers import conversation

ROOT = Path(__file__).resolve().parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}
BASH = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]
INSTALLED = Path(sysconfig.get_path("scripts"), "turnsight")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are the scripts of a Linux runner")


def run_step(name, folder, inputs, command=INSTALLED):
    """The finished process, and the step's outputs."""
    values = {f"inputs.{key}": entry.get("default", "") for key, entry in ACTION["inputs"].items()}
    values |= {f"inputs.{key}": value for key, value in inputs.items()}
    values["steps.install.outputs.command"] = command
    env = {key: values[value.strip("${} ")] for key, value in STEPS[name]["env"].items()}
    env |= {"RUNNER_TEMP": folder, "GITHUB_ACTION_PATH": ROOT}
    env |= {"GITHUB_OUTPUT": folder / f"{name}.out", "GITHUB_STEP_SUMMARY": folder / "summary"}
    env["GITHUB_OUTPUT"].write_text("")
    done = subprocess.run(
        [*BASH, STEPS[name]["run"]], cwd=folder, env=os.environ | env, capture_output=True, text=True
    )
    return done, dict(line.split("=", 1) for line in env["GITHUB_OUTPUT"].read_text().splitlines())


def test_inputs_reach_the_scripts_only_as_variables():
    assert not any("${{" in step["run"] for step in STEPS.values())
    assert set(re.findall(r"inputs\.([\w-]+)", json.dumps(STEPS))) == set(ACTION["inputs"])


def test_a_breach_fails_the_step_with_annotations_a_summary_and_reports(tmp_path, model):
    (tmp_path / "my runs").mkdir()
    write_lines(tmp_path / "my runs/a.jsonl", conversation.codex_exec()[:6])
    write_run(tmp_path / "-b.jsonl")
    prompt = '--help "$(touch made)" `touch made`\n\'; touch made #'
    inputs = {
        "paths": "my runs/*.jsonl\n\n-b.jsonl\n",
        "prompt": prompt,
        "fail-on": "tests_failed\ncall_denied\n",
        "fail-above": "0.99",
        "review-budget": "10%",
        "model": model.bundle.folder,
        "model-hash": model.fingerprint,
        "precision": model.precision,
        "text": "true",
    }
    done, outputs = run_step("check", tmp_path, inputs)
    assert (done.returncode, done.stderr, outputs["exit-code"]) == (1, "", "1")
    assert outputs.keys() == ACTION["outputs"].keys()
    assert re.search("^::error title=turnsight%3A breach,.* at my runs/a.jsonl:", done.stdout, re.MULTILINE)
    assert "Breach: 2 judged" in (tmp_path / "summary").read_text()
    assert ElementTree.parse(outputs["junit"]).getroot()[0].get("failures") == "1"
    report = json.loads(Path(outputs["json"]).read_text())
    assert report["findings"][0]["text"]["request"] == prompt
    assert (report["policy"]["fail_above"], report["policy"]["review_budget"]) == (0.99, 0.1)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("inputs", "code", "reports"),
    [({"paths": "run.jsonl"}, 0, 3), ({"paths": "run.jsonl\nlost/*"}, 3, 3), ({"fail-on": "typo"}, 2, 0)],
)
def test_the_step_ends_as_the_command_does(tmp_path, inputs, code, reports):
    write_run(tmp_path / "run.jsonl", failing=True)
    done, outputs = run_step("check", tmp_path, inputs)
    assert (done.returncode, outputs.pop("exit-code"), len(outputs)) == (code, str(code), reports)
    assert "Mend the parser" not in done.stdout


def test_checkpoints_are_fetched_from_both_of_entires_stores(tmp_path, repository):
    old, new = "01K9ZQ4T7M3XW8R2B6YH5NVC00", "01K9ZQ4T7M3XW8R2B6YH5NVCDE"
    Chat("old").ask("Begin.").say("Begun.").commit("Before the range", ["a.py"], ulid=old)
    Chat("a").ask("Add b.").edit("b.py").say("Added.").commit("On the branch", ["b.py"])
    chat = Chat("b").ask("Add c.").edit("c.py").run("pytest", failing=True).say("A test fails.")
    chat.ask("Commit.").say("Done.").commit("In a ref", ["c.py"], ulid=new)
    git("clone", "--single-branch", tmp_path.as_uri(), "clone")
    inputs = {"entire": "HEAD~2..", "fail-on": "tests_failed", "fail-commits": "true"}
    assert run_step("check", tmp_path / "clone", inputs)[0].returncode == 3
    fetched, _ = run_step("fetch", tmp_path / "clone", inputs)
    assert (fetched.returncode, fetched.stdout, fetched.stderr) == (0, "", "")
    assert old not in git("-C", "clone", "for-each-ref")
    done, _ = run_step("check", tmp_path / "clone", inputs)
    assert (done.returncode, done.stderr) == (1, "")
    assert "::error title=turnsight%3A breach,file=c.py::" in done.stdout


def test_a_fetch_that_finds_nothing_or_fails_leaves_the_verdict_to_the_check(tmp_path, repository):
    commit("refs/heads/main", "Work\n\nEntire-Checkpoint: 11bbbbbbbbbb\n")
    nothing, _ = run_step("fetch", tmp_path, {"entire": "HEAD", "entire-remote": tmp_path})
    assert (nothing.returncode, nothing.stdout) == (0, "")
    failed, _ = run_step("fetch", tmp_path, {"entire": "HEAD"})
    assert (failed.returncode, failed.stdout.startswith("::warning")) == (0, True)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_documented_workflows_and_the_scripts(tmp_path, repository):
    """It does not read a composite action's steps, so they are also given to it as a workflow's."""
    folder = tmp_path / ".github/workflows"
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    documented = re.findall("```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    assert len(documented) == 2
    for number, workflow in enumerate(documented):
        (folder / f"{number}.yml").write_text(workflow.replace("OWNER/turnsight@COMMIT", "./"))
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    job["outputs"] = {name: output["value"] for name, output in ACTION["outputs"].items()}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    (folder / "steps.yml").write_text(yaml.safe_dump(steps))
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.slow
def test_the_action_installs_its_own_checkout(tmp_path, example):
    (tmp_path / "venv.py").write_text("raise SystemExit('imported from the repository under review')")
    installed, outputs = run_step("install", tmp_path, {"python": sys.executable})
    assert installed.returncode == 0, installed.stderr
    done, _ = run_step("check", tmp_path, {"paths": example}, outputs["command"])
    assert (done.returncode, done.stderr) == (0, "")


def recipe():
    section = (ROOT / "docs/ci.md").read_text().partition("## An air-gapped runner")[2].partition("\n## ")[0]
    return re.findall("```sh\n(.*?)```", section, re.DOTALL)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    for name in ("runtime", "export/turnsight_export", "onnx_models"):
        shutil.copytree(ROOT / name, clone / name)
    path = {"PATH": f"{INSTALLED.parent}:{os.environ['PATH']}"}
    subprocess.run([*BASH, recipe()[0]], cwd=clone, env=os.environ | path, check=True)
    return clone / "wheels"


@pytest.mark.slow
def test_the_action_installs_from_wheels(tmp_path, wheels):
    installed, outputs = run_step("install", tmp_path, {"python": sys.executable, "wheels": wheels})
    assert installed.returncode == 0, installed.stderr
    assert Path(outputs["command"]).is_file()


@pytest.mark.slow
def test_the_air_gapped_recipe_needs_no_network_and_no_home(tmp_path, wheels, model, example):
    unshare = ["unshare", "--map-root-user", "--net", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this system does not let a process give up its network")
    (tmp_path / "wheels").symlink_to(wheels)
    (tmp_path / "home").mkdir()
    (tmp_path / "transcripts").mkdir()
    shutil.copy(example, tmp_path / "transcripts")
    seal = 'mount --bind -o ro "$HOME" "$HOME"\nif touch "$HOME/a" 2> /dev/null; then exit 9; fi\n'
    env = {
        "PATH": f"{INSTALLED.parent}:{os.environ['PATH']}",
        "HOME": tmp_path / "home",
        "MODEL_HASH": model.fingerprint,
    }
    done = subprocess.run(
        [*unshare, *BASH, seal + recipe()[1]], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "no breach: 1 judged" in done.stdout
    assert ElementTree.parse(tmp_path / "turnsight.xml").getroot()[0].get("tests") == "1"
