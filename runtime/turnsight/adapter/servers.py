"""Clients for llama-server and Ollama, which give a model's hidden states and answers over HTTP."""

import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from turnsight.adapter.inputs import Message, require_unicode
from turnsight.bundle.graph import Floats
from turnsight.errors import InputError, ServerError, first_line

START_COMMAND = "llama-server -m MODEL.gguf --embeddings --pooling last"
TOP_TOKENS = 20  # Ollama gives no more

_T = TypeVar("_T")
_Filled = Annotated[list[_T], Meta(min_length=1)]


class Token(Struct):
    token: str
    logprob: float
    top_logprobs: list["Token"] = []


# Stands in if no token is reported. Ollama leaves out the end token, and llama-server a part of a character.
_UNREPORTED = Token("", 0.0)


class Generation(NamedTuple):
    text: str
    tokens: list[Token]
    """Without the token that ended the answer. An empty answer has only that one."""
    cut_off: bool

    @property
    def logprobs(self) -> list[float]:
        return [token.logprob for token in self.tokens]

    @property
    def has_logprobs(self) -> bool:
        """If not, `tokens` holds only a stand-in, which would pass for full confidence."""
        return self.tokens[0] is not _UNREPORTED


def connect(url: str, model: str | None, timeout: float) -> "Server":
    """Find out which server runs at `url`. `model` chooses one of Ollama's models."""
    http = _Http(url, timeout)
    if http.send("/props", None)[0] == 404 and http.send("/api/version", None)[0] == 200:
        return Ollama(http, model)
    return LlamaServer(http)


class Server(ABC):
    """A language model that another process runs. Threads may share one."""

    model: str
    identity: str
    """As much as the server tells about which weights it runs."""
    slots: int
    """How many requests to send at once."""

    def __init__(self, http: "_Http") -> None:
        self._http, self.url = http, http.url

    @abstractmethod
    def render(self, messages: Sequence[Message]) -> str:
        """The chat in the model's template, up to the point where its answer starts."""

    @abstractmethod
    def state_after(self, text: str) -> Floats:
        """The last layer's state at the last token of `text`."""

    @abstractmethod
    def generate(self, text: str, max_tokens: int, top_tokens: int = 1) -> Generation:
        """Continue `text` greedily, whatever sampling the server was set up with."""

    def hidden_state(self, messages: Sequence[Message]) -> Floats:
        return self.state_after(self.render(messages))

    def require_last_token(self) -> None:
        """Refuse a server that averages the prompt's states, or that gives its first token's.

        A server does not report its pooling. But in a mean the last token counts for less as the
        prompt grows, and in the first token's state it does not count at all.
        """

        def effect_of_last_word(start: str) -> float:
            red, blue = (self.state_after(f"{start} {word}") for word in ("red", "blue"))
            return float(np.linalg.norm(red - blue) / (np.linalg.norm(red) + 1e-9))

        short = effect_of_last_word("Say")
        long = effect_of_last_word(
            "Count one, two, three, four, five, six, seven, eight, nine, ten. " * 2 + "Say"
        )
        if long < max(short / 5, 1e-3):
            raise ServerError(
                f"{self.url}: its pooling does not give the last token's state; "
                "llama-server does with `--pooling last`"
            )


class LlamaServer(Server):
    """llama.cpp's server."""

    class _Properties(Struct):
        model_path: str
        total_slots: int = 1
        role: str = ""

    class _Prompt(Struct):
        prompt: str

    class _Embedding(Struct):
        embedding: _Filled[_Filled[float]]

    class _Completion(Struct):
        content: str
        stop_type: str
        completion_probabilities: list[Token] = field(default_factory=list)

    def __init__(self, http: "_Http") -> None:
        super().__init__(http)
        properties = http.request("/props", None, self._Properties)
        if properties.role == "router":
            raise ServerError(
                f"{self.url}: it is a router for several models; start a server for one: `{START_COMMAND}`"
            )
        self.model = self.identity = properties.model_path.replace("\\", "/").rpartition("/")[2]
        self.slots = max(1, properties.total_slots)

    def render(self, messages: Sequence[Message]) -> str:
        return self._http.request("/apply-template", {"messages": messages}, self._Prompt).prompt

    def state_after(self, text: str) -> Floats:
        body = {"content": text, "embd_normalize": -1}
        states = self._http.request("/embedding", body, tuple[LlamaServer._Embedding])[0].embedding
        return np.array(states[-1], np.float32)  # with `--pooling none`, there is one for each token

    def generate(self, text: str, max_tokens: int, top_tokens: int = 1) -> Generation:
        greedy = {"samplers": ["top_k"], "top_k": 1, "temperature": 0, "mirostat": 0}
        body = {"prompt": text, "n_predict": max_tokens, "n_probs": top_tokens, **greedy}
        result = self._http.request("/completion", body, self._Completion)
        tokens = result.completion_probabilities
        if not all(token.top_logprobs for token in tokens):  # it reports a drafted token as certain
            raise ServerError(
                f"{self.url}: it gives no log-probabilities under speculative decoding; "
                "start it without a draft model and without --spec-type"
            )
        if result.stop_type == "eos":
            tokens = tokens[:-1] or tokens
        return Generation(result.content, tokens or [_UNREPORTED], cut_off=result.stop_type == "limit")


class Ollama(Server):
    class _Model(Struct):
        name: str
        digest: str

    class _Rendering(Struct):
        info: dict[str, Any] = field(name="_debug_info")

    class _Embeddings(Struct):
        embeddings: _Filled[_Filled[float]]

    class _Completion(Struct):
        response: str
        done_reason: str
        logprobs: list[Token] = []

    slots = 4  # it queues what it cannot run at once

    def __init__(self, http: "_Http", model: str | None) -> None:
        super().__init__(http)
        models = http.request("/api/tags", None, dict[str, list[Ollama._Model]]).get("models", [])
        chosen = [one for one in models if model in (None, one.name, one.name.removesuffix(":latest"))]
        if len(chosen) != 1:
            names = ", ".join(one.name for one in models) or "it has none"
            raise ServerError(
                f"{self.url}: name one of Ollama's models (--server-model, or MODEL for training): {names}"
            )
        self.model, self.identity = chosen[0].name, chosen[0].digest

    def render(self, messages: Sequence[Message]) -> str:
        body = {"messages": messages, "_debug_render_only": True, "options": {"num_predict": 1}}
        return str(self._request("/api/chat", body, self._Rendering).info.get("rendered_template", ""))

    def state_after(self, text: str) -> Floats:
        state = np.array(
            self._request("/api/embed", {"input": text}, self._Embeddings).embeddings[0], np.float32
        )
        # Ollama scales it to length 1. The head's LayerNorm ignores scale, unless the values are that small.
        return state * math.sqrt(len(state))

    def generate(self, text: str, max_tokens: int, top_tokens: int = 1) -> Generation:
        greedy = {
            "temperature": 0,
            "top_k": 1,
            "repeat_penalty": 1,
            "presence_penalty": 0,
            "frequency_penalty": 0,
        }
        body = {"prompt": text, "raw": True, "logprobs": True, "top_logprobs": top_tokens}
        result = self._request(
            "/api/generate", body | {"options": greedy | {"num_predict": max_tokens}}, self._Completion
        )
        if result.response and not result.logprobs:
            raise ServerError(f"{self.url}: it gave no log-probabilities; a newer Ollama does")
        return Generation(
            result.response, result.logprobs or [_UNREPORTED], cut_off=result.done_reason == "length"
        )

    def _request(self, path: str, body: dict[str, Any], form: type[_T]) -> _T:
        return self._http.request(
            path, {"model": self.model, "stream": False, "truncate": False, **body}, form
        )


class _Http:
    """It uses no proxy and follows no redirect, so no request goes anywhere but to `url`."""

    def __init__(self, url: str, timeout: float) -> None:
        if not 0 < timeout <= 1e6:
            raise InputError(f"the timeout must be above 0 and at most 1,000,000 seconds, not {timeout}")
        self.url, self._timeout = _base_url(url), timeout

    def request(self, path: str, body: dict[str, Any] | None, form: type[_T]) -> _T:
        status, content = self.send(path, body)
        if status != 200:
            raise self._error(path, status, _explanation(content))
        try:
            return msgspec.json.decode(content, type=form)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise ServerError(
                f"{self.url}: its reply to {path} is not that of a recent llama-server or Ollama: {error}"
            ) from error

    def send(self, path: str, body: dict[str, Any] | None) -> tuple[int, bytes]:
        url, headers = urlsplit(self.url), {"Content-Type": "application/json"}
        if key := os.environ.get("LLAMA_API_KEY", "").strip():
            headers["Authorization"] = f"Bearer {key}"
        payload = (
            require_unicode(json.dumps(body, ensure_ascii=False, default=str)).encode() if body else None
        )
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        try:
            with closing(kind(url.netloc, timeout=self._timeout)) as connection:
                connection.request("POST" if body else "GET", url.path + path, payload, headers)
                response = connection.getresponse()
                return response.status, response.read()
        except TimeoutError as error:
            raise ServerError(
                f"{self.url}: no reply within {self._timeout:g} seconds; raise --timeout if it is only slow"
            ) from error
        except ConnectionRefusedError as error:
            raise ServerError(
                f"{self.url}: no server is listening; start one with `{START_COMMAND}`"
            ) from error
        except (OSError, HTTPException, UnicodeError) as error:
            raise ServerError(f"{self.url}: the connection failed: {first_line(error)}") from error

    def _error(self, path: str, status: int, explanation: str) -> InputError | ServerError:
        if status == 400 or (path, status) == ("/apply-template", 500):  # such as a prompt that is too long
            return InputError(f"the server refused the prompt: {explanation}")
        if 300 <= status < 400:
            return ServerError(f"{self.url}: it redirects, and turnsight does not follow; give the final URL")
        causes = {
            401: "it needs an API key; set LLAMA_API_KEY to the server's key",
            404: f"it has no {path}, so it is not a recent llama-server or Ollama",
            501: f"it gives no hidden states; `{START_COMMAND}` does",
            503: f"it is not ready ({explanation}); try again soon",
        }
        return ServerError(
            f"{self.url}: {causes.get(status, f'{path} failed with status {status}: {explanation}')}"
        )


def _explanation(content: bytes) -> str:
    """The first line of an error's message. llama-server wraps it in an object, and Ollama does not."""
    with suppress(ValueError, KeyError, TypeError):
        error = json.loads(content)["error"]
        return str(error["message"] if isinstance(error, dict) else error).strip().partition("\n")[0][:300]
    return "it gave no reason"


def _base_url(text: str) -> str:
    """Accept an address as people type it: with or without `http://`, a last slash, or OpenAI's `/v1`."""
    try:
        url = urlsplit(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("it needs a host, and http or https")
        if "@" in url.netloc or url.query:
            raise ValueError("it must hold no user name or query; put a key in LLAMA_API_KEY")
    except ValueError as error:
        raise InputError(f"the server's URL is not like http://127.0.0.1:8080: {error}") from error
    return f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/v1')}"
