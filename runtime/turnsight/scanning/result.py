"""What a scan found: the turns, how often they were corrected, and which ones to read."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from turnsight.batch.repeats import Turn
from turnsight.evaluation.figures import Case, Figures, forecast_figures, plain, read_cases
from turnsight.evaluation.metrics import CALIBRATION_BINS
from turnsight.evaluation.rates import Comparison, Rate, RateEstimator
from turnsight.scanning.selection import Selection
from turnsight.scoring.model import Model, StrPath
from turnsight.scoring.results import FileResult, FileStatus

JSON_VERSION = 1
"""Raise this when a field is removed or changes its meaning."""
LATEST = 50
"""Every conversation ends with an unanswered turn, so only this many of the newest are ranked."""


@dataclass(frozen=True, slots=True)
class DatedTurn(Turn):
    when: datetime
    """In the local time zone. If the transcript has no times, this is when its file was last changed."""

    @property
    def likeliest_kind(self) -> str | None:
        """According to the reply if it was read, and otherwise to the forecast."""
        kinds = (self.score.reply and self.score.reply.kinds) or self.score.kinds
        return max(kinds, key=kinds.__getitem__, default=None)

    def to_json(self) -> dict[str, Any]:
        return {"type": "turn", **self.score.to_json(), "conversation": self.conversation}


_REPLIES_FOR_A_BIN = 30

_GROUPINGS: dict[str, Callable[[DatedTurn], str | None]] = {
    "week": lambda item: (item.when.date() - timedelta(item.when.weekday())).isoformat(),
    "project": lambda item: item.score.repository,
    "agent": lambda item: item.score.agent,
    "agent_model": lambda item: item.score.agent_model,
}


class Bin(NamedTuple):
    """Turns with similar forecasts, and how often they were corrected."""

    forecast: float
    observed: Rate


@dataclass(frozen=True)
class Corrections:
    """The statistics that come from the readings of the replies."""

    overall: Rate
    kinds: dict[str, Rate]
    """The most common kind comes first."""
    by: dict[str, dict[str | None, Rate]]
    """The rate in each grouping. Weeks are in order of their Mondays, and other groups in order of size."""
    comparison: Comparison | None
    forecast: Figures
    calibration: list[Bin]

    @classmethod
    def of(
        cls,
        read: Sequence[DatedTurn],
        compare: datetime | None,
        person_error: float,
        labels: Mapping[str, bool],
    ) -> Self:
        """`labels` says whether a reply was a correction, by the turn's id."""
        cases = list(read_cases(read))
        rates = RateEstimator.of(cases, person_error, labels)
        kinds = {kind: rates.kind_rate(cases, kind) for kind in cases[0].kinds}
        by = {name: _rates_by(map(key, read), cases, rates) for name, key in _GROUPINGS.items()}
        by["week"] = dict(sorted(by["week"].items()))
        return cls(
            overall=rates.rate(cases),
            kinds=dict(sorted(kinds.items(), key=lambda pair: -pair[1].rate)),
            by=by,
            comparison=rates.compare(cases, [item.when >= compare for item in read]) if compare else None,
            forecast=forecast_figures(cases),
            calibration=_bins(cases, rates),
        )

    def to_json(self) -> dict[str, Any]:
        groupings = {"kind": self.kinds} | self.by
        return asdict(self.overall) | {
            f"by_{grouping}": [{"name": name, **asdict(rate)} for name, rate in rates.items()]
            for grouping, rates in groupings.items()
        }


@dataclass(frozen=True)
class ScanResult:
    model: Model
    selection: Selection
    compare: datetime | None
    files: tuple[FileResult, ...] = field(repr=False)
    turns: tuple[DatedTurn, ...] = field(repr=False)
    """The selected turns, each once, newest first."""
    repeated: int
    """How many scored turns were copies of others."""
    filtered_out: int
    corrections: Corrections | None = field(repr=False)
    """None if no reply was read."""
    unanswered: tuple[DatedTurn, ...] = field(repr=False)
    """The latest turns without a reply whose forecast is above the base rate, the highest first."""
    corrected: tuple[DatedTurn, ...] = field(repr=False)
    """The turns whose reply reads as a correction, the clearest first."""
    label_warnings: tuple[str, ...] = ()
    """Each label that was not used, and any reason to doubt the correction of the rates."""

    @property
    def file_counts(self) -> Counter[FileStatus]:
        return Counter(file.status for file in self.files)

    @property
    def scored(self) -> int:
        return len(self.turns) + self.repeated + self.filtered_out

    def to_json(self, top: int = 3) -> dict[str, Any]:
        """The summary and the turns, which `--format jsonl` prints. `top` limits the summary's lists."""
        return {"summary": self._summary(top), "turns": [turn.to_json() for turn in self.turns]}

    def write_html(self, path: StrPath, *, top: int = 3, text: bool = True) -> None:
        """Writes the page of `--html`. With `text`, it quotes the turns that are most likely to be opened."""
        from turnsight.scanning.page import write_page

        write_page(Path(path), self, top, text=text)

    def _summary(self, top: int) -> dict[str, Any]:
        corrections, counts, compare = self.corrections, self.file_counts, None
        if self.compare and corrections and corrections.comparison:
            compare = {"date": self.compare.isoformat(), **plain(asdict(corrections.comparison))}
        return {
            "type": "summary",
            "version": JSON_VERSION,
            "model": self.model.name,
            "fingerprint": self.model.fingerprint,
            "precision": self.model.precision,
            "base_rate": self.model.base_rate,
            "calibration_warning": self.model.calibration_warning,
            "files": {"found": len(self.files), **{status.value: counts[status] for status in FileStatus}},
            "turns": {
                "scored": self.scored,
                "counted": len(self.turns),
                "repeated": self.repeated,
                "filtered_out": self.filtered_out,
            },
            "corrections": corrections and plain(corrections.to_json()),
            "compare": compare,
            "forecast": corrections and plain(asdict(corrections.forecast)),
            "unanswered": [turn.score.id for turn in self.unanswered[:top]],
            "clearest_corrections": [turn.score.id for turn in self.corrected[:top]],
        }


def _rates_by(
    names: Iterable[str | None], cases: Sequence[Case], rates: RateEstimator
) -> dict[str | None, Rate]:
    groups: dict[str | None, list[Case]] = {}
    for name, case in zip(names, cases, strict=True):
        groups.setdefault(name, []).append(case)
    return {name: rates.rate(its) for name, its in sorted(groups.items(), key=lambda pair: -len(pair[1]))}


def _bins(cases: Sequence[Case], rates: RateEstimator) -> list[Bin]:
    ordered = sorted(cases, key=lambda case: case.score.p_correction)
    count = max(1, min(CALIBRATION_BINS, len(cases) // _REPLIES_FOR_A_BIN))
    parts = (ordered[len(cases) * step // count : len(cases) * (step + 1) // count] for step in range(count))
    return [
        Bin(float(np.mean([case.score.p_correction for case in part])), rates.rate(part)) for part in parts
    ]
