import hashlib
import json

import pytest
import safetensors.torch
import torch

import turnsight
from bundles import forecasts, random_checkpoint, through_torch
from made_up import conversation
from turnsight_export.bundle import DEFAULT_CHECKPOINT, export_bundle
from turnsight_export.networks import encoders

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def test_the_manifest_hashes_every_file(transformer_bundle):
    hashes = json.loads((transformer_bundle / "hindsight.json").read_text())["sha256"]
    assert set(hashes) == {"encoder.onnx", "level2.onnx", "tokenizer.json"}
    for name, digest in hashes.items():
        assert hashlib.sha256((transformer_bundle / name).read_bytes()).hexdigest() == digest


def test_a_graph_that_disagrees_with_pytorch_is_not_put_in_place(roberta, tmp_path, monkeypatch):
    checkpoint, pooled = random_checkpoint(tmp_path / "checkpoint", roberta), encoders.pooled
    # Tracing takes a Python integer for a constant: right at the traced length, and wrong at any other.
    monkeypatch.setattr(encoders, "pooled", lambda states, mask: pooled(states, mask) * int(mask.shape[1]))
    with pytest.raises(turnsight.ExportError, match="ONNX and PyTorch differ"):
        export_bundle(tmp_path / "out", checkpoint)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]


def test_a_checkpoint_with_other_layers_points_to_its_onnx_folder(tmp_path):
    torch.save({"ver.core.weight_ih_l0": torch.zeros(3, 3)}, tmp_path / "model.pt")
    with pytest.raises(turnsight.BundleError, match="onnx/ folder"):
        export_bundle(tmp_path / "out", tmp_path)


def test_a_checkpoint_may_hold_only_tensors(tmp_path):
    torch.save({"ver.path": tmp_path}, tmp_path / "model.pt")
    with pytest.raises(turnsight.BundleError, match="more than tensors"):
        export_bundle(tmp_path / "out", tmp_path)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "tokenizer.json").write_text("mine")
    with pytest.raises(turnsight.ExportError, match="holds other files"):
        export_bundle(tmp_path)
    assert (tmp_path / "tokenizer.json").read_text() == "mine"


def test_one_folder_holds_a_forecast_and_an_adapter(model, example, tmp_path):
    nn = torch.nn
    head = nn.Sequential(
        nn.LayerNorm(20), nn.Linear(20, 5), nn.GELU(), nn.Dropout(0.1), nn.Linear(5, 1)
    ).eval()
    safetensors.torch.save_file(head.state_dict(), tmp_path / "adapter.safetensors")
    (tmp_path / "config.json").write_text("{}")
    export_bundle(tmp_path / "both", DEFAULT_CHECKPOINT.with_name("turnsight-light"), adapter=tmp_path)
    with pytest.raises(turnsight.ExportError, match="holds a forecast"):
        export_bundle(tmp_path / "both", adapter=tmp_path)
    state = torch.randn(20)
    scored = turnsight.load_adapter(tmp_path / "both").score_hidden(state.numpy())
    assert scored.p_wrong == pytest.approx(head(state).sigmoid().item(), abs=1e-5)
    assert len(turnsight.load(tmp_path / "both").score(example)) == len(model.score(example))


@pytest.mark.slow
@pytest.mark.parametrize("exporter", ["torch", "optimum"])
@pytest.mark.parametrize("real", [True, False], ids=["minilm", "roberta"])
def test_either_exporter_scores_as_pytorch_does(roberta, tmp_path, exporter, real):
    if exporter == "optimum":
        pytest.importorskip("optimum.exporters.onnx")
    checkpoint = random_checkpoint(tmp_path / "checkpoint", MINILM if real else roberta)
    export_bundle(tmp_path / "bundle", checkpoint, exporter=exporter)
    events, _ = conversation(4)
    scores = turnsight.load(tmp_path / "bundle").score(events)
    assert forecasts(scores) == pytest.approx(through_torch(checkpoint, events), abs=1e-5)
