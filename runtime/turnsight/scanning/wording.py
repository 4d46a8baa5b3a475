"""The sentences and names that a scan's table and its page share."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, time
from math import isnan

from turnsight.evaluation.figures import MIN_GROUPS
from turnsight.evaluation.rates import Comparison, Rate, Trend
from turnsight.evaluation.report import FEW_CORRECTIONS, is_mostly_noise
from turnsight.masking import mask
from turnsight.output import printable
from turnsight.scanning.result import LATEST, ScanResult
from turnsight.scoring.results import FileStatus

UNKNOWN = "(unknown)"
KINDS = {
    "not_done": "it still fails, or a part is missing",
    "quality": "it is there, but poorly done",
    "drift": "misunderstood, or another approach",
    "ungrounded": "a false or unsupported statement",
    "damage": "it broke or lost something",
    "blind_action": "it acted without checking or asking",
    "rule_violation": "it broke an instruction or convention",
    "communication": "unclear, or no answer",
    "unrequested": "it did what was not asked for",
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


def moment(when: datetime) -> str:
    return f"{when:%Y-%m-%d}" if when.time() == time() else f"{when:%Y-%m-%d %H:%M}"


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


def rate(result: ScanResult) -> str:
    model = result.model
    if not model.config.reply:
        return printable(f"Not known: {model.name} cannot read replies. That takes a bundle with reply.onnx.")
    if not result.corrections:
        return "Not known: none of these turns has a reply yet."
    overall = result.corrections.overall
    replies = counted(overall.replies, "reply", "replies")
    return f"In about {percent(overall.rate)} of {replies} ({certainty(overall)})."


def certainty(measured: Rate) -> str:
    conversations = counted(measured.conversations, "conversation")
    if measured.labelled:
        conversations += f", corrected with {measured.labelled:,} labels"
    if isnan(measured.interval[0]):
        return f"{conversations}; an interval needs at least {MIN_GROUPS}"
    return f"{conversations}; 95% interval {span(measured.interval)}"


def comparison(compared: Comparison, date: datetime) -> tuple[str, str]:
    """The two rates, and what to make of their difference."""
    before, after = (
        f"{percent(side.rate)} of {counted(side.replies, 'reply', 'replies')}" if side.replies else "no reply"
        for side in (compared.before, compared.after)
    )
    rates = f"Before {moment(date)}: {before}. From then on: {after}."
    if compared.verdict is Trend.TOO_FEW:
        return rates, f"Too few to tell from noise: that takes {MIN_GROUPS} conversations on each side."
    change, low, high = (f"{100 * value:+.1f}" for value in (compared.difference, *compared.interval))
    meaning = (
        "within noise"
        if compared.verdict is Trend.NOISE
        else "more than noise, though your work may have changed too"
    )
    return rates, f"{change} points (95% interval {low} to {high}): {meaning}."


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


def base_rate(result: ScanResult) -> str:
    known = result.model.base_rate
    return f"base rate {'unknown' if known is None else f'{known:.2f}'}"


def unanswered(result: ScanResult) -> str:
    if result.unanswered:
        return f"The highest forecasts among your latest unanswered turns (up to {LATEST})."
    return f"No recent unanswered turn is above the {base_rate(result)}. That does not mean the work is good."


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
    left = result.file_counts[FileStatus.NOT_REACHED]
    return f"Stopped early: this leaves out {counted(left, 'file')}, the oldest." if left else None
