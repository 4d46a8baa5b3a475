"""From `quant_bench.json` to the tables of `performance.md`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.engines import FP32, INT8, OPENVINO, REFERENCE, STOCK, TORCH
from benchmarks.machine import describe
from benchmarks.timing import Ratio, figure
from turnsight.bundle.store import DEFAULT_BUNDLE, LIGHT_BUNDLE

PAGE = "performance.md"
_START, _END = "<!-- results -->", "<!-- end of results -->"
_SHORT_NAMES = {DEFAULT_BUNDLE: "base", LIGHT_BUNDLE: "light"}
_PUBLISHED = "roberta-base"
_MAX_MEGABYTES = 350

Results = dict[str, Any]
Row = Sequence[str]


def write(numbers: Path, folder: Path) -> None:
    """Replace what stands between the page's two marks, and leave its prose alone."""
    results, page = json.loads(numbers.read_bytes()), folder / PAGE
    text = page.read_text(encoding="utf-8") if page.exists() else f"{_START}{_END}\n"
    body = "\n\n".join(_sections(results))
    page.write_text(
        f"{text.partition(_START)[0]}{_START}\n\n{body}\n\n{_END}{text.partition(_END)[2]}", encoding="utf-8"
    )


def _sections(results: Results) -> Iterator[str]:
    """A part that has not been measured is left out."""
    yield _table(("work", "measured", "target", "met"), _command_rows(results))
    heads = ("encoder", "engine", "time", "against our int8", "target", "met")
    yield _table((*heads, "change in the forecast", "in the reading"), _engine_rows(results))
    yield "\n".join(_notes(results))


def _command_rows(results: Results) -> Iterator[Row]:
    if folder := results.get("folder"):
        for name, work, most in (
            ("base_two_cores", "base: the corpus on two cores, against `json.loads` on one", 25),
            ("light_one_thread", "light: the corpus on one thread", 4.5),
            ("light_two_cores", "light: the corpus on two cores", None),
            ("base_warm", "base: the corpus with a warm cache", 0.2),
            ("light_warm", "light: the corpus with a warm cache", 0.2),
        ):
            yield _at_most(work, folder["against_parse"][name], most, folder["seconds"][name])
    for model, start in results.get("cold_start", {}).items():
        work = f"{_SHORT_NAMES[model]}: from start to the last score of 1 MB, against the imports"
        yield _at_most(
            work, start["against_imports"], 3 if model == DEFAULT_BUNDLE else 2, start["seconds"]["score"]
        )
    if growing := results.get("growing"):
        for name, against in growing["against_small"].items():
            work = f"base: `{name}` after one more turn in 100 MB, against a small file"
            yield _at_most(work, against, 1.5, growing["seconds"][f"{name} large"])
    for model, scaling in results.get("scaling", {}).items():
        yield _at_most(f"{_SHORT_NAMES[model]}: ten times the boundaries", scaling["ten_times"], 10.5)
    if published := results.get("published", {}).get(_PUBLISHED):
        ours, theirs = (published["live_p95_ms"][name] for name in (DEFAULT_BUNDLE, REFERENCE))
        work = f"base: a live turn, p95, against the reference method on {_PUBLISHED}"
        yield work, f"{figure(theirs / ours)}x faster, {figure(ours)} ms", "200x", _met(theirs / ours >= 200)
    if memory := results.get("memory"):
        peaks = [memory[name]["peak_mb"] for name in ("folder", "huge")]
        measured, met = ", ".join(f"{peak:.0f} MB" for peak in peaks), _met(max(peaks) <= _MAX_MEGABYTES)
        yield (
            "base: peak memory for the corpus, and for a file of 1 GB",
            measured,
            f"{_MAX_MEGABYTES} MB",
            met,
        )


def _at_most(work: str, numbers: Sequence[float], most: float | None, seconds: float | None = None) -> Row:
    measured = str(Ratio(*numbers)) + (f", {figure(seconds)} s" if seconds else "")
    return (work, measured, f"{most}x", _met(numbers[0] <= most)) if most else (work, measured, "", "")


def _engine_rows(results: Results) -> Iterator[Row]:
    targets = {TORCH: 2.5, STOCK: 1.4, OPENVINO: 1}
    for name, row in results.get("transformer", {}).get("engines", {}).items():
        changes = ("", "") if name == FP32 else (_change(row["forecast"]), _change(row["reading"]))
        against = _against_ours(name, row["against_ours"], targets.get(name))
        yield "base", name, f"{figure(row['milliseconds'])} ms a text", *against, *changes
    for encoder, race in results.get("published", {}).items():
        for name, row in race["engines"].items():
            change = _change(row["forecast"]) if race["trained"] and name != REFERENCE else ""
            least = 8 if (encoder, name) == (_PUBLISHED, REFERENCE) else None
            time = f"{figure(row['seconds'] / race['boundaries'])} s a turn"
            yield encoder, name, time, *_against_ours(name, row["against_ours"], least), change, ""


def _against_ours(engine: str, numbers: Sequence[float], least: float | None) -> Row:
    target = (f"{least}x", _met(numbers[0] >= least)) if least else ("", "")
    return "" if engine == INT8 else str(Ratio(*numbers)), *target


def _notes(results: Results) -> Iterator[str]:
    yield "Against our int8, a higher number is a slower engine."
    yield "A change is from fp32: its mean, then its largest. Brackets hold the lowest and the highest round."
    yield f"Measured on {describe(results['machine'])}"
    if stages := results.get("time_shares"):
        products = stages["products"]
        yield (
            f"The int8 matrix products take {products['share_of_time']:.0%} of base's transformer, at "
            f"{products['rate']:.0f} billion operations a second: {products['rate'] / products['peak']:.0%} "
            f"of this core's peak of {products['peak']:.0f}."
        )
        shares = ", ".join(f"{stage} {share:.0%}" for stage, share in stages["light"].items())
        yield f"Light's time goes to {shares}."


def _change(fidelity: Results) -> str:
    return f"{fidelity['mean_change']:.4f}, {fidelity['largest_change']:.3f}"


def _table(heads: Row, rows: Iterable[Row]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows))


def _met(met: bool) -> str:
    return "yes" if met else "**no**"
