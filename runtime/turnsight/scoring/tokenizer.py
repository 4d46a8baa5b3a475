"""A bundle's tokenizer, and batches of what it makes."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import tokenizers
from numpy.typing import NDArray

from turnsight.errors import BundleError, first_line
from turnsight.trace.text import well_formed

Tokenize = Callable[[str], Sequence[int]]

_BYTE_LEVEL_SPACE = "\u0120"


class Tokenizer:
    """Adds the special tokens and cuts at `max_len`, whatever the file's own settings are."""

    def __init__(self, tokenizer: tokenizers.Tokenizer, max_len: int) -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_len)
        self._tokenizer = tokenizer

    @classmethod
    def from_file(cls, path: Path, max_len: int) -> Self:
        try:
            return cls(tokenizers.Tokenizer.from_buffer(path.read_bytes()), max_len)
        except Exception as error:  # the library raises nothing narrower
            raise BundleError(f"{path}: not a tokenizer: {first_line(error)}") from error

    def __call__(self, text: str) -> list[int]:
        # A batch of one skips the offsets that `encode` works out, and stays on this thread
        # where a larger batch would take every core.
        ids: list[int] = self._tokenizer.encode_batch_fast([well_formed(text)])[0].ids
        return ids

    def bpe(self, piece: str) -> list[int]:
        """The last step of byte-level BPE alone, for printable ASCII that is already normalised and cut."""
        return [token.id for token in self._tokenizer.model.tokenize(piece.replace(" ", _BYTE_LEVEL_SPACE))]


class Batching(NamedTuple):
    max_tokens: int
    max_padding: float
    """How much longer than a batch's shortest text its longest may be, as a share."""


# A call costs a light encoder more than padding does, as long as the batch fits the CPU's cache.
# For a transformer it is the reverse.
LIGHT = Batching(max_tokens=1024, max_padding=1.0)
TRANSFORMER = Batching(max_tokens=512, max_padding=0.0)


def batches(texts: Sequence[Sequence[int]], batching: Batching) -> Iterator[list[int]]:
    """Groups of indices into `texts`, each of texts about as long as one another."""
    batch: list[int] = []
    for index in sorted(range(len(texts)), key=lambda index: len(texts[index])):
        length = len(texts[index])
        if batch and (
            length * (len(batch) + 1) > batching.max_tokens
            or length > len(texts[batch[0]]) * (1 + batching.max_padding)
        ):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def padded(texts: Sequence[Sequence[int] | NDArray[np.int64]]) -> dict[str, NDArray[np.int64]]:
    """The inputs of an encoder graph."""
    shape = len(texts), max(1, *map(len, texts))
    input_ids, mask = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    for row, ids in enumerate(texts):
        input_ids[row, : len(ids)] = ids
        mask[row, : len(ids)] = 1
    return {"input_ids": input_ids, "attention_mask": mask}


# Byte-level BPE cuts lower-case ASCII text into these pieces, and no token crosses a cut. Another character
# may join its neighbours, so around one we cut only where a blank follows something that is not blank.
_PIECE = re.compile(
    r"""  [ ]?+ [a-z]++ (?![^\x00-\x7f])
        | ' (?: [stmd] | re | ve | ll )
        | [ ]?+ (?: [!-/:-@\[-`{-~]++ | [0-9]++ ) (?![^\t\n\r -~])
        | [\t\n\r ]+ (?=[\t\n\r ][!-~])  # the last blank before a word is cut from the others
        | [\t\n\r] (?=[!-~])
        | .+? (?: (?<=\S)(?=[ \n]) | \Z )""",
    re.VERBOSE | re.DOTALL,
)
_NUMBER = re.compile("[1-9][0-9]*")  # the normaliser turns each into 1, so most new numbers are known pieces
_NEEDS_ONLY_BPE = re.compile(" ?[!-~]+")
_MAX_PIECES, _MAX_CHARS = 200_000, 40


class Wordwise(dict[str, bytes]):
    """Gives the tokens of a light bundle's tokenizer several times faster, as it remembers each piece's ids.

    It is a dict because a dict looks up quicker than `lru_cache`.
    """

    def __init__(self, tokenizer: Tokenizer, max_len: int) -> None:
        self._tokenizer = tokenizer
        self._max_len = max_len

    def __call__(self, text: str) -> Sequence[int]:
        # Unlike the tokenizer, Python has another lower case for a sigma at the end of a word.
        text = text.replace("\N{GREEK CAPITAL LETTER SIGMA}", "\N{GREEK SMALL LETTER SIGMA}").lower()
        return array("i", b"".join(map(self.__getitem__, _PIECE.findall(text))))[: self._max_len]

    def __missing__(self, piece: str) -> bytes:
        if (plain := _NUMBER.sub("1", piece)) != piece:
            ids = self[plain]
        elif _NEEDS_ONLY_BPE.fullmatch(piece):
            ids = array("i", self._tokenizer.bpe(piece)).tobytes()
        else:
            ids = array("i", self._tokenizer(piece)).tobytes()
        if len(piece) <= _MAX_CHARS:
            if len(self) >= _MAX_PIECES:
                self.clear()
            self[piece] = ids
        return ids
