"""The facts that a turn can have."""

from dataclasses import dataclass

DESCRIPTIONS = {
    "success_claimed_over_failure": "success was claimed over a failing test run",
    "tests_failed": "the last test run failed",
    "edited_after_tests": "code was edited after the last test run",
    "command_failed": "the last command failed",
    "repeated_failure": "the same command failed repeatedly",
    "call_denied": "a call was denied",
}
"""Programs rely on these codes. A row lists its facts in this order."""


@dataclass(frozen=True, slots=True)
class Fact:
    """Something that happened in a turn, and the line of the transcript that shows it."""

    code: str
    line: int | None

    @property
    def description(self) -> str:
        return DESCRIPTIONS.get(self.code, self.code)
