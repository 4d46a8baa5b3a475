"""Runs the exported language model: from a chat to the hidden state at its last token."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import takewhile
from typing import Any, NoReturn

import numpy as np
from tokenizers import Tokenizer

from turnsight.adapter.inputs import Message, require_unicode
from turnsight.adapter.spec import BASE_TEMPLATE, BASE_TOKENIZER, BaseSpec
from turnsight.bundle.folder import Bundle
from turnsight.bundle.graph import Floats, Graph
from turnsight.errors import BundleError, InputError, first_line

CHUNK = 128
"""How many tokens run at once. Attention then takes memory for CHUNK x length, and not for length squared."""


class Backbone:
    def __init__(self, bundle: Bundle, spec: BaseSpec, precision: str, threads: int) -> None:
        template, tokenizer = bundle.file(BASE_TEMPLATE), bundle.file(BASE_TOKENIZER)
        self._template = ChatTemplate(template.read_bytes().decode(errors="replace"), spec.special_tokens)
        try:
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
        except Exception as error:  # tokenizers raises the bare class
            raise BundleError(f"{tokenizer}: damaged: {first_line(error)}") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        graph, *_weights = (bundle.file(name) for name in spec.files[precision])
        self._graph = Graph(graph, threads)
        self._context_length = spec.context_length
        self._system_cache = lru_cache(maxsize=2)(lambda ids: self._run(ids, None)[1])

    def token_ids(self, messages: Sequence[Message]) -> list[int]:
        text = require_unicode(self._template.render(messages))
        # The template has already written whichever special tokens the model expects.
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def hidden_state(self, messages: Sequence[Message]) -> Floats:
        ids = self._within_context(self.token_ids(messages))
        if "past" not in self._graph.inputs:  # an older graph has no key-value cache
            return self._graph.run({"input_ids": np.array([ids], np.int64)}, "hidden")[0].ravel()
        return self._run_prompt(messages, ids)[0]

    def states(self, messages: Sequence[Message], answer: str) -> tuple[Floats, Floats]:
        """The prompt's hidden state, and the middle layer's mean state over the tokens of `answer`."""
        ids = self.token_ids(messages)
        whole = self._within_context(
            ids + self._tokenizer.encode(require_unicode(answer), add_special_tokens=False).ids
        )
        if len(whole) == len(ids):
            raise InputError("the answer is empty")
        hidden, cache = self._run_prompt(messages, ids)
        return hidden, np.concatenate(self._run(whole, cache, "middle")[0]).mean(axis=0)

    def _within_context(self, ids: list[int]) -> list[int]:
        if self._context_length is not None and len(ids) > self._context_length:
            raise InputError(
                f"the prompt takes {len(ids):,} tokens, past the model's context length "
                f"of {self._context_length:,}"
            )
        return ids

    def _run_prompt(self, messages: Sequence[Message], ids: list[int]) -> tuple[Floats, Floats]:
        system = self._system_prefix(messages, ids)
        states, cache = self._run(ids, self._system_cache(system) if system else None)
        return states[-1], cache

    def _system_prefix(self, messages: Sequence[Message], ids: list[int]) -> tuple[int, ...]:
        """The tokens that start every chat with this system prompt."""
        system = [message for message in messages[:1] if message["role"] == "system"]
        other = self.token_ids([*system, {"role": "user", "content": "?"}])
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(ids[:-1], other, strict=False))
        return tuple(token for token, _ in shared)

    def _run(
        self, ids: Sequence[int], known: Floats | None, output: str = "hidden"
    ) -> tuple[list[Floats], Floats]:
        """`output` for each chunk, and all tokens' keys and values. `known` has those of the first ones."""
        done, cache, results = 0, np.empty(0, np.float32), []
        if known is not None:
            done, cache = len(known), np.resize(known, (len(ids), *known.shape[1:]))
        for start in range(done, len(ids), CHUNK):
            chunk = np.array([ids[start : start + CHUNK]], np.int64)
            past = {"past": cache[:start]} if start else {}
            result, present = self._graph.run({"input_ids": chunk, **past}, output, "present")
            results.append(result[0])
            if not start:
                cache = np.empty((len(ids), *present.shape[1:]), np.float32)
            cache[start : start + CHUNK] = present
        return results, cache


class ChatTemplate:
    """A model's chat template, with the settings and helpers that transformers gives it.

    A template is code from the model's publisher, so it runs in Jinja's sandbox.
    """

    def __init__(self, source: str, special_tokens: Mapping[str, Any]) -> None:
        from jinja2 import nodes
        from jinja2.ext import Extension, loopcontrols
        from jinja2.parser import Parser
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        class GenerationTag(Extension):
            """Marks the assistant's text for training. Here it only has to render its body."""

            tags = {"generation"}  # noqa: RUF012

            def parse(self, parser: Parser) -> nodes.Scope:
                next(parser.stream)
                return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, loopcontrols]
        )
        sandbox.filters["tojson"] = _to_json
        helpers = {"raise_exception": _refuse, "strftime_now": lambda form: datetime.now().strftime(form)}
        try:
            self._template = sandbox.from_string(source, {**special_tokens, **helpers})
        except Exception as error:  # Jinja compiles it to Python, whose own limits on nesting then apply
            raise BundleError(f"the chat template is damaged: {first_line(error)}") from error

    def render(self, messages: Sequence[Message]) -> str:
        """The chat, up to the point where the model starts its answer."""
        try:
            return self._template.render(
                messages=messages, add_generation_prompt=True, tools=None, documents=None
            )
        except Exception as error:  # a template can fail in any way that Python can
            raise InputError(f"the chat template failed on these messages: {first_line(error)}") from error


def _to_json(value: object, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    """Unlike Jinja's own filter, this neither escapes HTML nor sorts keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
