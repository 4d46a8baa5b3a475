"""Downloads a published bundle from a Hugging Face hub into the store, whole or not at all."""

import hashlib
import os
import posixpath
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from turnsight.bundle.folder import MANIFEST, Bundle
from turnsight.bundle.store import (
    PUBLISHED_FOLDER,
    RECORD,
    HubName,
    Location,
    PullRecord,
    place_of,
    store_folder,
)
from turnsight.catalog.verifying import files_of, verify
from turnsight.errors import BundleError, first_line
from turnsight.files import sha256

Tell = Callable[[str], None]
_TIMEOUT_SECONDS = 30


class Snapshot:
    """One revision of a repository. The branch is resolved once, so a push cannot mix two revisions."""

    def __init__(self, repository: str, revision: str | None) -> None:
        self._hub = _import_hub()
        self._repository, self.revision = repository, revision or "main"
        with self._explaining():
            info = self._hub.model_info(
                repository, revision=revision, files_metadata=True, timeout=_TIMEOUT_SECONDS
            )
        if not (isinstance(info.sha, str) and info.sha.isalnum()):
            raise BundleError(f"{repository}: the hub did not say which commit {self.revision} is")
        self.revision = info.sha
        self._files: dict[str, Any] = {file.rfilename: file for file in info.siblings or ()}
        license = getattr(info.card_data, "license", None)
        self.license = license if isinstance(license, str) else None

    def __contains__(self, path: str) -> bool:
        return path in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def size(self, path: str) -> int:
        """0 if the hub does not say."""
        return self._files[path].size or 0

    def fetch(self, path: str, scratch: Path) -> Path:
        """Download a file below `scratch`, and check it against the hash that the hub lists."""
        with self._explaining():
            file = Path(
                self._hub.hf_hub_download(self._repository, path, revision=self.revision, local_dir=scratch)
            )
        listed = self._files[path]
        if listed.lfs:
            is_whole = sha256(file) == listed.lfs.sha256
        else:
            is_whole = not listed.blob_id or _git_id(file) == listed.blob_id
        if not is_whole:
            raise BundleError(f"{self._repository}: {path} arrived damaged: its hash is not the hub's")
        return file

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        errors = self._hub.errors
        try:
            yield
        except Exception as error:  # its HTTP library, and so its errors' base, differs between releases
            if isinstance(error, errors.GatedRepoError):
                cause = "it is gated: accept its terms on the hub, and set HF_TOKEN"
            elif isinstance(error, errors.RepositoryNotFoundError):
                cause = "no such repository; a private one needs HF_TOKEN"
            elif isinstance(error, errors.RevisionNotFoundError):
                cause = f"it has no revision {self.revision}"
            else:
                cause = f"cannot be fetched: {first_line(error)}"
            raise BundleError(f"{self._repository}: {cause}") from error


def pull(name: HubName, revision: str | None, tell: Tell) -> PullRecord:
    """Raises `BundleError`, and then whatever was pulled before is still in use."""
    snapshot = Snapshot(name.repository, revision)
    remote_folder = _find_bundle(name, snapshot)
    with _changing_store(tell):
        place = name.place
        if pulled := _intact(place, snapshot.revision):
            tell(f"{name}: already up to date")
            return pulled
        folder = place / f"{snapshot.revision[:8]}-{secrets.token_hex(2)}"
        folder.mkdir(parents=True)
        try:
            hashes = _fill(folder, snapshot, remote_folder, lambda news: tell(f"{name}: {news}"))
            pulled = PullRecord(
                str(name), snapshot.revision, remote_folder, snapshot.license, hashes, folder.name
            )
            if problems := verify(Bundle.open(folder)).problems:
                raise BundleError(problems[0])
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                place.rmdir()
            if isinstance(error, BundleError):  # the folder that it names is gone
                raise BundleError(str(error).replace(str(folder), str(name))) from error
            raise
        pulled.write(place)
        for old in place.iterdir():  # the revision before, and what a killed pull left
            if old != folder and old.is_dir():
                shutil.rmtree(old, ignore_errors=True)
        return pulled


def remove(name: HubName, tell: Tell) -> None:
    if not (place := place_of(name)):
        raise BundleError(f"{name}: no pulled model has this name")
    with _changing_store(tell):
        (place / RECORD).unlink()
        shutil.rmtree(place)


def _find_bundle(name: HubName, snapshot: Snapshot) -> str:
    for folder in (name.folder, posixpath.join(name.folder, PUBLISHED_FOLDER)):
        if posixpath.join(folder, MANIFEST) in snapshot:
            return folder
    folders = [posixpath.dirname(path) for path in snapshot if posixpath.basename(path) == MANIFEST]
    others = ", ".join(str(HubName(name.repository, folder)) for folder in folders)
    hint = f"; the repository holds {others}" if others else ""
    raise BundleError(f"{name}: not a bundle: no {MANIFEST} there or in {PUBLISHED_FOLDER}/{hint}")


def _intact(place: Path, revision: str) -> PullRecord | None:
    with suppress(BundleError):
        _, _, folder, pulled = Location.in_store(place)
        if pulled and pulled.revision == revision and not verify(Bundle.open(folder), pulled).problems:
            return pulled
    return None


def _fill(folder: Path, snapshot: Snapshot, remote_folder: str, tell: Tell) -> dict[str, str]:
    """Fetch the manifest and then the files that it calls for. Returns their hashes."""
    scratch = folder / ".download"

    def remote(file: str) -> str:
        return posixpath.join(remote_folder, file)

    snapshot.fetch(remote(MANIFEST), scratch).replace(folder / MANIFEST)
    files = files_of(Bundle.open(folder), lambda file: remote(file) in snapshot)
    if missing := [file for file in files if remote(file) not in snapshot]:
        raise BundleError(f"{folder}: the repository lacks {remote(missing[0])}")
    size = sum(snapshot.size(remote(file)) for file in files)
    tell(f"fetching {size / 1e6:.1f} MB" if size else "fetching")
    for file in files:
        snapshot.fetch(remote(file), scratch).replace(folder / file)
    shutil.rmtree(scratch)
    return {file: sha256(folder / file) for file in (MANIFEST, *files)}


@contextmanager
def _changing_store(tell: Tell) -> Iterator[None]:
    """One process at a time, since each clears away the folders that are not its own."""
    from filelock import FileLock, Timeout

    store = store_folder()
    try:
        store.mkdir(parents=True, exist_ok=True)
        lock = FileLock(store / ".lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            tell("waiting for another pull to end")
            held = lock.acquire()
        with held:
            yield
    except OSError as error:
        raise BundleError(f"{error.filename or store}: {first_line(error)}") from error


def _import_hub() -> ModuleType:
    """With its telemetry off, or it would tell the hub which coding agent is running."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub.errors

    return huggingface_hub


def _git_id(path: Path) -> str:
    header = b"blob %d\0" % path.stat().st_size
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False)).hexdigest()
