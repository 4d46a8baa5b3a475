"""Exports a language model as a graph from token ids to one hidden state, with its tokenizer and template."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec
import onnx
import torch
from torch import nn
from transformers import DynamicCache

from turnsight.adapter.spec import BASE_TEMPLATE, BASE_TOKENIZER, AdapterSpec, BaseSpec
from turnsight.bundle.folder import Bundle
from turnsight.errors import ExportError, first_line
from turnsight_export.adapter.language_model import LanguageModel, cache_argument
from turnsight_export.graphs import write_graph
from turnsight_export.int8.rewrite import quantize_graph

GRAPH = "base.onnx"
WEIGHTS = "base.onnx.data"
INT8_GRAPH = "base.int8.onnx"
MAX_INLINE_BYTES = 100_000_000  # ONNX Runtime holds inline weights twice while it loads them


class RecordingCache(DynamicCache):
    """Also lists the keys and values of the new tokens alone."""

    def __init__(self) -> None:
        super().__init__()
        self.added: list[torch.Tensor] = []

    def update(self, keys: torch.Tensor, values: torch.Tensor, *args: Any, **options: Any) -> Any:  # type: ignore[override]
        self.added += [keys, values]
        return super().update(keys, values, *args, **options)


class LastHiddenState(nn.Module):
    """The model without its vocabulary projection, and with a key-value cache.

    `past` and the second output are [tokens, 2 x layers, heads, head size]. With the tokens first,
    the runtime can pass the filled part of one array and copy nothing.
    """

    def __init__(self, network: Any, middle_layer: int | None) -> None:
        super().__init__()
        self.body, self.middle_layer = network.base_model, middle_layer
        self.cache_name = cache_argument(self.body)

    def forward(self, input_ids: torch.Tensor, past: torch.Tensor | None = None) -> tuple[torch.Tensor, ...]:
        cache, (batch, length) = RecordingCache(), input_ids.shape
        if past is not None:
            length = length + past.shape[0]
            for layer in range(past.shape[1] // 2):
                # ONNX Runtime would fuse single indices into one Split, which copies all layers at once.
                pair = past.index_select(1, torch.tensor([2 * layer, 2 * layer + 1]))
                keys, values = (pair[:, part].transpose(0, 1).expand(batch, -1, -1, -1) for part in (0, 1))
                cache.update(keys, values, layer)
            cache.added.clear()
        # Without a mask, transformers looks for packed sequences with an operator that ONNX lacks.
        mask = input_ids.new_ones(batch, length)
        output = self.body(
            input_ids=input_ids,
            attention_mask=mask,
            use_cache=True,
            output_hidden_states=True,
            **{self.cache_name: cache},
        )
        present = torch.stack([part[0].transpose(0, 1) for part in cache.added], dim=1)
        middle = [output.hidden_states[self.middle_layer]] if self.middle_layer else []
        return output[0][:, -1], present, *middle


def export_base(model: LanguageModel, folder: Path, middle_layer: int | None) -> BaseSpec:
    tokenizer = getattr(model.tokenizer, "backend_tokenizer", None)
    if tokenizer is None:
        raise ExportError(f"{model.name}: its tokenizer has no form that the tokenizers library can run")
    tokenizer.save(str(folder / BASE_TOKENIZER), pretty=False)
    (folder / BASE_TEMPLATE).write_bytes(model.tokenizer.get_chat_template().encode())
    ids, module = (
        torch.tensor([model.token_ids([{"role": "user", "content": "Why?"}])]),
        LastHiddenState(model.network, middle_layer),
    )
    try:
        past = module(ids[:, :3])[1]
    except Exception as error:  # a model without a plain key-value cache can fail in any way
        raise ExportError(
            f"{model.name}: this architecture does not export ({first_line(error)}); use a server instead"
        ) from error
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        axes = {
            "input_ids": {1: "tokens"},
            "past": {0: "past_tokens"},
            "present": {0: "tokens"},
            "middle": {1: "tokens"},
        }
        outputs = ["hidden", "present", "middle"] if middle_layer else ["hidden", "present"]
        write_graph(module, {"input_ids": ids, "past": past}, outputs, Path(scratch, GRAPH), axes)
        large = sum(path.stat().st_size for path in Path(scratch).iterdir()) > MAX_INLINE_BYTES
        graph = onnx.load(Path(scratch, GRAPH))
    # An empty default makes `past` optional.
    graph.graph.initializer.append(onnx.numpy_helper.from_array(past[:0].numpy(), "past"))
    if large:
        (folder / WEIGHTS).touch()  # onnx would create it for its owner alone
    onnx.save(graph, folder / GRAPH, save_as_external_data=large, location=WEIGHTS)
    files = [GRAPH, WEIGHTS] if large else [GRAPH]
    return BaseSpec({"fp32": files}, "fp32", model.context_length, model.tokenizer.special_tokens_map)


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
