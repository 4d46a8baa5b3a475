"""The checkpoint in PyTorch, given the same shortcut as ours: only a window's events, each text once."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch

from benchmarks.engines import Engine
from turnsight.bundle.folder import Bundle
from turnsight.bundle.graph import Floats
from turnsight.scoring.forecaster import Memory
from turnsight.scoring.level2 import level2_inputs
from turnsight.scoring.rendering import render
from turnsight.scoring.tokenizer import Tokenizer
from turnsight.trace import Event
from turnsight.trace.boundaries import boundaries
from turnsight_export.checkpoint import Checkpoint
from turnsight_export.forecast_graphs import token_tensors


class Eager(Engine):
    def __init__(self, folder: Path, threads: int) -> None:
        super().__init__()
        self._threads = threads
        self._checkpoint = Checkpoint.read(folder / "checkpoint")
        self._config = Bundle.open(folder / "bundle").require_forecast()
        self._tokenizer = Tokenizer(self._checkpoint.encoder.tokenizer, self._config.max_len)
        self._vector = cache(self._encode)

    @torch.inference_mode()
    def live(self, events: Iterable[Event]) -> Iterator[float]:
        torch.set_num_threads(self._threads)
        level2, memory = self._checkpoint.level2, Memory(None, None)
        for boundary, _ in boundaries(events, self._config.window):
            feeds = level2_inputs([memory.snapshot(boundary)], self._vectors, self._config)
            corr, _ = level2(*(torch.from_numpy(feeds[name]) for name in level2.input_names))
            yield self._config.heads.correction(float(corr))

    def _vectors(self, events: Iterable[Event]) -> Floats:
        return np.array([self._vector(render(event, self._config.max_chars)) for event in events])

    def _encode(self, text: str) -> Floats:
        vector: Floats = self._checkpoint.encoder(**token_tensors([self._tokenizer(text)]))[0].numpy()
        return vector
