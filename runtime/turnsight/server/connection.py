"""The loop that answers one client, in the order that it asks."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, Any

from turnsight.output import json_line
from turnsight.server.dispatch import Method
from turnsight.server.errors import Code, RpcError
from turnsight.server.inbox import Inbox
from turnsight.server.messages import Request, notification, read_messages, response


class Connection:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], log: Callable[[str], None]) -> None:
        self._incoming, self._outgoing, self._log = incoming, outgoing, log
        self._running = Request()

    def serve(self, functions: Iterable[Callable[..., Any]]) -> None:
        """Offer each function under its own name, until the input has closed and all of it is answered."""
        methods = {function.__name__: Method(function) for function in functions}
        for message in Inbox(read_messages(self._incoming)):
            answers = [line for request in message.requests if (line := self._answer(request, methods))]
            if answers:
                self._send(f"[{', '.join(answers)}]" if message.is_batch else answers[0])

    def notify(self, method: str, **params: Any) -> None:
        """Tell the client something about the request that is running."""
        self._send(json_line(notification(method, id=self._running.id, **params)))

    def log(self, message: str) -> None:
        with suppress(OSError):  # a client may have no use for the log, and close it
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
            return None if request.is_notification else json_line(response(request, result=result))
        except Exception as cause:  # even a bug of ours must not cost the client its conversations
            error = RpcError.of(cause).to_json()
            cause.__traceback__ = None  # its frames hold the request, which may hold the error: a cycle
        if request.is_notification:
            self.log(f"the notification {request.method[:40]!r} failed: {error['message']}")
            return None
        return json_line(response(request, error=error))

    def _send(self, line: str) -> None:
        self._outgoing.write(f"{line}\n".encode())
        self._outgoing.flush()
