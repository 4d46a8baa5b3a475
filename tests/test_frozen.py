"""examples/sidecar.py, frozen from an installed wheel where torch and the others are installed too."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from turnsight.batch.pipeline import MIN_BYTES_FOR_PROCESSES

ROOT = Path(__file__).resolve().parents[1]
UNWANTED = {"torch", "transformers", "onnx", "turnsight_export", "huggingface_hub"}
NOBODY = 65534

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="it needs POSIX permissions")]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """PyInstaller gets no option about turnsight: all that it knows comes through the entry point."""
    folder = tmp_path_factory.mktemp("frozen")
    python("pip", "install", "--no-deps", "--no-compile", "--target", folder / "site", ROOT)
    settings = {"PYTHONPATH": str(folder / "site"), "PYINSTALLER_CONFIG_DIR": str(folder / "settings")}
    script = ROOT / "examples" / "sidecar.py"
    options = ["--name", "turnsight", "--exclude-module", "readline"]
    python("PyInstaller", *options, script, cwd=folder, env=os.environ | settings)
    return folder


@pytest.fixture(scope="module")
def place(build, example):
    """`app` is read-only, with the example inside it, and `work` can be written to."""
    with tempfile.TemporaryDirectory() as top:  # pytest's folders are closed to other users
        app, work = Path(top, "Mes Applications é ü"), Path(top, "work")
        shutil.copytree(build / "dist" / "turnsight", app, symlinks=True)
        shutil.copy(example, app / "día 1.jsonl")
        work.mkdir()
        work.chmod(0o777)
        for path in (Path(top), app, *app.rglob("*")):
            path.chmod(0o555)
        yield app, work


@pytest.fixture(scope="module")
def frozen(place):
    app, _ = place
    # Permissions do not hold root back.
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    options = {"cwd": app, "capture_output": True, "encoding": "utf-8", **user}
    assert subprocess.run(["touch", "probe"], **options).returncode != 0

    def run(*arguments, input="", code=0):
        environment = {"HOME": str(app), "PATH": ""}
        done = subprocess.run([app / "turnsight", *arguments], input=input, env=environment, **options)
        assert done.returncode == code, done.stderr
        return done

    return run


def test_it_holds_the_wheels_files_and_nothing_heavy(build):
    _, modules = ast.literal_eval((build / "build" / "turnsight" / "PYZ-00.toc").read_text(encoding="utf-8"))
    inside, site = build / "dist" / "turnsight" / "_internal", build / "site"
    packages = {name.partition(".")[0] for name, *_ in modules} | {path.name for path in inside.iterdir()}
    assert "onnxruntime" in packages and not packages & UNWANTED
    assert all(
        Path(source).is_relative_to(site) for name, source, _ in modules if name.startswith("turnsight")
    )

    files = (path for name in ("turnsight", "turnsight_models") for path in (site / name).rglob("*"))
    data = [path.relative_to(site) for path in files if path.is_file() and path.suffix not in (".py", ".pyc")]
    assert data and [path for path in data if not (inside / path).is_file()] == []
    assert list(inside.glob("turnsight-*.dist-info/licenses/LICENSE"))


def test_it_serves(frozen, model, example):
    calls = {"hello": {}, "score_file": {"path": "día 1.jsonl"}, "adapter_score": {"hidden": [0.1] * 576}}
    batch = [{"jsonrpc": "2.0", "id": name, "method": name, "params": each} for name, each in calls.items()]
    done = frozen("serve", input=json.dumps(batch))
    hello, rows, adapted = (response["result"] for response in json.loads(done.stdout))
    assert (hello["model"]["hash"], done.stderr) == (model.fingerprint, "")
    expected = [score.p_correction for score in model.score(example)]
    assert [row["p_correction"] for row in rows] == pytest.approx(expected, abs=1e-5)
    assert 0 < adapted["p_wrong"] < 1


def test_what_is_imported_late_is_there(frozen, place, example):
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    _, work = place
    (work / "chat.jsonl.zst").write_bytes(zstd.compress(example.read_bytes()))
    messages = [{"role": "user", "content": "Fix it."}, {"role": "assistant", "content": "Done."}]
    (work / "messages.json").write_text(json.dumps(messages))

    assert "adapter" in frozen("--help").stdout  # which imports every command
    rows = frozen("score", work / "chat.jsonl.zst", work / "messages.json", "--format", "jsonl").stdout
    assert [json.loads(row)["turn"] for row in rows.splitlines()] == [1, 2, 3, 4, 1]


def test_its_worker_processes_score(frozen, place, example):
    _, work = place
    padding = json.dumps({"type": "file-history-snapshot", "snapshot": "x" * (MIN_BYTES_FOR_PROCESSES // 2)})
    files = [work / "one.jsonl", work / "two.jsonl"]
    for file in files:
        file.write_text(f"{example.read_text(encoding='utf-8')}{padding}\n", encoding="utf-8")
    done = frozen("score", *files, "--threads", "2", "--no-cache", "--format", "jsonl")
    # A worker that ran the command line would complain of its arguments, and leave the work to its parent.
    assert (done.stdout.count("\n"), done.stderr) == (8, "turnsight: files: 2 scored; boundaries: 8\n")


def test_it_writes_a_page_from_its_templates(frozen, place):
    _, work = place
    frozen("scan", "día 1.jsonl", "--html", work / "page.html")
    page = (work / "page.html").read_text(encoding="utf-8")
    assert "<style" in page and "<script" in page and "base rate" in page


def test_what_is_left_out_is_named_in_one_line(frozen):
    refusal = frozen("export", "--out", "bundle", code=3).stderr
    assert refusal.count("\n") == 1 and "turnsight_export" in refusal
