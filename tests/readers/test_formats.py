"""Every format gives the same conversation."""

from datetime import datetime

import pytest

from readers import conversation as c
from readers.reading import brief, events_of, save
from turnsight.readers import read_traces
from turnsight.trace.boundaries import boundaries

# The test conversation has no times in these formats.
WITHOUT_TIMES = (
    *("claude_stream", "codex_exec", "canonical", "cursor", "anthropic", "openai", "responses"),
    *("openhands", "openhands_v0", "openhands_folder", "atif", "swe_agent", "mini_swe_agent"),
)
STORED = {
    "opencode_store": lambda folder: c.write_store(folder / "opencode.db", c.opencode()),
    "goose_store": lambda folder: c.write_goose_store(folder / "sessions.db", c.goose_export()),
    "openhands_folder": lambda folder: c.write_event_folder(folder / "s", c.openhands()),
}


@pytest.fixture(params=[*c.FILES, *STORED])
def name(request):
    return request.param


@pytest.fixture
def path(name, tmp_path):
    return STORED[name](tmp_path) if name in STORED else save(tmp_path, c.FILES[name])


def test_the_same_user_turns_and_boundaries(name, path):
    expected = [(c.ASK, c.FIRST_ANSWER, c.REPLY), (c.REPLY, c.SECOND_ANSWER, None)]
    if name == "swe_agent":  # it has no follow-ups
        expected = [(c.ASK, c.FIRST_ANSWER, None)]
    if name == "codex_exec":  # it has no prompts
        expected = [("", c.FIRST_ANSWER, ""), ("", c.SECOND_ANSWER, None)]
    warnings = []
    found = list(boundaries(events_of(path, warnings.append), 24))
    assert [(at.request.text, at.answer.text, reply and reply.text) for at, reply in found] == expected
    assert {at.request.missing for at, _ in found} == {name == "codex_exec"}
    assert warnings == []


def test_the_same_edit_and_command(name, path):
    events = [brief(event) for event in events_of(path)]
    diffs = {"swe_agent": ["diff a.py +1 -0"], "mini_swe_agent": []}.get(name, ["diff a.py +1 -1"])
    results = [] if name in ("cursor", "aider") else ["result error"]
    assert [event for event in events if event.startswith("diff")] == diffs
    assert [event for event in events if event.startswith("result")] == results
    assert events.count("call run pytest") == 1


def test_times_are_iso_8601(name, path):
    (trace,) = read_traces(path)
    times = {trace.session.started_at, *(event.time for event in trace.events)} - {None}
    assert {datetime.fromisoformat(time).date().isoformat() for time in times} == (
        set() if name in WITHOUT_TIMES else {"2026-03-01"}
    )
