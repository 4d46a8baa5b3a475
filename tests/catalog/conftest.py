import os
import sys
import threading
from types import SimpleNamespace

import pytest

from stand_in_hub import Hub
from turnsight.cli import main


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """Nothing of whoever runs the tests is seen: no hub, token, proxy or model."""
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "TRANSFORMERS_", "XDG_")) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("TURNSIGHT_MODELS_DIR", str(tmp_path / "store"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "store"


@pytest.fixture(autouse=True)
def hub(store, monkeypatch):
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.endpoint)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(capsys, monkeypatch):
    """A command in this process. A pull needs its own: huggingface_hub reads HF_ENDPOINT on import."""
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)

    def invoke(*args):
        monkeypatch.setattr(sys, "argv", ["turnsight", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return invoke
