"""The command `check`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from turnsight import checking
from turnsight.batch.pipeline import list_files
from turnsight.checking.reports import ReportFormat, escape_for_log
from turnsight.checking.result import Outcome
from turnsight.checking.settings import SettingsError
from turnsight.cli.common import Exit, ModelOption, PrecisionOption, ThreadsOption, tell
from turnsight.errors import InputError, first_line
from turnsight.files import read_text
from turnsight.trace.evidence import DESCRIPTIONS

_EXITS = {Outcome.BREACH: Exit.BREACH, Outcome.INCOMPLETE: Exit.BAD_INPUT, Outcome.NO_BREACH: Exit.DONE}
_FAIL_ON_HELP = f"Fail on this evidence; may be repeated. One of {', '.join(DESCRIPTIONS)}."


def check(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH...", help="Transcripts, folders, or - for stdin.")
    ] = None,
    entire: Annotated[
        str | None, typer.Option(metavar="RANGE", help="Also the Entire checkpoints of these commits.")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The prompt, which a headless run's output lacks.")
    ] = None,
    prompt_file: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="The same, from a file.")
    ] = None,
    fail_above: Annotated[
        float | None, typer.Option(metavar="P", help="Fail if a forecast is above this.")
    ] = None,
    fail_on: Annotated[list[str] | None, typer.Option(metavar="CODE", help=_FAIL_ON_HELP)] = None,
    fail_commits: Annotated[
        bool, typer.Option("--fail-commits", help="With --entire, also fail on the turns that made a commit.")
    ] = False,
    review_budget: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="The band worth a second look, such as 10%. Default: the top one."
        ),
    ] = None,
    model_hash: Annotated[
        str | None, typer.Option(metavar="HASH", help="Refuse a bundle with any other hash.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Settings, in place of the nearest ones."),
    ] = None,
    output: Annotated[ReportFormat, typer.Option("--format", help="What to print.")] = ReportFormat.TABLE,
    report: Annotated[
        list[str] | None, typer.Option(metavar="FORMAT=FILE", help="Also write this; may be repeated.")
    ] = None,
    text: Annotated[bool, typer.Option("--text", help="Add the turn's words, with keys masked.")] = False,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", hidden=True)] = False,  # it never uses one
) -> None:
    """Judge the final turn of each transcript, and the turns behind each commit, for CI.

    It only advises, unless --fail-above or --fail-on is set here, in turnsight.toml or in
    [tool.turnsight]. Exit codes: 0 no breach, 1 a breach, 2 wrong usage, 3 could not check everything.
    """
    try:
        reports = [_parse_report(request, paths or []) for request in report or ()]
        result = checking.check(
            paths or (),
            entire=entire,
            prompt=_read_prompt(prompt, prompt_file),
            fail_above=fail_above,
            fail_on=fail_on or None,
            fail_commits=fail_commits or None,
            review_budget=review_budget,
            config=config,
            text=text,
            model=folder,
            model_hash=model_hash,
            precision=precision,
            threads=threads,
        )
    except SettingsError as error:
        tell(escape_for_log(str(error)))
        raise typer.Exit(Exit.USAGE) from error
    if warning := result.policy.model.calibration_warning:
        tell(escape_for_log(f"{result.policy.model.name}: {warning}"))
    for note in result.notes:
        tell(escape_for_log(str(note)))
    _print(result.report(output))
    written = [_write(file, result.report(its_format)) for its_format, file in reports]
    raise typer.Exit(_EXITS[result.outcome] or (Exit.DONE if all(written) else Exit.BAD_INPUT))


def _read_prompt(prompt: str | None, file: Path | None) -> str | None:
    if not file:
        return prompt
    if prompt is not None:
        raise SettingsError("give --prompt or --prompt-file, not both")
    try:
        # A turn's id depends on its prompt, and it must not depend on the file's line endings.
        return read_text(file).replace("\r\n", "\n")
    except InputError as error:
        raise SettingsError(f"--prompt-file: {error}") from error


def _parse_report(request: str, paths: list[str]) -> tuple[ReportFormat, Path]:
    name, _, target = request.partition("=")
    if name not in list(ReportFormat) or not target:
        raise SettingsError(f"--report: must be FORMAT=FILE, with one of {', '.join(ReportFormat)}")
    transcripts = (file.source for file in list_files(paths) if file.expected)
    if os.path.realpath(target) in map(os.path.realpath, transcripts):
        raise SettingsError(f"--report: {target} is among the transcripts, and would be overwritten")
    return ReportFormat(name), Path(target)


def _print(report: str) -> None:
    try:
        print(report, end="", flush=True)
    except BrokenPipeError:  # `| head` has seen enough, but the exit code must still tell the outcome
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write(file: Path, report: str) -> bool:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(report, encoding="utf-8", newline="\n")
    except OSError as error:
        tell(escape_for_log(f"{file}: cannot be written: {first_line(error)}"))
        return False
    return True
