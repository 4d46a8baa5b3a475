"""The transcripts that Entire keeps in a git repository for a range of its commits."""

import json
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from turnsight.errors import InputError, first_line
from turnsight.scoring.results import FileResult, FileStatus

BRANCH = "entire/checkpoints/v1"
_OWN_REFS = "refs/entire/checkpoints"  # where later releases keep each checkpoint, named by a ULID
# Anywhere in a message: a squash quotes the trailers of the commits that it joins.
_TRAILER = re.compile(r"Entire-Checkpoint:\s*([0-9a-f]{12}|[0-9A-Z]{26})(?!\S)")
_PART = re.compile(r"(?P<folder>(?:[0-9]+/)?)full\.jsonl(?:\.[0-9]{3})?")
# A partial clone fetches a missing object when asked for it. The first variable stops a git too old
# to know the second.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


class Copy(NamedTuple):
    """One checkpoint's copy of a conversation, named as `git show` takes it."""

    size: int
    name: str
    session: str
    blobs: list[str]
    """A long transcript is stored in parts."""


def score_range(commits: str, score_file: Callable[[str], FileResult]) -> Iterator[FileResult]:
    """Scores each conversation once. A checkpoint holds all of it so far, so the longest copy is used."""
    label = f"--entire {commits}"
    try:
        checkpoints = _checkpoints(commits)
        refs = _git("for-each-ref", "--format=%(refname)").split()
    except InputError as error:
        yield FileResult(label, error=str(error), status=FileStatus.UNREADABLE)
        return
    longest: dict[str, Copy] = {}
    for checkpoint in checkpoints:
        try:
            for copy in _copies(checkpoint, refs):
                longest[copy.session] = max(copy, longest.get(copy.session, copy))
        except InputError as error:
            yield FileResult(f"checkpoint {checkpoint}", error=str(error), status=FileStatus.UNREADABLE)
    yield from (_score(copy, score_file) for copy in longest.values())


def _checkpoints(commits: str) -> list[str]:
    log = _git("log", "-z", "--no-show-signature", "--format=%P%n%B", "--end-of-options", commits, "--")
    reaches_a_root = any(commit.startswith("\n") for commit in log.split("\0"))
    if reaches_a_root and _git("rev-parse", "--is-shallow-repository").strip() == "true":
        raise InputError("this shallow clone cuts the range short; run `git fetch --unshallow`")
    if not (checkpoints := sorted(set(_TRAILER.findall(log)))):
        raise InputError("no commit in it has an Entire-Checkpoint trailer" if log else "it holds no commit")
    return checkpoints


def _copies(checkpoint: str, refs: list[str]) -> list[Copy]:
    """Looks in every ref that has the checkpoint, since a local branch may differ from a remote's."""
    own_ref = f"{_OWN_REFS}/{checkpoint[-2:]}/{checkpoint}"
    places = [(ref, f"{checkpoint[:2]}/{checkpoint[2:]}/") for ref in refs if ref.endswith(f"/{BRANCH}")]
    places += [(own_ref, "")] if own_ref in refs else []
    if copies := [copy for ref, root in places for copy in _copies_below(ref, root)]:
        return copies
    wanted = BRANCH if len(checkpoint) == 12 else own_ref
    raise InputError(f"this clone holds no transcript for it; fetch {wanted}")


def _copies_below(ref: str, root: str) -> Iterator[Copy]:
    blob_of: dict[str, str] = {}
    parts: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for entry in _git("ls-tree", "-rlz", "--full-tree", ref, "--", root or ".").split("\0")[:-1]:
        details, _, path = entry.partition("\t")
        _, _, blob_of[path], size = details.split()
        if part := _PART.fullmatch(path.removeprefix(root)):
            if not size.isdigit():
                raise InputError("this partial clone lacks its transcript; fetch it without a filter")
            parts[root + part["folder"]].append((blob_of[path], int(size)))
    for folder, found in parts.items():
        blobs, sizes = zip(*found, strict=True)
        session = _session_id(blob_of.get(f"{folder}metadata.json")) or blobs[0]
        short_ref = re.sub("^refs/(heads|remotes)/", "", ref)
        yield Copy(sum(sizes), f"{short_ref}:{folder}full.jsonl", session, list(blobs))


def _session_id(metadata: str | None) -> str | None:
    """Returns None if the id is unknown. The copy is then judged as a conversation of its own."""
    try:
        session = json.loads(_git("cat-file", "blob", metadata))["session_id"] if metadata else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return session if isinstance(session, str) and "REDACTED" not in session else None


def _score(copy: Copy, score_file: Callable[[str], FileResult]) -> FileResult:
    with TemporaryDirectory(prefix="turnsight-") as folder:
        path = Path(folder, "full.jsonl")
        try:
            with path.open("ab", buffering=0) as file:
                for index, blob in enumerate(copy.blobs):
                    file.write(b"\n" if index else b"")  # the line break at a cut is in neither part
                    _git("cat-file", "blob", blob, into=file)
        except InputError as error:
            return FileResult(copy.name, error=str(error), status=FileStatus.UNREADABLE)
        return score_file(str(path)).renamed(copy.name)


def _git(*arguments: str, into: IO[bytes] | None = None) -> str:
    """Runs git in the working folder, and returns its output or writes it `into` a file. It never fetches."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=into or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | _OFFLINE,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise InputError(f"cannot run git: {first_line(error)}") from error
    if done.returncode:
        lines = done.stderr.splitlines() or [f"exit code {done.returncode}"]
        cause = next((line for line in lines if line.startswith("fatal: ")), lines[0])
        raise InputError(f"git {arguments[0]}: {cause.removeprefix('fatal: ')}")
    return done.stdout or ""
