"""turnsight-base's transformer through every engine: its speed, and how far each engine moves the scores."""

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.nn import functional

from benchmarks.engines import FP32, INT8, TORCH
from benchmarks.rivals import Text
from benchmarks.slices import Workload
from benchmarks.timing import interleave, ratio
from turnsight.bundle.folder import MANIFEST, MESSAGE, TEXT, int8_name
from turnsight.bundle.graph import Floats, Graph
from turnsight.bundle.store import DEFAULT_BUNDLE, shipped
from turnsight.files import sha256
from turnsight.scoring.language import Language, MessageOutputs, prose_tokens
from turnsight.scoring.model import load
from turnsight.scoring.results import Score
from turnsight_export.bundle import DEFAULT_CHECKPOINT, export_bundle
from turnsight_export.int8.fidelity import Fidelity
from turnsight_export.networks.language import LanguageNetwork, with_objection

_TEXTS_IN_A_ROUND = 100
_SAME_SCORES = 1e-4

Outputs = MessageOutputs | Floats
Engine = Callable[[Sequence[Text]], tuple[float, list[Outputs]]]
"""It returns the seconds that the texts took, and what the heads say of each."""


def measure(
    files: Sequence[Workload], examples: Sequence[Workload], rivals: Mapping[str, str], work: Path
) -> dict[str, Any]:
    """`rivals` gives each other engine's interpreter. `examples` are for those that calibrate scales."""
    work /= sha256(shipped(DEFAULT_BUNDLE) / MANIFEST)[:8]  # what is kept there holds for these weights only
    exact = work / "fp32"
    if not (exact / MANIFEST).exists():
        work.mkdir(parents=True, exist_ok=True)
        export_bundle(exact)
    texts, calibration = _texts(files), list(_texts(examples).values())
    queue = list(texts.values())
    rounds = [queue[start : start + _TEXTS_IN_A_ROUND] for start in range(0, len(queue), _TEXTS_IN_A_ROUND)]
    network = LanguageNetwork.read(DEFAULT_CHECKPOINT / "language")
    with ExitStack() as stack:
        engines = {
            FP32: _ours(exact / TEXT, exact / MESSAGE),
            **{
                name: stack.enter_context(_rival(name, python, network, calibration, work))
                for name, python in ({TORCH: sys.executable} | dict(rivals)).items()
            },
            INT8: _ours(*(shipped(DEFAULT_BUNDLE) / int8_name(name) for name in (TEXT, MESSAGE))),
        }
        names = list(engines)
        seconds: dict[str, list[float]] = {name: [] for name in names}
        outputs: dict[str, list[Outputs]] = {name: [] for name in names}
        for engine in engines.values():
            engine(calibration)  # OpenVINO compiles its kernels for each new length

        def run(name: str, number: int) -> None:
            taken, results = engines[name](rounds[number])
            seconds[name].append(taken)  # the engine's own time leaves out the pipe to its process
            outputs[name] += results

        interleave({name: partial(run, name) for name in names}, len(rounds))
    scores = {name: _scores(exact, files, dict(zip(texts, outputs[name], strict=True))) for name in names}
    rows = {
        name: {
            "milliseconds": 1000 * sum(seconds[name]) / len(texts),
            "against_ours": ratio(seconds[name], seconds[INT8]),
            **_fidelity(scores[FP32], scores[name]),
        }
        for name in names
    }
    if rows[TORCH]["reading"]["largest_change"] > _SAME_SCORES:
        raise SystemExit(f"{DEFAULT_BUNDLE}: PyTorch and our fp32 graphs differ by over {_SAME_SCORES}")
    return {"texts": len(texts), "tokens": mean(len(text.ids) for text in queue), "engines": rows}


def _texts(files: Sequence[Workload]) -> dict[tuple[bool, str], Text]:
    """Each distinct text that scoring these files gives to the transformer."""
    texts: dict[tuple[bool, str], Text] = {}
    original = Language._run_lower_layers

    def record(language: Language, text: str, tokens: tuple[int, int], output: str) -> Floats:
        is_answer = output == "answer"
        texts[is_answer, text] = Text(is_answer, prose_tokens(text, language._tokenize, *tokens))
        return original(language, text, tokens, output)

    with mock.patch.object(Language, "_run_lower_layers", record):
        _score(shipped(DEFAULT_BUNDLE), files)
    return texts


def _ours(lower_path: Path, upper_path: Path) -> Engine:
    lower, upper = Graph(lower_path, 1), Graph(upper_path, 1)

    def run(text: Text) -> Outputs:
        feeds = {"input_ids": np.array(text.ids)}
        if text.is_answer:
            return lower.run(feeds, "answer")[0]
        return MessageOutputs(*upper.run({"states": lower.run(feeds, "states")[0]}, "message", "vector"))

    def engine(texts: Sequence[Text]) -> tuple[float, list[Outputs]]:
        began = time.perf_counter()
        outputs = [run(text) for text in texts]
        return time.perf_counter() - began, outputs

    return engine


@contextmanager
def _rival(
    name: str, python: str, network: LanguageNetwork, examples: Sequence[Text], work: Path
) -> Iterator[Engine]:
    """Its time leaves out the heads, and ours includes them."""
    command = [python, "-m", "benchmarks.rivals", name, str(DEFAULT_CHECKPOINT), str(work / name)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        requests, replies = process.stdin, process.stdout
        assert requests and replies

        def send(texts: Sequence[Text]) -> None:
            pickle.dump([tuple(text) for text in texts], requests)
            requests.flush()

        def engine(texts: Sequence[Text]) -> tuple[float, list[Outputs]]:
            try:
                send(texts)
                seconds, states = pickle.load(replies)
            except (EOFError, BrokenPipeError):
                raise SystemExit(f"{name} failed in {python}; its own error is above") from None
            return seconds, [_heads(network, *pair) for pair in zip(texts, states, strict=True)]

        send(examples)
        yield engine


@torch.no_grad()
def _heads(network: LanguageNetwork, text: Text, last_states: Floats) -> Outputs:
    states = torch.from_numpy(last_states)
    if text.is_answer:
        logits: Floats = network.answer_heads(states)[0].numpy()
        return logits
    vector = functional.normalize(network.to_vector(states.sum(1)))
    return MessageOutputs(with_objection(network.message_heads(states))[0].numpy(), vector[0].numpy())


def _scores(
    bundle: Path, files: Sequence[Workload], outputs: Mapping[tuple[bool, str], Outputs]
) -> list[Score]:
    """The rows of the fp32 bundle, with one engine's outputs in place of its transformer's."""
    with (
        mock.patch.object(Language, "_message", lambda _, text: outputs[False, text]),
        mock.patch.object(Language, "_answer", lambda _, text: outputs[True, text]),
    ):
        return _score(bundle, files)


def _score(bundle: Path, files: Sequence[Workload]) -> list[Score]:
    model = load(bundle, threads=1)
    return [score for file in files for score in model.score_file(file.path).scores]


def _fidelity(exact: Sequence[Score], other: Sequence[Score]) -> dict[str, Any]:
    forecasts = ([score.p_correction for score in scores] for scores in (exact, other))
    readings = (
        [p for score in scores if score.reply and (p := score.reply.p_correction) is not None]
        for scores in (exact, other)
    )
    return {
        "forecast": asdict(Fidelity.of(next(forecasts), next(forecasts))),
        "reading": asdict(Fidelity.of(next(readings), next(readings))),
        "endings_kept": mean(one.ending == two.ending for one, two in zip(exact, other, strict=True)),
    }
