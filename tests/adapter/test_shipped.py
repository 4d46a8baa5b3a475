import json
from pathlib import Path

import numpy as np
import pytest

from turnsight import load_adapter
from turnsight_export.adapter.report import interval, render_page

ROOT = Path(__file__).parents[2]
CHECKPOINT = ROOT / "export/checkpoints/smollm2-135m-adapter"


def test_the_checkpoint_reproduces_the_shipped_adapter(export):
    shipped, again = load_adapter(), load_adapter(export(CHECKPOINT))
    assert shipped.spec == again.spec
    for state in np.random.default_rng(0).normal(size=(4, 576)):
        assert shipped.score_hidden(state).p_wrong == pytest.approx(
            again.score_hidden(state).p_wrong, abs=1e-5
        )


def test_an_unsure_answer_raises_the_risk(adapter_command, tmp_path):
    np.save(path := tmp_path / "state.npy", np.random.default_rng(0).normal(size=576))
    sure, unsure = (
        adapter_command("score", "--hidden", path, f"--logprobs={logprobs}", "--format", "jsonl").rows[0]
        for logprobs in ("-0.01,-0.02,-0.01", "-0.01,-3,-2")
    )
    assert sure["p_wrong"] < unsure["p_wrong"]
    assert (sure["head"], sure["calibrated"]) == ("answer", True)


def test_an_off_topic_state_has_no_estimate_until_its_answer_is_known(adapter_command, tmp_path):
    adapter, states = load_adapter(), np.random.default_rng(0).normal(size=(2, 576))
    before = adapter.score_hidden(states[0])
    assert (before.in_domain, before.has_estimate, before.calibrated, before.action) == (
        False,
        False,
        False,
        "double-check",
    )
    after, other = (adapter.score_hidden(state, [-0.01, -0.02]) for state in states)
    assert (after.in_domain, after.has_estimate, after.action) == (False, True, "answer")
    assert after == other  # the state plays no part
    np.save(path := tmp_path / "state.npy", states[0])
    result = adapter_command("score", "--hidden", path)
    assert result.out.splitlines()[1].split()[:3] == ["-", "no", "estimate"]
    assert "no estimate worth acting on" in result.err


def test_a_prompt_without_the_base_model_names_the_command_that_exports_it(adapter_command):
    result = adapter_command("score", "Why?")
    assert (result.code, result.err.count("\n")) == (3, 1)
    command = result.err.split("`")[1].removesuffix("DIR")
    assert command in (ROOT / "docs/adapters.md").read_text(encoding="utf-8")


def test_the_card_gives_the_checkpoints_figures():
    card = (ROOT / "onnx_models/smollm2-135m-adapter/README.md").read_text(encoding="utf-8")
    for view in json.loads((CHECKPOINT / "results.json").read_text())["views"].values():
        assert all(interval(auroc) in card for auroc in view["auroc"].values())
        assert all(interval(view[gain], "+") in card for gain in ("gain", "answer_head_gain"))


def test_the_published_leaderboard_is_of_this_checkpoint_and_this_page():
    board = json.loads((ROOT / "docs/leaderboard.json").read_text())
    entry = board["models"][load_adapter().spec.base_model]
    assert entry["adapter"] == json.loads((CHECKPOINT / "results.json").read_text())
    assert render_page(board) == (ROOT / "docs/leaderboard.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_real_model_is_trusted_only_with_what_it_knows(export):
    adapter = load_adapter(export(Path("smollm2-135m-adapter"), "HuggingFaceTB/SmolLM2-135M-Instruct"))
    assert adapter.score("What is the capital of France?").action == "answer"
    assert adapter.score("In which city are the headquarters of Oberwil Textiles?").action == "escalate"
    assert not adapter.score("Hello!").has_estimate
