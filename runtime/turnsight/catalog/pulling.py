"""Downloads a published bundle from a Hugging Face hub into the store. A failed pull changes nothing."""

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

Log = Callable[[str], None]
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
        self.files: dict[str, Any] = {file.rfilename: file for file in info.siblings or ()}
        license = getattr(info.card_data, "license", None)
        self.license = license if isinstance(license, str) else None

    def fetch(self, path: str, scratch: Path) -> Path:
        """Download a file below `scratch`, and check it against the hash that the hub lists."""
        with self._explaining():
            file = Path(
                self._hub.hf_hub_download(self._repository, path, revision=self.revision, local_dir=scratch)
            )
        listed = self.files[path]
        if listed.lfs:
            matches = sha256(file) == listed.lfs.sha256
        else:
            matches = not listed.blob_id or _git_id(file) == listed.blob_id
        if not matches:
            raise BundleError(f"{self._repository}: {path} arrived damaged: its hash is not the hub's")
        return file

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        errors = self._hub.errors
        try:
            yield
        except Exception as error:  # the base class of its errors differs between its releases
            if isinstance(error, errors.GatedRepoError):
                cause = "it is gated: accept its terms on the hub, and set HF_TOKEN"
            elif isinstance(error, errors.RepositoryNotFoundError):
                cause = "no such repository; a private one needs HF_TOKEN"
            elif isinstance(error, errors.RevisionNotFoundError):
                cause = f"it has no revision {self.revision}"
            else:
                cause = f"cannot be fetched: {first_line(error)}"
            raise BundleError(f"{self._repository}: {cause}") from error


def pull(name: HubName, revision: str | None, log: Log) -> PullRecord:
    """Fetch a bundle and put it in use. After a `BundleError`, the earlier revision is still in use."""
    snapshot = Snapshot(name.repository, revision)
    remote_folder = _find_bundle(name, snapshot)
    with _locked_store(log):
        place = name.place
        if pulled := _verified_record(place, snapshot.revision):
            log(f"{name}: already up to date")
            return pulled
        folder = place / f"{snapshot.revision[:8]}-{secrets.token_hex(2)}"
        folder.mkdir(parents=True)
        try:
            hashes = _download(folder, snapshot, remote_folder, lambda news: log(f"{name}: {news}"))
            pulled = PullRecord(
                str(name), snapshot.revision, remote_folder, snapshot.license, hashes, folder.name
            )
            if problems := verify(Location(str(name), "folder", folder)).problems:
                raise BundleError(problems[0])
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                place.rmdir()
            if isinstance(error, BundleError):  # the folder that it names is gone
                raise BundleError(str(error).replace(str(folder), str(name))) from error
            raise
        pulled.write(place)
        for old in place.iterdir():  # remove the earlier revision, and whatever a killed pull left
            if old != folder and old.is_dir():
                shutil.rmtree(old, ignore_errors=True)
        return pulled


def remove(name: HubName, log: Log) -> None:
    if not (place := place_of(name)):
        raise BundleError(f"{name}: no pulled model has this name")
    with _locked_store(log):
        (place / RECORD).unlink()
        shutil.rmtree(place)


def _find_bundle(name: HubName, snapshot: Snapshot) -> str:
    for folder in (name.folder, posixpath.join(name.folder, PUBLISHED_FOLDER)):
        if posixpath.join(folder, MANIFEST) in snapshot.files:
            return folder
    folders = [posixpath.dirname(path) for path in snapshot.files if posixpath.basename(path) == MANIFEST]
    others = ", ".join(str(HubName(name.repository, folder)) for folder in folders)
    hint = f"; the repository holds {others}" if others else ""
    raise BundleError(f"{name}: not a bundle: no {MANIFEST} there or in {PUBLISHED_FOLDER}/{hint}")


def _verified_record(place: Path, revision: str) -> PullRecord | None:
    with suppress(BundleError):
        found = Location.in_store(place)
        if found.pulled and found.pulled.revision == revision and not verify(found).problems:
            return found.pulled
    return None


def _download(folder: Path, snapshot: Snapshot, remote_folder: str, log: Log) -> dict[str, str]:
    """Fetch the manifest and then the files that it calls for. Returns their hashes."""
    scratch = folder / ".download"

    def remote(file: str) -> str:
        return posixpath.join(remote_folder, file)

    snapshot.fetch(remote(MANIFEST), scratch).replace(folder / MANIFEST)
    files = files_of(Bundle.open(folder), lambda file: remote(file) in snapshot.files)
    if missing := [file for file in files if remote(file) not in snapshot.files]:
        raise BundleError(f"{folder}: the repository lacks {remote(missing[0])}")
    size = sum(snapshot.files[remote(file)].size or 0 for file in files)
    log(f"fetching {size / 1e6:.1f} MB" if size else "fetching")
    for file in files:
        snapshot.fetch(remote(file), scratch).replace(folder / file)
    shutil.rmtree(scratch)
    return {file: sha256(folder / file) for file in (MANIFEST, *files)}


@contextmanager
def _locked_store(log: Log) -> Iterator[None]:
    """Only one process may change the store, because a pull deletes the other folders of its bundle."""
    from filelock import FileLock, Timeout

    store = store_folder()
    try:
        store.mkdir(parents=True, exist_ok=True)
        lock = FileLock(store / ".lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            log("waiting for another pull to end")
            held = lock.acquire()
        with held:
            yield
    except OSError as error:
        raise BundleError(f"{error.filename or store}: {first_line(error)}") from error


def _import_hub() -> ModuleType:
    """Turn its telemetry off first, because that tells the hub which coding agent is running."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub.errors

    return huggingface_hub


def _git_id(path: Path) -> str:
    header = b"blob %d\0" % path.stat().st_size
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(header, usedforsecurity=False)).hexdigest()
