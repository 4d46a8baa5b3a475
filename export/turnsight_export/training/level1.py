"""The encoders as training sees them: a text's index in, its vector out."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from turnsight.scoring.rendering import render
from turnsight.scoring.tokenizer import Tokenizer
from turnsight.trace import UserTurn
from turnsight_export.networks.encoders import EventEncoder, LightEncoder, TransformerEncoder
from turnsight_export.networks.level2 import ROLES, Level2
from turnsight_export.networks.reply import REPLY_CHARS
from turnsight_export.training.descent import Indices
from turnsight_export.training.examples import Examples
from turnsight_export.training.recipe import LIGHT, Recipe
from turnsight_export.training.table import Tables, encode, encode_all
from turnsight_export.training.vocabulary import Ragged, Words


class Level1(nn.Module, ABC):
    width: int

    @abstractmethod
    def forward(self, texts: Indices) -> Tensor: ...

    @abstractmethod
    def encoder(self) -> EventEncoder:
        """What has been learned, as the network that a checkpoint holds."""

    def attach(self, level2: Level2) -> list[torch.optim.Optimizer]:
        """Get ready to be trained under `level2`, and return the optimisers that it takes."""
        return []


def level1_maker(examples: Examples, recipe: Recipe, tables: Tables) -> Callable[[Indices], Level1]:
    """A function from training rows to a fresh level 1 that knows of no others."""
    if recipe.encoder == LIGHT:
        words = Words(examples.texts)
        return lambda rows: Light(examples, rows, words, tables, recipe)
    encoder = TransformerEncoder(recipe.encoder).eval()
    tokenize = Tokenizer(encoder.tokenizer, recipe.max_len)
    tokens = [tokenize(text) for text in examples.texts]
    if recipe.frozen:
        frozen = Frozen(encoder, encode_all(encoder, tokens))
        return lambda _: frozen
    return lambda _: FineTuned(copy.deepcopy(encoder), tokens)


class Light(Level1):
    """Most of the table's columns stay as they start. The last few are learned, like a linear model."""

    FIXED, LEARNED = 120, 8
    LEARNING_RATE = 3.0

    def __init__(
        self, examples: Examples, rows: Indices, words: Words, tables: Tables, recipe: Recipe
    ) -> None:
        super().__init__()
        groups = examples.groups[rows]
        by_group = [examples.texts_of(rows[groups == group]) for group in np.unique(groups)]
        self.width = self.FIXED + self.LEARNED
        self._frozen = recipe.frozen
        self._tokenizer = words.train_tokenizer(by_group, recipe.vocabulary, examples.made_up)
        self.tokens = words.tokens(self._tokenizer, recipe.max_len)
        self._rarity = _rarity(self.tokens.take(examples.texts_of(rows)), self._tokenizer.get_vocab_size())
        self.start = tables.table(self._tokenizer, self.FIXED)
        self._fixed = self.start * self._rarity
        self._fixed_sums = _sums(self.tokens.take(np.arange(len(examples.texts))), self._fixed)
        self.learned = nn.Parameter(torch.zeros(len(self._fixed), self.LEARNED))

    def forward(self, texts: Indices) -> Tensor:
        learned = _sums(self.tokens.take(texts), self.learned * self._rarity)
        return functional.normalize(torch.cat([self._fixed_sums[texts], learned], 1), dim=1)

    def tokens_of(self, replies: list[str]) -> Ragged:
        """For replies that are not among the examples."""
        rendered = (render(UserTurn(reply), REPLY_CHARS) for reply in replies)
        return Ragged.of([self._tokenizer.encode(text).ids for text in rendered])

    def encoder(self) -> LightEncoder:
        return LightEncoder(
            torch.cat([self._fixed, self.learned.detach() * self._rarity], 1), self._tokenizer
        )

    def attach(self, level2: Level2) -> list[torch.optim.Optimizer]:
        # Zeros into zeros would never move, so each role starts out reading one learned column.
        weights = level2.linear.from_roles.weight.data[0].view(ROLES, self.width)
        weights[:, self.FIXED : self.FIXED + ROLES] = torch.diag(
            torch.tensor([1, 1, 0.5, 0.7, 0.7, 0.5, 0.5])
        )
        # Plain SGD moves a rare token only a little. Adam would move it as far as a common one, and overfit.
        return [] if self._frozen else [torch.optim.SGD([self.learned], self.LEARNING_RATE)]


class Frozen(Level1):
    def __init__(self, encoder: TransformerEncoder, vectors: Tensor) -> None:
        super().__init__()
        self.width = encoder.width
        self._encoder = encoder
        self._vectors = vectors

    def forward(self, texts: Indices) -> Tensor:
        return self._vectors[texts]

    def encoder(self) -> TransformerEncoder:
        return self._encoder


class FineTuned(Level1):
    LEARNING_RATE = 2e-5

    def __init__(self, encoder: TransformerEncoder, tokens: list[list[int]]) -> None:
        super().__init__()
        self.width = encoder.width
        self._encoder = encoder
        self._tokens = tokens

    def forward(self, texts: Indices) -> Tensor:
        return encode(self._encoder, [self._tokens[text] for text in texts])

    def encoder(self) -> TransformerEncoder:
        return self._encoder

    def attach(self, level2: Level2) -> list[torch.optim.Optimizer]:
        return [torch.optim.AdamW(self._encoder.parameters(), self.LEARNING_RATE)]


def _sums(texts: Ragged, table: Tensor) -> Tensor:
    return functional.embedding_bag(
        torch.from_numpy(texts.values), table, torch.from_numpy(texts.starts), mode="sum"
    )


def _rarity(texts: Ragged, pieces: int) -> Tensor:
    """[pieces, 1]: inverse document frequency, with a mean of 1."""
    owners = np.repeat(np.arange(len(texts.lengths)), texts.lengths)
    pairs = np.sort(owners * pieces + texts.values)
    frequency = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % pieces, minlength=pieces)
    rarity = np.log((len(texts.lengths) + 20) / (frequency + 10))
    return torch.from_numpy(rarity / rarity.mean()).float().unsqueeze(1)
