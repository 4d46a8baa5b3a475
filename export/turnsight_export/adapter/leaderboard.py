"""The leaderboard on disk: a JSON file that grows as models are added, and the page made from it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turnsight.bundle.folder import read_json_object
from turnsight.errors import ExportError, first_line
from turnsight.files import write_atomically
from turnsight_export.adapter.gain import Estimate
from turnsight_export.adapter.report import AT_CHANCE, against_chance, render_page

FORMAT = 1
DATA = "leaderboard.json"
PAGE = "leaderboard.html"
SMALLER_SAMPLE = "smaller sample"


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
    sources: dict[str, dict[str, Any]] = {}
    for name, entry in models.items():
        for source, figures in entry["traps"].items():
            sources.setdefault(source, {})[name] = figures
    adapters = {name: entry["adapter"] for name, entry in models.items() if entry["adapter"]}
    return {
        "format": FORMAT,
        "conditions": conditions,
        "ranking": {
            "trap_rate": {source: trap_standings(sources[source]) for source in sorted(sources)},
            "adapter_gain": gain_standings(adapters),
        },
        "models": dict(sorted(models.items())),
    }


def trap_standings(models: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A model that only guesses is not ranked: it would beat one that reads the options and is tempted."""
    rates = {name: Estimate(**figures["trap_rate"]) for name, figures in models.items()}
    guessing = {name: AT_CHANCE for name, figures in models.items() if against_chance(figures) == AT_CHANCE}
    sampled = _smaller_samples({name: figures["problems"] for name, figures in models.items()})
    return _ranked_first(rates, sampled | guessing, lowest_first=True)


def gain_standings(adapters: Mapping[str, Any]) -> list[dict[str, Any]]:
    """An adapter that had fewer questions to train on is not ranked: its gain is lower for that alone."""
    gains = {name: Estimate(**one["views"]["pooled"]["gain"]) for name, one in adapters.items()}
    sampled = _smaller_samples({name: one["trained_on"] for name, one in adapters.items()})
    return _ranked_first(gains, sampled, lowest_first=False)


def _smaller_samples(sizes: Mapping[str, int]) -> dict[str, str]:
    return {name: SMALLER_SAMPLE for name, size in sizes.items() if size < max(sizes.values())}


def _ranked_first(
    estimates: Mapping[str, Estimate], reasons: Mapping[str, str], *, lowest_first: bool
) -> list[dict[str, Any]]:
    """The models in `reasons` come last and say why. Their `rank` stays a number, which only orders them."""
    ranked, others = (
        standings(
            {name: one for name, one in estimates.items() if (name in reasons) == side},
            lowest_first=lowest_first,
        )
        for side in (False, True)
    )
    return ranked + [
        row | {"rank": len(ranked) + row["rank"], "unranked": reasons[row["model"]]} for row in others
    ]


def standings(estimates: Mapping[str, Estimate], *, lowest_first: bool) -> list[dict[str, Any]]:
    """Best first. A model's rank is one more than the number of models that are clearly better."""
    order = sorted(sorted(estimates), key=lambda name: estimates[name].value, reverse=not lowest_first)
    rows = []
    for place, name in enumerate(order):
        ties = [other for other in order if other != name and estimates[name].ties(estimates[other])]
        rows.append({"model": name, "rank": 1 + len(set(order[:place]) - set(ties)), "tied_with": ties})
    return rows
