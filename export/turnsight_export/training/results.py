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
from turnsight_export.training.examples import Example

_MIN_POSITIVES = 10  # with fewer, resampling gives no interval worth the name


def calibrate(
    logits: Floats, targets: Floats, rows: Sequence[Example], folds: NDArray[np.int64]
) -> dict[str, Any]:
    """`platt` for the correction head and for each kind that beats chance, with `metrics`."""
    groups = np.array([row.label.group for row in rows])
    platt, kinds = {"corr": metrics.fit_platt(logits[:, 0], targets[:, 0])}, {}
    for head, kind in enumerate(GROUPS, 1):
        if targets[:, head].sum() >= _MIN_POSITIVES:
            kinds[kind] = _ranking(targets[:, head], logits[:, head], groups)
            pair = metrics.fit_platt(logits[:, head], targets[:, head])
            if (kinds[kind]["interval"] or [0])[0] > 0.5 and pair[0] > 0:
                platt[f"grp_{kind}"] = pair
    truth, p = targets[:, 0], probabilities(logits[:, 0], platt["corr"])
    projects = [row.label.file.rpartition("/")[0] for row in rows]
    subsets = {
        "not_interrupted": [not row.interrupted for row in rows],
        "english": [row.english for row in rows],
        "not_english": [not row.english for row in rows],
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
