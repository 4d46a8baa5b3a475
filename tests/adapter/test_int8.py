import json
import shutil

import pytest

from benchmarks import adapter as benchmark
from turnsight import load_adapter
from turnsight.bundle.folder import Bundle
from turnsight_export.adapter.base_graph import add_int8
from turnsight_export.staging import write_manifest


@pytest.fixture(scope="module")
def both_precisions(full_bundle, tmp_path_factory):
    folder = shutil.copytree(full_bundle, tmp_path_factory.mktemp("int8") / "bundle")
    write_manifest(folder, {"adapter": add_int8(Bundle.open(folder), folder)})
    return folder


def test_int8_is_smaller_close_and_not_the_default(both_precisions):
    exact, rough = load_adapter(both_precisions), load_adapter(both_precisions, precision="int8")
    assert exact.precision == "fp32"
    assert 0 < abs(rough.score("Why?").p_wrong - exact.score("Why?").p_wrong) < 0.05
    assert (both_precisions / "base.int8.onnx").stat().st_size < (
        both_precisions / "base.onnx"
    ).stat().st_size


def test_an_adapter_without_its_base_is_left_as_it_is(head_bundle, tmp_path):
    bundle = Bundle.open(head_bundle)
    assert add_int8(bundle, tmp_path) == bundle.manifest["adapter"]
    assert not any(tmp_path.iterdir())


def test_the_benchmark_rewrites_only_its_own_table(
    both_precisions, publish, language_models, tmp_path, monkeypatch
):
    page = shutil.copy(benchmark.PAGE, tmp_path / "page.md")
    for name, value in {"PAGE": page, "RESULTS": tmp_path / "results.json"}.items():
        monkeypatch.setattr(benchmark, name, value)
    monkeypatch.setattr(benchmark, "workloads", lambda: {"short": [["Why?"], ["How?"]]})
    checkpoint, before = publish(base_model=language_models["llama"]).folder, page.read_text("utf-8")
    benchmark.main(["--adapter", str(checkpoint), "--model", str(both_precisions)])
    results = json.loads((tmp_path / "results.json").read_text())["speed"]
    opening, table, ending = page.read_text("utf-8").split("benchmarks.adapter: speed")
    assert benchmark.speed_text(results) in table
    assert before.startswith(opening)
    assert before.endswith(ending)


@pytest.mark.slow
def test_the_benchmarks_variants_agree_on_the_real_model(capsys):
    benchmark.main(["--quick"])
    assert "agree" in capsys.readouterr().out
