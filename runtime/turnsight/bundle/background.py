"""Loads a large graph on a thread of its own. Hashing and ONNX Runtime let Python go on meanwhile."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from threading import Thread
from typing import TypeVar

_Loaded = TypeVar("_Loaded")


def in_background(load: Callable[[], _Loaded]) -> Callable[[], _Loaded]:
    """Start `load` now, and return a function that waits for its result.

    If it failed, or no thread could start, that function loads again, so errors reach the caller as usual.
    A thread pool would refuse work once the program's main thread has ended.
    """
    load_once = cache(load)

    def attempt() -> None:
        with suppress(Exception):
            load_once()

    thread = Thread(target=attempt)
    try:
        thread.start()
    except RuntimeError:
        return load

    def result() -> _Loaded:
        thread.join()
        return load_once()

    return result
