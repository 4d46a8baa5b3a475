"""Fine-tuning the transformer on all of its heads at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from turnsight_export.networks import language as heads
from turnsight_export.networks.language import LanguageNetwork
from turnsight_export.training.descent import Indices, descend, prior_logits

UNKNOWN = -1
"""A target that the data does not give. It adds nothing to the loss."""

_TURNS_PER_STEP = 16
_LEARNING_RATE, _HEADS_LEARNING_RATE = 1e-4, 6e-4
_LAYER_DECAY = 0.93  # each layer learns this much slower than the one above, to keep the languages aligned
_KIND_WEIGHT, _STANDING_WEIGHT, _CLASS_WEIGHT, _VECTOR_WEIGHT = 0.4, 1.0, 0.4, 1.5
_LAST_EPOCHS_MADE_UP_SHARE = 0.4  # training ends mostly on real messages


@dataclass(frozen=True)
class Messages:
    """The person's messages, each with what is known of it."""

    tokens: list[list[int]]
    reading: Tensor
    standing: Tensor
    request_type: Tensor
    pretrained_vector: Tensor
    made_up: Tensor


@dataclass(frozen=True)
class Answers:
    """The agent's last messages, each with what is known of its turn."""

    tokens: list[list[int]]
    ending: Tensor
    forecast: Tensor
    request: Indices
    """The index of its request among the messages. A made-up answer has none."""


class Batch(NamedTuple):
    messages: Indices
    """These start with the requests of the first `turns` answers."""
    answers: Indices
    turns: int


def fine_tune(
    network: LanguageNetwork, messages: Messages, answers: Answers, epochs: int, seed: int, saved: Path
) -> None:
    """Train `network`. Progress is kept in the file `saved`, and a stopped run goes on from there."""
    objective = _Objective(network, messages, answers)
    random = np.random.default_rng(seed)
    shares = [1.0] * (epochs - 1) + [_LAST_EPOCHS_MADE_UP_SHARE]
    batches = [batch for share in shares for batch in _epoch(messages, answers, share, random)]
    optimiser = torch.optim.AdamW(_parameter_groups(objective), weight_decay=0.01, fused=True)
    objective.train()
    descend(objective, batches, [optimiser], "fine-tuning", max_norm=1.0, saved=saved)
    objective.eval()


class _Objective(nn.Module):
    def __init__(self, network: LanguageNetwork, messages: Messages, answers: Answers) -> None:
        super().__init__()
        self.network = network
        self._messages = messages
        self._answers = answers
        real, made_up = (_prior(messages, which) for which in (~messages.made_up, messages.made_up))
        network.message_heads.heads.bias.data = real
        known = answers.forecast[:, 0] != UNKNOWN
        network.answer_heads.heads.bias.data[heads.FORECAST] = prior_logits(answers.forecast[known].clamp(0))
        # Made-up messages are corrections more often than real ones, and most other languages are made up.
        # Without a bias of their own, the network would learn that such a language means a correction.
        self.made_up_bias = nn.Parameter(made_up - real)

    def forward(self, batch: Batch) -> Tensor:
        messages, answers, at = self._messages, self._answers, batch.messages
        logits, vectors = self.network.messages([messages.tokens[index] for index in at])
        logits = logits + messages.made_up[at].unsqueeze(1) * self.made_up_bias
        answered = self.network.answers([answers.tokens[index] for index in batch.answers])
        forecast = logits[: batch.turns, heads.FORECAST] + answered[: batch.turns, heads.FORECAST]
        classes = _choice_loss(logits[:, heads.REQUEST_TYPE], messages.request_type[at])
        classes = classes + _choice_loss(answered[:, heads.ENDING], answers.ending[batch.answers])
        return (
            _correction_loss(logits[:, heads.READING], messages.reading[at])
            + _correction_loss(forecast, answers.forecast[batch.answers[: batch.turns]])
            + _STANDING_WEIGHT * _binary_loss(logits[:, heads.STANDING], messages.standing[at])
            + _CLASS_WEIGHT * classes
            + _VECTOR_WEIGHT * (1 - (vectors * messages.pretrained_vector[at]).sum(1).mean())
        )


def _prior(messages: Messages, which: Tensor) -> Tensor:
    bias = torch.zeros(heads.MESSAGE_LOGITS)
    reading, standing = messages.reading[which], messages.standing[which]
    bias[heads.READING] = prior_logits(reading[reading[:, 0] != UNKNOWN])
    bias[heads.STANDING] = prior_logits(standing[standing != UNKNOWN])
    return bias


def _binary_loss(logits: Tensor, targets: Tensor) -> Tensor:
    known = targets != UNKNOWN
    losses = functional.binary_cross_entropy_with_logits(logits, targets.clamp(0), reduction="none")
    return (losses * known).sum(0) / known.sum(0).clamp(1)


def _correction_loss(logits: Tensor, targets: Tensor) -> Tensor:
    by_head = _binary_loss(logits, targets)
    return by_head[0] + _KIND_WEIGHT * by_head[1:].sum()


def _choice_loss(logits: Tensor, targets: Tensor) -> Tensor:
    total = functional.cross_entropy(logits, targets, ignore_index=UNKNOWN, reduction="sum")
    return total / (targets != UNKNOWN).sum().clamp(1)


def _epoch(
    messages: Messages, answers: Answers, made_up_share: float, random: np.random.Generator
) -> list[Batch]:
    turns = np.flatnonzero(answers.request != UNKNOWN)
    alone = np.setdiff1d(np.arange(len(messages.tokens)), answers.request)
    alone = alone[~messages.made_up.numpy()[alone] | (random.random(len(alone)) < made_up_share)]
    steps = max(1, len(turns) // _TURNS_PER_STEP)
    parts = (
        np.array_split(random.permutation(indices), steps)
        for indices in (turns, alone, np.flatnonzero(answers.request == UNKNOWN))
    )
    return [
        Batch(np.concatenate([answers.request[some], others]), np.concatenate([some, made_up]), len(some))
        for some, others, made_up in zip(*parts, strict=True)
    ]


def _parameter_groups(objective: _Objective) -> list[dict[str, Any]]:
    network = objective.network
    # A piece that training never meets must keep its place among the others, so the table stays fixed.
    network.bert.embeddings.requires_grad_(False)
    on_top = [objective.made_up_bias, *network.message_heads.parameters(), *network.answer_heads.parameters()]
    return [
        {"params": on_top, "lr": _HEADS_LEARNING_RATE},
        {"params": list(network.to_vector.parameters()), "lr": _LEARNING_RATE},
        *(
            {"params": list(layer.parameters()), "lr": _LEARNING_RATE * _LAYER_DECAY**depth}
            for depth, layer in enumerate(reversed(network.bert.encoder.layer))
        ),
    ]
