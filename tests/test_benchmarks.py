import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.growing import one_more_turn
from benchmarks.timing import interleave, ratio
from growing import claude_code
from readers.reading import write


def test_variants_take_turns_to_go_first():
    order = []
    seconds = interleave(
        {name: lambda number, name=name: order.append(f"{name}{number}") for name in "ab"}, 2
    )
    assert order == ["a0", "b0", "b1", "a1"]
    assert [len(rounds) for rounds in seconds.values()] == [2, 2]


def test_a_ratio_is_of_totals_with_the_range_of_its_rounds():
    assert ratio([2, 12], [1, 3]) == (3.5, 2, 4)


@pytest.mark.slow
def test_the_quick_run_finds_that_the_engines_agree(corpus, tmp_path):
    labels = corpus.parent / "labels.jsonl"
    command = [sys.executable, "-m", "benchmarks", corpus, "--labels", labels, "--quick", "--work", tmp_path]
    command += ["--threads", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads((tmp_path / "quant_bench.json").read_text())
    assert results["folder"]["boundaries"] == 240
    for race in (results["transformer"], results["published"]["MiniLM-L6"]):
        change = {name: row["forecast"]["largest_change"] for name, row in race["engines"].items()}
        assert change["PyTorch eager"] < 1e-4
        assert change["PyTorch eager"] < change["ours int8"]
    assert results["memory"]["folder"]["boundaries"] == 240
    assert "| base | ours int8 |" in (tmp_path / "performance.md").read_text()


@pytest.mark.slow
def test_one_more_turn_is_measured_on_a_file_that_is_resumed(tmp_path):
    for seed in range(3):
        write(tmp_path, claude_code(seed, 30), f"{seed}.jsonl")
    result = one_more_turn(tmp_path, "claude_code", "turnsight-light", megabytes=2, rounds=1)
    assert result["megabytes"]["large"] > 2 > 0.1 > result["megabytes"]["small"]
    assert list(result["against_small"]) == ["score --last", "scan", "hook"]
    assert result["boundaries"] > 100
