"""Scores as a table for people."""

from collections.abc import Iterator

from turnsight.masking import mask
from turnsight.output import printable
from turnsight.scoring.model import Model
from turnsight.scoring.results import ENDINGS, Score

_ROW = "{:>4}  {:>8}  {:>9}  {:<14}  {:>7}  {}{}"
_EXCERPT_CHARS = 100
_ENDING_WIDTH = max(map(len, ENDINGS.values())) + 2


def table_header(model: Model) -> str:
    ending = "the agent".ljust(_ENDING_WIDTH) if model.config.language else ""
    return _ROW.format("turn", "forecast", "base rate", "likeliest kind", "reading", ending, "where")


def table_footnote(model: Model) -> str:
    return f"The base rate is that of {model.calibrated_on}. `turnsight scan` estimates your own."


def table_lines(score: Score, base_rate: float | None) -> Iterator[str]:
    """A score's row, a line for each fact and interjection, and a line for each part of its text."""
    where = score.source if score.line is None else f"{score.source}:{score.line}"
    note = " (interrupted)" * score.interrupted + " (prompt missing)" * score.prompt_missing
    base = "unknown" if base_rate is None else f"{base_rate:.2f}"
    kind = score.likeliest_kind or "-"
    read = score.reply.p_correction if score.reply else None
    reading = "-" if read is None else f"{read:.2f}"
    ending = ENDINGS.get(score.ending, score.ending).ljust(_ENDING_WIDTH) if score.ending else ""
    yield printable(
        _ROW.format(score.turn, f"{score.p_correction:.2f}", base, kind, reading, ending, f"{where}{note}")
    )
    for fact in score.evidence:
        line = "" if fact.line is None else f" (line {fact.line})"
        yield f"{'':6}{'evidence':<8}  {fact.description}{line}"
    quotes = score.text.interjections if score.text else ()
    for index, said in enumerate(score.interjections):
        reading = "no reading" if said.p_correction is None else f"reading {said.p_correction:.2f}"
        line = "" if said.line is None else f" (line {said.line})"
        quote = f": {excerpt(quotes[index])}" if quotes else ""
        yield f"{'':6}{'mid-turn':<8}  {reading}{line}{quote}"
    if score.text:
        for label in ("request", "answer", "reply"):
            if words := getattr(score.text, label):
                yield f"{'':6}{label:<8}  {excerpt(words)}"


def excerpt(text: str) -> str:
    line = " ".join(mask(text).split())
    return printable(line if len(line) <= _EXCERPT_CHARS else line[: _EXCERPT_CHARS - 3] + "...")
