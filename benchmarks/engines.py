"""The ways to get probabilities from one set of weights."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import turnsight
from turnsight.bundle.folder import ENCODER, LEVEL2, TOKENIZER, Bundle
from turnsight.bundle.graph import Floats, Graph
from turnsight.scoring.forecaster import Memory
from turnsight.scoring.level2 import Level2
from turnsight.scoring.rendering import render
from turnsight.scoring.tokenizer import Tokenizer, padded
from turnsight.trace import Event
from turnsight.trace.boundaries import boundaries

TORCH, REFERENCE, FP32, STOCK, INT8 = "PyTorch eager", "reference", "ours fp32", "optimum int8", "ours int8"
OPENVINO = "OpenVINO int8"


class Engine(ABC):
    def __init__(self) -> None:
        self.turn_seconds: list[float] = []
        """For each turn that it followed, the time from its first event to its forecast."""

    @abstractmethod
    def live(self, events: Iterable[Event]) -> Iterator[float]:
        """The forecast at each boundary, as soon as the events reach it."""

    def follow(self, path: Path) -> list[float]:
        """Score a transcript turn by turn, as an app would."""
        forecasts = []
        for trace in turnsight.read_traces(path):
            events = list(trace.events)
            began = time.perf_counter()
            for forecast in self.live(events):
                self.turn_seconds.append(time.perf_counter() - began)
                forecasts.append(forecast)
                began = time.perf_counter()
        return forecasts

    def score(self, path: Path) -> list[float]:
        return self.follow(path)


class Runtime(Engine):
    """turnsight itself. optimum's graph runs here too, so that only the graphs differ."""

    def __init__(self, bundle: Path, precision: str, threads: int) -> None:
        super().__init__()
        self._model = turnsight.load(bundle, precision=precision, threads=threads)

    def live(self, events: Iterable[Event]) -> Iterator[float]:
        conversation = self._model.conversation()
        for event in events:
            if event.kind == "user_turn" and (score := conversation.score()):
                yield score.p_correction
            conversation.push(event)
        if score := conversation.score():
            yield score.p_correction

    def score(self, path: Path) -> list[float]:
        return [score.p_correction for score in self._model.score_file(path).scores]


class Reference(Engine):
    """The published runtime's method: ONNX Runtime in fp32, every event, a batch of one."""

    def __init__(self, folder: Path, threads: int) -> None:
        super().__init__()
        self._config = Bundle.open(folder).require_forecast()
        self._encoder = Graph(folder / ENCODER, threads)
        self._tokenizer = Tokenizer.from_file(folder / TOKENIZER, self._config.max_len)
        self._vectors: dict[int, Floats] = {}
        self._level2 = Level2(Graph(folder / LEVEL2, threads), self._looked_up, self._config)

    def live(self, events: Iterable[Event]) -> Iterator[float]:
        memory = Memory(None, None)
        for boundary, _ in boundaries(self._encoding(list(events)), self._config.window):
            yield self._config.heads.correction(self._level2([memory.snapshot(boundary)])[0].heads[0])

    def _encoding(self, events: list[Event]) -> Iterator[Event]:
        for event in events:
            ids = self._tokenizer(render(event, self._config.max_chars))
            self._vectors[id(event)] = self._encoder.run(padded([ids]), "embedding")[0][0]
            yield event

    def _looked_up(self, events: Iterable[Event]) -> Floats:
        return np.array([self._vectors[id(event)] for event in events])
