"""Gathers one turn's facts as its events go by, in constant memory."""

import re

from turnsight.trace.events import Assistant, Diff, Event, Harness, ToolCall, ToolResult
from turnsight.trace.evidence.claims import claims_success
from turnsight.trace.evidence.facts import DESCRIPTIONS, Fact
from turnsight.trace.evidence.runs import Run, Runs

REPEATS = 3
_MAX_FAILING_COMMANDS = 64
_CODE_FILE = re.compile(
    r"\.(?:c|cc|clj|cpp|cs|cu|dart|erl|exs?|fs|go|h|hpp|hs|java|jl|[cm]?[jt]sx?|kt|lua|m|ml|php|pl|ps1|py|R"
    r"|rb|rs|scala|sh|sol|sql|svelte|swift|vue|zig)$"
)


class TurnEvidence:
    def __init__(self) -> None:
        self._runs = Runs()
        self._last_run: Run | None = None
        self._last_tests: Run | None = None
        self._failures: dict[str, tuple[int, Run]] = {}
        """For each command that has not succeeded since, how often it failed, and its latest run."""
        self._untested_edit: Diff | None = None
        self._closing_message: Assistant | None = None
        self._denial: Event | None = None

    def push(self, event: Event) -> None:
        if isinstance(event, ToolCall):
            self._runs.call(event)
            self._closing_message = None
        elif isinstance(event, ToolResult):
            if event.status == "denied":
                self._denial = event
            if run := self._runs.result(event):
                self._note(run)
        elif isinstance(event, Assistant):
            self._closing_message = event
        elif isinstance(event, Diff):
            self._runs.edit_applied()
            if self._last_tests and not self._untested_edit and _CODE_FILE.search(event.path):
                self._untested_edit = event
        elif isinstance(event, Harness) and event.event == "denial":
            self._denial = self._denial or event

    def facts(self) -> tuple[Fact, ...]:
        """What holds if the turn ends here."""
        tests, last, message = self._last_tests, self._last_run, self._closing_message
        failing = tests if tests and tests.tests_failed else None
        repeated = [run for count, run in self._failures.values() if count >= REPEATS]
        shown_by: dict[str, Event | Run | None] = {
            "success_claimed_over_failure": (
                message if failing and message and claims_success(message.text) else None
            ),
            "tests_failed": failing,
            "edited_after_tests": self._untested_edit,
            "command_failed": last if last and last.failed else None,
            "repeated_failure": repeated[-1] if repeated else None,
            "call_denied": self._denial,
        }
        return tuple(Fact(code, at.line) for code in DESCRIPTIONS if (at := shown_by[code]))

    def _note(self, run: Run) -> None:
        self._last_run = run
        if run.is_test_run:
            self._last_tests, self._untested_edit = run, None
        if run.finished:
            count, _ = self._failures.pop(run.command, (0, run))
            if run.failed or run.tests_failed:
                self._failures[run.command] = (count + 1, run)
            if len(self._failures) > _MAX_FAILING_COMMANDS:
                del self._failures[next(iter(self._failures))]
