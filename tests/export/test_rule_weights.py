import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import turnsight
from made_up import write_lines
from turnsight_export.training.rules import Example, corpus_examples, cross_validate, fit


def test_the_fit_is_ridge_logistic_regression():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(200, 2))
    worth = inputs @ [2, -1] + random.normal(size=200) > 0
    weights = fit([Example({"a": a, "b": b}, y, "ann") for (a, b), y in zip(inputs, worth, strict=True)])
    expected = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-8).fit(inputs, worth).coef_[0]
    assert list(weights.values()) == pytest.approx(expected, abs=0.002)


def test_a_word_of_the_corpus_alone_gets_no_weight():
    real, made_up = (
        Example({"=private": 1, "=never": 1}, 1, "ann"),
        Example({"=never": 1, "made up": 1}, 1, None),
    )
    assert list(fit([real, made_up] * 5)) == ["=never"]


def test_no_group_is_scored_by_weights_that_saw_it():
    examples = [Example({group: 1}, 1, group) for group in "abcdefgh" * 5]
    assert set(cross_validate(examples)) == {0.5}


def test_a_label_that_no_longer_fits_its_sentence_is_refused(tmp_path):
    write_lines(
        tmp_path / "chat.jsonl", [{"kind": "user_turn", "text": "It works now. Never skip the hooks!"}]
    )
    labels, model = tmp_path / "labels.tsv", turnsight.load()
    header = "file\tline\tsentence\tlength\tgroup\tworth\n"
    labels.write_text(f"{header}chat.jsonl\t1\t1\t21\tann\t1\n")
    [example] = corpus_examples(tmp_path, labels, model)
    assert "=never skip" in example.features
    labels.write_text(f"{header}chat.jsonl\t1\t0\t21\tann\t1\n")
    with pytest.raises(turnsight.InputError, match=r"chat\.jsonl:1: this is not the sentence"):
        list(corpus_examples(tmp_path, labels, model))
