"""Fitting the reply network to some rows, and asking it about others."""

import numpy as np
import torch
from torch import Tensor

from turnsight.bundle.graph import Floats
from turnsight.scoring.level2 import EarlierReplies
from turnsight_export.networks.level2 import HEADS
from turnsight_export.networks.reply import ReplyNetwork
from turnsight_export.training.descent import Indices, batches_by_length, descend, heads_loss, prior_logits
from turnsight_export.training.examples import Examples
from turnsight_export.training.level1 import Light
from turnsight_export.training.recipe import Recipe
from turnsight_export.training.teacher import Lesson
from turnsight_export.training.vocabulary import Ragged

_EPOCHS, _BATCH_SIZE, _KIND_WEIGHT = 3, 48, 0.5
_TABLE_GAIN = 3.0


class Reading:
    def __init__(self, examples: Examples, level1: Light) -> None:
        self.network = ReplyNetwork(level1.start * _TABLE_GAIN)
        self._examples = examples
        self._level1 = level1

    def fit(self, rows: Indices, lesson: Lesson | None, recipe: Recipe, what: str) -> None:
        """On the replies of `rows`, on every made-up one, and on what a teacher labelled."""
        examples, network, random = self._examples, self.network, np.random.default_rng(recipe.seed)
        tokens = self._level1.tokens.take(np.concatenate([examples.replies[rows], examples.made_up]))
        targets = torch.from_numpy(np.concatenate([examples.targets[rows], examples.made_up_targets]))
        offsets = torch.zeros_like(targets)
        network.heads.bias.data = prior_logits(targets)
        if recipe.made_up_offset:
            network.heads.bias.data = prior_logits(targets[: len(rows)])
            offsets[len(rows) :] = prior_logits(targets[len(rows) :]) - network.heads.bias.data
        if lesson:
            tokens += self._level1.tokens_of(lesson.texts)
            targets = torch.cat([targets, torch.from_numpy(lesson.targets)])
            offsets = torch.cat([offsets, torch.zeros(lesson.targets.shape)])
        batches = [
            batch for _ in range(_EPOCHS) for batch in batches_by_length(tokens.lengths, _BATCH_SIZE, random)
        ]
        dense = [*network.convolution.parameters(), *network.heads.parameters()]
        tables = [
            {"params": [network.learned.weight], "lr": 0.05},
            {"params": [network.ngrams.weight], "lr": 0.1},
        ]
        optimisers = [
            torch.optim.AdamW(dense, 3e-3, weight_decay=0.05, fused=True),
            torch.optim.Adagrad(tables, initial_accumulator_value=1e-5),
        ]
        network.train()
        with torch.sparse.check_sparse_tensor_invariants(enable=False):
            descend(
                lambda at: heads_loss(self._logits(tokens.take(at)) + offsets[at], targets[at], _KIND_WEIGHT),
                batches,
                optimisers,
                what,
            )
        network.eval().halve_tables()

    def logits(self, rows: Indices) -> Floats:
        """For rows that have a reply."""
        return self._read(self._examples.replies[rows])

    def context(self) -> Floats:
        """For every example, format 2's context."""
        rows = self._examples.rows
        texts = np.unique(np.array([text for row in rows for text in row.earlier_replies], np.int64))
        logit_of = dict(zip(texts.tolist(), self._read(texts)[:, 0].tolist(), strict=True))
        features = []
        for row in rows:
            earlier = EarlierReplies()
            for text, words in zip(row.earlier_replies, row.prose.earlier_replies, strict=True):
                earlier.add(logit_of[text], len(words))
            features.append(earlier.features() + row.turn_features)
        return np.array(features, np.float32)

    @torch.no_grad()
    def _read(self, texts: Indices) -> Floats:
        tokens, logits = self._level1.tokens.take(texts), np.zeros((len(texts), HEADS), np.float32)
        order = np.argsort(tokens.lengths)
        for start in range(0, len(order), _BATCH_SIZE):
            batch = order[start : start + _BATCH_SIZE]
            logits[batch] = self._logits(tokens.take(batch)).numpy()
        return logits

    def _logits(self, tokens: Ragged) -> Tensor:
        mask = np.arange(tokens.lengths.max()) < tokens.lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = tokens.values
        return self.network.logits(torch.from_numpy(ids), torch.from_numpy(mask))
