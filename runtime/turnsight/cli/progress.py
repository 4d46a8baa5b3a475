"""A progress bar with the time left, on a terminal's standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from turnsight.batch.batch import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """It counts bytes, since transcripts differ in size ten-thousandfold."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn(compact=True))
    bar = progress.Progress(
        "scoring, newest first",
        *columns,
        "left",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", visible=False)
    with bar:
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=total > 0)
