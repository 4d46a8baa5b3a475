"""The options, messages and exit codes that commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from turnsight.errors import TurnsightError
from turnsight.output import printable


class Exit(IntEnum):
    DONE = 0
    BREACH = 1
    USAGE = 2
    BAD_INPUT = 3
    INTERRUPTED = 130  # a shell gives this code for Ctrl-C


class OutputFormat(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"


class Precision(StrEnum):
    FP32 = "fp32"
    INT8 = "int8"


ModelOption = Annotated[
    Path | None,
    typer.Option(
        "--model", metavar="DIR", readable=False, help="A bundle's folder, or a name from `models list`."
    ),
]
PrecisionOption = Annotated[
    Precision | None, typer.Option("--precision", help="Which graphs to run. Default: the bundle's choice.")
]
ThreadsOption = Annotated[
    int | None, typer.Option("--threads", min=1, help="CPU threads. Default: what is available, up to 4.")
]
NoCacheOption = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")]
FormatOption = Annotated[OutputFormat, typer.Option("--format", help="A table, or JSON lines for programs.")]

_EXTRA_OF_MODULE = {
    **dict.fromkeys(("torch", "transformers", "onnx", "safetensors", "tqdm", "wordfreq"), "export"),
    "optimum": "optimum",
    "huggingface_hub": "hub",
}


def file_option(help: str, metavar: str = "FILE") -> Any:
    """An option for a file that typer does not check, so that an unreadable one is exit 3 and not exit 2."""
    return typer.Option(metavar=metavar, readable=False, help=help)


def tell(message: str) -> None:
    """Prints one line on standard error, with control characters escaped."""
    print(f"turnsight: {printable(message)}", file=sys.stderr)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Shows the time left if standard error is a terminal. It counts bytes, since files differ in size."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn(compact=True))
    bar = progress.Progress(
        label,
        *columns,
        "left",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", visible=False)
    with bar:
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=total > 0)


@contextmanager
def needs_extra() -> Iterator[None]:
    """Wrap the use of an extra's libraries, to name the extra when one of them is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in _EXTRA_OF_MODULE:
            raise
        extra = _EXTRA_OF_MODULE[module]
        raise TurnsightError(
            f"this needs {module}, from the extra `{extra}`: in a clone, run pip install '.[{extra}]'"
        ) from error
