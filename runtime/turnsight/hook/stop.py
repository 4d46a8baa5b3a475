"""What an agent sends to its stop hook, and how the hook's process must end.

Exit code 2 sends an agent back to work, so the process always ends with 0, and it ends in time.
"""

import io
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from turnsight.errors import InputError, TurnsightError, first_line
from turnsight.trace import Assistant, Event, ToolCall, UserTurn
from turnsight.trace.text import CLIP_MARK, well_formed

MAX_INPUT_BYTES = 16 << 20
_STOP_EVENTS = ("Stop", "AfterAgent")
_AWAITED_TASKS = ("subagent", "workflow")  # not a shell or a monitor, which may run all day
_GEMINI_SAID_NOTHING = "[no response text]"


@dataclass(frozen=True, slots=True)
class Stop:
    """An agent has handed the turn back to the person."""

    transcript: str
    message: str = ""
    """The agent's last message, which the transcript may not hold yet."""
    cumulative: bool = False
    """Whether `message` joins everything that the agent said in this turn, as Gemini CLI's does."""


def read_stop(stream: io.BufferedIOBase) -> Stop | None:
    """Return None if it is not the person's turn yet, or if the agent keeps no transcript."""
    fields = _read_object(stream)
    tasks = fields.get("background_tasks")
    is_waiting = isinstance(tasks, list) and any(
        isinstance(task, dict) and task.get("type") in _AWAITED_TASKS for task in tasks
    )
    if is_waiting or fields.get("hook_event_name", "Stop") not in _STOP_EVENTS:
        return None
    if not (transcript := os.path.expanduser(_text(fields, "transcript_path"))):  # noqa: PTH111
        return None
    if not os.path.isfile(transcript):  # noqa: PTH113 - pathlib can raise on both of these lines
        raise InputError(f"{transcript}: no such transcript file")
    cumulative = "prompt_response" in fields
    message = _text(fields, "prompt_response" if cumulative else "last_assistant_message")
    return Stop(transcript, "" if message == _GEMINI_SAID_NOTHING else well_formed(message), cumulative)


def _read_object(stream: io.BufferedIOBase) -> dict[str, Any]:
    """Stop reading as soon as the JSON is complete, because the agent may keep the pipe open."""
    data = bytearray()
    while chunk := stream.read1(1 << 16):
        data += chunk
        if len(data) > MAX_INPUT_BYTES:
            raise InputError(f"the hook's input is over the limit of {MAX_INPUT_BYTES >> 20} MiB")
        with suppress(ValueError, RecursionError):
            if isinstance(fields := json.loads(data), dict):
                return fields
    raise InputError("the hook's input is not a JSON object in UTF-8" if data else "the hook got no input")


def _text(fields: dict[str, Any], key: str) -> str:
    if not isinstance(value := fields.get(key), str | None):
        raise InputError(f"`{key}` in the hook's input must be text")
    return value or ""


def with_last_message(events: Iterable[Event], stop: Stop) -> Iterator[Event]:
    """Yield the transcript's events, and then the part of the last message that is not written yet."""
    said: list[str] = []  # in this turn
    before_last_call = 0
    for event in events:
        if isinstance(event, UserTurn):
            said, before_last_call = [], 0
        elif isinstance(event, Assistant):
            said.append(event.text)
        elif isinstance(event, ToolCall):
            before_last_call = len(said)
        yield event
    closing = said[before_last_call:]
    message = _without_spaces(stop.message)
    if said and message.endswith(_without_spaces(said[-1].rpartition(CLIP_MARK)[2])):
        return
    if closing and _without_spaces(closing[-1]).startswith(message):  # Codex's file adds citations to it
        return
    if rest := _remove_leading(said if stop.cumulative else closing, stop.message):
        yield Assistant(rest)


def _remove_leading(parts: list[str], message: str) -> str:
    """Remove the parts that `message` starts with. A long part has lost its middle."""
    compact, matched = _without_spaces(message), 0
    for part in parts:
        head, _, tail = map(_without_spaces, part.partition(CLIP_MARK))
        if compact.startswith(head, matched):
            if (found := compact.find(tail, matched + len(head))) < 0:
                return ""  # it is the same long message, and its copy in the file ends in markup
            matched = found + len(tail)
    positions = [position for position, character in enumerate(message) if not character.isspace()]
    return message[positions[matched] :].rstrip() if matched < len(positions) else ""


def _without_spaces(text: str) -> str:
    """Texts are compared like this, because each agent joins the parts of a message in its own way."""
    return "".join(text.split())


def run_and_exit(command: Callable[[], object], log: Callable[[str], None]) -> NoReturn:
    """Run `command`, and end the process with code 0 after any error or signal."""
    try:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), lambda *_: os._exit(0))
        if sys.stderr is None:  # `print` would then write to standard output, which the agent parses
            sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115 - it stays open
        command()
    except Exception as error:
        log(str(error) if isinstance(error, TurnsightError) else f"the hook failed: {first_line(error)}")
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        os._exit(0)  # Python's own shutdown exits with 120 if it cannot flush


def exit_after(seconds: float, log: Callable[[str], None]) -> None:
    """End the process after this time, even if it is stuck in a read or in a graph."""

    def give_up() -> None:
        try:
            log(f"the hook gave up after {seconds:g} s")
        finally:
            os._exit(0)

    timer = threading.Timer(seconds, give_up)
    timer.daemon = True
    timer.start()
