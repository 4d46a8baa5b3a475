"""`turnsight train`: fit without each fold, calibrate on what was held out, and save a checkpoint."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from turnsight.bundle.folder import read_json_object
from turnsight.bundle.graph import thread_count
from turnsight.errors import InputError
from turnsight.evaluation.metrics import auroc
from turnsight_export.checkpoint import RESULTS, WEIGHTS, Checkpoint
from turnsight_export.staging import staged
from turnsight_export.training.examples import NO_TEXT, Examples
from turnsight_export.training.forecast import Forecast
from turnsight_export.training.level1 import Level1, Light, level1_maker
from turnsight_export.training.ragged import Indices
from turnsight_export.training.reading import Reading
from turnsight_export.training.recipe import Recipe
from turnsight_export.training.results import calibrate
from turnsight_export.training.table import Tables
from turnsight_export.training.teacher import lesson


class Fitted(NamedTuple):
    forecast: Forecast
    reading: Reading | None


def train_checkpoint(
    transcripts: Path,
    labels: Path,
    out: Path,
    recipe: Recipe,
    *,
    extra_replies: Path | None = None,
    name: str | None = None,
    threads: int | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Write a checkpoint to `out`, and return its `results.json`."""
    torch.set_num_threads(thread_count(threads))
    if (out / WEIGHTS).exists() and not (
        (out / RESULTS).exists() and "recipe" in read_json_object(out / RESULTS)
    ):
        raise InputError(f"{out}: holds a model that turnsight did not train; choose another folder")
    with staged(out, marker=WEIGHTS) as folder:  # first, so that a bad folder is refused before the long part
        examples = Examples.read(transcripts, labels, extra_replies, recipe, tell)
        folds = np.unique(examples.folds)[: None if recipe.cross_validate else 1]
        held_out = np.isin(examples.folds, folds)
        if len(np.unique(examples.targets[held_out, 0])) < 2:
            raise InputError(
                f"{labels}: fold {folds[0]} is held out, and needs corrections and other replies"
            )
        make_level1 = level1_maker(examples, recipe, Tables(recipe.pretrained))
        forecasts, readings = np.zeros_like(examples.targets), np.zeros_like(examples.targets)
        replied = examples.replies != NO_TEXT
        for fold in folds:
            inside = examples.folds == fold
            fitted = fit(examples, np.flatnonzero(~inside), make_level1, recipe, f"without fold {fold}")
            forecasts[inside] = fitted.forecast.logits(np.flatnonzero(inside))
            if fitted.reading:
                readings[inside & replied] = fitted.reading.logits(np.flatnonzero(inside & replied))
            tell(f"fold {fold}: AUROC {auroc(examples.targets[inside, 0], forecasts[inside, 0]):.3f}")
        if recipe.cross_validate:
            fitted = fit(examples, np.arange(len(forecasts)), make_level1, recipe, "all folds")

        def results_of(logits: np.ndarray, which: np.ndarray) -> dict[str, Any]:
            return calibrate(
                logits[which],
                examples.targets[which],
                [examples.rows[row] for row in np.flatnonzero(which)],
                examples.folds[which],
            )

        results = results_of(forecasts, held_out) | {"recipe": asdict(recipe)}
        if fitted.reading:
            results["reply"] = results_of(readings, held_out & replied)
        if not (interval := results["metrics"]["interval"]):
            tell("too few groups were held out for an interval, so no kind can be shown")
        elif interval[0] <= 0.5:
            tell("out of fold, this forecast cannot be told from chance; it needs more labels")
        forecast, reply = fitted.forecast, fitted.reading.network if fitted.reading else None
        Checkpoint(
            name or out.resolve().name, forecast.level1.encoder(), forecast.level2, results, reply
        ).save(folder)
    return results


def fit(
    examples: Examples, rows: Indices, make_level1: Callable[[Indices], Level1], recipe: Recipe, what: str
) -> Fitted:
    """Everything that is learned, vocabulary included, is learned here and from `rows` alone."""
    torch.manual_seed(recipe.seed)
    level1, reading, targets = make_level1(rows), None, examples.targets.copy()
    replied = rows[examples.replies[rows] != NO_TEXT]
    if isinstance(level1, Light) and len(replied):
        taught = None
        if recipe.teacher:
            taught = lesson(recipe.teacher, examples, replied, recipe.seed, f"teacher, {what}")
        reading = Reading(examples, level1)
        reading.fit(replied, taught, recipe.seed, f"replies, {what}")
        # How much a reply reads as a correction says more than its label's yes or no.
        read = torch.from_numpy(reading.logits(replied)).sigmoid().numpy()
        targets[replied] += recipe.soft_targets * (read - targets[replied])
    forecast = Forecast(examples, level1, recipe, reading.context() if reading and recipe.context else None)
    forecast.fit(rows, targets, f"forecast, {what}")
    return Fitted(forecast, reading)
