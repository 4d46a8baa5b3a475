"""Where the time goes: turnsight-light's stages, and the matrix products of turnsight-base."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.slices import Workload, events_of
from benchmarks.timing import interleave
from turnsight.bundle.folder import MESSAGE, int8_name
from turnsight.bundle.graph import Graph, import_onnxruntime
from turnsight.bundle.store import DEFAULT_BUNDLE, LIGHT_BUNDLE, shipped
from turnsight.scoring.model import load
from turnsight.scoring.tokenizer import Wordwise

_PRODUCT = "DynamicQuantizeMatMul"
_TOKENS, _RUNS = 44, 100  # a text of the mean length


def time_shares(files: Sequence[Workload]) -> dict[str, float]:
    model, spent = load(LIGHT_BUNDLE, threads=1), Counter[str]()

    def timed(call: Callable[..., Any], stage_of: Callable[[Any], str]) -> Callable[..., Any]:
        def wrapper(subject: Any, *arguments: Any) -> Any:
            began = time.perf_counter_ns()
            result = call(subject, *arguments)
            spent[stage_of(subject)] += time.perf_counter_ns() - began
            return result

        return wrapper

    read = timed(events_of, lambda _: "reading")
    began = time.perf_counter_ns()
    with ExitStack() as stack:
        stack.enter_context(
            mock.patch.object(Wordwise, "__call__", timed(Wordwise.__call__, lambda _: "tokenising"))
        )
        stack.enter_context(mock.patch.object(Graph, "run", timed(Graph.run, lambda graph: graph.path.name)))
        for file in files:
            model.score(read(file.path))
    total = time.perf_counter_ns() - began
    spent["the rest"] = total - spent.total()
    return {stage: part / total for stage, part in spent.most_common()}


def product_rates(scratch: Path) -> dict[str, float]:
    """Billions of operations a second in the transformer's int8 products, by ONNX Runtime's profiler."""
    runtime, path = import_onnxruntime(), shipped(DEFAULT_BUNDLE) / int8_name(MESSAGE)
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.enable_profiling = 1, True
    options.profile_file_prefix = str(scratch / "profile")
    session = runtime.InferenceSession(path, options)
    states = np.random.default_rng(0).standard_normal((_TOKENS, session.get_inputs()[0].shape[1]), np.float32)
    for _ in range(_RUNS):
        session.run(None, {"states": states})
    microseconds = Counter[str]()
    for event in json.loads(Path(session.end_profiling()).read_bytes()):
        if event["cat"] == "Node":
            microseconds[event["args"]["op_name"]] += event["dur"]
    matrices = [
        tensor for tensor in onnx.load(path).graph.initializer if tensor.data_type == TensorProto.INT8
    ]
    operations = 2 * _TOKENS * _RUNS * sum(int(np.prod(matrix.dims)) for matrix in matrices)
    return {
        "share_of_time": microseconds[_PRODUCT] / microseconds.total(),
        "rate": operations / microseconds[_PRODUCT] / 1e3,
        "peak": _peak_rate(scratch),
    }


def _peak_rate(scratch: Path, rows: int = 256, inner: int = 384, columns: int = 1536) -> float:
    """The best that one core reaches: a bare int8 product whose matrices stay in its own cache."""
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["left", "right"], ["product"])],
        "peak",
        [helper.make_tensor_value_info("left", TensorProto.UINT8, [rows, inner])],
        [helper.make_tensor_value_info("product", TensorProto.INT32, [rows, columns])],
        [numpy_helper.from_array(np.ones((inner, columns), np.int8), "right")],
    )
    path = scratch / "peak.onnx"
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    product, feeds = Graph(path, 1), {"left": np.ones((rows, inner), np.uint8)}
    seconds = interleave({"peak": lambda _: product.run(feeds, "product")}, 10 * _RUNS)["peak"]
    return 2 * rows * inner * columns / median(seconds) / 1e9
