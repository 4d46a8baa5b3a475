"""A model that llama-server or Ollama runs, with the methods that training and the benchmark use."""

import hashlib
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from turnsight.adapter.inputs import Message
from turnsight.adapter.servers import TOP_TOKENS, Server
from turnsight.bundle.graph import Floats
from turnsight_export.adapter.language_model import Completion, LanguageModel


class ServedModel:
    """Its prompts are texts. The server splits them into tokens, limits their length and ends the answers."""

    is_plain = False
    context_length = middle_layer = None
    end_tokens: frozenset[int] = frozenset()

    def __init__(self, server: Server, name: str | None = None) -> None:
        server.require_last_token()
        self._server = server
        self.name = name or server.model.removesuffix(".gguf")
        self.fingerprint = hashlib.sha256(server.identity.encode()).hexdigest()

    def prompt(self, messages: Sequence[Message], answer_start: str = "") -> str:
        return self._server.render(messages) + answer_start

    def hidden_state(self, messages: Sequence[Message]) -> Floats:
        return self._server.hidden_state(messages)

    def decoder(self, prompts: Sequence[str]) -> Self:
        """The server has its own cache for the start that prompts share."""
        return self

    def batch_key(self, prompt: str) -> int:
        """Prompts of any lengths can share a batch."""
        return 0

    def complete(self, batch: Sequence[str], max_new_tokens: int) -> list[Completion]:
        """Greedy answers, as many at once as the server has slots."""

        def complete_one(prompt: str) -> Completion:
            hidden = self._server.state_after(
                prompt
            )  # the answer then finds the prompt in the server's cache
            answer = self._server.generate(prompt, max_new_tokens)
            return Completion(hidden, answer.text, answer.logprobs, answer.cut_off)

        with ThreadPoolExecutor(self._server.slots) as pool:
            return list(pool.map(complete_one, batch))

    def letter_logprobs(self, prompts: Sequence[str], letters: str) -> list[list[float]]:
        """A server lists only the likeliest tokens. A letter that is not among them gets minus infinity."""
        rows = []
        for prompt in prompts:
            likeliest = self._server.generate(prompt, 1, TOP_TOKENS).tokens[0].top_logprobs
            logprobs = {token.token.strip(): token.logprob for token in reversed(likeliest)}
            rows.append([logprobs.get(letter, -math.inf) for letter in letters])
        return rows


Model = LanguageModel | ServedModel
Prompts = list[Any]
"""Token ids or texts, as a model's `prompt` makes them."""
