"""`turnsight export`: a checkpoint, an adapter or both become one bundle."""

from pathlib import Path
from typing import Any

from turnsight.bundle.folder import MANIFEST, read_json_object
from turnsight.bundle.store import DEFAULT_BUNDLE
from turnsight.errors import ExportError, InputError
from turnsight_export.checkpoint import Checkpoint
from turnsight_export.forecast_graphs import export_forecast
from turnsight_export.staging import staged, write_manifest

DEFAULT_CHECKPOINT = Path(__file__).resolve().parents[1] / "checkpoints" / DEFAULT_BUNDLE


def export_bundle(
    out: Path,
    checkpoint: Path | None = None,
    *,
    adapter: Path | None = None,
    base: str | None = None,
    exporter: str = "torch",
) -> None:
    """Write a bundle to `out`. Nothing is put there unless every graph agrees with PyTorch."""
    if checkpoint is None and adapter is None:
        checkpoint = _default_checkpoint()
    _refuse_to_lose_a_part(out, forecast=checkpoint is not None, adapter=adapter is not None)
    with staged(out) as folder:
        manifest: dict[str, Any] = {}
        if checkpoint is not None:
            manifest |= export_forecast(Checkpoint.read(checkpoint), folder, exporter)
        if adapter is not None:
            from turnsight_export.adapter.export import export_adapter  # it brings transformers

            manifest["adapter"] = export_adapter(adapter, folder, base)
        write_manifest(folder, manifest)


def _refuse_to_lose_a_part(out: Path, *, forecast: bool, adapter: bool) -> None:
    held = read_json_object(out / MANIFEST) if (out / MANIFEST).is_file() else {}
    for key, part, replaced in (("d_vec", "a forecast", forecast), ("adapter", "an adapter", adapter)):
        if key in held and not replaced:
            raise ExportError(f"{out}: holds {part}, which this would lose; export both, or use a new folder")


def _default_checkpoint() -> Path:
    """The wheel has no checkpoints, so after a plain install look in the clone that we stand in."""
    for folder in (DEFAULT_CHECKPOINT, Path("export", "checkpoints", DEFAULT_BUNDLE)):
        if folder.is_dir():
            return folder
    raise InputError(
        f"name a checkpoint; the shipped model's is export/checkpoints/{DEFAULT_BUNDLE} in a clone"
    )
