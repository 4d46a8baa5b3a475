"""Loads an adapter, and scores prompts, hidden states and files of them."""

import os
import shlex
import threading
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from turnsight.adapter.backbone import Backbone
from turnsight.adapter.inputs import (
    Prompt,
    as_messages,
    checked_logprobs,
    hidden_rows,
)
from turnsight.adapter.probes import MAX_SHIFT, NOTICEABLE_SHIFT, Drift, shift
from turnsight.adapter.spec import HEAD, SIGMOID, Action, AdapterSpec, AnswerStateHead, Thresholds
from turnsight.bundle.folder import Bundle
from turnsight.bundle.graph import Graph, thread_count
from turnsight.bundle.store import locate, shipped
from turnsight.errors import AdapterWarning, BundleError, InputError, ServerError

if TYPE_CHECKING:
    from turnsight.adapter.servers import Server

DEFAULT_ADAPTER = "smollm2-135m-adapter"
MAX_NEW_TOKENS = 256
TIMEOUT = 300.0
PRECISIONS = ("fp32", "int8")


@dataclass(frozen=True)
class AdapterScore:
    p_wrong: float
    action: Action
    head: Literal["prompt", "answer", "answer-state"]  # the last two saw the answer's log-probabilities
    calibrated: bool  # if not, `p_wrong` ranks prompts but is no error rate
    base_model: str | None
    in_domain: bool | None = None  # whether the prompt is like those of training; None if that is unknown
    has_estimate: bool = True  # if not, do not act on `p_wrong`: the prompt is off-topic and has no answer

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"action": self.action.value}


@dataclass(frozen=True)
class AdapterAnswer:
    """A served model's greedy answer, and its score."""

    answer: str
    cut_off: bool
    token_logprobs: tuple[float, ...]
    score: AdapterScore

    def to_json(self) -> dict[str, Any]:
        answer = {"answer": self.answer, "cut_off": self.cut_off, "token_logprobs": list(self.token_logprobs)}
        return answer | self.score.to_json()


def load_adapter(
    folder: str | os.PathLike[str] | None = None,
    *,
    precision: str | None = None,
    threads: int | None = None,
    double_check_at: float | None = None,
    escalate_at: float | None = None,
    server: str | None = None,
    server_model: str | None = None,
    timeout: float = TIMEOUT,
) -> "Adapter":
    """Load the adapter in a bundle, given as a folder or a name. The default is the shipped adapter.

    `precision` chooses the language model's graph. The two `_at` values override the stored thresholds.
    With `server`, the URL of llama-server or Ollama, that server runs the language model. It is checked
    now, and has `timeout` seconds for each request. `server_model` chooses among Ollama's models.
    """
    bundle = Bundle.open(shipped(DEFAULT_ADAPTER) if folder is None else locate(folder).folder)
    spec = AdapterSpec.of(bundle)
    thresholds = spec.thresholds.overridden(double_check_at, escalate_at)
    if server is None:
        return Adapter(bundle, precision, thread_count(threads), thresholds, spec)
    if precision is not None:
        raise InputError("a precision cannot be chosen with a server: its model file decides that")
    from turnsight.adapter.servers import connect  # http.client is slow to import

    connected = connect(server, server_model, timeout)
    adapter = Adapter(bundle, precision, thread_count(threads), thresholds, spec, connected)
    adapter._check_server(connected)
    return adapter


class Adapter:
    """Made by `load_adapter`. Threads may share one, and it can be pickled."""

    def __init__(
        self,
        bundle: Bundle,
        precision: str | None,
        threads: int,
        thresholds: Thresholds,
        spec: AdapterSpec | None = None,
        server: "Server | None" = None,
    ) -> None:
        self.spec = spec or AdapterSpec.of(bundle)
        self.thresholds = thresholds
        self.server = server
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
        return Adapter, (self._bundle, self.precision, self._threads, self.thresholds, self.spec, self.server)

    def messages(self, prompt: Prompt) -> list[dict[str, Any]]:
        """The chat that `score` judges, system prompt included. Have the model answer this one."""
        return as_messages(prompt, self.spec.system_prompt)

    def score(
        self, prompt: Prompt, token_logprobs: ArrayLike | None = None, answer: str | None = None
    ) -> AdapterScore:
        """Run the language model on a text or a list of messages, and score its hidden state.

        With the `answer` beside its log-probabilities, the exported language model reads that too.
        """
        messages = self.messages(prompt)
        if answer is None:
            return self.score_hidden((self.server or self.backbone()).hidden_state(messages), token_logprobs)
        if not isinstance(answer, str):
            raise InputError(f"the answer must be a text, not {type(answer).__name__}")
        if self.server:
            raise InputError("a server gives no middle layer, so only an exported model can read the answer")
        self._answer_state_head()
        hidden, answer_state = self.backbone().states(messages, answer)
        return self.score_hidden(hidden, token_logprobs, answer_state)

    def ask(self, prompt: Prompt, max_new_tokens: int = MAX_NEW_TOKENS) -> AdapterAnswer:
        """Have the served model answer, and score the answer with its log-probabilities."""
        if self.server is None:
            raise InputError("only a served model can answer; pass `server` to load_adapter")
        if max_new_tokens < 1:
            raise InputError(f"max_new_tokens must be 1 or more, not {max_new_tokens}")
        text = self.server.render(self.messages(prompt))
        hidden, answer = self.server.state_after(text), self.server.generate(text, max_new_tokens)
        logprobs = tuple(answer.logprobs) if answer.has_logprobs else ()
        score = self.score_hidden(hidden, logprobs if logprobs and self.spec.answer_head else None)
        return AdapterAnswer(answer.text, answer.cut_off, logprobs, score)

    def score_hidden(
        self,
        hidden: ArrayLike,
        token_logprobs: ArrayLike | None = None,
        answer_state: ArrayLike | None = None,
    ) -> AdapterScore:
        """Score the last layer's state at the prompt's last token.

        With the log-probabilities of the answer's tokens, the answer head scores it instead.
        `answer_state` is the mean over those tokens of the layer `spec.answer_state_head.layer`.
        """
        outputs = self._run_head(hidden)
        if len(outputs) != 1:
            raise InputError(f"expected one hidden state, not {len(outputs)}")
        logit, in_domain = outputs[0]
        if answer_state is not None:
            return self._answer_state_score(answer_state, token_logprobs, in_domain)
        if token_logprobs is None:
            return self._prompt_score(logit, in_domain)
        head = self.spec.fallback_head if in_domain is False else self.spec.answer_head
        if head is None:
            raise InputError(f"{self._bundle.folder}: has no answer head, so it cannot use `token_logprobs`")
        p_wrong = head.p_wrong(logit, checked_logprobs(token_logprobs))
        return AdapterScore(
            p_wrong, self.thresholds.action(p_wrong), "answer", True, self.spec.base_model, in_domain
        )

    def score_hidden_batch(self, hidden: ArrayLike) -> list[AdapterScore]:
        """Score each row of a matrix, one for each prompt."""
        return [self._prompt_score(*output) for output in self._run_head(hidden)]

    def check(self, hidden_state: Callable[[list[dict[str, str]]], ArrayLike]) -> Drift:
        """Test a function from a chat to its hidden state on the adapter's probes.

        Raises `InputError` if its states come from another model, layer, pooling or chat template.
        """
        probes = self.spec.probes
        if not probes:
            raise BundleError(f"{self._bundle.folder}: has no probe states to check against")
        states = np.stack([hidden_rows(hidden_state(one.messages), self.spec.width)[-1] for one in probes])
        if (moved := shift(probes, states)) > MAX_SHIFT:
            raise InputError(
                f"the hidden states are not those that the adapter for {self.spec.base_model or 'its model'} "
                f"was trained on (shift {moved:.2f}, limit {MAX_SHIFT}): they come from another model, "
                "layer, pooling or chat template"
            )
        before, after = (
            self.score_hidden_batch([one.hidden() for one in probes]),
            self.score_hidden_batch(states),
        )
        changes = [abs(old.p_wrong - new.p_wrong) for old, new in zip(before, after, strict=True)]
        return Drift(moved, sum(changes) / len(changes))

    def backbone(self) -> Backbone:
        """The language model. It loads on first use, because scoring a hidden state does not need it."""
        if self.spec.base is None:
            folder = self._bundle.folder
            source = DEFAULT_ADAPTER if folder == shipped(DEFAULT_ADAPTER) else shlex.quote(str(folder))
            raise BundleError(
                f"{self._bundle.folder}: has no base graph to run a prompt through; give a hidden state or a "
                f"server (--server URL), or load the bundle made by `turnsight export --adapter {source} "
                f"--base {self.spec.base_model or 'MODEL'} --out DIR`"
            )
        with self._loading:
            if self._backbone is None:
                self._backbone = Backbone(self._bundle, self.spec.base, self.precision, self._threads)
            return self._backbone

    def _check_server(self, server: "Server") -> None:
        if not self.spec.probes:
            self._require_width_and_pooling(server)
            message = (
                f"this adapter stores no probe states, so it cannot check that {server.model} is the model "
                "that it was trained on, nor what quantisation has changed"
            )
        else:
            try:
                drift = self.check(server.hidden_state)
            except InputError as error:
                self._require_width_and_pooling(server)  # these two causes can be named exactly
                raise ServerError(f"{server.url}: it runs {server.model}, and {error}") from error
            if drift.shift < NOTICEABLE_SHIFT:
                return
            message = (
                f"{server.model} is probably quantised: its hidden states have shifted by {drift.shift:.2f}, "
                f"and on {len(self.spec.probes)} probes p_wrong moves by {drift.p_wrong:.3f} on average. "
                "`turnsight adapter train --server URL` makes an adapter for this file"
            )
        warnings.warn(message, AdapterWarning, stacklevel=3)

    def _require_width_and_pooling(self, server: "Server") -> None:
        width = len(server.hidden_state(self.messages("Why?")))
        if width != self.spec.width:
            raise ServerError(
                f"{server.url}: it runs another model: {server.model} has width {width}, and the adapter "
                f"for {self.spec.base_model or 'its model'} takes {self.spec.width}"
            )
        server.require_last_token()

    def _run_head(self, hidden: ArrayLike) -> list[tuple[float, bool | None]]:
        """For each state, the prompt head's logit and whether the prompt is in the training domain."""
        names = ("logits", "distance") if self.spec.fallback_head else ("logits",)
        logits, *distances = self._head.run({"hidden": hidden_rows(hidden, self.spec.width)}, *names)
        if not np.isfinite(logits).all():
            raise InputError("the hidden state's values are too large: the adapter's output overflowed")
        in_domain = (distances[0] <= 1).tolist() if distances else [None] * len(logits)
        return list(zip(logits.ravel().tolist(), in_domain, strict=True))

    def _prompt_score(self, logit: float, in_domain: bool | None) -> AdapterScore:
        p_wrong, has_estimate = (self.spec.calibration or SIGMOID)(logit), in_domain is not False
        action = self.thresholds.action(p_wrong) if has_estimate else Action.DOUBLE_CHECK
        calibrated = has_estimate and self.spec.calibration is not None
        return AdapterScore(
            p_wrong, action, "prompt", calibrated, self.spec.base_model, in_domain, has_estimate
        )

    def _answer_state_score(
        self, state: ArrayLike, token_logprobs: ArrayLike | None, in_domain: bool | None
    ) -> AdapterScore:
        if token_logprobs is None:
            raise InputError("an answer is scored together with its `token_logprobs`, which are missing")
        mean = hidden_rows(state, self.spec.width).mean(axis=0)
        p_wrong = self._answer_state_head().p_wrong(
            mean, checked_logprobs(token_logprobs), in_domain is False
        )
        return AdapterScore(
            p_wrong, self.thresholds.action(p_wrong), "answer-state", True, self.spec.base_model, in_domain
        )

    def _answer_state_head(self) -> AnswerStateHead:
        if self.spec.answer_state_head is None:
            raise InputError(f"{self._bundle.folder}: has no answer-state head, so it cannot read the answer")
        return self.spec.answer_state_head
