"""Runs the command line as its own process. It takes shortcuts at start and exit that a library may not."""

import atexit
import os
import sys
from contextlib import suppress


def launch() -> None:
    # Nothing here multiplies large matrices in NumPy, and its idle threads would spin while we start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    codes: list[int] = []
    atexit.register(_leave, codes)  # the handler that is registered first runs last
    from turnsight.cli import main

    try:
        main()
    except SystemExit as stop:
        if isinstance(stop.code, int):
            codes.append(stop.code)
        raise


def _leave(codes: list[int]) -> None:
    """Exit without unloading each module and graph. The system frees them faster."""
    with suppress(OSError, ValueError, AttributeError):  # if a stream is closed, exit in the usual way
        sys.stdout.flush()
        sys.stderr.flush()
        if codes:
            os._exit(codes[0])


if __name__ == "__main__":
    if getattr(sys, "frozen", False):  # in a frozen app, each worker process starts this program again
        from multiprocessing import freeze_support

        freeze_support()
    launch()
