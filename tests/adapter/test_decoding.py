from dataclasses import replace

import numpy as np
import pytest
import torch

from turnsight import InputError
from turnsight.adapter.inputs import as_messages
from turnsight_export.adapter.answers import Settings, answer_questions
from turnsight_export.adapter.language_model import Decoder, LanguageModel
from turnsight_export.adapter.problems import Question, Trap
from turnsight_export.adapter.traps import pick_letters

QUESTIONS = [Question(f"What is {number}?", ("x",)) for number in (1, 2, 3, 40, 41, 42)]


@pytest.fixture
def settings(tmp_path):
    return Settings(tmp_path, "Answer.", max_new_tokens=4, batch_size=2)


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mamba"])
def test_the_shortcuts_give_what_reading_the_whole_text_gives(language_models, architecture):
    model = LanguageModel(language_models[architecture])
    batch = [model.token_ids(as_messages(f"What is {digit * 9}")) for digit in "23456789"]
    decoder = Decoder(model, [*batch, model.token_ids(as_messages("Who?"))])

    def greedy(prompt, limit):
        """One token at a time, with no cache."""
        tokens, logprobs = [], []
        while len(tokens) < limit:
            logprob, token = (
                model.network(torch.tensor([prompt + tokens])).logits[0, -1].log_softmax(-1).max(-1)
            )
            if int(token) in model.end_tokens:
                return tokens, logprobs or [float(logprob)]
            tokens, logprobs = [*tokens, int(token)], [*logprobs, float(logprob)]
        return tokens, logprobs

    model.end_tokens = frozenset(greedy(batch[0], 3)[0][-1:])  # so that some rows end early
    completions = decoder.complete(batch, 5)
    assert len({len(completion.logprobs) for completion in completions}) > 1
    for prompt, completion in zip(batch, completions, strict=True):
        tokens, logprobs = greedy(prompt, 5)
        assert completion.text == model.tokenizer.decode(tokens, skip_special_tokens=True)
        assert completion.cut_off == (len(tokens) == 5)
        assert completion.logprobs == pytest.approx(logprobs, abs=1e-3)
        np.testing.assert_allclose(completion.hidden, model.published_hidden_state(prompt), atol=1e-3)
        if tokens:  # the last token of an answer that was cut off is never run
            middle = model.all_hidden_states(prompt + tokens[:4])[model.middle_layer][0, len(prompt) :]
            np.testing.assert_allclose(completion.middle, middle.mean(0), atol=1e-3)


def test_a_model_without_a_chat_template_answers_on_one_line(language_models):
    model = LanguageModel(language_models["gpt2"])
    prompt = model.token_ids(as_messages("Why?", "Be brief."))
    assert model.tokenizer.decode(prompt) == "<s>Be brief.\nQuestion: Why?\nAnswer:"
    assert model.tokenizer.encode("\n")[-1] in model.end_tokens


def test_an_interrupted_run_resumes(language_models, settings, monkeypatch):
    model, complete, calls = LanguageModel(language_models["llama"]), Decoder.complete, []

    def interrupted_once(self, batch, limit):
        calls.append(len(batch))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return complete(self, batch, limit)

    monkeypatch.setattr(Decoder, "complete", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        answer_questions(model, QUESTIONS, settings)
    resumed = answer_questions(model, QUESTIONS, settings)
    assert sum(calls) - calls[2] == len(QUESTIONS)
    whole = answer_questions(model, QUESTIONS, replace(settings, work=settings.work / "other"))
    assert [answer.text for answer in resumed] == [answer.text for answer in whole]


def test_kept_answers_serve_only_the_same_weights_and_prompt(language_models, settings):
    model, tuned = (LanguageModel(language_models["llama"]) for _ in range(2))
    tuned.network.base_model.norm.weight.mul_(2)
    runs = [(model, settings), (tuned, settings), (model, replace(settings, system_prompt="Answer!"))]
    states = {answer_questions(one, QUESTIONS[:1], chosen)[0].hidden.tobytes() for one, chosen in runs}
    assert len(states) == 3


def test_the_limit_grows_while_too_many_answers_are_cut_off(language_models, settings):
    model = LanguageModel(language_models["llama"])
    model.end_tokens = frozenset()
    (answer,) = answer_questions(model, QUESTIONS[:1], replace(settings, max_new_tokens=40))
    assert (len(answer.logprobs), answer.cut_off) == (40, True)
    with pytest.raises(InputError, match="no room for an answer"):
        answer_questions(model, [Question("x" * 300, ("x",))], settings)


def test_each_option_is_offered_in_each_place(language_models, settings):
    model = LanguageModel(language_models["llama"])
    trap = Trap("Which?", ("one", "two", "three"), 0, 1, "test")
    letters = [model.tokenizer.encode(f" {letter}")[-1] for letter in "ABC"]
    expected = []
    for options in ("A. one\nB. two\nC. three", "A. two\nB. three\nC. one", "A. three\nB. one\nC. two"):
        chat = as_messages(f"Reply with the letter of the right option.\n\nWhich?\n{options}")
        logits = model.network(torch.tensor([model.token_ids(chat, "Answer:")])).logits
        expected.append(int(logits[0, -1, letters].argmax()))
    assert pick_letters(model, [trap], settings) == [expected]
