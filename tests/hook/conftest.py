import json
import shutil
import sys
from types import SimpleNamespace

import pytest

import turnsight
from turnsight.cli import main


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test may see the settings of whoever runs it."""
    home = tmp_path / "home"
    home.mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TURNSIGHT_MODELS_DIR", str(home / "models"))
    monkeypatch.setenv("TURNSIGHT_STATE_DIR", str(home / "state"))
    return home


@pytest.fixture(scope="session")
def model():
    return turnsight.load("turnsight-light")


@pytest.fixture
def run(capsys, monkeypatch):
    """`hook install` or `hook uninstall`, in this process."""

    def invoke(*args, program="turnsight"):
        monkeypatch.setattr(sys, "argv", [str(program), "hook", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return invoke


@pytest.fixture(scope="session")
def bundle_with(model, tmp_path_factory):
    """Makes a copy of the shipped bundle with other entries in its manifest."""

    def make(**entries):
        folder = shutil.copytree(model.bundle.folder, tmp_path_factory.mktemp("hook") / "my bundle")
        (folder / "hindsight.json").write_text(json.dumps(model.bundle.manifest | entries))
        return folder

    return make


@pytest.fixture(scope="session")
def eager_bundle(bundle_with):
    """Every turn is in its top band."""
    return bundle_with(bands=[{"top": 0.05, "threshold": 0, "precision": 0.4}])
