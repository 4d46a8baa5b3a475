"""The group `adapter`, and its commands that make and measure adapters."""

from pathlib import Path
from typing import Annotated

import typer

from turnsight.bundle.graph import thread_count
from turnsight.cli.adapter_score import score
from turnsight.cli.common import Exit, ThreadsOption, file_option, needs_extra, tell
from turnsight.errors import TurnsightError
from turnsight.output import printable

app = typer.Typer(
    help="How likely a local language model's answer is to be wrong. Hosted models cannot be read.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command()(score)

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
MAX_NEW_TOKENS = 256
BATCH_SIZE = 64


@app.command()
def train(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A Hugging Face causal model's name or folder.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the adapter.")],
    questions: QuestionsOption = None,
    system_prompt: SystemOption = SYSTEM_PROMPT,
    max_questions: MaxQuestionsOption = None,
    max_new_tokens: MaxNewTokensOption = MAX_NEW_TOKENS,
    batch_size: BatchSizeOption = BATCH_SIZE,
    seed: SeedOption = 0,
    work: WorkOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Have a model answer questions, then train and calibrate an adapter on which it got wrong."""
    with needs_extra():
        from turnsight_export.adapter.answers import Settings
        from turnsight_export.adapter.generated import generate_questions
        from turnsight_export.adapter.problems import read_questions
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
        )
        asked = read_questions(questions) if questions else generate_questions(seed)
        headline, *table = adapter_lines(train_adapter(model, asked, out, settings, tell))
    print(printable(f"{out}: {headline}"), *table, sep="\n")


@app.command()
def bench(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Hugging Face names or folders.")],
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
) -> None:
    """Measure each model's trap rate and its adapter's gain, and add it to a leaderboard."""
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
        )
        benchmark = Benchmark.prepare(questions, traps, settings, out)
        board, failed = None, False
        for model in models:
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


@app.command()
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


def _work_beside(out: Path) -> Path:
    return Path(f"{out.resolve()}.work")
