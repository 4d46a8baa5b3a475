"""Exports a language model as a graph from token ids to one hidden state, with its tokenizer and template."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec
import onnx
import torch
from torch import nn

from turnsight.adapter.spec import BASE_TEMPLATE, BASE_TOKENIZER, AdapterSpec, BaseSpec
from turnsight.bundle.folder import Bundle
from turnsight.errors import ExportError
from turnsight_export.adapter.language_model import LanguageModel
from turnsight_export.graphs import write_graph
from turnsight_export.int8.rewrite import quantize_graph

GRAPH = "base.onnx"
INT8_GRAPH = "base.int8.onnx"
MAX_INLINE_BYTES = 2_000_000_000  # protobuf holds no message over 2 GiB


class LastHiddenState(nn.Module):
    """The model without its vocabulary projection."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.body = network.base_model

    def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
        # Without a mask, transformers looks for packed sequences with an operator that ONNX lacks.
        output = self.body(input_ids=input_ids, attention_mask=torch.ones_like(input_ids), use_cache=False)
        state: torch.Tensor = output[0][:, -1]
        return state


def export_base(model: LanguageModel, folder: Path) -> BaseSpec:
    tokenizer = getattr(model.tokenizer, "backend_tokenizer", None)
    if tokenizer is None:
        raise ExportError(f"{model.name}: its tokenizer has no form that the tokenizers library can run")
    tokenizer.save(str(folder / BASE_TOKENIZER), pretty=False)
    (folder / BASE_TEMPLATE).write_bytes(model.tokenizer.get_chat_template().encode())
    example = torch.tensor([model.token_ids([{"role": "user", "content": "Why?"}])])
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        traced = Path(scratch) / GRAPH
        write_graph(
            LastHiddenState(model.network),
            {"input_ids": example},
            ["hidden"],
            traced,
            {"input_ids": {1: "tokens"}},
        )
        files = _gather(traced, folder)
    return BaseSpec({"fp32": files}, "fp32", model.context_length, model.tokenizer.special_tokens_map)


def _gather(traced: Path, folder: Path) -> list[str]:
    """Move a graph to `folder`. If it is large, join torch's many weight files into one."""
    parts = list(traced.parent.iterdir())
    if len(parts) == 1 and traced.stat().st_size <= MAX_INLINE_BYTES:
        traced.rename(folder / GRAPH)
        return [GRAPH]
    weights = f"{GRAPH}.data"
    onnx.save(onnx.load(traced), folder / GRAPH, save_as_external_data=True, location=weights)
    return [GRAPH, weights]


def add_int8(bundle: Bundle, folder: Path) -> dict[str, Any]:
    """Write an int8 copy of the graph into `folder`, and return the manifest's new `adapter` entry.

    The default precision stays as it is: only graded answers can tell what int8 costs a given model.
    """
    base, entry = AdapterSpec.of(bundle).base, dict(bundle.manifest["adapter"])
    if base is None:
        return entry
    graph, *_weights = (bundle.file(name) for name in base.files["fp32"])
    quantize_graph(graph, folder / INT8_GRAPH)
    written = sorted(path.name for path in folder.glob(f"{INT8_GRAPH}*"))
    return entry | {"base": msgspec.to_builtins(base) | {"files": base.files | {"int8": written}}}
