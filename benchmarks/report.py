"""From `quant_bench.json` to the tables of `performance.md`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.chart import speed_chart
from benchmarks.engines import FP32, INT8, STOCK
from benchmarks.machine import describe
from benchmarks.timing import Ratio, figure

PAGE, CHART = "performance.md", "performance.svg"
_START, _END = "<!-- results -->", "<!-- end of results -->"

Results = dict[str, Any]


def write(numbers: Path, folder: Path) -> None:
    """Replace what stands between the page's two marks, and leave its prose alone."""
    results, page = json.loads(numbers.read_bytes()), folder / PAGE
    text = page.read_text(encoding="utf-8") if page.exists() else f"{_START}{_END}\n"
    body = "\n\n".join(_sections(results))
    page.write_text(
        f"{text.partition(_START)[0]}{_START}\n\n{body}\n\n{_END}{text.partition(_END)[2]}", encoding="utf-8"
    )
    (folder / CHART).write_text(speed_chart(results["encoders"]), encoding="utf-8")


def _sections(results: Results) -> Iterator[str]:
    folder, sample, huge = results["folder"], results["sample"], results["scaling"]["huge"]
    yield f"Measured on {describe(results['machine'])} Brackets hold the lowest and the highest round."
    yield "## Targets"
    yield _table(("work", "target", "measured", "met"), _targets(results))
    yield (
        f"The folder holds {folder['files']:,} files, {folder['megabytes']:,.0f} MB, "
        f"{folder['events']:,} events and {folder['boundaries']:,} boundaries. In seconds: "
        + ", ".join(f"{name.replace('_', ' ')} {figure(value)}" for name, value in folder["seconds"].items())
        + f"; start to score {figure(results['cold_start']['seconds']['score'])}; "
        f"the {huge['megabytes']:,.0f} MB transcript, with {huge['boundaries']:,} boundaries, "
        f"{figure(huge['seconds'])}."
    )
    shares = ", ".join(f"{stage} {share:.0%}" for stage, share in results["time_shares"].items())
    yield f"Where turnsight-light's time goes: {shares}."
    yield "## Engines"
    yield (
        f"On one thread, over a sample of {sample['files']} files (seed {sample['seed']}): "
        f"{sample['events']:,} events, of which {sample['windowed']:,} lie in the windows of its "
        f"{sample['boundaries']} boundaries."
    )
    yield f"![Speed against the reference method, by encoder and engine]({CHART})"
    heads = (
        "engine",
        "against reference",
        "boundaries/s",
        "events/s",
        "2 threads",
        "live turn p50 / p95, ms",
    )
    for name, encoder in results["encoders"].items():
        yield f"### {name}"
        yield _table((*heads, "cold start, s", "peak MB", "disk MB", "largest change in p"), _speeds(encoder))
    yield "## Fidelity of int8"
    heads = ("encoder", "engine", "boundaries", "mean change", "largest change", "top tenth kept")
    yield _table((*heads, "AUROC change", "verdict"), _fidelities(results))
    judged = results["judged"].items()
    yield (
        "On those boundaries, fp32's own AUROC and the standard deviation of its probabilities: "
        + "; ".join(
            f"{name} {_optional(row['fp32_auroc'], '.2f')} and {row['fp32_spread']:.3f}"
            for name, row in judged
        )
        + "."
    )


def _targets(results: Results) -> Iterator[Sequence[str]]:
    if roberta := results["encoders"].get("roberta-base"):
        for work, variant, least in (
            ("roberta-base, ours int8 against the reference method", INT8, 3.5),
            ("the same in fp32", FP32, 2.2),
            ("the same in int8 with `--last`", f"{INT8} --last", 12),
            ("turnsight-light against the reference method on roberta-base", "shipped bundle", 1000),
        ):
            measured = Ratio(*roberta["speed_up"][variant])
            yield work, f"{least:,}x faster", str(measured), _met(measured.value >= least)
    against = results["folder"]["against_parse"]
    for work, numbers, most in (
        ("whole folder, one thread, against bare `json.loads`", against["one_thread"], 10),
        ("the same on two cores", against["two_threads"], 6),
        ("the same with a warm cache", against["warm_cache"], 0.3),
        (
            "process start to the last score of a 1 MB file, against the imports",
            results["cold_start"]["against_imports"],
            2.5,
        ),
        ("10x the input", results["scaling"]["ten_times"], 11),
    ):
        yield work, f"at most {most}x", str(Ratio(*numbers)), _met(numbers[0] <= most)
    for work, part in (
        ("whole folder, one process", results["folder"]),
        ("one huge transcript", results["scaling"]["huge"]),
    ):
        yield f"peak memory, {work}", "300 MB", f"{part['peak_mb']:.0f} MB", _met(part["peak_mb"] <= 300)


def _speeds(encoder: Results) -> Iterator[Sequence[str]]:
    for name, row in encoder["engines"].items():
        yield (
            name,
            str(Ratio(*encoder["speed_up"][name])),
            figure(row["boundaries_per_second"]),
            figure(row["events_per_second"]),
            str(Ratio(*row["two_threads"])),
            " / ".join(map(figure, row["live_ms"])),
            figure(row["cold_start_seconds"]),
            f"{row['peak_mb']:,.0f}",
            figure(row["disk_mb"]),
            f"{row['fidelity']['largest_change']:.1e}",
        )


def _fidelities(results: Results) -> Iterator[Sequence[str]]:
    for encoder, measured in results["encoders"].items():
        rows = {name: row["fidelity"] for name, row in measured["engines"].items() if name in (STOCK, INT8)}
        if encoder in results["judged"]:
            rows |= results["judged"][encoder]["engines"]
        elif not results["trained_heads"]:
            continue
        for name, row in rows.items():
            verdict = {True: "pass", False: "fail", None: "none: too few boundaries"}[row["passed"]]
            yield (
                encoder,
                name,
                f"{row['boundaries']:,}",
                f"{row['mean_change']:.4f}",
                f"{row['largest_change']:.4f}",
                f"{row['top_tenth_kept']:.1%}",
                _optional(row["auroc_change"], "+.4f"),
                verdict + (f" ({'; '.join(row['breaches'])})" if row["breaches"] else ""),
            )


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows))


def _optional(number: float | None, style: str) -> str:
    return "-" if number is None else format(number, style)


def _met(met: bool) -> str:
    return "yes" if met else "**no**"
