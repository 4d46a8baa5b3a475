"""Format 3, from training to scoring, with a tiny BERT."""

import json
import shutil
from dataclasses import replace

import pytest
import torch

import turnsight
from bundles import forecasts, tiny_bert
from made_up import COMPLAINTS, conversation, write_lines
from turnsight.scoring.language import Language, prose_tokens
from turnsight.trace import Assistant, UserTurn
from turnsight_export.bundle import export_bundle
from turnsight_export.checkpoint import Checkpoint
from turnsight_export.int8.bundle import add_int8, drop_fp32
from turnsight_export.networks.language import LanguageNetwork
from turnsight_export.training import descent, fine_tuning, pruning
from turnsight_export.training.recipe import Recipe
from turnsight_export.training.run import train_checkpoint


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return str(tiny_bert(tmp_path_factory.mktemp("bert")))


@pytest.fixture(scope="module")
def judgements(corpus, tmp_path_factory):
    """An agent that hedges names no check, a complaint asks for a fix, and thanks stand for a rule."""
    rows = []
    for path in sorted(corpus.iterdir()):
        events = conversation(int(path.stem))[0]
        for line, event in enumerate(events, 2):
            if isinstance(event, UserTurn):
                request = event.text
            elif isinstance(event, Assistant):
                hedges = any(word in event.text for word in ("should", "might", "Hopefully"))
                complains = any(word in request for word in ("still", "same"))
                rows.append(
                    {
                        "file": path.name,
                        "line": line,
                        "forecast": 0.6 if hedges else 0.05,
                        "ending": "done_unchecked" if hedges else "done_checked",
                        "request": "fix" if complains else "build",
                        "standing": request.startswith("thanks"),
                    }
                )
    return write_lines(tmp_path_factory.mktemp("judged") / "judgements.jsonl", rows)


@pytest.fixture(scope="module")
def train(corpus, bert, judgements):
    def run(out, epochs=1, folder=corpus, labels=corpus.parent / "labels.jsonl", judged=judgements):
        recipe = replace(Recipe(epochs=epochs, members=1).with_language(bert), batch_size=32)
        with pytest.MonkeyPatch.context() as patch:  # random weights need larger steps than pretrained ones
            patch.setattr(fine_tuning, "_HEADS_LEARNING_RATE", 0.03)
            return train_checkpoint(folder, labels, out, recipe, judgements=judged, threads=1)

    return run


@pytest.fixture(scope="module")
def bundle(train, tmp_path_factory):
    root = tmp_path_factory.mktemp("language")
    train(root / "checkpoint", epochs=4)
    export_bundle(root / "bundle", root / "checkpoint")
    return root / "bundle"


def test_it_learns_the_ending_the_request_and_the_standing_instruction(bundle):
    model = turnsight.load(bundle)
    events = [UserTurn("thanks, now add a menu"), Assistant("Hopefully the menu is right now.")]
    events += [UserTurn(COMPLAINTS[0].format("menu")), Assistant("I committed the menu.")]
    first, second = model.score(events)
    assert (first.ending, first.request_type) == ("done_unchecked", "build")
    assert (second.ending, second.request_type) == ("done_checked", "fix")
    assert first.p_standing > 0.5 > second.p_standing
    assert first.p_correction > second.p_correction
    assert first.reply.p_correction == model.read(events[2].text).p_correction > 0.5


def test_the_runtime_gives_the_figures_that_training_measured(bundle, corpus):
    labels = [json.loads(line) for line in (corpus.parent / "labels.jsonl").read_text().splitlines()]
    held_out = {path.name for path in sorted(corpus.iterdir())[::5]}
    truth = [label["correction"] for label in labels if label["file"] in held_out]
    model = turnsight.load(bundle)
    rows = [row for name in sorted(held_out) for row in model.score(corpus / name)[:-1]]
    manifest = model.bundle.manifest
    for measured, probabilities in (
        (manifest["metrics"], forecasts(rows)),
        (manifest["reply"]["metrics"], [row.reply.p_correction for row in rows]),
    ):
        errors = [(p - outcome) ** 2 for p, outcome in zip(probabilities, truth, strict=True)]
        assert sum(errors) / len(errors) == pytest.approx(measured["brier"], abs=1e-5)


def test_nothing_of_a_held_out_fold_informs_the_weights(train, corpus, judgements, tmp_path):
    held_out = {path.name for path in sorted(corpus.iterdir())[::5]}
    reworded = shutil.copytree(corpus, tmp_path / "reworded")
    for name in held_out:
        (reworded / name).write_text((corpus / name).read_text().replace(" the ", " some "))
    rows = [json.loads(line) for line in judgements.read_text().splitlines()]
    other = [row | {"forecast": 0.9, "ending": "asks"} if row["file"] in held_out else row for row in rows]
    train(tmp_path / "a")
    train(tmp_path / "b", folder=reworded, judged=write_lines(tmp_path / "other.jsonl", other))
    first, second = (Checkpoint.read(tmp_path / name) for name in "ab")
    for part in ("language", "level2"):
        torch.testing.assert_close(getattr(first, part).state_dict(), getattr(second, part).state_dict())


def test_a_stopped_run_goes_on_to_the_same_weights(train, tmp_path, monkeypatch):
    train(tmp_path / "whole")
    steps, forward = [], fine_tuning._Objective.forward

    def stop_once(self, batch):
        steps.append(batch)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return forward(self, batch)

    monkeypatch.setattr(descent, "_STEPS_BETWEEN_SAVES", 4)
    monkeypatch.setattr(fine_tuning._Objective, "forward", stop_once)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "resumed")
    train(tmp_path / "resumed")
    assert steps[6].answers.tolist() == steps[4].answers.tolist()
    weights = [(tmp_path / name / "language/model.safetensors").read_bytes() for name in ("whole", "resumed")]
    assert weights[0] == weights[1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "whole"]


def test_the_last_turn_needs_only_the_latest_messages(bundle, monkeypatch):
    seen, message = [], Language._message
    monkeypatch.setattr(Language, "_message", lambda self, text: seen.append(text) or message(self, text))
    events = [event for turn in range(20) for event in (UserTurn(f"step {turn}"), Assistant("Done."))]
    (last,) = turnsight.load(bundle).score(events, last=True)
    assert sorted(seen) == ["step 17", "step 18", "step 19"]
    assert last.p_correction == pytest.approx(turnsight.load(bundle).score(events)[-1].p_correction, abs=1e-5)


def test_int8_is_close_and_fp32_is_kept_until_it_passes(bundle, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    add_int8(folder)
    events, _ = conversation(1000)
    exact, quick = (turnsight.load(folder, precision=name).score(events) for name in ("fp32", "int8"))
    assert forecasts(quick) != forecasts(exact)
    assert forecasts(quick) == pytest.approx(forecasts(exact), abs=0.02)
    with pytest.raises(turnsight.InputError, match="int8 has not passed"):
        drop_fp32(folder)


def test_a_cut_vocabulary_keeps_each_pieces_vector(bert, monkeypatch):
    monkeypatch.setattr(pruning, "_LANGUAGES", {"de": 1.0})
    monkeypatch.setattr(pruning, "_WORDS_PER_LANGUAGE", 50)
    network = LanguageNetwork.pretrained(bert)
    table = network.bert.get_input_embeddings().weight.detach().clone()
    tokenizer = pruning.prune(network.bert, network.tokenizer, 120)
    assert tokenizer.get_vocab_size() == 120 < len(table)
    encoded = tokenizer.encode("the parser still fails")
    before = [network.tokenizer.token_to_id(piece) for piece in encoded.tokens]
    torch.testing.assert_close(network.bert.get_input_embeddings().weight[encoded.ids], table[before])


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("**Done**, see [it](src/a.py) at https://example.com/x", "<Done, see [it at URL>"),
        ("a" * 20 + "/" + "b" * 15, "</" + "b" * 15 + ">"),
        ("start " + "x " * 500 + "the end", "<start x x x x x x >x x the end>"),
    ],
)
def test_the_transformer_reads_both_ends_without_markup(text, read):
    tokens = prose_tokens(text, lambda text: [ord(letter) for letter in f"<{text}>"], 20, 12)
    assert "".join(map(chr, tokens)) == read


def test_it_needs_judgements(train, tmp_path):
    with pytest.raises(turnsight.InputError, match="give --judgements"):
        train(tmp_path / "out", judged=None)
