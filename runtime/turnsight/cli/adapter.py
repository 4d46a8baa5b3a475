"""The group `adapter`, and its commands `ask` and `score`."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from turnsight.adapter import Adapter, AdapterAnswer, AdapterScore, Thresholds, load_adapter
from turnsight.adapter.files import Outcome, score_chat, score_lines, score_request, score_states
from turnsight.adapter.inputs import Request
from turnsight.adapter.scorer import MAX_NEW_TOKENS, TIMEOUT
from turnsight.cli.adapter_training import (
    MaxNewTokensOption,
    ServerOption,
    TimeoutOption,
    bench,
    problems,
    train,
)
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
from turnsight.errors import AdapterWarning, InputError
from turnsight.output import json_line, printable

app = typer.Typer(
    help="How likely a local language model's answer is to be wrong. Hosted models cannot be read.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

ServerModelOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which of Ollama's models to use, if it has several.")
]
ThresholdOption = Annotated[float | None, typer.Option(metavar="P", help="Override the stored threshold.")]
_ROW = "{:>7}  {:<12}  {:<6}  {}"


def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="What to ask the model.")],
    server: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="TURNSIGHT_SERVER", help="The llama-server or Ollama that answers."
        ),
    ] = None,
    server_model: ServerModelOption = None,
    timeout: TimeoutOption = TIMEOUT,
    max_new_tokens: MaxNewTokensOption = MAX_NEW_TOKENS,
    double_check_at: ThresholdOption = None,
    escalate_at: ThresholdOption = None,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
) -> None:
    """Give a served model's answer, with the probability that it is wrong."""
    if server is None:
        from turnsight.adapter.servers import START_COMMAND

        raise typer.BadParameter(
            f"run `{START_COMMAND}`, and give its URL: --server http://127.0.0.1:8080, or TURNSIGHT_SERVER"
        )
    adapter = _load(
        folder, double_check_at, escalate_at, server=server, server_model=server_model, timeout=timeout
    )
    result = adapter.ask(question, max_new_tokens)
    if result.cut_off:
        tell("the answer was cut off; raise --max-new-tokens, or the server's context size")
    for caveat in _caveats(result.score):
        tell(caveat)
    if output is OutputFormat.JSONL:
        print(json_line(result.to_json()))
    else:
        print(*map(printable, result.answer.strip().expandtabs().splitlines()), sep="\n")
        estimate = f"{result.score.p_wrong:.2f}" if result.score.has_estimate else "no estimate"
        print(f"\nP(wrong): {estimate} ({result.score.action})")


def score(
    prompt: Annotated[str | None, typer.Argument(metavar="[PROMPT]", help="What the user asks.")] = None,
    messages: Annotated[Path | None, file_option("A JSON list of chat messages; - for stdin.")] = None,
    file: Annotated[Path | None, file_option("JSON lines of prompts or message lists; - for stdin.")] = None,
    hidden: Annotated[Path | None, file_option("One hidden state, or a row for each.", "FILE.npy")] = None,
    logprobs: Annotated[
        str | None,
        typer.Option(metavar="N,N,...", help="The answer's token log-probabilities, if it exists."),
    ] = None,
    answer_text: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The answer itself, for the exported model to read.")
    ] = None,
    double_check_at: ThresholdOption = None,
    escalate_at: ThresholdOption = None,
    output: FormatOption = OutputFormat.TABLE,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    server: ServerOption = None,
    server_model: ServerModelOption = None,
    timeout: TimeoutOption = TIMEOUT,
    generate: Annotated[
        bool, typer.Option("--generate", help="Have the server answer, and score with its log-probabilities.")
    ] = False,
) -> None:
    """Give P(wrong) and an action: answer, double-check or escalate."""
    if sum(given is not None for given in (prompt, messages, file, hidden)) != 1:
        raise typer.BadParameter("give exactly one of PROMPT, --messages, --file and --hidden")
    if file and logprobs is not None:
        raise typer.BadParameter("with --file, each line holds its own `token_logprobs`")
    if answer_text is not None and (prompt is None or logprobs is None):
        raise typer.BadParameter("it needs PROMPT and --logprobs", param_hint="--answer-text")
    if generate and (server is None or hidden):
        raise typer.BadParameter("it needs --server and a prompt", param_hint="--generate")
    answer = None if logprobs is None else _numbers(logprobs)
    served = {"server": server, "server_model": server_model, "timeout": timeout}
    adapter = _load(folder, double_check_at, escalate_at, precision=precision, threads=threads, **served)
    if hidden:
        _print(score_states(adapter, hidden, answer), output)
    elif file:
        _print(score_lines(adapter, file, generate), output)
    elif messages:
        _print(score_chat(adapter, messages, answer, generate), output)
    else:
        _print(
            [({}, score_request(adapter, Request(prompt or "", None, answer, answer_text), generate))], output
        )


for command in (ask, score, train, bench, problems):
    app.command()(command)


def _load(
    folder: Path | None, double_check_at: float | None, escalate_at: float | None, **options: Any
) -> Adapter:
    try:
        Thresholds().overridden(double_check_at, escalate_at)
    except InputError as error:
        raise typer.BadParameter(str(error)) from error
    with warnings.catch_warnings(record=True, action="always", category=AdapterWarning) as caught:
        adapter = load_adapter(folder, double_check_at=double_check_at, escalate_at=escalate_at, **options)
    for warning in caught or []:
        tell(str(warning.message))
    if adapter.spec.worth_using is False:
        tell("this adapter did no better than its model's own confidence on held-out questions")
    return adapter


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.strip("[] ").split(",")]
    except ValueError as error:
        raise typer.BadParameter("it takes numbers with commas between", param_hint="--logprobs") from error


def _print(outcomes: Iterable[Outcome], output: OutputFormat) -> None:
    failed = started = False
    caveats: dict[str, None] = {}
    for place, result in outcomes:
        where = ":".join(str(place[key]) for key in ("source", "line", "row") if key in place) or "prompt"
        if isinstance(result, InputError):
            tell(f"{where}: {result}")
            failed = True
        elif output is OutputFormat.JSONL:
            print(json_line(place | result.to_json()))
        else:
            if not started:
                print(_ROW.format("p_wrong", "action", "head", "input"))
                started = True
            scored = result.score if isinstance(result, AdapterAnswer) else result
            estimate = (
                (f"{scored.p_wrong:.3f}", scored.action) if scored.has_estimate else ("-", "no estimate")
            )
            if scored.in_domain is False:
                where += " (off-topic)"
            if isinstance(result, AdapterAnswer) and result.cut_off:
                where += " (answer cut off)"
            print(printable(_ROW.format(*estimate, scored.head, where)))
            caveats |= dict.fromkeys(_caveats(scored))
    for caveat in caveats:
        tell(caveat)
    if failed:
        raise typer.Exit(Exit.BAD_INPUT)


def _caveats(result: AdapterScore) -> Iterator[str]:
    if not result.has_estimate:
        yield (
            "an off-topic prompt is unlike those that the adapter was trained on, so there is no estimate "
            "worth acting on; the answer's log-probabilities (--generate or --logprobs) would give one"
        )
    elif not result.calibrated:
        yield "this adapter has no calibration: p_wrong ranks prompts, but is no error rate"
    elif result.in_domain is False and result.head == "answer":
        yield (
            "an off-topic prompt is scored by its answer's log-probabilities alone; that means little "
            "unless it has one right answer, since free wording also counts as doubt"
        )
    if result.in_domain is None:
        yield "this adapter stores nothing about its topics, so it cannot tell whether a prompt is off-topic"
