"""Reading replies that are already there. A reading sees its reply, and nothing else."""

from turnsight.bundle.graph import Graph
from turnsight.bundle.manifest import Heads
from turnsight.scoring.level2 import head_logits
from turnsight.scoring.rendering import render
from turnsight.scoring.tokenizer import Tokenize, padded
from turnsight.trace import UserTurn


class ReplyReader:
    def __init__(self, graph: Graph, tokenizer: Tokenize, max_chars: int, heads: Heads) -> None:
        self._graph = graph
        self._tokenizer = tokenizer
        self._max_chars = max_chars
        self.heads = heads

    def __call__(self, reply: UserTurn) -> list[float]:
        """The correction's logit, then each group's."""
        feeds = padded([self._tokenizer(render(reply, self._max_chars))])
        logits: list[float] = head_logits(self._graph, feeds, 1, len(self.heads.groups))[0].tolist()
        return logits
