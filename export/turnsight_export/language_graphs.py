"""Format 3's transformer as two ONNX graphs that take one text at a time, compared with PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from turnsight.bundle.folder import MESSAGE, TEXT, TEXT_TOKENIZER
from turnsight.bundle.graph import Graph
from turnsight.scoring.language import UNCUT, prose_tokens
from turnsight.scoring.tokenizer import Tokenizer
from turnsight_export.graphs import TOLERANCE, require_close, write_graph
from turnsight_export.networks.language import LanguageNetwork, with_objection

_PROBES = [
    "",
    "¿Por qué falla la prueba? テストが通りません",
    "The parser now accepts a trailing comma. " * 30,
]


def export_language(network: LanguageNetwork, folder: Path) -> None:
    network.tokenizer.no_padding()
    network.tokenizer.no_truncation()
    network.tokenizer.save(str(folder / TEXT_TOKENIZER), pretty=False)
    tokenize = Tokenizer.from_file(folder / TEXT_TOKENIZER, UNCUT)
    ids, lower = torch.tensor(tokenize("Rename the flag and update the docs.")), _LowerLayers(network)
    for module, example, outputs, name in (
        (lower, {"input_ids": ids}, ["states", "answer"], TEXT),
        (_UpperLayers(network), {"states": lower(ids)[0]}, ["message", "vector"], MESSAGE),
    ):
        axes = {tensor: {0: "tokens"} for tensor in ("input_ids", "states") if tensor in (*example, *outputs)}
        write_graph(module, example, outputs, folder / name, axes, batched=False)
    _compare(
        network, [prose_tokens(text, tokenize, *network.shape.message_tokens) for text in _PROBES], folder
    )


@torch.no_grad()
def _compare(network: LanguageNetwork, texts: list[list[int]], folder: Path) -> None:
    lower, upper = Graph(folder / TEXT, 1), Graph(folder / MESSAGE, 1)
    logits, vectors = network.messages(texts)
    for ids, answer, *message in zip(
        texts, network.answers(texts), with_objection(logits), vectors, strict=True
    ):
        states, answered = lower.run({"input_ids": np.array(ids)}, "states", "answer")
        require_close(TEXT, answered, answer, TOLERANCE)
        outputs = upper.run({"states": states}, "message", "vector")
        require_close(MESSAGE, np.concatenate(outputs), torch.cat(message), TOLERANCE)


class _LowerLayers(nn.Module):
    def __init__(self, network: LanguageNetwork) -> None:
        super().__init__()
        self.embeddings = network.bert.embeddings
        self.layers = _layers(network, network.bert.encoder.layer[: network.shape.answer_layers])
        self.heads = network.answer_heads
        longest = max(map(sum, (network.shape.message_tokens, network.shape.answer_tokens)))
        tables = self.embeddings.position_embeddings.weight, self.embeddings.token_type_embeddings.weight
        self.positions = nn.Parameter(tables[0][:longest] + tables[1][0])

    def forward(self, input_ids: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.embeddings.word_embeddings(input_ids) + self.positions[: input_ids.shape[0]]
        states = self.layers(self.embeddings.LayerNorm(tokens))
        return states, self.heads(states.unsqueeze(0))[0]


class _UpperLayers(nn.Module):
    def __init__(self, network: LanguageNetwork) -> None:
        super().__init__()
        self.layers = _layers(network, network.bert.encoder.layer[network.shape.answer_layers :])
        self.heads = network.message_heads
        self.to_vector = network.to_vector

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        states = self.layers(states)
        vector = functional.normalize(self.to_vector(states.sum(0, keepdim=True)), dim=1)
        return with_objection(self.heads(states.unsqueeze(0)))[0], vector[0]


def _layers(network: LanguageNetwork, layers: Sequence[Any]) -> nn.Sequential:
    return nn.Sequential(*(_Layer(layer, network.bert.config.num_attention_heads) for layer in layers))


class _Layer(nn.Module):
    """A BERT layer for one text: it needs no mask, and its query, key and value are one product."""

    def __init__(self, layer: Any, heads: int) -> None:
        super().__init__()
        attention = layer.attention.self
        self.layer = layer
        self.width: int = attention.query.out_features
        self.split = (-1, 3, heads, self.width // heads)
        parts = ((attention.query, self.split[3] ** -0.5), (attention.key, 1), (attention.value, 1))
        self.weight = nn.Parameter(torch.cat([part.weight * scale for part, scale in parts]))
        self.bias = nn.Parameter(torch.cat([part.bias * scale for part, scale in parts]))

    def forward(self, states: Tensor) -> Tensor:
        query, key, value = (
            functional.linear(states, self.weight, self.bias).view(self.split).permute(1, 2, 0, 3)
        )
        attended = (query @ key.transpose(1, 2)).softmax(2) @ value
        states = self.layer.attention.output(attended.transpose(0, 1).reshape(-1, self.width), states)
        output: Tensor = self.layer.output(self.layer.intermediate(states), states)
        return output
