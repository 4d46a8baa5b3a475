"""Rewrites a graph to int8.

Stock dynamic quantisation takes one scale for a whole batch, so a text's vector moves with its batch-mates
and its padding. Our transformers run one text at a time, so they can use ONNX Runtime's fused operator
without that fault. In any other graph, each token has a scale of its own.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from turnsight.errors import BundleError, ExportError, first_line
from turnsight_export.int8.unbatching import run_texts_alone

# Without VNNI, x86 adds two u8 x s8 products in 16 bits. 2 * 255 * 63 fits there, and 2 * 255 * 127 does not.
WEIGHT_LIMIT = 63
_INT8_LIMIT = 127
_MIN_WEIGHTS = 1024  # anything smaller gains nothing
_SMALLEST_SCALE = 1e-12
_ONNX_RUNTIME = "com.microsoft"
_FUSED = "DynamicQuantizeMatMul"
_MAX_ONE_FILE = 2**31 - 2**24


def quantize_graph(
    source: Path, target: Path, *, weights_only: bool = False, one_text: bool = False, batched: bool = False
) -> None:
    """Write `source` with int8 tables and products. With `weights_only`, the arithmetic stays fp32.

    `one_text` is for format 3's transformer. Only the products in its layers change: its heads stay exact.
    `batched` is for a transformer that encodes events. It still takes a batch, and runs its texts one by one.
    """
    try:
        model = onnx.load(source)
    except Exception as error:  # protobuf's and onnx's errors share no narrower base
        raise BundleError(f"{source}: not an ONNX graph: {first_line(error)}") from error
    if not _Rewriter(model, weights_only, one_text or batched, "/layers/" if one_text else "").run():
        raise ExportError(f"{source}: it has no fp32 table or matrix to quantise")
    if batched:
        run_texts_alone(model.graph)
    if one_text or batched:
        model.opset_import.append(helper.make_opsetid(_ONNX_RUNTIME, 1))
    large = sum(tensor.ByteSize() for tensor in model.graph.initializer) > _MAX_ONE_FILE
    del model.graph.value_info[:]  # the types of the tensors have changed
    onnx.save(model, target, save_as_external_data=large, location=f"{target.name}.data")


class _Rewriter:
    def __init__(self, model: onnx.ModelProto, weights_only: bool, one_text: bool, prefix: str) -> None:
        """Only the products whose names start with `prefix` change."""
        self._graph = model.graph
        self._opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
        self._weights_only = weights_only
        self._one_text = one_text
        self._prefix = prefix
        self._weights = {tensor.name: tensor for tensor in self._graph.initializer}
        self._nodes: list[NodeProto] = []
        self._quantized_inputs: dict[str, tuple[str, str]] = {}
        self._quantized_tables: dict[str, tuple[str, str]] = {}
        self._without_bias: dict[str, NodeProto] = {}
        self._names = 0

    def run(self) -> bool:
        """Whether anything was rewritten."""
        for node in self._graph.node:
            if node.op_type == "Identity" and node.input[0] in self._weights:  # how exporters share a weight
                self._weights[node.output[0]] = self._weights[node.input[0]]
            if not self._rewrite(node):
                self._nodes.append(node)
        nodes = _needed(self._nodes, {tensor.name for tensor in self._graph.output})
        del self._graph.node[:]
        self._graph.node.extend(nodes)
        used = {name for node in nodes for name in _reads(node)}
        for tensors in (self._graph.input, self._graph.initializer):
            for index in reversed(range(len(tensors))):
                if tensors[index].name in self._weights and tensors[index].name not in used:
                    del tensors[index]
        return self._names > 0

    def _rewrite(self, node: NodeProto) -> bool:
        options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
        if node.op_type == "Gather" and options.get("axis", 0) == 0:
            # The reply reader's tables are float16, and its graph casts each row to float32.
            if (table := self._matrix(node.input[0], TensorProto.FLOAT16)) is None:
                return False
            self._lookup(table, *node.input)
        elif node.op_type == "Add":
            return self._fold_bias(node)
        elif node.op_type in ("MatMul", "Gemm"):
            plain = not options.get("transA") and options.get("alpha", 1) == options.get("beta", 1) == 1
            if not plain or (matrix := self._matrix(node.input[1])) is None:
                return False
            matrix = matrix.T if options.get("transB") else matrix
            bias = node.input[2] if len(node.input) > 2 else ""
            if not self._one_text:
                product = self._product(node.input[0], matrix)
                if bias:
                    self._add("Add", product, bias)
            elif node.name.startswith(self._prefix):
                self._fused_product(node.input[0], matrix, bias)
            else:
                return False
        else:
            return False
        last = self._nodes[-1]
        last.output[0] = node.output[0]
        if last.op_type == _FUSED and not last.input[-1]:
            self._without_bias[node.output[0]] = last
        return True

    def _fold_bias(self, node: NodeProto) -> bool:
        """A copy of the fused product adds the bias. The original is dropped later, unless it is read."""
        for bias, name in (node.input, reversed(node.input)):
            product = self._without_bias.get(name)
            if product and bias in self._weights and len(self._weights[bias].dims) == 1:
                inputs = [*product.input[:-1], bias]
                self._nodes.append(helper.make_node(_FUSED, inputs, node.output, domain=_ONNX_RUNTIME))
                return True
        return False

    def _lookup(self, table: NDArray[np.float32], name: str, ids: str) -> str:
        if name not in self._quantized_tables:  # a graph may look into one table twice
            steps, row_scales = _quantized(table, _INT8_LIMIT, axis=1)
            self._quantized_tables[name] = self._constant(steps), self._constant(row_scales)
        values, scales = self._quantized_tables[name]
        rows = self._add("Cast", self._add("Gather", values, ids), to=TensorProto.FLOAT)
        return self._add("Mul", rows, self._add("Gather", scales, ids))

    def _product(self, tokens: str, matrix: NDArray[np.float32]) -> str:
        values, scales = _quantized(matrix, _INT8_LIMIT if self._weights_only else WEIGHT_LIMIT, axis=0)
        weights, column_scales = self._constant(values), self._constant(scales[0])
        if self._weights_only:
            restored = self._add("Mul", self._add("Cast", weights, to=TensorProto.FLOAT), column_scales)
            return self._add("MatMul", tokens, restored)
        if tokens not in self._quantized_inputs:  # query, key and value read the same tensor
            self._quantized_inputs[tokens] = self._per_token(tokens)
        steps, token_scales = self._quantized_inputs[tokens]
        sums = self._add("MatMulInteger", steps, weights, self._constant(np.uint8(128)))
        return self._add(
            "Mul",
            self._add("Mul", self._add("Cast", sums, to=TensorProto.FLOAT), column_scales),
            token_scales,
        )

    def _fused_product(self, tokens: str, matrix: NDArray[np.float32], bias: str) -> str:
        values, scales = _quantized(matrix, WEIGHT_LIMIT, axis=0)
        weights = self._constant(values), self._constant(scales[0])
        if matrix.shape[0] <= matrix.shape[1]:
            return self._add(_FUSED, tokens, *weights, "", bias, domain=_ONNX_RUNTIME)
        # After a feed-forward layer's activation, a few tokens have very large values. With one scale
        # for the text they would double int8's error, so each token is first divided by its own largest.
        largest = self._add("Max", self._largest(tokens), self._constant(np.float32(1)))
        levelled = self._add("Div", tokens, largest)
        product = self._add(_FUSED, levelled, *weights, domain=_ONNX_RUNTIME)
        restored = self._add("Mul", product, largest)
        return self._add("Add", restored, bias) if bias else restored

    def _largest(self, tokens: str) -> str:
        if self._opset >= 18:
            return self._add("ReduceMax", tokens, self._constant(np.array([-1], np.int64)))
        return self._add("ReduceMax", tokens, axes=[-1])

    def _per_token(self, tokens: str) -> tuple[str, str]:
        largest = self._largest(self._add("Abs", tokens))
        scales = self._add("Mul", largest, self._constant(np.float32(1 / _INT8_LIMIT)))
        scales = self._add("Max", scales, self._constant(np.float32(_SMALLEST_SCALE)))
        unit, zero = self._constant(np.float32(1)), self._constant(np.uint8(128))
        return self._add("QuantizeLinear", self._add("Div", tokens, scales), unit, zero), scales

    def _matrix(self, name: str, *other_types: int) -> NDArray[np.float32] | None:
        tensor = self._weights.get(name)
        if (
            tensor is None
            or tensor.data_type not in (TensorProto.FLOAT, *other_types)
            or len(tensor.dims) != 2
        ):
            return None
        return (
            numpy_helper.to_array(tensor).astype(np.float32) if np.prod(tensor.dims) >= _MIN_WEIGHTS else None
        )

    def _add(self, op: str, *inputs: str, **options: Any) -> str:
        name = self._new_name()
        self._nodes.append(helper.make_node(op, inputs, [name], **options))
        return name

    def _constant(self, value: NDArray[Any] | np.generic) -> str:
        name = self._new_name()
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _new_name(self) -> str:
        self._names += 1
        return f"int8.{self._names}"


def _quantized(
    matrix: NDArray[np.float32], limit: int, axis: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    scales = np.maximum(np.abs(matrix).max(axis, keepdims=True) / limit, _SMALLEST_SCALE).astype(np.float32)
    return np.rint(matrix / scales).astype(np.int8), scales


def _needed(nodes: list[NodeProto], outputs: set[str]) -> list[NodeProto]:
    """Copies of the nodes that the outputs depend on."""
    kept = []
    for node in reversed(nodes):
        if outputs.intersection(node.output):
            outputs.update(_reads(node))
            kept.append(NodeProto.FromString(node.SerializeToString()))
    return kept[::-1]


def _reads(node: NodeProto) -> list[str]:
    """A node's inputs, and those of the nodes in its branches or loops."""
    return [
        *node.input,
        *(name for option in node.attribute for inner in option.g.node for name in _reads(inner)),
    ]
