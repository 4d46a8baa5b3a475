"""Checks what callers give an adapter, and reads the files that hold it: chats, prompts and hidden states."""

import io
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.format import read_array
from numpy.typing import ArrayLike

from turnsight.adapter.spec import MIN_SURPRISE
from turnsight.bundle.graph import Floats
from turnsight.errors import InputError, first_line
from turnsight.files import read_text

Message = Mapping[str, Any]
Prompt = str | Sequence[Message]


def as_messages(prompt: Prompt, system_prompt: str | None = None) -> list[dict[str, Any]]:
    """Check `prompt`, and put `system_prompt` first unless the prompt has its own system message."""
    if isinstance(prompt, str):
        if not prompt.strip():
            raise InputError("the prompt is empty")
        prompt = [{"role": "user", "content": prompt}]
    if not isinstance(prompt, list | tuple) or not prompt:
        raise InputError("a prompt must be a text, or a list of at least one message")
    messages = [_checked_message(message, number) for number, message in enumerate(prompt, 1)]
    if messages[-1]["role"] == "assistant":
        raise InputError("the last message is the assistant's; an adapter reads a chat before its answer")
    if system_prompt and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": system_prompt})
    return messages


def _checked_message(message: object, number: int) -> dict[str, Any]:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise InputError(f"message {number} must be an object with a `role` and a `content`")
    if not re.fullmatch("[a-z_]+", message["role"]):  # templates take "User" for some other speaker
        raise InputError(
            f"message {number}: role {message['role']!r} is not a lower-case word such as 'user'"
        )
    content = message.get("content")
    if content is None and message.get("tool_calls"):
        content = ""
    if isinstance(content, list) and all(_is_text_part(part) for part in content):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise InputError(f"message {number}: `content` must be a text or a list of text parts")
    return {**message, "content": content}


def _is_text_part(part: object) -> bool:
    return isinstance(part, Mapping) and isinstance(part.get("text"), str)


def require_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"the prompt is not valid Unicode: it holds {text[error.start]!a}") from error
    return text


def hidden_rows(hidden: ArrayLike, width: int) -> Floats:
    """One hidden state or several, as a matrix with a row for each."""
    rows = _finite_floats(hidden, "the hidden state")
    if rows.ndim not in (1, 2):
        raise InputError(
            f"the hidden state has shape {list(rows.shape)}, not [{width}] or [n, {width}]; "
            "take the last layer at the last token: hidden_states[-1][0, -1]"
        )
    if rows.shape[-1] != width:
        raise InputError(f"the hidden state has width {rows.shape[-1]}, but this adapter takes {width}")
    return rows.reshape(-1, width)


def checked_logprobs(token_logprobs: ArrayLike) -> list[float]:
    logprobs = _finite_floats(token_logprobs, "`token_logprobs`")
    if logprobs.ndim != 1 or not logprobs.size:
        raise InputError("`token_logprobs` must be a flat list with a number for each token of the answer")
    if logprobs.max() > MIN_SURPRISE:
        raise InputError(f"`token_logprobs` holds {logprobs.max():g}, but no log-probability is above 0")
    return list(map(float, logprobs))


def _finite_floats(values: ArrayLike, what: str) -> Floats:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:  # torch raises RuntimeError
        raise InputError(f"{what} is not an array of numbers: {first_line(error)}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{what} must hold numbers, not {array.dtype.name}")
    with np.errstate(over="ignore"):
        floats = array.astype(np.float32)
    if not np.isfinite(floats).all():
        raise InputError(f"{what} holds NaN or infinite values")
    return floats


class Request(NamedTuple):
    """A prompt from a file."""

    prompt: Prompt
    id: Any = None
    token_logprobs: list[float] | None = None
    answer: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read JSON that is a text, a list of messages, or an object that holds one of them."""
        row = parse_json(text)
        if not isinstance(row, dict):
            return cls(row)
        try:
            json.dumps(row.get("id"), allow_nan=False)  # the result repeats it, and must be valid JSON
        except ValueError as error:
            raise InputError("its `id` is NaN or infinite") from error
        for key in ("messages", "prompt", "question"):
            if row.get(key) is not None:
                return cls(row[key], row.get("id"), row.get("token_logprobs"), row.get("answer_text"))
        raise InputError("has no `prompt`, `messages` or `question`")


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a file that are not blank."""
    # str.splitlines would also split at U+2028, which a JSON string may hold.
    lines = io.StringIO(read_text(path), newline=None)
    return ((number, line.strip()) for number, line in enumerate(lines, 1) if line.strip())


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}" if "\n" in text else f"column {error.colno}"
        raise InputError(f"not JSON at {place}: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {first_line(error)}") from error


def read_hidden(path: Path) -> Any:
    """The array in a `.npy` file, or on standard input for `-`."""
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        return read_array(io.BytesIO(content), allow_pickle=False)
    except OSError as error:
        raise InputError(f"{path}: {first_line(error)}") from error
    except Exception as error:  # a damaged header fails in Python's own parser, in many ways
        raise InputError(f"{path}: not an array saved by numpy.save: {first_line(error)}") from error
