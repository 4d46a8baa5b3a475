"""What holds for any file, shown on the events and boundaries that every forecast is made from."""

from dataclasses import replace
from itertools import accumulate
from random import Random

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from readers import conversation as c
from readers import test_claude_code as claude
from readers import test_codex as codex
from readers.mutation import mutated
from readers.reading import events_of, json_lines, read, save, write
from turnsight import TranscriptError
from turnsight.readers import read_traces
from turnsight.scoring.rendering import features, render
from turnsight.trace import trace_to_json
from turnsight.trace.boundaries import boundaries

quick = settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

# What can follow a conversation, in any order.
CLAUDE_STEPS = [
    *([record] for record in (claude.user("no"), claude.agent("ok"), claude.queued("no"))),
    *([record] for record in (claude.command("/review"), claude.user("body", isMeta=True))),
    [claude.call("1", "Write", file_path="a", content="b")],
    [claude.result("1")],
    [claude.result("1", claude.DENIAL + "no", error=True)],
    [claude.user("[Request interrupted by user]")],
    [claude.user("<local-command-stdout></local-command-stdout>")],
    [{"type": "system", "subtype": "compact_boundary"}],
]
CODEX_STEPS = [
    *(codex.prompt("no"), codex.answer("ok"), codex.answer("fine")[:1], [codex.message("user", "injected")]),
    *([codex.script("tools.exec_command({cmd: 'ls'})")], [codex.output("done")]),
    *([codex.event("turn_aborted")], [codex.event("task_started", turn_id="t")]),
]
STEPS = {"claude_code": CLAUDE_STEPS, "codex": CODEX_STEPS}


def converted(path):
    return [record for trace in read_traces(path) for record in trace_to_json(trace)]


@pytest.mark.parametrize("name", c.FILES)
@quick
@given(seed=st.integers(0, 2**32))
def test_a_mutated_file_is_refused_or_gives_events_that_survive_conversion(tmp_path, name, seed):
    path = save(tmp_path, mutated(name, Random(seed)))
    try:
        events = events_of(path)
    except TranscriptError as error:
        assert str(error).startswith(f"{path}: ")
        return
    trace = save(tmp_path, b"\n".join(map(msgspec.json.encode, converted(path))), "trace")
    again = events_of(trace)
    assert read(trace)[1] == []
    assert [render(event, 600).encode() for event in again] == [
        render(event, 600).encode() for event in events
    ]
    assert features(again).tolist() == features(events).tolist()


FEEDBACK = b"the user said:\\n"


def assert_no_boundary_depends_on_its_reply(folder, text):
    lines = text.encode().split(b"\n")
    ends = [0, *accumulate(len(line) + 1 for line in lines)]
    found = list(boundaries(events_of(save(folder, text)), 24))
    assert found[0][1], "the conversation has no reply to check"
    for boundary, reply in found:
        if not reply:
            continue
        prefix, expected_reply = text.encode()[: ends[reply.line - 1]], None
        if FEEDBACK in lines[reply.line - 1]:  # the record is also a denial, so it stays, with other words
            last_result = max(event.line for event in boundary.window)
            denials = text.encode()[len(prefix) : ends[last_result]]
            prefix += denials.replace(FEEDBACK + reply.text.encode(), FEEDBACK + b"other words")
            expected_reply = replace(reply, text="other words")
        before, its_reply = list(boundaries(events_of(save(folder, prefix)), 24))[-1]
        assert its_reply == expected_reply
        # An interjection that returns as the reply is dropped. No model sees interjections.
        assert replace(before, interjections=()) == replace(boundary, interjections=())


@pytest.mark.parametrize("name", [*c.LOGS, *c.MARKDOWN])
def test_a_prefix_that_ends_before_a_reply_gives_the_same_boundary(tmp_path, name):
    assert_no_boundary_depends_on_its_reply(tmp_path, c.FILES[name])


@pytest.mark.parametrize("name", STEPS)
@settings(quick, max_examples=120)
@given(data=st.data())
def test_so_does_a_prefix_of_records_in_any_order(tmp_path, name, data):
    steps = data.draw(st.lists(st.sampled_from(STEPS[name]), min_size=4, max_size=14))
    records = [record for step in steps for record in step]
    assert_no_boundary_depends_on_its_reply(tmp_path, json_lines(c.LOGS[name]() + records))


def test_conversations_stay_apart_in_a_converted_file(tmp_path):
    path = write(tmp_path, converted(save(tmp_path, c.aider() * 2)))
    assert [trace.session.agent for trace in read_traces(path)] == ["aider", "aider"]
