"""What a user would pick instead: optimum's export with its stock dynamic int8.

optimum needs an older transformers, so this runs by itself: `python -m benchmarks.stock CHECKPOINT OUT`.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.machine import machine
from turnsight.bundle.folder import ENCODER
from turnsight.bundle.graph import import_onnxruntime
from turnsight_export.checkpoint import Checkpoint
from turnsight_export.forecast_graphs import export_forecast
from turnsight_export.staging import staged, write_manifest


def stock_settings() -> Any:
    """optimum's own settings for this CPU."""
    from optimum.onnxruntime import AutoQuantizationConfig

    has_vnni = any("vnni" in flag for flag in machine()["flags"])
    return (AutoQuantizationConfig.avx512_vnni if has_vnni else AutoQuantizationConfig.avx2)(is_static=False)


def main(checkpoint: Path, out: Path) -> None:
    import_onnxruntime()
    from optimum.onnxruntime import ORTQuantizer

    with staged(out) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
        manifest = export_forecast(Checkpoint.read(checkpoint), folder, "optimum")
        ORTQuantizer(folder / ENCODER).quantize(stock_settings(), scratch, file_suffix=None)
        Path(scratch, ENCODER).replace(folder / ENCODER)
        for extra in Path(scratch).iterdir():
            extra.unlink()
        write_manifest(folder, manifest)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
