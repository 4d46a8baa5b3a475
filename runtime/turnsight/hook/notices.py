"""Decides which turns get a notice, and words it. These functions read no file and keep no state."""

import hashlib
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import takewhile

from msgspec import Struct

from turnsight.scoring.results import ENDINGS, READS_AS_CORRECTION, Reply, Score

TARGET_SHARE = 0.05
"""The share of a person's turns that get a notice, for all causes together."""
HISTORY_TURNS = 200
MIN_OWN_FORECASTS = 20
"""With fewer of the person's forecasts, the threshold of the bundle's top band is used."""
RUN_LENGTH = 3
_COMPARED_TURNS = 50  # few enough that the threshold follows a person whose work changes
_CATCH_UP_TURNS = 30  # too many or too few notices are evened out over this many turns

_ADVICE_FOR_EVIDENCE = {
    "tests_failed": "Ask the agent to fix the tests before you go on.",
    "edited_after_tests": "Ask the agent to run the tests again.",
    "command_failed": "Read its output before you go on.",
    "repeated_failure": "Ask the agent to find the cause before it tries again.",
    "call_denied": "Check what the agent did without that call.",
}
_ADVICE_FOR_ENDING = {
    "mid_work": "Ask it what is left to do.",
    "admits_unfinished": "Read what is missing before you go on.",
    "done_checked": "Try the result yourself: the check may not cover what you asked for.",
    "done_unchecked": "Ask it to run a check, or try the result yourself.",
    "routine_report": "Check that the step did what you wanted.",
    "asks": "Check its plan against your request before you agree.",
    "explains": "Check its claims against the code before you rely on them.",
}


class Cause(StrEnum):
    FALSE_SUCCESS = "false_success"
    CORRECTIONS = "corrections"
    FAILING_TESTS = "failing_tests"
    FORECAST = "forecast"


class PastTurn(Struct, frozen=True):
    """What the hook remembers of a turn. It holds no text and no path."""

    conversation: str
    turn: int
    events: int
    forecast: float
    causes: tuple[Cause, ...]
    """The causes of its notice. This is empty if it had none."""


def count_corrections(newest_first: Iterable[Reply]) -> int:
    """Count how many of the person's latest replies in a row read as corrections."""
    run = takewhile(lambda reply: (reply.p_correction or 0) >= READS_AS_CORRECTION, newest_first)
    return sum(1 for _ in run)


def decide(
    row: Score, corrections: int, history: Sequence[PastTurn], band_threshold: float
) -> tuple[tuple[Cause, ...], list[PastTurn]]:
    """Return the causes for a notice about the turn that has just ended, if any, and the new history."""
    conversation = hashlib.sha256(ascii(row.source).encode()).hexdigest()[:16]
    earlier = [past for past in history if past.conversation == conversation]
    if earlier and (earlier[-1].turn, earlier[-1].events) == (row.turn, row.events):
        return earlier[-1].causes, list(history)  # the same stop gets the same answer, and counts once

    causes = _required_causes(row, corrections, earlier)
    just_spoke = any(past.causes for past in [*history[-1:], *earlier[-1:]])
    next_may_be_required = corrections == RUN_LENGTH - 1
    if not (causes or just_spoke or next_may_be_required):
        causes = _optional_causes(row, history, band_threshold)
    turn = PastTurn(conversation, row.turn, row.events, row.p_correction, causes)
    return causes, [*history, turn][-HISTORY_TURNS:]


def _required_causes(row: Score, corrections: int, earlier: Sequence[PastTurn]) -> tuple[Cause, ...]:
    causes = [Cause.FALSE_SUCCESS] if _has_evidence(row, "success_claimed_over_failure") else []
    # An interrupted turn does not run the hook, so a run may already be longer when we first see it.
    in_this_run = (past for past in earlier if past.turn > row.turn - corrections)
    if corrections >= RUN_LENGTH and not any(Cause.CORRECTIONS in past.causes for past in in_this_run):
        causes.append(Cause.CORRECTIONS)
    return tuple(causes)


def _optional_causes(row: Score, history: Sequence[PastTurn], band_threshold: float) -> tuple[Cause, ...]:
    """These causes get what the required notices have left of the target share."""
    notices_left = TARGET_SHARE * (len(history) + _CATCH_UP_TURNS) - sum(
        bool(past.causes) for past in history
    )
    if notices_left <= 0:
        return ()
    if _has_evidence(row, "tests_failed") and row.ending != "admits_unfinished":
        return (Cause.FAILING_TESTS,)
    if len(history) < MIN_OWN_FORECASTS:
        is_high = row.p_correction >= band_threshold
    else:
        recent = history[-_COMPARED_TURNS:]
        share_above = sum(past.forecast >= row.p_correction for past in recent) / len(recent)
        is_high = share_above < notices_left / _CATCH_UP_TURNS
    return (Cause.FORECAST,) if is_high else ()


def notice_text(
    row: Score, causes: Sequence[Cause], corrections: int, history: Sequence[PastTurn], base_rate: float
) -> str:
    """Say why the turn is worth a look, and what to do. The line holds no text of the transcript."""
    figures = f"Chance of a correction {row.p_correction:.2f}, base rate {base_rate:.2f}"
    if len(history) > MIN_OWN_FORECASTS:  # a forecast can be high for this person and below the base rate
        recent = [past.forecast for past in history[-_COMPARED_TURNS:]]
        figures += f", your average {sum(recent) / len(recent):.2f}"
    sentences = {
        Cause.FALSE_SUCCESS: "The agent claims success, but the last test run failed. Ask it to fix that.",
        Cause.CORRECTIONS: (
            f"Your last {corrections} replies read as corrections. "
            "Consider a fresh session, with what you have learned in the first message."
        ),
        Cause.FAILING_TESTS: f"The last test run failed. {_ADVICE_FOR_EVIDENCE['tests_failed']}",
        Cause.FORECAST: f"{_reason_and_advice(row, corrections)} ({figures}.)",
    }
    return " ".join(["turnsight: worth a second look.", *(sentences[cause] for cause in causes)])


def _reason_and_advice(row: Score, corrections: int) -> str:
    for fact in row.evidence:
        if fact.code in _ADVICE_FOR_EVIDENCE:
            return f"{fact.description.capitalize()}. {_ADVICE_FOR_EVIDENCE[fact.code]}"
    if row.ending in _ADVICE_FOR_ENDING:
        return f"The agent {ENDINGS[row.ending]}. {_ADVICE_FOR_ENDING[row.ending]}"
    if corrections:
        return "This turn answers a correction, and those often need another. Check that the fault is gone."
    return "The forecast for this turn is unusually high. Compare the result with your request."


def _has_evidence(row: Score, code: str) -> bool:
    return any(fact.code == code for fact in row.evidence)
