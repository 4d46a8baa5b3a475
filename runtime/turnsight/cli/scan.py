"""The command `scan`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from turnsight import scanning
from turnsight.batch.summary import grouped_messages, messages
from turnsight.cli.common import (
    Exit,
    FormatOption,
    ModelOption,
    NoCacheOption,
    OutputFormat,
    PrecisionOption,
    ThreadsOption,
    file_option,
    progress_bar,
    tell,
)
from turnsight.output import json_line
from turnsight.readers import WarningCode, homes
from turnsight.scanning.page import check_destination
from turnsight.scanning.result import ScanResult
from turnsight.scanning.selection import SelectionError
from turnsight.scanning.table import print_folded, scan_lines
from turnsight.scanning.wording import counts
from turnsight.scoring.model import load
from turnsight.scoring.results import FileStatus

_RULES_ON_THE_PAGE = 10

# `rules` selects its turns in the same way.
PathsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="PATH...", help="Transcripts or folders. Default: this machine's history."),
]
ProjectsOption = Annotated[
    list[str] | None,
    typer.Option("--project", metavar="NAME", help="Part of a repository's path, or a folder such as `.`."),
]
AgentsOption = Annotated[
    list[str] | None, typer.Option("--agent", metavar="NAME", help="Such as claude_code, codex or cline.")
]
SinceOption = Annotated[
    str | None, typer.Option("--since", metavar="DATE", help="Such as 2026-09-14, 30d or 4w.")
]
UntilOption = Annotated[str | None, typer.Option("--until", metavar="DATE", help="The last day to count.")]


def scan(
    paths: PathsArgument = None,
    projects: ProjectsOption = None,
    agents: AgentsOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    compare: Annotated[
        str | None, typer.Option("--compare", metavar="DATE", help="Set the time before against the rest.")
    ] = None,
    labels: Annotated[
        Path | None, file_option("Labels of a random sample, from `turnsight label`, to correct the rates.")
    ] = None,
    top: Annotated[int, typer.Option("--top", metavar="N", min=1, help="The length of each list.")] = 3,
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="FILE", readable=False, help="Also write one self-contained page."),
    ] = None,
    text: Annotated[
        bool | None,
        typer.Option(
            "--text/--no-text", help="Add the words to JSON rows too, or leave them out everywhere."
        ),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Add the statistics, and name every file with a fault.")
    ] = False,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Say how often you correct your agents, what went wrong, and whether a change helped."""
    if html:
        check_destination(html)  # a wrong path should fail before the scan, which may be long
    try:
        with progress_bar("scoring, newest first") as progress:
            result = scanning.scan(
                paths or None,
                model=load(folder, precision=precision, threads=threads, lazy=True),
                agents=agents or (),
                projects=projects or (),
                since=since,
                until=until,
                compare=compare,
                labels=labels,
                text=bool(text and output is OutputFormat.JSONL),
                rules=_rules_wanted(top, output, text, page=bool(html)),
                cache=not no_cache,
                processes=True,
                progress=progress,
                keep_partial=True,
            )
    except SelectionError as error:
        raise typer.BadParameter(str(error)) from None
    try:
        _print_result(result, output, html, top, paths or [], text=text, verbose=verbose)
    finally:
        print_counts(result, verbose=verbose, discovered=not paths)
    if result.file_counts[FileStatus.NOT_REACHED] or result.rules_stopped:
        tell("stopped" + "; what was finished is cached, so the next scan goes on from here" * (not no_cache))
        raise typer.Exit(Exit.INTERRUPTED)
    if result.file_counts[FileStatus.UNREADABLE] or not (result.turns or _found_unknown_store(result)):
        raise typer.Exit(Exit.BAD_INPUT)


def _found_unknown_store(result: ScanResult) -> bool:
    """An agent's new store is only a warning, even if it is all that this machine has."""
    codes = {warning.code for file in result.files for warning in file.coded_warnings}
    return WarningCode.UNKNOWN_STORE in codes and not result.scored


def _rules_wanted(top: int, output: OutputFormat, text: bool | None, *, page: bool) -> int:
    """A rule is in the person's own words, so rules are looked for only where words are shown."""
    if text is False:
        return 0
    if page:
        return max(top, _RULES_ON_THE_PAGE)
    return top if text or output is OutputFormat.TABLE else 0


def _print_result(
    result: ScanResult,
    output: OutputFormat,
    html: Path | None,
    top: int,
    paths: list[str],
    *,
    text: bool | None,
    verbose: bool,
) -> None:
    if html and result.turns:  # this comes first, so that the page is written even with `| head`
        result.write_html(html, text=text is not False)
    if output is OutputFormat.JSONL:
        document = (result if text else replace(result, rules=None)).to_json(top)
        for record in (document["summary"], *document["turns"]):
            print(json_line(record))
    elif result.turns:
        print_folded([*scan_lines(result, top, text=text is not False, verbose=verbose, paths=paths), ""])
    if html and result.turns:
        tell(f"wrote {html}" + "; it quotes your transcripts, and --no-text does not" * (text is not False))


def print_counts(result: ScanResult, *, verbose: bool, discovered: bool) -> None:
    if not result.files:
        places = f" in {', '.join(str(home.folder) for home in homes().values())}; name a file or folder"
        tell(f"found no transcript{places * discovered}")
        return
    every_message = (message for file in result.files for message in messages(file))
    for line in (*(every_message if verbose else grouped_messages(result.files)), *counts(result)):
        tell(line)
    for line in result.label_warnings:
        tell(line)
    if not result.turns and (result.filtered_out or result.file_counts[FileStatus.FILTERED_OUT]):
        tell("no turn passes the filters")
