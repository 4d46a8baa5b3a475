import json

import numpy as np
import pytest

import turnsight
from bundles import as_published, forecasts, random_checkpoint, through_graphs
from made_up import conversation
from turnsight.bundle.folder import Bundle
from turnsight.scoring.rendering import features, render
from turnsight.trace import Assistant, Harness, SessionEnd, Thinking, UserTurn, diff, tool_call, tool_result
from turnsight.trace.boundaries import boundaries
from turnsight_export.bundle import export_bundle


def test_the_reference_runtimes_conformance_data(shared):
    folder = shared / "hindsight-v4"
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    config = Bundle.open(folder).require_forecast()
    events = [event for trace in turnsight.read_traces(folder / "trace.jsonl") for event in trace.events]

    assert [render(event, config.max_chars) for event in events] == expected["texts"]
    np.testing.assert_allclose(features(events), expected["feats"], atol=1e-4)
    assert [at.start + len(at.window) for at, _ in boundaries(events, config.window)] == [11, 17]
    for row in expected["boundaries"]:
        correction, kinds = config.heads([row["logit_corr"], *row["logits_grp"]])
        assert correction == pytest.approx(row["p_corr"], abs=1e-6)
        assert kinds == pytest.approx(row["p_grp"], abs=1e-6)


CRASH = "Traceback (most recent call last)\nKeyError: 1\n2 failed, 3 passed"


@pytest.mark.parametrize(
    ("event", "text", "numbers"),
    [
        (UserTurn("héllo"), "USER\nhéllo", {0: 1, 27: 0.1792}),
        (
            Assistant("a" * 100 + "b" * 200),
            f"AGENT\n{'a' * 60}\n...[clipped]...\n{'b' * 120}",
            {1: 1, 27: 0.5707},
        ),
        (Thinking("c" * 61), f"THINK\n{'c' * 20}\n...[clipped]...\n{'c' * 40}", {2: 1, 27: 0.4127}),
        (tool_call("Bash", {"command": "git log"}), "CALL Bash op=git path=\ngit log", {3: 1, 13: 1}),
        (
            tool_call("Grep", {"path": "é", "n": 2}),
            'CALL Grep op=search path=é\n{"path": "\\u00e9", "n": "2"}',
            {3: 1, 12: 1},
        ),
        (
            tool_result(CRASH, "error"),
            f"RESULT status=error tests=3p/2f/0e traceback\n{CRASH}",
            {4: 1, 17: 1, 27: 0.4174, 28: 0.4174, 31: 1, 32: 1, 35: 1},
        ),
        (
            diff("a.py", ["-x\n+y", "+z"]),
            "DIFF a.py +2 -1\n-x\n+y\n+z",
            {5: 1, 29: 0.1831, 30: 0.1155, 38: 0.3662},
        ),
        (Harness("compaction"), "HARNESS compaction \n", {6: 1, 25: 1}),
        (SessionEnd(), "END", {7: 1, 37: 1}),
    ],
)
def test_text_and_features(event, text, numbers):
    (row,) = features([event], start=3)
    assert render(event, 180) == text
    assert {index: row[index] for index in np.flatnonzero(row)} == pytest.approx(numbers | {36: 0.1733})


@pytest.mark.parametrize(("summary", "req"), [(False, True), (True, True), (True, False), (False, False)])
def test_a_published_bundle_scores_as_the_format_defines(roberta, tmp_path, summary, req):
    export_bundle(
        tmp_path / "ours", random_checkpoint(tmp_path / "checkpoint", roberta, summary=summary, req=req)
    )
    root = as_published(tmp_path / "ours", tmp_path / "published")
    events, _ = conversation(1, max_calls=20)
    expected = through_graphs(root / "onnx", events)
    assert np.ptp(expected) > 0.02

    for folder in (root, root / "onnx"):
        model = turnsight.load(folder)
        scores = model.score(events)
        assert forecasts(scores) == pytest.approx(expected, abs=1e-5)
    assert list(scores[0].kinds) == ["not_done", "quality"]
    assert scores[0].reply.p_correction is None
    assert model.base_rate is None
    assert forecasts(model.score(events, last=True)) == pytest.approx(expected[-1:], abs=1e-5)
    live = model.conversation()
    for event in events:
        live.push(event)
    assert live.score().p_correction == pytest.approx(expected[-1], abs=1e-5)
