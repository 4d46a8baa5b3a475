"""Pairs each forecast with what followed it, and measures the forecasts overall and in parts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from math import isnan, nan
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from turnsight.batch.repeats import Turn
from turnsight.evaluation import metrics
from turnsight.evaluation.labels import GROUPS, Label, Place, match_labels
from turnsight.scoring.results import READS_AS_CORRECTION as READS_AS_CORRECTION
from turnsight.scoring.results import Score

MIN_GROUPS = 5
"""With fewer groups, resampling gives an interval that is much too narrow, so none is reported."""


class Truth(StrEnum):
    """What forecasts are judged against."""

    LABELS = "labels"
    READINGS = "readings"


@dataclass(frozen=True, slots=True)
class Case:
    """One turn's forecast, and what a label or a reading says about the reply that followed."""

    score: Score
    outcome: float
    """The chance that the reply was a correction: 0 or 1 by a label, in between by a reading."""
    kinds: Mapping[str, float]
    """The same for each kind that is known."""
    group: str
    """Cases of one group are not independent, so they are resampled together."""
    after_correction: bool
    """Whether the reply before this one, which asked for the turn, is known to be a correction."""

    @property
    def corrected(self) -> bool:
        return self.outcome >= READS_AS_CORRECTION


def labelled_cases(
    scores: Sequence[Score], labels: Iterable[Label], warn: Callable[[str], None]
) -> Iterator[Case]:
    """The turns of one transcript that have a label. `warn` names each label that is not used."""
    matched = match_labels(labels, [Place.of(score) for score in scores], warn)
    for index, label in sorted(matched.items()):
        before = matched.get(index - 1) if scores[index].turn > 1 else None
        # A correction that names no kind could be of any kind, so its kinds are unknown.
        known = GROUPS if label.kinds or not label.correction else ()
        kinds = {kind: float(label.correction and kind in label.kinds) for kind in known}
        after_correction = before is not None and before.correction
        yield Case(scores[index], float(label.correction), kinds, label.group, after_correction)


def read_cases(turns: Iterable[Turn]) -> Iterator[Case]:
    """The turns whose reply the bundle has read."""
    for turn in turns:
        if (reply := turn.score.reply) and reply.p_correction is not None:
            after_correction = (turn.request_reading or 0) >= READS_AS_CORRECTION
            yield Case(turn.score, reply.p_correction, reply.kinds or {}, turn.conversation, after_correction)


@dataclass(frozen=True)
class Ranking:
    """How well a score ranks corrections above other replies. A figure is NaN if it cannot be measured."""

    turns: int
    corrections: int
    base_rate: float
    auroc: float
    auroc_interval: tuple[float, float]
    auroc_within_project: float
    projects: int
    """How many projects had enough of both classes to count in `auroc_within_project`."""
    average_precision: float


@dataclass(frozen=True)
class Fit:
    """How close the probabilities came to the outcomes."""

    mean_forecast: float
    mean_outcome: float
    brier: float
    calibration_error: float


@dataclass(frozen=True)
class Figures(Fit, Ranking):
    """The ranking and calibration figures of one probability."""

    precision_top_10: float
    coverage_at_80_precision: float


@dataclass(frozen=True)
class Evaluation:
    """How well a bundle did on a set of turns. docs/evaluation.md describes each field."""

    model: str
    against: Truth
    groups: int
    overall: Figures
    not_interrupted: Figures
    agents: dict[str, Figures]
    kinds: dict[str, Figures]
    baselines: dict[str, Ranking]
    reading: Figures | None
    """The bundle's reading of the replies, where there are labels to judge it by."""
    calibration_warning: str | None = None

    @classmethod
    def of(cls, cases: Sequence[Case], model: str, against: Truth) -> Self:
        agents = sorted({case.score.agent for case in cases})
        kinds = dict.fromkeys(kind for case in cases for kind in case.score.kinds)
        by_kind = {kind: _kind(cases, kind) for kind in kinds}
        outcomes = [case.outcome for case in cases]
        return cls(
            model=model,
            against=against,
            groups=len({case.group for case in cases}),
            overall=forecast_figures(cases),
            not_interrupted=forecast_figures([case for case in cases if not case.score.interrupted]),
            agents={
                name: forecast_figures([case for case in cases if case.score.agent == name])
                for name in agents
            },
            kinds={kind: figures for kind, figures in by_kind.items() if figures.corrections},
            baselines={
                "turn_length": _ranking(cases, outcomes, [case.score.events for case in cases]),
                "previous_correction": _ranking(cases, outcomes, [case.after_correction for case in cases]),
            },
            reading=_reading(cases) if against is Truth.LABELS else None,
        )

    def to_json(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in asdict(self).items()}


def fit(outcomes: Sequence[float], probabilities: Sequence[float]) -> Fit:
    return Fit(
        mean_forecast=_mean(probabilities),
        mean_outcome=_mean(outcomes),
        brier=metrics.brier(outcomes, probabilities),
        calibration_error=metrics.calibration_error(outcomes, probabilities),
    )


def forecast_figures(cases: Sequence[Case]) -> Figures:
    return _figures(cases, [case.outcome for case in cases], [case.score.p_correction for case in cases])


def _kind(cases: Sequence[Case], kind: str) -> Figures:
    known = [case for case in cases if kind in case.kinds]
    return _figures(known, [case.kinds[kind] for case in known], [case.score.kinds[kind] for case in known])


def _reading(cases: Sequence[Case]) -> Figures | None:
    read, readings = [], []
    for case in cases:
        if (reply := case.score.reply) and reply.p_correction is not None:
            read.append(case)
            readings.append(reply.p_correction)
    return _figures(read, [case.outcome for case in read], readings) if read else None


def _figures(cases: Sequence[Case], outcomes: Sequence[float], probabilities: Sequence[float]) -> Figures:
    precision_of_top = {band["top"]: band["precision"] for band in metrics.bands(outcomes, probabilities)}
    return Figures(
        **vars(_ranking(cases, outcomes, probabilities)),
        **vars(fit(outcomes, probabilities)),
        precision_top_10=precision_of_top.get(0.1, nan),
        coverage_at_80_precision=metrics.coverage_at_precision(_corrected(outcomes), probabilities, 0.8),
    )


def _ranking(cases: Sequence[Case], outcomes: Sequence[float], values: Sequence[float]) -> Ranking:
    corrected = _corrected(outcomes)
    groups = [case.group for case in cases]
    enough = len(set(groups)) >= MIN_GROUPS
    within = metrics.project_aurocs(corrected, values, [_project(case) for case in cases])
    return Ranking(
        turns=len(cases),
        corrections=sum(corrected),
        base_rate=_mean(outcomes),
        auroc=metrics.auroc(corrected, values),
        auroc_interval=metrics.auroc_interval(corrected, values, groups) if enough else (nan, nan),
        auroc_within_project=_mean(within),
        projects=len(within),
        average_precision=metrics.average_precision(corrected, values),
    )


def _corrected(outcomes: Sequence[float]) -> list[bool]:
    return [outcome >= READS_AS_CORRECTION for outcome in outcomes]


def _project(case: Case) -> str:
    return case.score.project or str(PurePath(case.score.source or "").parent)


def _mean(values: Sequence[float]) -> float:
    return float(np.mean(values)) if len(values) else nan


def plain(value: Any) -> Any:
    """JSON has no NaN, so a figure that could not be measured becomes null."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, tuple):
        return None if any(map(isnan, value)) else list(value)
    return None if isinstance(value, float) and isnan(value) else value
