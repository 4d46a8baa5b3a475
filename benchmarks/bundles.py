"""Times the two shipped bundles on a folder of transcripts: `python -m benchmarks.bundles FOLDER`."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.command import BARE_PARSE, cold_start, score_command
from benchmarks.machine import describe, machine
from benchmarks.processes import run_in_turns, seconds
from benchmarks.timing import Ratio, figure, ratio
from turnsight.bundle.store import DEFAULT_BUNDLE, LIGHT_BUNDLE


def table_row(model: str, folder: Path, rounds: int, scratch: Path) -> str:
    """The first run of each round starts from an empty cache and fills it."""
    parse, cold, warm = [], [], []
    for number in range(rounds):
        (own := scratch / f"{model}-{number}").mkdir()
        score = score_command(folder, "--threads", "2", model=model)
        runs = run_in_turns({"parse": ["-c", BARE_PARSE, folder], "cold": score, "warm": score}, 1, own)
        if runs["cold"][0].output != runs["warm"][0].output:
            raise SystemExit(f"{model}: cached rows differ from fresh ones")
        parse.append(float(runs["parse"][0].output))
        cold += runs["cold"]
        warm += runs["warm"]
    start = cold_start(list(folder.rglob("*.jsonl")), rounds, scratch, model)
    cells = (
        model,
        figure(median(seconds(cold))),
        ratio(seconds(cold), parse),
        ratio(seconds(warm), parse),
        Ratio(*start["against_imports"]),
        f"{max(run.peak_mb for run in cold):.0f}",
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(describe(machine()))
    print(
        "| bundle | seconds on two cores | against `json.loads` | warm cache | start | peak MB of a process |"
    )
    print("| --- | --: | --: | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as scratch:
        for model in (DEFAULT_BUNDLE, LIGHT_BUNDLE):
            print(table_row(model, options.folder, options.rounds, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
