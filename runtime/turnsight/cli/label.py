"""The command `label`."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from turnsight.batch.quotes import Quotes, can_reread
from turnsight.batch.repeats import Turn
from turnsight.batch.summary import grouped_messages
from turnsight.cli.common import (
    Exit,
    ModelOption,
    NoCacheOption,
    PrecisionOption,
    ThreadsOption,
    progress_bar,
    tell,
)
from turnsight.errors import InputError
from turnsight.evaluation.calibration import MIN_TURNS
from turnsight.evaluation.labelling import LabelsFile, in_random_order, score_history, turn_lines
from turnsight.evaluation.rates import MIN_LABELS
from turnsight.scoring.model import load

_KEYS = {"y": "yes", "n": "no", "s": "skip", "u": "undo", "m": "more", "q": "quit"}
_QUESTION = f"Is it a correction? {'  '.join(f'[{key}]{word[1:]}' for key, word in _KEYS.items())}"
_INTRODUCTION = """\
A reply is a correction if it says that something the agent did, left out or
said was wrong or not good enough. A pasted error from its work counts too.
A new task, an approval, a question, or an answer to its question is not one."""


def label(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Transcripts or folders. Default: this machine's history."),
    ] = None,
    out: Annotated[
        Path,
        typer.Option("--out", "--labels", metavar="FILE", readable=False, help="The labels file to add to."),
    ] = Path("labels.jsonl"),
    count: Annotated[
        int, typer.Option(metavar="N", min=1, help="Stop when this many of the turns have a label.")
    ] = MIN_TURNS,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    no_cache: NoCacheOption = False,
) -> None:
    """Label a random sample of your replies, with one key each.

    Each label is saved at once. Run the command again to go on. Keys may also be piped in.
    """
    if pipe := next((path for path in paths or () if path == "-" or _is_pipe(path)), None):
        raise typer.BadParameter(f"{pipe} can be read only once; save the transcript to a file")
    model, labels = load(folder, precision=precision, threads=threads), LabelsFile(out)
    try:
        with progress_bar("reading") as progress:
            files = score_history(model, paths or None, out, cache=not no_cache, progress=progress)
        for line in grouped_messages(files):
            tell(line)
        if not (turns := in_random_order(model, files)):
            raise InputError("found no turn with a reply to label")
        known = labels.labelled(paths or None, files)
        left = [turn for turn in turns if turn.score.id not in known]
        done = len(turns) - len(left)
        try:
            _ask(left, labels, done, min(count, len(turns)))
        except KeyboardInterrupt:
            raise typer.Exit(Exit.INTERRUPTED) from None
        finally:
            _say_what_is_next(done + labels.added, len(turns), count, [*(paths or ()), "--labels", str(out)])
    finally:
        labels.remove_if_empty()
    if any(file.error for file in files):
        raise typer.Exit(Exit.BAD_INPUT)


def _is_pipe(path: str) -> bool:
    return Path(path).exists() and not can_reread(path)


def _ask(turns: Sequence[Turn], labels: LabelsFile, done: int, wanted: int) -> None:
    """Shows each turn without its scores, which would sway the answer."""
    keys = _typed_keys() if sys.stdin and sys.stdin.isatty() else _piped_keys()
    answered: list[tuple[int, str]] = []  # the index of each turn and its key, for undo
    index, whole = 0, False
    if turns and done < wanted:
        print(_INTRODUCTION)
    while index < len(turns) and done + labels.added < wanted:
        turn = turns[index]
        if not (text := Quotes([turn.score]).of(turn.score)) or text.reply is None:
            tell(f"{turn.score.source}: it has changed, so one of its turns is left out")
            index += 1
            continue
        print(f"\n--- {done + labels.added + 1} of {wanted} ---", *turn_lines(text, whole=whole), sep="\n")
        print(_QUESTION, end=" ", flush=True)
        key = "q"
        try:
            key = next(keys, "q")
        finally:
            print(_KEYS[key])
        whole = key == "m"
        if key == "q":
            return
        if key == "u" and answered:
            index, undone = answered.pop()
            if undone != "s":
                labels.remove_last()
        elif key in "yns":
            if key != "s":
                labels.add(turn, correction=key == "y")
            answered.append((index, key))
            index += 1


def _typed_keys() -> Iterator[str]:
    """Any other key, and text that is pasted in by mistake, does nothing."""
    while True:
        try:
            key = typer.getchar().lower()
        except EOFError:  # Ctrl-D
            return
        if not key:  # the terminal has closed
            return
        if key in _KEYS:
            yield key


def _piped_keys() -> Iterator[str]:
    """Letters such as `ynn`, or words such as `yes`. A wrong key is an error: it would shift the rest."""
    for line in sys.stdin.buffer if sys.stdin else ():
        for word in line.decode("utf-8-sig", "replace").lower().split():
            if word in _KEYS.values():
                yield word[0]
            elif set(word) <= _KEYS.keys():
                yield from word
            else:
                raise InputError(f"standard input: {word[:20]!r} is not one of the keys {', '.join(_KEYS)}")


def _say_what_is_next(labelled: int, turns: int, wanted: int, arguments: list[str]) -> None:
    more = "; run the same command to go on" if labelled < wanted else "; a higher --count asks for more"
    where = f", in {arguments[-1]}" if labelled else ""
    tell(f"{labelled:,} of {turns:,} replies have a label{where}{more if labelled < turns else ''}")
    if labelled >= MIN_LABELS:
        tell(f"to correct your rates: turnsight scan {shlex.join(arguments)}")
    if labelled >= MIN_TURNS:
        tell(f"to fit the model to you: turnsight calibrate {shlex.join(arguments)} --out mine")
