"""Cutting a multilingual vocabulary down to the pieces that are common in general text.

The table of pieces is four fifths of the pretrained model. The training transcripts have no say in
what stays, so the vocabulary holds no name from them and is not tuned to their authors.
"""

import json
import math
import unicodedata
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from turnsight.errors import InputError

# Each language's weight. Every other language keeps its letters and its commonest pieces.
_LANGUAGES = {
    "en": 10.0,
    **dict.fromkeys(("ja", "zh", "ko"), 2.0),
    **dict.fromkeys(("es", "pt", "fr", "de", "ru"), 1.0),
    **dict.fromkeys(("it", "nl", "pl", "tr", "uk", "vi", "id", "ar"), 0.2),
}
_WITHOUT_SPACES = ("ja", "zh", "ko")  # Korean has spaces, but its word list holds parts of words
_WORDS_PER_LANGUAGE = 60_000
_FLATTENING = 0.7  # technical talk uses rare words more than general text does


def prune(bert: Any, tokenizer: Tokenizer, size: int) -> Tokenizer:
    """Keep at most `size` rows of `bert`'s table, and return the tokenizer that fits them."""
    description = json.loads(tokenizer.to_str())
    pieces = description["model"]["vocab"]
    if len(pieces) <= size:
        return tokenizer
    if description["model"]["type"] != "Unigram":
        raise InputError(f"only a Unigram vocabulary can be cut, and this one has over {size:,} pieces")
    usage = _usage_by_words(tokenizer) + np.array([_own_usage(*piece) for piece in pieces])
    # The special tokens come first and have the highest score, so they keep their numbers.
    kept = np.sort(np.argsort(-usage, kind="stable")[:size])
    description["model"]["vocab"] = [[pieces[index][0], round(pieces[index][1], 3)] for index in kept]
    description["added_tokens"] = []  # the Unigram model holds them too
    table = bert.get_input_embeddings().weight.detach()[torch.from_numpy(kept)]
    bert.set_input_embeddings(torch.nn.Embedding.from_pretrained(table))
    bert.config.vocab_size = size
    pruned: Tokenizer = Tokenizer.from_str(json.dumps(description))
    return pruned


def _usage_by_words(tokenizer: Tokenizer) -> NDArray[np.float64]:
    """How often each piece occurs in the words of wordfreq's lists."""
    import wordfreq

    usage = np.zeros(tokenizer.get_vocab_size(with_added_tokens=False))
    for language, weight in _LANGUAGES.items():
        words = dict(islice(wordfreq.get_frequency_dict(language).items(), _WORDS_PER_LANGUAGE))
        shares = np.array(list(words.values())) ** _FLATTENING
        joined = 1.0 if language in _WITHOUT_SPACES else 0.1
        for word, share in zip(words, weight * shares / shares.sum(), strict=True):
            forms = (
                (f"▁{word}", 1.0),
                (f"▁{word.capitalize()}", 0.1),
                (word, joined),
                (word.capitalize(), 0.02),
            )
            for form, part in forms:
                usage[[piece.id for piece in tokenizer.model.tokenize(form)]] += share * part
    return usage


def _own_usage(piece: str, log_probability: float) -> float:
    """From the tokenizer's own score, raised for what word lists lack: letters, signs, and runs of CJK."""
    letter = len(piece) == 1
    sign = not any(character.isalpha() for character in piece)
    wide = unicodedata.east_asian_width(piece[-1]) == "W"
    return math.exp(log_probability) * (3 + 500 * letter + 10 * sign + 40 * wide)
