"""A scan as one HTML page that makes no request."""

import base64
import hashlib
import os
from importlib.resources import files
from pathlib import Path

from turnsight.errors import InputError, first_line
from turnsight.files import write_atomically
from turnsight.output import printable
from turnsight.scanning import wording
from turnsight.scanning.result import ScanResult

# They share one scope, and each uses only those before it until the page is first drawn.
_SCRIPTS = ("history", "rates", "elements", "charts", "lists", "turn", "main")


def check_destination(path: Path) -> None:
    """`scan --html chat.jsonl`, with the page's name forgotten, must not cost the transcript."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{path}: its folder is read-only")
    if target.exists() and not (target.is_file() and target.suffix.lower() in (".html", ".htm")):
        raise InputError(f"{path}: it exists and is no .html file, so the page will not replace it")


def write_page(path: Path, result: ScanResult, *, text: bool) -> None:
    """Only its owner can read the page, because it may quote transcripts."""
    check_destination(path)
    if not result.turns:
        raise InputError(f"{path}: the scan found no turn, so there is no page to write")
    page = render_page(result, text=text)
    try:
        if path.exists():
            path.chmod(0o600)  # the new page takes the permissions of the one that it replaces
        write_atomically(path, page.encode())
    except OSError as error:
        raise InputError(f"{path}: {first_line(error)}") from error


def render_page(result: ScanResult, *, text: bool) -> str:
    from jinja2 import Environment, StrictUndefined

    from turnsight.scanning.page.data import page_data

    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    jinja.filters.update(printable=printable, sha256=_sha256)
    return jinja.from_string(_asset("page.html.jinja")).render(
        result=result,
        wording=wording,
        text=text,
        data=page_data(result, text=text),
        style=_asset("page.css"),
        script="\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)]),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _sha256(source: str) -> str:
    """How a content security policy names the one script, or style, that may run."""
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
