"""A light bundle spends its time in Python, reading and tokenising, so only processes can share it out."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from turnsight.scoring.model import Model
from turnsight.scoring.results import FileResult


def score_in_processes(
    model: Model, sources: dict[int, str], *, last: bool, text: bool
) -> Iterator[tuple[int, FileResult]]:
    """Each result with its number, as it finishes. If processes fail, this one does the rest."""
    left, others = dict(sources), set(multiprocessing.active_children())
    task = partial(_score, model.bundle.folder.absolute(), model.precision, last, text)
    try:
        # Not `fork`: the threads of ONNX Runtime and tokenizers do not survive it.
        pool = ProcessPoolExecutor(
            min(model.threads, len(sources)), multiprocessing.get_context("spawn"), _start
        )
        try:
            with _ctrl_c_held():
                numbers = {pool.submit(task, source): number for number, source in sources.items()}
            for future in as_completed(numbers):
                number, result = numbers.pop(future), future.result()
                del left[number]
                yield number, result
        finally:
            if left:  # Ctrl-C or `| head`: leaving would otherwise wait for the queued files
                for worker in set(multiprocessing.active_children()) - others:
                    worker.terminate()
            pool.shutdown(cancel_futures=True)
    except (BrokenProcessPool, OSError, NotImplementedError):
        for number, source in left.items():
            yield number, model.score_file(source, last=last, text=text)


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """Workers inherit the hold. Ctrl-C would else end each with a traceback while it is still importing."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _leave_with_parent() -> None:
    """A pool's workers would wait for ever on a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _score(folder: Path, precision: str, last: bool, text: bool, source: str) -> FileResult:
    return _model(folder, precision).score_file(source, last=last, text=text)


@cache
def _model(folder: Path, precision: str) -> Model:
    return Model(folder, precision, threads=1)
