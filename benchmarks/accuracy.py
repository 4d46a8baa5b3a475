"""Compares a bundle with a baseline on folds that neither trained on: `python -m benchmarks.accuracy`."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import turnsight
from turnsight.batch.pipeline import list_files, score_files
from turnsight.evaluation.labels import Label, Place, match_labels, read_labels
from turnsight.evaluation.metrics import auroc, auroc_difference
from turnsight.evaluation.rates import Rate
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score
from turnsight_export.training.side_data import MadeUp, read_lines

MADE_UP_TEST = Path(__file__).resolve().parents[1] / "export" / "data" / "made-test.jsonl"
MIN_REPLIES_FOR_A_RATE = 80
_LANGUAGES = {
    "Japanese": "ja",
    "Chinese": "zh",
    "Korean": "ko",
    "all three": "ja zh ko",
    "others": "es pt fr de ru",
}


class Case(NamedTuple):
    label: Label
    score: Score
    reading: float


def labelled_cases(model: Model, folder: Path, labels: dict[str, list[Label]]) -> list[Case]:
    cases = []
    results = score_files(model, list_files([folder / file for file in labels]), processes=True)
    for result, of_file in zip(results, labels.values(), strict=True):
        for index, label in match_labels(of_file, [Place.of(score) for score in result.scores]).items():
            score = result.scores[index]
            if score.reply and score.reply.p_correction is not None:
                cases.append(Case(label, score, score.reply.p_correction))
    return cases


def ranking_lines(cases: Sequence[Case], baseline: Sequence[Case]) -> Iterator[str]:
    truth, groups = [case.label.correction for case in cases], [case.label.group for case in cases]
    yield f"{len(cases):,} replies of {len(set(groups))} groups, {np.mean(truth):.1%} corrections"
    readings = [[case.reading for case in some] for some in (cases, baseline)]
    forecasts = [[case.score.p_correction for case in some] for some in (cases, baseline)]
    for name, (ours, theirs) in (("reading", readings), ("forecast", forecasts)):
        gain, (low, high) = auroc_difference(truth, ours, theirs, groups)
        figures = f"{auroc(truth, ours):.3f} against {auroc(truth, theirs):.3f}"
        yield f"{name}: AUROC {figures}, a gain of {gain:+.3f} ({low:+.3f} to {high:+.3f})"


def rate_lines(model: Model, cases: Sequence[Case]) -> Iterator[str]:
    """Each group's mean reading against its labelled rate, and whether `scan`'s interval holds that rate."""
    by_group: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_group[case.label.group].append(case)
    person_error = model.config.reply.person_error if model.config.reply else 0.0
    errors, covered, by_sampling = [], 0, 0
    for group, own in by_group.items():
        if len(own) >= MIN_REPLIES_FOR_A_RATE:
            readings, files = [case.reading for case in own], [case.label.file for case in own]
            truth = float(np.mean([case.label.correction for case in own]))
            wide, narrow = Rate.of(readings, files, person_error), Rate.of(readings, files)
            errors.append(abs(wide.rate - truth))
            covered += wide.interval[0] <= truth <= wide.interval[1]
            by_sampling += narrow.interval[0] <= truth <= narrow.interval[1]
            in_band = np.mean([case.score.p_correction >= model.bands[0].threshold for case in own])
            estimate = "{:.1%} ({:.1%} to {:.1%})".format(wide.rate, *wide.interval)
            yield f"  {group}: labelled {truth:.1%}, read {estimate}; {in_band:.1%} of turns in the top band"
    if errors:
        mean, worst = 100 * np.mean(errors), 100 * max(errors)
        yield f"{model.name}: error in a rate, mean {mean:.1f}, worst {worst:.1f} points"
        yield f"its interval holds {covered} of {len(errors)} rates; sampling error alone holds {by_sampling}"


def language_lines(models: Sequence[Model]) -> Iterator[str]:
    messages = read_lines(MADE_UP_TEST, MadeUp)
    truth = np.array([message.correction for message in messages])
    readings = [np.array([model.read(message.text).p_correction for message in messages]) for model in models]
    for name, codes in _LANGUAGES.items():
        inside = np.array([message.language in codes.split() for message in messages])
        figures = " against ".join(f"{auroc(truth[inside], some[inside]):.3f}" for some in readings)
        means = " and ".join(f"{some[inside].mean():.0%}" for some in readings)
        yield f"made-up, {name}: AUROC {figures}; {truth[inside].mean():.0%} corrections, read as {means}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what the labels' `file` is relative to")
    parser.add_argument("--labels", type=Path, required=True)
    parser.add_argument("--folds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--model", default="turnsight-base")
    parser.add_argument("--baseline", required=True, help="a bundle that was trained without these folds")
    options = parser.parse_args()

    labels = {file: own for file, own in read_labels(options.labels).items() if own[0].fold in options.folds}
    models = [turnsight.load(name) for name in (options.model, options.baseline)]
    cases = [labelled_cases(model, options.folder, labels) for model in models]
    print(*ranking_lines(*cases), sep="\n")
    for model, own in zip(models, cases, strict=True):
        print(*rate_lines(model, own), sep="\n")
    print(*language_lines(models), sep="\n")


if __name__ == "__main__":
    main()
