"""What a scan found: the turns, how often they were corrected, and which ones to read."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from turnsight.evaluation.figures import Case, Figures, forecast_figures, plain, read_cases
from turnsight.evaluation.metrics import CALIBRATION_BINS
from turnsight.evaluation.rates import Comparison, Rate, RateEstimator
from turnsight.scanning.matching import MatchedComparison, matched_comparisons, monday_of
from turnsight.scanning.selection import Selection
from turnsight.scanning.turns import DatedTurn as DatedTurn
from turnsight.scanning.turns import Interjected, Run, is_correction, reason_to_look
from turnsight.scoring.model import Model, StrPath
from turnsight.scoring.results import FileResult, FileStatus

if TYPE_CHECKING:
    from turnsight.scanning.rules import FoundRules

JSON_VERSION = 1
"""Raise this when a field is removed or changes its meaning."""
RECENT = timedelta(weeks=4)
_REPLIES_FOR_A_BIN = 30

_GROUPINGS: dict[str, Callable[[DatedTurn], str | None]] = {
    "week": lambda item: monday_of(item).isoformat(),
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
    without_commands: Rate
    """The rate among the replies that are more than a slash command."""
    recent_since: date
    trend: Comparison
    """The replies before `recent_since` against those from that day on."""
    matched: list[MatchedComparison]
    readings: list[float] = field(repr=False)
    """For each turn with a reading, the newest first: that reading, corrected by any labels."""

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
        since, readings = _start_of_recent(read), rates.readings(cases)
        return cls(
            overall=rates.rate(cases),
            kinds=dict(sorted(kinds.items(), key=lambda pair: -pair[1].rate)),
            by=by,
            comparison=rates.compare(cases, [item.when >= compare for item in read]) if compare else None,
            forecast=forecast_figures(cases),
            calibration=_bins(cases, rates),
            without_commands=rates.rate(
                [it for it in cases if it.score.reply and not it.score.reply.command]
            ),
            recent_since=since,
            trend=rates.compare(cases, [item.when.date() >= since for item in read]),
            matched=matched_comparisons(read, readings),
            readings=readings,
        )

    def to_json(self) -> dict[str, Any]:
        groupings = {"kind": self.kinds} | self.by
        by = {
            f"by_{grouping}": [{"name": name, **asdict(rate)} for name, rate in rates.items()]
            for grouping, rates in groupings.items()
        }
        return asdict(self.overall) | by | {"without_commands": asdict(self.without_commands)}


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
    """The latest turns without a reply that are worth a second look. Routine turns are left out."""
    corrected: tuple[DatedTurn, ...] = field(repr=False)
    """The turns whose reply reads as a correction, the clearest first."""
    label_warnings: tuple[str, ...] = ()
    """Each label that was not used, and any reason to doubt the correction of the rates."""
    runs: tuple[Run, ...] = field(default=(), repr=False)
    """The runs of consecutive corrections, the longest first and then the newest."""
    interjections: tuple[Interjected, ...] = field(default=(), repr=False)
    """What was typed while the agent worked, the clearest correction first. No rate includes these."""
    rules: "FoundRules | None" = field(default=None, repr=False)
    """None if they were not asked for, or if the bundle cannot find them."""
    rules_stopped: bool = False
    """True if Ctrl-C ended the search for rules."""

    @property
    def file_counts(self) -> Counter[FileStatus]:
        return Counter(file.status for file in self.files)

    @property
    def scored(self) -> int:
        return len(self.turns) + self.repeated + self.filtered_out

    def to_json(self, top: int = 3) -> dict[str, Any]:
        """The summary and the turns, which `--format jsonl` prints. `top` limits the summary's lists."""
        return {"summary": self._summary(top), "turns": [turn.to_json() for turn in self.turns]}

    def write_html(self, path: StrPath, *, text: bool = True) -> None:
        """Writes the page of `--html`. With `text`, it holds the words of every turn."""
        from turnsight.scanning.page import write_page

        write_page(Path(path), self, text=text)

    def _summary(self, top: int) -> dict[str, Any]:
        corrections, counts, compare = self.corrections, self.file_counts, None
        if self.compare and corrections and corrections.comparison:
            compare = {"date": self.compare.isoformat(), **plain(asdict(corrections.comparison))}
        trend = corrections and {"date": str(corrections.recent_since), **plain(asdict(corrections.trend))}
        matched = corrections.matched if corrections else []
        interjected = [said for said in self.interjections if is_correction(said.p_correction)]
        return {
            "type": "summary",
            "version": JSON_VERSION,
            "model": self.model.name,
            "fingerprint": self.model.fingerprint,
            "precision": self.model.precision,
            "base_rate": self.model.base_rate,
            "calibrated_on": self.model.calibrated_on,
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
            "reasons": {
                turn.score.id: reason_to_look(turn, self.corrected) for turn in self.unanswered[:top]
            },
            "rules": self.rules and [rule.to_json() for rule in self.rules.rules[:top]],
            "trend": trend,
            "matched": [plain(asdict(pair) | {"differs_in": list(pair.differs_in)}) for pair in matched],
            "runs": [run.to_json() for run in self.runs[:top]],
            "interjections": {
                "count": len(self.interjections),
                "corrections": len(interjected),
                "clearest": [
                    {"id": said.turn.score.id, "line": said.line, "p_correction": said.p_correction}
                    for said in interjected[:top]
                ],
            },
        }


def _start_of_recent(read: Sequence[DatedTurn]) -> date:
    """The last four weeks of the history, or its second half if it is shorter than eight."""
    first, last = min(item.when for item in read).date(), max(item.when for item in read).date()
    days = (last - first).days + 1
    return last + timedelta(1) - min(RECENT, timedelta((days + 1) // 2))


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
