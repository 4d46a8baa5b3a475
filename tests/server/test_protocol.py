"""JSON-RPC 2.0 as its specification has it, and what becomes of a bad line."""

import io
import itertools
import json
import threading

import pytest

from turnsight.server import protocol
from turnsight.server.connection import READ_AHEAD_BYTES, Connection, Inbox
from turnsight.server.protocol import Message, Request
from turnsight.trace import Assistant, Trace, UserTurn

OPEN = {"jsonrpc": "2.0", "method": "open"}


def outcome(response):
    return response["id"], response["error"]["code"] if "error" in response else response["result"]


@pytest.mark.parametrize("id", [0, -7, 2**80, 1.5, "", "é\u2028", "\ud83d", None])
def test_an_id_comes_back_as_it_went(client, id):
    client.write(OPEN | {"id": id})
    line = client.responses.readline()
    assert line.isascii()
    assert json.loads(line) == {"jsonrpc": "2.0", "id": id, "result": {"conversation": 1}}


def test_a_notification_is_carried_out_and_never_answered(client):
    client.write(OPEN)
    client.send("nothing")
    client.write([OPEN, {"jsonrpc": "2.0", "method": "close", "params": [99]}])
    assert client.call("open") == {"conversation": 3}
    assert [line.split(":")[0] for line in client.log] == [
        "the notification 'nothing' failed",
        "the notification 'close' failed",
    ]


def test_a_batch_gets_one_answer_for_each_that_is_no_notification(client):
    close = {"jsonrpc": "2.0", "method": "close", "params": [2], "id": "c"}
    client.write([OPEN | {"id": 1}, OPEN, {"a": 1}, [OPEN], close, OPEN | {"method": "rpc.x", "id": 2}])
    expected = [(1, {"conversation": 1}), (None, -32600), (None, -32600), ("c", None), (2, -32601)]
    assert list(map(outcome, client.read())) == expected
    client.write([OPEN | {"id": 1}])
    assert list(map(outcome, client.read())) == [(1, {"conversation": 3})]


BAD_LINES = {
    "cut short": (b'{"jsonrpc": "2.0", "id": 1, "method": "hel', None, -32700),
    "two on a line": (b"{} {}", None, -32700),
    "not UTF-8": (b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}', None, -32700),
    "NUL": (b"\0\0\0", None, -32700),
    "NaN": (b'{"jsonrpc": "2.0", "id": NaN, "method": "hello"}', None, -32700),
    "deep": (b"[" * 100_000 + b"]" * 100_000, None, -32700),
    "endless number": (b"9" * 100_000, None, -32700),
    "huge line": (b'"' + b"x" * (protocol.MAX_MESSAGE_BYTES + 100_000) + b'"', None, -32005),
    "huge batch": ([1] * (protocol.MAX_BATCH_REQUESTS + 1), None, -32005),
    "empty batch": ([], None, -32600),
    "no object": (b"null", None, -32600),
    "infinite id": (b'{"jsonrpc": "2.0", "id": 1e999, "method": "hello"}', None, -32600),
    "boolean id": (OPEN | {"id": True}, None, -32600),
    "array id": (OPEN | {"id": [1]}, None, -32600),
    "no version": ({"method": "open", "id": 4}, 4, -32600),
    "number for a version": (OPEN | {"jsonrpc": 2.0, "id": 4}, 4, -32600),
    "number for a method": (OPEN | {"method": 1}, None, -32600),
    "text for params": (OPEN | {"params": "x", "id": 4}, 4, -32600),
    "private method": (OPEN | {"method": "_warn", "id": 4}, 4, -32601),
    "too many params": (OPEN | {"params": ["a", "b", "c"], "id": 4}, 4, -32602),
    "empty cancel": (OPEN | {"method": "cancel", "params": [], "id": 4}, 4, -32602),
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_a_bad_line_gets_one_error_and_costs_nothing_else(client, name):
    line, id, code = BAD_LINES[name]
    live = client.call("open")
    client.write(line)
    assert outcome(client.read()) == (id, code)
    assert client.call("close", **live) is None


def answers(data, *functions):
    output = io.BytesIO()
    Connection(io.BytesIO(data), output, print).serve({each.__name__: each for each in functions})
    return [outcome(json.loads(line)) for line in output.getvalue().splitlines()]


def echo(text: str):
    return text


def test_a_byte_order_mark_crlf_blank_lines_and_a_missing_last_newline_are_taken():
    line = '{"jsonrpc": "2.0", "id": 1, "method": "echo", "params": ["ü\u2028"]}'
    assert answers(f"\ufeff{line}\r\n\r\n \n{line}".encode(), echo) == [(1, "ü\u2028")] * 2


def test_a_line_may_be_as_long_as_the_limit(monkeypatch):
    monkeypatch.setattr(protocol, "MAX_MESSAGE_BYTES", 100)
    line = b'{"jsonrpc": "2.0", "id": 1, "method": "echo", "params": ["x"]}'
    assert answers(line.ljust(101) + b"\n" + line.ljust(100) + b"\n", echo) == [(None, -32005), (1, "x")]


def test_a_bug_in_a_method_is_an_internal_error():
    def broken(text: str):
        return 1 / 0

    lines = (json.dumps(OPEN | {"method": name, "params": ["x"], "id": 1}) for name in ("broken", "echo"))
    assert answers("\n".join(lines).encode(), broken, echo) == [(1, -32603), (1, "x")]


def test_cancel_stops_a_running_file_and_skips_a_waiting_request(client, example, monkeypatch):
    running = threading.Event()

    def endless(path, warn):
        running.set()
        yield Trace(itertools.chain([UserTurn("go")], itertools.repeat(Assistant("on"), 50_000_000)))

    monkeypatch.setattr("turnsight.server.methods.read_traces", endless)
    client.send("score_file", [str(example)], id="file")
    running.wait()
    client.send("open", id=1)
    client.send("open", id=2)
    client.send("cancel", {"id": 1})
    client.send("cancel", ["file"], id=3)
    expected = [("file", -32007), (1, -32007), (2, {"conversation": 1}), (3, None)]
    assert [outcome(client.read()) for _ in expected] == expected


def test_cancel_does_not_touch_a_later_request_with_that_id(client):
    client.write([{"jsonrpc": "2.0", "method": "cancel", "params": [1]}, OPEN | {"id": 1}])
    assert list(map(outcome, client.read())) == [(1, {"conversation": 1})]


def test_reading_ahead_is_bounded():
    read = []

    def messages():
        for number in range(500):
            read.append(number)
            yield Message([Request()], size=READ_AHEAD_BYTES // 4)

    ahead = [len(read) - answered for answered, _ in enumerate(Inbox(messages()))]
    assert len(ahead) == 500
    assert max(ahead) <= 6  # the one being answered, four that fit, and the one that did not
