"""How often I correct my agent, which turns to read, and whether the forecast works for me."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self

import numpy as np

from turnsight.batch.repeats import reading
from turnsight.evaluation.figures import READS_AS_CORRECTION, Case, Figures, forecast_figures, read_cases
from turnsight.evaluation.metrics import CALIBRATION_BINS
from turnsight.evaluation.rates import Comparison, Rate
from turnsight.scanning.gathering import DatedTurn, History
from turnsight.scanning.selection import Selection
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score

LATEST = 50
"""Every conversation ends unanswered, so only this many of the newest such turns are ranked."""
_REPLIES_FOR_A_BIN = 30

_GROUPINGS: dict[str, Callable[[DatedTurn], str | None]] = {
    "week": lambda item: (item.when.date() - timedelta(item.when.weekday())).isoformat(),
    "project": lambda item: item.turn.score.project,
    "agent": lambda item: item.turn.score.agent,
    "agent_model": lambda item: item.turn.score.agent_model,
}


class Bin(NamedTuple):
    """Turns with like forecasts, and how often they were corrected."""

    forecast: float
    observed: Rate


@dataclass(frozen=True)
class Corrections:
    """All that is drawn from the readings of the replies."""

    overall: Rate
    kinds: dict[str, Rate]
    """The commonest first."""
    by: dict[str, dict[str | None, Rate]]
    """Weeks, named by their Monday, are in order; otherwise those with the most replies come first."""
    comparison: Comparison | None
    forecast: Figures
    calibration: list[Bin]

    @classmethod
    def of(cls, read: Sequence[DatedTurn], compare: datetime | None) -> Self:
        cases = list(read_cases(item.turn for item in read))
        readings, conversations = [case.outcome for case in cases], [case.group for case in cases]
        kinds = {
            kind: Rate.of([case.kinds[kind] for case in cases], conversations) for kind in cases[0].kinds
        }
        by = {name: _rates_by(map(key, read), cases) for name, key in _GROUPINGS.items()}
        by["week"] = dict(sorted(by["week"].items()))
        comparison = None
        if compare:
            comparison = Comparison.of(readings, conversations, [item.when >= compare for item in read])
        return cls(
            overall=_rate(cases),
            kinds=dict(sorted(kinds.items(), key=lambda pair: -pair[1].rate)),
            by=by,
            comparison=comparison,
            forecast=forecast_figures(cases),
            calibration=_bins(cases),
        )


@dataclass(frozen=True)
class Answers:
    model: Model
    history: History
    selection: Selection
    compare: datetime | None
    corrections: Corrections | None
    """None where no reply was read."""
    unanswered: list[DatedTurn]
    """Of the latest, those whose forecast is above the base rate, the highest first."""
    corrected: list[DatedTurn]
    """Those whose reply reads as a correction, the clearest first."""

    @classmethod
    def of(cls, model: Model, history: History, selection: Selection, compare: datetime | None) -> Self:
        read = [item for item in history.turns if reading(item.turn.score) is not None]
        latest = [item for item in history.turns if _awaits_reply(item.turn.score)][:LATEST]
        unanswered = (item for item in latest if item.turn.score.p_correction > (model.base_rate or 0))
        corrected = (item for item in read if _reading(item) >= READS_AS_CORRECTION)
        return cls(
            model=model,
            history=history,
            selection=selection,
            compare=compare,
            corrections=Corrections.of(read, compare) if read else None,
            unanswered=sorted(unanswered, key=lambda item: -item.turn.score.p_correction),
            corrected=sorted(corrected, key=lambda item: -_reading(item)),
        )


def _awaits_reply(score: Score) -> bool:
    """Whoever stopped a turn has looked at it already, and stopping it is what raised its forecast."""
    return score.reply is None and not score.interrupted


def _reading(item: DatedTurn) -> float:
    return reading(item.turn.score) or 0


def _rate(cases: Sequence[Case]) -> Rate:
    return Rate.of([case.outcome for case in cases], [case.group for case in cases])


def _rates_by(names: Iterable[str | None], cases: Sequence[Case]) -> dict[str | None, Rate]:
    groups: dict[str | None, list[Case]] = {}
    for name, case in zip(names, cases, strict=True):
        groups.setdefault(name, []).append(case)
    return {name: _rate(its) for name, its in sorted(groups.items(), key=lambda pair: -len(pair[1]))}


def _bins(cases: Sequence[Case]) -> list[Bin]:
    ordered = sorted(cases, key=lambda case: case.score.p_correction)
    count = max(1, min(CALIBRATION_BINS, len(cases) // _REPLIES_FOR_A_BIN))
    parts = (ordered[len(cases) * step // count : len(cases) * (step + 1) // count] for step in range(count))
    return [Bin(float(np.mean([case.score.p_correction for case in part])), _rate(part)) for part in parts]
