"""The sentences that the reports for people share. A report escapes them in its own way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnsight.checking.commits import CommitFinding
from turnsight.checking.policy import FORECAST_RULE, Finding, Policy, Status
from turnsight.checking.result import CheckResult, Level, Outcome
from turnsight.scoring.results import ENDINGS
from turnsight.scoring.table import excerpt

CAVEAT = (
    "The forecast is a modest signal of whether a person would correct the agent, not a review of the code. "
    "Most corrections go unflagged, and accuracy on unattended runs is unmeasured."
)
STATUSES = {
    Status.BREACH: "breach",
    Status.SECOND_LOOK: "worth a second look",
    Status.WAIVED: "waived",
    Status.NOT_FLAGGED: "not flagged",
    None: "not judged",
}
FLAGGED = (Status.BREACH, Status.SECOND_LOOK)
_OUTCOMES = {Outcome.BREACH: "breach", Outcome.INCOMPLETE: "incomplete", Outcome.NO_BREACH: "no breach"}
_MAX_FILES = 6
_SHORT_HASH = 7


class Detail(NamedTuple):
    """One fact about a finding."""

    label: str
    words: str = ""
    """Our own words."""
    quoted: Sequence[str] = ()
    """What other people wrote, such as paths. It comes before `words`, and must never become markup."""

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"

    @property
    def text(self) -> str:
        return " ".join(filter(None, (", ".join(self.quoted), self.words)))


def headline(result: CheckResult) -> str:
    judged = len(result.findings)
    counts = [f"{judged:,} judged"]
    for status in (*FLAGGED, Status.WAIVED):
        if count := result.count(status):
            counts.append(_counted(count, status) + (f" ({count / judged:.1%})" if judged > 1 else ""))
    rest = {
        "not finished": sum(finding.mid_turn for finding in result.findings),
        "could not be checked": sum(note.level is Level.ERROR and bool(note.source) for note in result.notes),
        "read in part": result.count(Level.WARNING),
        "skipped": result.count(Level.SKIPPED),
        "not transcripts": result.other_files,
    }
    counts += (f"{count:,} {what}" for what, count in rest.items() if count)
    if not result.commits:
        return f"{_OUTCOMES[result.outcome]}: {', '.join(counts)}"
    statuses = Counter(commit.status for commit in result.commits)
    commits = [_plural(len(result.commits), "commit")]
    commits += (_counted(statuses[each], each) for each in (*FLAGGED, Status.WAIVED, None) if statuses[each])
    return f"{_OUTCOMES[result.outcome]}: {', '.join(commits)}; final turns: {', '.join(counts)}"


def warning(policy: Policy) -> str | None:
    model = policy.model
    return (
        model.calibration_warning
        and f"Do not rely on these probabilities, because {model.calibration_warning}."
    )


def conditions(policy: Policy) -> Iterator[tuple[str, str]]:
    """What the result depends on besides the transcripts, as labels and values."""
    model, settings, band = policy.model, policy.settings, policy.band
    yield "model", f"{model.name}, {model.precision}"
    yield "hash", model.fingerprint + (" (pinned)" if settings.model_hash else "")
    slope, offset = model.config.heads.correction
    yield "calibration", f"Platt a={slope:.4f} b={offset:.4f}, {whose_base_rate(policy)}"
    rules = [] if settings.fail_above is None else [f"a forecast above {settings.fail_above}"]
    fails_on = ", ".join([*rules, *settings.fail_on])
    yield (
        "fails on",
        fails_on + ", in commits too" * settings.fail_commits if fails_on else "nothing (advisory)",
    )
    if band:
        share = f"the top {band.top:.0%} in {model.calibrated_on}"
        if isinstance(band.precision, int | float):
            share += f", of which {band.precision:.0%} were corrected"
        yield "threshold", f"worth a second look from {band.threshold:.3f}: {share}"
    else:
        yield "threshold", "none for a second look, since this bundle has no bands"
    if settings.file:
        yield "settings", str(settings.file)


def base_rate(policy: Policy) -> str:
    return "unknown" if policy.model.base_rate is None else f"{policy.model.base_rate:.3f}"


def whose_base_rate(policy: Policy) -> str:
    whose = "" if policy.model.base_rate is None else f" in {policy.model.calibrated_on}"
    return f"base rate {base_rate(policy)}{whose}"


def forecast(finding: Finding) -> str:
    """The model has learned only from finished turns, so its number says nothing in mid-turn."""
    return "none" if finding.mid_turn else f"{finding.score.p_correction:.3f}"


def place(finding: Finding) -> str:
    score = finding.score
    return f"{score.source}" if score.line is None else f"{score.source}:{score.line}"


def sentence(finding: Finding, policy: Policy) -> str:
    return f"{STATUSES[finding.status]}: forecast {forecast(finding)}, {whose_base_rate(policy)}"


def details(finding: Finding, policy: Policy) -> Iterator[Detail]:
    """Why a conversation's final turn has its status, and what the conversation edited."""
    yield from _reasons(finding, policy)
    if finding.mid_turn or finding.score.ending:
        yield Detail("ending", f"the agent {ending(finding)}")
    for label, names in (("edited", finding.files), ("earlier", finding.earlier_files)):
        if names:
            yield _files(label, names)
    yield from quotations(finding)


def ending(finding: Finding) -> str:
    """Words that follow "the agent". Only some bundles tell the kinds of ending apart."""
    score = finding.score
    if finding.mid_turn:
        return "had not finished its turn at the last checkpoint"
    if score.interrupted:
        return "was interrupted"
    if score.ending:
        return ENDINGS.get(score.ending, score.ending)
    if finding.asks:
        return "ends with a question"
    return "says it is done" if finding.says_done else "ends its turn"


def quotations(finding: Finding) -> Iterator[Detail]:
    if finding.waiver:
        yield Detail("waiver", quoted=[excerpt(finding.waiver)])
    if text := finding.score.text:
        for label, words in (("request", text.request), ("answer", text.answer), ("reply", text.reply)):
            if words and words.strip():
                yield Detail(label, quoted=[excerpt(words)])


def short_hash(commit: CommitFinding) -> str:
    return commit.hash[:_SHORT_HASH]


def why_not_judged(commit: CommitFinding) -> str:
    return "no turn could be read from its checkpoint" if commit.checkpoints else "it has no checkpoint"


def commit_files(commit: CommitFinding) -> Detail:
    if commit.files:
        return _files("edited", commit.files)
    return Detail("edited", "none that the transcript shows; judged by the turns since the last commit")


def commit_turns(commit: CommitFinding) -> str:
    corrected = "" if commit.corrections is None else f", {_plural(commit.corrections, 'correction')}"
    return _plural(len(commit.turns), "turn") + corrected


def commit_reasons(commit: CommitFinding, policy: Policy) -> Iterator[Detail]:
    """Each reason once, even if several turns have it."""
    turns = sorted(commit.turns, key=lambda turn: turn is not commit.lead)
    return iter(dict.fromkeys(reason for turn in turns for reason in _reasons(turn, policy, lines=False)))


def commit_details(commit: CommitFinding, policy: Policy) -> Iterator[Detail]:
    if not (lead := commit.lead):
        yield Detail("note", why_not_judged(commit))
        return
    yield commit_files(commit)
    yield Detail("made in", commit_turns(commit))
    yield Detail("ending", f"the agent {ending(lead)}")
    yield from commit_reasons(commit, policy)
    yield Detail("turn", quoted=[place(lead)])
    yield from quotations(lead)


def _reasons(finding: Finding, policy: Policy, *, lines: bool = True) -> Iterator[Detail]:
    if FORECAST_RULE in finding.rules:
        yield Detail("rule", f"the forecast is above {policy.settings.fail_above}")
    for fact in finding.score.evidence:
        words = fact.description + (f" (line {fact.line})" if lines and fact.line is not None else "")
        yield (
            Detail("rule", f"{fact.code}: {words}")
            if fact.code in finding.rules
            else Detail("evidence", words)
        )
    if finding.score.prompt_missing:
        yield Detail("note", "forecast without this turn's prompt, which the transcript lacks")


def _files(label: str, names: Sequence[str]) -> Detail:
    more = len(names) - _MAX_FILES
    return Detail(label, f"and {more:,} more" if more > 0 else "", names[:_MAX_FILES])


def _counted(count: int, status: Status | None) -> str:
    return f"{count:,} {'in breach' if status is Status.BREACH else STATUSES[status]}"


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
