"""Which files and turns a scan is about."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Self

from turnsight.batch.pipeline import agent_names
from turnsight.batch.quotes import can_reread
from turnsight.errors import InputError
from turnsight.readers import identity_files, peek_session
from turnsight.scoring.results import Score

_DAY = 86_400
_TRUE_FILE_TIMES_FROM = datetime(2020, 1, 1).timestamp()  # archives and container images may set older times


class SelectionError(InputError):
    """A filter has a value that it cannot take."""


@dataclass(frozen=True, slots=True)
class Selection:
    agents: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    """Each is a part of a project's name or, if it is absolute, a folder that holds projects."""
    since: datetime | None = None
    until: datetime | None = None
    """The first moment that is left out."""

    @classmethod
    def parse(
        cls,
        agents: str | Iterable[str],
        projects: str | Iterable[str],
        since: str | date | None,
        until: str | date | None,
    ) -> Self:
        start, end = parse_moment(since, "--since"), parse_moment(until, "--until", end_of_day=True)
        if start and end and start >= end:
            raise SelectionError("--until: it is before --since")
        names = [projects] if isinstance(projects, str) else projects
        return cls(agent_names(agents), tuple(map(_parse_project, names)), start, end)

    def holds(self, score: Score, when: datetime) -> bool:
        in_time = not (self.since and when < self.since) and not (self.until and when >= self.until)
        return in_time and self._holds_session(score.agent, score.project)

    def may_hold(self, source: str, modified: float) -> bool:
        """False only where none of the file's turns can be selected, so that it need not be scored."""
        # The extra day allows for a transcript whose times are in another time zone.
        if self.since and _TRUE_FILE_TIMES_FROM < modified < self.since.timestamp() - _DAY:
            return False
        if not (self.agents or self.projects) or not can_reread(source):
            return True
        session = peek_session(source)
        return not session or self._holds_session(session.agent, session.project)

    def _holds_session(self, agent: str, project: str | None) -> bool:
        if self.agents and agent not in self.agents:
            return False
        return not self.projects or any(_is_project(wanted, project or "") for wanted in self.projects)


def parse_moment(value: str | date | None, option: str, *, end_of_day: bool = False) -> datetime | None:
    """Takes a date or a time, as an object or in ISO form, or a number of days or weeks ago such as `30d`."""
    if value is None:
        return None
    text = value if isinstance(value, str) else value.isoformat()
    try:
        if ago := re.fullmatch("([0-9]{1,4})([dw])", text):
            day = date.today() - timedelta(int(ago[1]) * (7 if ago[2] == "w" else 1))
        elif len(text) <= len("2026-09-14"):
            day = date.fromisoformat(text)
        else:
            return datetime.fromisoformat(text).astimezone()
        return datetime.combine(day + timedelta(end_of_day), time()).astimezone()
    except (ValueError, OverflowError, OSError):
        examples = "2026-09-14, 2026-09-14T18:00, 30d or 4w"
        raise SelectionError(f"{option}: {text!r} is not a date such as {examples}") from None


def modified_at(source: str) -> float:
    try:
        return max(file.stat().st_mtime for file in identity_files(source))
    except (OSError, ValueError):  # standard input, or reading it will say what is wrong
        return datetime.now().timestamp()


def _parse_project(text: str) -> str:
    """`.` and other paths from here become absolute; a name stays as it is."""
    is_path = os.path.isabs(text) or re.match(r"\.\.?($|[/\\])", text)  # noqa: PTH117
    return os.path.abspath(text) if is_path else text  # noqa: PTH100 - agents record links unresolved too


def _is_project(wanted: str, project: str) -> bool:
    is_folder = os.path.isabs(wanted)  # noqa: PTH117
    wanted, project = (name.replace("\\", "/").casefold().rstrip("/") for name in (wanted, project))
    return f"{project}/".startswith(f"{wanted}/") if is_folder else wanted in project
