"""The sentences that the formats for people share."""

import re
from collections.abc import Iterator

from turnsight.checking.policy import FORECAST_RULE, Finding, Policy, Status
from turnsight.checking.verdict import Level, Outcome, Verdict
from turnsight.output import printable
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
}
OUTCOMES = {Outcome.BREACH: "breach", Outcome.INCOMPLETE: "incomplete", Outcome.NO_BREACH: "no breach"}

# The runners of GitHub and Azure obey ##[...] and ##vso[...] anywhere in a line of a job's log.
_RUNNER_COMMAND = re.compile(r"(##(?:vso)?)\[", re.IGNORECASE)


def inert(text: str, bracket: str = r"\x5b") -> str:
    """`text` on one line that neither a terminal nor a CI runner will act on."""
    return _RUNNER_COMMAND.sub(lambda match: match[1] + bracket, printable(text))


def headline(verdict: Verdict) -> str:
    judged = len(verdict.findings)
    flagged = (status for status in Status if status is not Status.NOT_FLAGGED and verdict.count(status))
    counts = [f"{judged:,} judged"]
    for status in flagged:
        count = verdict.count(status)
        what = "in breach" if status is Status.BREACH else STATUSES[status]
        counts.append(f"{count:,} {what}" + (f" ({count / judged:.1%})" if judged > 1 else ""))
    rest = {
        "could not be checked": sum(
            note.level is Level.ERROR and bool(note.source) for note in verdict.notes
        ),
        "read in part": verdict.count(Level.WARNING),
        "skipped": verdict.count(Level.SKIPPED),
        "not transcripts": verdict.other_files,
    }
    counts += (f"{count:,} {what}" for what, count in rest.items() if count)
    return f"{OUTCOMES[verdict.outcome]}: {', '.join(counts)}"


def conditions(policy: Policy) -> Iterator[tuple[str, str]]:
    """What the verdict depends on besides the transcripts, as labels and their words."""
    model, settings, band = policy.model, policy.settings, policy.band
    yield "model", f"{model.name}, {model.precision}"
    yield "hash", model.fingerprint + (" (pinned)" if settings.model_hash else "")
    slope, offset = model.config.heads.correction
    yield "calibration", f"Platt a={slope:.4f} b={offset:.4f}, base rate {base_rate(policy)}"
    rules = [] if settings.fail_above is None else [f"a forecast above {settings.fail_above}"]
    yield "fails on", ", ".join([*rules, *settings.fail_on]) or "nothing (advisory)"
    if band:
        share = f"the bundle's top {band.top:.0%}"
        if isinstance(band.precision, int | float):
            share += f", of which {band.precision:.0%} were corrected"
        yield "threshold", f"worth a second look from {band.threshold:.3f}: {share}"
    else:
        yield "threshold", "none for a second look, since this bundle has no bands"
    if settings.file:
        yield "settings", str(settings.file)


def base_rate(policy: Policy) -> str:
    return "unknown" if policy.model.base_rate is None else f"{policy.model.base_rate:.3f}"


def forecast(finding: Finding) -> str:
    return f"{finding.score.p_correction:.3f}"


def place(finding: Finding) -> str:
    score = finding.score
    return f"{score.source}" if score.line is None else f"{score.source}:{score.line}"


def sentence(finding: Finding, policy: Policy) -> str:
    return f"{STATUSES[finding.status]}: forecast {forecast(finding)}, base rate {base_rate(policy)}"


def reasons(finding: Finding, policy: Policy) -> Iterator[tuple[str, str]]:
    """What to know about a finding, as labels and their words. All of these words are our own."""
    if FORECAST_RULE in finding.rules:
        yield "rule", f"the forecast is above {policy.settings.fail_above}"
    for fact in finding.score.evidence:
        words = fact.description + ("" if fact.line is None else f" (line {fact.line})")
        yield ("rule", f"{fact.code}: {words}") if fact.code in finding.rules else ("evidence", words)
    if finding.score.prompt_missing:
        yield "note", "forecast without this turn's prompt, which the transcript lacks"


def quotations(finding: Finding) -> Iterator[tuple[str, str]]:
    """Like `reasons`, for other people's words."""
    if finding.waiver:
        yield "waiver", excerpt(finding.waiver)
    if text := finding.score.text:
        for label, words in (("request", text.request), ("answer", text.answer), ("reply", text.reply)):
            if words and words.strip():
                yield label, excerpt(words)


def paragraph(finding: Finding, policy: Policy) -> list[str]:
    """The whole of a finding as lines of plain text."""
    details = [("id", finding.score.id), *reasons(finding, policy), *quotations(finding)]
    lines = [f"{sentence(finding, policy)}, at {place(finding)}"]
    return [inert(line) for line in (*lines, *(f"{label}: {words}" for label, words in details))]
