"""Fits both heads to graded answers. The language model stays frozen: only its hidden states come here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from turnsight.adapter.spec import FEATURES, AnswerHead, Calibration, features
from turnsight.errors import InputError
from turnsight.evaluation.metrics import fit_logistic, fit_platt
from turnsight_export.adapter.answers import Answer
from turnsight_export.adapter.checkpoint import new_head

FOLDS = 5
EPOCHS = 12


class TooFewAnswersError(InputError):
    """A model was so seldom right, or so seldom wrong, that there is nothing to learn or to measure."""


@dataclass(frozen=True)
class Heads:
    prompt: nn.Module
    calibration: Calibration
    answer: AnswerHead

    def p_wrong(self, answers: Sequence[Answer]) -> dict[str, NDArray[np.float64]]:
        logits = self.prompt(_states(answers)).flatten().tolist()
        informed = map(self.answer.p_wrong, logits, (answer.logprobs for answer in answers))
        return {
            "adapter": np.array([self.calibration(logit) for logit in logits]),
            "answer_head": np.array(list(informed)),
        }


def require_both_outcomes(answers: Sequence[Answer], least: int, what: str) -> None:
    wrong = sum(answer.wrong for answer in answers)
    if min(wrong, len(answers) - wrong) < least:
        raise TooFewAnswersError(
            f"the {what} answers are {len(answers) - wrong} right and {wrong} wrong, and an adapter needs "
            f"at least {least} of each: use more questions, or ones that suit the model"
        )


def fit_heads(answers: Sequence[Answer], seed: int) -> Heads:
    require_both_outcomes(answers, FOLDS, "training")
    states, wrong = _states(answers), torch.tensor([float(answer.wrong) for answer in answers])
    # The head is too confident on its training rows, so the later fits use out-of-fold logits.
    fold = wrong.argsort(stable=True).argsort() % FOLDS
    logits = torch.zeros(len(answers))
    for left_out in (fold == number for number in range(FOLDS)):
        logits[left_out] = _fit_network(states[~left_out], wrong[~left_out], seed)(states[left_out])[:, 0]
    rows = map(features, logits.tolist(), (answer.logprobs for answer in answers))
    # The ridge keeps the weights finite when the classes separate.
    slopes, bias = fit_logistic([list(row.values()) for row in rows], wrong.numpy(), ridge=1)
    return Heads(
        _fit_network(states, wrong, seed),
        Calibration(*fit_platt(logits.numpy(), wrong.numpy())),
        AnswerHead(dict(zip(FEATURES, slopes.tolist(), strict=True)), bias),
    )


def _states(answers: Sequence[Answer]) -> torch.Tensor:
    return torch.from_numpy(np.stack([answer.hidden for answer in answers]))


def _fit_network(states: torch.Tensor, wrong: torch.Tensor, seed: int) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        head = new_head(states.shape[1])
        norm, layers = head[0].requires_grad_(False), head[1:]
        # Hidden states share one large direction. The norm's own scale and shift are set to remove it.
        normed = norm(states)
        spread = normed.std(dim=0).mean().clamp(min=1e-2)
        norm.load_state_dict(
            {"weight": (1 / spread).expand(states.shape[1]), "bias": -normed.mean(0) / spread}
        )
        inputs = norm(states)
        # A step moves a unit in proportion to its inputs, so one rate would not suit every width.
        optimizer = torch.optim.AdamW(
            layers.parameters(), lr=min(0.03, 0.6 / states.shape[1]), weight_decay=0.1
        )
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS)
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(inputs)).split(min(128, max(16, len(inputs) // 8))):
                optimizer.zero_grad()
                binary_cross_entropy_with_logits(layers(inputs[batch])[:, 0], wrong[batch]).backward()
                optimizer.step()
            schedule.step()
    return head.eval().requires_grad_(False)
