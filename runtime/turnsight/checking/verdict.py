"""All that one run of the gate found. Every report is made from this, so it holds nothing unmasked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple, Self

from turnsight.checking.policy import Finding, Policy, Status
from turnsight.masking import mask
from turnsight.scoring.results import FileResult, Score, Text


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
class Verdict:
    policy: Policy
    findings: tuple[Finding, ...]
    notes: tuple[Note, ...]
    other_files: int
    """How many files in the folders were no transcripts."""

    @classmethod
    def of(cls, policy: Policy, results: Iterable[FileResult]) -> Self:
        findings: list[Finding] = []
        notes: list[Note] = []
        other_files = 0
        for result in results:
            findings += (policy.judge(_masked(score)) for score in result.scores)
            notes += (_note(Level.WARNING, result, warning) for warning in result.warnings)
            if result.error:
                notes.append(_note(Level.ERROR, result, result.error))
            elif not result.is_transcript:
                other_files += 1
            elif not result.scores:
                notes.append(_note(Level.SKIPPED, result, "no person's request that the agent acted on"))
        if not findings and not any(note.level is Level.ERROR for note in notes):
            cause = "no transcript has a boundary to judge" if notes else "found no transcript to check"
            notes.append(Note(Level.ERROR, None, cause))
        findings.sort(key=_most_pressing_first)
        notes.sort(key=lambda note: (list(Level).index(note.level), str(note)))
        return cls(policy, tuple(findings), tuple(notes), other_files)

    @property
    def outcome(self) -> Outcome:
        """A breach comes first, or a job that tolerates missing transcripts would let one through."""
        if self.count(Status.BREACH):
            return Outcome.BREACH
        return Outcome.INCOMPLETE if self.count(Level.ERROR) else Outcome.NO_BREACH

    def count(self, what: Status | Level) -> int:
        if isinstance(what, Level):
            return sum(note.level is what for note in self.notes)
        return sum(finding.status is what for finding in self.findings)


def _note(level: Level, result: FileResult, message: str) -> Note:
    return Note(level, mask(result.source) or None, mask(message.removeprefix(f"{result.source}: ")))


def _masked(score: Score) -> Score:
    def hide(words: str | None) -> str | None:
        return words and mask(words)

    text = score.text
    return replace(
        score,
        source=hide(score.source),
        session_id=hide(score.session_id),
        agent=mask(score.agent),
        project=hide(score.project),
        agent_model=hide(score.agent_model),
        text=text and Text(mask(text.request), hide(text.answer), hide(text.reply)),
    )


def _most_pressing_first(finding: Finding) -> tuple[object, ...]:
    score = finding.score
    return list(Status).index(finding.status), -score.p_correction, score.source, score.id
