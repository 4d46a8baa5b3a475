"""The eight kinds of event, and the trace that holds them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from turnsight.trace.text import MAX_TEXT, clip

# The order of each of these is the order of the one-hot features.
KINDS = ("user_turn", "assistant", "thinking", "tool_call", "tool_result", "diff", "harness", "session_end")
OPS = ("read", "edit", "write", "run", "search", "git", "external", "other")
STATUSES = ("ok", "error", "denied", "interrupted")
HARNESS_EVENTS = ("interrupt", "denial", "pivot", "gate_verdict", "permission_prompt", "compaction", "steer")


@dataclass(slots=True, kw_only=True)
class Event:
    """One thing that happened. `line` and `time` locate it in the transcript. No model sees them."""

    kind: ClassVar[str]
    line: int | None = None
    time: str | None = None


@dataclass(slots=True)
class Message(Event):
    text: str

    def __post_init__(self) -> None:
        self.text = clip(self.text, MAX_TEXT)


@dataclass(slots=True)
class UserTurn(Message):
    """What a person sent."""

    kind = "user_turn"
    key: str | None = field(default=None, kw_only=True)
    """An id that is the same in every file that repeats this turn. Some formats have none."""
    missing: bool = field(default=False, kw_only=True)
    """True if the transcript lacks the prompt, and this empty turn replaces it."""


@dataclass(slots=True)
class Assistant(Message):
    """What the agent told the person."""

    kind = "assistant"


@dataclass(slots=True)
class Thinking(Message):
    """The agent's reasoning, where the transcript shows it."""

    kind = "thinking"


@dataclass(slots=True)
class ToolCall(Event):
    """The agent called a tool. Make one with `tool_call`, which works out the op and the path."""

    kind = "tool_call"
    tool: str
    op: str
    path: str | None
    args: dict[str, str]
    id: str | None = None

    @property
    def command(self) -> str:
        return self.args.get("command") or self.args.get("cmd") or ""


class TestCounts(NamedTuple):
    passed: int
    failed: int
    errors: int


@dataclass(slots=True)
class ToolResult(Event):
    """What a tool returned. Make one with `tool_result`, which parses the output before it is clipped."""

    kind = "tool_result"
    text: str
    status: str
    raw_len: int
    tests: TestCounts | None = None
    traceback: bool = False
    exception: str | None = None
    script_ok: bool = False
    call_id: str | None = None


@dataclass(slots=True)
class Diff(Event):
    """An edit that was applied. Make one with `diff`, which counts its lines."""

    kind = "diff"
    path: str
    added: int
    removed: int
    hunks: list[str]


@dataclass(slots=True)
class Harness(Event):
    """Something that happened around the agent: one of `HARNESS_EVENTS`."""

    kind = "harness"
    event: str
    detail: dict[str, str] = field(default_factory=dict)
    text: str = ""


@dataclass(slots=True)
class SessionEnd(Event):
    kind = "session_end"


@dataclass(slots=True)
class Session:
    """What a transcript says about itself. A reader fills it in while it reads the events."""

    agent: str = "other"
    id: str | None = None
    project: str | None = None
    model: str | None = None
    started_at: str | None = None
    subagent: bool = False
    """Another agent gave the prompts. Such a trace has no events."""


@dataclass(slots=True)
class Trace:
    """One conversation. From a reader, `events` is a stream that can be iterated only once."""

    events: Iterable[Event]
    session: Session = field(default_factory=Session)
    source: str | None = None
