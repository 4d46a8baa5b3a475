"""Which files and turns a scan is about."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, Self

from turnsight.batch.pipeline import agent_names
from turnsight.batch.quotes import can_reread
from turnsight.errors import InputError
from turnsight.readers import identity_files, peek_session
from turnsight.repositories import Folder, fold_folders, is_checked_out, remote_name, repository_of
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
        return in_time and self._holds_session(score.agent, score.project, score.repository)

    def preview(self, modified: Mapping[str, float]) -> "Preview":
        """Looks at each file's time and first records, so that files that cannot count are not scored."""
        # The extra day allows for a transcript whose times are in another time zone.
        since = self.since.timestamp() - _DAY if self.since else 0
        excluded = {source for source, when in modified.items() if _TRUE_FILE_TIMES_FROM < when < since}
        if not (self.agents or self.projects):
            return Preview(excluded, [])
        peeked = (
            (source, peek_session(source)) for source in modified.keys() - excluded if can_reread(source)
        )
        sessions = {source: session for source, session in peeked if session}
        folders = {
            source: Folder(it.project, remote_name(it.repository_url)) for source, it in sessions.items()
        }
        known = [*folders.values(), *(Folder(path) for path in self.projects if is_checked_out(path))]
        repositories = fold_folders(known)
        for source, session in sessions.items():
            if not self._holds_session(session.agent, session.project, repositories[folders[source]]):
                excluded.add(source)
        return Preview(excluded, known)

    def _holds_session(self, agent: str, *names: str | None) -> bool:
        if self.agents and agent not in self.agents:
            return False
        return not self.projects or any(
            _is_project(wanted, name or "") for wanted in self.projects for name in names
        )


class Preview(NamedTuple):
    excluded: set[str]
    """The files that hold no turn of the selection."""
    folders: list[Folder]
    """Where the sessions ran, the excluded ones too: they help to tell which repository a folder is in."""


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
    """A path, such as `.`, becomes the absolute path of its repository. A name stays as it is."""
    is_path = os.path.isabs(text) or re.match(r"\.\.?($|[/\\])", text)  # noqa: PTH117
    if not is_path:
        return text
    folder = os.path.abspath(text)  # noqa: PTH100 - agents record links unresolved too
    return (is_checked_out(folder) and repository_of(folder)) or folder


def _is_project(wanted: str, project: str) -> bool:
    is_folder = os.path.isabs(wanted)  # noqa: PTH117
    wanted, project = (name.replace("\\", "/").casefold().rstrip("/") for name in (wanted, project))
    return f"{project}/".startswith(f"{wanted}/") if is_folder else wanted in project
