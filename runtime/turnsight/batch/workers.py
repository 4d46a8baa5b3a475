"""Scores files in several processes. A light bundle spends its time in Python, where threads cannot help."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from turnsight.scoring.model import Model
from turnsight.scoring.results import FileResult


def score_in_processes(
    model: Model, score: Callable[[Model, str], FileResult], sources: Iterable[str]
) -> Iterator[FileResult]:
    """Yields each result when it is finished. If the workers fail, this process scores the rest."""
    left, others = dict.fromkeys(sources), set(multiprocessing.active_children())
    task = partial(_score, score, model.bundle.folder.absolute(), model.precision)
    try:
        # Not `fork`: the threads of ONNX Runtime and tokenizers do not survive it.
        pool = ProcessPoolExecutor(
            min(model.threads, len(left)), multiprocessing.get_context("spawn"), _start
        )
        try:
            with _ctrl_c_blocked():
                finished = as_completed([pool.submit(task, source) for source in left])
            for future in finished:
                result = future.result()
                del left[result.source]
                yield result
        finally:
            if left:  # after Ctrl-C or `| head`, do not wait for the queued files
                for worker in set(multiprocessing.active_children()) - others:
                    worker.terminate()
            pool.shutdown(cancel_futures=True)
    except (BrokenProcessPool, OSError, NotImplementedError):
        yield from (score(model, source) for source in left)


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Workers inherit the block. Without it, Ctrl-C during their imports would print tracebacks."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would wait for ever on a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _score(
    score: Callable[[Model, str], FileResult], folder: Path, precision: str, source: str
) -> FileResult:
    return score(_model(folder, precision), source)


@cache
def _model(folder: Path, precision: str) -> Model:
    return Model(folder, precision, threads=1)
