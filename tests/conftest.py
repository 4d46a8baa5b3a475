import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import turnsight
from made_up import write_corpus

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A background job starts with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["TURNSIGHT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def model():
    return turnsight.load()


@pytest.fixture(scope="session")
def light():
    return turnsight.load("turnsight-light")


@pytest.fixture(scope="session")
def cli():
    def run(*args, env=None, **options):
        command = [sys.executable, "-m", "turnsight", *map(str, args)]
        environment = os.environ | (env or {})
        return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, **options)

    return run


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def example():
    return ROOT / "examples" / "claude-code.jsonl"


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Made-up transcripts, with `labels.jsonl` beside their folder."""
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def roberta(tmp_path_factory):
    """A tiny Hugging Face encoder with random weights."""
    from bundles import tiny_roberta

    return tiny_roberta(tmp_path_factory.mktemp("roberta"))


@pytest.fixture(scope="session")
def transformer_bundle(roberta, tmp_path_factory):
    from bundles import random_checkpoint
    from turnsight_export.bundle import export_bundle

    root = tmp_path_factory.mktemp("transformer")
    export_bundle(root / "bundle", random_checkpoint(root / "checkpoint", roberta))
    return root / "bundle"
