"""Runs the benchmarks, and writes `quant_bench.json` and the figures in `docs/performance.md`."""

import argparse
import compileall
import sys
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from statistics import mode
from typing import Any

import torch

from benchmarks import command, growing, published, report, slices, transformer
from benchmarks.contenders import Contender
from benchmarks.engines import OPENVINO, STOCK
from benchmarks.machine import machine
from benchmarks.stages import product_rates, time_shares
from turnsight.bundle.folder import read_json_object
from turnsight.bundle.graph import thread_count
from turnsight.bundle.store import DEFAULT_BUNDLE, LIGHT_BUNDLE
from turnsight.errors import TurnsightError
from turnsight.evaluation.labels import Label, read_labels
from turnsight_export.int8.bundle import judge_int8
from turnsight_export.int8.fidelity import MIN_BOUNDARIES
from turnsight_export.staging import write_json
from turnsight_export.training.examples import folds_of

ROOT = Path(__file__).resolve().parents[1]
BUNDLES = (DEFAULT_BUNDLE, LIGHT_BUNDLE)
PARTS = ("transformer", "published", "folder", "cold_start", "growing", "scaling", "time_shares", "memory")
TRAINING_BOUNDARIES = 300
ENCODERS = {"roberta-base": "FacebookAI/roberta-base", "MiniLM-L6": "sentence-transformers/all-MiniLM-L6-v2"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="real transcripts")
    add(
        "--labels",
        type=Path,
        help="to train an encoder's heads; without them its fidelity means nothing",
    )
    add("--work", type=Path, default=Path(".bench"), help="where the models are kept between runs")
    add("--out", type=Path, help="write the results here, and leave the checkout alone")
    add(
        "--optimum-python", help="an interpreter with the extra `optimum`; without one, its rows are left out"
    )
    add("--openvino-python", help="an interpreter with the extra `export`, openvino and nncf")
    names = ["default", *ENCODERS]  # "default" is the shipped bundles, which are always measured
    add("--encoders", nargs="+", choices=names, help="the event encoders to race (roberta-base)")
    add("--judge", nargs="*", choices=names, default=[], help="those that also get a verdict on their int8")
    add("--files", type=int, default=10, help="how many files the event encoders race on")
    add("--rounds", type=int, default=3)
    add("--seed", type=int, default=0)
    add("--threads", type=int, help="for the work that is not timed")
    add("--again", nargs="+", choices=PARTS, help="measure only these parts, and keep the other results")
    add("--prepare", action="store_true", help="make the bundles, and stop before anything is timed")
    add("--quick", action="store_true", help="a small run that checks correctness; its times mean nothing")
    options = parser.parse_args()
    wanted = options.encoders or ["MiniLM-L6" if options.quick else "roberta-base"]
    options.encoders = [name for name in wanted if name in ENCODERS]
    if options.quick:
        options.files, options.rounds, options.out = 1, 1, options.out or options.work
        options.work /= "quick"
    return options


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Suite:
    """It has a method for each of `PARTS`."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.rounds: int = options.rounds
        self.files = slices.workloads(options.folder)
        if not self.files:
            raise SystemExit(f"{options.folder}: no .jsonl transcript with a boundary")
        by_name = read_labels(options.labels) if options.labels else {}
        self.labels = {options.folder / name: labels for name, labels in by_name.items()}

    @cached_property
    def unseen(self) -> list[slices.Workload]:
        """The first fold's files, which neither turnsight-base nor any head here trains on."""
        labels = [label for labels in self.labels.values() for label in labels]
        folds: list[int] = folds_of(labels).tolist() if labels else []
        fold_of = {self.options.folder / label.file: fold for label, fold in zip(labels, folds, strict=True)}
        first = min(fold_of.values(), default=None)
        return [file for file in self.files if fold_of.get(file.path) == first]

    @cached_property
    def others(self) -> list[slices.Workload]:
        unseen = set(self.unseen)
        return [file for file in self.files if file not in unseen] or self.files

    @cached_property
    def copied(self) -> Path:
        return command.copy_of(self.files, self.scratch)

    def contender(self, name: str) -> Contender:
        options = self.options
        labelled = [file for file in self.others if file.path in self.labels]
        labels: list[Label] = [
            label
            for file in slices.chattiest(labelled, TRAINING_BOUNDARIES)
            for label in self.labels[file.path]
        ]
        torch.set_num_threads(thread_count(options.threads))
        contender = Contender(ENCODERS[name], options.work / name)
        contender.prepare(options.folder, labels, options.optimum_python, tell)
        return contender

    def transformer(self) -> dict[str, Any]:
        options = self.options
        pythons = {STOCK: options.optimum_python, OPENVINO: options.openvino_python}
        return transformer.measure(
            self._sample(self.unseen, 1 if options.quick else 12),
            self._sample(self.others, 1 if options.quick else 8),
            {name: python for name, python in pythons.items() if python},
            options.work / DEFAULT_BUNDLE,
        )

    def published(self) -> dict[str, Any]:
        results = {}
        for name in self.options.encoders:
            contender = self.contender(name)
            results[name] = published.measure(contender, self._sample(self.unseen))
            results[name]["trained"] = bool(self.labels)
            if self.labels and name in self.options.judge:
                paths = [str(file.path) for file in slices.chattiest(self.unseen, MIN_BOUNDARIES)]
                results[name]["verdict"] = judge_int8(contender.bundle, paths, self.options.labels)
        return results

    def folder(self) -> dict[str, Any]:
        boundaries = sum(file.boundaries for file in self.files)
        return command.whole_folder(self.copied, boundaries, self.rounds, self.scratch)

    def cold_start(self) -> dict[str, Any]:
        paths = [file.path for file in self.files]
        return self._each_bundle(lambda model: command.cold_start(paths, self.rounds, self.scratch, model))

    def growing(self) -> dict[str, Any]:
        agents = [file.agent for file in self.files if file.agent in growing.AGENTS]
        if self.options.quick or not agents:
            return {}
        return growing.one_more_turn(
            self.options.folder, mode(agents), DEFAULT_BUNDLE, 100, 2 * self.rounds + 1
        )

    def scaling(self) -> dict[str, Any]:
        size = 5_000 if self.options.quick else 5_000_000
        return self._each_bundle(
            lambda model: command.scaling(self.files, size, self.rounds, self.scratch, model)
        )

    def time_shares(self) -> dict[str, Any]:
        return {"light": time_shares(self._sample(self.files, 20)), "products": product_rates(self.scratch)}

    def memory(self) -> dict[str, Any]:
        size = 100_000 if self.options.quick else 1_000_000_000
        return command.peak_memory(self.copied, self.files, size, self.scratch)

    def _sample(self, files: list[slices.Workload], multiple: int = 1) -> list[slices.Workload]:
        return slices.sample(files, multiple * self.options.files, self.options.seed)

    def _each_bundle(self, measure: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
        return {model: measure(model) for model in BUNDLES}


def main() -> None:
    options = parse_arguments()
    numbers, docs = (options.out, options.out) if options.out else (ROOT / "benchmarks", ROOT / "docs")
    path, results = numbers / "quant_bench.json", {"machine": machine()}
    if options.again and path.exists():
        results = read_json_object(path)
        if results.get("machine") != machine():
            raise SystemExit(f"{path}: those results are from another machine or other versions; run it all")
    for folder in (options.work, numbers):
        folder.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(ROOT / "runtime", quiet=1)  # as an install would have
    with tempfile.TemporaryDirectory(dir=options.work) as scratch:
        suite = Suite(options, Path(scratch))
        if options.prepare:
            for name in options.encoders:
                suite.contender(name)
            return
        for part in options.again or PARTS:
            tell(f"measuring {part}")
            results[part] = getattr(suite, part)()
            write_json(path, results)  # so that `--again` can finish a run that was stopped
    report.write(path, docs)
    tell(f"wrote {path} and {docs / report.PAGE}")


if __name__ == "__main__":
    try:
        main()
    except TurnsightError as error:
        sys.exit(str(error))
