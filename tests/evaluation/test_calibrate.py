import json
import math
from dataclasses import replace

import pytest
from msgspec import structs

import turnsight
from made_up import write_lines
from turnsight.batch.repeats import without_repeats
from turnsight.bundle.manifest import Platt
from turnsight.evaluation.calibration import Refit, refitted_manifest, split_by_time
from turnsight.evaluation.figures import Truth, read_cases


def cases_of(transcripts):
    return [case for scores in transcripts for case in read_cases(without_repeats(scores))]


def logit(p):
    return math.log(p / (1 - p))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def refit(model, warnings):
    config = structs.replace(model.config, platt={"corr": Platt(0.5, -1), "grp_not_done": Platt(1, 0)})
    return lambda transcripts: Refit.of(cases_of(transcripts), config, Truth.READINGS, warnings.append)


def test_the_copy_scores_as_shown_and_the_original_is_untouched(run, model, corpus, tmp_path):
    original, out = contents(model.bundle.folder), tmp_path / "new" / "mine"
    labels = corpus.parent / "labels.jsonl"
    done = run("calibrate", corpus, "--labels", labels, "--out", out, "--format", "jsonl")
    assert done.code == 0
    assert contents(model.bundle.folder) == original
    assert contents(out).keys() == original.keys()

    shown, mine = done.json(), turnsight.load(out)
    assert (shown["fitted_turns"], shown["later_turns"]) == (147, 63)
    later = sorted(corpus.iterdir())[21:]
    for name, folder in (("before", model.bundle.folder), ("after", out)):
        measured = run("eval", *later, "--labels", labels, "--model", folder, "--format", "jsonl").json()
        assert {key: measured["overall"][key] for key in shown[name]} == pytest.approx(shown[name], abs=1e-5)
    corrections = sum(json.loads(line)["correction"] for line in labels.read_text().splitlines())
    assert (mine.name, mine.base_rate) == (f"{model.name}-calibrated", pytest.approx(corrections / 210))
    rows = [score for path in corpus.iterdir() for score in mine.score(path) if score.reply]
    threshold = mine.bundle.manifest["bands"][1]["threshold"]
    assert sorted(score.p_correction for score in rows)[-21] == pytest.approx(threshold, abs=1e-5)


def test_the_table_shows_before_and_after(run, corpus, tmp_path):
    lines = run("calibrate", corpus, "--labels", corpus.parent / "labels.jsonl", "--out", tmp_path).out
    assert [line.split()[0] for line in lines.splitlines()[2:5]] == ["63", "before", "after"]
    assert (tmp_path / "hindsight.json").is_file()


def test_too_few_are_refused_with_the_number_and_nothing_is_written(run, corpus, tmp_path):
    labels = write_lines(
        tmp_path / "few", [json.loads((corpus.parent / "labels.jsonl").read_text().splitlines()[0])]
    )
    done = run("calibrate", corpus, "--labels", labels, "--out", tmp_path / "out")
    assert (done.code, done.out) == (3, "")
    assert "it needs 200 turns with a label or a reply; found 1" in done.err
    assert list(tmp_path.iterdir()) == [labels]


@pytest.mark.parametrize(
    ("out", "cause"), [("bundle", "is in the bundle"), ("bundle/sub", "is in the bundle"), (".", "exists")]
)
def test_nothing_is_overwritten(run, model, corpus, tmp_path, out, cause):
    folder = tmp_path / "bundle"
    folder.mkdir()
    for name, data in contents(model.bundle.folder).items():
        (folder / name).write_bytes(data)
    labels = corpus.parent / "labels.jsonl"
    done = run("calibrate", corpus, "--labels", labels, "--model", folder, "--out", tmp_path / out)
    assert done.code == 3
    assert cause in done.err
    assert contents(folder) == contents(model.bundle.folder)


def test_it_recovers_a_known_distortion_through_the_old_calibration(refit, history, warnings):
    result = refit(history(lambda p: Platt(2, 1)(logit(p)), sure=False))
    assert result.platt["corr"] == pytest.approx((2 * 0.5, 2 * -1 + 1), abs=0.03)
    assert result.after.calibration_error < 0.01 < result.before.calibration_error
    assert not warnings


def test_later_transcripts_are_later_by_their_own_clock_and_do_not_inform_the_fit(refit, history):
    transcripts = history(lambda p: p)
    earlier, later = split_by_time(cases_of(reversed(transcripts)))
    assert (earlier, later) == (cases_of(transcripts[:14]), cases_of(transcripts[14:]))
    assert refit(transcripts[:14] + history(lambda p: 1)[14:]).platt == refit(transcripts).platt


def test_a_forecast_that_does_not_rank_is_flattened_and_never_reversed(refit, history, warnings):
    result = refit(history(lambda p: 0.7 - p))
    assert 0 < result.platt["corr"].a <= 0.05
    assert result.after.mean_forecast == pytest.approx(0.375, abs=0.05)
    assert "hardly ranks" in warnings[0]


def test_a_fit_that_does_not_carry_over_is_said_to(refit, history, warnings):
    result = refit(history(lambda p: p + 0.4)[:14] + history(lambda p: p)[14:])
    assert result.after.brier > result.before.brier
    assert "did no better" in warnings[0]


def test_a_kind_without_outcomes_keeps_its_share_of_the_corrections(refit, history):
    transcripts = [
        [replace(score, reply=replace(score.reply, kinds={})) for score in scores]
        for scores in history(lambda p: p / 2, sure=True)
    ]
    change = refit(transcripts).platt["grp_not_done"]
    old = [case.score.kinds["not_done"] for case in cases_of(transcripts)]
    assert sum(change(logit(p)) for p in old) / sum(old) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("truth", "shape", "cause"),
    [
        (lambda p: 0, {}, "needs 30 corrections; found 0"),
        (lambda p: 1, {}, "needs 30 replies that are not corrections; found 0"),
        (lambda p: p, {"files": 1, "turns": 300}, "needs 30 turns in later transcripts"),
    ],
)
def test_each_shortage_is_named(refit, history, truth, shape, cause):
    with pytest.raises(turnsight.InputError, match=cause):
        refit(history(truth, **shape))


def test_figures_measured_under_the_old_calibration_are_dropped(refit, history):
    old = {"model": "m-calibrated", "platt": {"grp_drift": None}, "metrics": {"auroc": 1}, "window": 24}
    old |= {"precision": "int8", "int8": {"encoder": "small.onnx", "verdict": {"passed": True}}}
    new = refitted_manifest(old, refit(history(lambda p: p)))
    assert "metrics" not in new
    assert (new["precision"], new["int8"]) == ("fp32", {"encoder": "small.onnx", "verdict": None})
    assert (new["model"], new["window"], new["platt"]["grp_drift"]) == ("m-calibrated", 24, None)
