"""One encoder through every engine: speed, a live turn, start-up, size and fidelity."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.contenders import Contender
from benchmarks.engines import ENGINES, FP32, INT8, REFERENCE, STOCK, TORCH, Engine, Runtime, open_engine
from benchmarks.processes import run_in_turns, seconds
from benchmarks.slices import Workload, events_of
from benchmarks.timing import interleave, percentile, ratio
from turnsight.bundle.store import LIGHT_BUNDLE, shipped
from turnsight.evaluation.labels import Label, Place, match_labels
from turnsight.evaluation.metrics import auroc
from turnsight.readers import read_traces
from turnsight.trace import Assistant, UserTurn
from turnsight.trace.boundaries import boundaries
from turnsight_export.int8.fidelity import Fidelity

SHIPPED, LAST = "shipped bundle", " --last"
SAME_SCORES = 1e-4
_SMALL_FILES = 3
_EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "claude-code.jsonl"

Labels = Mapping[Path, Sequence[Label]]


def measure(
    contender: Contender, files: Sequence[Workload], labels: Labels, rounds: int, scratch: Path
) -> dict[str, Any]:
    """Each file is one round, so a ratio's spread is its range over the files."""
    names = _engines_of(contender)
    engines = {name: _warm(open_engine(name, contender.folder, 1)) for name in names}
    engines |= {name + LAST: _warm(open_engine(name, contender.folder, 1)) for name in (FP32, INT8)}
    engines[SHIPPED] = _warm(Runtime(shipped(LIGHT_BUNDLE), "fp32", 1))
    times, forecasts = _race(engines, files)
    sizes = {name: sum(file.stat().st_size for file in engines[name].files) / 1e6 for name in names}
    del engines
    for name in (TORCH, FP32):
        if not np.allclose(forecasts[name], forecasts[REFERENCE], rtol=0, atol=SAME_SCORES):
            raise SystemExit(
                f"{contender.name}: {name} and the reference method differ by over {SAME_SCORES}"
            )

    small = sorted(files, key=lambda file: file.events)[:_SMALL_FILES]
    turns = _live_turns(contender, small)
    by_threads = {
        f"{name} on {n}": _warm(open_engine(name, contender.folder, n)) for name in names for n in (1, 2)
    }
    threaded, _ = _race(by_threads, small)
    del by_threads
    starts = run_in_turns(
        {name: ["-m", "benchmarks.engines", name, contender.folder, _one_turn(scratch)] for name in names},
        rounds,
        scratch,
    )
    truth = _truth(files, labels)
    rows = {
        name: {
            "boundaries_per_second": sum(file.boundaries for file in files) / sum(times[name]),
            "events_per_second": sum(file.events for file in files) / sum(times[name]),
            "two_threads": ratio(threaded[f"{name} on 1"], threaded[f"{name} on 2"]),
            "live_ms": [1000 * percentile(turns[name], percent) for percent in (50, 95)],
            "cold_start_seconds": median(seconds(starts[name])),
            "peak_mb": max(run.peak_mb for run in starts[name]),
            "disk_mb": sizes[name],
            "fidelity": _figures(Fidelity.of(forecasts[REFERENCE], forecasts[name], truth)),
        }
        for name in names
    }
    speed_ups = {name: ratio(times[REFERENCE], times[name]) for name in times}
    return {"engines": rows, "speed_up": speed_ups, "live_turns": len(turns[FP32])}


def judge(contender: Contender, files: Sequence[Workload], labels: Labels, threads: int) -> dict[str, Any]:
    """The int8 engines against fp32, on enough boundaries for a verdict. Nothing here is timed."""
    names = [name for name in _engines_of(contender) if name in (FP32, STOCK, INT8)]
    _, forecasts = _race({name: open_engine(name, contender.folder, threads) for name in names}, files)
    truth, exact = _truth(files, labels), forecasts.pop(FP32)
    return {
        "fp32_auroc": auroc(list(truth.values()), [exact[row] for row in truth])
        if len(set(truth.values())) == 2
        else None,
        "fp32_spread": float(np.std(exact)),
        "engines": {name: _figures(Fidelity.of(exact, other, truth)) for name, other in forecasts.items()},
    }


def _engines_of(contender: Contender) -> list[str]:
    return [name for name in ENGINES if name != STOCK or contender.stock.is_dir()]


def _warm(engine: Engine) -> Engine:
    list(engine.live([UserTurn("Warm up."), Assistant("Warmed up.")]))
    return engine


def _race(
    engines: Mapping[str, Engine], files: Sequence[Workload]
) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """Each engine's seconds for each file, and all of its forecasts."""
    forecasts: dict[str, list[float]] = {name: [] for name in engines}

    def score(name: str, index: int) -> None:
        forecasts[name] += engines[name].score(files[index].path, last=name.endswith(LAST))

    return interleave({name: partial(score, name) for name in engines}, len(files)), forecasts


def _live_turns(contender: Contender, files: Sequence[Workload]) -> dict[str, list[float]]:
    """The seconds from a turn's first event to its forecast."""
    engines = {name: _warm(open_engine(name, contender.folder, 1)) for name in _engines_of(contender)}
    turns: dict[str, list[float]] = {name: [] for name in engines}

    def follow(name: str, index: int) -> None:
        events = events_of(files[index].path)
        began = time.perf_counter()
        for _ in engines[name].live(events):
            turns[name].append(time.perf_counter() - began)
            began = time.perf_counter()

    interleave({name: partial(follow, name) for name in engines}, len(files))
    return turns


def _one_turn(scratch: Path) -> Path:
    """The example's first request and the agent's first words, so that starting up is nearly all there is."""
    path = scratch / "one-turn.jsonl"
    path.write_bytes(b"".join(_EXAMPLE.read_bytes().splitlines(keepends=True)[:2]))
    return path


def _truth(files: Sequence[Workload], labels: Labels) -> dict[int, bool]:
    truth, start = dict[int, bool](), 0
    for file in files:
        traces = read_traces(file.path)
        places = [Place.at(*end, trace.session) for trace in traces for end in boundaries(trace.events, 1)]
        matched = match_labels(labels.get(file.path, ()), places)
        truth |= {start + index: label.correction for index, label in matched.items()}
        start += len(places)
    return truth


def _figures(fidelity: Fidelity) -> dict[str, Any]:
    return asdict(fidelity) | {"passed": fidelity.passed, "breaches": fidelity.breaches}
