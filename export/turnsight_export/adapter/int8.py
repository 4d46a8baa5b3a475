"""Adds an int8 copy of an adapter's language model. The heads are too small to gain from it."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from turnsight.adapter.spec import AdapterSpec
from turnsight.bundle.folder import Bundle
from turnsight_export.int8.rewrite import quantize_graph

GRAPH = "base.int8.onnx"


def add_int8(bundle: Bundle, folder: Path) -> dict[str, Any]:
    """Write the graph into `folder`, and return the manifest's new `adapter` entry.

    The default precision stays as it is: only graded answers can tell what int8 costs a given model.
    """
    base, entry = AdapterSpec.of(bundle).base, dict(bundle.manifest["adapter"])
    if base is None:
        return entry
    graph, *_weights = (bundle.file(name) for name in base.files["fp32"])
    quantize_graph(graph, folder / GRAPH)
    written = sorted(path.name for path in folder.glob(f"{GRAPH}*"))
    return entry | {"base": asdict(replace(base, files={**base.files, "int8": written}))}
