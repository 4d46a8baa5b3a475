"""Level 2: from the vectors and features of a window to the logits of the heads."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn

from turnsight.bundle.manifest import D_FEAT, N_LABELS
from turnsight.evaluation.labels import GROUPS
from turnsight.scoring import rendering as r
from turnsight.scoring.level2 import D_CONTEXT
from turnsight.trace.events import KINDS

HEADS = 1 + len(GROUPS)
FEATURES = D_FEAT - N_LABELS

# Training data had long strings cut and users' files have not, so no length counts past where it was cut.
# A diff's caps are what fits in 600 characters of arguments.
TEXT_CAPS = {"thinking": 600, "tool_result": 1000}
OTHER_TEXT_CAP = 4000
COUNT_CAPS = {r.RAW_LENGTH: 1000, r.ADDED: 10, r.REMOVED: 10, r.HUNKS: 3}
# The logarithms vary far less than the flags do. These gains let them be learned as quickly.
_GAINS = {r.TEXT_LENGTH: 4, r.RAW_LENGTH: 4, r.POSITION: 4, r.ADDED: 2, r.REMOVED: 2, r.HUNKS: 2}

_POOLED_KINDS = [KINDS.index(kind) for kind in ("tool_call", "tool_result", "diff", "user_turn")]
ROLES = 3 + len(_POOLED_KINDS)
"""What the linear path reads: the request, the agent's last message, its others, and the pooled kinds."""


@dataclass(frozen=True)
class Shape:
    """The numbers in a checkpoint's `config.json` that fix its layers and what they read."""

    d_vec: int
    window: int = 24
    max_len: int = 192
    max_chars: int = 1500
    summary: bool = False
    req: bool = True
    hidden: int = 32
    members: int = 1
    context: bool = False
    """Level 2 also takes format 2's context."""

    def __post_init__(self) -> None:
        for field in fields(self):
            if type(getattr(self, field.name)) is not field.type:
                raise TypeError(repr(field.name))


class Level2(nn.Module):
    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.features = CappedFeatures()
        self.members = nn.ModuleList(Recurrent(shape, dropout) for _ in range(shape.members))
        self.linear = LinearPath(shape, dropout / 2)
        # One row, for format 1's `unknown_source`. It is the heads' bias.
        self.source = nn.Embedding(1, HEADS)
        self.context = ContextPath(D_CONTEXT) if shape.context else None
        self.shape = shape

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """The graph's outputs, from its inputs in the order of `input_names`."""
        logits = self.member_logits(dict(zip(self.input_names, tensors, strict=True))).mean(0)
        return logits[:, 0], logits[:, 1:]

    @property
    def output_names(self) -> list[str]:
        return ["corr", "grp"]

    @property
    def input_names(self) -> list[str]:
        return (
            ["vec", "feat", "lengths", "task", "src"]
            + ["req"] * self.shape.req
            + ["summ"] * self.shape.summary
            + ["context"] * self.shape.context
        )

    def context_of(self, inputs: dict[str, Tensor]) -> Tensor:
        return inputs["context"]

    def member_logits(self, inputs: dict[str, Tensor]) -> Tensor:
        """[members, batch, heads]. Members start from different weights, and each learns to stand alone."""
        vec, lengths, task = inputs["vec"], inputs["lengths"], inputs["task"]
        steps = torch.arange(self.shape.window)
        real = (steps < lengths.unsqueeze(1)).to(vec.dtype)
        last = (steps == lengths.unsqueeze(1) - 1).to(vec.dtype)
        feat = self.features(inputs["feat"])
        request = inputs.get("req", task)
        brief = torch.cat([request, task, inputs["summ"]] if self.shape.summary else [request, task], 1)
        shared: Tensor = self.source(inputs["src"]) + self.linear(vec, feat, real, last, request)
        if self.context:
            shared = shared + self.context(self.context_of(inputs))
        return shared + torch.stack([member(vec, feat, real, last, brief) for member in self.members])


class CappedFeatures(nn.Module):
    caps: Tensor
    gains: Tensor

    def __init__(self) -> None:
        super().__init__()
        caps = torch.full((len(KINDS), FEATURES), 10.0)  # a row for each kind; no feature reaches 10
        for row, kind in zip(caps, KINDS, strict=True):
            for feature, cap in {r.TEXT_LENGTH: TEXT_CAPS.get(kind, OTHER_TEXT_CAP), **COUNT_CAPS}.items():
                row[feature] = round(r.scaled(feature, cap), 4)
        self.register_buffer("caps", caps)
        self.register_buffer(
            "gains", torch.tensor([float(_GAINS.get(index, 1)) for index in range(FEATURES)])
        )

    def forward(self, feat: Tensor) -> Tensor:
        caps = self.caps[feat[:, :, : len(KINDS)].argmax(2)]
        return torch.minimum(feat[:, :, :FEATURES], caps) * self.gains


class Recurrent(nn.Module):
    """A GRU over the window, read at its last step and by attention that the request directs."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.from_vector = nn.Linear(shape.d_vec, shape.hidden)
        self.from_features = nn.Linear(FEATURES, shape.hidden)
        self.gru = nn.GRU(shape.hidden, shape.hidden, batch_first=True)
        self.query = nn.Linear(shape.d_vec * (2 + shape.summary), shape.hidden)
        self.heads = _silent(nn.Linear(2 * shape.hidden, HEADS, bias=False))
        self.dropout = nn.Dropout(dropout)

    def forward(self, vec: Tensor, feat: Tensor, real: Tensor, last: Tensor, brief: Tensor) -> Tensor:
        # Padding comes after the real steps, so it cannot reach their states.
        states, _ = self.gru(self.dropout(torch.tanh(self.from_vector(vec) + self.from_features(feat))))
        affinity = (states * self.query(brief).unsqueeze(1)).sum(2)
        attention = torch.softmax(affinity - 1e4 * (1 - real), 1)
        read = torch.bmm(torch.stack([last, attention], 1), states).flatten(1)
        logits: Tensor = self.heads(self.dropout(read))
        return logits


class LinearPath(nn.Module):
    """A linear model beside the GRU. With few labels it holds most of what can be learned."""

    def __init__(self, shape: Shape, dropout: float) -> None:
        super().__init__()
        self.from_roles = _silent(nn.Linear(ROLES * shape.d_vec, HEADS, bias=False))
        self.from_features = _silent(nn.Linear(3 * FEATURES, HEADS, bias=False))
        self.dropout = nn.Dropout(dropout)
        self.window = shape.window

    def forward(self, vec: Tensor, feat: Tensor, real: Tensor, last: Tensor, request: Tensor) -> Tensor:
        messages = feat[:, :, KINDS.index("assistant")]
        order = messages * torch.arange(1, self.window + 1)
        answer = messages * (order == order.amax(1, keepdim=True))
        roles = torch.stack([answer, messages - answer, *(feat[:, :, kind] for kind in _POOLED_KINDS)], 1)
        means = torch.bmm(roles / roles.sum(2, keepdim=True).clamp(min=1), vec)
        texts = torch.cat([request, means.flatten(1)], 1)
        # Means vary less than single steps do, hence the weights.
        steps = torch.stack([real / real.sum(1, keepdim=True), 0.3 * last], 1)
        counts = torch.cat([torch.bmm(steps, feat).flatten(1), 0.3 * feat.amax(1)], 1)
        logits: Tensor = self.from_roles(self.dropout(texts)) + self.from_features(counts)
        return logits


class ContextPath(nn.Module):
    """A linear model of format 2's context. Its numbers differ in spread, so they are standardised."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = _silent(nn.Linear(width, HEADS, bias=False))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def standardise_for(self, contexts: Tensor) -> None:
        self.mean, self.spread = contexts.mean(0), contexts.std(0).clamp(min=0.02)

    def forward(self, context: Tensor) -> Tensor:
        logits: Tensor = self.heads((context - self.mean) / self.spread)
        return logits


def _silent(layer: nn.Linear) -> nn.Linear:
    """An output layer that starts at zero, so that training starts from the base rate."""
    nn.init.zeros_(layer.weight)
    return layer
