"""From a PyTorch module to an ONNX file, and the check that the two agree."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike

from turnsight.errors import ExportError, first_line

OPSET = 17
TOLERANCE = 1e-4


def write_graph(
    module: torch.nn.Module,
    example: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    path: Path,
    dynamic_axes: Mapping[str, Mapping[int, str]] | None = None,
    *,
    batched: bool = True,
) -> None:
    """Trace `module` on `example`, given in the order of its arguments. If `batched`, any batch size runs."""
    batch = {0: "batch"} if batched else {}
    axes = {name: {**batch, **(dynamic_axes or {}).get(name, {})} for name in (*example, *outputs)}
    # The tracer warns about every shape that it meets; `require_close` is what tells if one was baked in.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            torch.onnx.export(
                module.eval(),
                tuple(example.values()),
                str(path),
                input_names=list(example),
                output_names=list(outputs),
                dynamic_axes=axes,
                opset_version=OPSET,
                dynamo=False,  # several times quicker, and ONNX Runtime fuses more of what it writes
            )
        except RuntimeError as error:
            raise ExportError(f"torch.onnx could not export {path.name}: {first_line(error)}") from error


def rename_tensors(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    """Rename tensors inside the graph and its branches. Its declared inputs and outputs keep their names."""
    for node in graph.node:
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
        for option in node.attribute:
            rename_tensors(option.g, names)
    for initializer in graph.initializer:
        initializer.name = names.get(initializer.name, initializer.name)


def require_close(what: str, from_onnx: ArrayLike, from_torch: ArrayLike, tolerance: float) -> float:
    """The largest difference between the two, which must be within `tolerance`."""
    difference = float(np.max(np.abs(np.asarray(from_onnx) - np.asarray(from_torch))))
    if not difference <= tolerance:  # written so that NaN fails
        raise ExportError(f"{what}: ONNX and PyTorch differ by {difference:.2g}, over {tolerance:g}")
    return difference
