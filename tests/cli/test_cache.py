import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest

import turnsight
from bundles import edit_manifest
from made_up import conversation, write_trace
from turnsight.batch import cache, pipeline


def settled(path):
    os.utime(path, ns=(10**18 + 1, 10**18 + 1))
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNSIGHT_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "chats").mkdir()
    for seed in range(4):
        settled(write_trace(tmp_path / "chats" / f"{seed}.jsonl", conversation(seed)[0]))
    return tmp_path / "chats"


@pytest.fixture
def scored(monkeypatch):
    """The names of the files that this process really scored."""
    names, score_file = [], turnsight.Model.score_file

    def counting(self, path, **options):
        names.append(os.path.basename(path))  # noqa: PTH119
        return score_file(self, path, **options)

    monkeypatch.setattr(turnsight.Model, "score_file", counting)
    return names


def results(model, folder, **options):
    return list(pipeline.score_files(model, pipeline.list_files(folder), processes=True, **options))


def test_cached_results_equal_fresh_ones_and_hold_no_text(model, folder, scored):
    with (folder / "1.jsonl").open("a") as file:
        file.write('{"torn\n{"kind": "anchors"}\n')
    settled(folder / "1.jsonl")
    fresh = results(model, folder)
    assert fresh[1].warnings
    assert results(model, folder) == fresh
    assert len(scored) == 4
    results(model, folder, text=True)
    stored = cache.cache_path().read_bytes()
    assert not any(word in stored for word in (b"Build the", b"pytest", b"chats"))


def test_a_changed_file_is_scored_afresh_even_with_its_size_and_time_kept(model, folder, scored):
    before = results(model, folder)
    path = folder / "2.jsonl"
    path.write_text(path.read_text().replace("pytest", "broken"))
    settled(path)
    after = results(model, folder)
    assert scored[4:] == ["2.jsonl"]
    assert after[2] != before[2]


def test_the_key_holds_bundle_precision_reader_and_last(light, folder, scored, tmp_path, monkeypatch):
    model = light  # it has both precisions
    other = shutil.copytree(model.bundle.folder, tmp_path / "other")
    edit_manifest(other, platt={"corr": [1, 0]})
    results(model, folder)
    results(turnsight.load(other), folder)
    results(turnsight.load(model.name, precision="int8"), folder)
    assert {len(result.scores) for result in results(model, folder, last=True)} == {1}
    monkeypatch.setattr(cache, "READER_VERSION", -1)
    results(model, folder)
    assert len(scored) == 20


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b'"p_correction":0.', b'"p_correction":1.'),
        lambda data: data.replace(b"CREATE TABLE results", b"CREATE TABLE result "),
    ],
)
def test_a_damaged_cache_gives_right_scores_and_heals(model, folder, scored, damage):
    fresh = results(model, folder)
    cache.cache_path().write_bytes(damage(cache.cache_path().read_bytes()))
    assert results(model, folder) == results(model, folder) == fresh
    assert len(scored) > 4
    scored.clear()
    assert (results(model, folder), scored) == (fresh, [])


def test_a_cache_that_cannot_be_made_is_done_without(model, folder, monkeypatch):
    monkeypatch.setenv("TURNSIGHT_CACHE_DIR", str(folder / "0.jsonl" / "cache"))
    assert results(model, folder) == results(model, folder, cache=False)


def test_a_full_disk_costs_only_the_cache(model, folder, monkeypatch):
    connect = cache._connect

    def cramped(path):
        db = connect(path)
        db.execute("PRAGMA max_page_count = 1")
        return db

    monkeypatch.setattr(cache, "_connect", cramped)
    assert results(model, folder) == results(model, folder, cache=False)
    assert cache.cache_info().results == 0


def test_a_locked_cache_is_done_without(model, folder, monkeypatch):
    fresh = results(model, folder)
    monkeypatch.setattr(cache, "_BUSY_SECONDS", 0.01)
    other = sqlite3.connect(cache.cache_path())
    other.execute("BEGIN EXCLUSIVE")
    assert results(model, folder) == fresh
    other.close()
    assert cache.cache_info().results == 4


def test_a_kill_in_mid_write_loses_nothing(model, folder, scored):
    fresh = results(model, folder)
    script = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA cache_size = 1');"
        "db.execute('UPDATE results SET payload = zeroblob(200000)'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, cache.cache_path()]).returncode == 9
    assert (results(model, folder), len(scored)) == (fresh, 4)


@pytest.mark.parametrize("command", ["score", "scan"])
def test_graphs_are_needed_only_for_a_file_that_is_not_cached(cli, light, folder, tmp_path, command):
    bundle = shutil.copytree(light.bundle.folder, tmp_path / "bundle")
    arguments = command, folder, "--model", bundle, "--format", "jsonl"
    fresh = cli(*arguments)
    (bundle / "level2.onnx").write_text("x")
    cached = cli(*arguments)
    assert (cached.returncode, cached.stdout) == (0, fresh.stdout)
    write_trace(folder / "new.jsonl", conversation(9)[0])
    refused = cli(*arguments)
    assert refused.returncode == 3
    assert refused.stderr.splitlines() == [
        f"turnsight: {bundle / 'level2.onnx'}: damaged: its SHA-256 is not the one in hindsight.json"
    ]


def test_a_worker_reports_a_damaged_bundle(light, folder, tmp_path, monkeypatch, scored):
    bundle = shutil.copytree(light.bundle.folder, tmp_path / "bundle")
    (bundle / "level2.onnx").write_text("x")
    monkeypatch.setattr(pipeline, "MIN_BYTES_FOR_PROCESSES", 0)
    with pytest.raises(turnsight.BundleError, match=r"level2\.onnx: damaged"):
        results(turnsight.load(bundle, threads=2, lazy=True), folder)
    assert scored == []


def test_concurrent_runs_then_info_and_clear(cli, folder):
    command = [sys.executable, "-m", "turnsight", "score", folder, "--format", "jsonl"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    outputs = {run.communicate()[0] for run in runs}
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert outputs == {cli("score", folder, "--format", "jsonl", "--no-cache").stdout}
    assert "results  4" in cli("cache", "info").stdout
    assert cli("cache", "clear").returncode == 0
    assert not cache.cache_path().exists()


def test_processes_give_the_same_results_in_order(model, folder, scored, monkeypatch):
    (folder / "1.jsonl").write_text("no transcript\n")
    monkeypatch.setattr(pipeline, "MIN_BYTES_FOR_PROCESSES", 0)
    shared_out = results(turnsight.load(threads=2), folder, cache=False)
    assert scored == []
    assert shared_out == results(turnsight.load(threads=1), folder, cache=False)


def test_stopping_early_leaves_no_process(folder, monkeypatch):
    monkeypatch.setattr(pipeline, "MIN_BYTES_FOR_PROCESSES", 0)
    running = pipeline.score_files(
        turnsight.load(threads=2), pipeline.list_files(folder), cache=False, processes=True
    )
    next(running)
    assert multiprocessing.active_children()
    running.close()
    assert not multiprocessing.active_children()
