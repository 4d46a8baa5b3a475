"""Fitting the forecast to some rows, and asking it about others."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from turnsight.bundle.graph import Floats
from turnsight_export.networks.blend import BlendedLevel2
from turnsight_export.networks.level2 import Level2
from turnsight_export.training.descent import Indices, descend, heads_loss, prior_logits
from turnsight_export.training.examples import NO_TEXT, Examples
from turnsight_export.training.level1 import Level1
from turnsight_export.training.recipe import Recipe


class Forecast(nn.Module):
    def __init__(self, examples: Examples, level1: Level1, recipe: Recipe, inputs: dict[str, Floats]) -> None:
        """`inputs` holds the inputs of level 2 that formats 2 and 3 add, with a row for every example."""
        super().__init__()
        self.level1 = level1
        shape = recipe.shape(level1.width, context="context" in inputs)
        self.level2 = (BlendedLevel2 if recipe.language else Level2)(shape, recipe.dropout)
        self._examples = examples
        self._recipe = recipe
        self._added = {name: torch.from_numpy(values) for name, values in inputs.items()}

    def fit(self, rows: Indices, targets: Floats, what: str) -> None:
        """`targets` has a row for every example, and only those of `rows` are read."""
        recipe, level2, wanted = self._recipe, self.level2, torch.from_numpy(targets)
        level2.source.weight.data[0] = prior_logits(wanted[rows])
        if level2.context:
            level2.context.standardise_for(level2.context_of(self._added)[rows])
        adam = torch.optim.AdamW(
            level2.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        random = np.random.default_rng(recipe.seed)
        batches = [batch for _ in range(recipe.epochs) for batch in self._batches(random.permutation(rows))]

        def loss(batch: Indices) -> Tensor:
            return heads_loss(level2.member_logits(self._inputs(batch)), wanted[batch], recipe.kind_weight)

        self.train()
        descend(loss, batches, [adam, *self.level1.attach(level2)], what)
        self.eval()

    @torch.no_grad()
    def outputs(self, rows: Indices) -> list[Floats]:
        """The logits of the correction and the kinds side by side, and then level 2's other outputs."""
        batches = (self._inputs(batch) for batch in self._batches(rows))
        results = [self.level2(*(inputs[name] for name in self.level2.input_names)) for inputs in batches]
        corr, grp, *others = (torch.cat(output).numpy() for output in zip(*results, strict=True))
        return [np.column_stack([corr, grp]), *others]

    def _inputs(self, rows: Indices) -> dict[str, Tensor]:
        examples = self._examples
        texts, slots = examples.texts_of(rows), examples.slots[rows]
        vectors = self.level1(texts)
        placed = functional.embedding(torch.from_numpy(np.searchsorted(texts, slots)), vectors)
        placed = placed * torch.from_numpy(slots != NO_TEXT).unsqueeze(2)
        inputs = {
            "vec": placed[:, :-2],
            "feat": torch.from_numpy(examples.features[rows]),
            "lengths": torch.from_numpy(examples.lengths[rows]),
            "task": placed[:, -2],
            "src": torch.zeros(len(rows), dtype=torch.int64),
            "req": placed[:, -1],
        }
        if self._recipe.summary:
            earlier = [vectors[np.searchsorted(texts, examples.rows[row].earlier)] for row in rows]
            inputs["summ"] = torch.stack([before.sum(0) / max(1, len(before)) for before in earlier])
        return inputs | {name: values[rows] for name, values in self._added.items()}

    def _batches(self, rows: Indices) -> list[Indices]:
        return np.array_split(rows, math.ceil(len(rows) / self._recipe.batch_size))
