"""Which files and turns a scan is about."""

import os
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from turnsight.readers import identity_files, peek_session
from turnsight.scoring.results import Score

_DAY = 86_400
_TRUE_FILE_TIMES_FROM = datetime(2020, 1, 1).timestamp()  # archives and images may zero theirs


@dataclass(frozen=True, slots=True)
class Selection:
    agents: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    """Each is a part of a project's name or, if it is absolute, a folder that holds projects."""
    since: datetime | None = None
    until: datetime | None = None
    """The first moment that is left out."""

    def holds(self, score: Score, when: datetime) -> bool:
        in_time = not (self.since and when < self.since) and not (self.until and when >= self.until)
        return in_time and self._holds_session(score.agent, score.project)

    def may_hold(self, source: str, modified: float) -> bool:
        """False only where none of the file's turns can be selected, so that it need not be scored."""
        if self.since and _TRUE_FILE_TIMES_FROM < modified < self.since.timestamp() - _DAY:  # a zone's slack
            return False
        if not (self.agents or self.projects) or not can_reread(source):
            return True
        session = peek_session(source)
        return not session or self._holds_session(session.agent, session.project)

    def _holds_session(self, agent: str, project: str | None) -> bool:
        if self.agents and agent not in self.agents:
            return False
        return not self.projects or any(_is_project(wanted, project or "") for wanted in self.projects)


def parse_moment(text: str, *, end_of_day: bool = False) -> datetime:
    """An ISO date or time, or days or weeks ago such as `30d`. Raises `ValueError` for anything else."""
    try:
        if ago := re.fullmatch("([0-9]{1,4})([dw])", text):
            day = date.today() - timedelta(int(ago[1]) * (7 if ago[2] == "w" else 1))
        elif len(text) <= len("2026-09-14"):
            day = date.fromisoformat(text)
        else:
            return datetime.fromisoformat(text).astimezone()
        return datetime.combine(day + timedelta(end_of_day), time()).astimezone()
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text!r} is not a date such as 2026-09-14, 2026-09-14T18:00, 30d or 4w") from None


def parse_project(text: str) -> str:
    """`.` and other paths from here become absolute; a name stays as it is."""
    is_path = os.path.isabs(text) or re.match(r"\.\.?($|[/\\])", text)  # noqa: PTH117
    return os.path.abspath(text) if is_path else text  # noqa: PTH100 - agents record links unresolved too


def modified_at(source: str) -> float:
    try:
        return max(file.stat().st_mtime for file in identity_files(source))
    except (OSError, ValueError):  # standard input, or reading it will say what is wrong
        return datetime.now().timestamp()


def can_reread(source: str) -> bool:
    """A pipe gives its content only once."""
    return source != "-" and (os.path.isfile(source) or os.path.isdir(source))  # noqa: PTH112, PTH113


def _is_project(wanted: str, project: str) -> bool:
    is_folder = os.path.isabs(wanted)  # noqa: PTH117
    wanted, project = (name.replace("\\", "/").casefold().rstrip("/") for name in (wanted, project))
    return f"{project}/".startswith(f"{wanted}/") if is_folder else wanted in project
