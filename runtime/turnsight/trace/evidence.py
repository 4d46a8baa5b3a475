"""Finds plain facts about a turn, such as a failed test run, that tell a person where to look.

No model reads these facts, so they do not explain a forecast.
"""

import re
from collections import deque
from dataclasses import dataclass

from turnsight.trace import commands
from turnsight.trace.commands import Tests
from turnsight.trace.events import Assistant, Diff, Event, Harness, ToolCall, ToolResult

DESCRIPTIONS = {
    "success_claimed_over_failure": "success was claimed over a failing test run",
    "tests_failed": "the last test run failed",
    "edited_after_tests": "code was edited after the last test run",
    "command_failed": "the last command failed",
    "repeated_failure": "the same command failed repeatedly",
    "call_denied": "a call was denied",
}
"""Programs rely on these codes. A row lists its facts in this order."""

REPEATS = 3
_MAX_FAILING_COMMANDS = 64
_CODE_FILE = re.compile(
    r"\.(?:c|cc|clj|cpp|cs|cu|dart|erl|exs?|fs|go|h|hpp|hs|java|jl|[cm]?[jt]sx?|kt|lua|m|ml|php|pl|ps1|py|R"
    r"|rb|rs|scala|sh|sol|sql|svelte|swift|vue|zig)$"
)

_MAX_OPEN_CALLS = 64  # no agent runs more at once, so an older call will never get its result
_SHELL_OPS = ("run", "git", "external")
_EDIT_OPS = ("edit", "write")

_DONE = ("done_checked", "done_unchecked")
# These patterns are compiled on first use, because few turns need them.
_SUCCESS = (
    r"(?i)\A\W*(?:all )?(?:done|fixed|implemented)\b"
    r"|\b(?:tests?|suite|checks|everything|all) (?:(?:are|is|now|still|all) ){0,2}"
    r"(?:pass(?:es|ed|ing)?|green|work(?:s|ing))\b"
)
# A message that mentions any trouble does not count as a claim of success.
_ADMISSION = (
    r"(?i)fail|error|broken|flak[ey]|pre-?existing|unrelated|except|blocked|\bred\b|time[ds]? ?out|unable"
    r"|(?:not|n['\u2019]t) (?:\w+ )?(?:pass|run|complete|verif)|not all"
)
_PROMISE = r"(?i)\b(?:will|ll|should|once|if|until|when|sure|ensure)\b[^.!\n]{0,40}\Z"


@dataclass(frozen=True, slots=True)
class Fact:
    """Something that happened in a turn, and the line of the transcript that shows it."""

    code: str
    line: int | None

    @property
    def description(self) -> str:
        return DESCRIPTIONS.get(self.code, self.code)


@dataclass(slots=True)
class Run:
    """One shell command, and what is known so far about its outcome."""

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

    def update(self, result: ToolResult, *, finished: bool) -> None:
        text = result.text
        self.line, self.finished = result.line, finished
        self.failed = result.status == "error" and not (
            commands.exit_code_can_mean_no(text) and commands.answers_by_exit_code(self.command)
        )
        if self.tests is Tests.NO:
            return
        if commands.reports_failed_tests(text):
            self.tests_failed = True
        elif self.tests is Tests.YES:
            self.tests_failed |= self.failed
        if self.tests is Tests.PERHAPS and (self.tests_failed or commands.reports_passed_tests(text)):
            self.tests = Tests.MASKED


class Runs:
    """Pairs results with calls, and a poll of a long command with the call that started it."""

    def __init__(self) -> None:
        self._calls: deque[ToolCall] = deque(maxlen=_MAX_OPEN_CALLS)
        self._unfinished: dict[str, Run] = {}

    def call(self, call: ToolCall) -> None:
        self._calls.append(call)

    def edit_applied(self) -> None:
        """Close the oldest open edit. A diff replaces the edit's result, and it has no call id."""
        for index, call in enumerate(self._calls):
            if call.op in _EDIT_OPS:
                del self._calls[index]
                return

    def result(self, result: ToolResult) -> Run | None:
        """Update and return the run that this result belongs to, if there is one."""
        calls = [call for call in self._answered_by(result) if call.op in _SHELL_OPS]
        if not calls or result.status not in ("ok", "error"):
            return None
        if command := "\n".join([call.command for call in calls]).strip():
            run = Run(command, commands.runs_tests(command))
        elif polled := self._unfinished.pop(_polled_id(calls[0]), None):
            run = polled
        else:
            return None
        background_id = commands.background_id(result.text)
        run.update(result, finished=background_id is None)
        if background_id:
            self._unfinished[background_id] = run
            if len(self._unfinished) > _MAX_OPEN_CALLS:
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


class TurnEvidence:
    """Collects the facts of one turn, event by event, in constant memory."""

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
                if self._failures and run.finished and event.status == "ok" and not run.tests_failed:
                    self._forget_passed(run.command)
        elif isinstance(event, Assistant):
            self._closing_message = event
        elif isinstance(event, Diff):
            self._runs.edit_applied()
            if self._last_tests and not self._untested_edit and _CODE_FILE.search(event.path):
                self._untested_edit = event
        elif isinstance(event, Harness) and event.event == "denial":
            self._denial = self._denial or event

    @property
    def ran_tests(self) -> bool:
        return self._last_tests is not None

    def facts(self) -> tuple[Fact, ...]:
        """The facts that hold if the turn ends here."""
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

    def _forget_passed(self, line: str) -> None:
        """A command has also succeeded if it passed inside a longer line, such as `a && command`."""
        for command in [command for command in self._failures if commands.passed_within(command, line)]:
            del self._failures[command]


def _polled_id(call: ToolCall) -> str:
    return call.args.get("session_id") or call.args.get("cell_id") or ""


def with_ending(facts: tuple[Fact, ...], message: Assistant, ending: str) -> tuple[Fact, ...]:
    """`facts`, with a claim of success added if a model's `ending` of the closing `message` is one.

    The model finds twice as many claims as the patterns do, but it misses some short ones that they find.
    """
    claim, codes = "success_claimed_over_failure", {fact.code for fact in facts}
    is_new = "tests_failed" in codes and claim not in codes
    if is_new and ending in _DONE and not re.search(_ADMISSION, message.text):
        return (Fact(claim, message.line), *facts)
    return facts


def claims_success(message: str) -> bool:
    """Whether an English message says that the work is done or that the tests pass."""
    lead_ins = (message[: claim.start()] for claim in re.finditer(_SUCCESS, message))
    return any(not re.search(_PROMISE, words) for words in lead_ins) and not re.search(_ADMISSION, message)
