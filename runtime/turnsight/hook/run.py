"""One run of the hook: score the turn that has ended, and update the person's history on disk."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import platformdirs
from filelock import FileLock

from turnsight.batch.resuming import resumable
from turnsight.bundle.manifest import Band
from turnsight.errors import BundleError, first_line
from turnsight.files import write_atomically
from turnsight.hook.notices import PastTurn, count_corrections, decide, notice_text
from turnsight.hook.stop import Stop, with_last_message
from turnsight.readers import read_traces
from turnsight.scoring.forecaster import Cursor
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score
from turnsight.trace import Trace

HISTORY_VERSION = 1
_LOCK_SECONDS = 3


def notice_for(model: Model, stop: Stop, log: Callable[[str], None]) -> str | None:
    """Return the line to show the person, if this turn gets one."""
    band, base_rate = calibration_of(model)
    row, corrections = score_last_turn(model, stop)
    if row is None:
        return None
    path = history_path(model)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock"), timeout=_LOCK_SECONDS):  # two agents may stop at once
            causes, history = decide(row, corrections, read_history(path), band.threshold)
            write_atomically(path, msgspec.json.encode(history))
    except OSError as error:
        log(f"{path}: the hook cannot keep its history, so it may speak too often: {first_line(error)}")
        causes, history = decide(row, corrections, [], band.threshold)
    return notice_text(row, causes, corrections, history, base_rate) if causes else None


def calibration_of(model: Model) -> tuple[Band, float]:
    """Return the top band and the base rate. Raises `BundleError` if the bundle lacks either."""
    if not model.bands or model.base_rate is None:
        path = model.bundle.manifest_path
        raise BundleError(f"{path}: the hook needs `bands` and `base_rate`; `turnsight calibrate` adds them")
    return model.bands[0], model.base_rate


def score_last_turn(model: Model, stop: Stop) -> tuple[Score | None, int]:
    """Return the turn's row and the run of corrections before it. There is no row until the agent acts."""
    settings = f"{model.fingerprint} {model.precision} hook"
    with resumable(model, stop.transcript, settings, int) as file:
        if file:
            row, replies = _last_turn(model, stop, file.trace, file.cursor)
            earlier = file.kept or 0
            file.save(lambda turn: _run_of_corrections(model, replies[: turn - file.first_turn], earlier))
        else:
            row, replies, earlier = None, [], 0
            for trace in read_traces(stop.transcript):
                row, replies = _last_turn(model, stop, trace, model.forecaster.new_cursor())
    return (row, _run_of_corrections(model, replies, earlier)) if row else (None, 0)


def _last_turn(model: Model, stop: Stop, trace: Trace, cursor: Cursor) -> tuple[Score | None, list[str]]:
    """Return the row of the turn that has no reply yet, if there is one, and the replies to the others."""
    row, replies = None, []
    for pending in cursor.pending(replace(trace, events=with_last_message(trace.events, stop))):
        if pending.reply:
            replies.append(pending.reply.text)
        else:
            (row,) = model.forecaster.score([pending], trace, text=False)
    return row, replies


def _run_of_corrections(model: Model, replies: list[str], earlier: int) -> int:
    """`earlier` is the length of the run just before `replies`."""
    # `map` is lazy, so reading stops at the first reply that is not a correction.
    run = count_corrections(map(model.read, reversed(replies)))
    return run + earlier if run == len(replies) else run


def history_path(model: Model) -> Path:
    """Each model has its own file, because the forecasts of two models cannot be compared."""
    chosen = os.environ.get("TURNSIGHT_STATE_DIR")
    folder = chosen or platformdirs.user_state_path("turnsight", appauthor=False)
    return Path(folder, f"hook-{HISTORY_VERSION}-{model.fingerprint[:16]}.json")


def read_history(path: Path) -> list[PastTurn]:
    """A missing or damaged file gives an empty history, which fills again as the person works."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[PastTurn])
    except (FileNotFoundError, ValueError, RecursionError, msgspec.DecodeError):
        return []
