"""The command `rules`."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated

import typer

from turnsight.cli.common import (
    Exit,
    ModelOption,
    NoCacheOption,
    PrecisionOption,
    ThreadsOption,
    progress_bar,
    tell,
)
from turnsight.cli.scan import (
    AgentsOption,
    PathsArgument,
    ProjectsOption,
    SinceOption,
    UntilOption,
    print_counts,
)
from turnsight.output import json_line
from turnsight.scanning import rules as library
from turnsight.scanning.rules.report import markdown_lines, rule_lines
from turnsight.scanning.selection import SelectionError
from turnsight.scanning.wording import counted
from turnsight.scoring.model import load
from turnsight.scoring.results import FileStatus


class RulesFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSONL = "jsonl"


def rules(
    paths: PathsArgument = None,
    projects: ProjectsOption = None,
    agents: AgentsOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    top: Annotated[
        int, typer.Option("--top", metavar="N", min=1, help="How many rules to show.")
    ] = library.TOP,
    output: Annotated[
        RulesFormat, typer.Option("--format", help="A list to read, lines to paste, or JSON lines.")
    ] = RulesFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """List what you keep telling your agent, for your CLAUDE.md or AGENTS.md."""
    try:
        with progress_bar("reading your messages") as progress:
            result = library.rules(
                paths or None,
                model=load(folder, precision=precision, threads=threads),
                agents=agents or (),
                projects=projects or (),
                since=since,
                until=until,
                top=top,
                cache=not no_cache,
                processes=True,
                progress=progress,
            )
    except SelectionError as error:
        raise typer.BadParameter(str(error)) from None
    lines = {
        RulesFormat.TABLE: rule_lines(result.rules),
        RulesFormat.MARKDOWN: markdown_lines(result.rules),
        RulesFormat.JSONL: map(json_line, result.to_json()),
    }
    try:
        print("".join(f"{line}\n" for line in lines[output]), end="", flush=True)
    finally:
        print_counts(result.scan, verbose=False, discovered=not paths)
        for line in _notes(result, output):
            tell(line)
    if result.unread_turns or result.scan.file_counts[FileStatus.UNREADABLE] or not result.scan.turns:
        raise typer.Exit(Exit.BAD_INPUT)


def _notes(result: library.RulesResult, output: RulesFormat) -> Iterator[str]:
    yield from result.warnings
    if result.unread_turns:
        turns = counted(result.unread_turns, "turn")
        yield f"left out {turns} that could not be read a second time; save piped input to a file first"
    if result.total > len(result.rules):
        yield f"this shows {len(result.rules):,} of {result.total:,} rules; --top N shows more"
    elif not result.rules and len(result.scan.turns) > result.unread_turns:
        yield "found no message that clearly states a standing instruction"
    if result.rules and not any(rule.checked for rule in result.rules):
        yield "found no CLAUDE.md or AGENTS.md to compare the rules with"
    written = sum(not rule.missing_in for rule in result.rules)
    if written and output is RulesFormat.MARKDOWN:
        yield f"left out {counted(written, 'rule')} that your files seem to have; --format table shows where"
