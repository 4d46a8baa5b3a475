"""The streams to one client, and the loop that answers its requests in order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from turnsight.output import json_line
from turnsight.server.protocol import Code, Message, Method, Request, RpcError, error_object, read_messages

READ_AHEAD_BYTES = 1 << 20  # a `cancel` can overtake this many bytes of waiting requests
_MIN_REQUEST_BYTES = 256  # even an empty request takes this much memory


def claim_stdio() -> tuple[IO[bytes], IO[bytes]]:
    """Return private copies of standard input and output. Other code then prints to standard error.

    This changes the file descriptors, because a native library does not write through `sys.stdout`.
    """
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # the parent closed this standard stream, and a copy must not take its number
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(null, 0)
    os.dup2(2, 1)
    os.close(null)
    return incoming, outgoing


class Connection:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], log: Callable[[str], None]) -> None:
        self._incoming, self._outgoing, self._log = incoming, outgoing, log
        self._running = Request()

    def serve(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        """Answer requests until the input has closed and none is waiting."""
        methods = {name: Method(function) for name, function in functions.items()}
        for message in Inbox(read_messages(self._incoming)):
            answers = [line for request in message.requests if (line := self._answer(request, methods))]
            if answers:
                self._send(f"[{', '.join(answers)}]" if message.is_batch else answers[0])

    def notify(self, method: str, **params: Any) -> None:
        """Send a notification about the request that is running."""
        self._send(_encode(method=method, params={"id": self._running.id, **params}))

    def log(self, message: str) -> None:
        with suppress(OSError):  # the client may have closed the log
            self._log(message)

    def stop_if_cancelled(self) -> None:
        if self._running.error:
            raise self._running.error

    def _answer(self, request: Request, methods: dict[str, Method]) -> str | None:
        self._running = request
        try:
            if request.error:
                raise request.error
            if request.method not in methods:
                raise RpcError(Code.METHOD_NOT_FOUND, f"no such method; there are {', '.join(methods)}")
            result = methods[request.method](request.params)
            return None if request.is_notification else _encode(id=request.id, result=result)
        except Exception as cause:  # the client keeps its conversations even if we have a bug
            error = error_object(cause)
            cause.__traceback__ = None  # its frames hold the request, which would make a reference cycle
        if request.is_notification:
            self.log(f"the notification {request.method[:40]!r} failed: {error['message']}")
            return None
        return _encode(id=request.id, error=error)

    def _send(self, line: str) -> None:
        self._outgoing.write(f"{line}\n".encode())
        self._outgoing.flush()


class Inbox:
    """Reads messages ahead on a thread, so that a `cancel` can reach a request that is running."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self._unanswered: deque[Message] = deque()
        self._waiting_bytes = 0
        self._ended = False
        self._failure: Exception | None = None
        self._changed = threading.Condition()
        threading.Thread(target=self._fill, args=(messages,), daemon=True).start()

    def __iter__(self) -> Iterator[Message]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unanswered or self._ended)
                if not self._unanswered:
                    break
                message = self._unanswered[0]  # it stays in the queue, where a `cancel` can find it
                self._waiting_bytes -= _memory_of(message)
                self._changed.notify()
            yield message
            with self._changed:
                self._unanswered.popleft()
        if self._failure:
            raise self._failure

    def _fill(self, messages: Iterable[Message]) -> None:
        try:
            for message in messages:
                self._add(message)
        except Exception as error:
            self._failure = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _add(self, message: Message) -> None:
        with self._changed:
            self._unanswered.append(message)
            self._waiting_bytes += _memory_of(message)
            for request in message.requests:
                if request.method == "cancel":
                    self._cancel(request)
            self._changed.notify()
            self._changed.wait_for(lambda: self._waiting_bytes <= READ_AHEAD_BYTES)

    def _cancel(self, cancel: Request) -> None:
        ids = [cancel.params.get("id")] if isinstance(cancel.params, dict) else cancel.params
        if len(cancel.params) != 1 or type(ids[0]) not in (str, int, float):
            return  # the loop refuses these parameters later
        for request in (request for message in self._unanswered for request in message.requests):
            if request is cancel:
                return
            if request.id == ids[0] and not request.error:
                request.error = RpcError(Code.CANCELLED, "the request was cancelled")


def _encode(**members: Any) -> str:
    return json_line({"jsonrpc": "2.0", **members})


def _memory_of(message: Message) -> int:
    return max(message.size, _MIN_REQUEST_BYTES * len(message.requests))
