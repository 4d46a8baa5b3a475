"""Turns an adapter, and if asked its language model, into ONNX graphs that agree with PyTorch."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import torch

from turnsight.adapter import Adapter, Thresholds
from turnsight.adapter.inputs import Prompt
from turnsight.adapter.spec import HEAD, LAYER, POSITION, SIGMOID, AdapterSpec
from turnsight.bundle.folder import Bundle
from turnsight.bundle.graph import Graph
from turnsight.errors import BundleError, ExportError
from turnsight_export.adapter.base_graph import export_base
from turnsight_export.adapter.checkpoint import CONFIG, Checkpoint
from turnsight_export.adapter.language_model import LanguageModel
from turnsight_export.graphs import require_close, write_graph

LOGIT_TOLERANCE = 1e-5
PROBABILITY_TOLERANCE = 1e-3
STATE_TOLERANCE = 1e-3  # of the state's largest value

# Of other lengths and shapes than the prompt that is traced.
PROBES: tuple[Prompt, ...] = (
    "Which river flows through Vienna?",
    "  Wie hoch ist die Zugspitze?\n富士山は? <b>1 & 2</b> ",
    [
        {"role": "user", "content": "Name a prime between 20 and 28."},
        {"role": "assistant", "content": "23."},
        {"role": "user", "content": "And the next?"},
    ],
)


def export_adapter(adapter: Path, folder: Path, base: str | None = None) -> dict[str, Any]:
    """Write the graphs into `folder`, and return what its manifest should hold under `adapter`."""
    checkpoint = Checkpoint.read(adapter)
    config = checkpoint.config
    entry = {
        "base_model": checkpoint.base_model or base,
        "width": checkpoint.width,
        "layer": config.get("layer", LAYER),
        "position": config.get("position", POSITION),
        **{key: config.get(key) for key in ("system_prompt", "calibration", "answer_head", "worth_using")},
        "thresholds": config.get("thresholds", asdict(Thresholds())),
    }
    AdapterSpec.parse(entry, adapter / CONFIG)
    _export_head(checkpoint, folder / HEAD)
    if base is not None:
        model = LanguageModel(base, attention="eager")
        _require_own_base(checkpoint, model)
        entry["base"] = msgspec.to_builtins(export_base(model, folder))
        try:
            _check_from_prompt(checkpoint, model, Bundle(folder, {"adapter": entry}))
        except BundleError as error:
            cause = str(error).removeprefix(f"{folder}{os.sep}")  # the folder is about to be removed
            raise ExportError(f"{base}: this architecture does not survive the export: {cause}") from error
    return entry


def _export_head(checkpoint: Checkpoint, path: Path) -> None:
    hidden = torch.randn(9, checkpoint.width, generator=torch.Generator().manual_seed(0))
    write_graph(checkpoint.head, {"hidden": hidden[:2]}, ["logits"], path)
    (logits,) = Graph(path, threads=1).run({"hidden": hidden.numpy()}, "logits")
    expected = checkpoint.head(hidden)
    # Far from zero float32 itself is coarser than the tolerance, and the sigmoid is flat.
    scale = max(1.0, float(expected.abs().max()) / 4)
    require_close(path.name, logits, expected, LOGIT_TOLERANCE * scale)


def _require_own_base(checkpoint: Checkpoint, model: LanguageModel) -> None:
    width = len(model.published_hidden_state([0]))
    if width != checkpoint.width:
        raise ExportError(f"{model.name}: has width {width}, but the adapter takes {checkpoint.width}")
    if (trained_on := checkpoint.config.get("base_sha256")) and trained_on != model.fingerprint:
        raise ExportError(
            f"{model.name}: not the weights that the adapter was trained on ({checkpoint.base_model}); "
            f"train one for this model, or remove `base_sha256` from {CONFIG} to export it anyway"
        )


def _check_from_prompt(checkpoint: Checkpoint, model: LanguageModel, bundle: Bundle) -> None:
    """The runtime against transformers: the same tokens, hidden state and probability."""
    adapter = Adapter(bundle, "fp32", threads=1, thresholds=Thresholds())
    calibrate = adapter.spec.calibration or SIGMOID
    for prompt in PROBES:
        messages = adapter.messages(prompt)
        ids = model.token_ids(messages)
        if adapter.backbone().token_ids(messages) != ids:
            raise ExportError(f"{model.name}: the runtime and transformers tokenise a prompt differently")
        if len(ids) > (model.context_length or len(ids)):
            continue
        ours, theirs = adapter.backbone().hidden_state(messages), model.published_hidden_state(ids)
        # The probability alone would hide a wrong state wherever the sigmoid is flat.
        require_close("the hidden state", ours, theirs, STATE_TOLERANCE * float(theirs.abs().max()))
        expected = calibrate(float(checkpoint.head(theirs)))
        require_close("p_wrong", adapter.score_hidden(ours).p_wrong, expected, PROBABILITY_TOLERANCE)
