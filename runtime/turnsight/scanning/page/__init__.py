"""A scan as one HTML page that makes no request."""

import base64
import hashlib
import os
from importlib.resources import files
from pathlib import Path

from turnsight.batch.quotes import Quotes
from turnsight.errors import InputError, first_line
from turnsight.files import write_atomically
from turnsight.output import printable
from turnsight.scanning import wording
from turnsight.scanning.page import charts
from turnsight.scanning.page.data import page_data
from turnsight.scanning.result import DatedTurn, ScanResult

# Words mean reading files again, so by default a page has them only for the turns most likely to be opened.
_QUOTED_CORRECTIONS = 50
_QUOTED_NEWEST = 300


def _turns_to_quote(result: ScanResult, top: int) -> list[DatedTurn]:
    corrected = result.corrected[: max(top, _QUOTED_CORRECTIONS)]
    return [*result.unanswered, *corrected, *result.turns[:_QUOTED_NEWEST]]


def check_destination(path: Path) -> None:
    """`scan --html chat.jsonl`, with the page's name forgotten, must not cost the transcript."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{path}: its folder is read-only")
    if target.exists() and not (target.is_file() and target.suffix.lower() in (".html", ".htm")):
        raise InputError(f"{path}: it exists and is no .html file, so the page will not replace it")


def write_page(path: Path, result: ScanResult, top: int, *, text: bool) -> None:
    """Only its owner can read the page, because it may quote transcripts."""
    check_destination(path)
    if not result.turns:
        raise InputError(f"{path}: the scan found no turn, so there is no page to write")
    page = render_page(result, Quotes(item.score for item in _turns_to_quote(result, top) if text))
    try:
        if path.exists():
            path.chmod(0o600)  # the new page takes the permissions of the one that it replaces
        write_atomically(path, page.encode())
    except OSError as error:
        raise InputError(f"{path}: {first_line(error)}") from error


def render_page(result: ScanResult, quotes: Quotes) -> str:
    from jinja2 import Environment, StrictUndefined

    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    jinja.filters.update(
        percent=wording.percent, span=wording.span, name=wording.name, printable=printable, sha256=_sha256
    )
    projects = wording.project_names(item.score.repository for item in result.turns)
    return jinja.from_string(_asset("page.html.jinja")).render(
        result=result,
        wording=wording,
        charts=charts,
        projects=projects,
        data=page_data(result, quotes, projects),
        style=_asset("page.css"),
        script=_asset("page.js"),
    )


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _sha256(source: str) -> str:
    """How a content security policy names the one script, or style, that may run."""
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"
