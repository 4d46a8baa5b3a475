"""Loads an adapter and scores prompts or hidden states with it."""

import os
import threading
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from turnsight.adapter.backbone import Backbone
from turnsight.adapter.chat import Prompt, as_messages
from turnsight.adapter.result import AdapterScore, Thresholds
from turnsight.adapter.spec import HEAD, AdapterSpec
from turnsight.adapter.tensors import hidden_rows
from turnsight.bundle.folder import Bundle
from turnsight.bundle.graph import Graph, thread_count
from turnsight.bundle.manifest import Platt
from turnsight.bundle.store import locate, shipped
from turnsight.errors import BundleError, InputError

DEFAULT_ADAPTER = "smollm2-135m-adapter"
PRECISIONS = ("fp32", "int8")
SIGMOID = Platt(1, 0)


def load_adapter(
    folder: str | os.PathLike[str] | None = None,
    *,
    precision: str | None = None,
    threads: int | None = None,
    double_check_at: float | None = None,
    escalate_at: float | None = None,
) -> "Adapter":
    """The adapter in the bundle at `folder`, or in a pulled one of that name, or the shipped one.

    `precision` chooses the language model's graph. The last two override the stored thresholds.
    """
    bundle = Bundle.open(shipped(DEFAULT_ADAPTER) if folder is None else locate(folder).folder)
    thresholds = AdapterSpec.of(bundle).thresholds.overridden(double_check_at, escalate_at)
    return Adapter(bundle, precision, thread_count(threads), thresholds)


class Adapter:
    """Made by `load_adapter`. Threads may share one, and it can be pickled."""

    def __init__(self, bundle: Bundle, precision: str | None, threads: int, thresholds: Thresholds) -> None:
        self.spec = AdapterSpec.of(bundle)
        self.thresholds = thresholds
        base = self.spec.base
        self.precision = str(precision or (base.default_precision if base else "fp32"))
        if self.precision not in PRECISIONS:
            raise InputError(f"precision must be {' or '.join(PRECISIONS)}, not {precision!r}")
        if base and self.precision not in base.files:
            raise BundleError(
                f"{bundle.folder}: has no {self.precision} base graph; `turnsight quantize` adds one"
            )
        # The language model loads later, perhaps from another working directory.
        self._bundle, self._threads = replace(bundle, folder=bundle.folder.absolute()), threads
        self._head = Graph(bundle.file(HEAD), threads=1)
        self._backbone: Backbone | None = None
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Adapter, (self._bundle, self.precision, self._threads, self.thresholds)

    def messages(self, prompt: Prompt) -> list[dict[str, Any]]:
        """The chat that `score` judges, system prompt included. Have the model answer this one."""
        return as_messages(prompt, self.spec.system_prompt)

    def score(self, prompt: Prompt, token_logprobs: ArrayLike | None = None) -> AdapterScore:
        """Run the language model on a text or a list of messages, and score its hidden state."""
        messages = self.messages(prompt)
        return self.score_hidden(self.backbone().hidden_state(messages), token_logprobs)

    def score_hidden(self, hidden: ArrayLike, token_logprobs: ArrayLike | None = None) -> AdapterScore:
        """Score the last layer's state at the prompt's last token.

        With the log-probabilities of the answer's tokens, the answer head scores it instead.
        """
        logits = self._logits(hidden)
        if len(logits) != 1:
            raise InputError(f"expected one hidden state, not {len(logits)}")
        if token_logprobs is None:
            return self._score(logits[0], self.spec.calibration, "prompt")
        if self.spec.answer_head is None:
            raise InputError(f"{self._bundle.folder}: has no answer head, so it cannot use `token_logprobs`")
        # A logistic regression is calibrated as it stands.
        return self._score(self.spec.answer_head.logit(logits[0], token_logprobs), SIGMOID, "answer")

    def score_hidden_batch(self, hidden: ArrayLike) -> list[AdapterScore]:
        """Score each row of a matrix, one for each prompt."""
        return [self._score(logit, self.spec.calibration, "prompt") for logit in self._logits(hidden)]

    def backbone(self) -> Backbone:
        """The language model. It loads on first use, so those who bring hidden states never pay for it."""
        if self.spec.base is None:
            source = "ADAPTER"
            if self._bundle.folder == shipped(DEFAULT_ADAPTER):
                source = f"export/checkpoints/{DEFAULT_ADAPTER}"
            raise BundleError(
                f"{self._bundle.folder}: has no base graph to run a prompt through; pass a hidden state, or "
                f"load the bundle made by `turnsight export --adapter {source} "
                f"--base {self.spec.base_model or 'MODEL'} --out DIR`"
            )
        with self._loading:
            if self._backbone is None:
                self._backbone = Backbone(self._bundle, self.spec.base, self.precision, self._threads)
            return self._backbone

    def _logits(self, hidden: ArrayLike) -> list[float]:
        (logits,) = self._head.run({"hidden": hidden_rows(hidden, self.spec.width)}, "logits")
        if not np.isfinite(logits).all():
            raise InputError("the hidden state's values are too large: the adapter's output overflowed")
        return [float(logit) for logit in logits.flat]

    def _score(
        self, logit: float, calibration: Platt | None, head: Literal["prompt", "answer"]
    ) -> AdapterScore:
        p_wrong = (calibration or SIGMOID)(logit)
        action = self.thresholds.action(p_wrong)
        return AdapterScore(p_wrong, action, head, calibration is not None, self.spec.base_model)
