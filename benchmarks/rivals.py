"""turnsight-base's transformer in the engines that a user would try instead of ours.

Each runs as a process of its own, since optimum and OpenVINO need their own environments:
`python -m benchmarks.rivals ENGINE CHECKPOINT FOLDER`. It is sent pickled texts, and sends back its seconds
and the texts' last states. Each engine gets our shortcuts: no padding, and only four layers for an answer.
"""

import copy
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.engines import OPENVINO, STOCK, TORCH
from benchmarks.stock import stock_settings
from turnsight.bundle.graph import Floats, Graph, import_onnxruntime
from turnsight_export.networks.language import LanguageNetwork

Run = Callable[[list[int]], Floats]


class Text(NamedTuple):
    is_answer: bool
    ids: list[int]


def _eager(bert: Any, folder: Path, examples: Sequence[list[int]]) -> Run:
    @torch.inference_mode()
    def run(ids: list[int]) -> Floats:
        states: Floats = bert(torch.tensor([ids])).last_hidden_state.numpy()
        return states

    return run


def _optimum(bert: Any, folder: Path, examples: Sequence[list[int]]) -> Run:
    path = folder / "model_quantized.onnx"
    if not path.exists():
        import_onnxruntime()
        from optimum.exporters.onnx import onnx_export_from_model
        from optimum.onnxruntime import ORTQuantizer

        onnx_export_from_model(bert, folder, task="feature-extraction", do_validation=False)
        ORTQuantizer(folder / "model.onnx").quantize(stock_settings(), folder)
    graph = Graph(path, 1)

    def run(ids: list[int]) -> Floats:
        row = np.array([ids])
        feeds = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        return graph.run(feeds, "last_hidden_state")[0]

    return run


def _openvino(bert: Any, folder: Path, examples: Sequence[list[int]]) -> Run:
    """NNCF's post-training quantisation, with its settings for transformers."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = os.environ["NNCF_CI"] = "1"  # both would send telemetry
    import nncf
    import openvino

    path = folder / "model.xml"
    if not path.exists():
        model = openvino.convert_model(_LastStates(bert), example_input=torch.tensor([examples[0]]))
        model.reshape([1, -1])
        data = nncf.Dataset([np.array([ids]) for ids in examples])
        openvino.save_model(nncf.quantize(model, data, model_type=nncf.ModelType.TRANSFORMER), path)
    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    request = openvino.compile_model(path, "CPU", settings).create_infer_request()

    def run(ids: list[int]) -> Floats:
        states: Floats = request.infer([np.array([ids])])[0]
        return states

    return run


class _LastStates(torch.nn.Module):
    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, input_ids: torch.Tensor) -> Any:
        return self.bert(input_ids).last_hidden_state


def serve(engine: str, checkpoint: Path, folder: Path) -> None:
    """The first texts that arrive are not scored. They are for an engine that calibrates its scales."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the engines' own messages must not get into the replies
    torch.set_num_threads(1)
    network = LanguageNetwork.read(checkpoint / "language")
    shallow = copy.deepcopy(network.bert)
    shallow.encoder.layer = shallow.encoder.layer[: network.shape.answer_layers]
    shallow.config.num_hidden_layers = network.shape.answer_layers
    prepare, examples = {TORCH: _eager, STOCK: _optimum, OPENVINO: _openvino}[engine], _receive()
    with warnings.catch_warnings(action="ignore"):
        runs = [
            prepare(bert, folder / name, [ids for kind, ids in examples if kind == is_answer])
            for is_answer, (name, bert) in enumerate({"message": network.bert, "answer": shallow}.items())
        ]
    while texts := _receive():
        began = time.perf_counter()
        states = [runs[is_answer](ids) for is_answer, ids in texts]
        pickle.dump((time.perf_counter() - began, states), replies)
        replies.flush()


def _receive() -> list[Text]:
    """No texts once the benchmark has closed the pipe."""
    try:
        return [Text(*text) for text in pickle.load(sys.stdin.buffer)]
    except EOFError:
        return []


if __name__ == "__main__":
    serve(sys.argv[1], *map(Path, sys.argv[2:]))
