"""Fitting format 3's transformer to some rows, and asking it about others."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from turnsight.bundle.graph import Floats
from turnsight.scoring.language import UNCUT, prose_tokens
from turnsight.scoring.level2 import RECENT_REPLIES, recent_readings
from turnsight.scoring.results import ENDINGS, REQUEST_TYPES
from turnsight.scoring.tokenizer import Tokenizer
from turnsight_export.networks.language import LanguageNetwork, with_objection
from turnsight_export.networks.level2 import HEADS
from turnsight_export.training.descent import Indices, progress
from turnsight_export.training.examples import Examples, targets
from turnsight_export.training.fine_tuning import UNKNOWN, Answers, Messages, fine_tune
from turnsight_export.training.pruning import prune
from turnsight_export.training.recipe import Recipe

_JUDGE_SHARE = 0.75  # a transformer would learn its few labels by heart, so it leans on the judge
_TEXTS_AT_ONCE = 24


class Language:
    def __init__(self, network: LanguageNetwork) -> None:
        self.network = network
        self._messages: dict[str, Floats] = {}
        self._answers: dict[str, Floats] = {}

    def fit(self, examples: Examples, rows: Indices, recipe: Recipe, work: Path) -> None:
        """Fine-tune on `rows` and on the made-up messages. Progress is saved in the folder `work`."""
        network, pretrained = self.network, copy.deepcopy(self.network)
        network.tokenizer = prune(network.bert, network.tokenizer, recipe.language_vocabulary)
        messages, answers = _training_texts(examples, rows)
        texts = [message.text for message in messages]
        known = hashlib.sha256(repr((recipe, messages, answers)).encode()).hexdigest()[:16]
        fine_tune(
            network,
            Messages(
                _tokens(network, texts, network.shape.message_tokens),
                reading=torch.tensor([message.reading for message in messages], dtype=torch.float32),
                standing=torch.tensor([message.standing for message in messages], dtype=torch.float32),
                request_type=torch.tensor([message.request_type for message in messages]),
                pretrained_vector=_vectors(pretrained, texts),
                made_up=torch.tensor([message.made_up for message in messages]),
            ),
            Answers(
                _tokens(network, [answer.text for answer in answers], network.shape.answer_tokens),
                ending=torch.tensor([answer.ending for answer in answers]),
                forecast=torch.tensor([answer.forecast for answer in answers], dtype=torch.float32),
                request=np.array([answer.request for answer in answers]),
            ),
            recipe.epochs,
            recipe.seed,
            work / f"fine-tuning-{known}.pt",  # another recipe or other data must not go on from this file
        )
        network.half().float()  # the checkpoint holds half precision, so everything is measured on that

    def messages(self, texts: Sequence[str]) -> Floats:
        """The logits of each of these messages from a person."""
        network, new = self.network, _new(texts, self._messages)
        tokens = _tokens(network, new, network.shape.message_tokens)
        logits = _in_batches(lambda ids: with_objection(network.messages(ids)[0]), tokens)
        self._messages.update(zip(new, logits, strict=True))
        return np.array([self._messages[text] for text in texts])

    def answers(self, texts: Sequence[str]) -> Floats:
        """The logits of each of these last messages from an agent."""
        new = _new(texts, self._answers)
        tokens = _tokens(self.network, new, self.network.shape.answer_tokens)
        self._answers.update(zip(new, _in_batches(self.network.answers, tokens), strict=True))
        return np.array([self._answers[text] for text in texts])

    def level2_inputs(self, examples: Examples) -> dict[str, Floats]:
        """What format 3 adds to level 2's inputs, with a row for every example."""
        prose = [row.prose for row in examples.rows]
        recent = [turn.earlier_replies[-RECENT_REPLIES:] for turn in prose]
        self.messages([text for texts in recent for text in texts])
        earlier = [recent_readings([float(self._messages[text][0]) for text in texts]) for texts in recent]
        return {
            "message": self.messages([turn.request for turn in prose]),
            "answer": self.answers([turn.answer for turn in prose]),
            "earlier": np.array(earlier, np.float32),
        }


@dataclass
class _Message:
    text: str
    reading: Sequence[float] = field(default=(UNKNOWN,) * HEADS)
    standing: float = UNKNOWN
    request_type: int = UNKNOWN
    made_up: bool = False


@dataclass
class _Answer:
    text: str
    ending: int
    forecast: Sequence[float] = field(default=(UNKNOWN,) * HEADS)
    request: int = UNKNOWN


def _training_texts(examples: Examples, rows: Indices) -> tuple[list[_Message], list[_Answer]]:
    """A reply is also the next turn's request, so one message carries the targets of both."""
    messages: list[_Message] = []
    answers: list[_Answer] = []
    last_reply = None
    for index, judged_forecast in zip(rows, examples.judged_forecasts(rows).tolist(), strict=True):
        row = examples.rows[index]
        if last_reply != (row.file, row.prose.request):
            messages.append(_Message(row.prose.request))
        forecast: list[float] = [*targets(row.label)] if row.label else [UNKNOWN] * HEADS
        ending = UNKNOWN
        if judged := row.judgement:
            messages[-1].standing = judged.standing
            messages[-1].request_type = REQUEST_TYPES.index(judged.request)
            ending, share = list(ENDINGS).index(judged.ending), _JUDGE_SHARE if row.label else 1
            forecast[0] += share * (judged_forecast - forecast[0])
        answers.append(_Answer(row.prose.answer, ending, forecast, len(messages) - 1))
        last_reply = None
        if row.label and row.prose.reply is not None:
            messages.append(_Message(row.prose.reply, targets(row.label)))
            last_reply = (row.file, row.prose.reply)
    for made_up in examples.made_up_messages:
        if made_up.ending:
            answers.append(_Answer(made_up.text, list(ENDINGS).index(made_up.ending)))
        else:
            standing = UNKNOWN if made_up.standing is None else made_up.standing
            request = REQUEST_TYPES.index(made_up.request) if made_up.request else UNKNOWN
            messages.append(_Message(made_up.text, targets(made_up), standing, request, made_up=True))
    return messages, answers


def _vectors(network: LanguageNetwork, texts: Sequence[str]) -> Tensor:
    tokens = _tokens(network, texts, network.shape.message_tokens)
    return torch.from_numpy(np.array(_in_batches(lambda ids: network.messages(ids)[1], tokens)))


def _tokens(network: LanguageNetwork, texts: Iterable[str], cut: tuple[int, int]) -> list[list[int]]:
    tokenize = Tokenizer(network.tokenizer, UNCUT)
    return [prose_tokens(text, tokenize, *cut) for text in texts]


def _new(texts: Iterable[str], known: dict[str, Floats]) -> list[str]:
    return [text for text in dict.fromkeys(texts) if text not in known]


@torch.no_grad()
def _in_batches(run: Callable[[list[list[int]]], Tensor], tokens: Sequence[list[int]]) -> list[Floats]:
    """The result of `run` for each text, in their order."""
    order = sorted(range(len(tokens)), key=lambda index: len(tokens[index]))
    results: dict[int, Floats] = {}
    for start in progress(range(0, len(order), _TEXTS_AT_ONCE), "encoding"):
        batch = order[start : start + _TEXTS_AT_ONCE]
        results.update(zip(batch, run([tokens[index] for index in batch]).numpy(), strict=True))
    return [results[index] for index in range(len(tokens))]
