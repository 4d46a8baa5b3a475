"""For a job's summary, or a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from turnsight.checking.policy import Finding, Policy, Status
from turnsight.checking.reports import wording
from turnsight.checking.verdict import Verdict

MAX_ROWS = 100  # GitHub drops the whole of a summary that is over 1 MiB


def lines(verdict: Verdict) -> Iterator[str]:
    policy = verdict.policy
    yield from ("### turnsight check", "", f"**{wording.headline(verdict).capitalize()}**", "")
    if verdict.findings:
        yield "| status | forecast | base rate | where | details | id |"
        yield "| --- | --: | --: | --- | --- | --- |"
        yield from (_row(finding, policy) for finding in verdict.findings[:MAX_ROWS])
        yield from _left_out(verdict.findings)
    if verdict.notes:
        yield from ("Not judged:", "")
        yield from (f"- {note.level}: {_code(str(note))}" for note in verdict.notes[:MAX_ROWS])
        yield from _left_out(verdict.notes)
    yield from ("Judged with:", "")
    yield from (f"- {label}: {_code(words)}" for label, words in wording.conditions(policy))
    yield from ("", wording.CAVEAT)


def _row(finding: Finding, policy: Policy) -> str:
    status = wording.STATUSES[finding.status]
    details = [f"{label}: {words}" for label, words in wording.reasons(finding, policy)]
    details += (f"{label}: {_code(words)}" for label, words in wording.quotations(finding))
    cells = (
        f"**{status}**" if finding.status in (Status.BREACH, Status.SECOND_LOOK) else status,
        wording.forecast(finding),
        wording.base_rate(policy),
        _code(wording.place(finding)),
        "<br>".join(details),
        _code(finding.score.id),
    )
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _left_out(items: Sequence[object]) -> list[str]:
    more = len(items) - MAX_ROWS
    return ["", f"And {more:,} more, which the other formats list.", ""] if more > 0 else [""]


def _code(text: str) -> str:
    """A code span. Escapes alone would leave GitHub to make links of addresses, @names and #numbers."""
    text = wording.inert(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"`{text}`" if fence == "`" else f"{fence} {text} {fence}"
