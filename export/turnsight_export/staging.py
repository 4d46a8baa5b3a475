"""Builds a folder aside and moves it into place whole, so that a failure leaves nothing half made."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from turnsight.bundle.folder import MANIFEST
from turnsight.errors import ExportError, first_line
from turnsight.files import sha256, staged_folder


@contextmanager
def staged(out: Path, marker: str = MANIFEST) -> Iterator[Path]:
    """An empty folder whose content moves to `out` if the block succeeds.

    `out` must be new, empty, or an earlier result, which `marker` identifies. Files there that
    the block did not write, such as a model card, stay.
    """
    try:
        if out.exists() and not (out / marker).exists() and any(out.iterdir()):
            raise ExportError(f"{out}: holds other files and no {marker}; choose a new or empty folder")
        with staged_folder(out, marker) as scratch:
            yield scratch
    except OSError as error:
        raise ExportError(f"{error.filename or out}: {first_line(error)}") from error


def write_manifest(folder: Path, entries: Mapping[str, Any]) -> None:
    """Write `hindsight.json` with the SHA-256 of each file in `folder`, over any hashes in `entries`."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    hashes = {path.relative_to(folder).as_posix(): sha256(path) for path in files}
    write_json(folder / MANIFEST, {"format": 1, **entries, "sha256": entries.get("sha256", {}) | hashes})


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8", newline="\n")
