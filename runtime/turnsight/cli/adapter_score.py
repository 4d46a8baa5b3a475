"""The command `adapter score`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from turnsight.adapter import Thresholds, load_adapter
from turnsight.adapter.scorer import Outcome, score_chat, score_lines, score_states
from turnsight.cli.common import (
    Exit,
    FormatOption,
    ModelOption,
    OutputFormat,
    PrecisionOption,
    ThreadsOption,
    file_option,
    tell,
)
from turnsight.errors import InputError
from turnsight.output import json_line, printable

_ROW = "{:>7}  {:<12}  {:<6}  {}"


def score(
    prompt: Annotated[str | None, typer.Argument(metavar="[PROMPT]", help="What the user asks.")] = None,
    messages: Annotated[Path | None, file_option("A JSON list of chat messages; - for stdin.")] = None,
    file: Annotated[Path | None, file_option("JSON lines of prompts or message lists; - for stdin.")] = None,
    hidden: Annotated[Path | None, file_option("One hidden state, or a row for each.", "FILE.npy")] = None,
    logprobs: Annotated[
        str | None,
        typer.Option(metavar="N,N,...", help="The answer's token log-probabilities, if it exists."),
    ] = None,
    double_check_at: Annotated[
        float | None, typer.Option(metavar="P", help="Override the stored one.")
    ] = None,
    escalate_at: Annotated[float | None, typer.Option(metavar="P", help="Override the stored one.")] = None,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Give P(wrong) and an action: answer, double-check or escalate."""
    if sum(given is not None for given in (prompt, messages, file, hidden)) != 1:
        raise typer.BadParameter("give exactly one of PROMPT, --messages, --file and --hidden")
    if file and logprobs is not None:
        raise typer.BadParameter("with --file, each line holds its own `token_logprobs`")
    try:
        Thresholds().overridden(double_check_at, escalate_at)
    except InputError as error:
        raise typer.BadParameter(str(error)) from error
    answer = None if logprobs is None else _numbers(logprobs)
    adapter = load_adapter(
        folder, precision=precision, threads=threads, double_check_at=double_check_at, escalate_at=escalate_at
    )
    if adapter.spec.worth_using is False:
        tell("this adapter did no better than its model's own confidence on held-out questions")
    if hidden:
        _print(score_states(adapter, hidden, answer), output)
    elif file:
        _print(score_lines(adapter, file), output)
    elif messages:
        _print(score_chat(adapter, messages, answer), output)
    else:
        _print([({}, adapter.score(prompt or "", answer))], output)


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.strip("[] ").split(",")]
    except ValueError as error:
        raise typer.BadParameter("it takes numbers with commas between", param_hint="--logprobs") from error


def _print(outcomes: Iterable[Outcome], output: OutputFormat) -> None:
    failed = started = False
    for place, result in outcomes:
        where = ":".join(str(place[key]) for key in ("source", "line", "row") if key in place) or "prompt"
        if isinstance(result, InputError):
            tell(f"{where}: {result}")
            failed = True
        elif output is OutputFormat.JSONL:
            print(json_line(place | result.to_json()))
        else:
            if not started:
                if not result.calibrated:
                    tell("this adapter has no calibration: p_wrong ranks prompts, but is no error rate")
                print(_ROW.format("p_wrong", "action", "head", "input"))
                started = True
            print(printable(_ROW.format(f"{result.p_wrong:.3f}", result.action, result.head, where)))
    if failed:
        raise typer.Exit(Exit.BAD_INPUT)
