"""Which turns get a notice, and what it says."""

import random
from itertools import pairwise

import pytest

from turnsight import Fact, Reply, Score
from turnsight.hook.notices import HISTORY_TURNS, Cause, count_corrections, decide, notice_text
from turnsight.scoring.results import ENDINGS
from turnsight.trace.evidence import DESCRIPTIONS

BAND = 0.4
FALSE_SUCCESS = ("success_claimed_over_failure", "tests_failed")


def row(turn=1, p=0.1, evidence=(), source="chat.jsonl", **fields):
    facts = tuple(Fact(code, None) for code in evidence)
    return Score(source, None, "other", turn, None, None, p, {}, False, None, "m", evidence=facts, **fields)


def causes_of(rows, corrections=None):
    history, found = [], []
    for each, count in zip(rows, corrections or [0] * len(rows), strict=True):
        causes, history = decide(each, count, history, BAND)
        found.append(causes)
    assert len(history) <= HISTORY_TURNS
    return found


@pytest.mark.parametrize(("p", "causes"), [(BAND, (Cause.FORECAST,)), (BAND - 1e-6, ())])
def test_the_bundles_band_decides_at_first(p, causes):
    assert causes_of([row(p=p)]) == [causes]


@pytest.mark.parametrize("false_successes", [0, 0.03])
@pytest.mark.parametrize(
    "level",
    [lambda _: 0.02, lambda _: 0.6, lambda turn: turn / 1000, lambda turn: 0.7 - turn / 1000],
    ids=["below the band", "in the band", "rising", "falling"],
)
def test_all_notices_together_take_3_to_7_percent_of_anyones_turns(level, false_successes):
    draw = random.Random(0).random
    rows = [
        row(turn, level(turn) + draw() / 5, FALSE_SUCCESS if draw() < false_successes else ())
        for turn in range(600)
    ]
    found = causes_of(rows)
    assert 0.03 <= sum(map(bool, found)) / len(found) <= 0.07
    assert not any(before and after == (Cause.FORECAST,) for before, after in pairwise(found))


def test_the_notices_go_to_the_persons_highest_forecasts():
    draw = random.Random(1).random
    rows = [row(turn, draw() / 10) for turn in range(600)]
    chosen = [each.p_correction for each, causes in zip(rows, causes_of(rows), strict=True) if causes]
    assert chosen and min(chosen) > 0.07


def test_it_does_not_speak_twice_running_in_a_conversation_or_across_two():
    rows = [row(1, 0.9), row(1, 0.9, source="other"), row(2, 0.9), row(3, 0.9)]
    assert causes_of(rows) == [(Cause.FORECAST,), (), (), (Cause.FORECAST,)]


def test_the_same_stop_gets_the_same_answer_and_a_turn_that_went_on_gets_no_second_notice():
    first, history = decide(row(p=0.9), 0, [], BAND)
    assert decide(row(p=0.9), 0, history, BAND) == (first, history)
    assert (first, decide(row(p=0.9, events=5), 0, history, BAND)[0]) == ((Cause.FORECAST,), ())


def test_success_claimed_over_failing_tests_always_gets_a_notice():
    assert causes_of([row(turn, 0.0, FALSE_SUCCESS) for turn in range(5)]) == [(Cause.FALSE_SUCCESS,)] * 5


@pytest.mark.parametrize(("ending", "causes"), [(None, (Cause.FAILING_TESTS,)), ("admits_unfinished", ())])
def test_failing_tests_get_a_notice_unless_the_agent_admits_them(ending, causes):
    assert causes_of([row(evidence=["tests_failed"], ending=ending)]) == [causes]


def test_each_run_of_three_corrections_gets_one_notice():
    corrections = [0, 1, 2, 3, 4, 5, 0, 1, 2, 3]
    rows = [row(turn, 0.9 if count == 2 else 0.1) for turn, count in enumerate(corrections, 1)]
    assert causes_of(rows, corrections) == [(Cause.CORRECTIONS,) * (count == 3) for count in corrections]


def test_a_run_is_noticed_although_its_third_turn_was_interrupted():
    assert causes_of([row(3), row(5), row(6)], [2, 4, 5]) == [(), (Cause.CORRECTIONS,), ()]


@pytest.mark.parametrize(("readings", "count"), [([], 0), ([0.5, 0.9, 0.49, 0.9], 2), ([None], 0)])
def test_a_run_ends_at_the_first_reply_that_is_no_correction(readings, count):
    assert count_corrections(Reply(None, reading) for reading in readings) == count


def test_two_required_causes_share_one_notice():
    turn = row(4, evidence=FALSE_SUCCESS)
    text = notice_text(turn, decide(turn, 3, [], BAND)[0], 3, [], 0.16)
    assert "the last test run failed" in text and "Consider a fresh session" in text


def test_the_wording_of_a_forecast():
    assert notice_text(row(p=0.412, ending="done_unchecked"), [Cause.FORECAST], 0, [], 0.16) == (
        f"turnsight: worth a second look. The agent {ENDINGS['done_unchecked']}. "
        "Ask it to run a check, or try the result yourself. (Chance of a correction 0.41, base rate 0.16.)"
    )


def test_a_forecast_below_the_base_rate_is_shown_beside_the_persons_average():
    history = []
    for turn in [*(row(number, 0.03) for number in range(30)), row(30, 0.12)]:
        causes, history = decide(turn, 0, history, BAND)
    assert notice_text(turn, causes, 0, history, 0.16).endswith("0.12, base rate 0.16, your average 0.03.)")


def test_every_fact_and_ending_has_a_reason_and_advice_of_its_own():
    rows = [row(evidence=[code], ending="asks") for code in DESCRIPTIONS if code != FALSE_SUCCESS[0]]
    rows += [row(), *(row(ending=ending) for ending in ENDINGS)]
    texts = [notice_text(each, [Cause.FORECAST], 0, [], 0.16) for each in rows]
    texts.append(notice_text(row(), [Cause.FORECAST], 1, [], 0.16))
    _, reasons, advice, _ = zip(*(text.split(". ") for text in texts), strict=True)
    assert len(set(reasons)) == len(set(advice)) == len(texts)
