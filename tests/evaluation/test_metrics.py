from math import isnan

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from turnsight.evaluation import metrics


@pytest.fixture(params=[7, 1], ids=["distinct", "tied"])
def sample(request):
    random = np.random.default_rng(1)
    probabilities = random.beta(2, 4, 600).round(request.param)
    return random.random(600) < probabilities**1.3, probabilities


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (metrics.auroc, reference.roc_auc_score),
        (metrics.average_precision, reference.average_precision_score),
        (metrics.brier, reference.brier_score_loss),
    ],
)
def test_agrees_with_scikit_learn(sample, ours, theirs):
    assert ours(*sample) == pytest.approx(theirs(*sample))


def test_calibration_error_agrees_with_the_reliability_curve(sample):
    labels, probabilities = sample
    frequency, mean = calibration_curve(labels, probabilities, n_bins=10, strategy="quantile")
    edges = np.percentile(probabilities, range(10, 100, 10))
    _, sizes = np.unique(np.searchsorted(edges, probabilities), return_counts=True)
    expected = np.average(abs(frequency - mean), weights=sizes)
    assert metrics.calibration_error(labels, probabilities) == pytest.approx(expected)


@pytest.mark.parametrize("wanted", [0.4, 0.5, 0.8])
def test_coverage_agrees_with_the_precision_curve(sample, wanted):
    labels, probabilities = sample
    precision, _, thresholds = reference.precision_recall_curve(labels, probabilities)
    lowest = thresholds[precision[:-1] >= wanted].min(initial=np.inf)
    expected = (probabilities >= lowest).mean()
    assert metrics.coverage_at_precision(labels, probabilities, wanted) == pytest.approx(expected)


def test_bands_hold_the_precision_of_what_their_thresholds_flag(sample):
    labels, probabilities = sample
    bands = metrics.bands(labels, probabilities)
    assert [band["top"] for band in bands] == [0.05, 0.1, 0.2]
    for band in bands:
        flagged = probabilities >= band["threshold"]
        assert (probabilities > band["threshold"]).mean() < band["top"] <= flagged.mean()
        assert band["precision"] == pytest.approx(reference.precision_score(labels, flagged))


def test_platt_agrees_with_logistic_regression():
    random = np.random.default_rng(2)
    logits = random.normal(size=5000)
    labels = random.random(5000) < 1 / (1 + np.exp(1 - 0.7 * logits))
    fitted = LogisticRegression(C=1e9).fit(logits[:, None], labels)
    expected = (fitted.coef_[0, 0], fitted.intercept_[0])
    assert metrics.fit_platt(logits, labels) == pytest.approx(expected, abs=0.01)


def test_the_interval_is_that_of_copying_whole_groups(sample):
    labels, probabilities = sample
    groups = np.arange(600) % 12
    random, draws = np.random.default_rng(0), []
    for _ in range(50):
        rows = np.concatenate([np.flatnonzero(groups == group) for group in random.integers(12, size=12)])
        draws.append(reference.roc_auc_score(labels[rows], probabilities[rows]))
    found = metrics.bootstrap_auroc(labels, probabilities, groups, resamples=50)
    assert found == pytest.approx([reference.roc_auc_score(labels, probabilities), *draws])
    assert metrics.percentile_interval(found) == pytest.approx(np.percentile(draws, [2.5, 97.5]))


def test_the_bootstrap_within_strata_counts_only_the_pairs_of_one_stratum(sample):
    labels, scores = sample
    strata = np.arange(600) % 7
    pairs = (labels[:, None] & ~labels) & (strata[:, None] == strata)
    wins = (np.sign(scores[:, None] - scores) + 1) / 2
    weights = [np.outer(copies, copies) * pairs for copies in metrics.resample(600, 3, 5)]
    found = metrics.bootstrap_auroc(labels, scores, within=strata, seed=3, resamples=5)
    assert found == pytest.approx([np.average(wins, weights=weight) for weight in weights])


def test_a_paired_difference_shows_a_gain_that_the_two_intervals_hide(sample):
    labels, baseline = sample
    scores, groups = baseline + 0.01 * labels, np.arange(600) % 12
    gain, (low, high) = metrics.auroc_difference(labels, scores, baseline, groups)
    assert gain == pytest.approx(metrics.auroc(labels, scores) - metrics.auroc(labels, baseline))
    assert 0 < low < gain < high
    assert (
        metrics.auroc_interval(labels, scores, groups)[0]
        < metrics.auroc_interval(labels, baseline, groups)[1]
    )
    assert metrics.auroc_difference(labels, scores, scores, groups) == (0, (0, 0))


@pytest.mark.parametrize("noise", [1, 0], ids=["overlapping", "separable"])
def test_a_ridge_fit_agrees_with_logistic_regression(noise):
    random = np.random.default_rng(2)
    features = random.normal(3, 1, (300, 4))
    labels = features @ [1, -2, 0, 0.5] + noise * random.logistic(size=300) > -1
    design = np.column_stack([features - features.mean(0), np.ones(300)])
    expected = LogisticRegression(C=1, fit_intercept=False, tol=1e-9).fit(design, labels)
    slopes, intercept = metrics.fit_logistic(features, labels, ridge=1)
    assert features @ slopes + intercept == pytest.approx(expected.decision_function(design), abs=1e-4)


def test_within_projects_gives_no_credit_for_telling_projects_apart():
    labels = [1] * 15 + [0] * 5 + [1] * 5 + [0] * 15 + [1, 0]
    scores = [0.9] * 20 + [0.1] * 20 + [1, 0]
    projects = ["stormy"] * 20 + ["calm"] * 20 + ["too small"] * 2
    assert metrics.auroc(labels, scores) > 0.7
    assert metrics.auroc_within(labels, scores, projects) == 0.5


def test_what_cannot_be_measured_is_nan():
    assert isnan(metrics.auroc_within([1, 0], [0.9, 0.1], ["a", "a"]))
    assert isnan(metrics.average_precision([0, 0], [0.9, 0.1]))
    assert all(map(isnan, metrics.auroc_interval([1, 0], [0.9, 0.1], ["a", "a"])))
    assert all(map(isnan, metrics.auroc_interval([1, 1], [0.9, 0.1], ["a", "b"])))
    assert all(map(isnan, metrics.bootstrap_auroc([], [], resamples=2)))
    for measure in (metrics.auroc, metrics.brier, metrics.calibration_error, metrics.coverage_at_precision):
        assert isnan(measure([], []))
