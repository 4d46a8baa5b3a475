"""The kinds of event, and the trace that holds them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from turnsight.trace.text import MAX_TEXT, clip

# The order of each of these is the order of the one-hot features.
KINDS = ("user_turn", "assistant", "thinking", "tool_call", "tool_result", "diff", "harness", "session_end")
OPS = ("read", "edit", "write", "run", "search", "git", "external", "other")
STATUSES = ("ok", "error", "denied", "interrupted")
HARNESS_EVENTS = ("interrupt", "denial", "pivot", "gate_verdict", "permission_prompt", "compaction", "steer")

# Agents put these in a message's text where the person attached something.
_PLACEHOLDER = re.compile(r"\[(?:Image|Audio)(?: #?\d+|: [^\]\n]{0,500})?\]", re.IGNORECASE)
# A command may have flags and one argument, such as a number or a path. More than that is a message.
_COMMAND = re.compile(
    r"/(?!(?:etc|home|opt|tmp|usr|var)$)[A-Za-z][\w:.-]*+(?: ++-[!-~]++)*+(?: ++[!-~]++)?(?: ++-[!-~]++)*+"
)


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
class FromPerson(Message):
    @property
    def has_words(self) -> bool:
        """False if there is nothing to read, as when the person sent only an image."""
        return bool(_PLACEHOLDER.sub("", self.text).strip())

    @property
    def command(self) -> bool:
        """Whether this is only a slash command, such as `/commit` or `/review 12`."""
        return bool(_COMMAND.fullmatch(self.text.strip()))


@dataclass(slots=True)
class UserTurn(FromPerson):
    """What a person sent."""

    kind = "user_turn"
    key: str | None = field(default=None, kw_only=True)
    """An id that is the same in every file that repeats this turn. Some formats have none."""
    missing: bool = field(default=False, kw_only=True)
    """True if the transcript lacks the prompt, and this empty turn replaces it."""


@dataclass(slots=True)
class Interjection(FromPerson):
    """What a person typed while the agent worked. It gets a reading, ends no turn and moves no forecast."""

    kind = "interjection"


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
    repository_url: str | None = None
    """The address of the project's Git remote, where the transcript says."""


@dataclass(slots=True)
class Trace:
    """One conversation. From a reader, `events` is a stream that can be iterated only once."""

    events: Iterable[Event]
    session: Session = field(default_factory=Session)
    source: str | None = None
