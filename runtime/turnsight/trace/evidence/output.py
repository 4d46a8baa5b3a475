"""What a command's output says: how its tests went, and whether it has finished."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Each is matched from the start of a line, after any `[task]` or `package:test:` that a task runner adds.
_LINE = r"\n(?:\[[\w:. -]{1,40}\] |\S{1,60}:test\S{0,20} )?[ \t]{0,12}(?:%s)"
_SOME = r"[1-9][0-9]{0,8}"
_FAILING = (
    r"(?:--- )?FAIL(?:ED)?\b(?! Required test coverage)",  # go, jest, vitest, nextest, pytest, unittest
    rf"(?:=+ )?(?:[0-9]+ \w+, ){{0,6}}{_SOME} (?:fail(?:ed|ing|ures?)?\b|errors? in [0-9])",  # pytest, bun
    rf"(?:Tests?(?: Files| Suites)?:?|Summary|Results?:) [^\n]{{0,80}}?\b{_SOME} failed",  # jest, vitest
    r"test result: FAILED|error: (?:could not compile [^\n]{0,80}[ (]test\b|test (?:run )?failed)",  # cargo
    rf"\S fail {_SOME}|not ok [0-9]",  # node --test, TAP
    rf"Tests(?: run)?: [^\n]{{0,40}}?(?:Failures|Errors): {_SOME}",  # JUnit, PHPUnit
    r"Failed! +-|\*\* TEST FAILED|BUILD FAIL",  # dotnet, Xcode, Gradle, Maven
)
_PASSING = (
    r"ok [ \t]|(?:--- )?PASS\b|OK\b|test result: ok|Passed! +-",
    r"(?:=+ )?[0-9]+ pass(?:ed|ing)?\b|\S pass [0-9]",
    r"(?:Tests?:?|Summary) [^\n]{0,80}?[0-9] passed",
    r"[0-9]+ (?:examples?|tests?), 0 failures|Tests run: [0-9]+, Failures: 0",
)
# Left for `re` to compile on first use, or every start would pay.
_FAILED = _LINE % "|".join(_FAILING)
_PASSED = _LINE % "|".join(_PASSING)

_RUNNING = re.compile(r"running (?:with (?:session|cell) ID|in background with ID:) (\w+)")
_EXIT_CODE = re.compile(r"(?:Exit code:?|exited with code) ([0-9]{1,3})\b")
_ANSWERS = (None, "1", "8")  # 8 is how `gh pr checks` says "pending"
_STATUS_CHARS = 120  # further in, the same words are a program's


def reports_failed_tests(output: str) -> bool:
    return bool(re.search(_FAILED, _plain(output)))


def reports_passed_tests(output: str) -> bool:
    return bool(re.search(_PASSED, _plain(output)))


def running_as(output: str) -> str | None:
    """The id under which the command goes on, if the agent got this output before it had finished."""
    match = _RUNNING.search(output, 0, _STATUS_CHARS)
    return match[1] if match else None


def may_only_mean_no(output: str) -> bool:
    """Whether the exit code, if the output gives one, is how a program answers a question."""
    match = _EXIT_CODE.search(output, 0, _STATUS_CHARS)
    return (match and match[1]) in _ANSWERS


def _plain(output: str) -> str:
    return "\n" + _COLOUR.sub("", output)
