"""Bundles: their typed manifest, their ONNX graphs, and the store of those that have a name."""
