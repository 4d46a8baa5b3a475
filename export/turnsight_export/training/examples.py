"""Labelled boundaries, rendered by the runtime's own code so that training and scoring cannot drift apart."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from turnsight.bundle.graph import Floats
from turnsight.bundle.manifest import D_FEAT
from turnsight.errors import InputError, TranscriptError
from turnsight.evaluation.labels import GROUPS, Label, Place, match_labels, read_labels
from turnsight.readers import read_traces
from turnsight.scoring.level2 import turn_features
from turnsight.scoring.rendering import features, render
from turnsight.trace import Event, Session, UserTurn
from turnsight.trace.boundaries import Boundary, boundaries
from turnsight_export.networks.level2 import HEADS, Shape
from turnsight_export.networks.reply import REPLY_CHARS
from turnsight_export.training.progress import progress
from turnsight_export.training.ragged import Indices
from turnsight_export.training.recipe import Recipe
from turnsight_export.training.replies import looks_english, read_replies

FOLDS = 5
NO_TEXT = -1
_MIN_OF_EACH_CLASS = 10


@dataclass(frozen=True)
class Example:
    label: Label
    window: list[int]
    """Like `task`, `request`, `earlier` and `reply`, indices into `Examples.texts`."""
    task: int
    request: int
    earlier: list[int]
    """The events before the window, for a recipe with `summary`."""
    earlier_replies: list[tuple[int, int]]
    """The text and the length of each reply at an earlier boundary, labelled or not."""
    turn_features: list[float]
    features: Floats
    reply: int
    english: bool
    agent: str
    interrupted: bool


class Examples:
    """A row for each label that was matched to a boundary."""

    def __init__(self, rows: list[Example], texts: list[str], made_up: list[tuple[int, list[bool]]]) -> None:
        self.rows = rows
        self.texts = texts
        self.replies = np.array([row.reply for row in rows], np.int64)
        self.made_up = np.array([text for text, _ in made_up], np.int64)
        """Replies that belong to no transcript, and so to no fold."""
        self.made_up_targets = np.array([heads for _, heads in made_up], np.float32).reshape(-1, HEADS)
        self.lengths = np.array([len(row.window) for row in rows], np.int64)
        self.slots = np.full((len(rows), Shape.window + 2), NO_TEXT, np.int64)
        """Each row's window, then its task, then its request."""
        self.features = np.zeros((len(rows), Shape.window, D_FEAT), np.float32)
        for index, row in enumerate(rows):
            self.slots[index, : len(row.window)] = row.window
            self.slots[index, -2:] = row.task, row.request
            self.features[index, : len(row.window)] = row.features
        labels = [row.label for row in rows]
        self.targets = np.array([targets(label.correction, label.kinds) for label in labels], np.float32)
        self.groups = np.array([label.group for label in labels])
        self.folds = folds_of(labels)

    @classmethod
    def read(
        cls,
        folder: Path,
        labels_file: Path,
        extra_replies: Path | None,
        recipe: Recipe,
        tell: Callable[[str], None],
    ) -> Self:
        if not folder.is_dir():
            raise InputError(f"{folder}: not a folder of transcripts")
        by_file = read_labels(labels_file)
        numbers: dict[str, int] = {}

        def number(event: Event, max_chars: int = recipe.max_chars) -> int:
            return numbers.setdefault(render(event, max_chars), len(numbers))

        made_up = [
            (number(UserTurn(text), REPLY_CHARS), targets(correction, kinds))
            for text, correction, kinds in (read_replies(extra_replies) if extra_replies else ())
        ]
        rows: list[Example] = []
        for file in progress(sorted(by_file), "reading"):
            try:
                rows += _examples(folder / file, by_file[file], number, recipe.summary, tell)
            except TranscriptError as error:
                tell(str(error))
        given = sum(map(len, by_file.values()))
        rest = "; training goes on without the others" if len(rows) < given else ""
        tell(f"matched {len(rows):,} of {given:,} labels to a reply{rest}")
        corrections = sum(row.label.correction for row in rows)
        if min(corrections, len(rows) - corrections) < _MIN_OF_EACH_CLASS:
            raise InputError(
                f"{labels_file}: training needs {_MIN_OF_EACH_CLASS} corrections and as many other replies; "
                f"there are {corrections} and {len(rows) - corrections}"
            )
        return cls(rows, list(numbers), made_up)

    def texts_of(self, rows: Indices) -> Indices:
        """The distinct texts that these rows read."""
        used = np.unique(
            np.concatenate([self.slots[rows].ravel(), *(self.rows[row].earlier for row in rows)])
        )
        return np.asarray(used[used != NO_TEXT], np.int64)


def targets(correction: bool, kinds: tuple[str, ...]) -> list[bool]:
    """What each head should say."""
    return [correction, *(correction and group in kinds for group in GROUPS)]


def _examples(
    path: Path, labels: list[Label], number: Callable[..., int], summary: bool, tell: Callable[[str], None]
) -> list[Example]:
    found: list[tuple[Boundary, UserTurn | None, list[Event], list[tuple[int, int]], Session]] = []
    for trace in read_traces(path, tell):
        left: list[Event] = []
        ends = list(boundaries(trace.events, Shape.window, left.append if summary else None))
        replies = [(number(reply, REPLY_CHARS), len(reply.text)) for _, reply in ends if reply]
        found += [(at, reply, left, replies, trace.session) for at, reply in ends]
    rows = []
    places = [Place.at(at, reply, session) for at, reply, *_, session in found]
    for index, label in match_labels(labels, places, tell).items():
        at, reply, left, replies, session = found[index]
        rows.append(
            Example(
                label=label,
                window=[number(event) for event in at.window],
                task=number(at.task),
                request=number(at.request),
                earlier=[number(event) for event in left[: at.start]],
                earlier_replies=replies[: at.turn - 1],
                turn_features=turn_features(at),
                features=features(at.window, at.start),
                reply=number(reply, REPLY_CHARS) if reply else NO_TEXT,
                english=not reply or looks_english(reply.text),
                agent=session.agent,
                interrupted=at.interrupted,
            )
        )
    return rows


def folds_of(labels: list[Label]) -> Indices:
    """The labels' own folds or, without them, whole groups dealt into folds of about one size."""
    if all(label.fold is not None for label in labels):
        folds = [label.fold for label in labels]
        split = Counter(group for group, _ in {(label.group, label.fold) for label in labels})
        if (group := max(split, key=split.__getitem__)) and split[group] > 1:
            raise InputError(f"the labels of {group} lie in several folds, so held-out figures would flatter")
    elif any(label.fold is not None for label in labels):
        raise InputError("some labels have a `fold` and some have none; give all of them one, or none")
    else:
        sizes, fold_of = [0] * FOLDS, {}
        for group, count in Counter(label.group for label in labels).most_common():
            fold_of[group] = sizes.index(min(sizes))
            sizes[fold_of[group]] += count
        folds = [fold_of[label.group] for label in labels]
    if len(set(folds)) < 2:
        raise InputError(
            "calibration needs data that the weights did not see: label at least two groups or folds"
        )
    return np.array(folds, np.int64)
