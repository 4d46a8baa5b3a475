"""The training data, rendered by the runtime's own code so that training and scoring cannot drift apart."""

from collections import Counter
from collections.abc import Callable, Sequence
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
from turnsight_export.training.descent import Indices, progress
from turnsight_export.training.recipe import Recipe
from turnsight_export.training.side_data import Judgement, MadeUp

FOLDS = 5
NO_TEXT = -1
_MIN_OF_EACH_CLASS = 10


@dataclass(frozen=True)
class Prose:
    """What people read around a boundary, as it was written."""

    request: str
    answer: str
    reply: str | None
    earlier_replies: list[str]


@dataclass(frozen=True)
class Example:
    """A boundary that has a label, a judgement or both."""

    file: str
    label: Label | None
    judgement: Judgement | None
    prose: Prose
    window: list[int]
    """Like `task`, `request`, `earlier` and `reply`, this holds indices into `Examples.texts`."""
    task: int
    request: int
    earlier: list[int]
    """The events before the window, for a recipe with `summary`."""
    earlier_replies: list[int]
    """The reply at each earlier boundary, labelled or not."""
    reply: int
    turn_features: list[float]
    features: Floats
    agent: str
    interrupted: bool


class Examples:
    """The examples as arrays, with a row for each."""

    def __init__(
        self, rows: list[Example], labels: list[Label], texts: dict[str, int], made_up: Sequence[MadeUp]
    ) -> None:
        """`labels` has, for each row, a label of the same file. It gives the row its group and fold."""
        self.rows = rows
        self.made_up_messages = made_up
        """Messages that belong to no transcript, and so to no fold."""
        replies = [message for message in made_up if message.correction is not None]
        rendered = (render(UserTurn(reply.text), REPLY_CHARS) for reply in replies)
        self.made_up = np.array([texts.setdefault(text, len(texts)) for text in rendered], np.int64)
        self.made_up_targets = np.array([targets(reply) for reply in replies], np.float32).reshape(-1, HEADS)
        self.texts = list(texts)
        self.replies = np.array([row.reply if row.label else NO_TEXT for row in rows], np.int64)
        """The labelled replies."""
        self.lengths = np.array([len(row.window) for row in rows], np.int64)
        self.slots = np.full((len(rows), Shape.window + 2), NO_TEXT, np.int64)
        """Each row's window, then its task, then its request."""
        self.features = np.zeros((len(rows), Shape.window, D_FEAT), np.float32)
        for index, row in enumerate(rows):
            self.slots[index, : len(row.window)] = row.window
            self.slots[index, -2:] = row.task, row.request
            self.features[index, : len(row.window)] = row.features
        self.labelled = np.array([row.label is not None for row in rows])
        self.targets = np.array([targets(row.label) for row in rows], np.float32)
        self.groups = np.array([label.group for label in labels])
        self.folds = folds_of(labels)

    @classmethod
    def read(
        cls,
        folder: Path,
        labels_file: Path,
        recipe: Recipe,
        tell: Callable[[str], None],
        made_up: Sequence[MadeUp] = (),
        judgements: Sequence[Judgement] = (),
    ) -> Self:
        if not folder.is_dir():
            raise InputError(f"{folder}: not a folder of transcripts")
        by_file = read_labels(labels_file)
        reader = _ExampleReader(recipe, judgements, tell)
        rows: list[Example] = []
        for file in progress(sorted(by_file), "reading"):
            try:
                rows += reader.read(folder, file, by_file[file])
            except TranscriptError as error:
                tell(str(error))
        outcomes = [row.label.correction for row in rows if row.label]
        given = sum(map(len, by_file.values()))
        rest = "; training goes on without the others" if len(outcomes) < given else ""
        tell(f"matched {len(outcomes):,} of {given:,} labels to a reply{rest}")
        if judgements:
            judged = sum(row.judgement is not None for row in rows)
            tell(f"matched {judged:,} of {len(judgements):,} judgements")
        if min(outcomes.count(True), outcomes.count(False)) < _MIN_OF_EACH_CLASS:
            raise InputError(
                f"{labels_file}: training needs {_MIN_OF_EACH_CLASS} corrections and as many other replies; "
                f"there are {outcomes.count(True)} and {outcomes.count(False)}"
            )
        return cls(rows, [row.label or by_file[row.file][0] for row in rows], reader.texts, made_up)

    def texts_of(self, rows: Indices) -> Indices:
        """The distinct texts that these rows read."""
        used = np.unique(
            np.concatenate([self.slots[rows].ravel(), *(self.rows[row].earlier for row in rows)])
        )
        return np.asarray(used[used != NO_TEXT], np.int64)

    def judged_forecasts(self, rows: Indices) -> Floats:
        """The judge's forecast for each row, or NaN. A judge runs low, so its mean is set to the labels'."""
        judgements = [self.rows[row].judgement for row in rows]
        forecasts = np.array([judged.forecast if judged else np.nan for judged in judgements], np.float32)
        if np.isnan(forecasts).all():
            return forecasts
        base_rate = self.targets[rows[self.labelled[rows]], 0].mean()
        return np.asarray(np.minimum(forecasts * base_rate / np.nanmean(forecasts), 0.95), np.float32)


def targets(labelled: Label | MadeUp | None) -> list[bool]:
    """What the correction head and each kind's head should say."""
    kinds = labelled.kinds if labelled and labelled.correction else ()
    return [bool(labelled and labelled.correction), *(group in kinds for group in GROUPS)]


class _ExampleReader:
    def __init__(self, recipe: Recipe, judgements: Sequence[Judgement], tell: Callable[[str], None]) -> None:
        self.texts: dict[str, int] = {}
        """Each distinct rendered text, and its number."""
        self._recipe = recipe
        self._judgements = {(judged.file, judged.line): judged for judged in judgements}
        self._tell = tell

    def read(self, folder: Path, file: str, labels: list[Label]) -> list[Example]:
        found: list[tuple[Boundary, UserTurn | None, list[Event], list[UserTurn], Session]] = []
        for trace in read_traces(folder / file, self._tell):
            old: list[Event] = []
            ends = list(boundaries(trace.events, Shape.window, old.append if self._recipe.summary else None))
            replies: list[UserTurn] = []
            for at, reply in ends:
                found.append((at, reply, old, replies.copy(), trace.session))
                replies += [reply] if reply and reply.has_words else []
        places = [Place.at(at, reply, session) for at, reply, *_, session in found]
        matched = match_labels(labels, places, self._tell)
        return [
            Example(
                file=file,
                label=matched.get(index),
                judgement=judgement,
                prose=Prose(
                    at.request.text,
                    at.answer.text if at.answer else "",
                    reply.text if reply else None,
                    [earlier.text for earlier in replies],
                ),
                window=[self._number(event) for event in at.window],
                task=self._number(at.task),
                request=self._number(at.request),
                earlier=[self._number(event) for event in old[: at.start]],
                earlier_replies=[self._number(earlier, REPLY_CHARS) for earlier in replies],
                reply=self._number(reply, REPLY_CHARS) if reply else NO_TEXT,
                turn_features=turn_features(at),
                features=features(at.window, at.start),
                agent=session.agent,
                interrupted=at.interrupted,
            )
            for index, (at, reply, old, replies, session) in enumerate(found)
            if (judgement := self._judgements.get((file, at.last.line or 0))) or index in matched
        ]

    def _number(self, event: Event, max_chars: int | None = None) -> int:
        return self.texts.setdefault(render(event, max_chars or self._recipe.max_chars), len(self.texts))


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
        folds = deal_into_folds([label.group for label in labels]).tolist()
    if len(set(folds)) < 2:
        raise InputError(
            "calibration needs data that the weights did not see: label at least two groups or folds"
        )
    return np.array(folds, np.int64)


def deal_into_folds(groups: Sequence[str]) -> Indices:
    """A fold for each row, so that groups stay whole and the folds are of about one size."""
    sizes, fold_of = [0] * FOLDS, {}
    for group, count in Counter(groups).most_common():
        fold_of[group] = sizes.index(min(sizes))
        sizes[fold_of[group]] += count
    return np.array([fold_of[group] for group in groups], np.int64)
