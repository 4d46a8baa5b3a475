"""Looks for a rule in the files that agents read, and counts how often it was said after it was added."""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from itertools import accumulate, chain, islice
from math import sqrt
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from turnsight.batch.cache import Cache
from turnsight.bundle.graph import Floats
from turnsight.errors import InputError
from turnsight.files import read_text
from turnsight.masking import mask
from turnsight.readers.files import configured_path
from turnsight.scanning.rules.sentences import (
    FENCED_CODE,
    VERSION,
    Vectors,
    is_latin,
    pack_vector,
    split_line,
)
from turnsight.scanning.selection import modified_at
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score

if TYPE_CHECKING:
    from turnsight.scanning.result import DatedTurn
    from turnsight.scanning.rules import Instance

_IN_REPOSITORY = (
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    ".claude/rules/**/*.md",
    "AGENTS.md",
    "GEMINI.md",
    ".github/copilot-instructions.md",
)
# For each agent: the variable that moves its folder, the default folder, and the person's own files in it.
_PERSONAL = {
    "claude_code": ("CLAUDE_CONFIG_DIR", "~/.claude", ("CLAUDE.md", "rules/**/*.md")),
    "codex": ("CODEX_HOME", "~/.codex", ("AGENTS.md",)),
    "gemini": ("GEMINI_CLI_HOME", "~", (".gemini/GEMINI.md",)),
}
# A file is worded more formally than a message, so shared words add to the similarity of the vectors.
_SAME_MEANING, _SHARED_WORDS_WEIGHT = 0.67, 0.5
_STEM = re.compile(r"(\w{2,5})\w*")
# A heading, a table's cell, or a paragraph or list item with the lines that continue it.
_BLOCK = re.compile(
    r"^#.*|(?<=\|)[^|\n]++|^[^|\n].*(?:\n(?![ \t]*(?:[-*+] |\d+[.)] |[#|]|$)).*)*", re.MULTILINE
)
_MAX_SENTENCES = 2000  # of one file; this bounds the time
_GIT_SECONDS = 5
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}  # a partial clone would fetch what it lacks


@dataclass(frozen=True, slots=True)
class Written:
    """A line of an instruction file that seems to state a rule."""

    path: str
    line: int
    text: str
    repository: str | None
    agent: str | None
    """It is set in place of `repository` for a person's own file, which this agent reads everywhere."""
    added: datetime
    """When the line last changed. It may be older, so the two counts below may be too low."""
    dated_by: str
    """It is "git", or "file" if the line is in no commit and `added` is the time of the file."""
    said_since: int = 0
    conversations_since: int = 0
    """How many conversations this file applied to after `added`, whether or not the rule came up."""

    def covers(self, said: "Instance | Score") -> bool:
        return said.agent == self.agent if self.agent else said.repository == self.repository


class _File(NamedTuple):
    path: Path
    repository: str | None
    agent: str | None


class _Content(NamedTuple):
    sentences: list[tuple[int, str]]
    """Each with the number of its line."""
    stems: list[set[str]]
    vectors: Vectors | None


class InstructionFiles:
    """Reads each file once, and only if a rule that is shown was said where the file applies."""

    def __init__(self, model: Model, store: Cache, turns: Sequence["DatedTurn"]) -> None:
        self.warnings: list[str] = []
        self._model, self._store, self._turns = model, store, turns
        self._content = cache(self._read)

    def search(
        self, text: str, wordings: Vectors, instances: Sequence["Instance"]
    ) -> tuple[tuple[str, ...], tuple[Written, ...]]:
        """The paths that were searched, and the closest line of each file that has the rule."""
        checked, written = [], []
        for file in _files_for(instances):
            if (content := self._content(file.path)) is None:
                continue
            checked.append(str(file.path))
            if content.vectors is not None:
                similarity = content.vectors.similarity(wordings).max(axis=1)
                similarity += _SHARED_WORDS_WEIGHT * _shared_words(text, content.stems)
                if similarity.max() >= _SAME_MEANING:
                    line, words = content.sentences[int(similarity.argmax())]
                    written.append(self._written(file, line, words, instances))
        return tuple(checked), tuple(written)

    def _written(self, file: _File, line: int, text: str, instances: Sequence["Instance"]) -> Written:
        committed = _committed_at(file.path, line)
        added = datetime.fromtimestamp(committed or modified_at(str(file.path))).astimezone()
        dated_by = "git" if committed else "file"
        found = Written(str(file.path), line, text, file.repository, file.agent, added, dated_by)
        later = (turn for turn in self._turns if turn.when > added)
        conversations = {turn.conversation for turn in later if found.covers(turn.score)}
        said = sum(found.covers(instance) and instance.time > added for instance in instances)
        return replace(found, said_since=said, conversations_since=len(conversations))

    def _read(self, path: Path) -> _Content | None:
        try:
            sentences = list(islice(_sentences(read_text(path)), _MAX_SENTENCES + 1))
        except InputError as error:
            self.warnings.append(f"{error}; it was not searched for rules")
            return None
        if len(sentences) > _MAX_SENTENCES:
            self.warnings.append(f"{path}: only its first {_MAX_SENTENCES:,} sentences were searched")
            del sentences[_MAX_SENTENCES:]
        texts = [text for _, text in sentences]
        key = self._store.named_key(f"instructions {path}", VERSION, texts)
        if (packed := self._store.load(key, list[bytes])) is None:
            packed = [pack_vector(self._model.meaning(text).vector) for text in texts]
            self._store.store(key, packed)
        vectors = Vectors.of(packed, list(map(is_latin, texts))) if texts else None
        return _Content(sentences, list(map(_stems, texts)), vectors)


def _files_for(instances: Sequence["Instance"]) -> list[_File]:
    files: list[_File] = []
    for repository in dict.fromkeys(said.repository for said in instances):
        # A repository that is known only by its remote has no folder. `//host` would use the network.
        if repository and Path(repository).is_absolute() and not re.match(r"[/\\]{2}", repository):
            files += (_File(path, repository, None) for path in _find(Path(repository), _IN_REPOSITORY))
    for agent in dict.fromkeys(said.agent for said in instances):
        if agent in _PERSONAL:
            variable, folder, patterns = _PERSONAL[agent]
            files += (_File(path, None, agent) for path in _find(configured_path(variable, folder), patterns))
    return files


def _find(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """It follows links: CLAUDE.md often leads to AGENTS.md, and Git has the history under that name."""
    try:
        paths = (path for pattern in patterns for path in sorted(folder.glob(pattern)))
        return list(dict.fromkeys(path.resolve() for path in paths if path.is_file()))
    except (OSError, ValueError):  # a transcript may name any folder
        return []


def _sentences(markdown: str) -> Iterator[tuple[int, str]]:
    text = FENCED_CODE.sub(lambda code: "\n" * code[0].count("\n"), re.sub("\r\n?", "\n", markdown))
    for block in _BLOCK.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        plain = mask(block[0]).lstrip("#> \t").replace("**", "")
        lines = [" ".join(part.split()) for part in plain.split("\n")]
        for sentence in split_line(" ".join(lines)):
            start = " ".join(lines).find(sentence)
            yield line + sum(end <= start for end in accumulate(len(part) + 1 for part in lines)), sentence


def _stems(text: str) -> set[str]:
    return set(_STEM.findall(text.lower()))


def _shared_words(text: str, sentences: Sequence[set[str]]) -> Floats:
    """The cosine of the words of `text` and of each sentence. The file's common words count less."""
    counts, wanted = Counter(chain.from_iterable(sentences)), _stems(text)

    def weight(stems: set[str]) -> float:
        return sum(1 / sqrt(max(counts[stem], 1)) for stem in stems)

    return np.array(
        [weight(stems & wanted) / (sqrt(weight(stems) * weight(wanted)) or 1) for stems in sentences],
        np.float32,
    )


def _committed_at(path: Path, line: int) -> int | None:
    """When the line last changed, or None if it is in no commit or Git is not there."""
    blame = ["blame", "--porcelain", "--no-textconv", "-w", "-M", f"-L{line},{line}", "--", path.name]
    with suppress(OSError, subprocess.SubprocessError):
        output = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *blame],
            cwd=path.parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=os.environ | _OFFLINE,
            timeout=_GIT_SECONDS,
            check=True,
        ).stdout
        time = re.search(rb"^author-time (\d{1,10})$", output, re.MULTILINE)
        if time and not output.startswith(b"0" * 40):
            return int(time[1])
    return None
