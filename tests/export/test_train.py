import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import turnsight
from bundles import forecasts, through_graphs, through_torch
from made_up import conversation, write_lines
from turnsight.bundle.graph import Graph
from turnsight.evaluation.metrics import auroc
from turnsight.trace import UserTurn
from turnsight_export.bundle import export_bundle
from turnsight_export.checkpoint import Checkpoint
from turnsight_export.training.recipe import Recipe
from turnsight_export.training.run import train_checkpoint
from turnsight_export.training.teacher import Lesson
from turnsight_export.training.vocabulary import Words

QUICK = Recipe(batch_size=16, epochs=2, members=1, learning_rate=1e-2)


def train(corpus, out, recipe=QUICK, labels=None):
    return train_checkpoint(corpus, labels or corpus.parent / "labels.jsonl", out, recipe, threads=1)


def labels_of(corpus):
    return [json.loads(line) for line in (corpus.parent / "labels.jsonl").read_text().splitlines()]


def test_train_export_and_score_from_the_command_line(cli, corpus, tmp_path):
    checkpoint, labels = tmp_path / "checkpoint", corpus.parent / "labels.jsonl"
    trained = cli("train", corpus, "--labels", labels, "--out", checkpoint, "--epochs", 8, "--threads", 1)
    assert trained.returncode == 0, trained.stderr
    assert "matched 210 of 210 labels" in trained.stderr
    assert {"encoder", "model.pt", "config.json", "results.json"} <= {
        path.name for path in checkpoint.iterdir()
    }
    assert all(key.startswith("ver.") for key in torch.load(checkpoint / "model.pt", weights_only=True))
    assert cli("export", checkpoint, "--out", tmp_path / "bundle").returncode == 0

    events, corrections = conversation(1000, turns=80)
    scores = turnsight.load(tmp_path / "bundle").score(events)
    unseen = forecasts(scores)
    assert auroc(corrections, unseen[:-1]) > 0.8
    assert auroc(corrections, [score.reply.p_correction for score in scores[:-1]]) > 0.95
    assert through_torch(checkpoint, events) == pytest.approx(unseen, abs=1e-5)


@pytest.mark.parametrize(("context", "number"), [(False, 1), (True, 2)])
def test_only_a_bundle_with_context_leaves_format_1(corpus, tmp_path, context, number):
    train(corpus, tmp_path / "checkpoint", replace(QUICK, cross_validate=False, context=context))
    export_bundle(tmp_path / "bundle", tmp_path / "checkpoint")
    model, (events, _) = turnsight.load(tmp_path / "bundle"), conversation(7)
    assert model.bundle.manifest["format"] == number
    assert ("context" in Graph(model.bundle.file("level2.onnx"), 1).inputs) == context
    assert model.score(events)[0].reply.p_correction is not None
    assert forecasts(model.score(events)) == pytest.approx(
        through_graphs(tmp_path / "bundle", events), abs=1e-5
    )


def test_the_seed_decides_the_weights(corpus, tmp_path):
    once = replace(QUICK, cross_validate=False)
    first, again, other = (
        train(corpus, tmp_path / str(n), replace(once, seed=seed)) for n, seed in enumerate((1, 1, 2))
    )
    assert first["platt"] == again["platt"] != other["platt"]
    assert (tmp_path / "0/model.pt").read_bytes() == (tmp_path / "1/model.pt").read_bytes()


def test_noise_is_not_reported_as_signal(corpus, tmp_path):
    """Figures and calibration from rows that the weights had seen would look far better than chance."""
    coin = np.random.default_rng(0)
    noise = [label | {"correction": bool(coin.random() < 0.5), "kinds": []} for label in labels_of(corpus)]
    results = train(
        corpus, tmp_path / "out", replace(QUICK, epochs=6), write_lines(tmp_path / "noise", noise)
    )
    assert results["metrics"]["auroc"] < 0.62
    assert results["reply"]["metrics"]["auroc"] < 0.62
    assert list(results["platt"]) == ["corr"]


def test_nothing_of_a_fold_informs_the_model_that_is_scored_on_it(corpus, roberta, tmp_path):
    labels = [label | {"fold": int(label["file"][:3]) % 2} for label in labels_of(corpus)]
    flipped = [
        label if label["fold"] else label | {"correction": not label["correction"]} for label in labels
    ]
    reworded = shutil.copytree(corpus, tmp_path / "reworded")
    for path in sorted(reworded.iterdir())[::2]:
        path.write_text(path.read_text().replace("pytest", "unheard").replace(" the ", " some "))
    for name, folder, rows in (("a", corpus, labels), ("b", reworded, flipped)):
        train(
            folder,
            tmp_path / name,
            replace(QUICK, cross_validate=False, teacher=str(roberta)),
            write_lines(tmp_path / "labels", rows),
        )
    first, second = (Checkpoint.read(tmp_path / name) for name in "ab")
    assert first.encoder.tokenizer.get_vocab() == second.encoder.tokenizer.get_vocab()
    for part in ("encoder", "level2", "reply"):
        torch.testing.assert_close(getattr(first, part).state_dict(), getattr(second, part).state_dict())


def test_the_reader_learns_what_only_its_teacher_showed_it(corpus, tmp_path, monkeypatch):
    taught = Lesson(["rubbish", "splendid"] * 200, np.float32([[1] * 10, [0] * 10] * 200))
    monkeypatch.setattr("turnsight_export.training.run.lesson", lambda *_: taught)
    train(corpus, tmp_path / "checkpoint", replace(QUICK, cross_validate=False, teacher="any"))
    export_bundle(tmp_path / "bundle", tmp_path / "checkpoint")
    model, turn = turnsight.load(tmp_path / "bundle"), conversation(0, turns=1)[0]
    bad, good = (model.score([*turn, UserTurn(text)])[0].reply.p_correction for text in taught.texts[:2])
    assert bad > 0.5 > good


def test_a_kind_is_shown_only_if_it_beats_chance(corpus, tmp_path):
    coin = np.random.default_rng(1)
    labels = [
        label | {"correction": True, "kinds": [*label["kinds"], "damage"]} if coin.random() < 0.12 else label
        for label in labels_of(corpus)
    ]
    results = train(
        corpus, tmp_path / "out", replace(QUICK, epochs=4), write_lines(tmp_path / "labels", labels)
    )
    assert list(results["metrics"]["kinds"]) == ["not_done", "damage"]
    assert list(results["platt"]) == ["corr", "grp_not_done"]
    assert [band["top"] for band in results["bands"]] == [0.05, 0.1, 0.2]


@pytest.mark.parametrize("frozen", [True, False])
def test_a_hugging_face_encoder_trains(corpus, roberta, tmp_path, frozen):
    recipe = replace(
        Recipe.for_encoder(str(roberta), frozen=frozen, epochs=1), summary=frozen, members=1, batch_size=32
    )
    train(corpus, tmp_path / "checkpoint", recipe)
    weights = [
        (folder / "model.safetensors").read_bytes() for folder in (roberta, tmp_path / "checkpoint/encoder")
    ]
    assert (weights[0] == weights[1]) == frozen
    export_bundle(tmp_path / "bundle", tmp_path / "checkpoint")
    events, _ = conversation(1000, max_calls=20)
    scores = turnsight.load(tmp_path / "bundle").score(events)
    assert forecasts(scores) == pytest.approx(through_torch(tmp_path / "checkpoint", events), abs=1e-5)


def test_the_table_can_start_from_a_pretrained_encoder(corpus, roberta, tmp_path):
    recipe = replace(QUICK, pretrained=str(roberta), cross_validate=False, epochs=4)
    assert train(corpus, tmp_path / "out", recipe)["metrics"]["auroc"] > 0.7


def test_the_vocabulary_keeps_only_what_five_groups_use():
    texts = ["shared zyxwvut 1200 héllo"] * 4 + ["shared only"]
    words = Words(texts)
    tokenizer = words.train_tokenizer([np.array([index]) for index in range(5)], 1000)
    assert "shared" in tokenizer.get_vocab()
    assert not any("zy" in piece for piece in tokenizer.get_vocab())
    assert (
        words.tokens(tokenizer, 12).take(np.array([1])).values.tolist() == tokenizer.encode(texts[1]).ids[:12]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda labels: [labels[0] | {"fold": 1}, *labels[1:]], "some have none"),
        (lambda labels: labels[:5], "training needs 10 corrections"),
        (lambda labels: [*labels, {"file": "a"}], r"labels:211: `reply_line`"),
        (lambda labels: [label | {"kinds": ["typo"]} for label in labels], "`kinds` must be"),
        (lambda labels: [label | {"group": "one"} for label in labels], "at least two groups"),
        (lambda labels: [label | {"fold": n % 2} for n, label in enumerate(labels)], "several folds"),
    ],
)
def test_unusable_labels_are_refused(corpus, tmp_path, change, message):
    with pytest.raises(turnsight.InputError, match=message):
        train(corpus, tmp_path / "out", labels=write_lines(tmp_path / "labels", change(labels_of(corpus))))
    assert not (tmp_path / "out").exists()


def test_another_projects_model_is_not_overwritten(corpus, tmp_path):
    (tmp_path / "model.pt").write_text("theirs")
    with pytest.raises(turnsight.InputError, match="did not train"):
        train(corpus, tmp_path)
    assert (tmp_path / "model.pt").read_text() == "theirs"
