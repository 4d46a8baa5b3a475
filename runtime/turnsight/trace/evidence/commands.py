"""What a shell command does, as far as its words tell."""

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
_QUESTION = re.compile(r"(?:e?grep|rg|(?:git )?diff|cmp|test|\[|pgrep|pkill|which|lsof) ")

_TEST_TASK = re.compile(r"(?:\S*:)?(?:tests?|nextest|e2e)(?:[:_-].*)?|--test")
_CHECK_TASK = re.compile(r"(?:check|verify|validate|ci|cov|coverage|llvm-cov)(?:[:_-].*)?")
_TEST_SCRIPT = re.compile(r"(?:run[_-]?)?tests?(?:[_-][\w-]+)?\.(?:sh|py|[cm]?js|ts|ps1)")
_HINT = re.compile(
    r"test|jest|pest|tox|nox|mocha|bats|rspec|phpunit|e2e|check\b|verify\b|validate\b|cov\b|coverage\b|ci\b"
)

_INLINE_SHELL = re.compile(r"sh -l?c ([\"'])(.*?)\1", re.DOTALL)
# Text that is an argument, whatever it says. A clipped command may lack the end of either.
_HEREDOC = re.compile(r"<<-? ?[\"']?(\w+)[\"']?.*?(?:\n\s*\1\b|\Z)", re.DOTALL)
_QUOTED = re.compile(r"\"(?:[^\"\\]++|\\.)*+\"?|'[^']*+'?", re.DOTALL)
_SEPARATORS = str.maketrans("|\n()", ";;;;")
_TASK_WORDS = 4  # `pnpm --filter api run test`; later words are the task's own arguments


class Tests(Enum):
    """Whether a command runs tests."""

    NO = auto()
    PERHAPS = auto()
    """A task such as `make check`. Only its output can tell."""
    MASKED = auto()
    """Yes, but the exit code may be that of another command in the line."""
    YES = auto()


def runs_tests(command: str) -> Tests:
    if not _HINT.search(command):  # this rules out most commands, for far less than parsing them
        return Tests.NO
    steps = [_step_runs_tests(words) for words in _steps(command) if words[0] not in _SETUP]
    if Tests.YES in steps:
        may_stop_early = "&&" in command and set(steps) != {Tests.YES}
        return Tests.YES if steps[-1] is Tests.YES and not may_stop_early else Tests.MASKED
    # Past a clip, there is no telling what is quoted.
    return Tests.PERHAPS if Tests.PERHAPS in steps or CLIP_MARK in command else Tests.NO


def is_a_question(command: str) -> bool:
    """Whether the exit code is that of a program such as `grep`, where it is an answer and no failure."""
    steps = list(_steps(command))
    return "gh pr checks" in command or bool(steps and _QUESTION.match(" ".join(steps[-1])))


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
            if (verdict := _task_runs_tests(words[index + 1 :])) is not None:
                return verdict
        elif word in _OTHER_VERBS or (index == 0 and program not in _WRAPPERS):
            break
    return Tests.NO


def _task_runs_tests(arguments: list[str]) -> Tests | None:
    """None if the words name no task that we know, though they may name a program."""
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
