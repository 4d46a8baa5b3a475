"""The release's Python names keep their signatures, and work as they did."""

import dataclasses
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import turnsight
from released.comparing import differences
from released.running import EXAMPLE, recorded
from released.signatures import parameters
from turnsight import trace

SIGNATURES = recorded("signatures")
ERRORS = {
    "TurnsightError": Exception,
    "BundleError": turnsight.TurnsightError,
    "ExportError": turnsight.TurnsightError,
    "InputError": turnsight.TurnsightError,
    "TranscriptError": turnsight.InputError,
    "UnknownFormatError": turnsight.TranscriptError,
    "TranscriptWarning": UserWarning,
}
CHAT = [{"role": "user", "content": "Fix it."}, {"role": "assistant", "content": "Done."}]


@pytest.fixture(scope="module")
def light():
    return turnsight.load(folder="turnsight-light", precision="fp32", threads=1)


def attributes(value, class_name):
    """Each field that the release's class had, read as an attribute."""
    return {field["name"]: getattr(value, field["name"]) for field in SIGNATURES[class_name]}


def test_every_name_is_still_exported():
    names = {name.partition(":")[2].partition(".")[0] for name in SIGNATURES if name.startswith("turnsight:")}
    assert names | set(ERRORS) <= set(turnsight.__all__)
    assert isinstance(turnsight.__version__, str)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_gains_only_optional_parameters(name):
    released, today = SIGNATURES[name], parameters(name)
    positional = [parameter for parameter in released if parameter["kind"] != "KEYWORD_ONLY"]
    assert today[: len(positional)] == positional
    assert [parameter for parameter in released if parameter not in today] == []
    added = [parameter for parameter in today if parameter not in released]
    assert [one for one in added if "default" not in one and not one["kind"].startswith("VAR_")] == []


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_keeps_its_base_and_takes_a_message(name):
    error = getattr(turnsight, name)("the cause")
    assert isinstance(error, ERRORS[name])
    assert str(error) == "the cause"


def test_each_fault_raises_its_error(light):
    with pytest.raises(turnsight.BundleError):
        turnsight.load("missing")
    with pytest.raises(turnsight.InputError):
        turnsight.load("turnsight-light", precision="fp64")
    with pytest.raises(turnsight.TranscriptError):
        light.score("missing.jsonl")
    with pytest.raises(turnsight.UnknownFormatError):
        light.score("examples/golden.py")
    with pytest.warns(turnsight.TranscriptWarning):
        assert light.score("no-turn.jsonl") == []


def test_a_models_attributes(home):
    model = turnsight.Model(home / "format-2", "int8", 1)
    manifest = json.loads(Path("format-2/hindsight.json").read_bytes())
    assert (model.name, model.precision, model.threads) == ("format-2", "int8", 1)
    assert model.base_rate == manifest["base_rate"]
    assert sorted(model.files) == ["encoder.int8.onnx", "level2.onnx", "reply.onnx", "tokenizer.json"]
    assert model.fingerprint in Path("settings/pyproject/pyproject.toml").read_text()
    assert model.bundle.file("tokenizer.json") == home / "format-2/tokenizer.json"
    assert (model.config.max_len, model.config.max_chars) == (manifest["max_len"], manifest["max_chars"])
    assert pickle.loads(pickle.dumps(model)).score(CHAT) == model.score(CHAT)


def test_a_model_scores_paths_traces_events_and_messages(light):
    scores = light.score(EXAMPLE)
    assert [score.turn for score in scores] == [1, 2, 3, 4]
    assert [score.turn for score in light.score(transcript=Path(EXAMPLE), last=True)] == [4]
    events = [trace.UserTurn("Fix it."), trace.Assistant("Done.")]
    forms = [turnsight.Trace(events), events, [trace.event_to_json(event) for event in events]]
    expected = pytest.approx(light.score(CHAT)[0].p_correction)
    assert [light.score(form)[0].p_correction for form in forms] == [expected] * 3


def test_a_scores_attributes_are_those_of_its_row(light):
    score = light.score(EXAMPLE, text=True)[0]
    values, row = attributes(score, "turnsight:Score"), score.to_json()
    assert isinstance(score.reply, turnsight.Reply)
    values["reply"] = attributes(score.reply, "turnsight:Reply")
    values["evidence"] = list(score.evidence)
    values["text"] = {"request": score.text.request, "answer": score.text.answer, "reply": score.text.reply}
    assert differences(values, row) == []
    assert score.likeliest_kind == "quality"
    assert turnsight.Score.from_json(row) == score
    assert dataclasses.replace(score, turn=9).turn == 9
    with pytest.raises(AttributeError):
        score.turn = 9


def test_evidence_is_a_tuple_of_facts(light):
    (score,) = light.score("every-event.jsonl")
    assert isinstance(score.evidence, tuple)
    assert turnsight.Fact(code="call_denied", line=8) in score.evidence


def test_results_can_be_made_by_hand():
    fact, reply = turnsight.Fact("tests_failed", 3), turnsight.Reply(5)
    score = turnsight.Score(None, None, "other", 1, 4, None, 0.5, {}, False, reply, "mine", evidence=(fact,))
    assert fact.description == "the last test run failed"
    assert differences([{"code": "tests_failed", "line": 3}], score.to_json()["evidence"]) == []
    assert turnsight.FileResult("chat.jsonl", (score,)).scores[0].reply.line == 5
    assert turnsight.AdapterScore(0.1, "answer", "prompt", True, None).p_wrong == 0.1


def test_score_file_reports_in_place_of_raising(light):
    result = light.score_file(path=EXAMPLE, last=True, text=True)
    assert isinstance(result, turnsight.FileResult)
    scores = tuple(light.score(EXAMPLE, last=True, text=True))
    expected = {"source": EXAMPLE, "scores": scores, "warnings": (), "error": None, "is_transcript": True}
    assert attributes(result, "turnsight:FileResult") == expected
    (warning,) = light.score_file("no-turn.jsonl").warnings
    assert isinstance(warning, str) and "no-turn.jsonl" in warning
    missing, other = light.score_file("missing.jsonl"), light.score_file("examples/golden.py")
    assert isinstance(missing.error, str) and "missing.jsonl" in missing.error
    assert (missing.is_transcript, other.is_transcript) == (True, False)


def test_a_live_conversation(light):
    live = light.conversation(session_id="s", agent="mine")
    assert isinstance(live, turnsight.Conversation)
    live.push(event={"kind": "user_turn", "text": "Fix it."})
    assert live.score() is None
    live.push(trace.Assistant("Done."))
    score = live.score()
    assert (score.session_id, score.agent) == ("s", "mine")
    assert score.p_correction == pytest.approx(light.score(CHAT)[0].p_correction)


def test_traces_and_their_events():
    (read,) = turnsight.read_traces(path="every-event.jsonl")
    assert isinstance(read, turnsight.Trace) and read.source == "every-event.jsonl"
    events = list(read.events)
    session = ["codex", "s", "/home/ada/app", "example-1", "2026-03-01T10:00:00+00:00", False]
    assert list(attributes(read.session, "turnsight.trace:Session").values()) == session
    assert all(isinstance(event, turnsight.Event) for event in events)
    for event in events:
        name = type(event).__name__
        assert getattr(trace, name)(**attributes(event, f"turnsight.trace:{name}")) == event
    kinds = [trace.event_from_json(trace.event_to_json(event)).kind for event in events]
    assert kinds[:5] == ["user_turn", "thinking", "tool_call", "tool_result", "diff"]
    assert (events[2].command, events[3].tests.failed, events[3].exception) == ("pytest", 1, "ValueError")


def test_read_traces_tells_of_what_it_skipped(tmp_path):
    path, heard = tmp_path / "damaged.jsonl", []
    lines = Path(EXAMPLE).read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:6], b"not JSON\n", *lines[6:]]))
    for read in turnsight.read_traces(path, warn=heard.append):
        list(read.events)
    assert [isinstance(message, str) for message in heard] == [True]


def test_an_adapter():
    adapter = turnsight.load_adapter("adapter", precision="fp32", threads=1, double_check_at=0, escalate_at=1)
    assert isinstance(adapter, turnsight.Adapter)
    assert (adapter.precision, adapter.spec.width, adapter.spec.base_model) == ("fp32", 32, "maker/tiny")
    assert (adapter.thresholds.double_check, adapter.thresholds.escalate) == (0, 1)
    chat = adapter.messages(prompt="Why?")
    assert [message["role"] for message in chat] == ["system", "user"]
    score = adapter.score(prompt="Why?", token_logprobs=[-0.1, -2.3])
    assert isinstance(score, turnsight.AdapterScore)
    assert (score.action, score.head, score.calibrated) == ("double-check", "answer", True)
    assert attributes(score, "turnsight:AdapterScore").items() <= score.to_json().items()
    assert adapter.score_hidden(adapter.backbone().hidden_state(chat), [-0.1, -2.3]).p_wrong == score.p_wrong
    assert pickle.loads(pickle.dumps(adapter)).score(chat, [-0.1, -2.3]) == score


def test_the_shipped_adapter_takes_hidden_states():
    adapter = turnsight.load_adapter()
    states = np.random.default_rng(0).normal(size=(2, 576))
    each = [adapter.score_hidden(hidden=state).p_wrong for state in states]
    assert [score.p_wrong for score in adapter.score_hidden_batch(hidden=states)] == pytest.approx(
        each, abs=1e-5
    )
    assert adapter.score_hidden(states[0], token_logprobs=[-0.1]).head == "answer"
