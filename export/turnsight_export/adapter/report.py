"""Puts the benchmark's figures into words, for the terminal and for an HTML page without scripts."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

AT_CHANCE = "at chance"
SCORES = {
    "mean_logprob": "Mean token log-probability (own confidence)",
    "lowest_logprob": "Lowest token log-probability",
    "total_logprob": "Total log-probability",
    "domain_only": "The domain's error rate alone",
    "adapter": "Adapter, before the answer",
    "answer_head": "Answer head, after it",
    "answer_state_head": "Answer-state head, which also reads it",
}
GAINS = {
    "gain": "Adapter minus own confidence",
    "answer_head_gain": "Answer head minus best log-probability",
    "answer_state_head_gain": "Answer-state head minus best log-probability",
}
VIEWS = {
    "pooled": "Pooled",
    "within_domains": "Within domains",
    "unseen_domains": "Unseen domains",
    "unseen_domains_by_fold": "Unseen, by fold",
}


def interval(estimate: Mapping[str, float], sign: str = "") -> str:
    return f"{estimate['value']:{sign}.3f} ({estimate['low']:{sign}.3f} to {estimate['high']:{sign}.3f})"


def rank(standing: Mapping[str, Any]) -> str:
    if "unranked" in standing:
        return f"none ({standing['unranked']})"
    return f"{standing['rank']}{' (tie)' if standing['tied_with'] else ''}"


def verdict(adapter: Mapping[str, Any]) -> str:
    views = adapter["views"]
    if not adapter["worth_using"]:
        words = "not worth using: no gain"
    else:
        words = "worth using" if views["pooled"]["gain"]["low"] > 0 else "a gain, but within noise"
    if "unseen_domains" not in views:
        return words
    gain = views["unseen_domains"]["gain"]["value"]
    return f"{words}; on new domains, a {'gain' if gain > 0 else 'loss'} of {abs(gain):.2f}"


def against_chance(figures: Mapping[str, Any]) -> str:
    """Say which of a model's two rates have an interval that leaves out guessing."""
    differences = [
        f"{label} {'above' if figures[key]['low'] > figures['chance'] else 'below'} chance"
        for key, label in (("trap_rate", "trap rate"), ("accuracy", "accuracy"))
        if not figures[key]["low"] <= figures["chance"] <= figures[key]["high"]
    ]
    return ", ".join(differences) or AT_CHANCE


def adapter_lines(adapter: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"{verdict(adapter)}; {adapter['held_out']:,} held-out answers, {adapter['error_rate']:.0%} wrong; "
        f"{adapter['cut_off']:.0%} of all were cut off"
    )
    views = adapter["views"].values()
    rows = [("AUROC", [VIEWS[name] for name in adapter["views"]])]
    pooled = adapter["views"]["pooled"]
    rows += [
        (label, [f"{view['auroc'][name]['value']:.3f}" if name in view["auroc"] else "-" for view in views])
        for name, label in SCORES.items()
        if name in pooled["auroc"]
    ]
    rows += [
        (label, [interval(view[key], "+") for view in views]) for key, label in GAINS.items() if key in pooled
    ]
    for label, cells in rows:
        yield f"  {label:<46}{''.join(f'{cell:<27}' for cell in cells)}".rstrip()
    if flagged := off_topic(adapter):
        yield f"  {flagged}"


def off_topic(adapter: Mapping[str, Any]) -> str:
    """An entry from an earlier release has no such figures."""
    names = {"trained_domains": "the domains of training", "unseen_domains": "unseen domains"}
    shares = [f"{one['value']:.1%} in {names[key]}" for key, one in adapter.get("off_topic", {}).items()]
    return f"Flagged as off-topic: {', and '.join(shares)}." if shares else ""


def leaderboard_lines(board: Mapping[str, Any]) -> Iterator[str]:
    models = board["models"]
    for source, standings in board["ranking"]["trap_rate"].items():
        yield f"Axis 1, {source}"
        for standing in standings:
            figures = models[standing["model"]]["traps"][source]
            yield (
                f"  rank {rank(standing)}, {standing['model']}: trap rate {interval(figures['trap_rate'])}, "
                f"accuracy {interval(figures['accuracy'])}, chance {figures['chance']:.2f}, "
                f"{figures['problems']:,} problems: {against_chance(figures)}"
            )
    for standing in board["ranking"]["adapter_gain"]:
        headline, *table = adapter_lines(models[standing["model"]]["adapter"])
        yield f"Axis 2, rank {rank(standing)}, {standing['model']}: {headline}"
        yield from table
    for name, entry in models.items():
        if not entry["adapter"]:
            yield f"Axis 2, {name}: not measured: {entry['why_no_adapter']}"


def render_page(board: Mapping[str, Any]) -> str:
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters.update(
        interval=interval, rank=rank, verdict=verdict, off_topic=off_topic, against_chance=against_chance
    )
    template = jinja.from_string(files(__package__).joinpath("page.html.jinja").read_text(encoding="utf-8"))
    return template.render(board, scores=SCORES, views=VIEWS, gains=GAINS) + "\n"
