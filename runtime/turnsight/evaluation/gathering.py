"""`evaluate`: scores transcripts, and pairs each forecast with a label or with the reading of its reply."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from pathlib import Path
from typing import Any, Self

from turnsight.batch.pipeline import InputFile, Paths, as_model, as_paths, discover, list_files, score_files
from turnsight.batch.repeats import Turn, reading, without_repeats
from turnsight.batch.summary import count_line, grouped_messages
from turnsight.errors import BundleError, InputError
from turnsight.evaluation.figures import Case, Evaluation, Truth, labelled_cases, read_cases
from turnsight.evaluation.labels import Label, read_labels
from turnsight.evaluation.rates import doubt_about_labels
from turnsight.scoring.model import Model, StrPath
from turnsight.scoring.results import FileResult, FileStatus

_SAME_READING = 1e-3  # the same text reads a little differently in another batch


@dataclass(frozen=True)
class Sample:
    """The cases to measure or to refit a model on, and the files that they came from."""

    against: Truth
    cases: tuple[Case, ...] = field(repr=False)
    files: tuple[FileResult, ...] = field(repr=False)
    repeated: int = 0
    """How many scored turns were left out as copies of others. With labels, none is left out."""
    labels: int = 0
    """How many labels the transcripts have, whether or not they matched a reply."""
    label_warnings: tuple[str, ...] = ()

    def summary_lines(self) -> Iterator[str]:
        yield from grouped_messages(self.files)
        yield from self.label_warnings
        boundaries = sum(len(file.scores) for file in self.files)
        line = count_line(Counter(file.status for file in self.files), boundaries)
        if self.repeated:
            line += f", of which {self.repeated:,} repeat another file's"
        if self.against is Truth.LABELS:
            yield f"{line}; labels matched: {len(self.cases):,} of {self.labels:,}"
        else:
            yield f"{line}; replies: {len(self.cases):,}"


@dataclass(frozen=True)
class LocatedLabels:
    """A labels file, with the path of each transcript that it names."""

    by_source: dict[str, list[Label]]
    not_found: list[InputFile]
    count: int
    """How many labels the file has, including those whose transcript was not found."""

    @classmethod
    def find(cls, labels: Path, paths: Paths | None) -> Self:
        """Looks in `paths`, or else beside the labels. Raises `InputError` if no transcript is found."""
        places = [os.fspath(path) for path in as_paths(labels.parent if paths is None else paths)]
        by_name = read_labels(labels)
        return cls(*_locate(by_name, places), sum(map(len, by_name.values())))

    def match(self, files: Sequence[FileResult]) -> tuple[list[Case], list[str]]:
        """The labelled turns of these files, and a warning for each of their labels that is not used."""
        by_real_path: dict[str, list[Label]] = {}
        for source, labels in self.by_source.items():
            by_real_path.setdefault(os.path.realpath(source), []).extend(labels)
        cases: list[Case] = []
        warnings: list[str] = []
        for file in files:
            if file.status in (FileStatus.SCORED, FileStatus.NO_TURN, FileStatus.SUBAGENT):
                labels = by_real_path.get(os.path.realpath(file.source), [])
                cases += labelled_cases(file.scores, labels, warnings.append) if labels else ()
        return cases, warnings

    def by_turn(
        self, files: Sequence[FileResult], turns: Sequence[Turn]
    ) -> tuple[dict[str, bool], list[str]]:
        """The labels that may correct the rate of these turns, by the turn's id, and the warnings."""
        cases, warnings = self.match(files)
        # Forks of a conversation share a turn but not its reply, and a label describes one reply.
        readings = {turn.score.id: reading(turn.score) or 0 for turn in turns}
        labels = {
            case.score.id: case.corrected
            for case in cases
            if abs(readings.get(case.score.id, inf) - (reading(case.score) or 0)) < _SAME_READING
        }
        if len(labels) < self.count:
            warnings.append(f"{len(labels):,} of the {self.count:,} labels belong to turns that were counted")
        if doubt := doubt_about_labels(list(read_cases(turns)), labels):
            warnings.append(doubt)
        return labels, warnings


@dataclass(frozen=True)
class EvaluationResult:
    figures: Evaluation
    sample: Sample

    def to_json(self) -> dict[str, Any]:
        """The object that `turnsight eval --format jsonl` prints."""
        return self.figures.to_json()


def evaluate(
    paths: Paths | None = None,
    *,
    labels: StrPath | None = None,
    model: Model | StrPath | None = None,
    cache: bool = True,
    processes: bool = False,
) -> EvaluationResult:
    """Measures how well a model forecasts, as `turnsight eval` does.

    Forecasts are judged against the `labels` file, or else against the model's readings of the replies.
    Without `paths`, it uses the labels' folder, or else this machine's transcripts. `processes` allows
    worker processes, which need the usual `__main__` guard. Raises `InputError` if no turn can be judged.
    """
    model = as_model(model)
    sample = gather(model, paths, labels, cache=cache, processes=processes)
    figures = Evaluation.of(sample.cases, model.name, sample.against)
    return EvaluationResult(replace(figures, calibration_warning=model.calibration_warning), sample)


def gather(
    model: Model, paths: Paths | None, labels: StrPath | None, *, cache: bool, processes: bool
) -> Sample:
    """The sample that `evaluate` measures and `calibrate` fits. Raises `InputError` if it has no case."""
    if labels is None:
        sample = _gather_readings(model, paths, cache=cache, processes=processes)
        cause = "no turn has a reply to judge its forecast by"
    else:
        sample = _gather_labels(model, paths, Path(labels), cache=cache, processes=processes)
        cause = f"{os.fspath(labels)}: no label matches a reply"
    if not sample.cases:
        raise InputError(f"{cause} ({'; '.join(sample.summary_lines())})")
    return sample


def _gather_readings(model: Model, paths: Paths | None, *, cache: bool, processes: bool) -> Sample:
    if model.config.reply is None:
        raise BundleError(f"{model.name} cannot read replies: give --labels, or a bundle with reply.onnx")
    if not (files := list_files(discover() if paths is None else paths)):
        where = " on this machine; name a file or folder" if paths is None else ""
        raise InputError(f"found no transcript{where}")
    results = tuple(score_files(model, files, cache=cache, processes=processes))
    scores = [score for result in results for score in result.scores]
    turns = without_repeats(scores)
    return Sample(Truth.READINGS, tuple(read_cases(turns)), results, repeated=len(scores) - len(turns))


def _gather_labels(
    model: Model, paths: Paths | None, labels: Path, *, cache: bool, processes: bool
) -> Sample:
    located = LocatedLabels.find(labels, paths)
    files = located.not_found + list_files(located.by_source)
    results = tuple(score_files(model, files, cache=cache, processes=processes))
    cases, warnings = located.match(results)
    count = sum(map(len, located.by_source.values()))
    return Sample(Truth.LABELS, tuple(cases), results, labels=count, label_warnings=tuple(warnings))


def _locate(
    by_name: dict[str, list[Label]], paths: Sequence[str]
) -> tuple[dict[str, list[Label]], list[InputFile]]:
    """Returns the labels of each transcript that was found, and errors for what was not found.

    A label's `file` is relative to a folder in `paths`, or it is the end of the path of a file in `paths`.
    """
    folders = [path for path in paths if os.path.isdir(path)]  # noqa: PTH112 - Path.is_dir may raise
    files = [path for path in paths if path not in folders]
    by_source: dict[str, list[Label]] = {}
    missing = []
    for name, labels in by_name.items():
        relative = Path(name.replace("\\", "/"))
        candidates = [
            *(Path(folder, relative) for folder in folders),
            *(Path(file) for file in files if _ends_with(Path(file).absolute(), relative)),
        ]
        existing = filter(os.path.exists, map(str, candidates))
        sources = list({os.path.realpath(source): source for source in existing}.values())
        if len(sources) > 1:
            raise InputError(f"the labels' {name} could be {sources[0]} or {sources[1]}; name one folder")
        if sources:
            by_source.setdefault(sources[0], []).extend(labels)
        else:
            missing.append(name)
    if not by_source:
        raise InputError(f"no labelled transcript is in {', '.join(paths)}; the first would be {missing[0]}")
    labelled = set(map(os.path.realpath, by_source))
    errors = {
        file: f"{file}: no such transcript among those that the labels name"
        for file in files
        if os.path.realpath(file) not in labelled
    }
    if missing and folders:  # a user who names only files wants only those
        errors[missing[0]] = f"labelled transcripts not found: {len(missing):,}, the first being {missing[0]}"
    return by_source, [
        InputFile(name).skipped(FileStatus.UNREADABLE, error) for name, error in errors.items()
    ]


def _ends_with(path: Path, tail: Path) -> bool:
    return path.parts[-len(tail.parts) :] == tail.parts
