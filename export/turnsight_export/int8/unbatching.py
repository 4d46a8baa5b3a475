"""Makes an event encoder run each text of a batch alone, so that no text can move another's int8 scales."""

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from turnsight_export.graphs import rename_tensors

_MASK, _OUTPUT = "attention_mask", "embedding"


def run_texts_alone(graph: GraphProto) -> None:
    """Move the graph's nodes into a Scan over the rows, each cut to its length. Its inputs stay the same."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [tensor for tensor in graph.input if tensor.name not in weights]
    names = [tensor.name for tensor in inputs]
    constants = {"zero": [0], "one": [1], "one_row": [1, -1], "flat": [-1]}
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value, np.int64), f"alone.{name}")
        for name, value in constants.items()
    )
    # A name may stand only once in a graph and its Scan, so the inputs and the output get others inside.
    rename_tensors(graph, {name: f"text.{name}" for name in (*names, _OUTPUT)})
    node = helper.make_node
    body = [
        node("ReduceSum", [f"row.{_MASK}"], ["alone.tokens"]),
        node("Max", ["alone.tokens", "alone.one"], ["alone.length"]),
        *(node("Slice", [f"row.{name}", "alone.zero", "alone.length"], [f"cut.{name}"]) for name in names),
        *(node("Reshape", [f"cut.{name}", "alone.one_row"], [f"text.{name}"]) for name in names),
        *graph.node,
        node("Reshape", [f"text.{_OUTPUT}", "alone.flat"], [f"row.{_OUTPUT}"]),
    ]
    rows = [
        helper.make_tensor_value_info(f"row.{tensor.name}", tensor.type.tensor_type.elem_type, ["tokens"])
        for tensor in inputs
    ]
    vector = helper.make_tensor_value_info(f"row.{_OUTPUT}", TensorProto.FLOAT, ["width"])
    scan = node(
        "Scan",
        names,
        [_OUTPUT],
        body=helper.make_graph(body, "text", rows, [vector]),
        num_scan_inputs=len(rows),
    )
    del graph.node[:]
    graph.node.append(scan)
    for other in [tensor for tensor in graph.output if tensor.name != _OUTPUT]:
        graph.output.remove(other)
