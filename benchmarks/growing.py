"""What one more turn costs in a large transcript and in a small one."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.timing import interleave, ratio
from turnsight.readers import find_files, peek_session, read_traces
from turnsight.trace.boundaries import boundaries

AGENTS = ("claude_code", "codex")
"""Those whose files can be resumed."""
_MB = 1_000_000
_SMALL_TURNS = 8
_TOLERANCE = 1e-5
_COMMANDS = {"score --last": ["score", "--last"], "scan": ["scan"], "hook": ["hook"]}
_IDS = (b'"uuid":"', b'"uuid": "', b'"turn_id":"', b'"turn_id": "')


def one_more_turn(folder: Path, agent: str, model: str, megabytes: int, rounds: int) -> dict[str, Any]:
    """Both files end in the same turns, and get the same new one before each round."""
    turns = _turns(folder, agent)
    opening, *ending = (next(turns) for _ in range(_SMALL_TURNS))
    new_turns = [next(turns) for _ in range(rounds)]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        paths = {size: scratch / f"{size}.jsonl" for size in ("small", "large")}
        paths["small"].write_bytes(b"".join([opening, *ending]))
        with paths["large"].open("wb") as large:
            large.write(opening)
            while large.tell() < megabytes * _MB:
                large.write(next(turns))
            large.writelines(ending)
        runs: dict[str, Callable[[int], object]] = {
            f"{command} {size}": partial(_run, arguments, path, model)
            for command, arguments in _COMMANDS.items()
            for size, path in paths.items()
        }
        first = interleave(runs, 1)
        seconds: dict[str, list[float]] = {name: [] for name in runs}
        for number, turn in enumerate(new_turns):
            for path in paths.values():
                with path.open("ab") as file:
                    file.write(turn)
            time.sleep(0.05)  # the cache leaves out a file that has only just changed
            in_order = dict(list(runs.items())[:: -1 if number % 2 else 1])
            for name, taken in interleave(in_order, 1).items():
                seconds[name] += taken
        return {
            "boundaries": _check_against_fresh(paths["large"], model),
            "megabytes": {size: path.stat().st_size / _MB for size, path in paths.items()},
            "first_seconds": {command: first[f"{command} large"][0] for command in _COMMANDS},
            "seconds": {name: median(taken) for name, taken in seconds.items()},
            "against_small": {
                command: ratio(seconds[f"{command} large"], seconds[f"{command} small"])
                for command in _COMMANDS
            },
        }


def _turns(folder: Path, agent: str) -> Iterator[bytes]:
    """The agent's transcripts, cut before each reply, over and over. Each round has other record ids."""
    found = sorted(file.source for file in find_files([str(folder)], print))
    sources = [source for source in found if (session := peek_session(source)) and session.agent == agent]
    if not sources:
        raise SystemExit(f"{folder}: it holds no transcript of {agent}")
    for number, source in enumerate(cycle(sources)):
        data = Path(source).read_bytes().rstrip(b"\n")
        for key in _IDS:
            data = data.replace(key, b"%s%d-" % (key, number))
        lines = [line + b"\n" for line in data.split(b"\n")]
        replies = (reply for trace in read_traces(source) for _, reply in boundaries(trace.events, 1))
        cuts = sorted({0, len(lines), *(reply.line - 1 for reply in replies if reply and reply.line)})
        yield from (b"".join(lines[start:end]) for start, end in pairwise(cuts))


def _run(arguments: Sequence[str], path: Path, model: str, _round: int = 0) -> str:
    is_hook = arguments[0] == "hook"
    more = ["--timeout", "600"] if is_hook else [str(path)]
    folders = {f"TURNSIGHT_{kind}_DIR": str(path.with_suffix(f".{kind}")) for kind in ("CACHE", "STATE")}
    done = subprocess.run(
        [sys.executable, "-m", "turnsight", *arguments, *more, "--model", model],
        input=json.dumps({"transcript_path": str(path)}),
        capture_output=True,
        encoding="utf-8",
        env=os.environ | folders,
    )
    if done.returncode or (is_hook and done.stderr):
        raise SystemExit(f"turnsight {' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout


def _check_against_fresh(path: Path, model: str) -> int:
    """The cache now holds the rows that the scans resumed. Returns how many there are."""
    resumed, last, fresh = (
        [json.loads(line) for line in _run(["score", "--format=jsonl", *options], path, model).splitlines()]
        for options in ([], ["--last"], ["--no-cache"])
    )
    for one, other in zip([*resumed, *last], [*fresh, fresh[-1]], strict=True):
        if one["id"] != other["id"] or abs(one["p_correction"] - other["p_correction"]) > _TOLERANCE:
            raise SystemExit(f"the resumed row of turn {one['turn']} differs from a fresh one")
    return len(fresh)
