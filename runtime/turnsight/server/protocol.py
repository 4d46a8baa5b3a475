"""JSON-RPC 2.0 with one message on each line: requests, their parameters, and errors."""

import inspect
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import IO, Any, NoReturn

import msgspec

from turnsight import errors
from turnsight.errors import InputError, first_line

# These limits bound the server's memory, whatever its client sends.
MAX_CONVERSATIONS = 256
MAX_MESSAGE_BYTES = 16 << 20
MAX_BATCH_REQUESTS = 10_000

Id = str | int | float | None
Json = dict[str, Any]


class Code(IntEnum):
    """Clients rely on the numbers, and on the names in lower case. JSON-RPC defines the first five."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    UNREADABLE_FILE = -32001
    UNKNOWN_FORMAT = -32002
    UNKNOWN_CONVERSATION = -32003
    TOO_MANY_CONVERSATIONS = -32004
    TOO_LARGE = -32005
    BUNDLE_ERROR = -32006
    CANCELLED = -32007


class RpcError(errors.TurnsightError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def error_object(error: Exception) -> Json:
    """Return the `error` member of the response to a request that raised this exception."""
    message = str(error)
    match error:
        case RpcError():
            code = error.code
        case errors.UnknownFormatError():
            code = Code.UNKNOWN_FORMAT
        case errors.TranscriptError():
            code = Code.UNREADABLE_FILE
        case errors.InputError():
            code = Code.INVALID_PARAMS
        case errors.BundleError():
            code = Code.BUNDLE_ERROR
        case RecursionError():
            code, message = Code.INVALID_PARAMS, "the parameters are nested too deeply"
        case _:
            code, message = Code.INTERNAL_ERROR, f"{type(error).__name__}: {first_line(error)}"
    return {"code": code.value, "message": message, "data": {"type": code.name.lower()}}


@dataclass(slots=True)
class Request:
    id: Id = None
    method: str = ""
    params: Json | list[Any] = field(default_factory=dict)
    is_notification: bool = False
    error: RpcError | None = None
    """This is set if the request is malformed or was cancelled, and it is then the answer."""


@dataclass(slots=True)
class Message:
    requests: list[Request]
    is_batch: bool = False
    size: int = 0


class Method:
    """A function that a client can call. Its signature gives the names, order and types of the parameters."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._parameters = inspect.signature(function).parameters
        fields = [
            (name, each.annotation, msgspec.NODEFAULT if each.default is each.empty else each.default)
            for name, each in self._parameters.items()
        ]
        self._schema = msgspec.defstruct("Parameters", fields)

    def __call__(self, params: Json | list[Any]) -> Any:
        given = params if isinstance(params, dict) else dict(zip(self._parameters, params, strict=False))
        if len(given) < len(params) or not given.keys() <= self._parameters.keys():
            names = ", ".join(f"`{name}`" for name in self._parameters)
            raise InputError(f"this method takes {f'only {names}' if names else 'no parameters'}")
        # Null means that a parameter is left out, and some languages can only write 1 as 1.0.
        values = {
            name: int(value) if type(value) is float and value.is_integer() else value
            for name, value in given.items()
            if value is not None
        }
        try:
            arguments = msgspec.convert(values, self._schema)
        except msgspec.ValidationError as error:
            raise InputError(str(error)) from error
        return self._function(**msgspec.structs.asdict(arguments))


def read_messages(stream: IO[bytes]) -> Iterator[Message]:
    """Yield a message for each line that is not blank. A bad line becomes a request with an `error`."""
    while line := stream.readline(MAX_MESSAGE_BYTES + 1):
        try:
            if len(line) > MAX_MESSAGE_BYTES and not line.endswith(b"\n"):
                while (rest := stream.readline(1 << 16)) and not rest.endswith(b"\n"):
                    pass
                raise RpcError(Code.TOO_LARGE, f"a line is over the limit of {MAX_MESSAGE_BYTES:,} bytes")
            if not line.isspace():
                yield _parse_message(line)
        except RpcError as error:
            yield Message([Request(error=error)])


def _parse_message(line: bytes) -> Message:
    try:
        # msgspec's decoder refuses the half of an emoji that JavaScript's `slice` can leave in a text.
        value = json.loads(line.decode("utf-8-sig"), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise RpcError(Code.PARSE_ERROR, f"the line is not JSON in UTF-8: {first_line(error)}") from error
    if not isinstance(value, list):
        return Message([_parse_request(value)], size=len(line))
    if not value:
        raise RpcError(Code.INVALID_REQUEST, "a batch must hold at least one request")
    if len(value) > MAX_BATCH_REQUESTS:
        raise RpcError(Code.TOO_LARGE, f"a batch is over the limit of {MAX_BATCH_REQUESTS:,} requests")
    return Message([_parse_request(item) for item in value], is_batch=True, size=len(line))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not allowed")


def _parse_request(value: Any) -> Request:
    def invalid(id: Id, cause: str) -> Request:
        return Request(id, error=RpcError(Code.INVALID_REQUEST, cause))

    if not isinstance(value, dict):
        return invalid(None, "a request must be an object")
    id, method, params = value.get("id"), value.get("method"), value.get("params", {})
    if not (id is None or type(id) in (str, int) or (type(id) is float and math.isfinite(id))):
        return invalid(None, "`id` must be a string, a number or null")
    if value.get("jsonrpc") != "2.0":
        return invalid(id, '`jsonrpc` must be "2.0"')
    if not isinstance(method, str):
        return invalid(id, "`method` must be a string")
    if not isinstance(params, dict | list):
        return invalid(id, "`params` must be an object or an array, or be left out")
    return Request(id, method, params, is_notification="id" not in value)
