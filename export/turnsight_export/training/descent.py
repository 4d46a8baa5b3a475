"""The gradient loop, and the loss, that every network here is trained with."""

import math
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from turnsight.errors import ExportError

Indices = NDArray[np.int64]

_WARM_UP_SHARE = 0.05
_STEPS_BETWEEN_SAVES = 50
_Item = TypeVar("_Item")


def descend(
    loss_of: Callable[[_Item], Tensor],
    batches: Sequence[_Item],
    optimisers: Sequence[torch.optim.Optimizer],
    what: str,
    *,
    max_norm: float | None = None,
    saved: Path | None = None,
) -> None:
    """Take one step for each batch. The learning rates rise briefly and then fall to zero.

    With `saved`, progress is written to that file now and then, and a later call goes on from it.
    """
    parameters = [parameter for group in _groups(optimisers) for parameter in group["params"]]
    rates, steps = [group["lr"] for group in _groups(optimisers)], len(batches)
    first = _restore(saved, parameters, optimisers) if saved and saved.exists() else 0
    for step in progress(range(first, steps), what):
        share = min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps)
        for group, rate in zip(_groups(optimisers), rates, strict=True):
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


def _groups(optimisers: Sequence[torch.optim.Optimizer]) -> list[dict[str, Any]]:
    return [group for optimiser in optimisers for group in optimiser.param_groups]


def _save(
    path: Path, step: int, parameters: list[Tensor], optimisers: Sequence[torch.optim.Optimizer]
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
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


def progress(items: Collection[_Item], what: str) -> Iterable[_Item]:
    """Show progress on standard error: a bar in a terminal, and a line now and then in a log."""
    return tqdm(items, what, leave=False, mininterval=0.2 if sys.stderr.isatty() else 30)
