"""Format 3's transformer, which reads the person's messages and the agent's last one."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from turnsight.bundle.graph import Floats, Graph
from turnsight.bundle.manifest import LanguageSpec
from turnsight.scoring.tokenizer import Tokenize

# A transformer's time grows with every token, and these take many tokens and say little.
_NOISE = (
    (r"\]\([!-(*-~]*\)|[*`]+", ""),  # a Markdown link's target, emphasis and code marks
    (r"https?://[!-~]+", "URL"),
    (r"[#|\u2500-\u259f]+|[-=_~]{3,}", " "),  # headings, tables and rules
    (r"[!-~]{16,}([!-~]{16})", r"\1"),  # of a long path or a hash, only the end stays
)
_CHARS_PER_TOKEN = 10  # more than any language needs, so that the text is cut by tokens and not here
UNCUT = 100_000
"""A tokenizer's `max_len` that leaves the cutting to `prose_tokens`."""
_REMEMBERED_MESSAGES, _REMEMBERED_ANSWERS = 512, 128


class MessageOutputs(NamedTuple):
    logits: Floats
    """The correction, each kind, the standing instruction, and then what only level 2 reads."""
    vector: Floats


class Language:
    """Runs one text at a time, so no padding is computed and no text can move another's result.

    It remembers the latest texts: a message is first a reply, then a request, then an earlier reply.
    """

    def __init__(
        self, spec: LanguageSpec, tokenize: Tokenize, lower_layers: Graph, upper_layers: Graph
    ) -> None:
        self.spec = spec
        self._tokenize = tokenize
        self._lower_layers = lower_layers
        self._upper_layers = upper_layers
        self.message = lru_cache(_REMEMBERED_MESSAGES)(self._message)
        self.answer = lru_cache(_REMEMBERED_ANSWERS)(self._answer)

    def _message(self, text: str) -> MessageOutputs:
        states = self._run_lower_layers(text, self.spec.message_tokens, "states")
        return MessageOutputs(*self._upper_layers.run({"states": states}, "message", "vector"))

    def _answer(self, text: str) -> Floats:
        return self._run_lower_layers(text, self.spec.answer_tokens, "answer")

    def _run_lower_layers(self, text: str, tokens: tuple[int, int], output: str) -> Floats:
        ids = np.array(prose_tokens(text, self._tokenize, *tokens), np.int64)
        return self._lower_layers.run({"input_ids": ids}, output)[0]


def prose_tokens(text: str, tokenize: Tokenize, head: int, tail: int) -> list[int]:
    """The first `head` and the last `tail` tokens of `text` without its markup, special tokens included.

    Where the middle is left out, the closing special token marks the place.
    """
    head_chars, tail_chars = head * _CHARS_PER_TOKEN, tail * _CHARS_PER_TOKEN
    if len(text) > head_chars + tail_chars:
        text = f"{text[:head_chars]} {text[-tail_chars:]}"
    for pattern, replacement in _NOISE:
        text = re.sub(pattern, replacement, text)
    ids = list(tokenize(text))
    return ids if len(ids) <= head + tail else [*ids[: head - 1], ids[-1], *ids[-tail:]]
