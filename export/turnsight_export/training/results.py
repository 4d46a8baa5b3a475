"""What held-out logits say: the calibration to ship, and the figures that go with it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnsight.bundle.graph import Floats
from turnsight.bundle.manifest import Platt
from turnsight.evaluation import metrics
from turnsight.evaluation.labels import GROUPS
from turnsight.scoring.results import ENDINGS, REQUEST_TYPES
from turnsight_export.training.descent import Indices
from turnsight_export.training.examples import Examples
from turnsight_export.training.side_data import looks_english

_MIN_POSITIVES = 10  # with fewer, resampling gives no interval worth the name
_MIN_REPLIES_FOR_A_RATE, _MIN_PEOPLE = 80, 5


def calibrate(all_logits: Floats, examples: Examples, held_out: Indices) -> dict[str, Any]:
    """`platt` for the correction head and for each kind that beats chance, with `metrics`."""
    logits, targets = all_logits[held_out], examples.targets[held_out]
    groups, folds = examples.groups[held_out], examples.folds[held_out]
    rows = [examples.rows[row] for row in held_out]
    platt, kinds = {"corr": metrics.fit_platt(logits[:, 0], targets[:, 0])}, {}
    for head, kind in enumerate(GROUPS, 1):
        if targets[:, head].sum() >= _MIN_POSITIVES:
            kinds[kind] = _ranking(targets[:, head], logits[:, head], groups)
            pair = metrics.fit_platt(logits[:, head], targets[:, head])
            if (kinds[kind]["interval"] or [0])[0] > 0.5 and pair[0] > 0:
                platt[f"grp_{kind}"] = pair
    truth, p = targets[:, 0], probabilities(logits[:, 0], platt["corr"])
    projects = [row.file.rpartition("/")[0] for row in rows]
    english = [looks_english(row.prose.reply or "") for row in rows]
    subsets = {
        "not_interrupted": [not row.interrupted for row in rows],
        "english": english,
        "not_english": [not is_english for is_english in english],
        **{agent: [row.agent == agent for row in rows] for agent in sorted({row.agent for row in rows})},
    }
    figures = {
        **_ranking(truth, logits[:, 0], groups),
        "auroc_within": _number(metrics.auroc_within(truth, logits[:, 0], projects)),
        "average_precision": metrics.average_precision(truth, p),
        "brier": metrics.brier(truth, p),
        "calibration_error": _held_out_calibration_error(logits[:, 0], truth, folds),
        "right_kind": _right_kind(logits, targets, platt),
        "kinds": kinds,
        "subsets": {
            name: _ranking(truth[inside], logits[inside, 0], groups[inside])
            for name, inside in subsets.items()
        },
    }
    return {
        "platt": platt,
        "base_rate": float(truth.mean()),
        "bands": metrics.bands(truth, p),
        "metrics": figures,
    }


def language_results(
    endings: Floats, request_types: Floats, standing: Floats, examples: Examples, held_out: Indices
) -> dict[str, Any]:
    """The calibration of format 3's own heads, and how well they agree with the judge on `held_out`."""
    judgements = [judged for row in held_out if (judged := examples.rows[row].judgement)]
    is_standing = np.array([judged.standing for judged in judgements], np.float32)
    corrected, labelled = examples.targets[held_out, 0], examples.labelled[held_out]

    def figures(logits: Floats, names: Sequence[str], judged: list[str]) -> dict[str, Any]:
        chosen = np.array(names)[logits.argmax(1)]
        outcomes = {name: corrected[labelled & (chosen == name)] for name in names}
        return {
            "agreement": float((chosen == judged).mean()),
            "turns": {name: len(some) for name, some in outcomes.items()},
            "corrected": {name: float(some.mean()) for name, some in outcomes.items() if len(some)},
        }

    return {
        "standing": metrics.fit_platt(standing, is_standing),
        "endings": list(ENDINGS),
        "request_types": list(REQUEST_TYPES),
        "metrics": {
            "ending": figures(endings, list(ENDINGS), [judged.ending for judged in judgements]),
            "request_type": figures(request_types, REQUEST_TYPES, [judged.request for judged in judgements]),
            "standing": _ranking(is_standing, standing, examples.groups[held_out]),
        },
    }


def person_error(
    logits: Floats, platt: tuple[float, float], examples: Examples, held_out: Indices
) -> dict[str, float]:
    """How far a group's mean reading lies from its labelled rate: the root mean square, in log-odds."""
    readings, truth = probabilities(logits[held_out, 0], platt), examples.targets[held_out, 0]
    members = [examples.groups[held_out] == group for group in np.unique(examples.groups[held_out])]
    rates = np.array(
        [(readings[one].mean(), truth[one].mean()) for one in members if one.sum() >= _MIN_REPLIES_FOR_A_RATE]
    )
    if len(rates) < _MIN_PEOPLE:
        return {}
    log_odds = np.log(rates.clip(0.01, 0.99)) - np.log1p(-rates.clip(0.01, 0.99))
    return {"person_error": float(np.sqrt((np.diff(log_odds) ** 2).mean()))}


def probabilities(logits: Floats, pair: tuple[float, float]) -> NDArray[np.float64]:
    return np.array([Platt(*pair)(logit) for logit in logits.tolist()])


def _ranking(truth: Floats, logits: Floats, groups: NDArray[np.str_]) -> dict[str, Any]:
    auroc = _number(metrics.auroc(truth, logits))
    interval = metrics.auroc_interval(truth, logits, groups) if auroc is not None else (math.nan,)
    known = all(map(math.isfinite, interval))
    return {
        "boundaries": len(truth),
        "positives": int(truth.sum()),
        "auroc": auroc,
        "interval": list(interval) if known else None,
    }


def _held_out_calibration_error(logits: Floats, truth: Floats, folds: NDArray[np.int64]) -> float | None:
    """With each fold's probabilities from a Platt fit on the others."""
    if len(set(folds)) < 2:
        return None
    p = np.zeros(len(truth))
    for fold in set(folds):
        inside = folds == fold
        p[inside] = probabilities(logits[inside], metrics.fit_platt(logits[~inside], truth[~inside]))
    return metrics.calibration_error(truth, p)


def _right_kind(logits: Floats, targets: Floats, platt: dict[str, tuple[float, float]]) -> float | None:
    """The share of all corrections whose likeliest shown kind is one of their own."""
    heads = [head for head, kind in enumerate(GROUPS, 1) if f"grp_{kind}" in platt]
    if not heads:
        return None
    chances = np.column_stack(
        [probabilities(logits[:, head], platt[f"grp_{GROUPS[head - 1]}"]) for head in heads]
    )
    right = targets[np.arange(len(targets)), np.array(heads)[chances.argmax(1)]]
    return float(right[targets[:, 0] > 0].mean())


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None
