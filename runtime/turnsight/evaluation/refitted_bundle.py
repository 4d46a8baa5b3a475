"""Writes a copy of a bundle with new probabilities. The original is only ever read."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from turnsight.bundle.folder import MANIFEST, Bundle
from turnsight.errors import InputError, first_line
from turnsight.evaluation.refitting import Refit

_SUFFIX = "-calibrated"


def check_destination(bundle: Bundle, out: Path) -> None:
    """Raises `InputError` unless `out` is a new or empty folder outside the bundle."""
    try:
        if out.resolve().is_relative_to(bundle.folder.resolve()):
            raise InputError(f"{out}: is in the bundle, which is never changed; choose another folder")
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out}: already exists; choose a new or empty folder")
    except (OSError, RuntimeError) as error:  # before Python 3.13, a loop of links is the latter
        raise InputError(f"{out}: {first_line(error)}") from error


def write_refitted(bundle: Bundle, refit: Refit, out: Path) -> None:
    """Built aside and then moved, so that a failure leaves no half of a bundle."""
    check_destination(bundle, out)
    manifest = json.dumps(refitted_manifest(bundle.manifest, refit), indent=1) + "\n"
    try:
        parent = out.resolve().parent
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".turnsight-", dir=parent) as scratch:
            _copy_contents(bundle.folder, Path(scratch))
            Path(scratch, MANIFEST).write_text(manifest, encoding="utf-8", newline="\n")
            out.mkdir(exist_ok=True)
            for made in sorted(Path(scratch).iterdir(), key=lambda path: path.name == MANIFEST):
                shutil.move(made, out / made.name)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {first_line(error)}") from error


def refitted_manifest(manifest: dict[str, Any], refit: Refit) -> dict[str, Any]:
    """The new probabilities, without the figures that were measured under the old."""
    record = refit.to_json()
    entries = {key: value for key, value in manifest.items() if key != "metrics"}
    entries["model"] = str(manifest["model"]).removesuffix(_SUFFIX) + _SUFFIX
    entries["platt"] = manifest["platt"] | record.pop("platt")
    entries["base_rate"], entries["bands"] = record.pop("base_rate"), record.pop("bands")
    entries["calibration"] = record
    if isinstance(int8 := manifest.get("int8"), dict):
        entries["int8"], entries["precision"] = int8 | {"verdict": None}, "fp32"
    return entries


def _copy_contents(source: Path, target: Path) -> None:
    """Without links or permissions: the original may be read-only, or links into a download cache."""
    for path in source.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            (target / path.name).mkdir()
            _copy_contents(path, target / path.name)
        else:
            shutil.copyfile(path, target / path.name)
