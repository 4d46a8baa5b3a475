"""Claude Code's session files.

Records are read in the order of the file, not along `parentUuid`. So the results of parallel calls,
which fork that chain, are all kept, and so is a turn that the person later rewound.
"""

from collections.abc import Iterator
from typing import Any

from turnsight.readers.base import Reader
from turnsight.readers.damage import Damage
from turnsight.readers.fields import Record, identity, string, string_or_none, text_parts
from turnsight.readers.formats import claude_prompts as prompts
from turnsight.readers.formats.claude_tools import ClaudeTools
from turnsight.readers.seen import Seen
from turnsight.trace import Assistant, Event, Harness, Thinking, UserTurn
from turnsight.trace.text import MAX_TEXT, clip

# Files can open with these, or hold nothing else.
_OWN_BOOKKEEPING = ("file-history-snapshot", "queue-operation", "last-prompt", "permission-mode")
_BOOKKEEPING = frozenset(
    (
        *_OWN_BOOKKEEPING,
        *("progress", "summary", "mode", "tag", "ai-title", "custom-title", "agent-name", "agent-color"),
        *("agent-setting", "pr-link", "frame-link", "bridge-session", "worktree-state", "atis-latch"),
        *("file-history-delta", "attribution-snapshot", "content-replacement"),
    )
)
_BLOCKS_WITHOUT_EVENT = (
    *("text", "thinking", "redacted_thinking", "image", "fallback"),
    *("server_tool_use", "web_search_tool_result", "advisor_tool_result"),
)
# These print a local notice, and yet pass their arguments to the agent.
_COMMANDS_WITH_A_REQUEST = ("/plan ", "/goal ")


class ClaudeCodeReader(Reader):
    agent = "claude_code"
    one_session_per_file = True

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._tools = ClaudeTools()
        self._seen = Seen()
        self._command: UserTurn | None = None  # a slash command, until it proves to be for the agent
        self._steers: list[Harness] = []  # typed mid-turn, until the agent acts on them
        self._on_main_thread = False

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        if kind in ("user", "assistant"):
            return "message" in record and ("sessionId" in record or "parentUuid" in record)
        return kind in _OWN_BOOKKEEPING or (kind == "summary" and "leafUuid" in record)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if kind not in ("assistant", "user", "attachment", "system"):
            if kind not in _BOOKKEEPING:
                self.damage.note_unknown(kind)
            return
        if self.session.id is None:
            self.session.id = string_or_none(record.get("sessionId"))
            self.session.project = string_or_none(record.get("cwd"))
            self.session.started_at = self.time
        if record.get("isSidechain"):
            self.session.subagent = not self._on_main_thread
            return
        self._on_main_thread, self.session.subagent = True, False
        uuid = identity(record.get("uuid"))
        if uuid and self._seen.repeats((uuid, self.time)):
            return
        if kind == "assistant":
            yield from self._assistant(record["message"])
        elif kind == "user":
            yield from self._user(record, uuid)
        elif kind == "attachment":
            self._hold_steer(record["attachment"])
        elif record.get("subtype") == "compact_boundary":
            self._command = None
            yield Harness("compaction")
        elif record.get("subtype") == "local_command":
            self._saw_local_output()

    def finish(self) -> Iterator[Event]:
        return self._unanswered_steers()

    def _assistant(self, message: Record) -> Iterator[Event]:
        model = message.get("model")
        if model == "<synthetic>":  # the CLI's own words, such as a quota error
            return
        self.session.model = string_or_none(model) or self.session.model
        if self._command:
            yield from self._confirm_command()
        content = message["content"]
        for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            kind = block.get("type")
            if kind == "tool_use":
                event = self._tools.call(block)
            elif kind == "text" and (text := string(block["text"]).strip()):
                event = Assistant(text)
            elif kind == "thinking" and (text := string(block.get("thinking")).strip()):
                event = Thinking(text)
            else:
                if kind not in _BLOCKS_WITHOUT_EVENT:
                    self.damage.note_unknown(kind)
                continue
            if self._steers:
                yield from self._steers
                self._steers = []
            yield event

    def _user(self, record: Record, uuid: str | None) -> Iterator[Event]:
        content = record["message"]["content"]
        blocks = content if isinstance(content, list) else ()
        results = [block for block in blocks if block.get("type") == "tool_result"]
        if results:
            self._command = None
            details = record.get("toolUseResult") if len(results) == 1 else None
            for block in results:
                yield from self._tools.result(block, details, record.get("toolDenialKind"))
            if len(results) == len(blocks):
                return
        parts = text_parts(content)
        if parts and parts[0].startswith(prompts.INTERRUPT):
            self._command = None
            yield from self._unanswered_steers()
            yield Harness("interrupt")
            parts[0] = parts[0].partition("]")[2]
        text = prompts.typed_text(parts)
        if text.startswith(prompts.LOCAL_OUTPUT):
            self._saw_local_output()
        elif text.startswith(prompts.LOCAL_CAVEAT):
            pass
        elif record.get("isMeta"):  # after a slash command, this is the prompt that it expands to
            yield from self._confirm_command()
        elif not _from_a_person(record, text):
            self._command = None  # what the agent does next answers this message
        elif text.startswith(prompts.COMMAND):
            typed = prompts.typed_command(text)
            self._command = UserTurn(typed, key=uuid, line=self.line, time=self.time) if typed else None
        elif text or (not results and _has_attachment(blocks)):
            yield from self._begin(UserTurn(text, key=uuid))

    def _begin(self, turn: UserTurn) -> Iterator[Event]:
        self._command = None
        self._tools.edits.clear()
        yield from self._unanswered_steers()
        yield turn

    def _confirm_command(self) -> Iterator[Event]:
        if self._command:
            yield from self._begin(self._command)

    def _saw_local_output(self) -> None:
        if self._command and not self._command.text.startswith(_COMMANDS_WITH_A_REQUEST):
            self._command = None

    def _hold_steer(self, attachment: Record) -> None:
        if attachment.get("type") != "queued_command" or attachment.get("commandMode", "prompt") != "prompt":
            return
        text = prompts.typed_text(text_parts(attachment.get("prompt")))
        if text.startswith(prompts.COMMAND) and not (text := prompts.typed_command(text)):
            return
        if _from_a_person(attachment, text) and not attachment.get("isMeta"):
            self._command = None
            detail = {"text": clip(text, MAX_TEXT)}
            self._steers.append(Harness("steer", detail, line=self.line, time=self.time))

    def _unanswered_steers(self) -> Iterator[Event]:
        """Without their words: a message that the agent never acted on may come back as the reply."""
        steers, self._steers = self._steers, []
        return (Harness("steer", line=steer.line, time=steer.time) for steer in steers)


def _from_a_person(record: Record, text: str) -> bool:
    return not (
        record.get("isCompactSummary")
        or record.get("promptSource") == "system"
        or (record.get("origin") or {}).get("kind", "human") != "human"
        or prompts.is_machine_text(text)
    )


def _has_attachment(blocks: Any) -> bool:
    return any(block.get("type") in ("image", "document") for block in blocks)
