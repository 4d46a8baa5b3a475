"""Reading text files, and writing files and folders so that a failure leaves nothing half made."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from turnsight.errors import InputError, first_line


def read_text(path: Path) -> str:
    """The text of a file that a person saved, or of standard input for `-`. Raises `InputError`."""
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        return content.decode(json.detect_encoding(content))  # UTF-8, or the UTF-16 of Windows shells
    except OSError as error:
        raise InputError(f"{path}: {first_line(error)}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, content: bytes, *, mode: int = 0o600) -> None:
    """Replace the file at `path`, or the one that it links to, in one step. Raises `OSError`.

    An existing file keeps its permissions, and a new one gets `mode`: by default, only its owner reads it.
    """
    target = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(prefix=".turnsight-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        draft.touch(mode)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def staged_folder(out: Path, last: str) -> Iterator[Path]:
    """An empty folder whose content moves into `out` if the block succeeds. Raises `OSError`.

    The file named `last` moves last, so a reader that finds it also finds the rest.
    """
    parent = out.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".turnsight-", dir=parent) as scratch:
        yield Path(scratch)
        out.mkdir(exist_ok=True)
        for made in sorted(Path(scratch).iterdir(), key=lambda path: path.name == last):
            if made.is_dir():
                shutil.copytree(made, out / made.name, dirs_exist_ok=True)
            else:
                shutil.move(made, out / made.name)
