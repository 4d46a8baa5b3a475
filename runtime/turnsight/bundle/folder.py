"""A bundle on disk: its folder, its manifest, and its files, checked against their hashes."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from turnsight.bundle.manifest import LAYOUT, ForecastSpec
from turnsight.errors import BundleError, first_line
from turnsight.files import sha256

FORMATS = (1, 2, 3)
MANIFEST = "hindsight.json"
TOKENIZER = "tokenizer.json"
ENCODER = "encoder.onnx"
REPLY = "reply.onnx"
LEVEL2 = "level2.onnx"
TEXT_TOKENIZER = "text_tokenizer.json"
TEXT = "text.onnx"
MESSAGE = "message.onnx"

_Spec = TypeVar("_Spec")


@dataclass(frozen=True)
class Bundle:
    """A folder of graphs and the manifest that describes them."""

    folder: Path
    manifest: dict[str, Any]
    """The JSON as it was written, for hashing and copying. Read settings from the typed properties."""

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Open the bundle in `folder`, or in its `onnx/` subfolder as a published one has it."""
        path = _find_manifest(Path(folder))
        bundle = cls(path.parent, read_json_object(path))
        if (found := bundle.manifest.get("format")) not in FORMATS:
            raise BundleError(
                f"{path}: bundle format {found!r} is unknown; this release reads formats 1 to {FORMATS[-1]}"
            )
        return bundle

    @property
    def manifest_path(self) -> Path:
        return self.folder / MANIFEST

    @property
    def format(self) -> int:
        return int(self.manifest["format"])

    @property
    def has_adapter(self) -> bool:
        return self.manifest.get("adapter") is not None

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 that the manifest gives for each file."""
        return parse(self.manifest.get("sha256", {}), dict[str, str], f"{self.manifest_path}: `sha256`")

    @cached_property
    def forecast(self) -> ForecastSpec | None:
        """None for a bundle that holds only an adapter."""
        if self.has_adapter and "d_vec" not in self.manifest:
            return None
        for key, expected in LAYOUT.items():
            if self.manifest.get(key) != expected:
                raise BundleError(f"{self.manifest_path}: `{key}` must be {expected}")
        return parse(self.manifest, ForecastSpec, self.manifest_path)

    def require_forecast(self) -> ForecastSpec:
        if self.forecast is None:
            raise BundleError(
                f"{self.manifest_path}: this bundle holds only an adapter; use `turnsight adapter score`"
            )
        return self.forecast

    def fingerprint(self, files: Iterable[str]) -> str:
        """A SHA-256 that changes if the manifest or any of `files` does."""
        hashes = [self.hashes.get(name) or sha256(self.file(name)) for name in files]
        return hashlib.sha256(json.dumps([self.manifest, hashes], sort_keys=True).encode()).hexdigest()

    def file(self, name: str) -> Path:
        """The path of one of the bundle's files, checked against its hash where the manifest has one."""
        path = self.folder / name
        try:
            if not path.is_file():
                raise BundleError(f"{path}: missing from the bundle")
            if name in self.hashes and sha256(path) != self.hashes[name]:
                raise BundleError(f"{path}: damaged: its SHA-256 is not the one in {MANIFEST}")
        except OSError as error:
            raise BundleError(f"{path}: {first_line(error)}") from error
        return path


def quantised_graphs(spec: ForecastSpec) -> list[str]:
    """The graphs that have an int8 form. Level 2 is small and gives the last logit, so it stays exact."""
    return [ENCODER, REPLY, TEXT, MESSAGE] if spec.language else [ENCODER]


def forecast_files(spec: ForecastSpec, precision: str) -> dict[str, str]:
    """Each part that the forecast needs, and the name of its file at this precision."""
    parts = [TOKENIZER, ENCODER, LEVEL2]
    parts += [REPLY] if spec.reply else []
    parts += [TEXT_TOKENIZER, TEXT, MESSAGE] if spec.language else []
    quantised = quantised_graphs(spec) if precision == "int8" else []
    return {part: int8_name(part) if part in quantised else part for part in parts}


def int8_name(graph: str) -> str:
    return graph.replace(".onnx", ".int8.onnx")


def parse(entries: object, spec: type[_Spec], source: object) -> _Spec:
    """Validate JSON values as `spec`. `source` names their file in the `BundleError`."""
    try:
        return msgspec.convert(entries, spec)
    except msgspec.ValidationError as error:
        raise BundleError(f"{source}: damaged: {error}") from error


def read_json_object(path: Path) -> dict[str, Any]:
    """Read a manifest or a checkpoint's settings."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise BundleError(f"{path}: {first_line(error)}") from error
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{path}: damaged: not JSON ({first_line(error)})") from error
    if not isinstance(content, dict):
        raise BundleError(f"{path}: damaged: not a JSON object")
    return content


def _find_manifest(folder: Path) -> Path:
    try:
        for path in (folder / MANIFEST, folder / "onnx" / MANIFEST):
            if path.is_file():
                return path
        if folder.is_dir():
            raise BundleError(f"{folder}: not a bundle: no {MANIFEST} here or in onnx/")
    except OSError as error:
        raise BundleError(f"{folder}: {first_line(error)}") from error
    raise BundleError(f"{folder}: no such bundle folder")
