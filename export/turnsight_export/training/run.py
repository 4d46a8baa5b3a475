"""`turnsight train`: fit without the held-out folds, calibrate on them, and save a checkpoint."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from turnsight.bundle.folder import read_json_object
from turnsight.bundle.graph import Floats, thread_count
from turnsight.errors import InputError
from turnsight.evaluation.metrics import auroc
from turnsight_export.checkpoint import RESULTS, WEIGHTS, Checkpoint
from turnsight_export.networks.language import READING, STANDING, LanguageNetwork
from turnsight_export.staging import staged
from turnsight_export.training.descent import Indices
from turnsight_export.training.examples import NO_TEXT, Examples
from turnsight_export.training.forecast import Forecast
from turnsight_export.training.language import Language
from turnsight_export.training.level1 import Level1, Light, level1_maker
from turnsight_export.training.reading import Reading
from turnsight_export.training.recipe import Recipe
from turnsight_export.training.results import calibrate, language_results, person_error
from turnsight_export.training.side_data import Judgement, MadeUp, read_lines
from turnsight_export.training.table import Tables
from turnsight_export.training.teacher import lesson


def train_checkpoint(
    transcripts: Path,
    labels: Path,
    out: Path,
    recipe: Recipe,
    *,
    extra_replies: Path | Sequence[Path] | None = None,
    judgements: Path | None = None,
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
    if recipe.language and not judgements:
        raise InputError("a transformer for messages learns its heads from judgements; give --judgements")
    if judgements and not recipe.language:
        raise InputError("only a transformer for messages learns from judgements; give --language")
    work = out.resolve().with_name(f"{out.resolve().name}.fine-tuning.work")
    with staged(out, marker=WEIGHTS) as folder:  # first, so that a bad folder is refused before the long part
        files = [extra_replies] if isinstance(extra_replies, Path) else extra_replies or []
        made_up = [message for file in files for message in read_lines(file, MadeUp)]
        judged = read_lines(judgements, Judgement) if judgements else []
        examples = Examples.read(transcripts, labels, recipe, tell, made_up, judged)
        fitted, results = _fit_and_calibrate(examples, recipe, work, tell)
        if not (interval := results["metrics"]["interval"]):
            tell("too few groups were held out for an interval, so no kind can be shown")
        elif interval[0] <= 0.5:
            tell("out of fold, this forecast cannot be told from chance; it needs more labels")
        fitted.checkpoint(name or out.resolve().name, results).save(folder)
    shutil.rmtree(work, ignore_errors=True)
    return results


class Fitted:
    """Everything that is learned, vocabulary included, is learned here and from `rows` alone."""

    def __init__(
        self, examples: Examples, rows: Indices, level1: Level1, recipe: Recipe, work: Path, what: str
    ) -> None:
        self._examples = examples
        self._recipe = recipe
        self.reading: Reading | None = None
        self.language: Language | None = None
        targets = examples.targets.copy()
        replied = rows[examples.replies[rows] != NO_TEXT]
        inputs: dict[str, Floats] = {}
        if recipe.language:
            self.language = Language(LanguageNetwork.pretrained(recipe.language))
            self.language.fit(examples, rows, recipe, work)
            inputs = self.language.level2_inputs(examples)
        if isinstance(level1, Light) and len(replied):
            taught = None
            if recipe.teacher:
                taught = lesson(recipe.teacher, examples, replied, recipe.seed, f"teacher, {what}")
            self.reading = Reading(examples, level1)
            self.reading.fit(replied, taught, recipe, f"replies, {what}")
            # How much a reply reads as a correction says more than its label's yes or no.
            read = torch.from_numpy(self.readings(replied)).sigmoid().numpy()
            targets[replied] += recipe.soft_targets * (read - targets[replied])
            if recipe.context:
                inputs["context"] = self.reading.context()
        self.forecast = Forecast(examples, level1, recipe, inputs)
        # The judge saw no tool events, so its forecasts would teach level 2 to ignore them.
        self.forecast.fit(rows[examples.labelled[rows]], targets, f"forecast, {what}")

    def readings(self, rows: Indices) -> Floats:
        """The logits of the replies of `rows`, mixed as the runtime mixes them."""
        assert self.reading
        logits = self.reading.logits(rows)
        if self.language:
            replies = [self._examples.rows[row].prose.reply or "" for row in rows]
            logits += self._recipe.reading_share * (self.language.messages(replies)[:, READING] - logits)
        return logits

    def checkpoint(self, name: str, results: dict[str, Any]) -> Checkpoint:
        return Checkpoint(
            name,
            self.forecast.level1.encoder(),
            self.forecast.level2,
            results,
            self.reading.network if self.reading else None,
            self.language.network if self.language else None,
        )


def _fit_and_calibrate(
    examples: Examples, recipe: Recipe, work: Path, tell: Callable[[str], None]
) -> tuple[Fitted, dict[str, Any]]:
    splits = _splits(examples, recipe)
    held_out = np.isin(examples.folds, np.concatenate(splits))
    make_level1 = level1_maker(examples, recipe, Tables(recipe.pretrained))

    def fit(rows: Indices, what: str) -> Fitted:
        torch.manual_seed(recipe.seed)
        return Fitted(examples, rows, make_level1(rows), recipe, work, what)

    forecasts, readings = np.zeros_like(examples.targets), np.zeros_like(examples.targets)
    replied = examples.replies != NO_TEXT
    for folds in splits:
        inside, name = np.isin(examples.folds, folds), f"fold {' and '.join(map(str, folds))}"
        fitted = fit(np.flatnonzero(~inside), f"without {name}")
        rows = np.flatnonzero(inside & examples.labelled)
        forecasts[rows] = fitted.forecast.outputs(rows)[0]
        if fitted.reading:
            readings[inside & replied] = fitted.readings(np.flatnonzero(inside & replied))
        tell(f"{name}: AUROC {auroc(examples.targets[rows, 0], forecasts[rows, 0]):.3f}")
    results = calibrate(forecasts, examples, np.flatnonzero(held_out & examples.labelled))
    if fitted.reading:
        rows = np.flatnonzero(held_out & replied)
        results["reply"] = calibrate(readings, examples, rows)
        results["reply"] |= person_error(readings, results["reply"]["platt"]["corr"], examples, rows)
    if fitted.language:
        rows = np.flatnonzero(held_out & [row.judgement is not None for row in examples.rows])
        standing = fitted.language.messages([examples.rows[row].prose.request for row in rows])[:, STANDING]
        _, endings, request_types = fitted.forecast.outputs(rows)
        results["language"] = language_results(endings, request_types, standing, examples, rows)
        results["language"]["reading_share"] = recipe.reading_share
    if recipe.cross_validate:
        fitted = fit(np.arange(len(forecasts)), "all folds")
    return fitted, results | {"recipe": asdict(recipe)}


def _splits(examples: Examples, recipe: Recipe) -> list[list[int]]:
    """The folds to hold out, in each fit."""
    folds: list[int] = np.unique(examples.folds).tolist()
    if recipe.cross_validate:
        return [[fold] for fold in folds]
    held_out = folds[: recipe.held_out_folds]
    if held_out == folds:
        raise InputError(f"the labels have {len(folds)} folds, so holding out these leaves none to train on")
    if len(np.unique(examples.targets[np.isin(examples.folds, held_out) & examples.labelled, 0])) < 2:
        raise InputError(f"fold {folds[0]} is held out, and needs corrections and other replies")
    return [held_out]
