"""The gradient loop, and the loss, that every network here is trained with."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from turnsight.errors import ExportError
from turnsight_export.training.progress import progress
from turnsight_export.training.ragged import Indices

_WARM_UP_SHARE = 0.05
_STEPS_BETWEEN_SAVES = 50
_Batch = TypeVar("_Batch")


def descend(
    loss_of: Callable[[_Batch], Tensor],
    batches: Sequence[_Batch],
    optimisers: Sequence[torch.optim.Optimizer],
    what: str,
    *,
    max_norm: float | None = None,
    saved: Path | None = None,
) -> None:
    """Take one step for each batch. The learning rates rise briefly and then fall to zero.

    With `saved`, progress is written to that file now and then, and a later call goes on from it.
    """
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    parameters = [parameter for group in groups for parameter in group["params"]]
    rates, steps = [group["lr"] for group in groups], len(batches)
    first = _restore(saved, parameters, optimisers) if saved and saved.exists() else 0
    for step in progress(range(first, steps), what):
        share = min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps)
        for group, rate in zip(
            (group for one in optimisers for group in one.param_groups), rates, strict=True
        ):
            group["lr"] = rate * share
        loss = loss_of(batches[step])
        if not torch.isfinite(loss):
            raise ExportError(f"{what}: training diverged")
        loss.backward()
        if max_norm:
            torch.nn.utils.clip_grad_norm_(parameters, max_norm)
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        if saved and ((step + 1) % _STEPS_BETWEEN_SAVES == 0 or step + 1 == steps):
            _save(saved, step + 1, parameters, optimisers)


def _save(
    path: Path, step: int, parameters: list[Tensor], optimisers: Sequence[torch.optim.Optimizer]
) -> None:
    states = [optimiser.state_dict() for optimiser in optimisers]
    torch.save((step, parameters, states, torch.get_rng_state()), partial := path.with_suffix(".partial"))
    partial.replace(path)


def _restore(path: Path, parameters: list[Tensor], optimisers: Sequence[torch.optim.Optimizer]) -> int:
    step, values, states, random = torch.load(path, weights_only=True)
    for parameter, value in zip(parameters, values, strict=True):
        parameter.data.copy_(value)
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(state)
    torch.set_rng_state(random)
    return int(step)


def batches_by_length(lengths: Indices, size: int, random: np.random.Generator) -> list[Indices]:
    """One pass in a random order, with texts of about one length together to spare the padding."""
    order = np.argsort(lengths * random.uniform(1, 1.15, len(lengths)))
    batches = np.array_split(order, math.ceil(len(order) / size))
    return [batches[index] for index in random.permutation(len(batches))]


def heads_loss(logits: Tensor, targets: Tensor, kind_weight: float) -> Tensor:
    """For logits of [..., batch, heads]: the correction head's loss, plus a share of each kind's."""
    losses = functional.binary_cross_entropy_with_logits(logits, targets.expand_as(logits), reduction="none")
    by_head = losses.flatten(0, -2).mean(0)
    return by_head[0] + kind_weight * by_head[1:].sum()


def prior_logits(targets: Tensor) -> Tensor:
    """Each head's base rate, as the bias to start from."""
    return torch.logit((targets.sum(0) + 1) / (len(targets) + 2))
