"""From a transcript to a notice, with the history on disk."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import turnsight
from benchmarks.hook import replay
from turnsight.hook.notices import Cause, PastTurn
from turnsight.hook.run import history_path, notice_for, read_history
from turnsight.hook.stop import Stop
from turnsight.trace import Assistant, UserTurn, tool_call, tool_result, trace_to_json

FIRST_TURN = [UserTurn("Add the zebra page."), Assistant("I added the zebra page.")]
CORRECTED_TURN = [UserTurn("No, that's wrong. It still doesn't work, fix it."), Assistant("I changed it.")]


@pytest.fixture(scope="module")
def eager(eager_bundle):
    return turnsight.load(eager_bundle)


@pytest.fixture
def stop_after(tmp_path):
    def write(events, name="zebra.jsonl", message=""):
        records = trace_to_json(turnsight.Trace(events))
        (tmp_path / name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return Stop(str(tmp_path / name), message)

    return write


def test_a_claim_that_is_not_in_the_file_yet_is_caught_and_no_text_is_shown_or_kept(model, stop_after):
    events = [FIRST_TURN[0], tool_call("Bash", {"command": "pytest"}), tool_result("1 failed", "error")]
    line = notice_for(model, stop_after(events, message="Done. The zebra page is ready."), pytest.fail)
    assert "claims success, but the last test run failed" in line
    assert "zebra" not in line + history_path(model).read_text()


def test_a_session_of_corrections_gets_one_notice_as_in_the_benchmark(bundle_with, stop_after):
    model = turnsight.load(bundle_with(bands=[{"top": 0.05, "threshold": 1}]))
    stops = (stop_after(FIRST_TURN + CORRECTED_TURN * count) for count in range(6))
    lines = [notice_for(model, stop, pytest.fail) for stop in stops]
    assert [bool(line) for line in lines] == [False, False, False, True, False, False]
    assert "Your last 3 replies read as corrections. Consider a fresh session" in lines[3]
    outcomes = replay([model.score(FIRST_TURN + CORRECTED_TURN * 5)], 1)
    assert [causes for _, causes in outcomes] == [past.causes for past in read_history(history_path(model))]


def test_each_model_has_its_own_history(model, eager, stop_after):
    assert notice_for(eager, stop_after(FIRST_TURN), pytest.fail)
    assert notice_for(eager, stop_after(FIRST_TURN * 2), pytest.fail) is None
    assert [len(read_history(history_path(each))) for each in (eager, model)] == [2, 0]


@pytest.mark.parametrize("content", [b"", b'[{"conversation": "a", "tu', b"{}", b"[1]", b'[{"\xff": 1}]'])
def test_a_damaged_history_starts_again(eager, stop_after, content):
    history_path(eager).parent.mkdir()
    history_path(eager).write_bytes(content)
    assert notice_for(eager, stop_after(FIRST_TURN), pytest.fail)
    assert len(read_history(history_path(eager))) == 1


def test_a_history_that_cannot_be_kept_is_reported_and_the_notice_still_comes(eager, stop_after):
    history_path(eager).parent.write_text("a file where the folder should be")
    log = []
    assert notice_for(eager, stop_after(FIRST_TURN), log.append)
    assert ["cannot keep its history" in line for line in log] == [True]


def test_agents_that_stop_at_once_lose_no_turn(eager, stop_after, monkeypatch):
    monkeypatch.setattr("turnsight.hook.run._LOCK_SECONDS", 120)  # the test machine may be very busy
    stops = [stop_after(FIRST_TURN, f"{number}.jsonl") for number in range(12)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda stop: notice_for(eager, stop, pytest.fail), stops))
    assert len({past.conversation for past in read_history(history_path(eager))}) == len(stops)


def test_a_history_of_version_1_is_read(model, home):
    (home / "state").mkdir()
    (home / "state" / f"hook-1-{model.fingerprint[:16]}.json").write_text(
        '[{"conversation":"5f0c","turn":4,"events":9,"forecast":0.25,"causes":["corrections"]}]'
    )
    assert read_history(history_path(model)) == [PastTurn("5f0c", 4, 9, 0.25, (Cause.CORRECTIONS,))]
