import json
import os

import numpy as np
import pytest

import turnsight
from check.runs import inverted_bundle
from made_up import conversation, write_lines
from turnsight.adapter.scorer import DEFAULT_ADAPTER
from turnsight.bundle.store import shipped
from turnsight.server.methods import Service, load_bundles
from turnsight.trace import UserTurn, trace_to_json
from turnsight.trace.canonical import event_to_json

REQUEST, ANSWER = {"kind": "user_turn", "text": "Fix it."}, {"kind": "assistant", "text": "Done."}


def test_hello_has_what_an_honest_interface_needs(client, model, adapter, example):
    hello, manifest = client.call("hello"), model.bundle.manifest
    about = hello["model"]
    assert (hello["protocol"], hello["version"]) == (1, turnsight.__version__)
    assert (about["hash"], about["precision"]) == (model.fingerprint, model.precision)
    assert (about["base_rate"], about["bands"]) == (manifest["base_rate"], manifest["bands"])
    assert hello["adapter"]["worth_using"] is adapter.spec.worth_using
    first = model.score(example)[0]
    for name, shown in (("kinds", first.kinds), ("reply_kinds", first.reply.kinds)):
        assert about[name] == {kind: kind in shown for kind in manifest["groups"]}
    assert hello["adapter"]["width"] == adapter.spec.width
    assert hello["limits"]["conversations"] == 3
    assert (about["calibrated_on"], about["calibration_warning"]) == ("the training corpus", None)


def test_hello_passes_on_a_warning_about_the_calibration(model, adapter, tmp_path):
    inverted = turnsight.load(inverted_bundle(model, tmp_path / "bundle"))
    assert "inverted" in Service(None, inverted, adapter, 1).hello()["model"]["calibration_warning"]


@pytest.mark.parametrize("options", [{}, {"last": True}, {"text": True}])
def test_score_file_gives_the_rows(client, model, example, options):
    rows = [score.to_json() for score in model.score(str(example), **options)]
    assert rows and client.call("score_file", path=str(example), **options) == rows


def test_a_files_warnings_go_to_the_log_or_on_request_to_the_client(client, example, tmp_path):
    damaged = tmp_path / "café ☕.jsonl"
    damaged.write_bytes(b"{cut\n".join(example.read_bytes().splitlines(keepends=True)))
    rows = client.call("score_file", path=str(damaged))
    (warning,) = client.log
    assert len(rows) == 4 and "damaged record" in warning

    client.send("score_file", {"path": str(damaged), "warnings": True}, id=5)
    assert client.read() == {"jsonrpc": "2.0", "method": "warning", "params": {"id": 5, "message": warning}}
    assert client.read()["result"] == rows


def test_a_file_with_no_boundary_gives_no_rows_and_says_why(client, tmp_path):
    assert client.call("score_file", path=str(write_lines(tmp_path / "asked.jsonl", [REQUEST]))) == []
    assert "no boundary" in client.log[0]


def test_a_path_that_is_no_transcript_gets_a_typed_error(client, tmp_path):
    (tmp_path / "notes.txt").write_text("milk")
    expected = {
        "-": "invalid_params",
        "": "invalid_params",
        tmp_path / "missing": "unreadable_file",
        "a\0b": "unreadable_file",
        "\ud83d": "unreadable_file",
        os.devnull: "unreadable_file",
        tmp_path / "notes.txt": "unknown_format",
        tmp_path: "unknown_format",
    }
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        (tmp_path / "link").symlink_to("pipe")
        expected |= {tmp_path / "pipe": "unreadable_file", tmp_path / "link": "unreadable_file"}
    assert {path: client.refusal("score_file", path=str(path)).split(":")[0] for path in expected} == expected


def test_interleaved_conversations_score_as_their_whole_traces_do(client, model):
    traces = [conversation(seed, turns=4)[0] for seed in range(3)]
    numbers = [client.call("open")["conversation"] for _ in traces]
    forecasts = [[] for _ in traces]
    for step in range(max(map(len, traces)) + 1):
        for events, number, seen in zip(traces, numbers, forecasts, strict=True):
            at_boundary = step == len(events) or (
                0 < step < len(events) and isinstance(events[step], UserTurn)
            )
            if at_boundary:
                seen.append(client.call("score", conversation=number)["p_correction"])
            if step < len(events):
                client.send("push", {"conversation": number, "event": event_to_json(events[step])})
    for events, seen in zip(traces, forecasts, strict=True):
        assert seen == pytest.approx([score.p_correction for score in model.score(events)], abs=1e-5)


def test_a_converted_transcript_can_be_pushed_whole(client, model, example):
    records = [record for trace in turnsight.read_traces(example) for record in trace_to_json(trace)]
    live = client.call("open", session_id="s-1", agent="mine")
    client.call("push", **live, events=records)
    row = client.call("score", **live)
    assert (row["session_id"], row["agent"], row["turn"]) == ("s-1", "mine", 4)
    assert row["p_correction"] == pytest.approx(model.score(example)[-1].p_correction, abs=1e-5)


def test_there_is_no_score_until_the_agent_acts_and_a_refused_push_adds_nothing(client):
    live = client.call("open")
    client.call("push", **live, event=REQUEST)
    refusal = client.refusal("push", **live, events=[ANSWER, {"kind": "assistant", "text": 3}])
    assert refusal.startswith("invalid_params: event 2: ")
    assert client.call("score", **live) is None
    client.call("push", **live, event=ANSWER | {"text": "half an emoji: \ud83d"})
    assert client.call("score", **live)["events"] == 1


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"kind": "assistant", "content": "Done."}, "no `text`, and `content` is unknown"),
        ({"kind": "tool_call", "tool": "Bash", "input": {}}, "no `args`, and `input` is unknown"),
        ({"kind": "tool_result", "text": "1 failed", "is_error": True}, "no `status`"),
        ({"kind": "tool_result", "text": "1 failed", "status": "failed"}, "`status` must be one of ok, "),
        ({"kind": "tool_call", "tool": "sh", "op": "exec"}, "`op` must be one of read, "),
    ],
)
def test_a_slip_in_an_event_is_refused_and_not_scored_as_empty(client, event, cause):
    assert cause in client.refusal("push", **client.call("open"), events=[REQUEST, event])


def test_an_event_may_leave_fields_out_or_add_its_own(client):
    live = client.call("open")
    events = [REQUEST | {"mine": 1}, {"kind": "tool_result", "call_id": "1", "time": "now"}, ANSWER]
    client.call("push", **live, events=events)
    assert client.call("score", **live)["events"] == 2


def test_the_cap_refuses_and_evicts_nothing_and_numbers_are_not_reused(client):
    assert [client.call("open")["conversation"] for _ in range(3)] == [1, 2, 3]
    assert client.refusal("open").startswith("too_many_conversations")
    client.call("close", conversation=1.0)  # as a language with only floats writes it
    assert client.call("open") == {"conversation": 4}
    for method in ("push", "score", "close"):
        assert client.refusal(method, conversation=1).startswith("unknown_conversation")


@pytest.mark.parametrize(
    ("method", "params", "cause"),
    [
        ("hello", {"loud": True}, "takes no parameters"),
        ("score_file", {}, "missing required field `path`"),
        ("score_file", {"file": "a"}, "takes only `path`, `last`"),
        ("score_file", {"path": 0}, "Expected `str`, got `int` - at `$.path`"),
        ("score_file", {"path": "a", "text": "no"}, "Expected `bool`, got `str` - at `$.text`"),
        ("score", {"conversation": True}, "Expected `int`, got `bool`"),
        ("score", {"conversation": "1"}, "Expected `int`, got `str`"),
        ("score", {"\ud83d": 1}, "takes only `conversation`"),
        ("push", {"conversation": 1}, "exactly one of"),
        ("push", {"conversation": 1, "event": REQUEST, "events": []}, "exactly one of"),
        ("push", {"conversation": 1, "event": {"kind": []}}, "`kind` must be one of"),
        ("push", {"conversation": 1, "events": ["hi"]}, "a JSON object"),
        ("push", {"conversation": 1, "event": {"x": json.loads("[" * 700 + "]" * 700)}}, ""),
        ("adapter_score", {}, "exactly one of"),
        ("adapter_score", {"hidden": [0.5]}, "has width 1"),
        ("adapter_score", {"hidden": [[1], 2]}, "not an array of numbers"),
        ("adapter_score", {"hidden": [1e300]}, "infinite"),
        ("adapter_score", {"hidden": [0.5], "base_model": "gpt2"}, "not 'gpt2'"),
        ("adapter_score", {"hidden": [0.5], "layer": 0}, "`layer` is -1, not 0"),
        ("adapter_score", {"hidden": [0.5], "position": "mean"}, "not 'mean'"),
    ],
)
def test_wrong_parameters_are_named(client, method, params, cause):
    client.call("open")
    refusal = client.refusal(method, **params)
    assert refusal.startswith("invalid_params") and cause in refusal


def test_adapter_score_equals_the_librarys(client, adapter):
    hidden = np.random.default_rng(0).normal(size=adapter.spec.width).tolist()
    for logprobs in (None, [-0.1, -2.0]):
        result = client.call("adapter_score", hidden=hidden, token_logprobs=logprobs, layer=-1)
        assert result == adapter.score_hidden(hidden, logprobs).to_json()
    assert "has no base graph" in client.refusal("adapter_score", prompt="Why?")


def test_a_bundle_that_holds_only_an_adapter_is_served_beside_the_shipped_forecast(model, tmp_path):
    source = shipped(DEFAULT_ADAPTER)
    manifest = json.loads((source / "hindsight.json").read_text())
    manifest["adapter"]["base_model"] = "mine"
    (tmp_path / "hindsight.json").write_text(json.dumps(manifest))
    (tmp_path / "adapter.onnx").write_bytes((source / "adapter.onnx").read_bytes())
    for folders in ((tmp_path, None), (None, tmp_path)):
        forecast, adapter = load_bundles(*folders, precision=None, threads=1)
        assert (forecast.fingerprint, adapter.spec.base_model) == (model.fingerprint, "mine")
