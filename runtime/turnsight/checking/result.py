"""The rules of `check`, and what it found. Every report is made from a `CheckResult`, which is masked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from math import isclose
from typing import Any, NamedTuple, Self

from turnsight import __version__
from turnsight.bundle.manifest import Band
from turnsight.checking.settings import Settings, SettingsError
from turnsight.errors import BundleError
from turnsight.masking import mask
from turnsight.readers import WarningCode, describe_skipped
from turnsight.scoring.model import Model
from turnsight.scoring.results import FileResult, FileStatus, Score, Text

_CUT_SHORT = {WarningCode.BREAKS_OFF, WarningCode.UNFINISHED_LINE}
FORECAST_RULE = "fail_above"
JSON_VERSION = 1
"""Raise this when a field is removed or changes its meaning."""


class Status(StrEnum):
    """What the policy says of a turn. Reports list findings in this order."""

    BREACH = "breach"
    SECOND_LOOK = "second_look"
    WAIVED = "waived"
    NOT_FLAGGED = "not_flagged"


@dataclass(frozen=True, slots=True)
class Finding:
    score: Score
    status: Status
    rules: tuple[str, ...]
    """The rules that it breaks, even if it is waived: `FORECAST_RULE` and evidence codes."""
    waiver: str | None = None

    def to_json(self) -> dict[str, Any]:
        waiver = self.waiver and mask(self.waiver)
        return self.score.to_json() | {"status": self.status, "rules": list(self.rules), "waiver": waiver}


@dataclass(frozen=True, slots=True)
class Policy:
    """The settings and the model that a turn is judged with."""

    settings: Settings
    model: Model
    band: Band | None
    """A forecast in this band is worth a second look. It is None if the bundle has no bands."""

    @classmethod
    def of(cls, settings: Settings, model: Model) -> Self:
        if settings.model_hash and not model.fingerprint.startswith(settings.model_hash):
            raise BundleError(
                f"model-hash pins {settings.model_hash}, "
                f"but the hash of {model.name} at {model.precision} is {model.fingerprint}"
            )
        return cls(settings, model, _choose_band(model, settings.review_budget))

    def judge(self, score: Score) -> Finding:
        settings, forecast = self.settings, score.p_correction
        rules = [FORECAST_RULE] if settings.fail_above is not None and forecast > settings.fail_above else []
        rules += [fact.code for fact in score.evidence if fact.code in settings.fail_on]
        if not rules and not (self.band and forecast >= self.band.threshold):
            return Finding(score, Status.NOT_FLAGGED, ())
        if waiver := settings.waivers.get(score.id):
            return Finding(score, Status.WAIVED, tuple(rules), waiver)
        return Finding(score, Status.BREACH if rules else Status.SECOND_LOOK, tuple(rules))

    def to_json(self) -> dict[str, Any]:
        model, settings, band = self.model, self.settings, self.band
        return {
            "version": JSON_VERSION,
            "turnsight": __version__,
            "bundle": {
                "name": model.name,
                "hash": model.fingerprint,
                "precision": model.precision,
                "calibration": model.config.heads.correction._asdict(),
                "base_rate": model.base_rate,
            },
            "policy": {
                "fail_above": settings.fail_above,
                "fail_on": list(settings.fail_on),
                "review_budget": band and band.top,
                "review_threshold": band and band.threshold,
            },
        }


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

    @classmethod
    def of(cls, policy: Policy, files: Iterable[FileResult]) -> Self:
        findings: list[Finding] = []
        notes: list[Note] = []
        other_files = 0
        for file in files:
            findings += (policy.judge(_masked(score)) for score in file.scores)
            notes += (Note(level, mask(file.source), mask(message)) for level, message in _problems(file))
            other_files += file.status is FileStatus.NOT_A_TRANSCRIPT
        if not findings and not any(note.level is Level.ERROR for note in notes):
            cause = "no transcript has a boundary to judge" if notes else "found no transcript to check"
            notes.append(Note(Level.ERROR, None, cause))
        findings.sort(key=_most_urgent_first)
        notes.sort(key=lambda note: (list(Level).index(note.level), str(note)))
        return cls(policy, tuple(findings), tuple(notes), other_files)

    @property
    def outcome(self) -> Outcome:
        """A breach outranks an incomplete check, because some jobs tolerate missing transcripts."""
        if self.count(Status.BREACH):
            return Outcome.BREACH
        return Outcome.INCOMPLETE if self.count(Level.ERROR) else Outcome.NO_BREACH

    def count(self, what: Status | Level) -> int:
        if isinstance(what, Level):
            return sum(note.level is what for note in self.notes)
        return sum(finding.status is what for finding in self.findings)

    def to_json(self) -> dict[str, Any]:
        """The document of `--format json`."""
        used = {finding.score.id for finding in self.findings if finding.waiver}
        counts = {str(status): self.count(status) for status in Status}
        return self.policy.to_json() | {
            "outcome": self.outcome,
            "counts": {"judged": len(self.findings), **counts, "other_files": self.other_files},
            "findings": [finding.to_json() for finding in self.findings],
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


def _choose_band(model: Model, budget: float | None) -> Band | None:
    bands = model.bands
    for band in bands:
        if budget is None or isclose(band.top, budget):
            return band
    if budget is None:
        return None
    offered = ", ".join(f"{band.top:.0%}" for band in bands) or "none; `turnsight calibrate` adds them"
    raise SettingsError(f"review-budget: must be one of the bands of {model.name}, which has {offered}")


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
        repository=hide(score.repository),
        remote=hide(score.remote),
        agent_model=hide(score.agent_model),
        text=text and Text(mask(text.request), hide(text.answer), hide(text.reply)),
    )


def _most_urgent_first(finding: Finding) -> tuple[object, ...]:
    score = finding.score
    return list(Status).index(finding.status), -score.p_correction, score.source, score.id
