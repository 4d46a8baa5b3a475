import json

import numpy as np
import pytest
from safetensors.torch import load_file

from turnsight import InputError, load_adapter
from turnsight.evaluation.metrics import auroc
from turnsight_export.adapter.answers import Settings, answer_questions
from turnsight_export.adapter.language_model import LanguageModel
from turnsight_export.adapter.problems import Question, held_out, read_questions, words, write_problems

MARKUP = "<img src=x>\x1b[31m"
BRIEF = ("--system", "Answer.", "--max-new-tokens", 4, "--threads", 1)


@pytest.fixture(scope="module")
def answers(language_models, tmp_path_factory):
    model = LanguageModel(language_models["llama"])
    blank = [Question(f"What is {number}?", ()) for number in range(100, 190)]
    return answer_questions(model, blank, Settings(tmp_path_factory.mktemp("work"), "Answer.", 4, 64))


@pytest.fixture
def questions(answers, tmp_path):
    """A file on which the tiny model's babble is right for about half of the questions."""
    middle = np.median([answer.hidden[0] for answer in answers])
    rows = [
        Question(
            one.question.question, (one.text if one.hidden[0] > middle and words(one.text) else "never",)
        )
        for one in answers
    ]
    write_problems(path := tmp_path / "questions.jsonl", rows)
    return path


@pytest.fixture
def bench(adapter_command, questions, tmp_path):
    trap = {
        "question": "Which?",
        "choices": ["a", "b"],
        "answer": 0,
        "trap": 1,
        "source": MARKUP,
        "grade": MARKUP,
    }
    (traps := tmp_path / "traps.jsonl").write_text(json.dumps(trap))
    files = ("--questions", questions, "--traps", traps, "--out", tmp_path / "board")
    return lambda *arguments: adapter_command("bench", *arguments, *files, *BRIEF)


def test_a_trained_adapter_scores_in_the_runtime_as_it_did_in_training(
    adapter_command, language_models, questions, answers, export, tmp_path
):
    model, out = language_models["llama"], tmp_path / "adapter"
    result = adapter_command("train", model, "--questions", questions, "--out", out, *BRIEF)
    assert result.code == 0
    assert "were cut off" in result.err
    assert set(load_file(out / "adapter.safetensors")) == {
        f"{n}.{p}" for n in "014" for p in ("weight", "bias")
    }

    adapter, asked = load_adapter(bundle := export(out, model)), read_questions(questions)
    test = [
        (one, answer) for one, answer, held in zip(asked, answers, held_out(asked, 0), strict=True) if held
    ]
    wrong = [one.answers == ("never",) for one, _ in test]
    before = [adapter.score(one.question).p_wrong for one, _ in test]
    after = [adapter.score(one.question, answer.logprobs).p_wrong for one, answer in test]
    reported = json.loads((out / "results.json").read_text())["views"]["pooled"]["auroc"]
    assert auroc(wrong, before) == pytest.approx(reported["adapter"]["value"], abs=1e-4)
    assert auroc(wrong, after) == pytest.approx(reported["answer_head"]["value"], abs=1e-4)
    read = [adapter.score_hidden(answer.hidden, answer.logprobs, answer.middle).p_wrong for _, answer in test]
    assert auroc(wrong, read) == pytest.approx(reported["answer_state_head"]["value"], abs=1e-4)
    tiny = LanguageModel(model)
    prompt, answer = (
        tiny.prompt(adapter.messages("Why?")),
        tiny.tokenizer.encode("No idea.", add_special_tokens=False),
    )
    states = tiny.all_hidden_states(prompt + answer)
    expected = adapter.score_hidden(
        states[-1][0, len(prompt) - 1], [-1], states[tiny.middle_layer][0, len(prompt) :].mean(0)
    )
    options = ("--logprobs=-1", "--answer-text", "No idea.", "--model", bundle, "--format", "jsonl")
    (row,) = adapter_command("score", "Why?", *options).rows
    assert (row["head"], row["p_wrong"]) == ("answer-state", pytest.approx(expected.p_wrong, abs=1e-4))
    for arguments, cause in [
        ((None, "No."), "which are missing"),
        (([-1], ""), "empty"),
        (([-1], 7), "a text"),
    ]:
        with pytest.raises(InputError, match=cause):
            adapter.score("Why?", *arguments)
    flagged = [not adapter.score(one.question).in_domain for one, _ in test]
    off_topic = json.loads((out / "results.json").read_text())["off_topic"]
    assert np.mean(flagged) == pytest.approx(off_topic["trained_domains"]["value"], abs=1e-4)
    assert adapter.check(adapter.backbone().hidden_state).shift < 0.01
    for logprobs, cause in [([], "for each token"), ([0.5], "above 0"), ([np.nan], "NaN")]:
        with pytest.raises(InputError, match=cause):
            adapter.score("Why?", logprobs)


def test_questions_that_give_their_answer_away_get_a_warning(adapter_command, language_models, tmp_path):
    write_problems(path := tmp_path / "easy.jsonl", [Question("Paris or Rome?", ("Rome",))])
    files = ("--questions", path, "--out", tmp_path / "adapter")
    result = adapter_command("train", language_models["llama"], *files, *BRIEF)
    assert "1 of the questions hold their own answer" in result.err


def test_training_leaves_a_folder_of_other_files_alone(adapter_command, language_models):
    result = adapter_command("train", language_models["llama"], "--out", language_models["gpt2"])
    assert (result.code, result.err.count("\n")) == (3, 1)
    assert "other than an adapter" in result.err


def test_the_leaderboard_grows_and_keeps_text_as_text(bench, language_models, tmp_path):
    first, second = language_models["llama"], language_models["gpt2"]
    assert bench(first).code == 0
    result = bench(tmp_path / "absent", second)
    assert result.code == 3
    assert "no such model folder" in result.err
    assert "\x1b" not in result.out

    board = json.loads((tmp_path / "board/leaderboard.json").read_text())
    assert [row["tied_with"] != [] for row in board["ranking"]["trap_rate"][MARKUP]] == [True, True]
    assert [row["model"] for row in board["ranking"]["adapter_gain"]] == [first]
    assert "0 right" in board["models"][second]["why_no_adapter"]
    assert len(list(tmp_path.glob("board/adapters/*/adapter.safetensors"))) == 1
    page = (tmp_path / "board/leaderboard.html").read_text()
    assert all(part in page for part in (first, second, "none (at chance)", "<polyline", "&lt;img"))
    assert not any(part in page for part in ("<img", "<script", "http://", "https://"))

    refused = bench(first, "--seed", 1)
    assert (refused.code, refused.err.count("\n")) == (3, 1)
    assert "other seed" in refused.err


def test_a_damaged_leaderboard_is_not_overwritten(bench, language_models, tmp_path):
    (path := tmp_path / "board/leaderboard.json").parent.mkdir()
    path.write_text('{"format": 1}')
    assert "not a leaderboard" in bench(language_models["llama"]).err
    assert path.read_text() == '{"format": 1}'


def test_the_benchmark_needs_no_files(adapter_command, language_models, tmp_path):
    sampled = ("--max-traps", 3, "--max-questions", 6, "--out", tmp_path / "board")
    result = adapter_command("bench", language_models["llama"], *sampled, *BRIEF)
    assert (result.code, result.out.splitlines()[0]) == (0, "Axis 1, generated")
    assert "random sample of 3 trap problems" in (tmp_path / "board/leaderboard.html").read_text()
