"""Where the page's charts put their marks, in percent from the left and from the top."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from math import ceil, isnan
from typing import NamedTuple

from turnsight.evaluation.rates import Rate
from turnsight.scanning.result import Bin

_WEEKS = 104
_WEEK_LABELS = 7
_LARGEST_GROUPS = 6


class Scale(NamedTuple):
    """From 0 to a round share."""

    step: float
    steps: int

    def right(self, share: float) -> str:
        return _percent(min(share / self.step / self.steps, 1))

    def up(self, share: float) -> str:
        return _percent(max(1 - share / self.step / self.steps, 0))

    @property
    def ticks(self) -> list[float]:
        return [self.step * count for count in range(self.steps + 1)]


class Week(NamedTuple):
    monday: date
    rate: Rate
    x: str
    previous: "Week | None"
    """The week before, if it has replies: no line crosses a gap."""


class Trend(NamedTuple):
    weeks: list[Week]
    scale: Scale
    labels: list[tuple[str, date]]
    divide: str | None
    """Where the date of `--compare` falls."""


def has_interval(rate: Rate) -> bool:
    return not isnan(rate.interval[0])


def scale_for(rates: Iterable[Rate], *others: float) -> Scale:
    shares = [*others, *(rate.interval[1] if has_interval(rate) else rate.rate for rate in rates)]
    highest = max(shares, default=0)
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2) if highest <= 5 * step)
    return Scale(step, max(1, ceil(highest / step)))


def shared_scale(*groupings: Mapping[str | None, Rate]) -> Scale:
    """Fitted to the largest groups. A stray small one stops at the edge, beside its figure."""
    return scale_for(rate for rates in groupings for rate in list(rates.values())[:_LARGEST_GROUPS])


def calibration_scale(bins: Sequence[Bin]) -> Scale:
    return scale_for((part.observed for part in bins), *(part.forecast for part in bins))


def trend(by_week: Mapping[str, Rate], compare: datetime | None) -> Trend:
    """The latest two years."""
    rates = {date.fromisoformat(monday).toordinal(): rate for monday, rate in by_week.items()}
    last = max(rates)
    mondays = sorted(monday for monday in rates if last - monday < 7 * _WEEKS)
    first, days = mondays[0], last + 7 - mondays[0]

    def middle(monday: int) -> str:
        return _percent((monday + 3.5 - first) / days)

    weeks: dict[int, Week] = {}
    for monday in mondays:
        weeks[monday] = Week(date.fromordinal(monday), rates[monday], middle(monday), weeks.get(monday - 7))
    labelled = range(first, last + 1, 7 * ceil(days / 7 / _WEEK_LABELS))
    divide = (compare.toordinal() - first) / days if compare else 0
    return Trend(
        weeks=list(weeks.values()),
        scale=scale_for(week.rate for week in weeks.values()),
        labels=[(middle(monday), date.fromordinal(monday)) for monday in labelled],
        divide=_percent(divide) if 0 < divide < 1 else None,
    )


def _percent(share: float) -> str:
    return f"{share:.2%}"
