"""The command `check`."""

import os
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from turnsight.checking.entire import score_range
from turnsight.checking.policy import Policy
from turnsight.checking.reports import CheckFormat, render
from turnsight.checking.reports.wording import inert
from turnsight.checking.settings import SettingsError, find_settings, read_settings
from turnsight.checking.transcripts import FinalScorer
from turnsight.checking.verdict import Outcome, Verdict
from turnsight.cli.common import Exit, ModelOption, PrecisionOption, ThreadsOption, tell
from turnsight.errors import first_line
from turnsight.readers import find_files
from turnsight.scoring.model import load
from turnsight.trace.evidence import DESCRIPTIONS
from turnsight.trace.text import well_formed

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
    output: Annotated[CheckFormat, typer.Option("--format", help="What to print.")] = CheckFormat.TABLE,
    report: Annotated[
        list[str] | None, typer.Option(metavar="FORMAT=FILE", help="Also write this; may be repeated.")
    ] = None,
    text: Annotated[bool, typer.Option("--text", help="Add the turn's words, with keys masked.")] = False,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", hidden=True)] = False,  # it never uses one
) -> None:
    """Judge the final turn of each transcript, for CI.

    It only advises, unless --fail-above or --fail-on is set here, in turnsight.toml or in
    [tool.turnsight]. Exit codes: 0 no breach, 1 a breach, 2 wrong usage, 3 could not check everything.
    """
    flags = {
        "fail-above": fail_above,
        "fail-on": fail_on or None,
        "review-budget": review_budget,
        "model": folder,
        "model-hash": model_hash,
        "precision": precision,
    }
    try:
        settings = read_settings(config) if config else find_settings()
        settings = settings.updated({key: value for key, value in flags.items() if value is not None}, "--")
        prompt = _prompt(prompt, prompt_file)
        reports = [_report(request, paths or []) for request in report or ()]
        policy = Policy.of(settings, load(settings.model, precision=settings.precision, threads=threads))
    except SettingsError as error:
        tell(inert(str(error)))
        raise typer.Exit(Exit.USAGE) from error

    scorer = FinalScorer(policy.model, prompt, text)
    from_git = () if entire is None else score_range(scorer, entire)
    verdict = Verdict.of(policy, chain(scorer.score_paths(paths or ()), from_git))
    for note in verdict.notes:
        tell(inert(str(note)))
    _print(render(verdict, output))
    written = [_write(file, render(verdict, its_format)) for its_format, file in reports]
    raise typer.Exit(_EXITS[verdict.outcome] or (Exit.DONE if all(written) else Exit.BAD_INPUT))


def _prompt(words: str | None, file: Path | None) -> str | None:
    if file:
        if words is not None:
            raise SettingsError("give --prompt or --prompt-file, not both")
        try:
            words = file.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise SettingsError(f"--prompt-file: {file}: {first_line(error)}") from error
        except UnicodeDecodeError as error:
            raise SettingsError(f"--prompt-file: {file}: it must be saved as UTF-8") from error
    if words is not None and not words.strip():
        raise SettingsError("the prompt is empty")
    return words and well_formed(words.strip())


def _report(request: str, paths: list[str]) -> tuple[CheckFormat, Path]:
    name, _, file = request.partition("=")
    if name not in list(CheckFormat) or not file:
        raise SettingsError(f"--report: must be FORMAT=FILE, with one of {', '.join(CheckFormat)}")
    transcripts = (found.source for found in find_files(paths, lambda _: None) if found.expected)
    if os.path.realpath(file) in map(os.path.realpath, transcripts):
        raise SettingsError(f"--report: {file} is among the transcripts, and would be overwritten")
    return CheckFormat(name), Path(file)


def _print(report: str) -> None:
    try:
        print(report, end="", flush=True)
    except BrokenPipeError:  # `| head` has seen enough, but the exit code must still be the verdict's
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _write(file: Path, report: str) -> bool:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(report, encoding="utf-8", newline="\n")
    except OSError as error:
        tell(inert(f"{file}: cannot be written: {first_line(error)}"))
        return False
    return True
