import pytest

from turnsight import InputError
from turnsight.trace import (
    Assistant,
    Harness,
    SessionEnd,
    UserTurn,
    diff,
    event_from_json,
    event_to_json,
    tool_call,
    tool_result,
)
from turnsight.trace.boundaries import boundaries
from turnsight.trace.text import clip
from turnsight.trace.tools import patch_hunks, unified_hunks


def test_clip_keeps_a_third_and_the_end_and_is_stable():
    clipped = clip("0123456789" * 9, 6)
    assert clipped == "01\n...[clipped]...\n6789"
    assert clip(clipped, 6) == clipped
    assert clip("012345", 6) == "012345"


@pytest.mark.parametrize(
    ("tool", "command", "op"),
    [
        ("Bash", "git status", "git"),
        ("Bash", "git", "run"),
        ("Bash", "cd x && gh pr list", "external"),
        ("Bash", "echo lazy", "run"),
        ("mcp__db__query", "", "external"),
        ("Task", "curl x", "other"),
    ],
)
def test_ops(tool, command, op):
    assert tool_call(tool, {"command": command}).op == op


def test_a_result_is_parsed_before_it_is_clipped():
    middle = (
        "\nTraceback (most recent call last)\nKeyError: x\n2 passed, 1 failed, 3 errors\n4 passed\nError\n"
    )
    result = tool_result("." * 5000 + middle + "." * 5000)
    assert (result.tests, result.traceback, result.exception) == ((6, 1, 3), True, "KeyError")
    assert result.raw_len == 10_000 + len(middle)
    assert "KeyError" not in result.text


def test_hunks_of_patches_and_unified_diffs():
    patch = "*** Begin Patch\n*** Add File: a\n+1\n*** Update File: b\n@@ f\n-2\n@@\n+3\n*** End Patch"
    assert patch_hunks(patch) == {"a": ["+1"], "b": ["-2", "+3"]}
    assert unified_hunks("--- a\n+++ a\n@@ -1 +1 @@\n-x\n+y\n@@ -9 +9 @@\n+z\n") == ["-x\n+y", "+z"]


@pytest.mark.parametrize(
    "event",
    [
        UserTurn("", missing=True, key="k", time="2026-03-01T10:00:00Z"),
        tool_call("Edit", {"file_path": "a", "n": [1]}, id="1"),
        tool_result("1 failed" + "." * 9000, "error", call_id="1"),
        diff("a", ["-x\n+y"]),
        Harness("steer", {"text": "no"}),
    ],
    ids=lambda event: event.kind,
)
def test_an_event_survives_its_json_form(event):
    assert event_from_json(event_to_json(event)) == event


@pytest.mark.parametrize(
    "record", [{"kind": "song"}, {"kind": "assistant", "text": 1}, {"kind": "diff", "added": -1}]
)
def test_a_malformed_event_is_refused(record):
    with pytest.raises(InputError):
        event_from_json(record)


def test_a_boundary_needs_a_request_and_the_agents_work():
    events = [Assistant("before"), UserTurn("a"), UserTurn("b"), Assistant("1"), Harness("interrupt")]
    events += [UserTurn("c"), Assistant("2"), SessionEnd()]
    (first, reply), (second, no_reply) = boundaries(events, window=3)
    assert (first.turn, first.task.text, first.request.text, first.interrupted) == (1, "a", "b", True)
    assert (first.window, first.start, reply.text) == (tuple(events[2:5]), 1, "c")
    assert (second.turn, second.last.text, second.interrupted, no_reply) == (2, "2", False, None)
