"""Describes bundles for `models list` and `models info`, as JSON and as text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from turnsight.bundle.folder import MANIFEST, Bundle
from turnsight.bundle.store import Location
from turnsight.catalog.verifying import adapter_of, files_of, find_bundles
from turnsight.errors import BundleError
from turnsight.output import printable
from turnsight.scoring.model import Model


def list_bundles() -> tuple[list[dict[str, Any]], list[BundleError]]:
    """Return a summary of each shipped or pulled bundle, and an error for each that cannot be read."""
    summaries, errors = [], []
    for found in find_bundles():
        try:
            if isinstance(found, BundleError):
                raise found
            summaries.append(summary(found))
        except BundleError as error:
            errors.append(error)
    return summaries, errors


def summary(located: Location) -> dict[str, Any]:
    """This reads only the manifest, and no graph."""
    bundle = Bundle.open(located.folder)
    forecast = bundle.forecast
    parts = {"forecast": forecast, "reading": forecast and forecast.reply, "adapter": adapter_of(bundle)}
    return {
        "name": located.name,
        "origin": located.origin,
        "revision": located.pulled and located.pulled.revision,
        "gives": [part for part, present in parts.items() if present],
        "bytes": sum(filter(None, _sizes(bundle).values())),
        "folder": str(bundle.folder),
    }


def details(located: Location) -> dict[str, Any]:
    """This loads the model, so that the fingerprint is the same as in reports."""
    bundle = Bundle.open(located.folder)
    facts = summary(located) | {
        "license": located.pulled and located.pulled.license,
        "format": bundle.format,
        "files": _sizes(bundle),
        "forecast": None,
        "adapter": None,
    }
    if forecast := bundle.forecast:
        model = Model(bundle.folder)
        facts["forecast"] = {
            "model": model.name,
            "fingerprint": model.fingerprint,
            "precision": model.precision,
            "precisions": forecast.precisions,
            "kinds": list(forecast.heads.kinds),
            "base_rate": model.base_rate,
            "auroc": forecast.metrics.auroc if forecast.metrics else None,
            "bands": [asdict(band) for band in model.bands],
        }
    if adapter := adapter_of(bundle):
        facts["adapter"] = {
            "base_model": adapter.base_model,
            "width": adapter.width,
            "takes_prompts": adapter.base is not None,
        }
    return facts


def _sizes(bundle: Bundle) -> dict[str, int | None]:
    """The size of a missing file is None."""
    paths = {name: bundle.folder / name for name in (MANIFEST, *files_of(bundle))}
    return {name: path.stat().st_size if path.is_file() else None for name, path in paths.items()}


def list_lines(summaries: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    rows = [("name", "gives", "size", "from")]
    for model in summaries:
        origin = f"revision {model['revision'][:12]}" if model["revision"] else model["origin"]
        rows.append((model["name"], ", ".join(model["gives"]), _size(model["bytes"]), origin))
    names, parts = (max(len(row[column]) for row in rows) for column in (0, 1))
    for name, gives, size, origin in rows:
        yield printable(f"{name:<{names}}  {gives:<{parts}}  {size:>9}  {origin}")


def info_lines(details: Mapping[str, Any]) -> Iterator[str]:
    for label, value in _facts(details):
        if value is not None:
            yield printable(f"{label:<12} {value}")


def _facts(details: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    yield from ((key, details[key]) for key in ("name", "origin", "revision", "license", "folder", "format"))
    yield "gives", ", ".join(details["gives"])
    if forecast := details["forecast"]:
        others = [precision for precision in forecast["precisions"] if precision != forecast["precision"]]
        yield "model", forecast["model"]
        yield "fingerprint", forecast["fingerprint"]
        yield "precision", ", or ".join([forecast["precision"], *others])
        yield "kinds", ", ".join(forecast["kinds"]) or "none"
        yield "base rate", _figure(forecast["base_rate"])
        yield "AUROC", _figure(forecast["auroc"])
        for band in forecast["bands"]:
            threshold, corrected = _figure(band["threshold"]), _figure(band["precision"])
            yield f"top {band['top']:.0%}", f"forecasts from {threshold}; share corrected {corrected}"
    if adapter := details["adapter"]:
        inputs = "prompts or hidden states" if adapter["takes_prompts"] else "hidden states"
        yield "adapter for", f"{adapter['base_model'] or 'an unnamed model'}, width {adapter['width']}"
        yield "takes", inputs
    for name, size in details["files"].items():
        yield "file", f"{name} ({'missing' if size is None else _size(size)})"


def _figure(value: object) -> str:
    return f"{value:.2f}" if isinstance(value, int | float) else "unknown"


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 100_000 else f"{size / 1e3:.1f} kB"
