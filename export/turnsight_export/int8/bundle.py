"""`turnsight quantize`: add int8 graphs to a bundle, and judge them against its fp32 ones."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from turnsight.batch.pipeline import list_files, score_files
from turnsight.batch.summary import messages
from turnsight.bundle.folder import ENCODER, MESSAGE, REPLY, TEXT, Bundle, int8_name, quantised_graphs
from turnsight.bundle.manifest import ForecastSpec
from turnsight.errors import InputError
from turnsight.evaluation.labels import Label, Place, match_labels, read_labels
from turnsight.files import sha256
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score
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
        if bundle.forecast:
            manifest |= _quantize_forecast(bundle, bundle.forecast, scratch)
        if bundle.has_adapter:
            from turnsight_export.adapter.base_graph import add_int8 as add_to_adapter

            manifest["adapter"] = add_to_adapter(bundle, scratch)
        if not any(scratch.iterdir()):
            raise InputError(f"{folder}: nothing to quantise: an adapter without its base model's graph")
        write_manifest(scratch, manifest)


def drop_fp32(folder: Path) -> None:
    """Delete the fp32 graphs that have an int8 form. Only a bundle whose int8 passed may lose them."""
    bundle = Bundle.open(folder)
    spec = bundle.require_forecast()
    if not (spec.int8 and spec.int8.verdict and spec.int8.verdict.get("passed")):
        raise InputError(f"{folder}: its fp32 graphs were kept, because int8 has not passed")
    dropped = quantised_graphs(spec)
    hashes = {name: digest for name, digest in bundle.hashes.items() if name not in dropped}
    entries = {"precision": "int8", "int8": bundle.manifest["int8"] | {"only": True}, "sha256": hashes}
    with staged(bundle.folder) as scratch:
        write_manifest(scratch, bundle.manifest | entries)
    for name in dropped:
        (bundle.folder / name).unlink(missing_ok=True)


def _quantize_forecast(bundle: Bundle, spec: ForecastSpec, scratch: Path) -> dict[str, Any]:
    """Write the int8 graphs into `scratch`, and return the manifest's entries that change."""
    if "fp32" not in spec.precisions:
        raise InputError(f"{bundle.folder}: it has only int8 graphs; `turnsight export` makes the fp32 ones")
    for name in quantised_graphs(spec):
        target = scratch / int8_name(name)
        quantize_graph(
            bundle.file(name),
            target,
            weights_only=name == REPLY,
            one_text=name in (TEXT, MESSAGE),
            batched=name == ENCODER and not spec.light_encoder,
        )
    if spec.int8 and all(bundle.hashes.get(path.name) == sha256(path) for path in scratch.iterdir()):
        return {}  # a verdict holds for as long as its graphs do
    return {"precision": "fp32", "int8": {"encoder": int8_name(ENCODER), "verdict": None}}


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
    scores: list[list[Score]] = [[], []]
    seconds, truth, unreadable = [0.0, 0.0], dict[int, bool](), 0
    files = list_files(transcripts)
    runs = [score_files(model, files, cache=False) for model in models]
    for turn, found in enumerate(progress(files, "comparing")):
        start = len(scores[0])
        for which in (turn % 2, 1 - turn % 2):  # taking turns to go first shares the cost of a cold file
            began = time.perf_counter()
            result = next(runs[which])
            seconds[which] += time.perf_counter() - began
            scores[which] += result.scores
        for message in messages(result):
            tell(message)
        unreadable += bool(result.error)
        if len(scores[0]) != len(scores[1]):
            raise InputError(f"{found.source}: it changed while it was being compared")
        places = [Place.of(score) for score in result.scores]
        matched = match_labels(_labels_of(found.source, by_file), places, tell)
        truth |= {start + index: label.correction for index, label in matched.items()}
    if unreadable:
        raise InputError(f"int8 was not judged: {unreadable} of the files could not be read")
    if not scores[0]:
        raise InputError("int8 was not judged: the transcripts hold no boundary")
    if labels and not truth:
        raise InputError(f"{labels}: none of its labels belongs to these transcripts")
    exact, other = ([score.p_correction for score in some] for some in scores)
    fidelity, speed_up = Fidelity.of(exact, other, truth), seconds[0] / seconds[1]
    figures = asdict(fidelity) | {
        "passed": fidelity.passed,
        "breaches": fidelity.breaches,
        "speed_up": speed_up,
    }
    if models[0].config.language:
        figures |= _language_fidelity(scores[0], scores[1], truth)
    if fidelity.passed is None:
        tell(f"no verdict: that takes {MIN_BOUNDARIES} boundaries, and there are {fidelity.boundaries}")
    else:
        bundle = models[0].bundle
        precision = "int8" if fidelity.passed and speed_up >= _MIN_SPEED_UP else "fp32"
        entries = {"precision": precision, "int8": bundle.manifest["int8"] | {"verdict": figures}}
        with staged(bundle.folder) as scratch:
            write_manifest(scratch, bundle.manifest | entries)
    return figures | {"precision": Bundle.open(folder).manifest["precision"]}


def _language_fidelity(exact: list[Score], other: list[Score], truth: dict[int, bool]) -> dict[str, Any]:
    """In format 3, int8 also moves the readings and the endings. These figures do not decide the verdict."""
    before, after = (
        {
            row: p
            for row, score in enumerate(some)
            if score.reply and (p := score.reply.p_correction) is not None
        }
        for some in (exact, other)
    )
    same = [first.ending == second.ending for first, second in zip(exact, other, strict=True)]
    figures: dict[str, Any] = {"endings_kept": sum(same) / len(same)}
    if before:
        labels = {index: truth[row] for index, row in enumerate(before) if row in truth}
        figures["reading"] = asdict(Fidelity.of(list(before.values()), list(after.values()), labels))
    return figures


def _labels_of(source: str, by_file: dict[str, list[Label]]) -> list[Label]:
    """A label's `file` is relative to some folder above the transcript."""
    parts = Path(os.path.normpath(Path(source).absolute())).parts
    endings = (Path(*parts[start:]).as_posix() for start in range(len(parts)))
    return next((by_file[ending] for ending in endings if ending in by_file), [])
