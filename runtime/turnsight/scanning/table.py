"""A scan's result, for the terminal: the answers first, and the statistics only on request."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from textwrap import fill, indent

from turnsight.batch.quotes import Quotes, can_reread
from turnsight.evaluation.rates import Rate
from turnsight.evaluation.report import aligned
from turnsight.output import printable
from turnsight.scanning import wording
from turnsight.scanning.result import Corrections, ScanResult
from turnsight.scanning.turns import DatedTurn, Run, is_correction, reason_to_look
from turnsight.scoring.table import excerpt

_ROWS = 12
_PATHS_IN_A_HINT = 3
_REPLIES_OF_A_RUN = 3
_MIN_WIDTH, _MAX_WIDTH = 40, 120
_LABEL = re.compile(r" {4}[a-z]++ {2,}+|  \| | ++")
_NEVER_FOLDED = ("    where ", "    resume ", "  turnsight ")


def scan_lines(
    result: ScanResult, top: int, *, text: bool, verbose: bool = False, paths: Sequence[str] = ()
) -> Iterator[str]:
    """`paths` are those that the person gave, which `turnsight show` needs too."""
    lists = _Lists(result, top, text=text)
    if stopped := wording.stopped(result):
        yield f"{stopped}\n"
    if warning := result.model.calibration_warning:
        yield f"Warning: {warning}.\n"
    yield "How often do you correct your agent?"
    yield from (f"  {sentence}" for sentence in wording.summary(result))
    yield from lists.rules()
    if answers := wording.did_it_help(result, verbose=verbose):
        yield "\nDid a change help?"
    for verdict, grounds in answers:
        yield from (f"  {verdict}", f"    {grounds}")
    if result.corrections:
        yield from lists.runs()
    yield from lists.second_look()
    yield from lists.interjections()
    if verbose or not result.runs:
        yield from lists.clearest()
    if verbose:
        yield from _statistics(result, lists.projects)
    yield ""
    if any(can_reread(turn.score.source or "-") for turn in result.turns):
        yield "To read a turn in its context, give its id:"
        yield f"  {wording.show_command('ID', paths if len(paths) <= _PATHS_IN_A_HINT else ['PATH...'])}"
    yield "--html FILE writes a page with every turn." + " --verbose adds the statistics." * (not verbose)


def print_folded(lines: Iterable[str]) -> None:
    """Folds lines for a terminal. Tables keep their columns, and paths and commands stay whole."""
    text = "\n".join(lines)
    if sys.stdout.isatty():
        width = min(max(shutil.get_terminal_size().columns, _MIN_WIDTH), _MAX_WIDTH)
        text = "\n".join(_folded(line, width) for line in text.split("\n"))
    print(text, flush=True)


def _folded(line: str, width: int) -> str:
    lead = label[0] if (label := _LABEL.match(line)) else ""
    rest, is_quote = line[len(lead) :], "|" in lead
    if len(line) <= width or line.startswith(_NEVER_FOLDED) or ("  " in rest and not is_quote):
        return line
    hanging = lead if is_quote else " " * (len(lead) + 2 * (len(lead) == 2))
    return fill(rest, width, initial_indent=lead, subsequent_indent=hanging, break_on_hyphens=False)


class _Lists:
    """The first `top` entries of each list of turns."""

    def __init__(self, result: ScanResult, top: int, *, text: bool) -> None:
        self._result, self._top, self._text = result, top, text
        self.projects = wording.project_names(turn.score.repository for turn in result.turns)

    def rules(self) -> Iterator[str]:
        if not ((found := self._result.rules) and self._text):
            return
        from turnsight.scanning.rules import report

        yield "\nWhat do you keep telling your agent?"
        yield f"  {wording.rules(found)}"
        for rule in found.rules[: self._top]:
            yield "\n" + printable(f'  "{rule.text}"')
            yield from (printable(f"    {note}") for note in report.notes(rule, self.projects))

    def runs(self) -> Iterator[str]:
        runs = self._result.runs[: self._top]
        quotes = self._quotes(turn for run in runs for turn in run.turns[:_REPLIES_OF_A_RUN])
        yield "\nWhich sessions went wrong?"
        yield f"  {wording.runs(self._result)}"
        for run in runs:
            yield from self._run(run, quotes)

    def second_look(self) -> Iterator[str]:
        turns = self._result.unanswered[: self._top]
        quotes = self._quotes(turns)
        yield "\nWhich turns are worth a second look?"
        yield f"  {wording.unanswered(self._result)}"
        for turn in turns:
            yield self._heading(f"Forecast {turn.score.p_correction:.2f}", turn)
            yield f"    why       {reason_to_look(turn, self._result.corrected)}"
            yield from _said(quotes, turn, "request", "answer")
            yield _where(turn, turn.score.line)

    def interjections(self) -> Iterator[str]:
        listed = [
            said for said in self._result.interjections[: self._top] if is_correction(said.p_correction)
        ]
        quotes = self._quotes(said.turn for said in listed)
        if self._result.interjections:
            yield "\nWhat did you type while the agent worked?"
            yield f"  {wording.interjections(self._result)}"
        for turn, position, line, p_correction in listed:
            yield self._heading(f"Reading {p_correction:.2f}", turn)
            if (text := quotes.of(turn.score)) and self._text and position < len(text.interjections):
                yield f"    typed     {excerpt(text.interjections[position])}"
            yield _where(turn, line)

    def clearest(self) -> Iterator[str]:
        turns = self._result.corrected[: self._top]
        quotes = self._quotes(turns)
        if turns:
            yield "\nWhich were your clearest corrections?"
        for turn in turns:
            read = turn.score.reply and turn.score.reply.p_correction
            yield self._heading(f"Reading {read:.2f}, {wording.kind(turn.likeliest_kind)}", turn)
            yield from _said(quotes, turn, "request", "answer", "reply")
            yield from (f"    evidence  {wording.fact(fact)}" for fact in turn.score.evidence)
            yield _where(turn, turn.score.line)

    def _run(self, run: Run, quotes: Quotes) -> Iterator[str]:
        first = run.turns[0]
        yield self._heading(f"{len(run.turns)} corrections in a row", first)
        yield from _said(quotes, first, "request")
        for turn in run.turns[:_REPLIES_OF_A_RUN]:
            yield from _said(quotes, turn, "reply")
        yield _where(first, first.score.line)
        if run.resume:
            yield f"    resume    {run.resume}"

    def _heading(self, title: str, turn: DatedTurn) -> str:
        score = turn.score
        project = score.repository and self.projects[score.repository]
        about = (title, project, f"{turn.when:%Y-%m-%d %H:%M}", score.interrupted and "interrupted")
        return f"\n  {', '.join(str(part) for part in about if part)}, id {score.id[: wording.ID_DIGITS]}"

    def _quotes(self, turns: Iterable[DatedTurn]) -> Quotes:
        return Quotes(turn.score for turn in turns if self._text)


def _said(quotes: Quotes, turn: DatedTurn, *parts: str) -> Iterator[str]:
    for part in parts:
        if said := getattr(quotes.of(turn.score), part, None):
            yield f"    {part:<8}  {excerpt(said)}"


def _where(turn: DatedTurn, line: int | None) -> str:
    return f"    where     {wording.place(turn.score.source, line)}"


def _statistics(result: ScanResult, projects: Mapping[str | None, str]) -> Iterator[str]:
    yield "\nDoes the forecast work for you?"
    yield f"  {wording.forecast(result)}"
    if result.corrections:
        yield "\nWhere do the corrections fall?"
        yield f"  {wording.rate_in_figures(result.corrections.overall)}"
        yield from (indent(line, "  ") for line in _rates(result.corrections, projects))


def _rates(corrections: Corrections, projects: Mapping[str | None, str]) -> Iterator[str]:
    by = corrections.by
    sections = {
        "kind": [(wording.kind(kind), rate) for kind, rate in corrections.kinds.items()],
        "week of": [(str(week), rate) for week, rate in reversed(by["week"].items())],
        "repository": [(projects[key], rate) for key, rate in by["project"].items()],
        "agent": [(wording.name(key), rate) for key, rate in by["agent"].items()],
        "model": [(wording.name(key), rate) for key, rate in by["agent_model"].items()],
    }
    return aligned([row for heading, rates in sections.items() if rates for row in _section(heading, rates)])


def _section(heading: str, rates: list[tuple[str, Rate]]) -> Iterator[tuple[str, ...]]:
    yield "", "", "", ""
    yield heading, "replies", "corrected", "95% interval"
    for name, rate in rates[:_ROWS]:
        yield f"  {name}", f"{rate.replies:,}", wording.percent(rate.rate), wording.span(rate.interval)
    if rest := rates[_ROWS:]:
        yield f"  and {len(rest):,} more", "", "", ""
