"""For a terminal, or a job's log. What could not be checked is on standard error, and counted here."""

from collections.abc import Iterator
from textwrap import wrap

from turnsight.checking.reports import wording
from turnsight.checking.verdict import Verdict

_ROW = "{:<19}  {:>8}  {:>9}  {:<16}  {}"


def lines(verdict: Verdict) -> Iterator[str]:
    return map(wording.inert, _lines(verdict))


def _lines(verdict: Verdict) -> Iterator[str]:
    policy = verdict.policy
    if verdict.findings:
        yield _ROW.format("status", "forecast", "base rate", "id", "where")
        for finding in verdict.findings:
            figures = wording.forecast(finding), wording.base_rate(policy)
            yield _ROW.format(
                wording.STATUSES[finding.status], *figures, finding.score.id, wording.place(finding)
            )
            for label, words in (*wording.reasons(finding, policy), *wording.quotations(finding)):
                yield f"  {label:<8}  {words}"
        yield ""
    yield wording.headline(verdict)
    yield from (f"  {label:<11}  {words}" for label, words in wording.conditions(policy))
    yield from wrap(wording.CAVEAT, 100)
