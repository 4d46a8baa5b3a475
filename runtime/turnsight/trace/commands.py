"""Reads a shell command and its output: whether it runs tests, how they went, and whether it ended."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

from turnsight.trace.text import CLIP_MARK


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_RUNNERS = _words("pytest py.test unittest tox nox jest vitest mocha bats rspec phpunit pest ctest gotestsum")
# These run tests when a task or subcommand says so.
_TASK_RUNNERS = _words(
    "npm pnpm yarn bun deno node nx turbo ng playwright cargo go make just task mise hatch pdm pixi dotnet"
    " mvn mvnw gradle gradlew sbt swift xcodebuild zig mix rake rails composer bazel dart flutter meson"
    " cabal stack forge manage.py"
)
# These run a command that is named further on.
_WRAPPERS = _words(
    "env time timeout nice sudo xargs if then else do ! { uv uvx poetry pipenv conda mamba micromamba"
    " npx bunx corepack bundle docker podman doppler dotenv rtk xvfb-run coverage python bash sh pwsh"
)
_INTERPRETERS = _words("python bash sh pwsh node bun run")
_SETUP = _words("cd export set source .")
_OTHER_VERBS = _words("add install i remove uninstall update list show info why new init vet fmt clippy")
_DRY_RUNS = _words("--help -h --version --list -list --collect-only --co --no-run --listTests")
_YES_OR_NO_PROGRAM = re.compile(r"(?:e?grep|rg|(?:git )?diff|cmp|test|\[|pgrep|pkill|which|lsof) ")

_TEST_TASK = re.compile(r"(?:\S*:)?(?:tests?|nextest|e2e)(?:[:_-].*)?|--test")
_CHECK_TASK = re.compile(r"(?:check|verify|validate|ci|cov|coverage|llvm-cov)(?:[:_-].*)?")
_TEST_SCRIPT = re.compile(r"(?:run[_-]?)?tests?(?:[_-][\w-]+)?\.(?:sh|py|[cm]?js|ts|ps1)")
_MAY_RUN_TESTS = re.compile(
    r"test|jest|pest|tox|nox|mocha|bats|rspec|phpunit|e2e|check\b|verify\b|validate\b|cov\b|coverage\b|ci\b"
)

_INLINE_SHELL = re.compile(r"sh -l?c ([\"'])(.*?)\1", re.DOTALL)
# Heredocs and quoted text are arguments, not commands. A clipped command may lack their end.
_HEREDOC = re.compile(r"<<-? ?[\"']?(\w+)[\"']?.*?(?:\n\s*\1\b|\Z)", re.DOTALL)
_QUOTED = re.compile(r"\"(?:[^\"\\]++|\\.)*+\"?|'[^']*+'?", re.DOTALL)
_SEPARATORS = str.maketrans("|\n()", ";;;;")
_OPERATOR = re.compile(r"&&|\|\||[;\n]")
_TASK_WORDS = 4  # `pnpm --filter api run test`; later words are the task's own arguments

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
# These are compiled on first use, to keep start-up fast.
_FAILED = _LINE % "|".join(_FAILING)
_PASSED = _LINE % "|".join(_PASSING)

_RUNNING = re.compile(r"running (?:with (?:session|cell) ID|in background with ID:) (\w+)")
_EXIT_CODE = re.compile(r"(?:Exit code:?|exited with code) ([0-9]{1,3})\b")
_EXIT_CODES_FOR_NO = (None, "1", "8")  # 8 is how `gh pr checks` says "pending"
_STATUS_CHARS = 120  # only the start of the output holds the status; the program wrote the rest


class Tests(Enum):
    """Whether a command runs tests."""

    NO = auto()
    PERHAPS = auto()
    """It runs a task such as `make check`. Only the output shows whether that includes tests."""
    MASKED = auto()
    """It runs tests, but the exit code may come from another command in the line."""
    YES = auto()


def runs_tests(command: str) -> Tests:
    if not _MAY_RUN_TESTS.search(command):  # this rules out most commands much faster than parsing
        return Tests.NO
    steps = [_step_runs_tests(words) for words in _steps(command) if words[0] not in _SETUP]
    if Tests.YES in steps:
        may_stop_early = "&&" in command and set(steps) != {Tests.YES}
        return Tests.YES if steps[-1] is Tests.YES and not may_stop_early else Tests.MASKED
    # In a clipped command, we cannot know which words are quoted.
    return Tests.PERHAPS if Tests.PERHAPS in steps or CLIP_MARK in command else Tests.NO


def answers_by_exit_code(command: str) -> bool:
    """Whether the command ends in a program such as `grep`, which exits with 1 to say "no"."""
    steps = list(_steps(command))
    return "gh pr checks" in command or bool(steps and _YES_OR_NO_PROGRAM.match(" ".join(steps[-1])))


def passed_within(command: str, line: str) -> bool:
    """Whether every step of `command` must have passed if `line` did."""
    steps = _all_steps(command)
    may_hold_them = all(word in line for step in steps for word in step.split())  # quicker than parsing
    return may_hold_them and steps <= _passed_steps(line)


@lru_cache(maxsize=256)
def _all_steps(command: str) -> frozenset[str]:
    """The text of each step of a command line. A pipeline is one step."""
    return frozenset(step for _, step in _chain(command))


def _passed_steps(command: str) -> set[str]:
    """The steps that must have passed if the whole line did: those of its last `a && b && c`."""
    passed: set[str] = set()
    for operator, step in _chain(command):
        if operator != "&&":
            passed.clear()
        if operator != "||":  # in `a || b`, we cannot tell which of the two passed
            passed.add(step)
    return passed


def _chain(command: str) -> Iterator[tuple[str, str]]:
    """Each step, with the operator before it. Unlike `_steps`, this keeps quoted text."""
    command = command.replace("\\\n", " ")
    masked = command
    for pattern in (_HEREDOC, _QUOTED):
        masked = pattern.sub(lambda found: "_" * len(found[0]), masked)
    start, operator = 0, ";"
    for found in _OPERATOR.finditer(masked + ";"):
        if step := " ".join(command[start : found.start()].split()).strip("() ").removesuffix(" 2>&1"):
            yield operator, step
            operator = found[0]
        start = found.end()


def _steps(command: str) -> Iterator[list[str]]:
    """The words of each simple command, without leading variables or quoted text."""
    if "sh -" in command:
        command = _INLINE_SHELL.sub(r"sh ;\2", command)
    command = _QUOTED.sub("_", _HEREDOC.sub("", command.replace("\\\n", " ")))
    for step in command.replace("&&", ";").translate(_SEPARATORS).split(";"):
        words = step.split()
        while words and "=" in words[0]:
            del words[0]
        if words:
            yield words


def _step_runs_tests(words: list[str]) -> Tests:
    for index, word in enumerate(words):
        program = _program(word)
        is_executed = index == 0 or _program(words[index - 1]) in _INTERPRETERS
        if program in _RUNNERS or (is_executed and _TEST_SCRIPT.fullmatch(program)):
            return Tests.YES if _DRY_RUNS.isdisjoint(words) else Tests.NO
        if program in _TASK_RUNNERS:
            if words[index : index + 2] == ["cargo", "check"]:  # it only compiles
                break
            if (tests := _task_runs_tests(words[index + 1 :])) is not None:
                return tests
        elif word in _OTHER_VERBS or (index == 0 and program not in _WRAPPERS):
            break
    return Tests.NO


def _task_runs_tests(arguments: list[str]) -> Tests | None:
    """Return None if the arguments name no known task. They may still name a program that runs tests."""
    if not _DRY_RUNS.isdisjoint(arguments):
        return Tests.NO
    names = [word for word in arguments if word == "--test" or not word.startswith("-")]
    for name in names[:_TASK_WORDS]:
        if name in _OTHER_VERBS:
            return Tests.NO
        if _TEST_TASK.fullmatch(name):
            return Tests.YES
        if _CHECK_TASK.fullmatch(name):
            return Tests.PERHAPS
    return None


@lru_cache(maxsize=256)
def _program(word: str) -> str:
    name = word.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")
    return "python" if name.startswith("python") else name


def reports_failed_tests(output: str) -> bool:
    return bool(re.search(_FAILED, _plain(output)))


def reports_passed_tests(output: str) -> bool:
    return bool(re.search(_PASSED, _plain(output)))


def background_id(output: str) -> str | None:
    """The id of the process, if the output says that the command is still running."""
    match = _RUNNING.search(output, 0, _STATUS_CHARS)
    return match[1] if match else None


def exit_code_can_mean_no(output: str) -> bool:
    """Whether the output gives no exit code, or one that a program uses to say "no"."""
    match = _EXIT_CODE.search(output, 0, _STATUS_CHARS)
    return (match and match[1]) in _EXIT_CODES_FOR_NO


def _plain(output: str) -> str:
    return "\n" + _COLOUR.sub("", output)
