"""The methods that a client can call.

To add one, write it on `Service` with typed parameters, list it in `Service.methods`, and describe it in
docs/embedding.md. Clients rely on each name, and on the names and the order of the parameters.
"""

import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import turnsight
from turnsight.adapter import Adapter, load_adapter
from turnsight.adapter.spec import LAYER, POSITION
from turnsight.bundle.folder import Bundle
from turnsight.bundle.manifest import Heads
from turnsight.bundle.store import locate
from turnsight.errors import BundleError, InputError, TranscriptError, first_line
from turnsight.readers import STANDARD_INPUT, read_traces
from turnsight.scoring.conversation import Conversation
from turnsight.scoring.model import Model, load
from turnsight.server.connection import Connection
from turnsight.server.protocol import MAX_BATCH_REQUESTS, MAX_MESSAGE_BYTES, Code, Json, RpcError
from turnsight.trace import Event
from turnsight.trace.evidence import DESCRIPTIONS
from turnsight.trace.text import well_formed

PROTOCOL = 1
"""Raise this only for a change that would break a client. A new method or field breaks none."""


class Service:
    def __init__(self, client: Connection, model: Model, adapter: Adapter, max_conversations: int) -> None:
        self._client, self._model, self._adapter = client, model, adapter
        self._max_conversations = max_conversations
        self._conversations: dict[int, Conversation] = {}
        self._numbers = count(1)  # never reused, so that a late `push` cannot reach another conversation
        self.methods: dict[str, Callable[..., Any]] = {
            "hello": self.hello,
            "score_file": self.score_file,
            "open": self.open,
            "push": self.push,
            "score": self.score,
            "close": self.close,
            "read": self.read,
            "adapter_score": self.adapter_score,
            "cancel": self.cancel,
        }

    def hello(self) -> Json:
        return {
            "protocol": PROTOCOL,
            "version": turnsight.__version__,
            "methods": list(self.methods),
            "model": _describe_model(self._model),
            "adapter": _describe_adapter(self._adapter),
            "evidence": DESCRIPTIONS,
            "limits": {
                "conversations": self._max_conversations,
                "message_bytes": MAX_MESSAGE_BYTES,
                "batch_requests": MAX_BATCH_REQUESTS,
                "threads": self._model.threads,
            },
        }

    def score_file(
        self, path: str, last: bool = False, text: bool = False, warnings: bool = False
    ) -> list[Json]:
        _refuse_streams(path)
        warn = partial(self._warn, notify=warnings)
        rows: list[Json] = []
        for trace in read_traces(path, warn):
            watched = replace(trace, events=self._until_cancelled(trace.events))
            rows += (score.to_json() for score in self._model.score(watched, last=last, text=text))
        if not rows:
            warn(f"{path}: no boundary: it holds no person's request that the agent acted on")
        return rows

    def open(self, session_id: str | None = None, agent: str = "other") -> Json:
        if len(self._conversations) >= self._max_conversations:
            cause = f"the limit of {self._max_conversations:,} open conversations is reached; close one"
            raise RpcError(Code.TOO_MANY_CONVERSATIONS, cause)
        number = next(self._numbers)
        self._conversations[number] = self._model.conversation(session_id, agent)
        return {"conversation": number}

    def push(
        self, conversation: int, event: Json | None = None, events: list[Any] | None = None
    ) -> Json | None:
        live = self._conversation(conversation)
        if event is not None and events is None:
            events = [event]
        elif event is not None or events is None:
            raise InputError("give exactly one of `event` and `events`")
        reading = live.push_all(events)
        return asdict(reading) if reading else None

    def score(self, conversation: int) -> Json | None:
        score = self._conversation(conversation).score()
        return score.to_json() if score else None

    def close(self, conversation: int) -> None:
        self._conversation(conversation)
        del self._conversations[conversation]

    def read(self, text: str) -> Json:
        if not self._model.config.reply:
            raise BundleError(f"the bundle {self._model.name} cannot read replies")
        return asdict(self._model.read(well_formed(text)))

    def adapter_score(
        self,
        prompt: str | list[Any] | None = None,
        hidden: list[Any] | None = None,
        token_logprobs: list[Any] | None = None,
        base_model: str | None = None,
        layer: int | None = None,
        position: str | None = None,
    ) -> Json:
        own = _describe_adapter(self._adapter)
        for name, claimed in {"base_model": base_model, "layer": layer, "position": position}.items():
            if claimed is not None and claimed != own[name]:
                raise InputError(f"this adapter's `{name}` is {own[name]!r}, not {claimed!r:.100}")
        if prompt is not None and hidden is None:
            return self._adapter.score(prompt, token_logprobs).to_json()
        if hidden is not None and prompt is None:
            return self._adapter.score_hidden(hidden, token_logprobs).to_json()
        raise InputError("give exactly one of `prompt` and `hidden`")

    def cancel(self, id: str | int | float) -> None:
        """The connection's `Inbox` has already cancelled the request, as soon as this one arrived."""

    def _conversation(self, number: int) -> Conversation:
        if number not in self._conversations:
            raise RpcError(Code.UNKNOWN_CONVERSATION, f"conversation {number} is not open")
        return self._conversations[number]

    def _until_cancelled(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            self._client.stop_if_cancelled()
            yield event

    def _warn(self, message: str, *, notify: bool) -> None:
        if notify:
            self._client.notify("warning", message=message)
        else:
            self._client.log(message)


def load_bundles(
    folder: Path | None, adapter_folder: Path | None, *, precision: str | None, threads: int | None
) -> tuple[Model, Adapter]:
    """`folder` may hold a forecast, an adapter or both. The shipped bundles supply what is not given."""
    if folder and (bundle := Bundle.open(locate(folder).folder)).has_adapter:
        adapter_folder = adapter_folder or folder
        folder = folder if bundle.forecast else None
    return (
        load(folder, precision=precision, threads=threads),
        load_adapter(adapter_folder, precision=precision, threads=threads),
    )


def _describe_model(model: Model) -> Json:
    config = model.config
    return {
        "name": model.name,
        "format": config.format,
        "hash": model.fingerprint,
        "precision": model.precision,
        "base_rate": model.base_rate,
        "bands": [asdict(band) for band in model.bands],
        "calibrated_on": model.calibrated_on,
        "calibration_warning": model.calibration_warning,
        "kinds": _validated_kinds(config.heads),
        "reply_kinds": _validated_kinds(config.reply_heads) if config.reply_heads else None,
        "window": config.window,
        "max_chars": config.max_chars,
    }


def _describe_adapter(adapter: Adapter) -> Json:
    spec = adapter.spec
    return {
        "base_model": spec.base_model,
        "layer": LAYER,
        "position": POSITION,
        "width": spec.width,
        "system_prompt": spec.system_prompt,
        "thresholds": asdict(adapter.thresholds),
        "worth_using": spec.worth_using,
        "takes_prompts": spec.base is not None,
        "takes_logprobs": spec.answer_head is not None,
    }


def _validated_kinds(heads: Heads) -> dict[str, bool]:
    return {kind: kind in heads.kinds for kind in heads.groups}


def _refuse_streams(path: str) -> None:
    """Reading a pipe or a device might never end, and every later request would wait on it."""
    if path in ("", STANDARD_INPUT):
        raise InputError("`path` must name a file; standard input carries the requests")
    try:
        mode = Path(path).stat().st_mode
    except (OSError, ValueError) as error:
        raise TranscriptError(f"{path}: {first_line(error)}") from error
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise TranscriptError(f"{path}: not a file but a pipe, a socket or a device")
