"""`label`: draws a random sample of replies, shows each one, and saves the person's label for it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rich.console import Console
from rich.text import Text as RichText

from turnsight.batch.pipeline import Paths, Progress, discover, list_files, score_files
from turnsight.batch.repeats import Turn, reading, without_repeats
from turnsight.errors import InputError, first_line
from turnsight.evaluation.gathering import LocatedLabels
from turnsight.evaluation.labels import read_labels
from turnsight.output import json_line, printable
from turnsight.scoring.model import Model
from turnsight.scoring.results import FileResult, Text


class LabelsFile:
    """A file of JSON lines that grows by one whole label at a time. It holds no text of any transcript."""

    def __init__(self, path: Path) -> None:
        """Raises `InputError` if `path` holds something else, or cannot be written."""
        self.path = path
        self._added: list[bytes] = []
        self._is_new = not os.path.lexists(path)
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file; choose another --out")
        with self._open() as file:
            content = file.read()
        self._labels = read_labels(path) if content.strip() else {}
        is_json_lines = content.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
        if self._labels and not (is_json_lines and json.detect_encoding(content).startswith("utf-8")):
            raise InputError(f"{path}: labels can only be added to JSON lines in UTF-8; choose another --out")

    @property
    def added(self) -> int:
        """How many labels this run has added."""
        return len(self._added)

    def labelled(self, paths: Paths | None, files: Sequence[FileResult]) -> set[str]:
        """The ids of the turns that the file already has a label for."""
        ids = {label.turn_id for labels in self._labels.values() for label in labels if label.turn_id}
        with suppress(InputError):  # the labels may all be for other transcripts
            ids.update(case.score.id for case in LocatedLabels.find(self.path, paths).match(files)[0])
        return ids

    def add(self, turn: Turn, correction: bool) -> None:
        score = turn.score
        row = {
            "file": os.path.abspath(score.source or ""),  # noqa: PTH100 - it also removes `..`
            "reply_line": score.reply.line if score.reply else None,
            "correction": correction,
            "group": turn.conversation,
            "turn_id": score.id,
        }
        line = f"{json_line(row)}\n".encode()
        with self._open() as file:
            before = file.read()
            # One unbuffered write, so Ctrl-C cannot leave half a line.
            whole = line if before[-1:] in (b"", b"\n") else b"\n" + line
            if file.write(whole) != len(whole):
                file.truncate(len(before))
                raise InputError(f"{self.path}: cannot be written: the disk is full")
        self._added.append(line)

    def remove_last(self) -> None:
        """Take back the label that was added last."""
        with self._open() as file:
            if not (content := file.read()).endswith(line := self._added.pop()):
                raise InputError(f"{self.path}: another program has changed it, so the label stays")
            file.truncate(len(content) - len(line))

    def remove_if_empty(self) -> None:
        """The file was made at the start, to find out early whether it can be written."""
        with suppress(OSError):
            if self._is_new and not self.path.stat().st_size:
                self.path.unlink()

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        """For reading from the start, and for writing at the end."""
        try:
            with self.path.open("a+b", buffering=0) as file:
                file.seek(0)
                yield file
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written: {first_line(error)}") from error


def score_history(
    model: Model, paths: Paths | None, out: Path, *, cache: bool, progress: Progress
) -> list[FileResult]:
    """The rows of `paths`, or else of this machine's transcripts. The labels file may lie among them."""
    files = list_files(discover() if paths is None else paths)
    files = [file for file in files if os.path.realpath(file.source) != os.path.realpath(out)]
    return list(score_files(model, files, cache=cache, processes=True, progress=progress))


def in_random_order(model: Model, files: Sequence[FileResult]) -> list[Turn]:
    """The turns that `scan` counts in its rate, each once.

    An id is a hash, so the order of the ids is random and does not depend on any score. It is also the
    same in every run, so a run goes on where the last one stopped, and any first part is a random sample.
    """
    turns = without_repeats(score for file in files for score in file.scores)
    replied = [turn for turn in turns if turn.score.reply]
    if model.config.reply:  # a reply without a reading has no words, such as one that is only an image
        replied = [turn for turn in replied if reading(turn.score) is not None]
    return sorted({turn.score.id: turn for turn in replied}.values(), key=lambda turn: turn.score.id)


def turn_lines(text: Text, *, whole: bool) -> Iterator[str]:
    """The parts fit a terminal of 24 lines, unless `whole`. The agent's last words matter most."""
    console = Console()
    parts = (
        ("You asked", text.request, 2, 0),
        ("The agent said", text.answer, 1, 4),
        ("You replied", text.reply, 6, 2),
    )
    for heading, said, first, last in parts:
        paragraphs = [printable(line.expandtabs(4)) for line in (said or "").splitlines() if line.strip()]
        wrapped = RichText("\n".join(paragraphs) or "(nothing)").wrap(console, max(console.width - 4, 20))
        lines = [f"  | {line.plain.rstrip()}" for line in wrapped]
        if not whole and (hidden := len(lines) - first - last) > 1:
            lines[first : first + hidden] = [f"  ({hidden:,} more lines)"]
        yield from (f"{heading}:", *lines)
