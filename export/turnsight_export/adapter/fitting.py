"""Fits the heads to graded answers. The language model stays frozen: only its hidden states come here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from turnsight.adapter.probes import normalised
from turnsight.adapter.spec import FEATURES, AnswerHead, AnswerStateHead, Calibration, features
from turnsight.bundle.graph import Floats
from turnsight.errors import InputError
from turnsight.evaluation.metrics import fit_logistic, fit_platt, numbered
from turnsight_export.adapter.answers import Answer
from turnsight_export.adapter.checkpoint import new_head
from turnsight_export.adapter.domain import DomainDistance, fit_domain

FOLDS = 5
EPOCHS = 12
RIDGE = 5


class TooFewAnswersError(InputError):
    """A model was so seldom right, or so seldom wrong, that there is nothing to learn or to measure."""


@dataclass(frozen=True)
class Heads:
    prompt: nn.Module
    calibration: Calibration
    answer: AnswerHead
    domain: DomainDistance
    fallback: AnswerHead
    answer_state: AnswerStateHead | None

    def scores(self, answers: Sequence[Answer]) -> dict[str, NDArray[np.float64]]:
        """Each answer's `p_wrong` from each head, as the runtime gives it, and 1 if it is off-topic."""
        states = _states(answers)
        logits, off_topic = self.prompt(states).flatten().tolist(), (self.domain(states) > 1).numpy()
        informed = [
            (self.fallback if off else self.answer).p_wrong(logit, answer.logprobs)
            for answer, logit, off in zip(answers, logits, off_topic, strict=True)
        ]
        scores = {
            "adapter": np.array([self.calibration(logit) for logit in logits]),
            "answer_head": np.array(informed),
            "off_topic": off_topic.astype(np.float64),
        }
        if (head := self.answer_state) and (middles := _middles(answers)) is not None:
            scores["answer_state_head"] = np.array(
                list(map(head.p_wrong, middles, (one.logprobs for one in answers), off_topic))
            )
        return scores


def require_both_outcomes(answers: Sequence[Answer], least: int, what: str) -> None:
    wrong = sum(answer.wrong for answer in answers)
    if min(wrong, len(answers) - wrong) < least:
        raise TooFewAnswersError(
            f"the {what} answers are {len(answers) - wrong} right and {wrong} wrong, and an adapter needs "
            f"at least {least} of each: use more questions, or ones that suit the model"
        )


def fit_heads(answers: Sequence[Answer], seed: int, middle_layer: int | None = None) -> Heads:
    require_both_outcomes(answers, FOLDS, "training")
    states, wrong = _states(answers), torch.tensor([float(answer.wrong) for answer in answers])
    # The head is too confident on its training rows, so the later fits use out-of-fold logits.
    fold = wrong.argsort(stable=True).argsort() % FOLDS
    logits = torch.zeros(len(answers))
    for left_out in (fold == number for number in range(FOLDS)):
        logits[left_out] = _fit_network(states[~left_out], wrong[~left_out], seed)(states[left_out])[:, 0]
    return Heads(
        _fit_network(states, wrong, seed),
        Calibration(*fit_platt(logits.numpy(), wrong.numpy())),
        _fit_answer_head(answers, logits.tolist()),
        fit_domain(states, [answer.question.domain for answer in answers], fold),
        _fit_answer_head(answers, [0.0] * len(answers)),  # a logit that never varies gets no weight
        _fit_answer_state_head(answers, fold.numpy(), middle_layer),
    )


def _fit_answer_head(answers: Sequence[Answer], logits: list[float]) -> AnswerHead:
    rows = [list(features(logit, one.logprobs).values()) for logit, one in zip(logits, answers, strict=True)]
    # The ridge keeps the weights finite when the classes separate.
    slopes, bias = fit_logistic(rows, [answer.wrong for answer in answers], ridge=1)
    return AnswerHead(dict(zip(FEATURES, slopes.tolist(), strict=True)), bias)


def _fit_answer_state_head(
    answers: Sequence[Answer], fold: NDArray[np.int64], layer: int | None
) -> AnswerStateHead | None:
    if layer is None or (middles := _middles(answers)) is None:
        return None
    states, wrong = normalised(middles), np.array([answer.wrong for answer in answers], np.float32)

    def head_on_left_out(folds: NDArray[np.intp]) -> AnswerHead:
        logits = np.zeros(len(answers))
        for left_out in (folds == number for number in range(FOLDS)):
            weights = _fit_ridge(states[~left_out], wrong[~left_out])
            logits[left_out] = states[left_out] @ weights[:-1] + weights[-1]
        return _fit_answer_head(answers, logits.tolist())

    # Leaving out whole domains shows how far the state can be trusted on a new one.
    domains = numbered([answer.question.domain for answer in answers])
    by_domain = domains % FOLDS if domains.max() + 1 >= FOLDS else fold
    weights = _fit_ridge(states, wrong).astype("<f4").tobytes()
    return AnswerStateHead(layer, weights, head_on_left_out(fold), head_on_left_out(by_domain))


def _fit_ridge(states: Floats, wrong: Floats) -> Floats:
    """Weights and then a bias. The penalty is strong, so that the head learns little about topics."""
    mean, spread, width = states.mean(axis=0), states.std(axis=0) + 1e-6, states.shape[1]
    scaled = (states - mean) / spread
    # Near one half, a change of 1 in probability is a change of 4 in the logit.
    targets = 4 * (wrong - wrong.mean())
    weights = np.linalg.solve(scaled.T @ scaled + RIDGE * width * np.eye(width), scaled.T @ targets) / spread
    return np.append(weights, -mean @ weights).astype(np.float32)


def _middles(answers: Sequence[Answer]) -> Floats | None:
    middles = [answer.middle for answer in answers if answer.middle is not None]
    return np.stack(middles) if len(middles) == len(answers) else None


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
