"""The published shape, with a transformer for every event, through each engine and against our bundles."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from benchmarks.contenders import Contender
from benchmarks.eager import Eager
from benchmarks.engines import FP32, INT8, REFERENCE, STOCK, TORCH, Engine, Reference, Runtime
from benchmarks.slices import Workload
from benchmarks.timing import interleave, percentile, ratio
from turnsight.bundle.store import DEFAULT_BUNDLE, shipped
from turnsight.trace import Assistant, UserTurn
from turnsight_export.int8.fidelity import Fidelity

_SAME_SCORES = 1e-4


def measure(contender: Contender, files: Sequence[Workload]) -> dict[str, Any]:
    """Each file is one round, so a ratio's spread is its range over the files."""
    reference, base = Reference(contender.bundle, 1), Runtime(shipped(DEFAULT_BUNDLE), "int8", 1)
    engines: dict[str, Engine] = {
        REFERENCE: reference,
        TORCH: Eager(contender.folder, 1),
        FP32: Runtime(contender.bundle, "fp32", 1),
        **({STOCK: Runtime(contender.stock, "fp32", 1)} if contender.stock.is_dir() else {}),
        INT8: Runtime(contender.bundle, "int8", 1),
    }
    runs = {name: engine.score for name, engine in engines.items()} | {DEFAULT_BUNDLE: base.follow}
    forecasts: dict[str, list[float]] = {name: [] for name in runs}

    def run(name: str, index: int) -> None:
        forecasts[name] += runs[name](files[index].path)

    for engine in (*engines.values(), base):
        list(engine.live([UserTurn("Warm up."), Assistant("Warmed up.")]))
    seconds = interleave({name: partial(run, name) for name in runs}, len(files))
    fidelity = {name: Fidelity.of(forecasts[REFERENCE], forecasts[name]) for name in engines}
    for name in (TORCH, FP32):
        if fidelity[name].largest_change > _SAME_SCORES:
            raise SystemExit(f"{name} and the reference method differ by over {_SAME_SCORES}")
    return {
        "files": len(files),
        **{
            count: sum(getattr(file, count) for file in files)
            for count in ("events", "windowed", "boundaries")
        },
        "engines": {
            name: {
                "seconds": sum(seconds[name]),
                "against_ours": ratio(seconds[name], seconds[INT8]),
                "forecast": asdict(fidelity[name]),
            }
            for name in engines
        },
        "live_p95_ms": {
            name: 1000 * percentile(engine.turn_seconds, 95)
            for name, engine in ((REFERENCE, reference), (DEFAULT_BUNDLE, base))
        },
    }
