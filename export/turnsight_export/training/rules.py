"""Fits the weights that give a sentence its confidence in `turnsight rules`, and cross-validates them.

python -m turnsight_export.training.rules CORPUS export/data runtime/turnsight/scanning/rules
"""

import csv
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import turnsight
from turnsight.errors import InputError
from turnsight.evaluation.metrics import sigmoid
from turnsight.readers import read_traces
from turnsight.scanning.rules.confidence import WEIGHTS_FILE, features
from turnsight.scanning.rules.sentences import passages_of, typed_sentences
from turnsight.trace.events import Message

_FOLDS = 6
_MIN_EXAMPLES = 3  # of a word or a pair of words
_MADE_UP_WEIGHT = 0.5
# The head trained on these transcripts and is better on them than elsewhere, so its weights are held back.
_PENALTIES, _CUE_PENALTY, _WORD_PENALTY = {"bias": 0.01, "made up": 0.2, "head": 50, "context": 50}, 2, 0.5
_NEWTON_STEPS = 8


class Example(NamedTuple):
    features: dict[str, float]
    worth: float
    """1 if it is worth a line, 0 if it is not, and 0.5 if that is a matter of taste."""
    group: str | None
    """Its authors, or None if it is made up."""


def corpus_examples(corpus: Path, labels: Path, model: turnsight.Model) -> Iterator[Example]:
    for file, rows in groupby(_rows(labels), lambda row: row["file"]):
        events = (event for trace in read_traces(str(corpus / file)) for event in trace.events)
        texts = {event.line: event.text for event in events if isinstance(event, Message)}
        for row in rows:
            passages = passages_of(typed_sentences(texts.get(int(row["line"]), "")))
            found = [
                (text, " ".join(passage.sentences)) for passage in passages for text in passage.sentences
            ]
            text, context = dict(enumerate(found)).get(int(row["sentence"]), ("", ""))
            if len(text) != int(row["length"]):
                raise InputError(f"{corpus / file}:{row['line']}: this is not the sentence that was labelled")
            values = features(text, model.meaning(text).p_standing, model.meaning(context).p_standing)
            yield Example(values, float(row["worth"]), row["group"])


def made_up_examples(path: Path, model: turnsight.Model) -> Iterator[Example]:
    for row in _rows(path):
        p_standing = model.meaning(row["text"]).p_standing
        # Far more of these are rules than of real sentences. A feature that no real one has absorbs that.
        yield Example(
            features(row["text"], p_standing, p_standing) | {"made up": 1}, float(row["worth"]), None
        )


def fit(examples: Sequence[Example]) -> dict[str, float]:
    """Ridge logistic regression. Only words of the made-up sentences get a weight: no corpus text ships."""
    counts = Counter(name for example in examples for name in example.features)
    ours = {name for example in examples if example.group is None for name in example.features}
    names = sorted(
        name for name in counts if name[0] != "=" or (name in ours and counts[name] >= _MIN_EXAMPLES)
    )
    inputs, worth = _matrix(examples, names), np.array([example.worth for example in examples])
    share = np.array([1 if example.group else _MADE_UP_WEIGHT for example in examples])
    penalty = np.array(
        [_PENALTIES.get(name, _WORD_PENALTY if name[0] == "=" else _CUE_PENALTY) for name in names]
    )
    weights = np.zeros(len(names))
    for _ in range(_NEWTON_STEPS):
        p = sigmoid(inputs @ weights)
        scaled = inputs * np.sqrt(share * p * (1 - p))[:, None]
        gradient = inputs.T @ (share * (p - worth)) + penalty * weights
        weights -= np.linalg.solve(scaled.T @ scaled + np.diag(penalty), gradient)
    return {
        name: round(weight, 3)
        for name, weight in zip(names, weights.tolist(), strict=True)
        if name != "made up"
    }


def cross_validate(examples: Sequence[Example]) -> NDArray[np.float64]:
    """Each real example's confidence from weights that saw nothing of its group. A made-up one gets 0."""
    groups = [group for group, _ in Counter(one.group for one in examples if one.group).most_common()]
    confidences = np.zeros(len(examples))
    for fold in range(_FOLDS):
        held_out = np.array([example.group in groups[fold::_FOLDS] for example in examples])
        weights = fit([example for example, held in zip(examples, held_out, strict=True) if not held])
        logits = _matrix(examples, list(weights)) @ list(weights.values())
        confidences[held_out] = sigmoid(logits[held_out])
    return confidences


def main(corpus: Path, data: Path, out: Path) -> None:
    model = turnsight.load(threads=1)
    examples = [
        *corpus_examples(corpus, data / "rule-labels.tsv", model),
        *made_up_examples(data / "made-rules.tsv", model),
    ]
    text = json.dumps(fit(examples), indent=0, ensure_ascii=False)
    (out / WEIGHTS_FILE).write_text(f"{text}\n", "utf-8")
    confidences, worth = cross_validate(examples), np.array([example.worth for example in examples])
    for least in (0.3, 0.4, 0.5, 0.6):
        shown = worth[confidences >= least]
        print(f"from {least}: {len(shown)} sentences, {sum(shown == 1)} rules, {sum(shown == 0.5)} doubtful")


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))


def _matrix(examples: Sequence[Example], names: Sequence[str]) -> NDArray[np.float64]:
    return np.array([[example.features.get(name, 0) for name in names] for example in examples], np.float64)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
