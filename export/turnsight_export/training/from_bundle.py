"""`turnsight train --from`: fine-tune a forecaster on a team's labels, with its own weights frozen."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from turnsight.bundle.folder import LEVEL2, MANIFEST, Bundle
from turnsight.bundle.manifest import Heads, Platt
from turnsight.bundle.store import DEFAULT_BUNDLE, LIGHT_BUNDLE, locate
from turnsight.catalog.verifying import files_of
from turnsight.errors import InputError
from turnsight.evaluation import metrics
from turnsight.evaluation.calibration import (
    MIN_TO_FIT,
    HeadsRefit,
    as_readings,
    check_destination,
    refit_heads,
    with_heads,
    without_int8_verdict,
)
from turnsight.evaluation.figures import MIN_GROUPS, Case, Truth
from turnsight.evaluation.gathering import LocatedLabels
from turnsight.scoring.model import Model
from turnsight_export.checkpoint import WEIGHTS, Checkpoint
from turnsight_export.forecast_graphs import export_forecast
from turnsight_export.networks.adjustment import Adjustment
from turnsight_export.staging import staged, write_manifest
from turnsight_export.training.examples import deal_into_folds
from turnsight_export.training.frozen import FrozenTurns
from turnsight_export.training.tuning_report import Tuning

# The penalty on standardised features. It is fixed, so that a few labels move the forecast only a little.
_RIDGE = 3000
_MIN_SPREAD = 0.02


def fine_tune(
    source: str | Path,
    labels: Path,
    out: Path,
    *,
    transcripts: Path | None = None,
    name: str | None = None,
    threads: int | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Tuning:
    """Write a tuned copy of the bundle or checkpoint `source` to `out`, and return what was measured."""
    torch.set_num_threads(1)  # its work here comes in pieces that are too small to share
    origin = locate(source).folder
    if not source or not origin.is_dir():
        known = f"a bundle, a checkpoint, {DEFAULT_BUNDLE} or {LIGHT_BUNDLE}"
        raise InputError(f"{str(source)!r} is no folder and no model's name; --from takes {known}")
    check_destination(Bundle(origin, {}), out)
    located = LocatedLabels.find(labels, transcripts)
    with staged(out) as folder:
        write_manifest(folder, _copy_or_export(origin, folder))
        model = Model(folder, threads=threads)
        if "fine_tuning" in model.bundle.manifest:
            tell(f"{model.name} is fine-tuned already; if it saw these labels, the figures are too good")
        adjustment = Adjustment(model.forecaster.level2.graph.inputs)
        turns = FrozenTurns(model, adjustment, located, tell)
        if shortage := _shortage(turns.cases):
            raise InputError(f"{labels}: too few labels to fine-tune: {shortage}")
        heads = _with_unit_slope(model.config.heads, turns)
        held_out = _out_of_fold(turns, heads)
        forecast, reading = refit_heads(heads, held_out, []), _refit_reading(model, turns.cases, tell)
        adjustment.set(*_fit(turns, np.full(len(held_out), True)))
        adjustment.merge_into(folder / LEVEL2, turns.probes, batched=model.config.level2_takes_batches)
        tuning = Tuning.of(model.name, turns.cases, held_out)
        entries = _manifest(model, tuning, forecast, reading)
        write_manifest(folder, entries | {"model": name or out.resolve().name})
    return tuning


def _copy_or_export(origin: Path, folder: Path) -> dict[str, Any]:
    """Put the source's graphs into `folder`, and return its manifest. Its card would not describe them."""
    if not any(origin.glob(MANIFEST)) and not any(origin.glob(f"onnx/{MANIFEST}")):
        if not (origin / WEIGHTS).exists():
            raise InputError(f"{origin}: not a bundle or a checkpoint: it has no {MANIFEST} and no {WEIGHTS}")
        return export_forecast(Checkpoint.read(origin), folder)
    bundle = Bundle.open(origin)
    bundle.require_forecast()
    for file in files_of(bundle):
        shutil.copyfile(bundle.file(file), folder / file)
    return bundle.manifest | {"sha256": {}}


def _shortage(cases: Sequence[Case], groups: int = MIN_GROUPS) -> str | None:
    corrections = sum(case.corrected for case in cases)
    needs = (
        (MIN_TO_FIT, corrections, "corrections"),
        (MIN_TO_FIT, len(cases) - corrections, "replies that are not corrections"),
        (groups, len({case.group for case in cases}), "conversations, to hold some out"),
    )
    return next(
        (f"it needs {least} {what}; found {found}" for least, found, what in needs if found < least), None
    )


def _fit(turns: FrozenTurns, rows: np.ndarray) -> tuple[metrics.Floats, float]:
    """The adjustment's weights and bias. Its mean on `rows` is zero, so it changes only the ranking.

    If it also learned the base rate, each fold would get another one, which distorts a pooled AUROC.
    """
    features, logits = turns.features[rows], turns.logits[rows, 0]
    outcomes = np.array([case.outcome for case in turns.cases])[rows]
    spread = np.maximum(features.std(0), _MIN_SPREAD)
    offset = logits + metrics.shift_to_mean(logits, float(outcomes.mean()))
    weights = metrics.fit_logistic(features / spread, outcomes, _RIDGE, offset)[0] / spread
    return weights, float(-features.mean(0) @ weights)


def _with_unit_slope(heads: Heads, turns: FrozenTurns) -> Heads:
    """The old slope may be flat or negative. The old mean stays, since rare kinds are scaled as it is."""
    mean = float(np.mean([case.score.p_correction for case in turns.cases]))
    return replace(heads, correction=Platt(1, metrics.shift_to_mean(turns.logits[:, 0], mean)))


def _out_of_fold(turns: FrozenTurns, heads: Heads) -> list[Case]:
    """The cases, each with the forecast of an adjustment that was fitted without its group."""
    folds, shifts = deal_into_folds([case.group for case in turns.cases]), np.zeros(len(turns.cases))
    for fold in np.unique(folds):
        weights, bias = _fit(turns, folds != fold)
        shifts[folds == fold] = turns.features[folds == fold] @ weights + bias
    forecasts = map(heads, (turns.logits + shifts[:, None]).tolist())
    return [
        replace(case, score=replace(case.score, p_correction=p_correction, kinds=kinds))
        for case, (p_correction, kinds) in zip(turns.cases, forecasts, strict=True)
    ]


def _refit_reading(model: Model, cases: Sequence[Case], tell: Callable[[str], None]) -> HeadsRefit | None:
    """The reader has not learned from these labels, so all of them can calibrate it."""
    if not model.config.reply_heads:
        return None
    if shortage := _shortage(read := as_readings(cases), groups=1):
        tell(f"too few replies have a reading, so the readings stay as they are: {shortage}")
        return None
    return refit_heads(model.config.reply_heads, read, [])


def _manifest(
    model: Model, tuning: Tuning, forecast: HeadsRefit, reading: HeadsRefit | None
) -> dict[str, Any]:
    """The new calibration, and none of the figures that were measured under the old one."""
    spec, entries = model.config, with_heads(model.bundle.manifest, forecast)
    reading_slope = spec.calibration.reading_slope if spec.calibration else None
    if reading:
        entries["reply"], reading_slope = with_heads(entries["reply"], reading), reading.slope
    slopes = {"forecast_slope": forecast.slope, "reading_slope": reading_slope}
    return without_int8_verdict(entries, spec) | {
        "metrics": {"boundaries": tuning.turns, "positives": tuning.corrections, "auroc": tuning.auroc_after},
        "calibration": {"against": Truth.LABELS, "fitted_turns": tuning.turns, **slopes},
        "fine_tuning": tuning.to_json(),
    }
