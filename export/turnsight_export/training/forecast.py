"""Fitting the forecast to some rows, and asking it about others."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from turnsight.bundle.graph import Floats
from turnsight_export.networks.level2 import Level2
from turnsight_export.training.descent import descend, heads_loss, prior_logits
from turnsight_export.training.examples import NO_TEXT, Examples
from turnsight_export.training.level1 import Level1
from turnsight_export.training.ragged import Indices
from turnsight_export.training.recipe import Recipe


class Forecast(nn.Module):
    def __init__(self, examples: Examples, level1: Level1, recipe: Recipe, context: Floats | None) -> None:
        """`context` has a row for every example."""
        super().__init__()
        self.level1 = level1
        self.level2 = Level2(recipe.shape(level1.width, context=context is not None), recipe.dropout)
        self._examples = examples
        self._recipe = recipe
        self._context = context

    def fit(self, rows: Indices, targets: Floats, what: str) -> None:
        """`targets` has a row for every example, and only those of `rows` are read."""
        recipe, wanted = self._recipe, torch.from_numpy(targets)
        self.level2.source.weight.data[0] = prior_logits(wanted[rows])
        if self.level2.context and self._context is not None:
            self.level2.context.standardise_for(torch.from_numpy(self._context[rows]))
        adam = torch.optim.AdamW(
            self.level2.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        random = np.random.default_rng(recipe.seed)
        batches = [batch for _ in range(recipe.epochs) for batch in self._batches(random.permutation(rows))]
        self.train()
        optimisers = [adam, *self.level1.attach(self.level2)]
        descend(
            lambda batch: heads_loss(self(batch), wanted[batch], recipe.kind_weight),
            batches,
            optimisers,
            what,
        )
        self.eval()

    @torch.no_grad()
    def logits(self, rows: Indices) -> Floats:
        return torch.cat([self(batch).mean(0) for batch in self._batches(rows)]).numpy()

    def forward(self, rows: Indices) -> Tensor:
        examples = self._examples
        texts, slots = examples.texts_of(rows), examples.slots[rows]
        vectors = self.level1(texts)
        placed = functional.embedding(torch.from_numpy(np.searchsorted(texts, slots)), vectors)
        placed = placed * torch.from_numpy(slots != NO_TEXT).unsqueeze(2)
        summ = None
        if self._recipe.summary:
            earlier = [vectors[np.searchsorted(texts, examples.rows[row].earlier)] for row in rows]
            summ = torch.stack([before.sum(0) / max(1, len(before)) for before in earlier])
        return self.level2.member_logits(
            vec=placed[:, :-2],
            feat=torch.from_numpy(examples.features[rows]),
            lengths=torch.from_numpy(examples.lengths[rows]),
            task=placed[:, -2],
            src=torch.zeros(len(rows), dtype=torch.int64),
            req=placed[:, -1],
            summ=summ,
            context=None if self._context is None else torch.from_numpy(self._context[rows]),
        )

    def _batches(self, rows: Indices) -> list[Indices]:
        return np.array_split(rows, math.ceil(len(rows) / self._recipe.batch_size))
