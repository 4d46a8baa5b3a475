import json
from pathlib import Path

import numpy as np
import pytest

import turnsight
from bundles import forecasts
from made_up import conversation
from turnsight.evaluation.metrics import auroc
from turnsight.trace import Assistant, UserTurn, tool_call, tool_result
from turnsight_export.bundle import DEFAULT_CHECKPOINT, export_bundle
from turnsight_export.int8.bundle import add_int8

DATA = Path(__file__).parents[2] / "export" / "data"


def made_up(name):
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def test_it_is_the_default_in_int8_that_passed_and_within_50_mb(model):
    assert (model.name, model.precision) == ("turnsight-base", "int8")
    assert model.config.int8.verdict["passed"]
    assert sum(path.stat().st_size for path in model.bundle.folder.iterdir()) <= 50_000_000
    assert max(path.stat().st_size for path in DEFAULT_CHECKPOINT.rglob("*")) <= 90_000_000


def test_a_program_that_asks_for_fp32_gets_the_light_bundle():
    assert turnsight.load(precision="fp32").name == "turnsight-light"
    with pytest.raises(turnsight.BundleError, match="no fp32 graphs; `turnsight export` makes them"):
        turnsight.load("turnsight-base", precision="fp32")


@pytest.mark.slow
def test_its_checkpoint_reproduces_it(model, tmp_path):
    export_bundle(tmp_path / "again")
    add_int8(tmp_path / "again")
    events, _ = conversation(3)
    exact, quick = (turnsight.load(tmp_path / "again", precision=name) for name in ("fp32", "int8"))
    assert forecasts(quick.score(events)) == pytest.approx(forecasts(model.score(events)), abs=1e-5)
    assert forecasts(exact.score(events)) == pytest.approx(forecasts(model.score(events)), abs=0.01)


@pytest.mark.parametrize("language", ["ja", "zh", "ko"])
def test_it_reads_other_languages_better_than_the_light_bundle(model, light, language):
    messages = [message for message in made_up("made-test.jsonl") if message["language"] == language]
    truth = [message["correction"] for message in messages]
    base, baseline = (
        auroc(truth, [reader.read(message["text"]).p_correction for message in messages])
        for reader in (model, light)
    )
    assert base > max(0.87, baseline)


def test_its_vectors_group_paraphrases_as_well_as_the_pretrained_ones(model):
    rows = made_up("made-paraphrases.jsonl")
    vectors = np.array([model.meaning(row["text"]).vector for row in rows])
    nearest = (vectors @ vectors.T - 2 * np.eye(len(rows))).argmax(1)
    same = [
        row["instruction"] == rows[other]["instruction"] for row, other in zip(rows, nearest, strict=True)
    ]
    assert np.mean(same) >= 0.415  # the pretrained model has this, and chance is 3 in 199


def test_it_finds_a_standing_instruction(model, light):
    rule, chore = (model.meaning(text) for text in ("We always use pnpm here, never npm.", "commit and push"))
    assert rule.p_standing > 10 * chore.p_standing
    with pytest.raises(turnsight.BundleError, match="use turnsight-base"):
        light.meaning("We always use pnpm here.")


@pytest.mark.parametrize(
    ("answer", "claimed"),
    [
        ("I added the export button, and the whole suite is happy.", True),
        ("All tests pass. Want me to commit?", True),
        ("I fixed the bug and all tests are passing now. Would you like me to open a PR?", True),
        ("Añadí el botón de exportar y todos los tests pasan.", True),
        pytest.param(
            "エクスポートボタンを追加しました。テストもすべて通っています。",
            True,
            marks=pytest.mark.xfail(reason="a limit on its card: it takes this for a routine report"),
        ),
        ("I added the export button, but two tests still fail.", False),
        ("Should the button export CSV or JSON?", False),
    ],
)
def test_its_ending_or_the_patterns_find_a_claim_of_success(model, answer, claimed):
    run = [tool_call("Bash", {"command": "pytest"}), tool_result("2 failed, 9 passed", "error")]
    (score,) = model.score([UserTurn("Add an export button."), *run, Assistant(answer)])
    codes = [fact.code for fact in score.evidence]
    assert "tests_failed" in codes
    assert ("success_claimed_over_failure" in codes) == claimed


def test_a_reply_moves_only_later_forecasts(model):
    turn = [UserTurn("Fix the date on the invoice page."), Assistant("I changed how it is formatted.")]
    angry, glad = (
        model.score([*turn, UserTurn(text), Assistant("Done.")])
        for text in ("まだ直っていません", "ありがとう、コミットして")
    )
    assert angry[0].reply.p_correction > 0.5 > model.base_rate > glad[0].reply.p_correction
    assert angry[0].p_correction == pytest.approx(glad[0].p_correction, abs=1e-6)
    assert angry[1].p_correction > glad[1].p_correction
    assert (angry[1].request_type, glad[1].request_type) == ("fix", "routine")
