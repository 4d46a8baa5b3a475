import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import turnsight
from turnsight.bundle.store import shipped

PULL = [sys.executable, "-m", "turnsight", "models", "pull", "org/repo"]
NEVER_FETCHED = {"model.pt": b"pickle", "onnx/load.py": b"code", "encoder/model.safetensors": b"weights"}


def published(bundle="turnsight-light", under="onnx/", **entries):
    files = {under + path.name: path.read_bytes() for path in shipped(bundle).iterdir()}
    manifest = json.loads(files[under + "hindsight.json"]) | entries
    return files | {under + "hindsight.json": json.dumps(manifest).encode()}


def kept(store):
    return sorted(path for path in store.rglob("*") if path.name != ".lock")


def test_a_pulled_bundle_works_offline_and_can_be_checked(cli, run, hub, store, light, example, monkeypatch):
    model = light
    # Like hindsight-v4's, this manifest has no hash for its graphs.
    files = published(sha256={"load.py": "0" * 64})
    commit = hub.publish(files | NEVER_FETCHED)
    done = cli("models", "pull", "org/repo")
    assert (done.returncode, done.stdout) == (0, f"org/repo: at revision {commit}\n"), done.stderr
    assert " MB" in done.stderr
    assert sorted(hub.downloads) == sorted(set(files) - {"onnx/README.md"})
    assert all(f"/resolve/{commit}/" in path for path in hub.requests[1:])

    hub.requests.clear()
    monkeypatch.setenv("TURNSIGHT_CACHE_DIR", str(store))
    assert (
        run("score", example, "--model", "org/repo").out == run("score", example, "--model", model.name).out
    )
    assert run("cache", "clear").code == 0
    assert turnsight.load("org/repo#onnx").score(example) == model.score(example)
    assert f"revision {commit[:12]}" in run("models", "list").out
    facts = json.loads(run("models", "info", "org/repo", "--format", "jsonl").out)
    assert (facts["origin"], facts["revision"], facts["license"]) == ("pulled", commit, "mit")
    assert run("models", "verify", "org/repo").code == 0

    with (turnsight.load("org/repo").bundle.folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    done = run("models", "verify")
    assert (done.code, "org/repo: failed" in done.out, "tokenizer.json: damaged" in done.err) == (
        3,
        True,
        True,
    )
    assert run("models", "remove", "org/repo").code == 0
    assert (kept(store), hub.requests) == ([], [])


@pytest.mark.slow
def test_an_adapter_from_a_folder(cli, hub):
    hub.publish(published("smollm2-135m-adapter", under="adapters/small/"))
    assert "org/repo#adapters/small" in cli("models", "pull", "org/repo").stderr
    assert cli("models", "pull", "org/repo#adapters/small").returncode == 0
    hidden = np.linspace(-1, 1, 576)
    script = f"""
import sys, turnsight
print(turnsight.load_adapter("org/repo#adapters/small").score_hidden({hidden.tolist()}).p_wrong)
assert "huggingface_hub" not in sys.modules
"""
    p_wrong = float(subprocess.check_output([sys.executable, "-c", script]))
    assert p_wrong == turnsight.load_adapter().score_hidden(hidden).p_wrong


@pytest.mark.slow
def test_revisions_and_repair(cli, hub, store):
    first = hub.publish(published(under="", model="first"))
    hub.publish(published(under="", model="second"))
    cli("models", "pull", "org/repo", "--revision", first)
    assert turnsight.load("org/repo").name == "first"
    cli("models", "pull", "org/repo")
    assert turnsight.load("org/repo").name == "second"
    assert len(list(store.rglob("hindsight.json"))) == 1

    hub.downloads.clear()
    assert "up to date" in cli("models", "pull", "org/repo").stderr
    assert not hub.downloads
    next(store.rglob("level2.onnx")).unlink()
    cli("models", "pull", "org/repo")
    assert turnsight.load("org/repo").name == "second"


@pytest.mark.slow
def test_a_failed_pull_leaves_the_earlier_one(cli, hub, store):
    hub.publish(published(model="good"))
    cli("models", "pull", "org/repo")
    before = kept(store)

    def refused(cause, *args):
        done = cli("models", "pull", *(args or ["org/repo"]))
        assert (done.returncode, done.stdout, kept(store)) == (3, "", before)
        assert cause in done.stderr.splitlines()[-1]
        assert "Traceback" not in done.stderr

    refused("no such repository", "org/other")
    refused("no revision v9", "org/repo", "--revision", "v9")
    hub.publish(published(format=99))
    refused("org/repo/hindsight.json: bundle format 99 is unknown")
    hub.publish({name: content for name, content in published().items() if "level2" not in name})
    refused("lacks onnx/level2.onnx")
    hub.publish(published() | {"onnx/level2.onnx": b"another graph"})
    refused("its SHA-256 is not the one in hindsight.json")
    hub.publish(published(sha256={}) | {"onnx/level2.onnx": b"no graph"})
    refused("not a graph that ONNX Runtime loads")
    hub.publish(published(sha256={}))
    for file in ("onnx/tokenizer.json", "onnx/level2.onnx"):
        hub.in_transit = lambda path, content, file=file: content[::-1] if path == file else content
        refused(f"{file} arrived damaged")
    assert turnsight.load("org/repo").name == "good"


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_pull_that_is_cut_short_puts_nothing_in_place(cli, hub, store, name, code):
    reached, released = threading.Event(), threading.Event()

    def stall(path, content):
        if path.endswith("level2.onnx"):
            reached.set()
            released.wait()
        return content

    hub.publish(published())
    hub.in_transit = stall
    with subprocess.Popen(PULL, stderr=subprocess.PIPE) as process:
        assert reached.wait(120)
        process.send_signal(getattr(signal, name))
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == code
    released.set()
    with pytest.raises(turnsight.BundleError, match="nor a pulled model"):
        turnsight.load("org/repo")
    assert cli("models", "pull", "org/repo").returncode == 0
    assert len(list(store.rglob("hindsight.json"))) == 1


@pytest.mark.slow
def test_two_pulls_at_once(hub):
    hub.publish(published())
    processes = [subprocess.Popen(PULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert hub.downloads.count("onnx/level2.onnx") == 1
    assert turnsight.load("org/repo").name


@pytest.mark.slow
def test_offline_is_one_line(cli, hub):
    done = cli("models", "pull", "org/repo", env={"HF_HUB_OFFLINE": "1"})
    assert (done.returncode, done.stderr.count("\n"), hub.requests) == (3, 1, [])
    assert "org/repo: cannot be fetched" in done.stderr
