"""The leaderboard on disk: a JSON file that grows as models are added, and the page made from it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnsight.bundle.folder import read_json_object
from turnsight.errors import ExportError, first_line
from turnsight.files import write_atomically
from turnsight_export.adapter.gain import Estimate
from turnsight_export.adapter.report import render_page

FORMAT = 1
DATA = "leaderboard.json"
PAGE = "leaderboard.html"


def read(folder: Path, conditions: Mapping[str, Any]) -> dict[str, Any]:
    """The models entered so far, which must have been measured under the same `conditions`."""
    path = folder / DATA
    if not path.exists():
        return {}
    board = read_json_object(path)
    try:
        if board["format"] != FORMAT:
            raise ValueError(f"format {board['format']!r} is unknown")
        render_page(_ranked(board["conditions"], board["models"]))
        different = [key for key, value in conditions.items() if board["conditions"][key] != value]
    except Exception as error:  # whatever is wrong with the file, it is left as it is
        raise ExportError(
            f"{path}: not a leaderboard that this release reads: {first_line(error)}"
        ) from error
    if different:
        raise ExportError(
            f"{path}: its models were measured with other {' and '.join(different)}, "
            "so the results would not compare; choose another --out"
        )
    return dict(board["models"])


def add(folder: Path, conditions: Mapping[str, Any], name: str, entry: Mapping[str, Any]) -> dict[str, Any]:
    """Enter a model, in place of any earlier entry of that name."""
    board = _ranked(conditions, read(folder, conditions) | {name: entry})
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in ((DATA, json.dumps(board, indent=1) + "\n"), (PAGE, render_page(board))):
            write_atomically(folder / file, text.encode(errors="backslashreplace"), mode=0o666)
    except OSError as error:
        raise ExportError(f"{folder}: {first_line(error)}") from error
    return board


def _ranked(conditions: Mapping[str, Any], models: Mapping[str, Any]) -> dict[str, Any]:
    rates: dict[str, dict[str, Estimate]] = {}
    for name, entry in models.items():
        for source, figures in entry["traps"].items():
            rates.setdefault(source, {})[name] = Estimate(**figures["trap_rate"])
    gains = {
        name: Estimate(**entry["adapter"]["views"]["pooled"]["gain"])
        for name, entry in models.items()
        if entry["adapter"]
    }
    return {
        "format": FORMAT,
        "conditions": conditions,
        "ranking": {
            "trap_rate": {source: standings(rates[source], lowest_first=True) for source in sorted(rates)},
            "adapter_gain": standings(gains, lowest_first=False),
        },
        "models": dict(sorted(models.items())),
    }


def standings(estimates: Mapping[str, Estimate], *, lowest_first: bool) -> list[dict[str, Any]]:
    """Best first. A model's rank is one more than the number of models that are clearly better."""
    order = sorted(sorted(estimates), key=lambda name: estimates[name].value, reverse=not lowest_first)
    rows = []
    for place, name in enumerate(order):
        ties = [other for other in order if other != name and estimates[name].ties(estimates[other])]
        rows.append({"model": name, "rank": 1 + len(set(order[:place]) - set(ties)), "tied_with": ties})
    return rows
