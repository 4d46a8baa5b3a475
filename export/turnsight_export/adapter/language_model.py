"""Runs a frozen Hugging Face causal model in PyTorch."""

import copy
import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from turnsight.adapter.inputs import Message
from turnsight.bundle.graph import Floats
from turnsight.errors import ExportError, InputError, first_line

Tokens = Sequence[int]

# For models that were never tuned to chat. Their answer ends with its line.
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}"
    "{{ {'system': '', 'assistant': 'Answer: '}.get(message.role, 'Question: ') ~ message.content ~ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}Answer:{% endif %}"
)


class LanguageModel:
    """`name` is a model on the Hub or a folder. Code that comes with a model is never run."""

    def __init__(self, name: str, *, attention: str | None = None, threads: int | None = None) -> None:
        looks_like_path = Path(name).is_absolute() or name.startswith((".", "~")) or name.count("/") > 1
        if looks_like_path and not Path(name).is_dir():
            raise ExportError(f"{name}: no such model folder")
        if threads:
            torch.set_num_threads(threads)
        transformers.logging.disable_progress_bar()
        try:
            self.network: Any = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=torch.float32, attn_implementation=attention, trust_remote_code=False
            )
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except Exception as error:  # the Hub, safetensors and transformers share no narrower base
            raise ExportError(f"{name}: cannot load a causal language model: {first_line(error)}") from error
        self.network.eval().requires_grad_(False)
        self.name = name
        self.is_plain = not self.tokenizer.chat_template
        if self.is_plain:
            self.tokenizer.chat_template = PLAIN_TEMPLATE
        config = self.network.config.get_text_config()
        self.context_length: int | None = getattr(config, "max_position_embeddings", None)
        self.middle_layer: int = config.num_hidden_layers // 2 + 1

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, whatever a release of transformers calls them and in whichever order."""
        weights = (tensor.contiguous().numpy() for tensor in self.network.parameters())
        return hashlib.sha256(
            b"".join(sorted(hashlib.sha256(array).digest() for array in weights))
        ).hexdigest()

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """The tokens that end an answer."""
        configured = self.network.generation_config.eos_token_id
        ends = {*(configured if isinstance(configured, list) else [configured]), self.tokenizer.eos_token_id}
        if self.is_plain:
            texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
            ends |= {token for token, text in enumerate(texts) if "\n" in text}
        return frozenset(ends - {None})

    def token_ids(self, messages: Sequence[Message], answer_start: str = "") -> list[int]:
        """The chat up to the model's answer, and then `answer_start`."""
        try:
            text = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        except Exception as error:  # a template can fail in any way that Python can
            hint = "; if it takes no system message, pass --system ''" * (messages[0]["role"] == "system")
            raise InputError(f"{self.name}: its chat template failed: {first_line(error)}{hint}") from error
        ids: list[int] = self.tokenizer.encode(text + answer_start, add_special_tokens=False)
        return ids

    prompt = token_ids

    def hidden_state(self, messages: Sequence[Message]) -> Floats:
        return self.published_hidden_state(self.token_ids(messages)).numpy()

    def decoder(self, prompts: Sequence[Tokens]) -> "Decoder":
        return Decoder(self, prompts)

    def batch_key(self, prompt: Tokens) -> int:
        """Only prompts of one length can share a batch."""
        return len(prompt)

    @torch.inference_mode()
    def all_hidden_states(self, ids: Sequence[int]) -> Sequence[torch.Tensor]:
        states: Sequence[torch.Tensor] = self.network(
            input_ids=torch.tensor([ids]), output_hidden_states=True
        ).hidden_states
        return states

    def published_hidden_state(self, ids: Sequence[int]) -> torch.Tensor:
        """The adapter's input by the published recipe, which everything faster is checked against."""
        return self.all_hidden_states(ids)[-1][0, -1]


@dataclass(frozen=True)
class Completion:
    hidden: Floats  # at the prompt's last token
    text: str
    logprobs: list[float]  # without the token that ended the answer, unless the answer is empty
    cut_off: bool
    middle: Floats | None = None  # the middle layer's mean state over the answer; a server does not give it


class Decoder:
    """Decodes batches of `prompts`. The tokens that all of them start with are run only once.

    The prompts in a batch must be of one length. With no padding, no result depends on the other
    prompts or on how an architecture treats masks and positions.
    """

    def __init__(self, model: LanguageModel, prompts: Sequence[Tokens]) -> None:
        self._model = model
        takes = inspect.signature(model.network.forward).parameters
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}
        self._cache_name = cache_argument(model.network)  # without one, each step reads the whole text
        self._prefix_length, self._prefix = 0, None
        if length := _shared_length(prompts):
            cache = self._forward(torch.tensor([prompts[0][:length]]), None).get(self._cache_name)
            if _can_be_continued(cache):
                self._prefix_length, self._prefix = length, cache

    def letter_logprobs(self, prompts: Sequence[Tokens], letters: str) -> list[list[float]]:
        """For each prompt, the log-probability that each of `letters` follows it."""
        encode = self._model.tokenizer.encode
        tokens = [encode(f"Answer: {letter}", add_special_tokens=False)[-1] for letter in letters]
        if len(set(tokens)) < len(letters):
            raise InputError(f"{self._model.name}: its tokenizer cannot tell the letters {letters} apart")
        batches = [prompts] if len(set(map(len, prompts))) == 1 else [[prompt] for prompt in prompts]
        logits = torch.cat([self._prefill(batch).logits[:, -1] for batch in batches])
        return logits.log_softmax(-1)[:, tokens].tolist()

    def complete(self, batch: Sequence[Tokens], max_new_tokens: int) -> list[Completion]:
        """Greedy answers. A row leaves the batch as soon as it ends."""
        output = self._prefill(batch, output_hidden_states=True)
        hidden = output.hidden_states[-1][:, -1].numpy().copy()
        tokens: list[list[int]] = [[] for _ in batch]
        logprobs: list[list[float]] = [[] for _ in batch]
        middles: list[list[torch.Tensor]] = [[] for _ in batch]
        running = list(range(len(batch)))
        for step in range(1, max_new_tokens + 1):
            best, chosen = output.logits[:, -1].log_softmax(-1).max(-1)
            kept = []
            for slot, row in enumerate(running):
                middles[row].append(output.hidden_states[self._model.middle_layer][slot, -1].clone())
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
                output = self._forward(
                    torch.tensor([[*batch[row], *tokens[row]] for row in running]),
                    None,
                    output_hidden_states=True,
                )
                continue
            if some_ended:
                cache.reorder_cache(torch.tensor(kept))
            output = self._forward(chosen[kept, None], cache, output_hidden_states=True)
        # The first state is the prompt's, which only an empty answer needs.
        means = [torch.stack(states[1:] or states).mean(0).numpy() for states in middles]
        texts = [self._model.tokenizer.decode(answer, skip_special_tokens=True) for answer in tokens]
        return [
            Completion(hidden[row], texts[row], logprobs[row], row in running, means[row])
            for row in range(len(batch))
        ]

    def _prefill(self, batch: Sequence[Tokens], **options: bool) -> Any:
        ids = torch.tensor(batch)
        if self._prefix is None:
            return self._forward(ids, None, **options)
        cache, shared = copy.deepcopy(self._prefix), self._prefix_length
        if len(batch) > 1 and (shared := _shared_length(batch)) > self._prefix_length:
            self._forward(ids[:1, self._prefix_length : shared], cache)
        cache.reorder_cache(torch.zeros(len(batch), dtype=torch.long))  # a copy for each row
        return self._forward(ids[:, shared:], cache, **options)

    @torch.no_grad()
    def _forward(self, ids: torch.Tensor, cache: Any, **options: bool) -> Any:
        caching = {self._cache_name: cache, "use_cache": True} if self._cache_name else {}
        return self._model.network(input_ids=ids, **caching, **self._options, **options)


def cache_argument(network: Any) -> str:
    """What a model calls its cache, or "" if it takes none. transformers has used both names."""
    takes = inspect.signature(network.forward).parameters
    return next((name for name in ("cache", "past_key_values") if name in takes), "")


def _shared_length(prompts: Sequence[Tokens]) -> int:
    """The length of the common prefix of `prompts`. It leaves each prompt at least one token."""
    columns = list(zip(*prompts, strict=False))[:-1]
    return next((index for index, column in enumerate(columns) if len(set(column)) > 1), len(columns))


def _can_be_continued(cache: object) -> bool:
    """Whether `cache` takes several more tokens at once, which recurrent layers need not support."""
    attention_only = (DynamicLayer, DynamicSlidingWindowLayer)
    return type(cache) is DynamicCache and all(type(layer) in attention_only for layer in cache.layers)
