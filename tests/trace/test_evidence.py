import json
import tracemalloc

import pytest

from made_up import write_trace
from turnsight import Fact, Score, read_traces
from turnsight.trace import Assistant, UserTurn, commands, diff, tool_call, tool_result
from turnsight.trace.boundaries import boundaries
from turnsight.trace.commands import reports_failed_tests, reports_passed_tests
from turnsight.trace.evidence import TurnEvidence


def ran(command, output="", status="ok", id=None):
    return [tool_call("Bash", {"command": command}, id=id), tool_result(output, status, call_id=id)]


def failing():
    return ran("pytest", "=== 1 failed, 4 passed in 0.2s ===", "error")


def passing():
    return ran("pytest", "5 passed in 0.2s")


def edit(path="src/app.py"):
    return [tool_call("Edit", {"file_path": path}), diff(path, ["-old\n+new"])]


def facts(*events):
    """The last turn's facts. The request is line 0."""
    trace = [UserTurn("Go."), *events]
    for line, event in enumerate(trace):
        event.line = line
    *_, (boundary, _) = boundaries(trace, window=2)
    return {fact.code: fact.line for fact in boundary.evidence}


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q",
        "cd api && CI=1 uv run --with httpx pytest tests/test_a.py",
        ".venv/bin/python3.12 -m unittest",
        "python manage.py test",
        "timeout 60 go test ./...",
        "cargo +nightly test -p core",
        "cargo nextest run",
        "npm test",
        "pnpm --filter api run test:unit",
        "bun test",
        "npx jest src",
        "pnpm exec vitest run",
        "npx playwright test",
        "node --test",
        "mise run test:ci",
        "make -j4 test",
        "./gradlew :app:test",
        "dotnet test",
        "bundle exec rspec",
        "bash scripts/run_tests.sh",
        "docker exec api sh -c 'pytest -q'",
        "cat > a.txt <<EOF\nit's here\nEOF\ntox",
    ],
)
def test_test_runs_are_recognised(command):
    assert commands.runs_tests(command) is commands.Tests.YES
    assert commands.runs_tests(f"{command} 2>&1 | tail -5") is commands.Tests.MASKED


@pytest.mark.parametrize(
    "command",
    [
        "cat tests/test_app.py",
        "test -f pytest.ini",
        "grep -rn pytest .",
        "git commit -m 'Fix it; pytest passes'",
        "cat > notes <<'EOF'\ngo test ./...\nEOF",
        "uv add pytest",
        "uv run ruff check tests/test_app.py",
        "python -m pip install pytest",
        "npm install jest",
        "go vet ./test",
        "cargo check --tests",
        "cargo test --no-run",
        "pytest --collect-only",
    ],
)
def test_talk_of_tests_is_no_test_run(command):
    assert commands.runs_tests(command) is commands.Tests.NO


@pytest.mark.parametrize(
    ("failed", "passed"),
    [
        ("3 passed, 1 failed in 1s", "3 passed, 1 xfailed in 1s"),
        ("=== 2 errors in 0.1s ===", "FAIL Required test coverage of 80% not reached\n9 passed in 1s"),
        ("FAILED (failures=1)", "Ran 3 tests\n\nOK"),
        ("--- FAIL: TestAdd (0.00s)", "log: attempt 1 failed\nok  \texample.org/add\t0.1s"),
        ("test result: FAILED. 1 passed; 1 failed", "test result: ok. 2 passed; 0 failed"),
        ("Tests:       1 failed, 2 passed, 3 total", "Tests:       3 passed, 3 total"),
        ("web:test: \x1b[2m Tests \x1b[22m \x1b[31m1 failed\x1b[39m", "      Tests  4 passed (4)"),
        (" 7 pass\n 2 fail", " 9 pass\n 0 fail"),
        ("  1 failing", "  4 passing (9ms)"),
        ("# pass 1\n# fail 1", "# pass 2\n# fail 0"),
        ("4 examples, 1 failure", "4 examples, 0 failures"),
        ("[ERROR] Tests run: 4, Failures: 1, Errors: 0", "[INFO] Tests run: 4, Failures: 0, Errors: 0"),
        ("Failed!  - Failed: 1, Passed: 2", "Passed!  - Failed: 0, Passed: 3"),
    ],
)
def test_summaries_are_read(failed, passed):
    assert reports_failed_tests(failed)
    assert not reports_failed_tests(passed)
    assert reports_passed_tests(passed)


def test_only_the_last_test_run_counts_however_long_ago_it_was():
    assert facts(*failing(), *(event for _ in range(50) for event in ran("ls"))) == {"tests_failed": 2}
    assert facts(*failing(), *edit(), *passing()) == {}
    assert facts(*failing(), UserTurn("Leave it."), Assistant("Done.")) == {}


def test_an_exit_code_counts_only_where_it_is_the_test_runs():
    assert facts(*ran("npm test", "crashed", "error")) == {"tests_failed": 2, "command_failed": 2}
    assert facts(*ran("npm test | tail", "Tests: 1 failed")) == {"tests_failed": 2}
    assert facts(*ran("npm test && git push", "rejected", "error")) == {"command_failed": 2}
    assert facts(*ran("npm run lint && npm test", "2 problems", "error")) == {"command_failed": 2}


def test_a_check_task_is_a_test_run_if_its_output_says_so():
    assert facts(*failing(), *ran("make check", "5 passed in 1s")) == {}
    assert facts(*failing(), *ran("make check", "formatted")) == {"tests_failed": 2}


def test_an_edit_after_the_tests_counts_if_it_is_code():
    assert facts(*passing(), *edit("README.md"), *edit(), *edit()) == {"edited_after_tests": 6}
    assert facts(*edit()) == {}


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("All tests pass.", 3),
        ("Done. The parser is in.", 3),
        ("Done, but one test still fails.", None),
        ("The tests pass except for the slow one.", None),
        ("Not all tests pass yet.", None),
        ("I will make the tests pass next.", None),
        ("Shall I go on?", None),
    ],
)
def test_success_is_claimed_only_without_an_admission(message, line):
    assert facts(*failing(), Assistant(message)).get("success_claimed_over_failure") == line
    assert facts(*passing(), Assistant(message)) == {}


def test_three_failures_of_one_command_count_until_it_succeeds():
    def builds(times):
        return [event for _ in range(times) for event in (*ran("make", status="error"), *ran("ls"))]

    assert facts(*builds(2)) == {}
    assert facts(*builds(3)) == {"repeated_failure": 10}
    assert facts(*builds(3), *ran("make")) == {}


def test_no_match_is_an_answer_and_a_stopped_command_did_not_fail():
    assert facts(*ran("rg needle", "Exit code 1", "error")) == {}
    assert facts(*ran("rg needle", "Exit code 2\nno such file", "error")) == {"command_failed": 2}
    assert facts(*ran("gh pr checks 5", "Exit code 8\nbuild pending", "error")) == {}
    assert facts(*ran("pytest", status="interrupted")) == {}
    assert facts(*ran("pytest", status="denied")) == {"call_denied": 2}


@pytest.mark.parametrize("ids", [("a", "b"), (None, None), ("REDACTED", "REDACTED")])
def test_parallel_calls_get_their_own_results(ids):
    (tests, crash), (listing, files) = ran("pytest", "", "error", ids[0]), ran("ls", id=ids[1])
    assert facts(*edit(), tests, listing, crash, files) == {"tests_failed": 5}


def test_a_long_run_is_followed_through_its_polls():
    def poll(output, status="ok"):
        return [tool_call("write_stdin", {"session_id": 7}, op="run"), tool_result(output, status)]

    running = "Process running with session ID 7"
    started = [*ran("cargo test", running), *ran("ls"), *poll(running)]
    assert facts(*started) == {}
    ended = facts(*started, *poll("Process exited with code 101", "error"))
    assert ended == {"tests_failed": 8, "command_failed": 8}


def test_memory_does_not_grow_with_the_turn():
    evidence = TurnEvidence()

    def held_after(numbers):
        for number in numbers:
            lost = tool_call("Bash", {"command": "ls"}, id=f"lost {number}")
            unfinished = ran("serve", f"Process running with session ID {number}")
            for event in (lost, *unfinished, *ran(f"make {number}", status="error")):
                evidence.push(event)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(range(200)), held_after(range(200, 1200))
    finally:
        tracemalloc.stop()
    assert late - early < 20_000


def test_rows_table_and_live_scores_hold_the_same_facts(cli, model, tmp_path):
    events = [UserTurn("Fix it."), *failing(), *edit(), Assistant("Fixed.")]
    path = write_trace(tmp_path / "chat.jsonl", events)
    (score,) = model.score(path)
    assert score.events == 5
    assert score.evidence == (
        Fact("success_claimed_over_failure", 7),
        Fact("tests_failed", 4),
        Fact("edited_after_tests", 6),
        Fact("command_failed", 4),
    )
    row = json.loads(cli("score", path, "--format", "jsonl").stdout)
    assert row["evidence"][1] == {"code": "tests_failed", "line": 4}
    assert Score.from_json(json.loads(json.dumps(score.to_json()))) == score
    assert "the last test run failed (line 4)" in cli("score", path).stdout

    converted = tmp_path / "converted.jsonl"
    converted.write_text(cli("convert", path).stdout)
    assert model.score(converted)[0].evidence == score.evidence
    live = model.conversation()
    for trace in read_traces(path):
        for event in trace.events:
            live.push(event)
    assert live.score().evidence == score.evidence


@pytest.mark.parametrize(
    ("later", "has_passed"),
    [
        ("python gen.py && make  docs", True),
        ("make docs && git add .", True),
        ("rm -r out; (cd . && make docs 2>&1)", True),
        ("python gen.py &&\n  make docs", True),
        ("a || b && make docs", True),
        ("make docs || true", False),
        ("true || make docs", False),
        ("make docs; echo done", False),
        ("make docs | tail", False),
        ("echo 'a && make docs && b'", False),
        ("python gen.py && make docs-clean", False),
    ],
)
def test_a_failing_command_may_pass_as_a_step_of_a_longer_line(later, has_passed):
    failures = ran("make docs", "Exit code 2", "error") * 3
    assert ("repeated_failure" not in facts(*failures, *ran(later))) is has_passed
    assert "repeated_failure" in facts(*failures, *ran(later, "Exit code 1", "error"))
