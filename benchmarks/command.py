"""The `turnsight score` command with turnsight-light, against the cost of reading the files."""

import json
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.processes import Arguments, Run, run_in_turns, run_python, seconds
from benchmarks.slices import Workload
from benchmarks.timing import interleave, ratio
from turnsight.bundle.store import LIGHT_BUNDLE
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


def score_command(path: Path, *options: str, model: str = LIGHT_BUNDLE) -> Arguments:
    return ["-m", "turnsight", "score", path, "--model", model, "--format", "jsonl", *options]


def whole_folder(files: Sequence[Workload], rounds: int, scratch: Path) -> dict[str, Any]:
    """On a copy, which holds nothing else and which no agent is writing to."""
    folder = scratch / "folder"
    folder.mkdir()
    for number, file in enumerate(files):
        shutil.copyfile(file.path, folder / f"{number:06}.jsonl")
    filled = run_python(score_command(folder), scratch)
    commands: dict[str, Arguments] = {
        "parse": ["-c", BARE_PARSE, folder],
        "one_thread": score_command(folder, "--no-cache", "--threads", "1"),
        "two_threads": score_command(folder, "--no-cache", "--threads", "2"),
        "warm_cache": score_command(folder),
    }
    runs = run_in_turns(commands, rounds, scratch)
    parse = [float(run.output) for run in runs.pop("parse")]
    rows = [json.loads(line) for line in filled.output.splitlines()]
    if len(rows) != sum(file.boundaries for file in files):
        raise SystemExit("the command did not score every boundary")
    if any(run.output != filled.output for run in runs["warm_cache"]):
        raise SystemExit("cached rows differ from fresh ones")
    for name in ("one_thread", "two_threads"):
        again = map(json.loads, runs[name][0].output.splitlines())
        if any(
            abs(one["p_correction"] - other["p_correction"]) > 1e-5
            for one, other in zip(rows, again, strict=True)
        ):
            raise SystemExit(f"scores depend on the threads ({name})")
    return {
        "files": len({row["source"] for row in rows}),
        "megabytes": sum(file.stat().st_size for file in folder.iterdir()) / _MB,
        "events": sum(file.events for file in files),
        "boundaries": len(rows),
        "seconds": {"parse": median(parse)} | {name: median(seconds(timed)) for name, timed in runs.items()},
        "against_parse": {name: ratio(seconds(timed), parse) for name, timed in runs.items()},
        "peak_mb": max(run.peak_mb for run in runs["one_thread"]),
    }


def cold_start(
    files: Sequence[Path], rounds: int, scratch: Path, model: str = LIGHT_BUNDLE
) -> dict[str, Any]:
    """Over several files of about that size, since their numbers of turns differ."""
    paths = sorted(files, key=lambda path: abs(path.stat().st_size - _MB))[: 3 * rounds]
    runs: dict[str, list[Run]] = {"imports": [], "score": []}
    for path in paths:
        commands = {
            "imports": ["-c", "import onnxruntime, tokenizers, numpy"],
            "score": score_command(path, "--no-cache", model=model),
        }
        for name, timed in run_in_turns(commands, rounds, scratch).items():
            runs[name] += timed
    return {
        "megabytes": median(path.stat().st_size for path in paths) / _MB,
        "seconds": {name: median(seconds(timed)) for name, timed in runs.items()},
        "against_imports": ratio(seconds(runs["score"]), seconds(runs["imports"])),
    }


def scaling(files: Sequence[Workload], huge_mb: int, rounds: int, scratch: Path) -> dict[str, Any]:
    """Ten transcripts against one made of them, without the start-up that would flatter it; a huge one."""
    texts = _endless(files)
    parts = [_joined(texts, scratch / f"part{number}.jsonl", huge_mb * _MB // 200) for number in range(10)]
    whole = scratch / "whole.jsonl"
    whole.write_bytes(b"".join(part.read_bytes() for part in parts))
    sides = {"parts": parts, "whole": [whole]}
    # A fresh model for each run, since one remembers the texts that it has encoded.
    models = {side: [load(LIGHT_BUNDLE, threads=1) for _ in range(rounds)] for side in sides}
    counts: dict[str, int] = {}

    def score(side: str, number: int) -> None:
        counts[side] = sum(len(models[side][number].score_file(path).scores) for path in sides[side])

    times = interleave({side: partial(score, side) for side in sides}, rounds)
    huge = _joined(_endless(files), scratch / "huge.jsonl", huge_mb * _MB)
    run = run_python(score_command(huge, "--no-cache", "--threads", "1"), scratch)
    return {
        "ten_times": ratio(times["whole"], [taken / 10 for taken in times["parts"]]),
        "boundaries": [counts[side] for side in sides],
        "huge": {
            "megabytes": huge.stat().st_size / _MB,
            "boundaries": run.output.count("\n"),
            "seconds": run.seconds,
            "peak_mb": run.peak_mb,
        },
    }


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
