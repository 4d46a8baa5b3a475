"""Fits both heads to graded answers. The language model stays frozen: only its hidden states come here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from turnsight.adapter.answer_head import FEATURES, AnswerHead, features
from turnsight.adapter.scorer import SIGMOID
from turnsight.bundle.manifest import Platt
from turnsight.errors import InputError
from turnsight.evaluation.metrics import fit_platt
from turnsight_export.adapter.answers import Answer
from turnsight_export.adapter.checkpoint import new_head

FOLDS = 5
EPOCHS = 12


class TooFewAnswersError(InputError):
    """A model was so seldom right, or so seldom wrong, that there is nothing to learn or to measure."""


@dataclass(frozen=True)
class Heads:
    prompt: nn.Module
    calibration: Platt
    answer: AnswerHead

    def p_wrong(self, answers: Sequence[Answer]) -> dict[str, NDArray[np.float64]]:
        logits = self.prompt(_states(answers)).flatten().tolist()
        informed = map(self.answer.logit, logits, (answer.logprobs for answer in answers))
        return {
            "adapter": np.array([self.calibration(logit) for logit in logits]),
            "answer_head": np.array([SIGMOID(logit) for logit in informed]),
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
    # On rows that it trained on the head is too sure, so what builds on it learns from out-of-fold logits.
    fold = wrong.argsort(stable=True).argsort() % FOLDS
    logits = torch.zeros(len(answers))
    for left_out in (fold == number for number in range(FOLDS)):
        logits[left_out] = _fit_network(states[~left_out], wrong[~left_out], seed)(states[left_out])[:, 0]
    rows = list(map(features, logits.tolist(), (answer.logprobs for answer in answers)))
    return Heads(
        _fit_network(states, wrong, seed),
        Platt(*fit_platt(logits.numpy(), wrong.numpy())),
        _fit_regression(torch.tensor(rows, dtype=torch.float64), wrong.double()),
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


def _fit_regression(rows: torch.Tensor, wrong: torch.Tensor) -> AnswerHead:
    """Newton's method. A unit ridge keeps the weights finite when the classes separate."""
    design = torch.column_stack([rows - rows.mean(0), torch.ones(len(rows))])
    weights = torch.zeros_like(design[0])
    for _ in range(50):
        p = (design @ weights).sigmoid()
        curvature = (design.T * p * (1 - p)) @ design + torch.eye(len(weights))
        weights -= (
            torch.linalg.solve(curvature, design.T @ (p - wrong) + weights) / 2
        )  # half steps are stable
    slopes, bias = weights[:-1], weights[-1]
    return AnswerHead(dict(zip(FEATURES, slopes.tolist(), strict=True)), float(bias - slopes @ rows.mean(0)))
