"""Has a model answer free-form questions, and grades what it says."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from turnsight.adapter.chat import as_messages
from turnsight.bundle.graph import Floats
from turnsight.errors import InputError
from turnsight_export.adapter.datasets import Question
from turnsight_export.adapter.decoding import Decoder
from turnsight_export.adapter.grading import is_right
from turnsight_export.adapter.journal import Journal, Record
from turnsight_export.adapter.language_model import LanguageModel
from turnsight_export.adapter.settings import Settings

CUT_OFF_SHARE = 0.1
FIRST_LIMIT = 32


@dataclass(frozen=True)
class Answer:
    question: Question
    text: str
    wrong: bool
    cut_off: bool
    hidden: Floats
    logprobs: list[float]


def answer_questions(model: LanguageModel, questions: Sequence[Question], settings: Settings) -> list[Answer]:
    """Greedy answers. Their limit doubles until under a tenth are cut off, or it reaches the maximum."""
    prompts = [model.token_ids(as_messages(one.question, settings.system_prompt)) for one in questions]
    longest, ceiling = max(map(len, prompts)), settings.max_new_tokens
    if model.context_length is not None and (ceiling := min(ceiling, model.context_length - longest)) < 1:
        raise InputError(
            f"a question takes {longest:,} tokens, which leaves no room for an answer "
            f"in the context of {model.name} ({model.context_length:,})"
        )
    records: dict[int, Record] = {}
    unfinished, limit = list(range(len(prompts))), min(FIRST_LIMIT, ceiling)
    while True:
        completed = _complete(model, [prompts[index] for index in unfinished], limit, settings)
        records.update(zip(unfinished, completed, strict=True))
        unfinished = [index for index in unfinished if records[index]["cut_off"]]
        if len(unfinished) < CUT_OFF_SHARE * len(prompts) or limit == ceiling:
            return [_graded(question, records[index]) for index, question in enumerate(questions)]
        limit = min(2 * limit, ceiling)


def _complete(model: LanguageModel, prompts: list[list[int]], limit: int, settings: Settings) -> list[Record]:
    decoder = cache(lambda: Decoder(model, prompts))

    def of_equal_length(indices: list[int]) -> list[list[int]]:
        groups = defaultdict(list)
        for index in indices:
            groups[len(prompts[index])].append(index)
        size = settings.batch_size
        return [
            group[start : start + size] for group in groups.values() for start in range(0, len(group), size)
        ]

    def compute(batch: list[int]) -> list[Record]:
        return [
            {
                "text": model.tokenizer.decode(completion.tokens, skip_special_tokens=True),
                "cut_off": completion.cut_off,
                "hidden": base64.b64encode(completion.hidden.astype("<f4").tobytes()).decode(),
                "logprobs": completion.logprobs,
            }
            for completion in decoder().complete([prompts[index] for index in batch], limit)
        ]

    ends = sorted(model.end_tokens)
    inputs = [["answer", prompt, limit, ends] for prompt in prompts]
    journal = Journal(settings.work, model.fingerprint)
    return journal.results(f"answers of up to {limit} tokens", inputs, compute, of_equal_length)


def _graded(question: Question, record: Record) -> Answer:
    hidden = np.frombuffer(base64.b64decode(record["hidden"]), dtype="<f4")
    wrong = not is_right(record["text"], question.answers)
    return Answer(question, record["text"], wrong, record["cut_off"], hidden, record["logprobs"])
