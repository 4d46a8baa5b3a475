import json
import shutil
import sys

import platformdirs
import pytest
from platformdirs import macos, unix, windows

import turnsight
from turnsight.bundle.folder import Bundle
from turnsight.bundle.store import HubName, shipped, store_folder
from turnsight.catalog.verifying import files_of

ADAPTER = "smollm2-135m-adapter"


def copy_of(name, folder, **entries):
    shutil.copytree(shipped(name), folder)
    manifest = folder / "hindsight.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | entries))
    return folder


@pytest.mark.parametrize("model", ["bundles/mien", "./a/b", "a/b/c", "mien"])
def test_a_mistyped_path_is_never_tried_as_a_download(run, hub, example, model):
    done = run("score", example, "--model", model)
    assert (done.code, "no such bundle folder" in done.err, hub.requests) == (3, True, [])


@pytest.mark.parametrize("name", ["./a/b", "../a", "/a/b", "a/b/c", "a", "a/b#../c", "a/b#/c", "my/bundle"])
def test_pull_takes_no_path(run, hub, tmp_path, name):
    (tmp_path / "my/bundle").mkdir(parents=True)
    assert (run("models", "pull", name).code, hub.requests) == (2, [])


def test_names_do_not_share_a_place_in_the_store():
    names = ["a/b", "a/b#c", "a/b#c/d", "a/b#c--d", "a/b-c", "a-b/c"]
    assert len({HubName.parse(name).place for name in names}) == len(names)
    assert HubName.parse("a/b--c") is None


@pytest.mark.parametrize(
    ("platform", "folders", "xdg", "expected"),
    [
        ("linux", unix.Unix, False, "home/.local/share/turnsight/models"),
        ("linux", unix.Unix, True, "xdg/turnsight/models"),
        ("darwin", macos.MacOS, False, "home/Library/Application Support/turnsight/models"),
        ("darwin", macos.MacOS, True, "home/Library/Application Support/turnsight/models"),
        ("win32", windows.Windows, True, "local/turnsight/Models"),
    ],
)
def test_the_store_is_where_the_first_release_had_it(tmp_path, monkeypatch, platform, folders, xdg, expected):
    monkeypatch.delenv("TURNSIGHT_MODELS_DIR")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg") if xdg else "")
    monkeypatch.setattr(windows, "get_win_folder", lambda _: str(tmp_path / "local"))
    monkeypatch.setattr(platformdirs, "PlatformDirs", folders)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        found = store_folder().relative_to(tmp_path).as_posix()
    assert found.lower() == expected.lower() if platform == "win32" else found == expected


def test_a_folder_comes_before_a_name(tmp_path, light):
    assert turnsight.load("turnsight-light").fingerprint == light.fingerprint
    copy_of("turnsight-light", tmp_path / "turnsight-light", model="mine")
    assert turnsight.load("turnsight-light").name == "mine"


def test_the_shipped_bundles_are_listed_and_whole(run):
    rows = {
        row["name"]: row
        for row in map(json.loads, run("models", "list", "--format", "jsonl").out.splitlines())
    }
    assert rows["turnsight-light"]["gives"] == ["forecast", "reading"]
    files = [path for path in shipped(ADAPTER).iterdir() if path.name != "README.md"]
    assert (rows[ADAPTER]["gives"], rows[ADAPTER]["bytes"]) == (
        ["adapter"],
        sum(f.stat().st_size for f in files),
    )
    done = run("models", "verify")
    assert (done.code, done.out.count(": runs;"), "no hash" in done.out) == (0, len(rows), False)


def test_info(run, model):
    shown = run("models", "info").out
    assert f"fingerprint  {model.fingerprint}\n" in shown
    assert f"base rate    {model.base_rate:.2f}\n" in shown
    assert "width 576" in run("models", "info", ADAPTER).out


def test_verify_names_each_bad_file_and_goes_on(run, tmp_path):
    folder = copy_of("turnsight-light", tmp_path / "bad")
    (folder / "reply.onnx").unlink()
    (folder / "encoder.int8.onnx").write_bytes(b"")
    done = run("models", "verify", "nowhere", folder, ADAPTER)
    assert (done.code, done.err.count("\n"), f"{ADAPTER}: runs" in done.out) == (3, 3, True)
    assert "reply.onnx: missing" in done.err
    assert "encoder.int8.onnx: damaged" in done.err


def test_without_hashes_verify_says_so_and_still_runs_the_graphs(run, tmp_path):
    folder = copy_of(ADAPTER, tmp_path / "plain", sha256={})
    assert "no hash for adapter.onnx" in run("models", "verify", folder).out
    (folder / "adapter.onnx").write_bytes(b"no graph")
    assert run("models", "verify", folder).code == 3


@pytest.mark.parametrize("record", ["{", '{"version": 1}', '{"version": 2}'])
def test_a_bad_record_hides_no_other_model_and_can_be_removed(run, store, record):
    (store / "org--repo").mkdir(parents=True)
    (store / "org--repo/pulled.json").write_text(record)
    done = run("models", "list")
    assert (done.code, "turnsight-light" in done.out, "pulled.json" in done.err) == (3, True, True)
    assert [run("models", "remove", "org/repo").code for _ in range(2)] == [0, 3]


def with_base(tmp_path, *files):
    manifest = Bundle.open(shipped(ADAPTER)).manifest
    base = {
        "files": {"fp32": list(files)},
        "default_precision": "fp32",
        "context_length": 8,
        "special_tokens": {},
    }
    return Bundle(tmp_path, manifest | {"adapter": manifest["adapter"] | {"base": base}})


def test_an_adapters_language_model_is_part_of_its_bundle(tmp_path):
    expected = {
        "adapter.onnx",
        "base.onnx",
        "base.onnx.data",
        "base_tokenizer.json",
        "base_chat_template.jinja",
    }
    assert set(files_of(with_base(tmp_path, "base.onnx", "base.onnx.data"))) == expected


@pytest.mark.parametrize("name", ["model.pt", "run.py", "../base.onnx", "/base.onnx"])
def test_a_manifest_cannot_ask_for_other_files(tmp_path, name):
    with pytest.raises(turnsight.BundleError, match="no ONNX file beside the manifest"):
        files_of(with_base(tmp_path, "base.onnx", name))


def test_the_published_bundle_is_its_four_files(shared):
    assert files_of(Bundle.open(shared / "hindsight-v4")) == ["tokenizer.json", "encoder.onnx", "level2.onnx"]
