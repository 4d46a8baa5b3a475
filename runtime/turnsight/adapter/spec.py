"""An adapter's files and its entry in a bundle's manifest, as typed and validated objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta, Struct

from turnsight.adapter.probes import Probe, normalised
from turnsight.bundle.folder import Bundle, parse
from turnsight.bundle.graph import Floats
from turnsight.bundle.manifest import Finite, Platt, Size
from turnsight.errors import BundleError, InputError

VERSION = 2
"""Of the manifest's entry and of a checkpoint.
Version 1 has no probes and nothing for off-topic prompts."""

HEAD = "adapter.onnx"
BASE_TOKENIZER = "base_tokenizer.json"
BASE_TEMPLATE = "base_chat_template.jinja"

# The hidden state is `hidden_states[-1][0, -1]`, which comes after the final norm.
LAYER = -1
POSITION = "last"

FEATURES = ("logit", "mean", "worst", "second_worst", "first", "last", "total", "length")
MIN_SURPRISE = 1e-4  # in nats; inference engines disagree about smaller values


class Action(StrEnum):
    ANSWER = "answer"
    DOUBLE_CHECK = "double-check"
    ESCALATE = "escalate"


@dataclass(frozen=True)
class Thresholds:
    """The lowest `p_wrong` at which each action applies."""

    double_check: float = 0.3
    escalate: float = 0.7

    def __post_init__(self) -> None:
        if not 0 <= self.double_check <= self.escalate <= 1:
            raise InputError(
                "thresholds must be in the order 0 <= double-check <= escalate <= 1, "
                f"not {self.double_check} and {self.escalate}"
            )

    def action(self, p_wrong: float) -> Action:
        if p_wrong >= self.escalate:
            return Action.ESCALATE
        return Action.DOUBLE_CHECK if p_wrong >= self.double_check else Action.ANSWER

    def overridden(self, double_check: float | None, escalate: float | None) -> "Thresholds":
        """Replace the given values. If only one is given, the other moves so that they stay in order."""
        if double_check is None:
            double_check = self.double_check if escalate is None else min(self.double_check, escalate)
        return Thresholds(double_check, max(self.escalate, double_check) if escalate is None else escalate)


class Calibration(Struct, frozen=True):
    """Platt scaling. The default is a plain sigmoid."""

    a: Finite = 1.0
    b: Finite = 0.0

    def __call__(self, logit: float) -> float:
        return Platt(self.a, self.b)(logit)


SIGMOID = Calibration()


class AnswerHead(Struct, frozen=True):
    """A logistic regression on the prompt head's logit and the log-probabilities of the answer's tokens."""

    weights: dict[str, Finite]
    bias: Finite

    def __post_init__(self) -> None:
        if set(self.weights) != set(FEATURES):
            raise ValueError(f"the answer head must have a weight for each of {', '.join(FEATURES)}")

    def p_wrong(self, prompt_logit: float, logprobs: Sequence[float]) -> float:
        values = features(prompt_logit, logprobs)
        return SIGMOID(self.bias + sum(weight * values[name] for name, weight in self.weights.items()))


def features(prompt_logit: float, logprobs: Sequence[float]) -> dict[str, float]:
    """The answer head's inputs: the logit, then logarithms of the tokens' surprises and of their count."""
    surprise = np.maximum(np.negative(logprobs), MIN_SURPRISE)
    worst = np.sort(surprise)[-2:]
    values = (surprise.mean(), worst[-1], worst[0], surprise[0], surprise[-1], surprise.sum(), surprise.size)
    return dict(zip(FEATURES, [prompt_logit, *map(math.log, values)], strict=True))


class AnswerStateHead(Struct, frozen=True):
    """A linear head on a middle layer's mean state over the answer's tokens. It works on new topics too."""

    layer: Annotated[int, Meta(ge=1)]
    """An index into transformers' `hidden_states`."""
    weights: bytes
    """Little-endian float32: one for each dimension, and then the bias."""
    head: AnswerHead
    """It takes this head's output as its `logit`."""
    off_topic_head: AnswerHead
    """The same for an off-topic prompt, where the state deserves less trust."""

    def vector(self) -> Floats:
        return np.frombuffer(self.weights, "<f4")

    def p_wrong(self, state: Floats, logprobs: Sequence[float], off_topic: bool) -> float:
        head = self.off_topic_head if off_topic else self.head
        return head.p_wrong(float(np.append(normalised(state), 1) @ self.vector()), logprobs)


class BaseSpec(Struct, frozen=True):
    """The exported language model."""

    files: dict[str, Annotated[list[str], Meta(min_length=1)]]
    """For each precision, the graph and then any files that hold its weights."""
    default_precision: str
    context_length: int | None
    special_tokens: dict[str, Any]
    """The variables that the chat template may use."""

    def __post_init__(self) -> None:
        if self.default_precision not in self.files:
            raise ValueError(f"`files` has no graph for {self.default_precision}")


class AdapterSpec(Struct, frozen=True, kw_only=True):
    """The key `adapter` of a manifest. docs/adapters.md describes its entries."""

    version: int = 1
    base_model: str | None = None
    base_sha256: str | None = None
    width: Size
    layer: int
    position: str
    system_prompt: str | None = None
    """The system prompt that the model answered under in training."""
    calibration: Calibration | None = None
    answer_head: AnswerHead | None = None
    fallback_head: AnswerHead | None = None
    """The answer head for off-topic prompts. If it is there, the graph has the output `distance`."""
    answer_state_head: AnswerStateHead | None = None
    worth_using: bool | None = None
    """Whether the adapter beat the model's own confidence, if that was measured."""
    thresholds: Thresholds
    base: BaseSpec | None = None
    probes: tuple[Probe, ...] = ()

    def __post_init__(self) -> None:
        states = [probe.hidden() for probe in self.probes]
        if len(states) == 1 or not all(len(one) == self.width and np.isfinite(one).all() for one in states):
            raise ValueError(f"`probes` needs two or more states, each of {self.width} finite numbers")
        if (head := self.answer_state_head) and np.isfinite(head.vector()).sum() != self.width + 1:
            raise ValueError(f"`answer_state_head` needs {self.width + 1} finite weights")
        if (self.layer, self.position) != (LAYER, POSITION):
            raise ValueError(
                f"the adapter reads layer {self.layer} at position {self.position!r}, "
                f"and this release knows only layer {LAYER} at {POSITION!r}"
            )

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        if not bundle.has_adapter:
            raise BundleError(f"{bundle.folder}: holds no adapter; `turnsight export --adapter DIR` adds one")
        return cls.parse(bundle.manifest["adapter"], f"{bundle.manifest_path}: `adapter`")

    @classmethod
    def parse(cls, entry: object, source: object) -> Self:
        if isinstance(entry, dict) and (version := entry.get("version", 1)) not in range(1, VERSION + 1):
            raise BundleError(
                f"{source}: adapter version {version!r} is unknown; this release reads 1 to {VERSION}"
            )
        try:
            return parse(entry, cls, source)
        except InputError as error:  # from the thresholds
            raise BundleError(f"{source}: damaged: {error}") from error
