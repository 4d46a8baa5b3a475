"""The benchmark's second axis: what an adapter adds to the model's own confidence, on held-out questions."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnsight.adapter import Action, Thresholds
from turnsight.evaluation.metrics import bootstrap_auroc, percentile_interval
from turnsight_export.adapter.answers import Answer
from turnsight_export.adapter.fitting import FOLDS, Heads, TooFewAnswersError, fit_heads
from turnsight_export.adapter.problems import stable_hash

OWN_CONFIDENCE = "mean_logprob"
CONFIDENCES: dict[str, Callable[[list[float]], float]] = {
    OWN_CONFIDENCE: fmean,
    "lowest_logprob": min,
    "total_logprob": sum,
}
_Z = 1.96
COVERAGES = [step / 20 for step in range(1, 21)]

Scores = dict[str, NDArray[np.float64]]  # by name; a higher score says that the answer is wrong


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def ties(self, other: "Estimate") -> bool:
        """Whether the interval of their difference holds zero, if the two are independent (Newcombe)."""
        lower, upper = sorted((self, other), key=lambda estimate: estimate.value)
        return upper.value - lower.value <= math.hypot(upper.value - upper.low, lower.high - lower.value)


def share(values: list[float]) -> Estimate:
    """The mean of values from 0 to 1, with Wilson's interval: wide enough for any such values."""
    count, mean = len(values), sum(values) / len(values)
    centre = (count * mean + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * math.sqrt(count * mean * (1 - mean) + _Z**2 / 4) / (count + _Z**2)
    return _rounded(mean, max(0.0, centre - margin), min(1.0, centre + margin))


def measure_gain(
    heads: Heads, training: Sequence[Answer], test: Sequence[Answer], seed: int
) -> dict[str, Any]:
    wrong = np.array([answer.wrong for answer in test])
    domains = np.array([answer.question.domain for answer in test])
    baselines = {name: np.array([-of(one.logprobs) for one in test]) for name, of in CONFIDENCES.items()}
    probabilities = heads.scores(test)
    off_topic = {"trained_domains": asdict(share(probabilities.pop("off_topic").tolist()))}
    scores = baselines | {"domain_only": _domain_error_rates(training, test)} | probabilities
    views = {"pooled": _compare(wrong, scores, seed)}
    if len(set(domains)) > 1:
        views["within_domains"] = _compare(wrong, scores, seed, domains)
        with suppress(TooFewAnswersError):
            unseen = _unseen(training, test, seed, heads.answer_state.layer if heads.answer_state else None)
            off_topic["unseen_domains"] = asdict(share(unseen.pop("off_topic").tolist()))
            folds = unseen.pop("fold")
            views["unseen_domains"] = _compare(wrong, baselines | unseen, seed)
            views["unseen_domains_by_fold"] = _compare(wrong, baselines | unseen, seed, folds)
    return {
        "trained_on": len(training),
        "held_out": len(test),
        "error_rate": round(float(wrong.mean()), 4),
        "worth_using": views["pooled"]["gain"]["value"] > 0,
        "views": {name: view for name, view in views.items() if view},
        "off_topic": off_topic,
        "risk_coverage": {"coverage": COVERAGES, **{name: risks(wrong, one) for name, one in scores.items()}},
        "actions": {name: _actions(wrong, p_wrong) for name, p_wrong in probabilities.items()},
    }


def risks(wrong: NDArray[np.bool_], scores: NDArray[np.float64]) -> list[float]:
    """For each coverage, the error rate among the lowest-scoring answers. Ties share their errors."""
    _, tie, counts = np.unique(scores, return_inverse=True, return_counts=True)
    kept = np.array(COVERAGES) * len(wrong)
    errors = np.interp(kept, [0, *counts.cumsum()], [0, *np.bincount(tie, wrong).cumsum()])
    return [round(float(risk), 4) for risk in errors / kept]


def _compare(
    wrong: NDArray[np.bool_], scores: Scores, seed: int, groups: NDArray[Any] | None = None
) -> dict[str, Any]:
    draws = {
        name: bootstrap_auroc(wrong, values, within=groups, seed=seed) for name, values in scores.items()
    }
    if np.isnan(draws["adapter"][0]):  # no group holds both a right and a wrong answer
        return {}
    # The best baseline is chosen on the rows that it is measured on, which favours it.
    best = max(CONFIDENCES, key=lambda name: draws[name][0])
    return {
        "auroc": {name: estimate(one) for name, one in draws.items()},
        "gain": estimate(draws["adapter"] - draws[OWN_CONFIDENCE]),
        "best_confidence": best,
        **{f"{name}_gain": estimate(draws[name] - draws[best]) for name in draws if name.endswith("_head")},
    }


def estimate(draws: NDArray[np.float64]) -> dict[str, float]:
    """The value and the 95% interval of a bootstrapped statistic."""
    return asdict(_rounded(draws[0], *percentile_interval(draws)))


def _rounded(*values: float) -> Estimate:
    return Estimate(*(round(float(value), 4) for value in values))


def _domain_error_rates(training: Sequence[Answer], test: Sequence[Answer]) -> NDArray[np.float64]:
    """What knowing only the topic achieves."""
    rates = {
        domain: fmean(answer.wrong for answer in training if answer.question.domain == domain)
        for domain in {answer.question.domain for answer in training}
    }
    overall = fmean(answer.wrong for answer in training)
    return np.array([rates.get(answer.question.domain, overall) for answer in test])


def _unseen(
    training: Sequence[Answer], test: Sequence[Answer], seed: int, middle_layer: int | None
) -> Scores:
    """Each test answer's scores from heads that were fitted without its domain, and the fold of those."""
    domains = sorted(
        {answer.question.domain for answer in test}, key=lambda name: stable_hash(name, "domain", seed)
    )
    scores: Scores = {"fold": np.zeros(len(test))}
    for fold in range(min(FOLDS, len(domains))):
        left_out = domains[fold::FOLDS]
        heads = fit_heads(
            [answer for answer in training if answer.question.domain not in left_out], seed, middle_layer
        )
        rows = [row for row, answer in enumerate(test) if answer.question.domain in left_out]
        scores["fold"][rows] = fold
        for name, p_wrong in heads.scores([test[row] for row in rows]).items():
            scores.setdefault(name, np.zeros(len(test)))[rows] = p_wrong
    return scores


def _actions(wrong: NDArray[np.bool_], p_wrong: NDArray[np.float64]) -> dict[str, Any]:
    """For each action that the default thresholds take: how often, the error promised and the error found."""
    taken = np.array([Thresholds().action(p) for p in p_wrong])
    return {
        action.value: {
            "share": round(float(rows.mean()), 4),
            "mean_p_wrong": round(float(p_wrong[rows].mean()), 4),
            "error_rate": round(float(wrong[rows].mean()), 4),
        }
        for action in Action
        if (rows := taken == action).any()
    }
