"""The command `show`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import typer

from turnsight.batch.repeats import reading, timestamp
from turnsight.cli.common import (
    FormatOption,
    ModelOption,
    NoCacheOption,
    OutputFormat,
    PrecisionOption,
    ThreadsOption,
)
from turnsight.output import json_line, printable
from turnsight.scanning import wording
from turnsight.scanning.resume import resume_command
from turnsight.scanning.selection import SelectionError
from turnsight.scanning.showing import ShownTurn, find_turn
from turnsight.scanning.table import print_folded
from turnsight.scanning.turns import is_correction
from turnsight.scoring.model import Model, load
from turnsight.scoring.results import ENDINGS, Score, Text
from turnsight.scoring.table import excerpt

_LAST_CALLS = 8


def show(
    name: Annotated[str, typer.Argument(metavar="ID", help="A turn's id, the start of one, or FILE:LINE.")],
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Where to look for the id. Default: this machine's history."),
    ] = None,
    context: Annotated[
        int, typer.Option("--context", metavar="N", min=0, help="How many turns to add before and after.")
    ] = 2,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Print one turn in its context, with keys masked."""
    model = load(folder, precision=precision, threads=threads)
    try:
        shown = find_turn(name, paths or None, model, context=context, cache=not no_cache)
    except SelectionError as error:
        raise typer.BadParameter(str(error)) from None
    if output is OutputFormat.JSONL:
        print(json_line(shown.to_json()))
    else:
        print_folded(_lines(shown, model))


def _lines(shown: ShownTurn, model: Model) -> Iterator[str]:
    score = shown.score
    ended = timestamp(score)
    about = (
        f"Turn {score.turn} of {shown.turns}",
        score.repository and wording.project_names([score.repository])[score.repository],
        wording.name(score.agent),
        score.agent_model and wording.name(score.agent_model),
        ended and f"{datetime.fromtimestamp(ended):%Y-%m-%d %H:%M}",
    )
    yield ", ".join(str(part) for part in about if part)
    if shown.before:
        yield "\nEarlier:"
    for other in shown.before:
        yield from _briefly(other, "request", "answer")
    yield from _exchange(shown)
    if shown.after:
        yield "\nLater:"
    for other in shown.after:
        yield from _briefly(other, "answer", "reply")
    yield ""
    yield f"    forecast  {score.p_correction:.2f}; {wording.base_rate(model)}"
    if score.ending:
        yield f"    ending    the agent {ENDINGS.get(score.ending, wording.name(score.ending))}"
    for fact in score.evidence:
        yield f"    evidence  {wording.fact(fact)}"
    yield f"    id        {score.id}"
    yield f"    where     {wording.place(score.source, score.line)}"
    if command := resume_command(score):
        yield f"    resume    {command}"


def _exchange(shown: ShownTurn) -> Iterator[str]:
    score, text = shown.score, shown.score.text or Text("", None, None)
    yield from _quoted("You asked", text.request)
    if shown.calls:
        last = f", of which the last {_LAST_CALLS} were" * (len(shown.calls) > _LAST_CALLS)
        yield f"\nThe agent made {wording.counted(len(shown.calls), 'tool call')}{last}:"
        yield from (f"  | {excerpt(call)}" for call in shown.calls[-_LAST_CALLS:])
    for read, said in zip(score.interjections, text.interjections, strict=False):
        yield from _quoted(f"While it worked, you typed{_verdict(read.p_correction)}", said)
    yield from _quoted("The agent said", text.answer)
    if score.interrupted:
        yield "\nYou interrupted it."
    if score.reply:
        yield from _quoted(f"You replied{_verdict(reading(score))}", text.reply)
    else:
        yield "\nYou have not replied."


def _verdict(p_correction: float | None) -> str:
    if p_correction is None:
        return ""
    return f" (reading {p_correction:.2f}, {'a' if is_correction(p_correction) else 'not a'} correction)"


def _quoted(heading: str, text: str | None) -> Iterator[str]:
    """The bar keeps a transcript's lines from passing for ours."""
    yield f"\n{heading}:"
    for line in (text or "").strip().expandtabs(4).splitlines() or ["(nothing)"]:
        yield f"  | {printable(line)}".rstrip()


def _briefly(score: Score, *parts: str) -> Iterator[str]:
    for part in parts:
        if said := getattr(score.text, part, None):
            yield f"    {'agent' if part == 'answer' else 'you':<8}  {excerpt(said)}"
