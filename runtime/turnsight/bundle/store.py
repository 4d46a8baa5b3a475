"""Bundles that have a name: those that ship with the package, and those that were pulled from a hub.

Pulled bundles are data and not a cache, because nothing can make them again offline:

    org--repo/pulled.json     the record, which names the folder beside it that is in use
    org--repo/3f2a91c0-x7/    the bundle

A pull fills a new folder and then replaces the record, so a reader always finds one whole bundle.
"""

import json
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from msgspec import Struct, structs

from turnsight.bundle.folder import MANIFEST, parse, read_json_object
from turnsight.errors import BundleError
from turnsight.files import write_atomically

DEFAULT_BUNDLE = "turnsight-base"
LIGHT_BUNDLE = "turnsight-light"
PUBLISHED_FOLDER = "onnx"
"""Where a repository keeps its bundle, if not at its root."""
RECORD = "pulled.json"
RECORD_VERSION = 1

_WORD = r"\w+(?:[.-]\w+)*"  # never `--`, which separates the words in the store, and never `..`
_NAME = rf"({_WORD}/{_WORD})(?:#(\w[\w.-]*(?:/\w[\w.-]*)*)/?)?"


class HubName(NamedTuple):
    """The name of a published bundle: `org/repo`, or `org/repo#folder`."""

    repository: str
    folder: str = ""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Return None for a text that can only be a path."""
        match = re.fullmatch(_NAME, text, re.ASCII)
        return cls(match[1], match[2] or "") if match else None

    @property
    def place(self) -> Path:
        """Its folder in the store."""
        words = [*self.repository.split("/"), *filter(None, [quote(self.folder, safe="")])]
        return store_folder() / "--".join(words)

    def __str__(self) -> str:
        return f"{self.repository}#{self.folder}" if self.folder else self.repository


class PullRecord(Struct, frozen=True):
    """What was fetched, from where, and which folder beside the record holds it."""

    name: str
    revision: str
    remote_folder: str
    license: str | None
    sha256: dict[str, str]
    folder: str

    @classmethod
    def read(cls, place: Path) -> Self:
        path = place / RECORD
        record = read_json_object(path)
        if record.get("version") != RECORD_VERSION:
            raise BundleError(f"{path}: record version {record.get('version')!r} is unknown to this release")
        try:
            return parse(record, cls, path)
        except BundleError as error:
            raise BundleError(f"{path}: damaged; pull the model again") from error

    def write(self, place: Path) -> None:
        """This step puts the bundle in use."""
        record = {"version": RECORD_VERSION, **structs.asdict(self)}
        write_atomically(place / RECORD, f"{json.dumps(record, indent=1)}\n".encode(), mode=0o666)


class Location(NamedTuple):
    """Where a bundle is, and how it came there."""

    name: str
    origin: str
    """`folder`, `shipped` or `pulled`."""
    folder: Path
    pulled: PullRecord | None = None

    @classmethod
    def in_store(cls, place: Path) -> Self:
        pulled = PullRecord.read(place)
        return cls(pulled.name, "pulled", place / Path(pulled.folder).name, pulled)


def locate(model: str | os.PathLike[str]) -> Location:
    """Find what `--model` names, offline. A path that exists wins over a bundle's name."""
    text = model if isinstance(model, str) else Path(model).as_posix()
    if not os.path.lexists(text):
        if name := HubName.parse(text):
            if place := place_of(name):
                return Location.in_store(place)
            raise BundleError(
                f"{text}: no such bundle folder, nor a pulled model; "
                f"if it is a repository, `turnsight models pull {name}` fetches it"
            )
        if found := next((bundle for bundle in shipped_bundles() if bundle.name == text), None):
            return found
    return Location(text, "folder", Path(text))


def shipped(name: str) -> Path:
    """The folder of a bundle that comes with the package."""
    root = Path(__file__).resolve().parents[2]
    installed = root / "turnsight_models" / name
    return (
        root.parent / "onnx_models" / name if root.name == "runtime" and not installed.is_dir() else installed
    )


def shipped_bundles() -> list[Location]:
    folders = sorted(manifest.parent for manifest in shipped("").glob(f"*/{MANIFEST}"))
    return [Location(folder.name, "shipped", folder) for folder in folders]


def store_folder() -> Path:
    if chosen := os.environ.get("TURNSIGHT_MODELS_DIR"):
        return Path(chosen)
    if sys.platform == "darwin":  # platformdirs would follow XDG_DATA_HOME, away from what is already pulled
        return Path.home() / "Library/Application Support/turnsight/models"
    import platformdirs  # most runs never look in the store

    return platformdirs.user_data_path("turnsight", appauthor=False) / "models"


def places() -> list[Path]:
    """The folder of each pulled model."""
    return sorted(record.parent for record in store_folder().glob(f"*/{RECORD}"))


def place_of(name: HubName) -> Path | None:
    """Where `name` was pulled to. `org/repo` and `org/repo#onnx` are the same if the bundle was in onnx/."""
    if _has_record(name.place):
        return name.place
    if name.folder in ("", PUBLISHED_FOLDER):
        twin = HubName(name.repository, "" if name.folder else PUBLISHED_FOLDER).place
        if _has_record(twin) and PullRecord.read(twin).remote_folder == PUBLISHED_FOLDER:
            return twin
    return None


def _has_record(place: Path) -> bool:
    return os.path.isfile(place / RECORD)  # noqa: PTH113 - Path.is_file can raise
