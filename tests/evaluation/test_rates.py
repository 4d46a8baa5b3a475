from math import isnan

import numpy as np
import pytest

from turnsight.evaluation.figures import Case
from turnsight.evaluation.metrics import logits, sigmoid
from turnsight.evaluation.rates import Comparison, Rate, RateEstimator, Trend, doubt_about_labels


def conversations(random, count, turns=10, mean=0.2):
    """Readings that are alike within each conversation, and each one's conversation."""
    moods = random.beta(10 * mean, 10 * (1 - mean), count).repeat(turns)
    readings = random.beta(4 * moods, 4 * (1 - moods))
    return readings.tolist(), np.arange(count).repeat(turns).astype(str).tolist()


def test_a_rate_is_the_mean_reading_and_few_conversations_get_no_interval():
    rate = Rate.of([0.4, 0.4, 0.1, 0.3], ["a", "a", "b", "c"])
    assert (rate.replies, rate.conversations, rate.rate) == (4, 3, pytest.approx(0.3))
    assert all(map(isnan, rate.interval))


def test_more_turns_of_the_same_conversations_do_not_narrow_the_interval():
    readings, names = conversations(np.random.default_rng(0), 20)
    assert Rate.of(readings * 9, names * 9).interval == pytest.approx(Rate.of(readings, names).interval)


@pytest.mark.parametrize("count", [6, 40])
def test_intervals_hold_the_true_rate_about_as_often_as_they_say(count):
    random = np.random.default_rng(0)
    intervals = [Rate.of(*conversations(random, count)).interval for _ in range(300)]
    assert 0.9 <= np.mean([low <= 0.2 <= high for low, high in intervals]) <= 0.99


def test_intervals_hold_when_a_few_long_conversations_have_most_of_the_turns():
    random, held = np.random.default_rng(0), []
    for _ in range(1000):
        turns = np.ceil(random.lognormal(1, 1.3, 6)).astype(int)
        moods = random.beta(2, 8, 6).repeat(turns)
        readings = random.beta(2 * moods, 2 * (1 - moods))
        low, high = Rate.of(readings.tolist(), np.arange(6).repeat(turns).tolist()).interval
        assert 0 <= low <= high <= 1
        held.append(low <= 0.2 <= high)
    assert np.mean(held) >= 0.93


def test_with_one_turn_each_a_comparison_is_close_to_students_test():
    before, after = [0.1, 0.2, 0.3, 0.4, 0.5] * 4, [0.3, 0.4, 0.5, 0.6, 0.7] * 4
    compared = Comparison.of(before + after, list(map(str, range(40))), [False] * 20 + [True] * 20)
    margin = 2.093 * np.sqrt(2 * np.var(before, ddof=1) / 20)
    assert compared.interval == pytest.approx((0.2 - margin, 0.2 + margin), abs=0.002)


def test_no_change_is_seldom_called_one():
    random, later = np.random.default_rng(0), [False] * 150 + [True] * 150
    verdicts = [Comparison.of(*conversations(random, 30), later).verdict for _ in range(200)]
    assert 0.9 <= verdicts.count(Trend.NOISE) / len(verdicts) < 1


def test_a_real_change_has_a_direction_unless_a_side_is_too_small():
    random = np.random.default_rng(0)
    (early, names), (late, _) = conversations(random, 30, mean=0.4), conversations(random, 30, mean=0.1)
    later = np.arange(600) >= 300
    names += [f"late {name}" for name in names]
    fell = Comparison.of(early + late, names, later)
    assert fell.verdict is Trend.LOWER
    assert fell.interval[0] < fell.difference == pytest.approx(np.mean(late) - np.mean(early))
    assert Comparison.of(early + late, names, ~later).verdict is Trend.HIGHER
    assert Comparison.of(early + late, names, np.arange(600) >= 560).verdict is Trend.TOO_FEW
    assert Comparison.of(early, names[:300], [False] * 300).verdict is Trend.TOO_FEW


def test_with_the_error_between_people_intervals_hold_for_readers_that_are_off():
    random, held = np.random.default_rng(0), []
    for _ in range(300):
        readings, names = conversations(random, 60, mean=sigmoid(logits(0.2) + random.normal(0, 0.35)))
        intervals = (Rate.of(readings, names, error).interval for error in (0, 0.35))
        held.append([low <= 0.2 <= high for low, high in intervals])
    sampling_only, with_error = np.mean(held, axis=0)
    assert sampling_only < 0.7
    assert 0.92 <= with_error <= 0.98


def person(random, rate, bias, count=60):
    """Whether each reply was a correction, its reading by a reader that is off, and its conversation."""
    turns = np.ceil(random.lognormal(1.7, 1, count)).astype(int)
    truth = random.random(turns.sum()) < random.beta(10 * rate, 10 * (1 - rate), count).repeat(turns)
    readings = sigmoid(logits(rate) + 1.75 * (random.normal(1.75 * truth) - 0.875) + bias)
    return truth.tolist(), readings.tolist(), np.arange(count).repeat(turns).astype(str).tolist()


@pytest.mark.parametrize(("rate", "bias", "labels"), [(0.1, 1, 30), (0.16, -0.7, 100), (0.3, 0.7, 200)])
def test_labels_remove_the_readers_bias_and_the_interval_holds_the_true_rate(rate, bias, labels):
    random, rates = np.random.default_rng(0), []
    for _ in range(300):
        truth, readings, names = person(random, rate, bias)
        sample = random.permutation(len(truth)) < labels
        rates.append(Rate.corrected(readings, names, np.where(sample, truth, None).tolist()))
    assert np.mean([found.rate for found in rates]) == pytest.approx(rate, abs=0.01)
    assert 0.92 <= np.mean([found.interval[0] <= rate <= found.interval[1] for found in rates]) < 1


def test_a_part_with_few_labels_borrows_the_correction_of_the_whole(row):
    truth, readings, names = person(np.random.default_rng(0), 0.1, 1.5)
    cases = [
        Case(row(id=str(index)), reading, {"drift": reading / 2}, name, False)
        for index, (reading, name) in enumerate(zip(readings, names, strict=True))
    ]
    labels = {str(index): truth[index] for index in range(0, len(cases), 5)}
    estimator = RateEstimator.of(cases, 0.35, labels)
    overall = estimator.rate(cases)
    errors = [label - readings[int(index)] for index, label in labels.items()]
    assert (overall.rate, overall.labelled) == (
        pytest.approx(np.mean(readings) + np.mean(errors)),
        len(labels),
    )
    singles = [estimator.rate([case]).rate for case in cases]
    assert np.mean(singles) == pytest.approx(overall.rate)
    assert estimator.kind_rate(cases, "drift").rate == pytest.approx(overall.rate / 2)
    assert doubt_about_labels(cases, labels) is None

    flagged = {case.score.id: True for case in cases if case.corrected}
    assert "do not look like a random sample" in doubt_about_labels(cases, flagged)
    too_few = RateEstimator.of(cases, 0.35, dict(list(labels.items())[:29]))
    assert too_few.rate(cases) == Rate.of(readings, names, 0.35)
