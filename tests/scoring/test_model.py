import dataclasses
import json
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import turnsight
from bundles import edit_manifest, forecasts
from made_up import conversation
from turnsight.bundle.graph import cpu_quotas
from turnsight.output import json_line, quick_json_line
from turnsight.scoring.tokenizer import Tokenizer
from turnsight.trace import Assistant, Harness, SessionEnd, UserTurn, event_to_json, tool_result


def test_cutting_a_file_before_a_reply_leaves_the_forecast(model, example, tmp_path):
    lines = example.read_bytes().splitlines(keepends=True)
    answered = [score for score in model.score(example) if score.reply]
    assert len(answered) >= 3
    for score in answered:
        (tmp_path / "cut").write_bytes(b"".join(lines[: score.reply.line - 1]))
        last = model.score(tmp_path / "cut")[-1]
        assert (last.turn, last.line, last.reply) == (score.turn, score.line, None)
        assert last.p_correction == pytest.approx(score.p_correction, abs=1e-5)


def test_live_equals_whole(model):
    events, _ = conversation(2, turns=70)
    live, scores = model.conversation(), []
    assert live.score() is None
    for event in events:
        live.push(event_to_json(event))
        if isinstance(event, Assistant):
            scores.append(live.score())
    assert [score.turn for score in scores] == list(range(1, 71))
    assert forecasts(scores) == pytest.approx(forecasts(model.score(events)), abs=1e-5)


def test_where_boundaries_fall(model):
    ask, answer, stop = UserTurn("go"), Assistant("done"), Harness("interrupt")
    scores = model.score([answer, ask, stop, ask, answer, stop, ask, answer, ask])
    assert [(score.turn, score.interrupted) for score in scores] == [(1, True), (2, False)]
    assert model.score([answer, ask, answer, SessionEnd()]) == model.score([ask, answer])


@pytest.mark.parametrize("light", [True, False])
def test_scores_depend_on_neither_order_nor_threads(light, transformer_bundle):
    folder = None if light else transformer_bundle
    traces = [conversation(seed)[0] for seed in range(6)]
    alone, together = turnsight.load(folder, threads=1), turnsight.load(folder, threads=2)
    expected = [forecasts(alone.score(events)) for events in traces]
    with ThreadPoolExecutor(3) as pool:
        backwards = list(pool.map(together.score, traces[::-1]))
    for scores, wanted in zip(backwards[::-1], expected, strict=True):
        assert forecasts(scores) == pytest.approx(wanted, abs=1e-5)


def test_only_needed_texts_are_encoded_and_each_once(transformer_bundle, monkeypatch):
    seen, tokenize = [], Tokenizer.__call__
    monkeypatch.setattr(Tokenizer, "__call__", lambda self, text: seen.append(text) or tokenize(self, text))
    early = [tool_result(f"early {index}") for index in range(100)]
    turnsight.load(transformer_bundle).score([UserTurn("go"), *early, *[Assistant("same")] * 24])
    assert sorted(seen) == ["AGENT\nsame", "USER\ngo"]


def test_results_are_frozen_and_have_one_json_form(model, example):
    score = model.score(example, text=True)[0]
    assert turnsight.Score.from_json(json.loads(json.dumps(score.to_json()))) == score
    assert "text" not in model.score(example)[0].to_json()
    with pytest.raises(dataclasses.FrozenInstanceError):
        score.turn = 2


def test_a_model_pickles(model, example):
    assert forecasts(pickle.loads(pickle.dumps(model)).score(example)) == pytest.approx(
        forecasts(model.score(example)), abs=1e-5
    )


@pytest.mark.parametrize("bad", [7, [7], [{"kind": "shout"}], [{"kind": "user_turn", "text": 3}]])
def test_bad_arguments_are_refused(model, bad):
    with pytest.raises(turnsight.InputError):
        model.score(bad)


def unhashed(damage):
    return lambda folder: (edit_manifest(folder, drop=["sha256"]), damage(folder))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no such bundle folder"),
        (lambda folder: (folder / "hindsight.json").unlink(), "not a bundle"),
        (lambda folder: (folder / "hindsight.json").write_text("{"), "hindsight.json: damaged"),
        (lambda folder: (folder / "level2.onnx").unlink(), "level2.onnx: missing"),
        (lambda folder: (folder / "encoder.onnx").write_text("x"), "encoder.onnx: damaged"),
        (unhashed(lambda folder: (folder / "encoder.onnx").write_text("x")), "encoder.onnx: not a graph"),
        (
            unhashed(lambda folder: (folder / "tokenizer.json").write_text("x")),
            "tokenizer.json: not a tokenizer",
        ),
        (lambda folder: edit_manifest(folder, format=9), "format 9 is unknown"),
        (lambda folder: edit_manifest(folder, format=2, drop=["reply"]), "format 2 needs `reply`"),
        (lambda folder: edit_manifest(folder, ops=["read"]), "`ops` must be"),
        (lambda folder: edit_manifest(folder, window=0), r">= 1 - at `\$.window`"),
        (lambda folder: edit_manifest(folder, platt={}), "`platt` has no `corr`"),
        (lambda folder: edit_manifest(folder, d_vec=5), "not 5 wide"),
    ],
)
def test_a_bad_bundle_gets_one_line(transformer_bundle, example, tmp_path, damage, message):
    folder = shutil.copytree(transformer_bundle, tmp_path / "bundle")
    damage(folder)
    with pytest.raises(turnsight.BundleError, match=message) as caught:
        turnsight.load(folder).score(example)
    assert str(folder) in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("threads", [1, 2])
def test_loading_finds_a_damaged_transformer(model, tmp_path, threads):
    folder = shutil.copytree(model.bundle.folder, tmp_path / "bundle")
    (folder / "message.int8.onnx").write_text("x")
    with pytest.raises(turnsight.BundleError, match=r"message\.int8\.onnx: damaged"):
        turnsight.load(folder, threads=threads)


def test_a_bundle_loads_where_no_thread_can_start(model, example, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    scores = turnsight.load(threads=2).score(example)
    assert forecasts(scores) == pytest.approx(forecasts(model.score(example)), abs=1e-5)


@pytest.mark.parametrize("text", ["a, b: {c}", 'q"\\', "\x1b[2J\n", "\x7f", "\x9b", "é\u202e", "\ud800"])
def test_the_quick_json_line_is_the_usual_one(light, example, text):
    row = dataclasses.replace(light.score(example)[0], project=text).to_json()
    assert quick_json_line(row) == json_line(row)


@pytest.mark.parametrize(
    ("files", "quotas"),
    [
        ({"cpu.max": "max 100000"}, []),
        ({"cpu.max": "50000 100000"}, [1]),
        ({"jobs/cpu.max": "250000 100000", "jobs/ours/cpu.max": "max 100000"}, [2]),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, [3]),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_container_quotas(tmp_path, files, quotas):
    for name, content in (files | {"membership": "0::/jobs/ours\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(cpu_quotas(tmp_path, tmp_path / "membership")) == quotas


def test_a_misnamed_field_is_refused_and_not_scored_as_empty(model):
    event = {"kind": "user_turn", "content": "Fix it."}
    for give in (model.conversation().push, lambda event: model.score([event])):
        with pytest.raises(turnsight.InputError, match="no `text`, and `content` is unknown"):
            give(event)
