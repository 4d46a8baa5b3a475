"""The transformer that reads what people read: the person's messages, and the agent's last one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from turnsight.bundle.folder import TOKENIZER, parse, read_json_object
from turnsight.errors import BundleError, InputError, first_line
from turnsight.scoring.results import ENDINGS, REQUEST_TYPES
from turnsight_export.networks.encoders import TransformerEncoder
from turnsight_export.networks.level2 import HEADS
from turnsight_export.staging import write_json

# Where each head stands in the logits of a message and of an answer. Both end with a part of the forecast.
READING = slice(0, HEADS)
STANDING = HEADS
REQUEST_TYPE = slice(STANDING + 1, STANDING + 1 + len(REQUEST_TYPES))
ENDING = slice(0, len(ENDINGS))
FORECAST = slice(-HEADS, None)
MESSAGE_LOGITS = REQUEST_TYPE.stop + HEADS
ANSWER_LOGITS = ENDING.stop + HEADS

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_OBJECTIONS = [REQUEST_TYPES.index(name) for name in ("fix", "looks")]
_OTHER_REQUESTS = [index for index in range(len(REQUEST_TYPES)) if index not in _OBJECTIONS]
_DROPOUT = 0.1
_QUERIES = 2


@dataclass(frozen=True)
class LanguageShape:
    """How deep and how much the transformer reads. These numbers decide its speed."""

    answer_layers: int
    """An answer is twice as long as a message and easier to sort, so it leaves after these layers."""
    message_tokens: tuple[int, int] = (46, 18)
    """How many tokens are read from the start of a message, and how many from its end."""
    answer_tokens: tuple[int, int] = (40, 24)


class Packed(NamedTuple):
    """Texts laid end to end. Only attention pads them, so the matrix products waste no work."""

    states: Tensor
    """[tokens, width]"""
    mask: Tensor
    """[texts, longest], true at each real token."""

    def spread(self, values: Tensor) -> Tensor:
        """[texts, longest, width], from a row of `values` for each token."""
        rows = (self.mask.flatten().cumsum(0) - 1).view_as(self.mask)
        return functional.embedding(rows, values)


class LanguageNetwork(nn.Module):
    """A BERT encoder from Hugging Face, with heads for messages at its top and for answers lower down."""

    def __init__(self, bert: Any, tokenizer: Tokenizer, shape: LanguageShape) -> None:
        super().__init__()
        width = bert.config.hidden_size
        self.bert = bert
        self.tokenizer = tokenizer
        self.shape = shape
        self.message_heads = PooledHeads(width, MESSAGE_LOGITS)
        self.answer_heads = PooledHeads(width, ANSWER_LOGITS)
        self.to_vector = nn.Linear(width, width, bias=False)
        nn.init.eye_(self.to_vector.weight)

    @classmethod
    def pretrained(cls, name: str) -> Self:
        """A Hugging Face encoder, by name or folder, with new heads."""
        encoder = TransformerEncoder(name)
        bert, config = encoder.model, encoder.model.config
        if config.model_type != "bert":
            raise InputError(f"{name}: the transformer for messages must be a BERT, not {config.model_type}")
        bert.pooler = None
        return cls(bert, encoder.tokenizer, LanguageShape(max(1, config.num_hidden_layers // 3))).eval()

    @classmethod
    def read(cls, folder: Path) -> Self:
        import transformers

        config = read_json_object(folder / _CONFIG)
        shape = parse(config.pop("turnsight", None), LanguageShape, folder / _CONFIG)
        try:
            bert = transformers.BertModel(transformers.BertConfig(**config), add_pooling_layer=False)
            network = cls(bert, Tokenizer.from_file(str(folder / TOKENIZER)), shape)
            network.load_state_dict(safetensors.torch.load_file(folder / _WEIGHTS))
        except Exception as error:  # tokenizers, transformers and safetensors share no narrower base
            raise BundleError(f"{folder}: damaged: {first_line(error)}") from error
        return network.eval()

    def save(self, folder: Path) -> None:
        """The weights are saved in half precision."""
        folder.mkdir()
        weights = {name: tensor.half() for name, tensor in self.state_dict().items()}
        safetensors.torch.save_file(weights, folder / _WEIGHTS)
        self.tokenizer.save(str(folder / TOKENIZER), pretty=False)
        write_json(folder / _CONFIG, self.bert.config.to_diff_dict() | {"turnsight": asdict(self.shape)})

    def messages(self, texts: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The logits of each of the person's messages, and its vector of unit length."""
        packed = self._encode(texts, self.bert.encoder.layer)
        states = packed.spread(packed.states)
        total = (states * packed.mask.unsqueeze(2)).sum(1)
        return self.message_heads(states, packed.mask), functional.normalize(self.to_vector(total), dim=1)

    def answers(self, texts: Sequence[Sequence[int]]) -> Tensor:
        """The logits of each of the agent's last messages."""
        packed = self._encode(texts, self.bert.encoder.layer[: self.shape.answer_layers])
        logits: Tensor = self.answer_heads(packed.spread(packed.states), packed.mask)
        return logits

    def _encode(self, texts: Sequence[Sequence[int]], layers: Sequence[Any]) -> Packed:
        lengths = torch.tensor([len(ids) for ids in texts])
        positions = torch.arange(int(lengths.max())).expand(len(texts), -1)
        mask = positions < lengths.unsqueeze(1)
        ids = torch.tensor([[token for ids in texts for token in ids]])
        states = self.bert.embeddings(ids, torch.zeros_like(ids), positions[mask].unsqueeze(0))
        packed = Packed(states[0], mask)
        for layer in layers:
            packed = Packed(self._layer(layer, packed), mask)
        return packed

    def _layer(self, layer: Any, packed: Packed) -> Tensor:
        attention, heads = layer.attention.self, self.bert.config.num_attention_heads
        query, key, value = (
            packed.spread(part(packed.states)).unflatten(2, (heads, -1)).transpose(1, 2)
            for part in (attention.query, attention.key, attention.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, packed.mask[:, None, None])
        states = layer.attention.output(attended.transpose(1, 2).flatten(2)[packed.mask], packed.states)
        output: Tensor = layer.output(layer.intermediate(states), states)
        return output


def with_objection(logits: Tensor) -> Tensor:
    """A message's logits, with the correction's logit averaged with that of a request to fix or restyle.

    The two heads learned from different labels, so together they read a reply better than either does.
    """
    types = logits[:, REQUEST_TYPE]
    objection = types[:, _OBJECTIONS].logsumexp(1) - types[:, _OTHER_REQUESTS].logsumexp(1)
    return torch.cat([((logits[:, 0] + objection) / 2).unsqueeze(1), logits[:, 1:]], 1)


class PooledHeads(nn.Module):
    """Linear heads over the mean of the tokens, and over the tokens that learned queries pick out."""

    def __init__(self, width: int, logits: int) -> None:
        super().__init__()
        self.queries = nn.Linear(width, _QUERIES, bias=False)
        self.dropout = nn.Dropout(_DROPOUT)
        self.heads = nn.Linear((1 + _QUERIES) * width, logits)
        nn.init.zeros_(self.heads.weight)

    def forward(self, states: Tensor, mask: Tensor | None = None) -> Tensor:
        affinity = self.queries(states)
        affinity = torch.cat([torch.zeros_like(affinity[:, :, :1]), affinity], 2).transpose(1, 2)
        if mask is not None:
            affinity = affinity.masked_fill(~mask.unsqueeze(1), -torch.inf)
        logits: Tensor = self.heads(self.dropout(torch.bmm(affinity.softmax(2), states).flatten(1)))
        return logits
