"""Ranking and calibration metrics, the bootstrap, and logistic fits, with NumPy alone.

`labels` are true or false. `outcomes` may also be probabilities, where the truth is not known.
A metric is NaN when the data cannot measure it.
"""

from collections.abc import Iterator
from math import ceil, nan

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

BAND_SHARES = (0.05, 0.1, 0.2)
CALIBRATION_BINS = 10
MIN_PER_CLASS = 5
"""With fewer corrections or fewer other replies, the AUROC of a project is too noisy to use."""
RESAMPLES = 1000


def auroc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a positive outranks a negative, ties counting half. NaN without both classes."""
    positive = np.asarray(labels, bool)
    positives, negatives = int(positive.sum()), int((~positive).sum())
    if not positives or not negatives:
        return nan
    _, tie, tied = np.unique(np.asarray(scores), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(tied) - (tied - 1) / 2)[tie]
    return float((ranks[positive].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def auroc_interval(labels: ArrayLike, scores: ArrayLike, groups: ArrayLike) -> tuple[float, float]:
    """A 95% interval of the AUROC, from resampling whole groups. The same input gives the same interval."""
    if len(np.unique(np.asarray(groups))) < 2:
        return nan, nan
    return percentile_interval(bootstrap_auroc(labels, scores, groups))


def auroc_difference(
    labels: ArrayLike, scores: ArrayLike, baseline: ArrayLike, groups: ArrayLike
) -> tuple[float, tuple[float, float]]:
    """The AUROC of `scores` minus that of `baseline`, with a paired 95% interval over whole groups."""
    draws = bootstrap_auroc(labels, scores, groups) - bootstrap_auroc(labels, baseline, groups)
    one_group = len(np.unique(np.asarray(groups))) < 2
    return float(draws[0]), (nan, nan) if one_group else percentile_interval(draws)


def bootstrap_auroc(
    labels: ArrayLike,
    scores: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    within: ArrayLike | None = None,
    seed: int = 0,
    resamples: int = RESAMPLES,
) -> Floats:
    """The AUROC of the data itself, followed by the AUROC of each resample.

    It resamples whole `groups`, or single rows if there are none. The same groups and seed give the same
    resamples, so the difference of two results is paired. With `within`, a positive is compared only
    with the negatives that have the same value there, such as the same project.
    """
    positive = np.asarray(labels, bool)
    group = np.arange(len(positive)) if groups is None else numbered(groups)
    # Each stratum gets its own range of ranks. After one sort, a resample only changes the rows' weights.
    first_rank = len(positive) * (np.zeros(len(positive), int) if within is None else numbered(within))
    rank = first_rank + numbered(scores)
    negatives = np.flatnonzero(~positive)[np.argsort(rank[~positive])]
    start, below, not_above, end = np.searchsorted(
        rank[negatives], np.array([first_rank, rank, rank + 1, first_rank + len(positive)])[:, positive]
    )
    positive_group, negative_group = group[positive], group[negatives]
    passed, draws = np.zeros(len(negatives) + 1), []
    for copies in resample(int(group.max(initial=-1)) + 1, seed, resamples):
        np.cumsum(copies[negative_group], out=passed[1:])
        weights, before = copies[positive_group], passed[start]
        pairs = (weights * (passed[end] - before)).sum()
        wins = (weights * ((passed[below] + passed[not_above]) / 2 - before)).sum()
        draws.append(wins / pairs if pairs else nan)
    return np.array(draws, np.float64)


def resample(groups: int, seed: int = 0, resamples: int = RESAMPLES) -> Iterator[NDArray[np.intp]]:
    """How many times each group counts: once in the data itself, and then as each resample draws it."""
    yield np.ones(groups, np.intp)
    random = np.random.default_rng(seed)
    for _ in range(resamples):
        yield np.bincount(random.integers(groups, size=groups), minlength=groups)


def percentile_interval(draws: Floats) -> tuple[float, float]:
    """The middle 95% of a bootstrap's resamples. It leaves out the first draw, which is the data itself."""
    defined = draws[1:][~np.isnan(draws[1:])]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (nan, nan)
    return float(low), float(high)


def numbered(values: ArrayLike) -> NDArray[np.intp]:
    """Each value's place among the distinct values, in sorted order and from 0."""
    return np.unique(np.asarray(values), return_inverse=True)[1]


def auroc_within(labels: ArrayLike, scores: ArrayLike, projects: ArrayLike) -> float:
    """The plain mean AUROC of the projects that have enough of both classes."""
    each = project_aurocs(labels, scores, projects)
    return float(np.mean(each)) if each else nan


def project_aurocs(labels: ArrayLike, scores: ArrayLike, projects: ArrayLike) -> list[float]:
    """The AUROC inside each project that has `MIN_PER_CLASS` of both classes."""
    positive, values = np.asarray(labels, bool), np.asarray(scores)
    names, project = np.unique(np.asarray(projects), return_inverse=True)
    members = (project == index for index in range(len(names)))
    return [
        auroc(positive[inside], values[inside])
        for inside in members
        if min(positive[inside].sum(), (~positive[inside]).sum()) >= MIN_PER_CLASS
    ]


def average_precision(labels: ArrayLike, scores: ArrayLike) -> float:
    """The precision at each threshold, weighted by the recall that it adds."""
    if not np.asarray(labels, bool).any():
        return nan
    flagged, hits = _flags_by_threshold(labels, scores)
    return float((np.diff(hits, prepend=0) * hits / flagged).sum() / hits[-1])


def coverage_at_precision(labels: ArrayLike, scores: ArrayLike, precision: float = 0.8) -> float:
    """The largest share of all turns that a threshold can flag with at least this precision."""
    if not np.size(labels):
        return nan
    flagged, hits = _flags_by_threshold(labels, scores)
    return float(flagged[hits / flagged >= precision].max(initial=0) / flagged[-1])


def bands(outcomes: ArrayLike, probabilities: ArrayLike) -> list[dict[str, float]]:
    """The threshold of the top 5%, 10% and 20%, and the precision of what is at or above it."""
    positive, values = np.asarray(outcomes, np.float64), np.asarray(probabilities, np.float64)
    if not len(values):
        return []
    descending = np.sort(values)[::-1]
    # Rounded first, or 10% of 30 (3.0000000000000004) would be four turns.
    thresholds = (descending[ceil(round(top * len(values), 9)) - 1] for top in BAND_SHARES)
    return [
        {"top": top, "threshold": float(threshold), "precision": float(positive[values >= threshold].mean())}
        for top, threshold in zip(BAND_SHARES, thresholds, strict=True)
    ]


def brier(outcomes: ArrayLike, probabilities: ArrayLike) -> float:
    """The mean squared distance between probability and outcome."""
    positive, values = np.asarray(outcomes, np.float64), np.asarray(probabilities, np.float64)
    return float((positive * (1 - values) ** 2 + (1 - positive) * values**2).mean()) if len(values) else nan


def calibration_error(outcomes: ArrayLike, probabilities: ArrayLike) -> float:
    """The expected gap between probability and frequency, over ten bins of equal count."""
    values = np.asarray(probabilities, np.float64)
    if not len(values):
        return nan
    # Cut by value, so that equal probabilities share a bin whatever the order of the turns.
    edges = np.quantile(values, np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS)
    gaps = np.bincount(np.searchsorted(edges, values), values - np.asarray(outcomes, np.float64))
    return float(np.abs(gaps).sum() / len(values))


def fit_platt(logits: ArrayLike, outcomes: ArrayLike) -> tuple[float, float]:
    """The (a, b) for which sigmoid(a * logit + b) fits the outcomes best."""
    positive = np.asarray(outcomes, np.float64)
    positives, negatives = positive.sum(), (1 - positive).sum()
    # Platt's softened targets keep the fit finite when the classes separate.
    targets = positive * (positives + 1) / (positives + 2) + (1 - positive) / (negatives + 2)
    slopes, intercept = fit_logistic(np.asarray(logits)[:, None], targets)
    return float(slopes[0]), intercept


def fit_logistic(
    features: ArrayLike, outcomes: ArrayLike, ridge: float = 1e-9, offset: Floats | float = 0.0
) -> tuple[Floats, float]:
    """Logistic regression by Newton's method: a slope for each column of `features`, and the intercept.

    The penalty is `ridge` / 2 times the squared weights of the centred features, the intercept included.
    `offset` is a fixed part of each row's logit.
    """
    rows, targets = np.asarray(features, np.float64), np.asarray(outcomes, np.float64)
    centre = rows.sum(0) / max(len(rows), 1)
    design = np.column_stack([rows - centre, np.ones(len(rows))])

    def loss(weights: Floats) -> float:
        z = offset + design @ weights
        return float((np.logaddexp(0, z) - targets * z).sum() + ridge * weights @ weights / 2)

    weights = np.zeros(design.shape[1])
    for _ in range(100):
        p = sigmoid(offset + design @ weights)
        curvature = design.T @ (design * (p * (1 - p))[:, None]) + ridge * np.eye(len(weights))
        step = np.linalg.solve(curvature, design.T @ (p - targets) + ridge * weights)
        while loss(weights - step) > loss(weights) and np.abs(step).max() > 1e-10:
            step /= 2
        weights -= step
        if np.abs(step).max() < 1e-9:
            break
    return weights[:-1], float(weights[-1] - weights[:-1] @ centre)


def logits(probabilities: ArrayLike) -> Floats:
    """The log-odds. A probability of 0 or 1 was rounded, so it is moved a little inside."""
    clipped = np.clip(np.asarray(probabilities, np.float64), 5e-8, 1 - 5e-8)
    return np.log(clipped / (1 - clipped))


def sigmoid(logits: ArrayLike) -> Floats:
    return 0.5 + 0.5 * np.tanh(np.asarray(logits, np.float64) / 2)


def shift_to_mean(logits: Floats, mean: float) -> float:
    """The number to add to all logits so that their probabilities have this mean, found by bisection."""
    low, high = -40.0, 40.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if sigmoid(logits + middle).mean() < mean else (low, middle)
    return low


def _flags_by_threshold(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct score, from the highest down: the turns that reach it, and the positives in them."""
    _, tie, tied = np.unique(np.asarray(scores), return_inverse=True, return_counts=True)
    hits = np.bincount(tie, np.asarray(labels, bool))
    return np.cumsum(tied[::-1]), np.cumsum(hits[::-1])
