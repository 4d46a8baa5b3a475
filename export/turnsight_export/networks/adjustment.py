"""What `train --from` learns: a linear model of level 2's inputs, which is added to a bundle's logits."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from turnsight.bundle.graph import Graph
from turnsight.scoring.level2 import Feeds
from turnsight_export.graphs import TOLERANCE, rename_tensors, require_close, write_graph
from turnsight_export.networks.level2 import CappedFeatures

_LOGITS = ("corr", "grp")
_READ_WHOLE = ("req", "context", "message", "answer", "earlier")


class Adjustment(nn.Module):
    weights: Tensor
    bias: Tensor

    def __init__(self, level2_inputs: Collection[str]) -> None:
        super().__init__()
        self.whole = [name for name in _READ_WHOLE if name in level2_inputs]
        self.input_names = ["vec", "feat", "lengths", *self.whole]
        self.capped = CappedFeatures()
        self.register_buffer("weights", torch.zeros(0))
        self.register_buffer("bias", torch.zeros(()))

    def set(self, weights: ArrayLike, bias: float) -> None:
        self.weights, self.bias = torch.from_numpy(np.asarray(weights, np.float32)), torch.tensor(bias)

    def features(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The mean of the window's events, its last event, and the inputs that describe the whole turn."""
        events = torch.cat([inputs["vec"], self.capped(inputs["feat"])], 2)
        steps, lengths = torch.arange(events.shape[1]), inputs["lengths"].unsqueeze(1)
        shares = torch.stack([(steps < lengths) / lengths, (steps == lengths - 1).float()], 1)
        return torch.cat([torch.bmm(shares, events).flatten(1), *(inputs[name] for name in self.whole)], 1)

    def forward(self, corr: Tensor, grp: Tensor, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        """Every kind moves with the correction, because a team has too few labels to tune each one."""
        shift = self.features(dict(zip(self.input_names, tensors, strict=True))) @ self.weights + self.bias
        return corr + shift, grp + shift.unsqueeze(1)

    def merge_into(self, level2: Path, probes: Sequence[Feeds], *, batched: bool) -> None:
        """Rewrite the graph at `level2` to give adjusted logits, and compare it with PyTorch on `probes`."""
        together = {name: np.concatenate([probe[name] for probe in probes]) for name in probes[0]}
        checks, original = [*probes, together] if batched else probes, Graph(level2, 1)
        arguments = [
            [*map(torch.from_numpy, [*original.run(feeds, *_LOGITS), *map(feeds.get, self.input_names)])]
            for feeds in checks
        ]
        model = onnx.load(level2)
        prefix = f"adjustment{len(model.graph.node)}/"  # another prefix each time that a bundle is tuned
        names = [prefix + name for name in _LOGITS] + self.input_names
        write_graph(self, dict(zip(names, arguments[0], strict=True)), _LOGITS, level2)
        added = onnx.load(level2).graph
        inner = {name for node in added.node for name in node.output} | {
            one.name for one in added.initializer
        }
        rename_tensors(model.graph, {name: prefix + name for name in _LOGITS})
        rename_tensors(added, {name: prefix + name for name in inner - set(_LOGITS)})
        for node in added.node:
            node.name = prefix + node.name
        model.graph.node.extend(added.node)
        model.graph.initializer.extend(added.initializer)
        onnx.save(model, level2)
        merged = Graph(level2, 1)
        for feeds, tensors in zip(checks, arguments, strict=True):
            logits, expected = merged.run(feeds, *_LOGITS), self(*tensors)
            require_close(level2.name, np.column_stack(logits), np.column_stack(expected), TOLERANCE)
