"""How often the stop hook would have spoken to each author: `python -m benchmarks.hook`."""

import argparse
import json
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import turnsight
from turnsight.batch.repeats import timestamp, without_repeats
from turnsight.evaluation.labels import Place, match_labels, read_labels
from turnsight.hook.notices import Cause, PastTurn, count_corrections, decide
from turnsight.scoring.results import Score


class Outcome(NamedTuple):
    row: Score
    causes: tuple[Cause, ...]


def replay(transcripts: Sequence[Sequence[Score]], band_threshold: float) -> list[Outcome]:
    """Run one person's turns through the hook's decision, in the order in which they ended."""
    corrections = {
        id(row): count_corrections(earlier.reply for earlier in reversed(rows[:index]) if earlier.reply)
        for rows in transcripts
        for index, row in enumerate(rows)
    }
    turns = [turn.score for turn in without_repeats(row for rows in transcripts for row in rows)]
    history: list[PastTurn] = []
    outcomes = []
    for row in sorted(turns, key=lambda row: timestamp(row) or 0):
        if not row.interrupted:  # an agent does not run the hook after an interruption
            causes, history = decide(row, corrections[id(row)], history, band_threshold)
            outcomes.append(Outcome(row, causes))
    return outcomes


def table_row(name: str, outcomes: Sequence[Outcome], band_threshold: float) -> str:
    spoken = {(row.source, row.turn) for row, causes in outcomes if causes}
    counts = Counter(cause for _, causes in outcomes for cause in causes)
    in_band = sum(row.p_correction >= band_threshold for row, _ in outcomes)
    twice_running = sum((source, turn - 1) in spoken for source, turn in spoken)
    shares = [f"{count / len(outcomes):.1%}" for count in (in_band, len(spoken))]
    cells = [name, f"{len(outcomes):,}", *shares, *(counts[cause] for cause in Cause), twice_running]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what the labels' `file` is relative to")
    parser.add_argument("--labels", type=Path, required=True, help="their `group` is taken as the author")
    parser.add_argument("--model", default="turnsight-base")
    parser.add_argument("--authors", type=int, default=10, help="how many of those with the most labels")
    options = parser.parse_args()

    labels = {str(options.folder / file): each for file, each in read_labels(options.labels).items()}
    sizes = Counter(label.group for each in labels.values() for label in each)
    authors = [author for author, _ in sizes.most_common(options.authors)]
    files = [file for file, each in labels.items() if each[0].group in authors]
    command = [sys.executable, "-m", "turnsight", "score", "--format=jsonl", "--model", options.model, *files]
    rows: dict[str | None, list[Score]] = defaultdict(list)
    for line in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines():
        row = Score.from_json(json.loads(line))
        rows[row.source].append(row)

    threshold = turnsight.load(options.model).bands[0].threshold
    columns = ["author", "turns", "in the bundle's top band", "with a notice", *Cause, "twice running"]
    print(f"| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|")
    everyone = []
    for author in authors:
        outcomes = replay([rows[file] for file in files if labels[file][0].group == author], threshold)
        print(table_row(author, outcomes, threshold))
        everyone += outcomes
    print(table_row("all", everyone, threshold), end="\n\n")

    corrected = {
        id(rows[file][index]): label.correction
        for file in files
        for index, label in match_labels(labels[file], list(map(Place.of, rows[file]))).items()
    }
    for name, spoke in {"with a notice": True, "without one": False}.items():
        known = [
            corrected[id(row)] for row, causes in everyone if id(row) in corrected and bool(causes) is spoke
        ]
        print(f"Of {len(known):,} labelled turns {name}, {sum(known):,} were corrected.")


if __name__ == "__main__":
    main()
