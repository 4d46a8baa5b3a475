import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import turnsight
from bundles import as_published, forecasts
from made_up import conversation, write_corpus
from turnsight.bundle.graph import Graph
from turnsight.scoring.tokenizer import padded
from turnsight_export.int8 import bundle as quantizing
from turnsight_export.int8.fidelity import Fidelity


@pytest.fixture
def published(transformer_bundle, tmp_path):
    root = as_published(transformer_bundle, tmp_path / "published")
    quantizing.add_int8(root)
    return root


def manifest(root):
    return json.loads((root / "onnx/hindsight.json").read_text())


def test_int8_is_near_fp32_and_is_not_the_default_unjudged(published):
    events, _ = conversation(5)
    exact, rounded = turnsight.load(published), turnsight.load(published, precision="int8")
    assert exact.precision == "fp32"
    assert forecasts(rounded.score(events)) == pytest.approx(forecasts(exact.score(events)), abs=0.02)
    assert forecasts(rounded.score(events)) != forecasts(exact.score(events))


def test_a_vector_depends_on_neither_batch_mates_nor_padding(published):
    graph, random = Graph(published / "onnx/encoder.int8.onnx", 1), np.random.default_rng(0)
    texts = [random.integers(3, 250, length) for length in (3, 17, 40, 41, 150)]
    (together,) = graph.run(padded(texts), "embedding")
    alone = [graph.run(padded([text]), "embedding")[0][0] for text in texts]
    np.testing.assert_allclose(together, alone, atol=1e-5)


def test_no_pair_of_products_can_overflow_16_bits(published):
    graph = onnx.load(published / "onnx/encoder.int8.onnx").graph
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [inner for node in graph.node for option in node.attribute for inner in option.g.node]
    weights = [tensors[node.input[1]] for node in nodes if node.op_type == "DynamicQuantizeMatMul"]
    assert len(weights) == 6
    assert all(2 * 255 * int(np.abs(matrix).max()) < 2**15 for matrix in weights)


def test_a_bundle_without_int8_says_how_to_get_it(transformer_bundle):
    with pytest.raises(turnsight.BundleError, match="turnsight quantize"):
        turnsight.load(transformer_bundle, precision="int8")


def test_too_few_boundaries_give_no_verdict(cli, transformer_bundle, corpus, tmp_path):
    folder = shutil.copytree(transformer_bundle, tmp_path / "onnx")
    done = cli("quantize", folder, corpus, "--labels", corpus.parent / "labels.jsonl")
    assert done.returncode == 0
    assert "no verdict: that takes 500 boundaries, and there are 240" in done.stderr
    assert manifest(tmp_path)["int8"]["verdict"] is None


@pytest.mark.parametrize(
    ("breaches", "needed_speed_up", "precision"),
    [([], 0, "int8"), ([], 1e9, "fp32"), (["too far"], 0, "fp32")],
)
def test_int8_becomes_the_default_only_if_it_passed_and_is_faster(
    published, tmp_path, monkeypatch, breaches, needed_speed_up, precision
):
    monkeypatch.setattr(quantizing, "_MIN_SPEED_UP", needed_speed_up)
    monkeypatch.setattr(Fidelity, "breaches", breaches)
    quantizing.judge_int8(
        published, [str(write_corpus(tmp_path, files=63))], tmp_path / "labels.jsonl", threads=1
    )
    verdict = manifest(published)["int8"]["verdict"]
    assert (verdict["boundaries"], verdict["passed"]) == (504, not breaches)
    assert verdict["auroc_change"] is not None
    quantizing.add_int8(published)
    assert manifest(published)["int8"]["verdict"] == verdict
    assert turnsight.load(published).precision == precision


EXACT = np.linspace(0.1, 0.3, 1000)


def moved(rows, by):
    other = EXACT.copy()
    other[rows] += by
    return other


@pytest.mark.parametrize(
    ("other", "breach"),
    [
        (EXACT + 0.004, None),
        (EXACT + 0.006, "mean change"),
        (moved(0, 0.06), "largest change"),
        (moved(slice(900, 905), -0.01), None),
        (moved(slice(900, 906), -0.01), "top tenth"),
        (moved(slice(500, 600), -0.01), "AUROC"),
    ],
)
def test_each_limit_of_the_verdict(other, breach):
    fidelity = Fidelity.of(EXACT, other, {row: 500 <= row < 600 for row in range(1000)})
    assert fidelity.passed == (breach is None)
    assert [breach in limit for limit in fidelity.breaches] == [True] * (breach is not None)


def test_the_default_bundle_ships_int8_that_passed(model, example):
    assert model.bundle.manifest["int8"]["verdict"]["passed"]
    rounded = turnsight.load(precision="int8").score(example)
    assert forecasts(rounded) == pytest.approx(forecasts(model.score(example)), abs=0.005)
