"""The commands `score` and `convert`."""

from typing import Annotated

import typer

from turnsight.batch.batch import score_files
from turnsight.batch.tally import Tally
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
from turnsight.output import json_line
from turnsight.readers import find_files, read_traces
from turnsight.scoring.model import load
from turnsight.scoring.table import HEADER, table_lines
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
    model = load(folder, precision=precision, threads=threads)
    tally = Tally(tell)
    files = find_files(paths, tally.fail)
    for found, result in score_files(model, files, last=last, text=text, cache=not no_cache):
        if result.scores and output is OutputFormat.TABLE and not tally.boundaries:
            print(HEADER)
        tally.add(result, expected=found.expected)
        for row in result.scores:
            lines = (
                table_lines(row, model.base_rate)
                if output is OutputFormat.TABLE
                else [json_line(row.to_json())]
            )
            print(*lines, sep="\n")
    if tally.files != 1 or tally.other_files:
        tell(str(tally))
    if tally.failed or not tally.boundaries:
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
