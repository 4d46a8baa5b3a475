"""Level 1: a vector for each event, and the light reader's logits for each reply."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from turnsight.bundle.graph import Floats, Graph
from turnsight.bundle.manifest import ForecastSpec
from turnsight.errors import BundleError
from turnsight.scoring.level2 import head_logits
from turnsight.scoring.rendering import render
from turnsight.scoring.tokenizer import LIGHT, TRANSFORMER, Tokenize, batches, padded
from turnsight.trace import Event, UserTurn

_REMEMBERED_TEXTS = 8192
_REMEMBERED_REPLIES = 256


class Encoder:
    """Encodes each distinct text once, and remembers the latest ones between calls."""

    def __init__(self, graph: Graph, tokenizer: Tokenize, config: ForecastSpec) -> None:
        self._graph = graph
        self._tokenizer = tokenizer
        self._config = config
        self._batching = LIGHT if config.light_encoder else TRANSFORMER
        self._remembered: OrderedDict[str, Floats] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, events: Sequence[Event]) -> Floats:
        distinct = {id(event): event for event in events}  # windows overlap, and all of them have the task
        text_of = {key: render(event, self._config.max_chars) for key, event in distinct.items()}
        texts = text_of.values()
        with self._lock:
            vectors = {text: self._remembered[text] for text in texts if text in self._remembered}
        vectors |= self._encode([text for text in dict.fromkeys(texts) if text not in vectors])
        with self._lock:
            for text, vector in vectors.items():
                self._remembered[text] = vector
                self._remembered.move_to_end(text)
            while len(self._remembered) > _REMEMBERED_TEXTS:
                self._remembered.popitem(last=False)
        return np.array([vectors[text_of[id(event)]] for event in events])

    def _encode(self, texts: list[str]) -> dict[str, Floats]:
        tokens = [self._tokenizer(text) for text in texts]
        vectors: dict[str, Floats] = {}
        for batch in batches(tokens, self._batching):
            (rows,) = self._graph.run(padded([tokens[index] for index in batch]), "embedding")
            if rows.shape != (len(batch), self._config.d_vec):
                raise BundleError(f"{self._graph.path}: its vectors are not {self._config.d_vec} wide")
            # Copies, so that one remembered row doesn't keep its whole batch alive.
            vectors.update((texts[index], row.copy()) for index, row in zip(batch, rows, strict=True))
        return vectors


class RunningMean:
    """The mean vector of the events that have left the window, for bundles with `summary`."""

    _BACKLOG = 256

    def __init__(self, encoder: Encoder, d_vec: int) -> None:
        self._encoder = encoder
        self._waiting: list[Event] = []
        self._sum = np.zeros(d_vec, np.float64)
        self._count = 0

    def add(self, event: Event) -> None:
        self._waiting.append(event)
        if len(self._waiting) >= self._BACKLOG:
            self._catch_up()

    def value(self) -> Floats:
        self._catch_up()
        return (self._sum / max(1, self._count)).astype(np.float32)

    def _catch_up(self) -> None:
        if self._waiting:
            self._sum += self._encoder(self._waiting).sum(axis=0, dtype=np.float64)
            self._count += len(self._waiting)
            self._waiting.clear()


class ReplyReader:
    """The light reader of replies. It sees one reply and nothing else."""

    def __init__(self, graph: Graph, tokenizer: Tokenize, max_chars: int, groups: int) -> None:
        self._graph = graph
        self._tokenizer = tokenizer
        self._max_chars = max_chars
        self._groups = groups
        self.logits = lru_cache(_REMEMBERED_REPLIES)(self._logits)

    def _logits(self, text: str) -> list[float]:
        """The correction's logit, then each kind's."""
        feeds = padded([self._tokenizer(render(UserTurn(text), self._max_chars))])
        corr, grp = self._graph.run(feeds, "corr", "grp")
        return head_logits(self._graph, corr, grp, (1, self._groups))[0]
