import json
import shutil
from math import isnan
from types import SimpleNamespace

import pytest
from msgspec import structs
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from made_up import write_lines
from turnsight import FileResult
from turnsight.batch.repeats import without_repeats
from turnsight.evaluation import gathering
from turnsight.evaluation.figures import Evaluation, Truth, labelled_cases, read_cases
from turnsight.evaluation.labels import Label
from turnsight.evaluation.report import evaluation_lines
from turnsight.readers import Found


@pytest.fixture
def labels(corpus):
    return corpus.parent / "labels.jsonl"


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def label(turn, correction, *kinds):
    return Label("a", 10 * turn + 1, correction, kinds, "group", None)


def test_figures_are_those_of_the_rows_that_score_gives(run, model, corpus, labels):
    done = run("eval", corpus, "--labels", labels, "--format", "jsonl")
    assert done.code == 0
    assert "labels matched: 210 of 210" in done.err
    truth = [record["correction"] for record in records(labels)]
    scores = [score for path in sorted(corpus.iterdir()) for score in model.score(path) if score.reply]
    forecasts = [score.p_correction for score in scores]
    previous = [score.turn > 1 and truth[index - 1] for index, score in enumerate(scores)]

    result = done.json()
    overall, baselines = result["overall"], result["baselines"]
    assert (result["against"], result["groups"], overall["corrections"]) == ("labels", 30, sum(truth))
    assert overall["auroc_interval"][0] < overall["auroc"] < overall["auroc_interval"][1]
    for found, expected in [
        (overall["auroc"], roc_auc_score(truth, forecasts)),
        (overall["average_precision"], average_precision_score(truth, forecasts)),
        (overall["brier"], brier_score_loss(truth, forecasts)),
        (result["kinds"]["not_done"]["auroc"], roc_auc_score(truth, [s.kinds["not_done"] for s in scores])),
        (baselines["turn_length"]["auroc"], roc_auc_score(truth, [score.events for score in scores])),
        (baselines["previous_correction"]["auroc"], roc_auc_score(truth, previous)),
    ]:
        assert found == pytest.approx(expected, abs=1e-6)


def test_the_table_says_what_it_judged_against_and_what_flatters(run, model, corpus, labels):
    out = run("eval", corpus, "--labels", labels).out
    overall = run("eval", corpus, "--labels", labels, "--format", "jsonl").json()["overall"]
    assert out.startswith(f"{model.name} against labels\n")
    assert f"{overall['precision_top_10']:.3f}  (base rate {overall['base_rate']:.3f})" in out
    assert "trained or calibrated on" in out


def test_one_file_of_the_labelled_ones_gets_no_interval(run, corpus, labels):
    done = run("eval", corpus / "003.jsonl", "--labels", labels, "--format", "jsonl")
    assert (done.code, done.json()["overall"]["turns"]) == (0, 7)
    assert done.json()["overall"]["auroc_interval"] is None
    assert "NaN" not in done.out


def test_transcripts_are_found_beside_the_labels_and_a_missing_one_is_reported(run, corpus, labels, tmp_path):
    shutil.copy(corpus / "000.jsonl", tmp_path)
    done = run("eval", "--labels", write_lines(tmp_path / "labels.jsonl", records(labels)[:14]))
    assert done.code == 3
    assert "not found: 1, the first being 001.jsonl" in done.err
    assert "7, of which" in done.out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"file": "elsewhere.jsonl"}, "the first would be elsewhere.jsonl"),
        ({"correction": "maybe"}, "labels.jsonl:1: `correction` must be true or false"),
    ],
)
def test_labels_that_judge_nothing_get_one_line(run, corpus, labels, tmp_path, change, cause):
    path = write_lines(tmp_path / "labels.jsonl", [records(labels)[0] | change])
    done = run("eval", corpus, "--labels", path)
    assert (done.code, done.out, done.err.count("\n")) == (3, "", 1)
    assert cause in done.err


def test_a_label_that_names_no_reply_is_named_and_the_rest_are_used(run, corpus, labels, tmp_path):
    good, stray = records(labels)[:7], records(labels)[0] | {"reply_line": 999}
    done = run(
        "eval", corpus, "--labels", write_lines(tmp_path / "mine", [*good, stray]), "--format", "jsonl"
    )
    assert (done.code, done.json()["overall"]["turns"]) == (0, 7)
    assert "mine:8: not used: line 999 of 000.jsonl is after its last reply" in done.err
    done = run("eval", corpus, "--labels", write_lines(tmp_path / "mine", [stray]))
    assert (done.code, done.out) == (3, "")
    assert "no label matches a reply" in done.err


def test_a_name_that_two_folders_hold_is_not_guessed(run, corpus, labels, tmp_path):
    shutil.copy(corpus / "000.jsonl", tmp_path)
    assert "000.jsonl could be" in run("eval", corpus, tmp_path, "--labels", labels).err


def test_a_bundle_that_cannot_read_replies_asks_for_labels(run, transformer_bundle, corpus):
    done = run("eval", corpus, "--model", transformer_bundle)
    assert done.code == 3
    assert "cannot read replies: give --labels" in done.err


def test_readings_rank_by_their_side_of_a_half_and_calibrate_by_their_value(row):
    scores = [row(1, 0.6, 0.9), row(2, 0.3, 0.4), row(3, 0.2, 0.6), row(4, 0.1, 0.0), row(5, reply=None)]
    cases = list(read_cases(without_repeats(scores)))
    evaluation = Evaluation.of(cases, "m", Truth.READINGS)
    overall = evaluation.overall
    assert [case.after_correction for case in cases] == [False, True, False, True]
    assert (overall.turns, overall.corrections, overall.auroc) == (4, 2, 0.75)
    assert overall.base_rate == overall.mean_outcome == pytest.approx(0.475)
    weights = [0.9, 0.4, 0.6, 0.0, 0.1, 0.6, 0.4, 1.0]
    expected = brier_score_loss([1] * 4 + [0] * 4, [0.6, 0.3, 0.2, 0.1] * 2, sample_weight=weights)
    assert overall.brier == pytest.approx(expected)
    assert evaluation.reading is None
    assert "its own readings" in next(evaluation_lines(evaluation))


def test_each_part_holds_only_its_own_turns(row):
    scores = [
        row(1, 0.9, 0.8, interrupted=True),
        row(2, 0.1, 0.9),
        row(3, 0.5, 0.1),
        row(4, 0.4, 0.7, agent="\x1b[2Jpi"),
    ]
    labels = [label(1, True, "not_done"), label(2, True, "drift"), label(3, False), label(4, True)]
    evaluation = Evaluation.of(list(labelled_cases(scores, labels, pytest.fail)), "m", Truth.LABELS)
    assert (evaluation.overall.auroc, evaluation.not_interrupted.auroc) == (pytest.approx(1 / 3), 0)
    assert evaluation.agents["codex"].auroc == 0.5
    assert isnan(evaluation.agents["\x1b[2Jpi"].auroc)
    assert (evaluation.kinds["not_done"].turns, evaluation.kinds["not_done"].auroc) == (3, 1)
    assert evaluation.reading.auroc == 1
    assert "\x1b" not in "".join(evaluation_lines(evaluation))


def test_within_project_follows_the_project_and_not_the_file(row):
    calm = [row(turn, 0.1, float(turn > 15), project="calm") for turn in range(1, 21)]
    stormy = [row(turn, 0.9, float(turn > 5), project="stormy") for turn in range(1, 21)]
    overall = Evaluation.of(list(read_cases(without_repeats(calm + stormy))), "m", Truth.READINGS).overall
    assert (overall.auroc, overall.auroc_within_project, overall.projects) == (0.75, 0.5, 2)


def test_history_that_another_file_repeats_counts_once(run, example, tmp_path):
    lines = example.read_text().splitlines(keepends=True)
    (tmp_path / "left-off.jsonl").write_text("".join(lines[:14]))
    (tmp_path / "resumed.jsonl").write_text("".join(lines))
    both = run("eval", tmp_path, "--format", "jsonl")
    assert "boundaries: 6, of which 2 repeat another file's; replies: 3" in both.err
    assert both.json() == run("eval", example, "--format", "jsonl").json()
    assert "found 3" in run("calibrate", tmp_path, "--out", tmp_path / "out").err


def test_without_labels_or_paths_it_judges_the_machines_history_by_readings(
    run, model, history, monkeypatch, tmp_path
):
    scores_of = {scores[0].source: tuple(scores) for scores in history(lambda p: p / 2)}
    config = structs.replace(model.config, platt={"corr": model.config.heads.correction})
    reader = SimpleNamespace(name="reader", calibration_warning=None, config=config, bundle=model.bundle)
    monkeypatch.setattr("turnsight.cli.evaluation.load", lambda *_, **__: reader)
    monkeypatch.setattr(gathering, "discover", lambda: [Found(source, True) for source in scores_of])
    monkeypatch.setattr(
        gathering,
        "score_files",
        lambda _, files, **__: [FileResult(file.source, scores_of[file.source]) for file in files],
    )
    result = run("eval", "--format", "jsonl").json()
    assert (result["against"], result["groups"], result["overall"]["turns"]) == ("readings", 20, 1000)
    refit = run("calibrate", "--out", tmp_path, "--format", "jsonl").json()
    assert refit["against"] == "readings"
    assert refit["after"]["calibration_error"] < refit["before"]["calibration_error"] / 2

    scores_of.clear()
    assert "found no transcript on this machine" in run("eval").err
