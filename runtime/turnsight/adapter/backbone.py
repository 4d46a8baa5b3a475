"""Runs the exported language model: from a chat to the hidden state at its last token."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import numpy as np
from tokenizers import Tokenizer

from turnsight.adapter.inputs import Message, require_unicode
from turnsight.adapter.spec import BASE_TEMPLATE, BASE_TOKENIZER, BaseSpec
from turnsight.bundle.folder import Bundle
from turnsight.bundle.graph import Floats, Graph
from turnsight.errors import BundleError, InputError, first_line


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

    def token_ids(self, messages: Sequence[Message]) -> list[int]:
        text = require_unicode(self._template.render(messages))
        # The template has already written whichever special tokens the model expects.
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def hidden_state(self, messages: Sequence[Message]) -> Floats:
        ids = self.token_ids(messages)
        if self._context_length is not None and len(ids) > self._context_length:
            raise InputError(
                f"the prompt takes {len(ids):,} tokens, past the model's context length "
                f"of {self._context_length:,}"
            )
        (hidden,) = self._graph.run({"input_ids": np.array([ids], dtype=np.int64)}, "hidden")
        return hidden.reshape(-1)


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
