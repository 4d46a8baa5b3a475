"""The exported language model: from messages to the hidden state at their last token."""

from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer

from turnsight.adapter.chat import ChatTemplate, Message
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
        text = self._template.render(messages)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"the prompt is not valid Unicode: it holds {text[error.start]!a}") from error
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
