"""Reads Claude Code's session files, and the output of `claude -p --output-format stream-json`.

Records are read in the order of the file, not along the `parentUuid` chain. This keeps all results of
parallel calls, which fork that chain, and it keeps a turn that the person later rewound.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from turnsight.readers.base import NewConversation, Reader, ReaderState, stable_hash
from turnsight.readers.fields import Record, said, string, string_or_none, text_parts, unique_id
from turnsight.readers.files import Home, configured_path
from turnsight.readers.formats.claude_prompts import (
    COMMAND,
    INTERRUPT,
    LOCAL_CAVEAT,
    LOCAL_OUTPUT,
    WRAPPERS,
    Queue,
    typed_command,
    typed_goal,
    typed_text,
)
from turnsight.readers.formats.claude_tools import ClaudeTools
from turnsight.readers.warnings import Damage
from turnsight.trace import Assistant, Event, Harness, Interjection, Thinking, UserTurn

# Only Claude Code writes these types. A file can start with them, or hold nothing else.
_OWN_BOOKKEEPING = ("file-history-snapshot", "queue-operation", "last-prompt", "permission-mode")
_BOOKKEEPING = frozenset(
    (
        *_OWN_BOOKKEEPING,
        *("progress", "summary", "mode", "tag", "ai-title", "custom-title", "agent-name", "agent-color"),
        *("agent-setting", "pr-link", "frame-link", "bridge-session", "worktree-state", "atis-latch"),
        *("file-history-delta", "attribution-snapshot", "content-replacement", "speculation-accept"),
        *("marble-origami-commit", "marble-origami-snapshot", "cost-state", "relocated", "isolation-latch"),
        *("api-request", "api-request-blob", "api-request-shape", "api-request-resumed", "tools-used"),
        *("artifact-autoreact-ledger", "artifact-comment-monitor", "continued-in", "history-suppression"),
        *("session-owner", "fork-context-ref"),
    )
)
_BLOCKS_WITHOUT_EVENT = (
    *("text", "thinking", "redacted_thinking", "image", "fallback"),
    *("server_tool_use", "web_search_tool_result", "advisor_tool_result"),
)
_NOTICES = ("No response requested.", "API Error")
# These commands print a local notice, but they also pass their arguments to the agent.
_COMMANDS_WITH_A_REQUEST = ("/plan ", "/goal ")
# Some commands are written as they were typed. Only what follows shows whether they reached the agent.
_PLAIN_COMMAND = re.compile(r"/[A-Za-z][\w:-]*+(?:\s|\Z)")

_STREAM_MESSAGES = ("user", "assistant", "system")
_STREAM_PROGRESS = (
    *("rate_limit_event", "stream_event", "tool_progress", "tool_use_summary", "auth_status", "keep_alive"),
    *("prompt_suggestion", "control_request", "control_response", "control_cancel_request"),
    "transcript_mirror",
)


class ClaudeCodeReader(Reader):
    agent = "claude_code"
    one_session_per_file = True
    resumes = True

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._tools = ClaudeTools()
        self._command: UserTurn | None = None  # a slash command waits here until the agent answers it
        self._reply: UserTurn | None = None  # a rejection's words or a plain command wait here
        self._steers: list[Interjection] = []  # messages typed mid-turn wait here until the agent acts
        self._queue = Queue()
        self._cut_short: list[Event] = []  # the CLI saves an interrupted answer as a message of its own
        self._on_main_thread = False

    @staticmethod
    def home() -> Home:
        return Home(configured_path("CLAUDE_CONFIG_DIR", "~/.claude") / "projects", ("*/*.jsonl",))

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        if kind in ("user", "assistant"):
            is_qwen = isinstance(record.get("message"), dict) and "parts" in record["message"]
            return "message" in record and not is_qwen and ("sessionId" in record or "parentUuid" in record)
        return kind in _OWN_BOOKKEEPING or (kind == "summary" and "leafUuid" in record)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if kind not in ("assistant", "user", "attachment", "system"):
            if kind == "queue-operation":
                content = "\n".join(text_parts(record.get("content")))
                self._queue.apply(string(record.get("operation")), content, self.line, self.time)
            elif kind not in _BOOKKEEPING:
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
        uuid = unique_id(record.get("uuid"))
        if uuid and self.seen.repeats(f"{uuid} {self.time}"):
            return
        if kind == "assistant":
            yield from self._assistant(record)
        elif kind == "user":
            yield from self._user(record, uuid)
        elif kind == "attachment":
            yield from self._hold_steer(record["attachment"])
        elif record.get("subtype") == "compact_boundary":
            self._saw_local_output()
            self._command = None
            yield from self._held_reply()
            yield Harness("compaction")
        elif record.get("subtype") == "local_command":
            self._saw_local_output()

    def finish(self) -> Iterator[Event]:
        yield from self._held_reply()
        yield from self._unanswered_steers()
        yield from self._queue.delivered()

    def state(self) -> ReaderState | None:
        if self._command or self._reply or self._steers or self._cut_short:
            return None
        if self._tools.pending or self._tools.feedback or (queued := self._queue.waiting()) is None:
            return None
        return ReaderState((), tuple(message.line or 0 for message in queued), stable_hash(ascii(queued)))

    def restore(self, state: ReaderState) -> None:
        self._on_main_thread = True

    def _assistant(self, record: Record) -> Iterator[Event]:
        message = record["message"]
        model = message.get("model")
        if model == "<synthetic>":  # the CLI wrote this itself, as it does for a quota error
            texts = text_parts(message.get("content"))
            is_notice = record.get("isApiErrorMessage") or "".join(texts).startswith(_NOTICES)
            self._cut_short = [] if is_notice else said("\n".join(texts))
            for answer in self._cut_short:
                answer.line, answer.time = self.line, self.time
            return
        self._cut_short = []
        self.session.model = string_or_none(model) or self.session.model
        yield from self._held_reply()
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
                yield from self._answered_steers()
            yield event

    def _user(self, record: Record, uuid: str | None) -> Iterator[Event]:
        content = record["message"]["content"]
        cut_short, self._cut_short = self._cut_short, []
        blocks = content if isinstance(content, list) else ()
        results = [block for block in blocks if block.get("type") == "tool_result"]
        if results:
            self._command = None
            details = record.get("toolUseResult") if len(results) == 1 else None
            for block in results:
                yield from self._tools.result(block, details, record.get("toolDenialKind"))
            if self._tools.feedback:
                self._hold_feedback(uuid)
            if len(results) == len(blocks):
                return
        parts = text_parts(content)
        if parts and parts[0].startswith(INTERRUPT):
            self._command = None
            yield from self._held_reply()
            yield from cut_short
            yield from self._unanswered_steers()
            yield Harness("interrupt")
            parts[0] = parts[0].partition("]")[2]
        text = typed_text(parts)
        if text.startswith(LOCAL_OUTPUT):
            self._saw_local_output()
        elif text.startswith(LOCAL_CAVEAT):
            pass
        elif record.get("isMeta"):  # after a slash command, this is the prompt that it expands to
            yield from self._confirm_command()
        elif not _from_a_person(record, text):
            self._command = None  # what the agent does next answers this message
        elif text.startswith(COMMAND):
            typed = typed_command(text)
            self._command = UserTurn(typed, key=uuid, line=self.line, time=self.time) if typed else None
        elif text or (not results and _has_attachment(blocks)):
            turn = UserTurn(WRAPPERS.typed(parts), key=uuid, line=self.line, time=self.time)
            yield from self._held_reply()
            if _PLAIN_COMMAND.match(text):
                self._command, self._reply = None, turn
            else:
                yield from self._begin(turn)

    def _begin(self, turn: UserTurn) -> Iterator[Event]:
        self._command = None
        yield from self._held_reply()
        self._tools.pending.clear()
        yield from self._unanswered_steers()
        yield from self._queue.delivered()
        yield turn

    def _hold_feedback(self, uuid: str | None) -> None:
        """Each of several parallel calls may be rejected with words. Together they are one reply."""
        first = self._reply or UserTurn("", key=uuid, line=self.line, time=self.time)
        new = [
            text for text in dict.fromkeys(self._tools.feedback) if f"\n{text}\n" not in f"\n{first.text}\n"
        ]
        self._reply = replace(first, text="\n".join([first.text, *new]).strip())
        self._tools.feedback.clear()

    def _held_reply(self) -> Iterator[Event]:
        if reply := self._reply:
            command, self._reply = self._command, None
            yield from self._begin(reply)
            self._command = command

    def _confirm_command(self) -> Iterator[Event]:
        if self._command:
            yield from self._begin(self._command)

    def _saw_local_output(self) -> None:
        if self._command and not self._command.text.startswith(_COMMANDS_WITH_A_REQUEST):
            self._command = None
        held = self._reply.text if self._reply else ""
        if _PLAIN_COMMAND.match(held) and not held.startswith(_COMMANDS_WITH_A_REQUEST):
            self._reply = None

    def _hold_steer(self, attachment: Record) -> Iterator[Event]:
        if attachment.get("type") != "queued_command" or attachment.get("commandMode", "prompt") != "prompt":
            return
        text = typed_text(text_parts(attachment.get("prompt")))
        self._queue.forget(text)
        if goal := (not _from_a_person(attachment, text) and typed_goal(text)):
            self._queue.deliver(Interjection(goal, line=self.line, time=self.time))
            return
        if text.startswith(COMMAND) and not (text := typed_command(text)):
            return
        if _from_a_person(attachment, text) and not attachment.get("isMeta"):
            self._command = None
            yield from self._held_reply()
            self._steers.append(Interjection(text, line=self.line, time=self.time))

    def _answered_steers(self) -> Iterator[Event]:
        """The models were trained with these `steer` events. The interjection is for the row."""
        steers, self._steers = self._steers, []
        for steer in steers:
            yield Harness("steer", {"text": steer.text}, line=steer.line, time=steer.time)
            yield steer

    def _unanswered_steers(self) -> Iterator[Event]:
        """No model gets their text: a message that the agent never acted on may come back as the reply."""
        steers, self._steers = self._steers, []
        for steer in steers:
            yield Harness("steer", line=steer.line, time=steer.time)
            yield steer


def _from_a_person(record: Record, text: str) -> bool:
    return not (
        record.get("isCompactSummary")
        or record.get("promptSource") == "system"
        or (record.get("origin") or {}).get("kind", "human") != "human"
        or WRAPPERS.is_machine_text(text)
    )


def _has_attachment(blocks: Any) -> bool:
    return any(block.get("type") in ("image", "document") for block in blocks)


class ClaudeStreamReader(ClaudeCodeReader):
    """Reads `stream-json` output, and the same messages as claude-code-action saves them."""

    one_session_per_file = False
    resumes = False

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._answered = False
        self._handed_back = False

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        return "session_id" in record and (
            (kind in ("user", "assistant") and "message" in record)
            or (kind in ("system", "result") and "subtype" in record)
        )

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if record.get("parent_tool_use_id") or kind in _STREAM_PROGRESS:  # a parent id marks a subagent
            return
        if record.get("subtype") == "init":
            yield from self._start(record)
        self.session.id = self.session.id or string_or_none(record.get("session_id"))
        if kind == "result":
            yield from self._with_prompt(self._held_reply())
            # This record repeats the final text. It is all that `--output-format json` prints.
            if not self._answered and not record.get("is_error"):
                yield from self._with_prompt(said(record.get("result")))
            self._answered, self._handed_back = False, True
        elif kind in _STREAM_MESSAGES:
            renamed = {"toolUseResult": record.get("tool_use_result"), "isMeta": record.get("isSynthetic")}
            yield from self._with_prompt(super().read(renamed | record))
        else:
            self.damage.note_unknown(kind)

    def _start(self, init: Record) -> Iterator[Event]:
        if self.session.id not in (None, init.get("session_id")):
            yield from self.finish()
            yield NewConversation()
        self.session.project = string_or_none(init.get("cwd"))
        self.session.model = string_or_none(init.get("model"))

    def _with_prompt(self, events: Iterable[Event]) -> Iterator[Event]:
        """The stream omits prompts, so work that follows a result is a new turn."""
        for event in events:
            if self._handed_back and not isinstance(event, Harness | Interjection):
                self._handed_back = False
                if not isinstance(event, UserTurn):
                    yield UserTurn("", missing=True)
            self._answered |= isinstance(event, Assistant)
            yield event
