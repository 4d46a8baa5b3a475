import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from turnsight import BundleError, InputError, load_adapter
from turnsight.adapter import Thresholds
from turnsight.adapter.backbone import ChatTemplate
from turnsight.adapter.inputs import as_messages

STATES = np.random.default_rng(0).normal(size=(3, 32))
CHAT = [{"role": "user", "content": "Why <b> & é?"}]


def test_hidden_states_need_no_base_graph(head_bundle, published):
    adapter = load_adapter(head_bundle)
    expected = published.head(torch.tensor(STATES).float()).sigmoid().flatten().tolist()
    assert [one.p_wrong for one in adapter.score_hidden_batch(STATES)] == pytest.approx(expected, abs=1e-6)
    for state in (STATES[0], STATES[:1], STATES[0].tolist(), torch.tensor(STATES[0])):
        assert adapter.score_hidden(state).p_wrong == pytest.approx(expected[0], abs=1e-6)
    with pytest.raises(BundleError, match=r"no base graph.*--base maker/tiny"):
        adapter.score("Why?")


def test_stored_calibration_and_thresholds_apply_until_overridden(publish, export):
    adapter = publish(calibration={"a": 0.5, "b": 3}, thresholds={"double_check": 0.1, "escalate": 0.999})
    bundle = export(adapter.folder)
    logit = adapter.head(torch.tensor(STATES[0]).float())
    score = load_adapter(bundle).score_hidden(STATES[0])
    assert score.p_wrong == pytest.approx((logit / 2 + 3).sigmoid().item(), abs=1e-6)
    assert (score.action, score.calibrated) == ("double-check", True)
    assert load_adapter(bundle, escalate_at=0.05).score_hidden(STATES[0]).action == "escalate"
    assert load_adapter(bundle, double_check_at=1).score_hidden(STATES[0]).action == "answer"


def test_a_threshold_belongs_to_the_more_careful_action():
    actions = [Thresholds(0.2, 0.6).action(p) for p in (0.19, 0.2, 0.59, 0.6)]
    assert actions == ["answer", "double-check", "double-check", "escalate"]


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (np.zeros(31), "width 31, but this adapter takes 32"),
        (np.full(32, np.nan), "NaN"),
        (np.full(32, 1e300), "infinite"),
        (np.zeros((1, 5, 32)), "last token"),
        (STATES, "one hidden state, not 3"),
        (["x"] * 32, "must hold numbers"),
        ([[1], [1, 2]], "not an array"),
    ],
)
def test_a_bad_hidden_state_is_named(head_bundle, state, cause):
    with pytest.raises(InputError, match=cause):
        load_adapter(head_bundle).score_hidden(state)


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        (" ", "empty"),
        ([], "at least one message"),
        ([{"role": "User", "content": "Why?"}], "lower-case"),
        (["Why?"], "message 1 must be an object"),
        ([{"role": "user", "content": [{"type": "image"}]}], "text parts"),
        ([*CHAT, {"role": "assistant", "content": "Because."}], "before its answer"),
        ("\ud800", "not valid Unicode"),
        ("x " * 300, "past the model's context length of 256"),
    ],
)
def test_a_bad_prompt_is_named(full_bundle, prompt, cause):
    with pytest.raises(InputError, match=cause):
        load_adapter(full_bundle).score(prompt)


def test_what_a_bundle_lacks_is_named(full_bundle, tmp_path):
    with pytest.raises(BundleError, match="no int8 base graph"):
        load_adapter(full_bundle, precision="int8")
    with pytest.raises(InputError, match="no answer head"):
        load_adapter(full_bundle).score_hidden(STATES[0], [-0.1])
    with pytest.raises(InputError, match="no answer-state head"):
        load_adapter(full_bundle).score("Why?", [-0.1], "Because.")
    for manifest, cause in [
        ({}, "holds no adapter"),
        ({"adapter": {}}, "missing required field"),
        ({"adapter": 1}, "damaged"),
    ]:
        (tmp_path / "hindsight.json").write_text(json.dumps({"format": 1, **manifest}))
        with pytest.raises(BundleError, match=cause):
            load_adapter(tmp_path)


def test_the_system_prompt_of_training_yields_to_the_callers():
    brief, own = {"role": "system", "content": "Be brief."}, {"role": "system", "content": "Mine."}
    parts = [{"role": "user", "content": [{"type": "text", "text": CHAT[0]["content"]}]}]
    assert as_messages(CHAT[0]["content"], "Be brief.") == as_messages(parts, "Be brief.") == [brief, *CHAT]
    assert as_messages([own, *CHAT], "Be brief.") == [own, *CHAT]


@pytest.mark.parametrize(
    "source",
    [
        "  {% for m in messages %}\n  {{ m | tojson }}{% break %}\n  {% endfor %}\n{{ eos_token }}\n",
        "{% generation %}{{ messages | tojson(indent=2) }}{% endgeneration %}{{ tools is none }}",
        "{% set it = namespace(n=1) %}{% set it.n = it.n + 1 %}{{ it.n }} {{ strftime_now('%Y') | length }}",
    ],
)
def test_templates_render_as_in_transformers(language_models, source):
    tokenizer = transformers.AutoTokenizer.from_pretrained(language_models["llama"])
    expected = tokenizer.apply_chat_template(CHAT, chat_template=source, tokenize=False)
    assert ChatTemplate(source, tokenizer.special_tokens_map).render(CHAT) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
    ],
)
def test_a_template_stays_in_its_sandbox(source, cause):
    with pytest.raises(InputError, match=cause):
        ChatTemplate(source, {}).render(CHAT)


@pytest.mark.parametrize("source", ["{% if %}", "{% for m in messages %}" * 30 + "{% endfor %}" * 30])
def test_a_template_that_does_not_compile_is_a_damaged_bundle(source):
    with pytest.raises(BundleError, match="template is damaged"):
        ChatTemplate(source, {})


def test_the_working_directory_may_change_after_loading(full_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(full_bundle.parent)
    adapter = load_adapter(full_bundle.name)
    monkeypatch.chdir(tmp_path)
    expected = load_adapter(full_bundle).score("Why?")
    assert pickle.loads(pickle.dumps(adapter)).score("Why?") == adapter.score("Why?") == expected


def test_threads_and_pickles_give_the_same_scores(full_bundle):
    adapter, prompts = load_adapter(full_bundle, escalate_at=0.4), [f"Why {n}?" for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(adapter.score, prompts))
    assert scores == list(map(pickle.loads(pickle.dumps(adapter)).score, prompts))


def test_scoring_a_prompt_imports_no_training_library(full_bundle):
    script = (
        "import sys, turnsight.cli; turnsight.load_adapter(sys.argv[1]).score('Why?');"
        "print(*{'torch', 'transformers', 'onnx', 'turnsight_export'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, full_bundle], text=True).strip() == ""
