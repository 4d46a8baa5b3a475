"""Finds the transcripts that Entire keeps in a git repository for its commits."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from turnsight.checking.git import Commit, git
from turnsight.errors import InputError

TRAILER = "Entire-Checkpoint:"
BRANCH = "entire/checkpoints/v1"
_OLD_BRANCH = "entire/sessions"
_OWN_REFS = "refs/entire/checkpoints"  # where later releases keep each checkpoint, named by a ULID
# Anywhere in a message: a squash quotes the trailers of the commits that it joins.
_CHECKPOINT = re.compile(rf"{TRAILER}\s*([0-9a-f]{{12}}|[0-9A-Z]{{26}})(?!\S)")
_PART = re.compile(r"(?P<folder>(?:[0-9]+/)?)(?P<file>full\.(?:jsonl|log))(?:\.(?P<number>[0-9]{3}))?")
_DATE_PREFIX = re.compile(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}-")  # early releases put it before the agent's id
_PART_OF_A_DOCUMENT = (b'{"messages":', b'{"info":')  # of Gemini CLI and of OpenCode


class Copy(NamedTuple):
    """One checkpoint's copy of a conversation. It holds all of the conversation so far."""

    size: int
    name: str
    """The name that `git show` takes."""
    blobs: tuple[str, ...]
    """A long transcript is stored in parts."""
    session: str | None
    earlier_lines: int
    """How many of its lines belong to earlier checkpoints, or 0 if Entire does not say."""


def checkpoints_of(commit: Commit) -> list[str]:
    return list(dict.fromkeys(_CHECKPOINT.findall(commit.message)))


class Store:
    """The checkpoints in this clone."""

    def __init__(self) -> None:
        refs = git("for-each-ref", "--format=%(refname)").split()
        self._branches = [ref for ref in refs if ref.endswith((f"/{BRANCH}", f"/{_OLD_BRANCH}"))]
        self._own_refs = {ref for ref in refs if ref.startswith(f"{_OWN_REFS}/")}

    def copies(self, checkpoint: str) -> list[Copy]:
        """Looks in every ref, since a local branch may differ from a remote's. Raises `InputError`."""
        own_ref = f"{_OWN_REFS}/{checkpoint[-2:]}/{checkpoint}"
        places = [(ref, f"{checkpoint[:2]}/{checkpoint[2:]}/") for ref in self._branches]
        places += [(own_ref, "")] if own_ref in self._own_refs else []
        trees = [(ref, root, _list_tree(ref, root)) for ref, root in places]
        if copies := [copy for tree in trees for copy in _copies_in(*tree)]:
            return copies
        if any(files for _, _, files in trees):
            raise InputError("Entire stored this checkpoint without a transcript")
        raise InputError(self._why_missing(checkpoint))

    def _why_missing(self, checkpoint: str) -> str:
        """Advises a fetch only if this clone has not yet fetched the place where the checkpoint would be."""
        on_branch = len(checkpoint) == 12
        place = BRANCH if on_branch else f"{_OWN_REFS}/*"
        remotes = git("remote").split()
        options = _strategy_options()
        elsewhere = options.get("checkpoint_remote")
        repository = elsewhere.get("repo") if isinstance(elsewhere, dict) else None
        fetched = [ref for ref in self._branches if ref.startswith("refs/remotes/")]
        has_place = bool(fetched if on_branch else self._own_refs)
        if isinstance(repository, str) and not has_place:
            return f"Entire's settings keep checkpoints in {repository}; fetch {place} from that repository"
        if isinstance(repository, str):
            return f"it is not in this clone, and Entire's settings keep checkpoints in {repository}"
        if options.get("push_sessions") is False:
            return "it is not in this clone, and Entire's settings say not to push checkpoints"
        if has_place:
            return f"it is not in this clone's {place}; it was not pushed, or the clone is out of date"
        if not remotes:
            return "it is not in this repository, which has no remote"
        return f"this clone holds no transcript for it; fetch {place}"


@contextmanager
def as_file(copy: Copy) -> Iterator[str]:
    """The path of a temporary file with the whole transcript. Raises `InputError`."""
    with TemporaryDirectory(prefix="turnsight-") as folder:
        path = Path(folder, "full.jsonl")
        with path.open("ab+", buffering=0) as file:
            for index, blob in enumerate(copy.blobs):
                file.write(b"\n" if index else b"")  # the line break at a cut is in neither part
                git("cat-file", "blob", blob, into=file)
            file.seek(0)
            is_split_document = file.read(16).startswith(_PART_OF_A_DOCUMENT)
        if is_split_document and (document := _joined(path.read_bytes(), copy)):
            path.write_text(json.dumps(document), encoding="ascii")
        yield str(path)


def _joined(content: bytes, copy: Copy) -> dict[str, Any] | None:
    """Entire splits a JSON document into documents of one line, each with some of its messages.

    Returns None for any other content. The reader then says what is wrong with it, if anything is.
    """
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        parts = [json.loads(line) for line in content.splitlines() if line.strip()]
        messages = [message for part in parts for message in part["messages"]]
        is_gemini = any(message["type"] == "gemini" for message in messages if "type" in message)
        header = {"sessionId": copy.session, "projectHash": ""} if is_gemini else {}  # the parts lack it
        return header | dict(parts[0]) | {"messages": messages}
    return None


def _list_tree(ref: str, root: str) -> dict[str, tuple[str, str]]:
    """The blob and the size of each file below `root`."""
    files = {}
    for entry in git("ls-tree", "-rlz", "--full-tree", ref, "--", root or ".").split("\0")[:-1]:
        details, _, path = entry.partition("\t")
        _, _, blob, size = details.split()
        files[path.removeprefix(root)] = blob, size
    return files


def _copies_in(ref: str, root: str, files: dict[str, tuple[str, str]]) -> Iterator[Copy]:
    parts: dict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
    for path, (blob, size) in files.items():
        if part := _PART.fullmatch(path):
            if not size.isdigit():
                raise InputError("this partial clone lacks its transcript; fetch it without a filter")
            found = parts[part["folder"], part["file"]]
            if int(part["number"] or 0) != len(found):
                raise InputError(f"the part of its transcript before {path} is missing")
            found.append((blob, int(size)))
    short_ref = re.sub("^refs/(heads|remotes)/", "", ref)
    for (folder, file), found in parts.items():
        blobs, sizes = zip(*found, strict=True)
        metadata = _json_object(files[name][0]) if (name := f"{folder}metadata.json") in files else {}
        start = metadata.get("checkpoint_transcript_start") or metadata.get("transcript_lines_at_start")
        yield Copy(
            size=sum(sizes),
            name=f"{short_ref}:{root}{folder}{file}",
            blobs=blobs,
            session=usable_id(metadata.get("session_id")),
            earlier_lines=start if isinstance(start, int) else 0,
        )


def usable_id(session: object) -> str | None:
    """Entire may have redacted an id, and then it no longer tells conversations apart."""
    return _DATE_PREFIX.sub("", session) if isinstance(session, str) and "REDACTED" not in session else None


def _strategy_options() -> dict[str, Any]:
    options = _json_object("HEAD:.entire/settings.json").get("strategy_options")
    return options if isinstance(options, dict) else {}


def _json_object(blob: str) -> dict[str, Any]:
    """Empty if the file is missing or damaged. We can judge a transcript without Entire's own records."""
    try:
        content = json.loads(git("cat-file", "blob", blob))
    except (InputError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}
