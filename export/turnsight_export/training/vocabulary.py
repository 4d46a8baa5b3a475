"""The light encoder's tokenizer: byte-level BPE, so that no script is unknown to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from turnsight_export.training.descent import Indices, progress

# A word that fewer groups of people wrote may be someone's name or secret, and would not travel anyway.
MIN_GROUPS = 5


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths in one flat array."""

    values: Indices
    starts: Indices
    lengths: Indices

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> Self:
        lengths = np.array([len(row) for row in rows], np.int64)
        return cls(np.fromiter(chain.from_iterable(rows), np.int64), lengths.cumsum() - lengths, lengths)

    def take(self, rows: Indices) -> "Ragged":
        """These rows, packed with nothing between them."""
        lengths = self.lengths[rows]
        starts = lengths.cumsum() - lengths
        positions = np.repeat(self.starts[rows] - starts, lengths) + np.arange(lengths.sum())
        return Ragged(self.values[positions], starts, lengths)

    def __add__(self, other: "Ragged") -> "Ragged":
        starts = np.concatenate([self.starts, other.starts + len(self.values)])
        return Ragged(
            np.concatenate([self.values, other.values]), starts, np.concatenate([self.lengths, other.lengths])
        )

    def expand(self, table: "Ragged", limit: int) -> "Ragged":
        """Each value replaced by that row of `table`, and each row then cut at `limit`."""
        parts = table.take(self.values)
        edges = np.append(parts.starts, len(parts.values))
        starts = edges[self.starts]
        return Ragged(parts.values, starts, np.minimum(edges[self.starts + self.lengths] - starts, limit))


class Words:
    """Texts split into words once, so that each fold's tokenizer has only the distinct words to do."""

    def __init__(self, texts: Sequence[str]) -> None:
        blank = _tokenizer(models.BPE())
        normalize, split = blank.normalizer.normalize_str, blank.pre_tokenizer.pre_tokenize_str
        numbers: dict[str, int] = {}
        self._texts = Ragged.of(
            [
                [numbers.setdefault(word, len(numbers)) for word, _ in split(normalize(text))]
                for text in progress(texts, "splitting")
            ]
        )
        self._words = list(numbers)

    def train_tokenizer(
        self, texts_by_group: Sequence[Indices], size: int, made_up: Indices | None = None
    ) -> Tokenizer:
        """At most `size` pieces, each of them part of a word that many groups use or that `made_up` holds."""
        groups = np.zeros(len(self._words), np.int64)
        for texts in texts_by_group:
            groups[self._texts.take(texts).values] += 1  # once for the group, however often the index repeats
        groups[groups < min(MIN_GROUPS, len(texts_by_group))] = 0
        if made_up is not None:
            groups += np.bincount(self._texts.take(made_up).values, minlength=len(groups)).clip(
                max=MIN_GROUPS
            )
        # Weighing a word by its groups keeps one large project's jargon from filling the vocabulary.
        words = [self._words[word] for word in np.repeat(np.arange(len(groups)), groups)]
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        bare = Tokenizer(models.BPE())
        bare.train_from_iterator(
            words, trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
        )
        return _tokenizer(bare.model)

    def tokens(self, tokenizer: Tokenizer, max_len: int) -> Ragged:
        """Every text's token ids, as `tokenizer` would give them."""
        tokenize = tokenizer.model.tokenize
        return self._texts.expand(
            Ragged.of([[piece.id for piece in tokenize(word)] for word in self._words]), max_len
        )


def _tokenizer(model: models.Model) -> Tokenizer:
    tokenizer = Tokenizer(model)
    # Every number but zero reads as 1. A diff's head spells out its line counts, which
    # training data caps, and a model must not be moved by counts that it never met.
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Lowercase(), normalizers.Replace(Regex("[1-9][0-9]*"), "1")]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer
