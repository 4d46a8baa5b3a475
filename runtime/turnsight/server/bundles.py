"""Which bundles a server answers with."""

from pathlib import Path

from turnsight.adapter import Adapter, load_adapter
from turnsight.bundle.folder import Bundle
from turnsight.bundle.store import locate
from turnsight.scoring.model import Model, load


def load_bundles(
    folder: Path | None, adapter_folder: Path | None, *, precision: str | None, threads: int | None
) -> tuple[Model, Adapter]:
    """`folder` may hold a forecast, an adapter or both. The shipped bundles supply what is not given."""
    if folder and (bundle := Bundle.open(locate(folder).folder)).has_adapter:
        adapter_folder = adapter_folder or folder
        folder = folder if bundle.forecast else None
    return (
        load(folder, precision=precision, threads=threads),
        load_adapter(adapter_folder, precision=precision, threads=threads),
    )
