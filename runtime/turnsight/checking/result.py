"""What `check` found. Every report is made from a `CheckResult`, which is masked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from turnsight.checking.commits import CommitFinding
from turnsight.checking.policy import Finding, Policy, Status, most_urgent_first
from turnsight.checking.settings import SettingsError
from turnsight.masking import mask
from turnsight.readers import WarningCode, describe_skipped
from turnsight.scoring.results import FileResult, FileStatus

_CUT_SHORT = {WarningCode.BREAKS_OFF, WarningCode.UNFINISHED_LINE}


class Outcome(StrEnum):
    BREACH = "breach"
    INCOMPLETE = "incomplete"
    NO_BREACH = "no_breach"


class Level(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    SKIPPED = "skipped"


class Note(NamedTuple):
    """Something that was not judged: a file, a part of one, or the whole run if `source` is None."""

    level: Level
    source: str | None
    message: str

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" if self.source else self.message


@dataclass(frozen=True, slots=True)
class CheckResult:
    policy: Policy
    findings: tuple[Finding, ...]
    """One for each conversation, the most urgent first."""
    notes: tuple[Note, ...]
    other_files: int
    """How many files in the folders were not transcripts."""
    commits: tuple[CommitFinding, ...] = ()
    """One for each commit in the range of `entire`, the most urgent first, and then the oldest."""

    @classmethod
    def of(
        cls,
        policy: Policy,
        files: Iterable[FileResult],
        findings: Iterable[Finding],
        commits: Iterable[CommitFinding],
    ) -> Self:
        notes: list[Note] = []
        other_files = 0
        for file in files:
            notes += (Note(level, mask(file.source), mask(message)) for level, message in _problems(file))
            other_files += file.status is FileStatus.NOT_A_TRANSCRIPT
        findings = sorted(findings, key=most_urgent_first)
        commits = sorted(commits, key=lambda commit: [*Status, None].index(commit.status))
        if not findings and not any(note.level is Level.ERROR for note in notes):
            cause = "no transcript has a boundary to judge" if notes else "found no transcript to check"
            notes.append(Note(Level.ERROR, None, cause))
        notes.sort(key=lambda note: (list(Level).index(note.level), str(note)))
        return cls(policy, tuple(findings), tuple(notes), other_files, tuple(commits))

    @property
    def outcome(self) -> Outcome:
        """A breach outranks an incomplete check, because some jobs tolerate missing transcripts."""
        if self.count(Status.BREACH) or any(commit.status is Status.BREACH for commit in self.commits):
            return Outcome.BREACH
        return Outcome.INCOMPLETE if self.count(Level.ERROR) else Outcome.NO_BREACH

    def count(self, what: Status | Level) -> int:
        if isinstance(what, Level):
            return sum(note.level is what for note in self.notes)
        return sum(finding.status is what for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        """The document of `--format json`."""
        turns = (*self.findings, *(turn for commit in self.commits for turn in commit.turns))
        used = {turn.score.id for turn in turns if turn.waiver}
        counts = {str(status): self.count(status) for status in Status}
        return self.policy.to_json() | {
            "outcome": self.outcome,
            "counts": {"judged": len(self.findings), **counts, "other_files": self.other_files},
            "findings": [finding.to_json() for finding in self.findings],
            "commits": [commit.to_json() for commit in self.commits],
            "notes": [note._asdict() for note in self.notes],
            "unused_waivers": sorted(self.policy.settings.waivers.keys() - used),
        }

    def rows(self) -> list[dict[str, Any]]:
        """The rows of `--format jsonl`. Each repeats the policy, so that rows of many runs can be joined."""
        return [finding.to_json() | self.policy.to_json() for finding in self.findings]

    def report(self, format: str = "table") -> str:
        """The text of a report: "table", "markdown", "github", "junit", "json" or "jsonl"."""
        from turnsight.checking.reports import ReportFormat, render

        if format not in list(ReportFormat):
            raise SettingsError(f"the format must be one of {', '.join(ReportFormat)}, not {format!r}")
        return render(self, ReportFormat(format))


def _problems(file: FileResult) -> Iterator[tuple[Level, str]]:
    """A gate is stricter than the other commands: a file is an error if its final turn may be lost."""
    skipped = describe_skipped(file.coded_warnings)
    if file.error:
        yield Level.ERROR, file.error.removeprefix(f"{file.source}: ")
    elif skipped and not file.scores:  # the turns may be in the skipped records, as after a change of format
        yield Level.ERROR, skipped
    elif any(warning.code in _CUT_SHORT for warning in file.coded_warnings):
        yield Level.ERROR, "it breaks off, so the end of its run is unknown"
    elif skipped:
        yield Level.WARNING, skipped
    elif file.status in (FileStatus.NO_TURN, FileStatus.SUBAGENT):
        yield Level.SKIPPED, "no person's request that the agent acted on"
