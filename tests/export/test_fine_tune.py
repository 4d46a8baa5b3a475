import json
import random
import shutil

import numpy as np
import pytest

import turnsight
from bundles import as_published, edit_manifest, forecasts, random_checkpoint
from made_up import conversation, write_lines
from turnsight.bundle.store import locate, shipped
from turnsight.catalog.verifying import verify
from turnsight.errors import BundleError, InputError
from turnsight.evaluation.metrics import auroc
from turnsight.files import sha256
from turnsight.trace import Assistant
from turnsight_export.training.from_bundle import fine_tune
from turnsight_export.training.tuning_report import Tuning, tuning_lines

LIGHT = "turnsight-light"
TURNS, CONVERSATIONS = 209, 29  # of 210 and 30, because two made-up conversations begin with the same turn


@pytest.fixture(scope="module")
def labels(corpus):
    rows = map(json.loads, (corpus.parent / "labels.jsonl").read_text().splitlines())
    return [row | {"file": str(corpus / row["file"]), "kinds": []} for row in rows]


@pytest.fixture(scope="module")
def tuned(labels, tmp_path_factory):
    """turnsight-light, tuned for a team that corrects work on the parser and the cache, and nothing else."""
    root = tmp_path_factory.mktemp("tuned")
    habits = [habit for seed in range(30) for habit in habit_of(conversation(seed)[0])]
    rows = [row | {"correction": habit} for row, habit in zip(labels, habits, strict=True)]
    return root / "ours", fine_tune(LIGHT, write_lines(root / "labels.jsonl", rows), root / "ours", threads=1)


def habit_of(events):
    answers = [event.text for event in events if isinstance(event, Assistant)]
    return ["parser" in text or "cache" in text for text in answers[:-1]]


def tune(source, rows, folder):
    told, labels = [], write_lines(folder / "labels.jsonl", rows)
    return fine_tune(source, labels, folder / "out", threads=1, tell=told.append), "\n".join(told)


def hashes(folder):
    return {path.name: sha256(path) for path in folder.rglob("*") if path.is_file()}


def test_it_learns_a_habit_that_holds_in_unseen_conversations(tuned, light):
    out, tuning = tuned
    model, unseen = turnsight.load(out), [conversation(seed)[0] for seed in range(100, 130)]
    truth = [habit for events in unseen for habit in habit_of(events)]
    old, new = ([p for events in unseen for p in forecasts(one.score(events))[:-1]] for one in (light, model))
    assert auroc(truth, new) > auroc(truth, old) + 0.1
    assert tuning.change_interval[0] > 0
    assert tuning.auroc_after == pytest.approx(auroc(truth, new), abs=0.1)
    assert np.mean(new) == pytest.approx(np.mean(truth), abs=0.06)


def test_the_manifest_describes_the_new_model_only(tuned, light):
    out, tuning = tuned
    model = turnsight.load(out)
    manifest = model.bundle.manifest
    assert (model.name, manifest["fine_tuning"]["source"]) == ("ours", LIGHT)
    assert model.base_rate == manifest["reply"]["base_rate"] == tuning.corrections / TURNS
    assert model.bands != light.bands
    assert manifest["metrics"]["auroc"] == tuning.auroc_after
    assert manifest["int8"]["verdict"] is None
    assert "metrics" not in manifest["reply"]
    assert model.calibrated_on != light.calibrated_on
    assert model.fingerprint != light.fingerprint
    assert verify(locate(out)).problems == []
    old, new = hashes(shipped(LIGHT)), hashes(out)
    assert {name for name in old if old[name] != new.get(name)} == {
        "hindsight.json",
        "level2.onnx",
        "README.md",
    }


def test_random_labels_show_no_gain_even_if_each_is_copied(labels, tmp_path):
    rng = random.Random(0)
    rows = [row | {"correction": rng.random() < 0.3} for row in labels]
    copies = [row | {"file": str(shutil.copy(row["file"], tmp_path))} for row in rows]
    tuning, told = tune(LIGHT, rows + copies, tmp_path)
    assert f"matched 420 of 420 labels to a reply; {420 - TURNS} of those repeat a turn" in told
    assert tuning.turns == TURNS
    assert tuning.change_interval[0] < 0
    assert "Use it" not in "\n".join(tuning_lines(tuning, tmp_path / "out"))


def test_a_tuned_bundle_can_be_tuned_again_and_is_not_changed(tuned, labels, tmp_path):
    before = hashes(tuned[0])
    tuning, told = tune(tuned[0], [row | {"group": "one team"} for row in labels], tmp_path)
    assert "ours is fine-tuned already" in told
    assert tuning.groups == CONVERSATIONS
    assert hashes(tuned[0]) == before


def test_an_earlier_calibration_changes_neither_the_order_nor_the_level_of_kinds(labels, light, tmp_path):
    """This one reverses the order, and raises every probability about fourfold."""
    source = shutil.copytree(shipped(LIGHT), tmp_path / "source")
    platt = {head: [a, b + 2] for head, (a, b) in light.config.platt.items()}
    edit_manifest(source, platt=platt | {"corr": [-0.01, 0.5]})
    tuning, _ = tune(source, labels, tmp_path)
    assert tuning.auroc_after > 0.8
    events = conversation(100, turns=40)[0]
    old, new = (turnsight.load(folder).score(events) for folder in (source, tmp_path / "out"))
    change = np.mean(forecasts(new)) / np.mean(forecasts(old))
    kind_before, kind_after = (np.mean([score.kinds["not_done"] for score in some]) for some in (old, new))
    assert kind_after / kind_before == pytest.approx(change, rel=0.25)


@pytest.mark.parametrize("kind", ["checkpoint", "published"])
def test_other_sources_become_bundles_too(kind, roberta, transformer_bundle, labels, tmp_path):
    source = tmp_path / "source"
    random_checkpoint(source, roberta) if kind == "checkpoint" else as_published(transformer_bundle, source)
    before = hashes(source)
    tune(source, labels[:70], tmp_path)
    events = conversation(100)[0]
    old, new = (
        forecasts(turnsight.load(one).score(events)) for one in (transformer_bundle, tmp_path / "out")
    )
    assert new != pytest.approx(old, abs=1e-3)
    assert hashes(source) == before


def test_the_command_tunes_the_default_model_and_warns_of_few_labels(cli, model, labels, tmp_path):
    file = write_lines(tmp_path / "labels.jsonl", labels[:56])
    done = cli(
        "train", "--from", "turnsight-base", "--labels", file, "--out", "ours", "--threads", 1, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert "Warning: with so few labels" in done.stdout
    assert "Use it" not in done.stdout
    events = conversation(100)[0]
    old, new = model.score(events), turnsight.load(tmp_path / "ours").score(events)
    assert [score.ending for score in new] == [score.ending for score in old]
    assert forecasts(new) != pytest.approx(forecasts(old), abs=1e-3)
    assert new[0].reply.p_correction != old[0].reply.p_correction


@pytest.mark.parametrize(
    ("after", "change", "after_low", "verdict"),
    [
        (0.75, (0.01, 0.09), 0.7, "Fine-tuning helped. Use it"),
        (0.75, (0.01, 0.09), 0.49, "do not yet rely on it"),
        (0.75, (-0.01, 0.09), 0.7, "No gain is shown"),
        (0.69, (-0.05, 0.02), 0.6, "did not help. Keep old"),
    ],
)
def test_the_verdict_follows_the_interval(after, change, after_low, verdict):
    tuning = Tuning("old", 500, 80, 40, 0.7, after, change, (after_low, 0.8))
    assert verdict in "\n".join(tuning_lines(tuning, shipped(LIGHT)))


def test_bad_input_is_named_and_nothing_is_written(corpus, labels, tmp_path):
    damaged = shutil.copytree(shipped(LIGHT), tmp_path / "damaged")
    (damaged / "encoder.int8.onnx").write_bytes(b"cut")
    for source, rows, cause in (
        ("turnsight-bass", labels, "is no folder and no model's name"),
        (corpus, labels, "not a bundle or a checkpoint"),
        ("smollm2-135m-adapter", labels, "holds only an adapter"),
        (damaged, labels, "encoder.int8.onnx: damaged"),
        (LIGHT, labels[:14], "it needs 15 corrections"),
        (LIGHT, [labels[0] | {"file": "gone.jsonl"}], "no labelled transcript"),
        (LIGHT, [labels[0] | {"reply_line": 9999}], "15 corrections; found 0"),
    ):
        with pytest.raises((InputError, BundleError), match=cause):
            tune(source, rows, tmp_path)
        assert not (tmp_path / "out").exists()
    for out, cause in ((damaged, "never changed"), (corpus, "already exists")):
        with pytest.raises(InputError, match=cause):
            fine_tune(damaged, tmp_path / "labels.jsonl", out)


@pytest.mark.parametrize(
    ("arguments", "named"), [(["--from", LIGHT, "--epochs", 3], "--epochs"), ([], "FOLDER")]
)
def test_wrong_usage_names_the_argument(cli, tmp_path, arguments, named):
    done = cli("train", "--labels", "labels.jsonl", "--out", "out", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert named in done.stderr.splitlines()[-1]
