"""How often each fact holds, and how often a correction follows: `python -m benchmarks.evidence`."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from turnsight.evaluation.labels import Label, Place, match_labels, read_labels
from turnsight.evaluation.metrics import RESAMPLES
from turnsight.readers import read_traces
from turnsight.trace import Event, UserTurn
from turnsight.trace.boundaries import boundaries
from turnsight.trace.evidence import DESCRIPTIONS, TurnEvidence

MIN_GROUPS = 5


class Turn(NamedTuple):
    codes: frozenset[str]
    interrupted: bool
    label: Label


def gathering_seconds(events: Sequence[Event]) -> float:
    """The CPU time that evidence adds to scoring these events."""
    start, evidence = time.process_time(), TurnEvidence()
    for event in events:
        if isinstance(event, UserTurn):
            evidence.facts()
            evidence = TurnEvidence()
        else:
            evidence.push(event)
    evidence.facts()
    return time.process_time() - start


def table_row(name: str, turns: Sequence[Turn], total: int) -> str:
    corrected = np.array([turn.label.correction for turn in turns], float)
    groups, group = np.unique([turn.label.group for turn in turns], return_inverse=True)
    rate = f"{corrected.mean():.0%}" if turns else "-"
    interval = "-"
    if len(groups) >= MIN_GROUPS:
        drawn = np.random.default_rng(0).integers(len(groups), size=(RESAMPLES, len(groups)))
        rates = np.bincount(group, corrected)[drawn].sum(1) / np.bincount(group)[drawn].sum(1)
        interval = "{:.0%} to {:.0%}".format(*np.percentile(rates, [2.5, 97.5]))
    return f"| {name} | {len(turns):,} | {len(turns) / total:.2%} | {rate} | {interval} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what the labels' `file` is relative to")
    parser.add_argument("--labels", type=Path, required=True)
    options = parser.parse_args()

    turns: list[Turn] = []
    count, seconds = 0, 0.0
    for file, labels in read_labels(options.labels).items():
        traces = [(list(trace.events), trace.session) for trace in read_traces(options.folder / file)]
        count += sum(len(events) for events, _ in traces)
        seconds += sum(gathering_seconds(events) for events, _ in traces)
        found = [(*end, session) for events, session in traces for end in boundaries(events, window=1)]
        for index, label in match_labels(labels, [Place.at(*end) for end in found]).items():
            at = found[index][0]
            turns.append(Turn(frozenset(fact.code for fact in at.evidence), at.interrupted, label))

    parts = {f"`{code}`": [turn for turn in turns if code in turn.codes] for code in DESCRIPTIONS}
    parts["any fact"] = [turn for turn in turns if turn.codes]
    parts["any fact, not interrupted"] = [turn for turn in parts["any fact"] if not turn.interrupted]
    parts["no fact"] = [turn for turn in turns if not turn.codes]
    parts["all turns"] = turns
    print("| turns with | turns | share | corrected | 95% interval |\n|---|--:|--:|--:|--:|")
    print(*(table_row(name, part, len(turns)) for name, part in parts.items()), sep="\n")
    print(f"\nGathering took {seconds:.2f} CPU seconds for {count:,} events.")


if __name__ == "__main__":
    main()
