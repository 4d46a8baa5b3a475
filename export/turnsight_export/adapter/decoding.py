"""Runs a language model over many prompts without doing any work twice."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from turnsight.bundle.graph import Floats
from turnsight_export.adapter.language_model import LanguageModel

Tokens = Sequence[int]


@dataclass(frozen=True)
class Completion:
    hidden: Floats  # at the prompt's last token
    tokens: list[int]  # without the one that ended the answer
    logprobs: list[float]  # of those tokens; for an empty answer, of the one that ended it
    cut_off: bool


class Decoder:
    """Decodes batches out of `prompts`, whose common opening it runs only once.

    The prompts in a batch must be of one length. With no padding, no result depends on its
    batch-mates or on how an architecture treats masks and positions.
    """

    def __init__(self, model: LanguageModel, prompts: Sequence[Tokens]) -> None:
        self._model = model
        takes = inspect.signature(model.network.forward).parameters
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}
        # transformers has had both names. A model that takes neither reads its whole text at every step.
        self._cache_name = next((name for name in ("cache", "past_key_values") if name in takes), "")
        self._opening_length, self._opening = 0, None
        if length := _shared_length(prompts):
            cache = self._forward(torch.tensor([prompts[0][:length]]), None).get(self._cache_name)
            if _can_be_continued(cache):
                self._opening_length, self._opening = length, cache

    def next_logprobs(self, batch: Sequence[Tokens]) -> torch.Tensor:
        """For each prompt, the log-probability of every token that could follow it."""
        logits: torch.Tensor = self._prefill(batch).logits[:, -1]
        return logits.log_softmax(-1)

    def complete(self, batch: Sequence[Tokens], max_new_tokens: int) -> list[Completion]:
        """Greedy answers. A row leaves the batch as soon as it ends."""
        output = self._prefill(batch, output_hidden_states=True)
        hidden = output.hidden_states[-1][:, -1].numpy().copy()
        tokens: list[list[int]] = [[] for _ in batch]
        logprobs: list[list[float]] = [[] for _ in batch]
        running = list(range(len(batch)))
        for step in range(1, max_new_tokens + 1):
            best, chosen = output.logits[:, -1].log_softmax(-1).max(-1)
            kept = []
            for slot, row in enumerate(running):
                if (token := int(chosen[slot])) not in self._model.end_tokens:
                    tokens[row].append(token)
                    kept.append(slot)
                elif tokens[row]:
                    continue
                logprobs[row].append(float(best[slot]))
            some_ended, running = len(kept) < len(running), [running[slot] for slot in kept]
            if not running or step == max_new_tokens:
                break
            if (cache := output.get(self._cache_name)) is None:
                output = self._forward(torch.tensor([[*batch[row], *tokens[row]] for row in running]), None)
                continue
            if some_ended:
                cache.reorder_cache(torch.tensor(kept))
            output = self._forward(chosen[kept, None], cache)
        return [
            Completion(hidden[row], tokens[row], logprobs[row], row in running) for row in range(len(batch))
        ]

    def _prefill(self, batch: Sequence[Tokens], **options: bool) -> Any:
        ids = torch.tensor(batch)
        if self._opening is None:
            return self._forward(ids, None, **options)
        cache, shared = copy.deepcopy(self._opening), self._opening_length
        if len(batch) > 1 and (shared := _shared_length(batch)) > self._opening_length:
            self._forward(ids[:1, self._opening_length : shared], cache)
        cache.reorder_cache(torch.zeros(len(batch), dtype=torch.long))  # a copy for each row
        return self._forward(ids[:, shared:], cache, **options)

    @torch.no_grad()
    def _forward(self, ids: torch.Tensor, cache: Any, **options: bool) -> Any:
        caching = {self._cache_name: cache, "use_cache": True} if self._cache_name else {}
        return self._model.network(input_ids=ids, **caching, **self._options, **options)


def _shared_length(prompts: Sequence[Tokens]) -> int:
    """How many tokens open all of `prompts`, leaving each at least one of its own."""
    columns = list(zip(*prompts, strict=False))[:-1]
    return next((index for index, column in enumerate(columns) if len(set(column)) > 1), len(columns))


def _can_be_continued(cache: object) -> bool:
    """Whether `cache` takes several more tokens at once, which recurrent layers need not support."""
    attention_only = (DynamicLayer, DynamicSlidingWindowLayer)
    return type(cache) is DynamicCache and all(type(layer) in attention_only for layer in cache.layers)
