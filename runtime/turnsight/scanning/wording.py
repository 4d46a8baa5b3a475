"""The sentences and names that a scan's table and its page share."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from math import isnan
from typing import TYPE_CHECKING, NamedTuple

from turnsight.evaluation.figures import MIN_GROUPS
from turnsight.evaluation.rates import Comparison, Rate, Trend
from turnsight.evaluation.report import FEW_CORRECTIONS, is_mostly_noise
from turnsight.masking import mask
from turnsight.output import printable
from turnsight.scanning.matching import MatchedComparison, Verdict
from turnsight.scanning.result import ScanResult
from turnsight.scanning.turns import is_correction
from turnsight.scoring.model import Model
from turnsight.scoring.results import FileStatus
from turnsight.trace.evidence import Fact

if TYPE_CHECKING:
    from turnsight.scanning.rules import FoundRules

UNKNOWN = "(unknown)"
ID_DIGITS = 10
KINDS = {
    "not_done": "it still fails, or a part is missing",
    "quality": "the work is there, but poorly done",
    "drift": "it misunderstood you, or took another approach",
    "ungrounded": "it said something false or unsupported",
    "damage": "it broke or lost something",
    "blind_action": "it acted without checking or asking",
    "rule_violation": "it broke an instruction or a convention",
    "communication": "it was unclear, or gave no answer",
    "unrequested": "it did what you had not asked for",
}
_PLURALS = {"repository": "repositories", "week": "weeks", "agent": "agents", "agent_model": "models"}
_VERDICT_RANKS = {
    Verdict.LOWER: 0,
    Verdict.HIGHER: 0,
    Verdict.NOISE: 1,
    Verdict.INSEPARABLE: 2,
    Verdict.TOO_FEW: 3,
}
_FILE_STATUSES = {
    FileStatus.SCORED: "scored",
    FileStatus.FILTERED_OUT: "filtered out",
    FileStatus.NAMED_TWICE: "named twice",
    FileStatus.SUBAGENT: "of subagents",
    FileStatus.NO_TURN: "with no turn",
    FileStatus.NOT_A_TRANSCRIPT: "not transcripts",
    FileStatus.UNREADABLE: "unreadable",
    FileStatus.NOT_REACHED: "not reached",
}
_NAME_CHARS = 40


def percent(share: float) -> str:
    return "-" if isnan(share) else f"{share:.1%}"


def span(interval: tuple[float, float]) -> str:
    return "-" if isnan(interval[0]) else f"{100 * interval[0]:.1f}-{interval[1]:.1%}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def moment(when: datetime) -> str:
    return day(when) if when.time() == time() else f"{day(when)} {when:%H:%M}"


def name(text: str | None) -> str:
    """A transcript chooses its project's and its model's names, so they get the care that its text does."""
    shown = printable(mask(text or UNKNOWN))
    return shown if len(shown) <= _NAME_CHARS else "..." + shown[3 - _NAME_CHARS :]


def project_names(projects: Iterable[str | None]) -> dict[str | None, str]:
    """Each project's last folder, with as many above it as tell it from the others."""
    left = {project: re.split(r"[/\\]", mask(project or "").rstrip("/\\")) for project in set(projects)}
    names, depth = {}, 0
    while left:
        depth += 1
        tails = {project: "/".join(parts[-depth:]) for project, parts in left.items()}
        sharing = Counter(tails.values())
        for project, tail in tails.items():
            if sharing[tail] == 1 or depth >= len(left[project]):
                names[project] = name(tail)
                del left[project]
    return names


def kind(code: str | None) -> str:
    return name(code or "other").replace("_", " ")


def fact(found: Fact) -> str:
    return found.description + (f" (line {found.line})" if found.line else "")


def place(source: str | None, line: int | None) -> str:
    return printable(f"{source}{'' if line is None else f':{line}'}")


def summary(result: ScanResult) -> list[str]:
    """The rate, its trend, and what else to know of it. The page's script words the first three alike."""
    model, corrections = result.model, result.corrections
    if not model.config.reply:
        return [
            printable(f"Not known: {model.name} cannot read replies. That takes a bundle with reply.onnx.")
        ]
    if not corrections:
        return ["Not known: none of these turns has a reply yet."]
    overall, typed = corrections.overall, corrections.without_commands
    sentences = [
        f"You correct your agent in about {overall.rate:.0%} of your replies.",
        _trend(corrections.trend, corrections.recent_since),
        _basis(overall),
    ]
    if 0 < typed.replies < overall.replies:
        commands = counted(overall.replies - typed.replies, "reply that is", "replies that are")
        sentences.append(f"Without the {commands} only a slash command, the rate is {typed.rate:.0%}.")
    if result.corrected and (commonest := next(iter(corrections.kinds), None)) in KINDS:
        sentences.append(f"Your most common complaint is that {KINDS[commonest]}.")
    return sentences


def _trend(trend: Comparison, since: date) -> str:
    if trend.verdict is Trend.TOO_FEW:
        return "There are too few conversations to show a trend."
    before, after = f"{trend.before.rate:.0%}", f"{trend.after.rate:.0%}"
    if trend.verdict is Trend.NOISE:
        return f"There is no clear trend: {after} since {day(since)}, and {before} before."
    direction = "fallen" if trend.verdict is Trend.LOWER else "risen"
    return f"That has {direction}: {after} since {day(since)}, and {before} before."


def _basis(overall: Rate) -> str:
    replies = counted(overall.replies, "reply", "replies")
    labels = f", corrected with {overall.labelled:,} labels" * bool(overall.labelled)
    basis = f"This is an estimate from {replies} in {counted(overall.conversations, 'conversation')}{labels}"
    low, high = overall.interval
    if isnan(low):
        return f"{basis}, which is too few to rely on."
    return f"{basis}; the true rate is likely between {low:.0%} and {high:.0%}."


def rate_in_figures(overall: Rate) -> str:
    interval = f"; 95% interval {span(overall.interval)}" * (not isnan(overall.interval[0]))
    return f"In all, {percent(overall.rate)} of {counted(overall.replies, 'reply', 'replies')}{interval}."


class Answer(NamedTuple):
    verdict: str
    grounds: str


def did_it_help(result: ScanResult, *, verbose: bool) -> list[Answer]:
    """The answer to `--compare`, and those for models and agents."""
    if not (corrections := result.corrections):
        return []
    answers = matched_answers(corrections.matched, every=verbose)
    if corrections.comparison and result.compare:
        answers.insert(0, comparison(corrections.comparison, result.compare))
    return answers


def matched_answers(pairs: Sequence[MatchedComparison], *, every: bool) -> list[Answer]:
    """Every clear difference. Of the rest, the best founded for models and for agents are usually enough."""
    ranked = sorted(pairs, key=lambda pair: (_VERDICT_RANKS[pair.verdict], -pair.replies))
    best = {pair.grouping: pair for pair in reversed(ranked)}
    return [
        matched(it) for it in ranked if every or not _VERDICT_RANKS[it.verdict] or it is best[it.grouping]
    ]


def comparison(compared: Comparison, when: datetime) -> Answer:
    before, after = (
        f"{side.rate:.0%} of {counted(side.replies, 'reply', 'replies')}" if side.replies else "no reply"
        for side in (compared.before, compared.after)
    )
    since, rates = f"since {moment(when)}", f"It is {after}, against {before} before."
    if compared.verdict is Trend.TOO_FEW:
        grounds = f"{rates} That takes {MIN_GROUPS} conversations on each side."
        return Answer(f"Too few to tell what has changed {since}.", grounds)
    points = _points(compared.interval)
    if compared.verdict is Trend.NOISE:
        return Answer(f"Nothing has clearly changed {since}.", f"{rates} That is within noise {points}.")
    return Answer(
        f"You correct your agent {_how_often(compared.difference)} {since}.",
        f"{rates} That is more than noise {points}, though your work may have changed too.",
    )


def matched(pair: MatchedComparison) -> Answer:
    ours, theirs = name(pair.name), name(pair.against)
    rates = f"The rates are {pair.rate:.0%} and {pair.against_rate:.0%}"
    if pair.verdict is Verdict.TOO_FEW:
        grounds = f"Each needs {MIN_GROUPS} conversations."
        return Answer(f"It is too early to compare {ours} with {theirs}.", grounds)
    if pair.verdict is Verdict.INSEPARABLE:
        where = " and ".join(_PLURALS[field] for field in pair.differs_in)
        return Answer(
            f"{ours} and {theirs} cannot be compared fairly.",
            f"{rates}, but you seldom used both in the same {where}."
            f" A difference cannot be separated from the {where}.",
        )
    verdict = f"You correct {ours} {_how_often(pair.difference)} than {theirs}."
    if pair.verdict is Verdict.NOISE:
        verdict = f"There is no clear difference between {ours} and {theirs}."
    also = "".join(
        f" This cannot be separated from their different {_PLURALS[it]}." for it in pair.differs_in
    )
    return Answer(verdict, f"{rates} within the same repositories and weeks {_points(pair.interval)}.{also}")


def _how_often(difference: float) -> str:
    return "less often" if difference < 0 else "more often"


def _points(interval: tuple[float, float]) -> str:
    low, high = (f"{100 * end:+.{0 if abs(end) >= 0.01 else 1}f}" for end in interval)
    return f"(a difference of {low} to {high} points)"


def rules(found: "FoundRules") -> str:
    if not found.rules:
        return "None of your messages clearly states a standing instruction."
    return (
        "These may be worth a line in your CLAUDE.md or AGENTS.md. The command `turnsight rules` says more."
    )


def show_command(turn_id: str, paths: Sequence[str]) -> str:
    arguments = [f"./{path}" if path.startswith("-") and path != "-" else path for path in paths]
    return printable(shlex.join(["turnsight", "show", turn_id, *arguments]))


def runs(result: ScanResult) -> str:
    if not result.runs:
        return "You never corrected your agent twice in a row."
    order = " The longest come first, and then the newest." * (len(result.runs) > 1)
    return f"Your history has {counted(len(result.runs), 'run')} of two or more corrections in a row.{order}"


def interjections(result: ScanResult) -> str:
    typed = f"You typed {counted(len(result.interjections), 'message')} in mid-turn"
    if not result.model.config.reply:
        return f"{typed}."
    corrections = sum(is_correction(said.p_correction) for said in result.interjections)
    read = "reads as a correction" if corrections == 1 else "read as corrections"
    return f"{typed}, and {corrections:,} {read}. They are not replies, so no rate includes them."


def forecast(result: ScanResult) -> str:
    if not result.corrections:
        return "Not known without readings of the replies. `turnsight eval --labels FILE` can tell."
    figures = result.corrections.forecast
    if is_mostly_noise(figures):
        return f"Too early to say: that takes {FEW_CORRECTIONS} clear corrections, and as many other replies."
    low, high = figures.auroc_interval
    interval = "" if isnan(low) else f" ({low:.2f}-{high:.2f})"
    doubt = "" if low > 0.5 else " So far, that does not beat chance."
    return (
        f"AUROC {figures.auroc:.2f}{interval}. By the readings, you corrected"
        f" {figures.precision_top_10:.0%} of its top tenth, against {figures.base_rate:.0%} of all.{doubt}"
    )


def base_rate(model: Model) -> str:
    if model.base_rate is None:
        return "the base rate is unknown"
    return f"the base rate in {model.calibrated_on} is {model.base_rate:.2f}"


def rates_beside_a_forecast(result: ScanResult) -> str:
    own = f"your own rate is {result.corrections.overall.rate:.2f}, and " if result.corrections else ""
    return own + base_rate(result.model)


def unanswered(result: ScanResult) -> str:
    if not result.unanswered:
        return "None of your latest unanswered turns stands out. That does not mean that the work is good."
    return (
        "You have not replied to these. A forecast is the chance that you would correct the turn;"
        f" {rates_beside_a_forecast(result)}."
    )


def counts(result: ScanResult) -> list[str]:
    files = (
        f"{result.file_counts[status]:,} {words}"
        for status, words in _FILE_STATUSES.items()
        if result.file_counts[status]
    )
    kept = len(result.turns)
    answered = sum(item.score.reply is not None for item in result.turns)
    turns = [f"{kept:,} counted ({answered:,} with a reply)", f"{result.repeated:,} repeated"]
    turns += [f"{result.filtered_out:,} filtered out"] * bool(result.filtered_out)
    return [
        f"{counted(len(result.files), 'file')} found: {', '.join(files)}",
        f"{counted(result.scored, 'turn')} scored: {', '.join(turns)}",
    ]


def stopped(result: ScanResult) -> str | None:
    if result.rules_stopped:
        return "Stopped early: this leaves out the rules."
    left = result.file_counts[FileStatus.NOT_REACHED]
    return f"Stopped early: this leaves out {counted(left, 'file')}, the oldest." if left else None
