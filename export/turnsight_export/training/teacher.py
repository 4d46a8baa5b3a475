"""A fine-tuned transformer labels snippets of text, and the light reader of replies learns from them."""

import random
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from turnsight.bundle.graph import Floats
from turnsight.scoring.tokenizer import Tokenizer
from turnsight_export.forecast_graphs import token_tensors
from turnsight_export.networks.encoders import TransformerEncoder
from turnsight_export.networks.level2 import HEADS
from turnsight_export.training.descent import Indices, batches_by_length, descend, heads_loss, prior_logits
from turnsight_export.training.examples import Examples
from turnsight_export.training.side_data import looks_english
from turnsight_export.training.table import encode_all

_MAX_TOKENS, _BATCH_SIZE, _KIND_WEIGHT = 64, 32, 0.5
_FROZEN = ("embeddings.", ".layer.0.", ".layer.1.")  # the lowest layers learn least, and cost as much
_VECTOR_GAIN = 10.0
_SNIPPETS_PER_REPLY = 5
_SENTENCE_END = re.compile(r"[.\n]\s")
_MAX_CHARS = 160


class Lesson(NamedTuple):
    """Texts, with what the teacher's heads said of each."""

    texts: list[str]
    targets: Floats


def lesson(name: str, examples: Examples, rows: Indices, seed: int, what: str) -> Lesson:
    """Fine-tune the encoder `name` on the replies of `rows`, and have it label snippets of those rows."""
    replies, made_up = (_bodies(examples, texts) for texts in (examples.replies[rows], examples.made_up))
    prose = [text for text in examples.texts_of(rows) if examples.texts[text].startswith(("AGENT", "USER"))]
    messages = sorted(_bodies(examples, np.array(prose)))  # the order of the texts depends on other folds
    texts = snippets(replies, made_up, messages, _SNIPPETS_PER_REPLY * len(rows), seed)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        teacher = _Teacher(name)
        targets = np.concatenate([examples.targets[rows], examples.made_up_targets])
        teacher.fit(replies + made_up, torch.from_numpy(targets), len(replies), seed, what)
        return Lesson(texts, teacher.probabilities(texts))


class _Teacher:
    def __init__(self, name: str) -> None:
        self._encoder = TransformerEncoder(name).eval()  # so few passes need no dropout
        self._tokenize = Tokenizer(self._encoder.tokenizer, _MAX_TOKENS)
        self._heads = nn.Linear(self._encoder.width, HEADS)
        for key, parameter in self._encoder.named_parameters():
            parameter.requires_grad_(not any(part in key for part in _FROZEN))

    def fit(self, texts: list[str], targets: Tensor, real: int, seed: int, what: str) -> None:
        """One pass over all `texts`, and another over the first `real` of them."""
        tokens, chance = [self._tokenize(text) for text in texts], np.random.default_rng(seed)
        lengths = np.array([len(ids) for ids in tokens])
        batches = [
            batch
            for some in (lengths, lengths[:real])
            for batch in batches_by_length(some, _BATCH_SIZE, chance)
        ]
        self._heads.bias.data = prior_logits(targets)
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in self._encoder.parameters() if parameter.requires_grad]},
            {"params": list(self._heads.parameters()), "lr": 1e-3},
        ]

        def loss(batch: Indices) -> Tensor:
            vectors = self._encoder(**token_tensors([tokens[index] for index in batch]))
            return heads_loss(self._heads(vectors * _VECTOR_GAIN), targets[batch], _KIND_WEIGHT)

        descend(loss, batches, [torch.optim.AdamW(groups, 1e-4, fused=True)], what)

    @torch.no_grad()
    def probabilities(self, texts: list[str]) -> Floats:
        vectors = encode_all(self._encoder, [self._tokenize(text) for text in texts])
        probabilities: Floats = self._heads(vectors * _VECTOR_GAIN).sigmoid().numpy()
        return probabilities


def _bodies(examples: Examples, texts: Indices) -> list[str]:
    """Without the first line, which names the kind of event."""
    return [examples.texts[text].partition("\n")[2] for text in texts]


def snippets(
    replies: Sequence[str], made_up: Sequence[str], messages: Sequence[str], count: int, seed: int
) -> list[str]:
    """Up to `count` parts of replies, splices of two, and other prose. All are English, like the teacher."""
    chance = random.Random(seed)
    real = _words(replies)
    if not real:
        return []
    invented = _words(made_up) or real
    sentences = (sentence for message in messages for sentence in _SENTENCE_END.split(message))
    prose = [words for words in _words(list(sentences)) if len(words) < 25] or real

    def stretch(texts: list[list[str]]) -> list[str]:
        words, length = chance.choice(texts), chance.randint(3, 12)
        # A reply mostly says in its first words whether it is a correction.
        start = 0 if chance.random() < 0.4 else chance.randint(0, max(0, len(words) - length))
        return words[start : start + length]

    makers: tuple[Callable[[], list[str]], ...] = (
        lambda: stretch(real),
        lambda: stretch(real) + stretch(real),
        lambda: stretch(invented) + stretch(real),
        lambda: chance.choice(prose),
    )
    return sorted({" ".join(make())[:_MAX_CHARS] for make in chance.choices(makers, (6, 5, 5, 4), k=count)})


def _words(texts: Sequence[str]) -> list[list[str]]:
    return [words for text in texts if len(words := text.split()) > 3 and looks_english(text)]
