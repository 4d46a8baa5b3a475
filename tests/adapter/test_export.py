import json

import numpy as np
import onnx
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from turnsight import BundleError, ExportError, load_adapter
from turnsight.adapter import backbone
from turnsight.bundle.graph import Graph
from turnsight_export.adapter import base_graph


@pytest.mark.parametrize(("width", "dtype"), [(10, torch.float32), (576, torch.bfloat16), (2048, torch.half)])
def test_an_adapter_of_any_width_gives_pytorchs_logits(publish, export, width, dtype):
    adapter = publish(width, dtype)
    hidden = torch.randn(5, width) * 20
    (logits,) = Graph(export(adapter.folder) / "adapter.onnx", 1).run({"hidden": hidden.numpy()}, "logits")
    np.testing.assert_allclose(logits, adapter.head(hidden), atol=1e-5, rtol=0)


def test_the_manifest_says_what_the_adapter_reads(head_bundle):
    entry = json.loads((head_bundle / "hindsight.json").read_text())["adapter"]
    described = [entry[key] for key in ("base_model", "width", "layer", "position", "calibration")]
    assert described == ["maker/tiny", 32, -1, "last", None]


def test_the_runtime_follows_the_published_recipe(full_bundle, published, language_models):
    tokenizer = transformers.AutoTokenizer.from_pretrained(language_models["llama"])
    network = transformers.AutoModelForCausalLM.from_pretrained(language_models["llama"])
    adapter = load_adapter(full_bundle)
    for text in ["?", "Où est {{ la }} gare ? </s> 🚉", "word " * 30]:
        chat = [{"role": "user", "content": text}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        state = network(**inputs, output_hidden_states=True).hidden_states[-1][0, -1].detach()
        assert adapter.backbone().token_ids(chat) == inputs["input_ids"][0].tolist()
        assert adapter.score(text).p_wrong == pytest.approx(published.head(state).sigmoid().item(), abs=1e-4)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_chunks_and_the_cached_system_prompt_change_nothing(
    export, publish, language_models, architecture, monkeypatch
):
    bundle = export(
        publish(system_prompt="Answer in one short sentence.").folder, language_models[architecture]
    )
    adapter, lengths, run = load_adapter(bundle), [], Graph.run
    chat = adapter.messages("word " * 9)
    ids = adapter.backbone().token_ids(chat)
    whole, same = Graph(bundle / "base.onnx", 1).run({"input_ids": np.array([ids, ids])}, "hidden")[0]
    np.testing.assert_allclose(whole, same, atol=1e-5)

    def counted(self, feeds, *outputs):
        lengths.append(feeds["input_ids"].size)
        return run(self, feeds, *outputs)

    monkeypatch.setattr(backbone, "CHUNK", 7)
    monkeypatch.setattr(Graph, "run", counted)
    np.testing.assert_allclose(adapter.backbone().hidden_state(chat), whole, atol=1e-4)
    assert (max(lengths), sum(lengths)) == (7, len(ids))
    lengths.clear()
    np.testing.assert_allclose(adapter.backbone().hidden_state(chat), whole, atol=1e-4)
    assert sum(lengths) < len(ids) - 7


def test_an_architecture_without_attention_is_refused(export, published, language_models):
    with pytest.raises(ExportError, match="does not export"):
        export(published.folder, language_models["mamba"])


def test_a_bundle_is_joined_with_its_base_as_its_checkpoint_is(
    export, head_bundle, full_bundle, language_models
):
    joined = load_adapter(export(head_bundle, language_models["llama"]))
    assert joined.score("Why?") == load_adapter(full_bundle).score("Why?")


def test_the_base_graph_ends_at_the_hidden_state(full_bundle, language_models):
    graph = onnx.load(full_bundle / "base.onnx").graph
    vocabulary = transformers.AutoConfig.from_pretrained(language_models["llama"]).vocab_size
    assert [output.name for output in graph.output] == ["hidden", "present"]
    assert sum(vocabulary in weights.dims for weights in graph.initializer) == 1  # the embeddings


def test_a_large_graph_keeps_its_weights_in_a_checked_file(export, published, language_models, monkeypatch):
    monkeypatch.setattr(base_graph, "MAX_INLINE_BYTES", 1000)
    bundle = export(published.folder, language_models["gpt2"])
    assert load_adapter(bundle).score("Why?") != load_adapter(bundle).score("Why not?")
    with (bundle / "base.onnx.data").open("ab") as weights:
        weights.write(b"x")
    with pytest.raises(BundleError, match=r"base\.onnx\.data: damaged"):
        load_adapter(bundle).score("Why?")


def test_a_graph_that_strays_from_transformers_is_refused(export, published, language_models, monkeypatch):
    forward = base_graph.LastHiddenState.forward
    monkeypatch.setattr(
        base_graph.LastHiddenState, "forward", lambda self, ids, *past: forward(self, ids // 2, *past)
    )
    with pytest.raises(ExportError, match="ONNX and PyTorch differ"):
        export(published.folder, language_models["llama"])


@pytest.mark.parametrize(
    ("adapter", "cause"),
    [({"width": 16}, "width 32, but the adapter takes 16"), ({"base_sha256": "00"}, "not the weights")],
)
def test_another_models_adapter_is_refused(publish, export, language_models, adapter, cause):
    with pytest.raises(ExportError, match=cause):
        export(publish(**adapter).folder, language_models["llama"])


def test_a_mistyped_model_folder_is_not_looked_up_on_the_hub(export, published, tmp_path):
    with pytest.raises(ExportError, match="no such model folder"):
        export(published.folder, str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: {f"net.{name}": one for name, one in tensors.items()}, "no matrix `1.weight`"),
        (lambda tensors: tensors | {"4.bias": torch.zeros(2)}, r"`4.bias` is \[2\], and should be \[1\]"),
        (lambda tensors: tensors | {"4.bias": torch.tensor([torch.nan])}, "NaN"),
    ],
)
def test_other_tensors_are_refused(publish, export, change, cause):
    weights = publish().folder / "adapter.safetensors"
    save_file(change({name: one.clone() for name, one in load_file(weights).items()}), weights)
    with pytest.raises(BundleError, match=cause):
        export(weights.parent)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"layer": 12}, "layer 12"),
        ({"thresholds": {"escalate": 0.1}}, "order"),
        ({"calibration": 3}, "damaged"),
        ({"turnsight_version": 3}, "adapter version 3 is unknown"),
        ({"probes": [{"messages": [{}], "state": "AAA="}] * 2}, "each of 32 finite numbers"),
        ({"fallback_head": {"bias": 0}}, "domain.safetensors: missing"),
    ],
)
def test_settings_that_the_runtime_cannot_honour_are_refused(publish, export, config, cause):
    with pytest.raises(BundleError, match=cause):
        export(publish(**config).folder)
