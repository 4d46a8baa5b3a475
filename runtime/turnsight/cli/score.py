"""The commands `score`, `convert` and `cache`."""

import sys
from collections import Counter
from typing import Annotated

import typer

from turnsight.batch.cache import SCHEMA_VERSION, cache_info, clear_cache
from turnsight.batch.pipeline import list_files, score_files
from turnsight.batch.summary import count_line, messages
from turnsight.cli.common import (
    Exit,
    FormatOption,
    ModelOption,
    NoCacheOption,
    OutputFormat,
    PrecisionOption,
    ThreadsOption,
    tell,
)
from turnsight.output import json_line, printable, quick_json_line
from turnsight.readers import read_traces
from turnsight.scoring.model import load
from turnsight.scoring.results import FileStatus
from turnsight.scoring.table import table_footnote, table_header, table_lines
from turnsight.trace import trace_to_json


def score(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Transcripts, folders, or - for stdin.")
    ],
    last: Annotated[bool, typer.Option("--last", help="Only each transcript's final boundary.")] = False,
    text: Annotated[bool, typer.Option("--text", help="Add the request, the answer and the reply.")] = False,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Forecast, at each of the agent's turns, whether the person will correct it."""
    model = load(folder, precision=precision, threads=threads, lazy=True)
    if model.calibration_warning:
        tell(f"{model.name}: {model.calibration_warning}")
    statuses, boundaries = Counter[FileStatus](), 0
    files = list_files(paths)
    for result in score_files(model, files, last=last, text=text, cache=not no_cache, processes=True):
        if result.scores and output is OutputFormat.TABLE and not boundaries:
            print(table_header(model))
        for message in messages(result):
            tell(message)
        if output is OutputFormat.TABLE:
            lines = (line for row in result.scores for line in table_lines(row, model.base_rate))
        else:
            lines = (quick_json_line(row.to_json()) for row in result.scores)
        sys.stdout.writelines(f"{line}\n" for line in lines)  # one by one, as a file may have very many
        statuses[result.status] += 1
        boundaries += len(result.scores)
    if boundaries and output is OutputFormat.TABLE and model.base_rate is not None:
        print(f"\n{table_footnote(model)}")
    if len(files) != 1 or not (boundaries or messages(result)):  # one file's rows or messages say enough
        tell(count_line(statuses, boundaries))
    if statuses[FileStatus.UNREADABLE] or not boundaries:
        raise typer.Exit(Exit.BAD_INPUT)


def convert(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A transcript, or - for stdin.")],
) -> None:
    """Print a transcript as a canonical trace, in JSON lines."""
    has_turns = False
    for trace in read_traces(path, tell):
        for record in trace_to_json(trace):
            has_turns |= record["kind"] == "user_turn"
            print(json_line(record))
    if not has_turns:
        tell(f"{path}: it holds no person's turn")
        raise typer.Exit(Exit.BAD_INPUT)


cache = typer.Typer(help="The results that are kept between runs.", no_args_is_help=True)


@cache.command()
def info() -> None:
    """Show where the cache is, and how much it holds."""
    path, results, size = cache_info()
    print(f"path     {printable(str(path))}")
    print(f"schema   {SCHEMA_VERSION}\nresults  {results}\nsize     {size / 1e6:.1f} MB")


@cache.command()
def clear() -> None:
    """Delete the cache. Transcripts are not touched."""
    print(f"cleared {printable(str(clear_cache()))}")
