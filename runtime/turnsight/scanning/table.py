"""A scan's result, for the terminal."""

import re
from collections.abc import Iterator, Mapping
from textwrap import fill, indent

from turnsight.batch.quotes import Quotes
from turnsight.evaluation.rates import Rate
from turnsight.evaluation.report import aligned
from turnsight.output import printable
from turnsight.scanning import wording
from turnsight.scanning.result import Corrections, DatedTurn, ScanResult
from turnsight.scoring.table import excerpt

_ROWS = 6
_KINDS = 3
_LABEL = re.compile(" {4}(?:request|answer|reply|evidence) ++| ++")


def scan_lines(result: ScanResult, top: int, *, text: bool) -> Iterator[str]:
    listed = (*result.unanswered[:top], *result.corrected[:top]) if text else ()
    quotes = Quotes(item.score for item in listed)
    projects = wording.project_names(item.score.repository for item in result.turns)
    if stopped := wording.stopped(result):
        yield f"{stopped}\n"
    if warning := result.model.calibration_warning:
        yield f"Warning: {warning}.\n"
    yield "How often do you correct your agent?"
    yield f"  {wording.rate(result)}"
    if corrections := result.corrections:
        yield from (indent(line, "  ") for line in _rates(result, corrections, projects))
    yield "\nWhich turns are worth a second look?"
    yield f"  {wording.unanswered(result)}"
    for item in result.unanswered[:top]:
        yield from _turn(item, result, quotes, projects)
    if result.corrected:
        yield "\nWhich were your clearest corrections?"
    for item in result.corrected[:top]:
        yield from _turn(item, result, quotes, projects)
    yield "\nDoes the forecast work for you?"
    yield f"  {wording.forecast(result)}"


def folded(text: str, width: int) -> str:
    """For a narrow terminal. Tables keep their columns, and a path stays whole, so that it can be clicked."""
    return "\n".join(_folded(line, width) for line in text.split("\n"))


def _folded(line: str, width: int) -> str:
    label = _LABEL.match(line)
    rest = line[label.end() :] if label else line
    if len(line) <= width or line.startswith("    where ") or "  " in rest:
        return line
    lead = label[0] if label else ""
    return fill(rest, width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False)


def _rates(result: ScanResult, corrections: Corrections, projects: Mapping[str | None, str]) -> Iterator[str]:
    if corrections.comparison and result.compare:
        yield from wording.comparison(corrections.comparison, result.compare)
    rows: list[tuple[str, ...]] = []
    if kinds := list(corrections.kinds.items()):
        rows += _section("kind", [(wording.name(kind), rate) for kind, rate in kinds], _KINDS)
    rows += _section(
        "week of", [(str(week), rate) for week, rate in reversed(corrections.by["week"].items())]
    )
    rows += _section("project", [(projects[key], rate) for key, rate in corrections.by["project"].items()])
    for heading, grouping in (("agent", "agent"), ("model", "agent_model")):
        rows += _section(
            heading, [(wording.name(key), rate) for key, rate in corrections.by[grouping].items()]
        )
    yield from aligned(rows)
    yield "\nEvery row is in --html FILE, and in --format jsonl."


def _section(heading: str, rates: list[tuple[str, Rate]], most: int = _ROWS) -> Iterator[tuple[str, ...]]:
    yield "", "", "", ""
    yield heading, "replies", "corrected", "95% interval"
    for name, rate in rates[:most]:
        yield f"  {name}", f"{rate.replies:,}", wording.percent(rate.rate), wording.span(rate.interval)
    if rest := rates[most:]:
        yield f"  and {len(rest):,} more", "", "", ""


def _turn(
    item: DatedTurn, result: ScanResult, quotes: Quotes, projects: Mapping[str | None, str]
) -> Iterator[str]:
    score, reply = item.score, item.score.reply
    figures = f"forecast {score.p_correction:.2f} ({wording.base_rate(result)})"
    if reply and reply.p_correction is not None:
        figures = f"reading {reply.p_correction:.2f}, {figures}"
    kind = item.likeliest_kind
    about = [figures, kind and f"likely {kind}", projects[score.repository], f"{item.when:%Y-%m-%d %H:%M}"]
    yield ""
    yield printable(f"  {', '.join(filter(None, about))}{' (interrupted)' * score.interrupted}")
    if text := quotes.of(score):
        for label, said in (("request", text.request), ("answer", text.answer), ("reply", text.reply)):
            if said:
                yield f"    {label:<8}  {excerpt(said)}"
    for fact in score.evidence:
        yield f"    evidence  {fact.description}{'' if fact.line is None else f' (line {fact.line})'}"
    yield printable(f"    where     {score.source}{'' if score.line is None else f':{score.line}'}")
