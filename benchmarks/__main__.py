"""Runs the benchmarks, and writes `quant_bench.json` and the figures in `docs/performance.md`."""

import argparse
import compileall
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from benchmarks import command, encoders, report, slices
from benchmarks.contenders import ENCODERS, Contender
from benchmarks.machine import machine
from benchmarks.stages import time_shares
from turnsight.bundle.folder import read_json_object
from turnsight.bundle.graph import thread_count
from turnsight.errors import TurnsightError
from turnsight.evaluation.labels import Label, read_labels
from turnsight_export.int8.fidelity import MIN_BOUNDARIES
from turnsight_export.staging import write_json
from turnsight_export.training.examples import folds_of

ROOT = Path(__file__).resolve().parents[1]
DEFAULT = "default"
TRAINING_BOUNDARIES = 300
PARTS = ("folder", "cold_start", "scaling", "time_shares")
"""Those that time turnsight-light alone."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="real transcripts")
    add("--labels", type=Path, help="to train the heads; without them a transformer's fidelity means nothing")
    add("--work", type=Path, default=Path(".bench"), help="where the bundles are kept between runs")
    add("--out", type=Path, help="write the results here, and leave the checkout alone")
    add("--encoders", nargs="+", choices=ENCODERS, default=list(ENCODERS))
    add("--judge", nargs="*", choices=ENCODERS, help="those that get enough boundaries for a verdict (all)")
    add(
        "--optimum-python", help="an interpreter with the extra `optimum`; without one, its rows are left out"
    )
    add("--files", type=int, default=10, help="how many files the engines race on")
    add("--rounds", type=int, default=3)
    add("--seed", type=int, default=0)
    add("--threads", type=int, help="for the work that is not timed")
    add("--again", nargs="+", choices=PARTS, help="time only these parts, and keep the rest of the results")
    add("--prepare", action="store_true", help="stop before anything is timed")
    add("--quick", action="store_true", help="a small run that checks correctness; its times mean nothing")
    options = parser.parse_args()
    if options.quick:
        options.encoders = [name for name in options.encoders if name != "roberta-base"]
        options.files, options.rounds, options.out = 2, 1, options.out or options.work
        options.work /= "quick"
    return options


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Suite:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.folder: Path = options.folder
        self.files = slices.workloads(self.folder)
        if not self.files:
            raise SystemExit(f"{self.folder}: no .jsonl transcript with a boundary")
        by_name = read_labels(options.labels) if options.labels else {}
        self.labels = {self.folder / name: labels for name, labels in by_name.items()}
        self.contenders = [Contender(name, options.work / name, options.quick) for name in options.encoders]

    @cached_property
    def unseen(self) -> list[slices.Workload]:
        """The first fold's files, which nothing here is trained on."""
        labels = [label for labels in self.labels.values() for label in labels]
        fold_of = (
            {self.folder / label.file: fold for label, fold in zip(labels, folds_of(labels), strict=True)}
            if labels
            else {}
        )
        first = min(fold_of.values(), default=None)
        return [file for file in self.files if fold_of.get(file.path) == first]

    def training_labels(self, contender: Contender) -> list[Label]:
        if contender.name == DEFAULT:  # its training holds the first fold out by itself
            return [label for labels in self.labels.values() for label in labels]
        seen = [file for file in self.files if file.path in self.labels and file not in self.unseen]
        return [
            label for file in slices.chattiest(seen, TRAINING_BOUNDARIES) for label in self.labels[file.path]
        ]

    def prepare(self) -> dict[str, Any]:
        """Make the bundles and judge their int8. Both are kept in the work folder."""
        threads, judged = thread_count(self.options.threads), {}
        torch.set_num_threads(threads)
        for contender in self.contenders:
            contender.prepare(self.folder, self.training_labels(contender), self.options.optimum_python, tell)
            kept = contender.folder / "fidelity.json"
            wanted = self.options.judge is None or contender.name in self.options.judge
            if wanted and (self.labels or contender.name == DEFAULT) and not kept.exists():
                tell(f"judging {contender.name}")
                files = (
                    self.unseen
                    if contender.name == DEFAULT
                    else slices.chattiest(self.unseen, MIN_BOUNDARIES)
                )
                write_json(kept, encoders.judge(contender, files, self.labels, threads))
            if kept.exists():
                judged[contender.name] = json.loads(kept.read_bytes())
        return judged

    def time_parts(self, parts: Sequence[str], scratch: Path) -> dict[str, Any]:
        options, rounds = self.options, self.options.rounds
        timers: dict[str, Callable[[], object]] = {
            "folder": lambda: command.whole_folder(self.files, rounds, scratch),
            "cold_start": lambda: command.cold_start([file.path for file in self.files], rounds, scratch),
            "scaling": lambda: command.scaling(self.files, 2 if options.quick else 1000, rounds, scratch),
            "time_shares": lambda: time_shares(slices.sample(self.files, 20 * options.files, options.seed)),
        }
        compileall.compile_dir(ROOT / "runtime", quiet=1)  # as an install would have
        tell("timing the command")
        return {part: timers[part]() for part in parts}

    def time(self, scratch: Path) -> dict[str, Any]:
        options, rounds = self.options, self.options.rounds
        sample = slices.sample(self.unseen, options.files, options.seed)
        results = {
            "machine": machine(),
            "trained_heads": bool(self.labels),
            **self.time_parts(PARTS, scratch),
            "sample": {
                "seed": options.seed,
                "files": len(sample),
                **{
                    count: sum(getattr(file, count) for file in sample)
                    for count in ("events", "windowed", "boundaries")
                },
            },
        }
        measured = {}
        for contender in self.contenders:
            tell(f"timing {contender.name}")
            measured[contender.name] = encoders.measure(contender, sample, self.labels, rounds, scratch)
        return results | {"encoders": measured}


def main() -> None:
    options = parse_arguments()
    numbers, docs = (options.out, options.out) if options.out else (ROOT / "benchmarks", ROOT / "docs")
    earlier = read_json_object(numbers / "quant_bench.json") if options.again else {}
    if options.again and earlier.get("machine") != machine():
        raise SystemExit(f"{numbers}: those results are from another machine or other versions; run it all")
    suite = Suite(options)
    judged = {} if options.again else suite.prepare()
    if options.prepare:
        return
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        if options.again:
            results = earlier | suite.time_parts(options.again, Path(scratch))
        else:
            results = suite.time(Path(scratch)) | {"judged": judged}
    numbers.mkdir(parents=True, exist_ok=True)
    write_json(numbers / "quant_bench.json", results)
    report.write(numbers / "quant_bench.json", docs)
    tell(f"wrote {numbers / 'quant_bench.json'} and {docs / report.PAGE}")


if __name__ == "__main__":
    try:
        main()
    except TurnsightError as error:
        sys.exit(str(error))
