"""The `turnsight score` command with the shipped bundles, against the cost of reading the files."""

import json
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.processes import Arguments, Run, run_in_turns, run_python, seconds
from benchmarks.slices import Workload
from benchmarks.timing import interleave, ratio
from turnsight.bundle.store import DEFAULT_BUNDLE, LIGHT_BUNDLE
from turnsight.scoring.model import load

# Only the parsing is timed: not the interpreter's start, and not reading the lines.
BARE_PARSE = """
import json, pathlib, sys, time
total = 0
for name in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    lines = open(name, "rb").readlines()
    began = time.perf_counter()
    for line in lines:
        try:
            json.loads(line)
        except ValueError:
            pass
    total += time.perf_counter() - began
print(total)
"""
_MB = 1_000_000
_SAME_SCORES = 1e-5


def score_command(path: Path, model: str, *options: str) -> Arguments:
    return ["-m", "turnsight", "score", path, "--model", model, "--format", "jsonl", *options]


def copy_of(files: Sequence[Workload], scratch: Path) -> Path:
    """A folder that holds nothing else, and that no agent is writing to."""
    folder = scratch / "folder"
    folder.mkdir()
    for number, file in enumerate(files):
        shutil.copyfile(file.path, folder / f"{number:06}.jsonl")
    return folder


def whole_folder(folder: Path, boundaries: int, rounds: int, scratch: Path) -> dict[str, Any]:
    """The run that fills a bundle's cache is not timed. Every timed run must give its rows."""
    variants = {
        "base_two_cores": (DEFAULT_BUNDLE, "--no-cache", "--threads", "2"),
        "base_warm": (DEFAULT_BUNDLE,),
        "light_one_thread": (LIGHT_BUNDLE, "--no-cache", "--threads", "1"),
        "light_two_cores": (LIGHT_BUNDLE, "--no-cache", "--threads", "2"),
        "light_warm": (LIGHT_BUNDLE,),
    }
    expected = {
        model: _forecasts(run_python(score_command(folder, model), scratch))
        for model in (DEFAULT_BUNDLE, LIGHT_BUNDLE)
    }
    commands = {name: score_command(folder, *variant) for name, variant in variants.items()}
    runs = run_in_turns({"parse": ["-c", BARE_PARSE, folder], **commands}, rounds, scratch)
    parse = [float(run.output) for run in runs.pop("parse")]
    for name, (model, *_) in variants.items():
        for found in map(_forecasts, runs[name]):
            if len(found) != boundaries:
                raise SystemExit(f"{name}: the command did not score every boundary")
            if not np.allclose(found, expected[model], rtol=0, atol=_SAME_SCORES):
                raise SystemExit(f"{name}: the scores depend on the cache or on the threads")
    sizes = [file.stat().st_size for file in folder.iterdir()]
    return {
        "files": len(sizes),
        "megabytes": sum(sizes) / _MB,
        "boundaries": boundaries,
        "seconds": {"parse": median(parse)} | {name: median(seconds(timed)) for name, timed in runs.items()},
        "against_parse": {name: ratio(seconds(timed), parse) for name, timed in runs.items()},
    }


def cold_start(files: Sequence[Path], rounds: int, scratch: Path, model: str) -> dict[str, Any]:
    """Over several files of about that size, since their numbers of turns differ."""
    paths = sorted(files, key=lambda path: abs(path.stat().st_size - _MB))[: 3 * rounds]
    runs: dict[str, list[Run]] = {"imports": [], "score": []}
    for path in paths:
        commands = {
            "imports": ["-c", "import onnxruntime, tokenizers, numpy"],
            "score": score_command(path, model, "--no-cache"),
        }
        for name, timed in run_in_turns(commands, rounds, scratch).items():
            runs[name] += timed
    return {
        "megabytes": median(path.stat().st_size for path in paths) / _MB,
        "seconds": {name: median(seconds(timed)) for name, timed in runs.items()},
        "against_imports": ratio(seconds(runs["score"]), seconds(runs["imports"])),
    }


def scaling(files: Sequence[Workload], size: int, rounds: int, scratch: Path, model: str) -> dict[str, Any]:
    """Ten files of `size` bytes against one made of them. Start-up would flatter it, and is left out."""
    texts = _endless(files)
    parts = [_joined(texts, scratch / f"part{number}.jsonl", size) for number in range(10)]
    whole = scratch / "whole.jsonl"
    whole.write_bytes(b"".join(part.read_bytes() for part in parts))
    sides = {"parts": parts, "whole": [whole]}
    # A fresh model for each run, since one remembers the texts that it has encoded.
    models = {side: [load(model, threads=1) for _ in range(rounds)] for side in sides}
    counts: dict[str, int] = {}

    def score(side: str, number: int) -> None:
        counts[side] = sum(len(models[side][number].score_file(path).scores) for path in sides[side])

    times = interleave({side: partial(score, side) for side in sides}, rounds)
    # Joining loses a few boundaries, so the times are compared for each boundary.
    whole_times, part_times = ([taken / counts[side] for taken in times[side]] for side in ("whole", "parts"))
    return {"ten_times": ratio([10 * taken for taken in whole_times], part_times), "boundaries": counts}


def peak_memory(folder: Path, files: Sequence[Workload], size: int, scratch: Path) -> dict[str, Any]:
    """Of one process with the default bundle, on the folder and on one transcript of `size` bytes."""
    huge = _joined(_endless(files), scratch / "huge.jsonl", size)
    runs = {
        name: run_python(score_command(path, DEFAULT_BUNDLE, "--no-cache", "--threads", "1"), scratch)
        for name, path in {"folder": folder, "huge": huge}.items()
    }
    return {
        name: {"peak_mb": run.peak_mb, "boundaries": run.output.count("\n")} for name, run in runs.items()
    }


def _forecasts(run: Run) -> list[float]:
    return [json.loads(line)["p_correction"] for line in run.output.splitlines()]


def _endless(files: Sequence[Workload]) -> Iterator[bytes]:
    """The transcripts of the first one's agent, over and over."""
    alike = [file.path for file in files if file.agent == files[0].agent]
    for number, file in enumerate(cycle(alike)):
        yield _variant(file.read_bytes().rstrip(b"\n") + b"\n", number // len(alike))


def _joined(texts: Iterator[bytes], path: Path, size: int) -> Path:
    with path.open("wb") as out:
        while out.tell() < size:
            out.write(next(texts))
    return path


def _variant(data: bytes, number: int) -> bytes:
    """A copy with other ids and words, which can be neither dropped as a repeat nor encoded from memory."""
    for opening in (b'"uuid":"', b'"uuid": "'):
        data = data.replace(opening, b"%s%d" % (opening, number))
    return data.replace(b" the ", b" th%c " % (ord("a") + number % 26))
