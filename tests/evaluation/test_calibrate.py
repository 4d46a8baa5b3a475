import json
import math
import shutil
from dataclasses import replace
from random import Random

import pytest
from msgspec import structs

import turnsight
from made_up import write_lines
from turnsight import Reply
from turnsight.batch.repeats import without_repeats
from turnsight.bundle.folder import Bundle
from turnsight.bundle.manifest import Platt
from turnsight.evaluation.calibration import Refit, refitted_manifest, split_by_time
from turnsight.evaluation.figures import Truth, read_cases
from turnsight.evaluation.report import refit_lines


def cases_of(transcripts):
    return [case for scores in transcripts for case in read_cases(without_repeats(scores))]


def logit(p):
    return math.log(p / (1 - p))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def rewrite(folder, **entries):
    manifest = folder / "hindsight.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | entries))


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


def test_the_table_shows_before_and_after_and_the_copy_keeps_its_warning(run, corpus, tmp_path):
    done = run("calibrate", corpus, "--labels", corpus.parent / "labels.jsonl", "--out", tmp_path)
    names = [line[:15].strip() for line in done.out.splitlines()[2:7]]
    assert names == ["63 later turns", "forecast before", "forecast after", "reading before", "reading after"]
    warning = turnsight.load(tmp_path).calibration_warning
    assert warning.startswith("the calibration is inverted: turns")  # the made-up signal is not a real one
    assert (warning in done.out, "Use it" in done.out) == (True, False)


def test_labels_refit_the_readings_and_that_moves_no_forecast(run, model, corpus, tmp_path):
    labels, later = corpus.parent / "labels.jsonl", sorted(corpus.iterdir())[21:]
    shown = run("calibrate", corpus, "--labels", labels, "--out", tmp_path, "--format", "jsonl").json()
    measured = run("eval", *later, "--labels", labels, "--model", tmp_path, "--format", "jsonl").json()
    before, after = shown["reading"]["before"], shown["reading"]["after"]
    assert {key: measured["reading"][key] for key in after} == pytest.approx(after, abs=1e-5)
    assert after["brier"] < before["brier"]

    rewrite(tmp_path, platt=model.bundle.manifest["platt"])  # so that only the readings' refit is left
    old, new = model.score(later[0]), turnsight.load(tmp_path).score(later[0])
    assert [(row.p_correction, row.kinds) for row in new] == [(row.p_correction, row.kinds) for row in old]
    assert new[0].reply.p_correction != old[0].reply.p_correction


def test_labels_the_wrong_way_round_leave_a_warning_in_the_bundle(run, corpus, tmp_path):
    rows = map(json.loads, (corpus.parent / "labels.jsonl").read_text().splitlines())
    flipped = [row | {"correction": not row["correction"], "kinds": []} for row in rows]
    labels, out = write_lines(tmp_path / "labels", flipped), tmp_path / "out"
    done = run("calibrate", corpus, "--labels", labels, "--out", out)
    warning = turnsight.load(out).calibration_warning
    assert warning.startswith("the calibration is inverted: the readings")
    assert (done.code, warning in done.out, "Use it" in done.out) == (0, True, False)


def test_a_bundle_with_only_int8_graphs_stays_usable(run, model, corpus, tmp_path):
    small = shutil.copytree(model.bundle.folder, tmp_path / "small")
    (small / "encoder.onnx").unlink()
    rewrite(small, precision="int8", int8={"encoder": "encoder.int8.onnx", "only": True})
    labels = corpus.parent / "labels.jsonl"
    assert run("calibrate", corpus, "--labels", labels, "--model", small, "--out", tmp_path / "out").code == 0
    mine = turnsight.load(tmp_path / "out")
    assert (mine.precision, len(mine.score(corpus / "000.jsonl"))) == ("int8", 8)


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
    assert (warnings, result.warning) == ([], None)
    assert list(refit_lines(result, "m", "out"))[-1] == "Use it with --model out"


def test_later_transcripts_are_later_by_their_own_clock_and_do_not_inform_the_fit(refit, history):
    transcripts = history(lambda p: p)
    earlier, later = split_by_time(cases_of(reversed(transcripts)))
    assert (earlier, later) == (cases_of(transcripts[:14]), cases_of(transcripts[14:]))
    assert refit(transcripts[:14] + history(lambda p: 1)[14:]).platt == refit(transcripts).platt


def test_a_forecast_that_does_not_rank_is_flattened_and_never_reversed(refit, history):
    result = refit(history(lambda p: 0.7 - p))
    assert 0 < result.platt["corr"].a <= 0.05
    assert result.after.mean_forecast == pytest.approx(0.375, abs=0.05)
    assert (result.slope, "inverted" in result.warning) == ("inverted", True)


def test_a_flat_calibration_is_not_recommended(refit, history):
    result = refit(history(lambda p: (0.4, 0.6)[round(p * 1000) % 2], sure=False))
    assert (result.slope, "flat" in result.warning) == ("flat", True)
    assert "Use it" not in "".join(refit_lines(result, "m", "out"))


def test_a_band_that_does_no_better_than_the_base_rate_is_not_recommended(refit, history):
    result = refit(history(lambda p: p if p < 0.57 else 0.1))
    assert (result.slope, result.auroc_interval[0] > 0.5) == ("rising", True)
    assert result.warning.startswith("the top 5% of forecasts did no better than the base rate")
    assert "Use it" not in "".join(refit_lines(result, "m", "out"))


def test_a_forecast_that_is_noise_is_seldom_recommended(refit, history):
    transcripts, random = history(lambda p: 0, files=20, turns=12), Random(0)

    def report():
        replies = [Reply(1, float(random.random() < 0.3), {}) for _ in range(240)]
        noise = [[replace(score, reply=replies.pop()) for score in scores] for scores in transcripts]
        return "".join(refit_lines(refit(noise), "m", "out"))

    assert sum("Use it" in report() for _ in range(20)) <= 1


@pytest.mark.parametrize(
    ("slope", "precision", "warning"),
    [(1.3, 0.4, None), (0.105, 0.4, "is flat"), (-0.5, 0.4, "is inverted"), (1.3, 0.2, "no better")],
)
def test_the_warning_is_worked_out_for_a_bundle_that_recorded_no_slope(model, slope, precision, warning):
    entries = {"platt": {"corr": [slope, -1]}, "base_rate": 0.2, "calibration": {"against": "labels"}}
    entries["bands"] = [{"top": 0.05, "threshold": 0.3, "precision": precision}]
    found = Bundle(model.bundle.folder, model.bundle.manifest | entries).forecast.calibration_warning
    assert found is None if warning is None else warning in found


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


def test_figures_measured_under_the_old_calibration_are_dropped(refit, model, history):
    old = model.bundle.manifest | {"model": "m-calibrated", "metrics": {"auroc": 1}, "precision": "int8"}
    old["platt"] = old["platt"] | {"grp_drift": None}
    old["int8"] = {"encoder": "small.onnx", "verdict": {"passed": True}}
    new = refitted_manifest(Bundle(model.bundle.folder, old), refit(history(lambda p: p)))
    assert "metrics" not in new
    assert (new["precision"], new["int8"]) == ("fp32", {"encoder": "small.onnx", "verdict": None})
    assert (new["model"], new["window"], new["platt"]["grp_drift"]) == ("m-calibrated", 24, None)
    assert new["reply"] == old["reply"]  # readings cannot be fitted to themselves
