"""Turns an adapter, and if asked its language model, into ONNX graphs that agree with PyTorch."""

import math
import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn

from turnsight.adapter import Adapter, Thresholds
from turnsight.adapter.inputs import Prompt
from turnsight.adapter.probes import MAX_SHIFT, shift
from turnsight.adapter.spec import HEAD, LAYER, POSITION, AdapterSpec
from turnsight.bundle.folder import MANIFEST, Bundle
from turnsight.bundle.graph import Graph
from turnsight.bundle.store import locate
from turnsight.errors import BundleError, ExportError
from turnsight_export.adapter.base_graph import export_base
from turnsight_export.adapter.checkpoint import CONFIG, WEIGHTS, Checkpoint
from turnsight_export.adapter.language_model import LanguageModel
from turnsight_export.graphs import require_close, write_graph

LOGIT_TOLERANCE = 1e-5
PROBABILITY_TOLERANCE = 1e-3
STATE_TOLERANCE = 1e-3  # of the state's largest value

# Of other lengths and shapes than the prompt that is traced.
TEST_PROMPTS: tuple[Prompt, ...] = (
    "Which river flows through Vienna?",
    "  Wie hoch ist die Zugspitze?\n富士山は? <b>1 & 2</b> ",
    [
        {"role": "user", "content": "Name a prime between 20 and 28."},
        {"role": "assistant", "content": "23."},
        {"role": "user", "content": "And the next?"},
    ],
)


_COPIED_KEYS = (
    "base_sha256",
    "system_prompt",
    "calibration",
    "answer_head",
    "fallback_head",
    "answer_state_head",
    "worth_using",
)


class _HeadAndDistance(nn.Module):
    def __init__(self, head: nn.Module, domain: nn.Module | None) -> None:
        super().__init__()
        self.parts = nn.ModuleList([head] if domain is None else [head, domain])

    def forward(self, hidden: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(part(hidden) for part in self.parts)


def export_adapter(adapter: Path, folder: Path, base: str | None = None) -> dict[str, Any]:
    """Write the graphs into `folder`, and return what its manifest should hold under `adapter`.

    `adapter` is a checkpoint's folder, or a bundle's folder or name.
    """
    source = locate(adapter).folder
    is_bundle = not (source / WEIGHTS).exists() and any(
        (source / at / MANIFEST).exists() for at in ("", "onnx")
    )
    entry = _copy_head(Bundle.open(source), folder) if is_bundle else _export_head(source, folder)
    if base is not None:
        model, spec = LanguageModel(base, attention="eager"), AdapterSpec.parse(entry, source)
        _require_own_base(spec, model)
        entry["base_model"] = spec.base_model or base
        entry["base"] = msgspec.to_builtins(
            export_base(model, folder, spec.answer_state_head.layer if spec.answer_state_head else None)
        )
        try:
            _check_from_prompt(model, Bundle(folder, {"adapter": entry}))
        except BundleError as error:
            cause = str(error).removeprefix(f"{folder}{os.sep}")  # the folder is about to be removed
            raise ExportError(f"{base}: this architecture does not survive the export: {cause}") from error
    return entry


def _copy_head(bundle: Bundle, folder: Path) -> dict[str, Any]:
    AdapterSpec.of(bundle)
    shutil.copyfile(bundle.file(HEAD), folder / HEAD)
    return {key: value for key, value in bundle.manifest["adapter"].items() if key != "base"}


def _export_head(source: Path, folder: Path) -> dict[str, Any]:
    checkpoint = Checkpoint.read(source)
    config = checkpoint.config
    entry = {
        # A published adapter may use the key `version` for something else, so ours has a longer name.
        "version": config.get("turnsight_version", 1),
        "base_model": checkpoint.base_model,
        "width": checkpoint.width,
        "layer": config.get("layer", LAYER),
        "position": config.get("position", POSITION),
        **{key: config.get(key) for key in _COPIED_KEYS},
        "thresholds": config.get("thresholds", asdict(Thresholds())),
        "probes": config.get("probes", []),
    }
    AdapterSpec.parse(entry, source / CONFIG)
    module, names = _HeadAndDistance(checkpoint.head, checkpoint.domain), ["logits", "distance"]
    hidden = torch.randn(9, checkpoint.width, generator=torch.Generator().manual_seed(0))
    logits, *distance = module(hidden)
    write_graph(module, {"hidden": hidden[:2]}, names[: len(module.parts)], folder / HEAD)
    found = Graph(folder / HEAD, threads=1).run({"hidden": hidden.numpy()}, *names[: len(module.parts)])
    # Far from zero float32 itself is coarser than the tolerance, and the sigmoid is flat.
    require_close(HEAD, found[0], logits, LOGIT_TOLERANCE * max(1.0, float(logits.abs().max()) / 4))
    if distance:
        require_close("the distance", found[1], distance[0], STATE_TOLERANCE * float(distance[0].max()))
    return entry


def _require_own_base(spec: AdapterSpec, model: LanguageModel) -> None:
    width = len(model.published_hidden_state([0]))
    if width != spec.width:
        raise ExportError(f"{model.name}: has width {width}, but the adapter takes {spec.width}")
    if spec.base_sha256 and spec.base_sha256 != model.fingerprint:
        raise ExportError(
            f"{model.name}: not the weights that the adapter was trained on ({spec.base_model}); train one "
            f"for this model, or remove `base_sha256` from {CONFIG} or {MANIFEST} to export it anyway"
        )
    if spec.probes:
        states = np.stack([model.hidden_state(probe.messages) for probe in spec.probes])
        if (moved := shift(spec.probes, states)) > MAX_SHIFT:
            raise ExportError(
                f"{model.name}: its hidden states are not those that the adapter was trained on "
                f"({spec.base_model}): their shift is {moved:.2f}, and the limit is {MAX_SHIFT}"
            )


def _check_from_prompt(model: LanguageModel, bundle: Bundle) -> None:
    """The runtime against transformers: the same tokens, hidden state and probability."""
    adapter = Adapter(bundle, "fp32", threads=1, thresholds=Thresholds())
    for prompt in TEST_PROMPTS:
        messages = adapter.messages(prompt)
        ids = model.token_ids(messages)
        if adapter.backbone().token_ids(messages) != ids:
            raise ExportError(f"{model.name}: the runtime and transformers tokenise a prompt differently")
        if len(ids) > (model.context_length or len(ids)):
            continue
        ours, theirs = adapter.backbone().hidden_state(messages), model.published_hidden_state(ids)
        # The probability alone would hide a wrong state wherever the sigmoid is flat.
        require_close("the hidden state", ours, theirs, STATE_TOLERANCE * float(theirs.abs().max()))
        expected = adapter.score_hidden(theirs).p_wrong
        require_close("p_wrong", adapter.score_hidden(ours).p_wrong, expected, PROBABILITY_TOLERANCE)
        if (head := adapter.spec.answer_state_head) and len(ids) + 8 <= (model.context_length or math.inf):
            answer = model.tokenizer.encode("It is.", add_special_tokens=False)
            theirs = model.all_hidden_states(ids + answer)[head.layer][0, len(ids) :].mean(0)
            ours = adapter.backbone().states(messages, "It is.")[1]
            require_close("the answer's state", ours, theirs, STATE_TOLERANCE * float(theirs.abs().max()))
