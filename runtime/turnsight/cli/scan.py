"""The command `scan`."""

import shutil
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from turnsight.batch.notes import Notes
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
from turnsight.cli.progress import progress_bar
from turnsight.errors import InputError
from turnsight.output import json_line
from turnsight.readers import Found, discover, find_files, homes
from turnsight.scanning.answers import Answers
from turnsight.scanning.gathering import Fate, History
from turnsight.scanning.jsonl import scan_records
from turnsight.scanning.page import check_destination, turns_to_quote, write_page
from turnsight.scanning.selection import Selection, parse_moment, parse_project
from turnsight.scanning.table import folded, scan_lines
from turnsight.scanning.wording import counts
from turnsight.scanning.words import Words
from turnsight.scoring.model import load

_INTERRUPTED = 130  # as a shell reports Ctrl-C
_ERRORS_TO_NAME = 5
_NARROWEST = 40


def scan(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Transcripts or folders. Default: this machine's history."),
    ] = None,
    projects: Annotated[
        list[str] | None,
        typer.Option("--project", metavar="NAME", help="Part of a project's path, or a folder such as `.`."),
    ] = None,
    agents: Annotated[
        list[str] | None, typer.Option("--agent", metavar="NAME", help="Such as claude_code or codex.")
    ] = None,
    since: Annotated[
        str | None, typer.Option("--since", metavar="DATE", help="Such as 2026-09-14, 30d or 4w.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--until", metavar="DATE", help="The last day to count.")
    ] = None,
    compare: Annotated[
        str | None, typer.Option("--compare", metavar="DATE", help="Set the time before against the rest.")
    ] = None,
    top: Annotated[int, typer.Option("--top", metavar="N", min=1, help="How many turns to list.")] = 3,
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="FILE", readable=False, help="Also write one self-contained page."),
    ] = None,
    text: Annotated[
        bool | None,
        typer.Option(
            "--text/--no-text", help="The words of every turn, or of none. Default: of those listed."
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Name every file with a fault.")] = False,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Say how often you correct your agents, and which turns to read."""
    selection = Selection(
        agents=tuple(agent.lower().replace("-", "_") for agent in agents or ()),
        projects=tuple(map(parse_project, projects or ())),
        since=_moment(since, "--since"),
        until=_moment(until, "--until", end_of_day=True),
    )
    if selection.since and selection.until and selection.since >= selection.until:
        raise typer.BadParameter("it is before --since", param_hint="--until")
    divide = _moment(compare, "--compare")
    if html:
        check_destination(html)  # before the wait, not after it
    history, notes = History(), Notes()
    found = find_files(paths, history.fail) if paths else _discover(selection)
    model = load(folder, precision=precision, threads=threads)
    with progress_bar() as progress:
        warn = tell if verbose else notes.add
        history.gather(model, found, selection, cache=not no_cache, warn=warn, progress=progress)
    try:
        if history.turns or output is OutputFormat.JSONL:  # a program wants the counts even of nothing
            answers = Answers.of(model, history, selection, divide)
            _report(answers, output, html if history.turns else None, top, text)
    finally:
        _tell_counts(history, notes, verbose=verbose, discovered=not paths)
    if history.files[Fate.NOT_REACHED]:
        tell("stopped" + "; what was finished is cached, so the next scan goes on from here" * (not no_cache))
        raise typer.Exit(_INTERRUPTED)
    if history.errors or not history.turns:
        raise typer.Exit(Exit.BAD_INPUT)


def _moment(text: str | None, option: str, *, end_of_day: bool = False) -> datetime | None:
    try:
        return None if text is None else parse_moment(text, end_of_day=end_of_day)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def _discover(selection: Selection) -> Iterable[Found]:
    try:
        return discover(selection.agents or None)
    except InputError as error:
        raise typer.BadParameter(f"{error}; name its transcripts", param_hint="--agent") from None


def _report(answers: Answers, output: OutputFormat, html: Path | None, top: int, text: bool | None) -> None:
    is_table = output is OutputFormat.TABLE
    quoted = [*answers.unanswered[:top], *answers.corrected[:top]] if is_table else []
    if html:
        quoted += turns_to_quote(answers, top)
    if text and (html or not is_table):
        quoted = answers.history.turns
    words = Words() if text is False else Words(item.turn.score for item in quoted)
    if html:  # first, so that `| head` cannot cost the page
        write_page(html, answers, words)
    if is_table:
        table = "\n".join(scan_lines(answers, words, top))
        width = max(shutil.get_terminal_size().columns, _NARROWEST)
        print(folded(table, width) if sys.stdout.isatty() else table, end="\n\n", flush=True)
    else:
        for record in scan_records(answers, words if text else Words(), top):
            print(json_line(record))
    if html:
        tell(
            f"wrote {html}"
            + ("" if text is False else "; it quotes your transcripts, and --no-text does not")
        )


def _tell_counts(history: History, notes: Notes, *, verbose: bool, discovered: bool) -> None:
    if not history.files.total():
        places = f" in {', '.join(str(home.folder) for home in homes().values())}; name a file or folder"
        tell(f"found no transcript{places * discovered}")
        return
    named = history.errors if verbose else history.errors[:_ERRORS_TO_NAME]
    for line in (*notes.lines(), *named):
        tell(line)
    if len(named) < len(history.errors):
        tell(f"and {len(history.errors) - len(named):,} more unreadable; --verbose names them")
    for line in counts(history):
        tell(line)
    if not history.turns and (history.filtered_out or history.files[Fate.FILTERED]):
        tell("no turn passes the filters")
