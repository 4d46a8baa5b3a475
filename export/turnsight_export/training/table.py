"""Running a PyTorch encoder over many texts, and distilling a table of token vectors from one."""

import torch
from tokenizers import Tokenizer
from torch import Tensor

from turnsight.scoring import tokenizer as runtime
from turnsight.scoring.tokenizer import Batching, batches
from turnsight_export.forecast_graphs import token_tensors
from turnsight_export.networks.encoders import EventEncoder, TransformerEncoder
from turnsight_export.training.descent import progress

_MAX_PIECE_TOKENS = 16
_BATCHING = Batching(max_tokens=1024, max_padding=0.15)


class Tables:
    """Distils a table for any tokenizer from a pretrained encoder or, without one, draws it at random."""

    def __init__(self, pretrained: str | None) -> None:
        self._teacher = TransformerEncoder(pretrained).eval() if pretrained else None
        self._known: dict[str, Tensor] = {}

    def table(self, tokenizer: Tokenizer, width: int) -> Tensor:
        """[pieces, width], with rows about 1 long."""
        size = tokenizer.get_vocab_size()
        if self._teacher is None:
            return torch.randn(size, width).div(width**0.5)
        pieces = [tokenizer.decode([piece]).strip() for piece in range(size)]
        new = sorted(set(pieces) - set(self._known))
        tokenize = runtime.Tokenizer(self._teacher.tokenizer, _MAX_PIECE_TOKENS)
        self._known.update(
            zip(new, encode_all(self._teacher, [tokenize(piece) for piece in new]), strict=True)
        )
        vectors = torch.stack([self._known[piece] for piece in pieces])
        directions, strengths, _ = torch.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
        # Half-way to whitening: the first few components would otherwise drown the rest.
        kept = (directions * strengths.sqrt())[:, :width]
        table: Tensor = torch.nn.functional.pad(kept, (0, width - kept.shape[1])) / kept.norm(dim=1).mean()
        return table


def encode(encoder: EventEncoder, tokens: list[list[int]], *, show: bool = False) -> Tensor:
    """A vector for each text, in their order."""
    groups = list(batches(tokens, _BATCHING))
    vectors = torch.zeros(len(tokens), encoder.width)
    for group in progress(groups, "encoding") if show else groups:
        vectors[group] = encoder(**token_tensors([tokens[index] for index in group]))
    return vectors


@torch.no_grad()
def encode_all(encoder: EventEncoder, tokens: list[list[int]]) -> Tensor:
    return encode(encoder, tokens, show=True)
