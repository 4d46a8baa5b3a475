"""Counts that add up: what became of every file."""

from collections.abc import Callable
from dataclasses import dataclass

from turnsight.scoring.results import FileResult


@dataclass
class Tally:
    tell: Callable[[str], None]
    """Hears each warning and error as it happens."""
    warn: Callable[[str], None] | None = None
    """Hears the warnings in place of `tell`."""
    boundaries: int = 0
    scored: int = 0
    without_boundary: int = 0
    failed: int = 0
    other_files: int = 0

    @property
    def files(self) -> int:
        return self.scored + self.without_boundary + self.failed + self.other_files

    def add(self, result: FileResult, *, expected: bool) -> None:
        for warning in result.warnings:
            (self.warn or self.tell)(warning)
        if not result.is_transcript and not expected:
            self.other_files += 1
        elif result.error:
            self.fail(result.error)
        elif result.scores:
            self.scored += 1
            self.boundaries += len(result.scores)
        else:
            self.without_boundary += 1

    def fail(self, error: str) -> None:
        self.failed += 1
        self.tell(error)

    def __str__(self) -> str:
        if not self.files:
            return "found no file to score"
        rest = {
            "with no boundary": self.without_boundary,
            "unreadable": self.failed,
            "not transcripts": self.other_files,
        }
        counts = [f"{self.scored:,} scored", *(f"{count:,} {what}" for what, count in rest.items() if count)]
        return f"files: {', '.join(counts)}; boundaries: {self.boundaries:,}"
