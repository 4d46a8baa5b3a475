"""Scores the inputs in a file: one chat, JSON lines of prompts, or an array of hidden states."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turnsight.adapter.inputs import Request, numbered_lines, read_hidden
from turnsight.adapter.scorer import Adapter, AdapterAnswer, AdapterScore
from turnsight.errors import InputError
from turnsight.files import read_text

Outcome = tuple[dict[str, Any], AdapterScore | AdapterAnswer | InputError]
"""Where an input came from, as fields of its JSON row, and its score. A bad input does not stop the rest."""


def score_request(adapter: Adapter, request: Request, generate: bool) -> AdapterScore | AdapterAnswer:
    """With `generate`, the served model answers a prompt that comes without log-probabilities."""
    if generate and request.token_logprobs is None:
        return adapter.ask(request.prompt)
    return adapter.score(request.prompt, request.token_logprobs, request.answer)


def score_states(adapter: Adapter, path: Path, answer: list[float] | None) -> Iterator[Outcome]:
    states = read_hidden(path)
    try:
        scores = [adapter.score_hidden(states, answer)] if answer else adapter.score_hidden_batch(states)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if not scores:
        raise InputError(f"{path}: holds no hidden state")
    for row, result in enumerate(scores):
        yield {"source": str(path), "row": row}, result


def score_chat(adapter: Adapter, path: Path, answer: list[float] | None, generate: bool) -> Iterator[Outcome]:
    text = read_text(path)
    try:
        request = Request.parse(text)
        request = request._replace(token_logprobs=answer or request.token_logprobs)
        yield {"source": str(path)}, score_request(adapter, request, generate)
    except InputError as error:
        yield {"source": str(path)}, error


def score_lines(adapter: Adapter, path: Path, generate: bool) -> Iterator[Outcome]:
    lines = list(numbered_lines(path))
    if not lines:
        raise InputError(f"{path}: holds no prompts")
    for number, line in lines:
        place = {"source": str(path), "line": number}
        try:
            request = Request.parse(line)
            yield place | {"id": request.id}, score_request(adapter, request, generate)
        except InputError as error:
            yield place, error
