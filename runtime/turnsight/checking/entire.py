"""The transcripts that Entire keeps in a git repository for a range of its commits."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from turnsight.checking.git import git
from turnsight.checking.transcripts import FinalScorer
from turnsight.errors import InputError
from turnsight.scoring.results import FileResult

BRANCH = "entire/checkpoints/v1"
_OWN_REFS = "refs/entire/checkpoints"  # where later releases keep each checkpoint, named by a ULID
# Anywhere in a message: a squash quotes the trailers of the commits that it joins.
_TRAILER = re.compile(r"Entire-Checkpoint:\s*([0-9a-f]{12}|[0-9A-Z]{26})(?!\S)")
_PART = re.compile(r"(?P<folder>(?:[0-9]+/)?)full\.jsonl(?:\.[0-9]{3})?")


class Copy(NamedTuple):
    """One checkpoint's copy of a conversation, named as `git show` takes it."""

    size: int
    name: str
    session: str
    blobs: list[str]
    """A long transcript is stored in parts."""


def score_range(scorer: FinalScorer, commits: str) -> Iterator[FileResult]:
    """Each conversation once. A checkpoint repeats it so far, so the longest copy is the latest."""
    label = f"--entire {commits}"
    try:
        checkpoints = _checkpoints(commits)
        refs = git("for-each-ref", "--format=%(refname)").split()
    except InputError as error:
        yield FileResult(label, error=str(error))
        return
    longest: dict[str, Copy] = {}
    for checkpoint in checkpoints:
        try:
            for copy in _copies(checkpoint, refs):
                longest[copy.session] = max(copy, longest.get(copy.session, copy))
        except InputError as error:
            yield FileResult(f"checkpoint {checkpoint}", error=str(error))
    yield from (_score(scorer, copy) for copy in longest.values())


def _checkpoints(commits: str) -> list[str]:
    log = git("log", "-z", "--no-show-signature", "--format=%P%n%B", "--end-of-options", commits, "--")
    reaches_a_root = any(commit.startswith("\n") for commit in log.split("\0"))
    if reaches_a_root and git("rev-parse", "--is-shallow-repository").strip() == "true":
        raise InputError("this shallow clone cuts the range short; run `git fetch --unshallow`")
    if not (checkpoints := sorted(set(_TRAILER.findall(log)))):
        raise InputError("no commit in it has an Entire-Checkpoint trailer" if log else "it holds no commit")
    return checkpoints


def _copies(checkpoint: str, refs: list[str]) -> list[Copy]:
    """From every ref that has it: a local branch may be ahead of a remote's, or behind."""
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
    for entry in git("ls-tree", "-rlz", "--full-tree", ref, "--", root or ".").split("\0")[:-1]:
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
    """None if it cannot be told. The copy is then judged by itself, rather than lost among others."""
    try:
        session = json.loads(git("cat-file", "blob", metadata))["session_id"] if metadata else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return session if isinstance(session, str) and "REDACTED" not in session else None


def _score(scorer: FinalScorer, copy: Copy) -> FileResult:
    with TemporaryDirectory(prefix="turnsight-") as folder:
        path = Path(folder, "full.jsonl")
        try:
            with path.open("ab", buffering=0) as file:
                for index, blob in enumerate(copy.blobs):
                    file.write(b"\n" if index else b"")  # the line break at a cut is in neither part
                    git("cat-file", "blob", blob, into=file)
        except InputError as error:
            return FileResult(copy.name, error=str(error))
        return scorer.score_file(str(path), copy.name)
