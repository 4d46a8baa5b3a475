"""The commands that make and measure adapters: `adapter train`, `bench` and `problems`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from turnsight.adapter.scorer import MAX_NEW_TOKENS, TIMEOUT
from turnsight.bundle.graph import thread_count
from turnsight.cli.common import Exit, ThreadsOption, file_option, needs_extra, tell
from turnsight.errors import TurnsightError
from turnsight.output import printable

ServerOption = Annotated[
    str | None,
    typer.Option("--server", metavar="URL", help="The llama-server or Ollama that runs the model."),
]
TimeoutOption = Annotated[
    float, typer.Option(metavar="SECONDS", help="How long to wait for each of its replies.")
]
QuestionsOption = Annotated[
    Path | None, file_option("JSON lines with `question` and `answers`. Default: generated ones.")
]
SystemOption = Annotated[
    str, typer.Option("--system", help="The system prompt to answer under; '' for none.")
]
MaxQuestionsOption = Annotated[int | None, typer.Option(min=1, help="Use a random sample of the questions.")]
MaxNewTokensOption = Annotated[int, typer.Option(min=1, help="The longest that an answer may get.")]
BatchSizeOption = Annotated[int, typer.Option(min=1, help="Answers generated at once.")]
SeedOption = Annotated[
    int, typer.Option(min=0, help="For samples, the split, the weights and the intervals.")
]
WorkOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Keeps progress, so that a run resumes. Default: OUT.work.")
]
SYSTEM_PROMPT = "Answer in one short sentence."
BATCH_SIZE = 64
MODEL_HELP = "A Hugging Face causal model's name or folder. With --server, the served model's name."


def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the adapter.")],
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help=MODEL_HELP)] = None,
    questions: QuestionsOption = None,
    system_prompt: SystemOption = SYSTEM_PROMPT,
    max_questions: MaxQuestionsOption = None,
    max_new_tokens: MaxNewTokensOption = MAX_NEW_TOKENS,
    batch_size: BatchSizeOption = BATCH_SIZE,
    seed: SeedOption = 0,
    work: WorkOption = None,
    threads: ThreadsOption = None,
    server: ServerOption = None,
    timeout: TimeoutOption = TIMEOUT,
) -> None:
    """Have a model answer questions, then train and calibrate an adapter on which it got wrong."""
    _require_model([model] if model else [], server)
    with needs_extra():
        from turnsight_export.adapter.answers import Settings
        from turnsight_export.adapter.report import adapter_lines
        from turnsight_export.adapter.train import train_adapter

        settings = Settings(
            work or _work_beside(out),
            system_prompt,
            max_new_tokens,
            batch_size,
            seed,
            max_questions,
            threads=thread_count(threads),
            server=server,
            timeout=timeout,
        )
        headline, *table = adapter_lines(train_adapter(model, questions, out, settings, tell))
    print(printable(f"{out}: {headline}"), *table, sep="\n")
    base = "" if server else f" --base {shlex.quote(str(model))}"
    tell(
        f"to score with it, make a bundle: turnsight export --adapter {shlex.quote(str(out))}{base} --out DIR"
    )


def bench(
    models: Annotated[list[str] | None, typer.Argument(metavar="[MODEL...]", help=MODEL_HELP)] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The leaderboard to start or join.")] = Path(
        "leaderboard"
    ),
    questions: QuestionsOption = None,
    traps: Annotated[
        Path | None, file_option("JSON lines of trap problems. Default: generated ones.")
    ] = None,
    system_prompt: SystemOption = SYSTEM_PROMPT,
    max_questions: MaxQuestionsOption = None,
    max_traps: Annotated[int | None, typer.Option(min=1, help="Use a random sample of the traps.")] = None,
    max_new_tokens: MaxNewTokensOption = MAX_NEW_TOKENS,
    batch_size: BatchSizeOption = BATCH_SIZE,
    seed: SeedOption = 0,
    work: WorkOption = None,
    threads: ThreadsOption = None,
    server: ServerOption = None,
    timeout: TimeoutOption = TIMEOUT,
) -> None:
    """Measure each model's trap rate and its adapter's gain, and add it to a leaderboard."""
    _require_model(models or [], server)
    with needs_extra():
        from turnsight_export.adapter.answers import Settings
        from turnsight_export.adapter.leaderboard import PAGE
        from turnsight_export.adapter.report import leaderboard_lines
        from turnsight_export.adapter.train import Benchmark

        settings = Settings(
            work or _work_beside(out),
            system_prompt,
            max_new_tokens,
            batch_size,
            seed,
            max_questions,
            max_traps,
            thread_count(threads),
            server,
            timeout,
        )
        benchmark = Benchmark.prepare(questions, traps, settings, out)
        board, failed = None, False
        for model in models or (None,):
            try:
                board = benchmark.enter(model, tell)
            except TurnsightError as error:
                tell(str(error))
                failed = True
    if board:
        print(*map(printable, leaderboard_lines(board)), sep="\n")
        tell(f"the leaderboard is at {out / PAGE}")
    if failed:
        raise typer.Exit(Exit.BAD_INPUT)


def problems(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets questions.jsonl and traps.jsonl.")],
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other numbers.")] = 0,
) -> None:
    """Write out the generated problems that `train` and `bench` use when given no files."""
    from turnsight_export.adapter.generated import generate_questions, generate_traps
    from turnsight_export.adapter.problems import write_problems

    write_problems(out / "questions.jsonl", generate_questions(seed))
    write_problems(out / "traps.jsonl", generate_traps(seed))
    print(printable(str(out)))


def _require_model(models: list[str], server: str | None) -> None:
    if not models and server is None:
        raise typer.BadParameter("give a MODEL, or --server")


def _work_beside(out: Path) -> Path:
    return Path(f"{out.resolve()}.work")
