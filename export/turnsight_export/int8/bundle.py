"""`turnsight quantize`: add int8 graphs to a bundle, and judge them against its fp32 ones."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from turnsight.batch.pipeline import list_files, score_files
from turnsight.batch.summary import messages
from turnsight.bundle.folder import ENCODER, ENCODER_INT8, Bundle
from turnsight.errors import InputError
from turnsight.evaluation.labels import Label, Place, match_labels, read_labels
from turnsight.files import sha256
from turnsight.scoring.model import Model
from turnsight_export.int8.fidelity import MIN_BOUNDARIES, Fidelity
from turnsight_export.int8.rewrite import quantize_graph
from turnsight_export.staging import staged, write_manifest
from turnsight_export.training.descent import progress

_MIN_SPEED_UP = 1.1  # anything less is within the noise of one measurement


def add_int8(folder: Path) -> None:
    """Write the int8 graphs. The bundle's default is fp32 until `judge_int8` finds otherwise."""
    bundle = Bundle.open(folder)
    manifest = dict(bundle.manifest)
    with staged(bundle.folder) as scratch:
        if "d_vec" in manifest or "adapter" not in manifest:
            bundle.require_forecast()
            # Level 2 is a sliver of the time and the last step before the logit, so it stays exact.
            quantize_graph(bundle.file(ENCODER), scratch / ENCODER_INT8)
            unchanged = manifest.get("sha256", {}).get(ENCODER_INT8) == sha256(scratch / ENCODER_INT8)
            if not (unchanged and "int8" in manifest):  # a verdict holds for as long as its graph does
                manifest |= {"precision": "fp32", "int8": {"encoder": ENCODER_INT8, "verdict": None}}
        if "adapter" in manifest:
            from turnsight_export.adapter.base_graph import add_int8 as add_to_adapter

            manifest["adapter"] = add_to_adapter(bundle, scratch)
        if not any(scratch.iterdir()):
            raise InputError(f"{folder}: nothing to quantise: an adapter without its base model's graph")
        write_manifest(scratch, manifest)


def judge_int8(
    folder: Path,
    transcripts: Sequence[str],
    labels: Path | None = None,
    *,
    threads: int | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Score `transcripts` in both precisions, record the verdict if there is one, and return the figures."""
    by_file = read_labels(labels) if labels else {}
    models = [Model(folder, precision, threads) for precision in ("fp32", "int8")]
    forecasts: list[list[float]] = [[], []]
    seconds, truth, unreadable = [0.0, 0.0], dict[int, bool](), 0
    files = list_files(transcripts)
    runs = [score_files(model, files, cache=False) for model in models]
    for turn, found in enumerate(progress(files, "comparing")):
        start = len(forecasts[0])
        for which in (turn % 2, 1 - turn % 2):  # taking turns to go first shares the cost of a cold file
            began = time.perf_counter()
            result = next(runs[which])
            seconds[which] += time.perf_counter() - began
            forecasts[which] += [score.p_correction for score in result.scores]
        for message in messages(result):
            tell(message)
        unreadable += bool(result.error)
        if len(forecasts[0]) != len(forecasts[1]):
            raise InputError(f"{found.source}: it changed while it was being compared")
        places = [Place.of(score) for score in result.scores]
        matched = match_labels(_labels_of(found.source, by_file), places, tell)
        truth |= {start + index: label.correction for index, label in matched.items()}
    if unreadable:
        raise InputError(f"int8 was not judged: {unreadable} of the files could not be read")
    if not forecasts[0]:
        raise InputError("int8 was not judged: the transcripts hold no boundary")
    if labels and not truth:
        raise InputError(f"{labels}: none of its labels belongs to these transcripts")
    fidelity, speed_up = Fidelity.of(forecasts[0], forecasts[1], truth), seconds[0] / seconds[1]
    figures = asdict(fidelity) | {
        "passed": fidelity.passed,
        "breaches": fidelity.breaches,
        "speed_up": speed_up,
    }
    if fidelity.passed is None:
        tell(f"no verdict: that takes {MIN_BOUNDARIES} boundaries, and there are {fidelity.boundaries}")
    else:
        bundle = models[0].bundle
        precision = "int8" if fidelity.passed and speed_up >= _MIN_SPEED_UP else "fp32"
        entries = {"precision": precision, "int8": bundle.manifest["int8"] | {"verdict": figures}}
        with staged(bundle.folder) as scratch:
            write_manifest(scratch, bundle.manifest | entries)
    return figures | {"precision": Bundle.open(folder).manifest["precision"]}


def _labels_of(source: str, by_file: dict[str, list[Label]]) -> list[Label]:
    """A label's `file` is relative to some folder above the transcript."""
    parts = Path(os.path.normpath(Path(source).absolute())).parts
    endings = (Path(*parts[start:]).as_posix() for start in range(len(parts)))
    return next((by_file[ending] for ending in endings if ending in by_file), [])
