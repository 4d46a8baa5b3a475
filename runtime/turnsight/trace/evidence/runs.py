"""Follows a turn's shell commands from their calls to their outcomes."""

from collections import deque
from dataclasses import dataclass

from turnsight.trace.events import ToolCall, ToolResult
from turnsight.trace.evidence import output
from turnsight.trace.evidence.commands import Tests, is_a_question, runs_tests

_MAX_OPEN = 64  # more than an agent runs at once, so older calls have lost their results
_SHELL_OPS = ("run", "git", "external")
_EDIT_OPS = ("edit", "write")


@dataclass(slots=True)
class Run:
    """One command, as far as it has got."""

    command: str
    tests: Tests
    line: int | None = None
    """The line of its latest output."""
    finished: bool = False
    failed: bool = False
    tests_failed: bool = False

    @property
    def is_test_run(self) -> bool:
        return self.tests in (Tests.YES, Tests.MASKED)

    def take(self, result: ToolResult, *, finished: bool) -> None:
        text = result.text
        self.line, self.finished = result.line, finished
        self.failed = result.status == "error" and not (
            output.may_only_mean_no(text) and is_a_question(self.command)
        )
        if self.tests is Tests.NO:
            return
        if output.reports_failed_tests(text):
            self.tests_failed = True
        elif self.tests is Tests.YES:
            self.tests_failed |= self.failed
        if self.tests is Tests.PERHAPS and (self.tests_failed or output.reports_passed_tests(text)):
            self.tests = Tests.MASKED


class Runs:
    """Pairs results with calls, and a poll of a long command with the call that started it."""

    def __init__(self) -> None:
        self._calls: deque[ToolCall] = deque(maxlen=_MAX_OPEN)
        self._unfinished: dict[str, Run] = {}

    def call(self, call: ToolCall) -> None:
        self._calls.append(call)

    def edit_applied(self) -> None:
        """A diff takes the place of an edit's result, and has no id."""
        for index, call in enumerate(self._calls):
            if call.op in _EDIT_OPS:
                del self._calls[index]
                return

    def result(self, result: ToolResult) -> Run | None:
        """The run that this result is news of, if any."""
        calls = [call for call in self._answered_by(result) if call.op in _SHELL_OPS]
        if not calls or result.status not in ("ok", "error"):
            return None
        if command := "\n".join([call.command for call in calls]).strip():
            run = Run(command, runs_tests(command))
        elif polled := self._unfinished.pop(_polled_id(calls[0]), None):
            run = polled
        else:
            return None
        running_as = output.running_as(result.text)
        run.take(result, finished=running_as is None)
        if running_as:
            self._unfinished[running_as] = run
            if len(self._unfinished) > _MAX_OPEN:
                del self._unfinished[next(iter(self._unfinished))]
        return run

    def _answered_by(self, result: ToolResult) -> list[ToolCall]:
        """A script's calls share one id and one result. Calls without a usable id pair in order."""
        if len(self._calls) == 1 and self._calls[0].id == result.call_id:  # by far the commonest case
            return [self._calls.pop()]
        calls = [call for call in self._calls if call.id == result.call_id]
        if not result.call_id or "REDACTED" in result.call_id:
            del calls[1:]
        for call in calls:
            self._calls.remove(call)
        return calls


def _polled_id(call: ToolCall) -> str:
    return call.args.get("session_id") or call.args.get("cell_id") or ""
