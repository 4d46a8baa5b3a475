"""Reads Codex's rollout files, with legacy or paginated history, and the output of `codex exec --json`.

A rollout has each message twice: as the model saw it (`response_item`) and as the person saw it
(`event_msg`). The reader holds the first copy until it knows whether a second one follows. It keeps a turn
that was rolled back. It skips the history that a compaction repeats, and turns imported from another agent.
"""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from turnsight.readers.base import Reader, ReaderState, stable_hash
from turnsight.readers.calls import arguments, typed_answers
from turnsight.readers.fields import (
    Record,
    is_failure,
    said,
    string,
    string_or_none,
    text_of,
    text_parts,
    thought,
    unique_id,
)
from turnsight.readers.files import Home, configured_path
from turnsight.readers.formats.codex_prompts import Goals, async_answers, has_attachment, typed_text
from turnsight.readers.formats.codex_tools import CodexTools, ended_status, refusal_in
from turnsight.readers.warnings import Damage
from turnsight.trace import Assistant, Event, Harness, Thinking, UserTurn, diff, tool_call, tool_result
from turnsight.trace.tools import unified_hunks

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context")
_BARE_ITEMS = ("message", "reasoning", "function_call", "function_call_output", "local_shell_call")
_BOOKKEEPING = (
    *("world_state", "inter_agent_communication", "inter_agent_communication_metadata", "token_usage_record"),
    *("dynamic_tools_updated", "retained_context", "security_risk_score", "realtime_item"),
)
_OTHER_ITEMS = (
    *("message", "agent_message", "ghost_snapshot", "compaction", "image_generation_call"),
    *("tool_search_call", "tool_search_output", "context_compaction", "compaction_summary"),
    *("compaction_trigger", "configuration_update", "additional_tools"),
)
_CALL_ENDS = ("exec_command_end", "patch_apply_end", "CommandExecution", "FileChange")
# Codex gives such ids to the turns that it copies from another agent's session.
_IMPORTED_TURN = "external-import-turn-"
_INHERITED = (
    "its earlier turns are in another rollout (`history_base`), which was not read:"
    " turns count from this file's first, and are forecast without them"
)

_EXEC_PROGRESS = ("item.started", "item.updated", "turn.completed", "turn.failed", "error")
_SHELL = re.compile(r"\S*sh -l?c ")
_MAX_TO_UNQUOTE = 20_000  # shlex is slow, and the command is clipped anyway


class CodexReader(Reader):
    agent = "codex"
    one_session_per_file = True
    resumes = True

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._goals = Goals()
        self._tools = CodexTools(self._goals)
        self._goal: UserTurn | None = None  # it waits here, because some clients also send it as a prompt
        self._unanswered = ""  # the latest prompt, until the agent acts
        self._is_working = self._is_imported = False
        self._prompts: list[UserTurn] = []
        self._answer: Assistant | None = None
        self._last_message: str | None = None  # it is None once any other event has followed
        self._prompts_are_events = False
        self._turn_id: str | None = None
        self._prompts_in_turn = 0
        # The goals and the offered options outlast a turn. To resume, we read their records again.
        self._lasting = self._goals.remembered, self._tools.offered
        self._lasting_lines: tuple[int, ...] = ()
        self._last_answer_line = 0

    @staticmethod
    def home() -> Home:
        folders, suffixes = ("sessions", "archived_sessions"), ("", ".zst", ".gz")
        patterns = (f"{folder}/**/rollout-*.jsonl{suffix}" for folder in folders for suffix in suffixes)
        return Home(configured_path("CODEX_HOME", "~/.codex"), tuple(patterns))

    @staticmethod
    def recognises(record: Record) -> bool:
        is_bare_header = {"id", "timestamp", "instructions"} <= record.keys()
        return is_bare_header or (
            record.get("type") in _ENVELOPES and isinstance(record.get("payload"), dict)
        )

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if self.session.subagent:
            return
        if kind == "response_item":
            if not self._is_imported:
                yield from self._model_item(record["payload"])
        elif kind == "event_msg":
            yield from self._screen_event(record["payload"])
        elif kind == "compacted":
            yield from self._after_held(Harness("compaction"))
        elif kind == "turn_context":
            self.session.model = string_or_none(record["payload"].get("model")) or self.session.model
        elif kind == "session_meta":
            self._describe(record["payload"])
        elif kind in _BARE_ITEMS:  # old versions wrote records without an envelope
            yield from self._model_item(record)
        elif "instructions" in record:
            self._describe(record)
        elif kind not in _BOOKKEEPING and "record_type" not in record:
            self.damage.note_unknown(kind)
        if (lasting := (self._goals.remembered, self._tools.offered)) != self._lasting:
            self._lasting, self._lasting_lines = lasting, (*self._lasting_lines, self.line or 0)

    def finish(self) -> Iterator[Event]:
        return self._after_held()

    def state(self) -> ReaderState | None:
        if self._goal or self._unanswered or self._prompts or self._answer or self._tools.is_waiting:
            return None
        flags = self._is_working, self._is_imported, self._prompts_are_events
        lines = {*self._lasting_lines, *([self._last_answer_line] if self._last_message else [])}
        texts = self._goals.remembered, self._tools.offered, self._last_message
        return ReaderState(
            (*flags, self._turn_id, self._prompts_in_turn), tuple(sorted(lines)), stable_hash(ascii(texts))
        )

    def restore(self, state: ReaderState) -> None:
        self._goal, self._prompts = None, []
        self._tools.end_turn()
        self._is_working, self._is_imported, self._prompts_are_events = state.values[:3]
        self._turn_id, self._prompts_in_turn = state.values[3:]

    def _describe(self, meta: Record) -> None:
        if self.session.id is None:  # a later one belongs to a resume, or to the parent of a fork
            self.session.id = string_or_none(meta.get("id"))
            self.session.project = string_or_none(meta.get("cwd"))
            self.session.started_at = self.time
            if isinstance(git := meta.get("git"), dict):
                self.session.repository_url = _without_login(string_or_none(git.get("repository_url")))
            source = meta.get("source")
            self.session.subagent = isinstance(source, dict) and (
                "subagent" in source or "internal" in source
            )
            if meta.get("history_base") and not self.session.subagent:
                self.damage.elsewhere = _INHERITED

    def _model_item(self, item: Record) -> Iterator[Event]:
        kind, role = item.get("type"), item.get("role")
        if kind != "message" or role == "assistant":
            self._is_working, self._unanswered = True, ""
        if kind == "message" and role == "user":
            parts = text_parts(item["content"])
            for objective in self._goals.from_context(parts):
                yield from self._hold_goal(objective, self._turn_id)
            if (text := typed_text(parts)) or has_attachment(item["content"], parts):
                self._prompts.append(UserTurn(text, line=self.line, time=self.time))
        elif kind == "message" and role == "assistant":
            if text := text_of(item["content"]).strip():
                self._answer = None
                yield from self._after_held(Assistant(text))
                self._last_message, self._last_answer_line = text, self.line or 0
        elif kind == "reasoning":
            if text := text_of(item.get("summary")).strip():
                yield from self._after_held(Thinking(text))
        elif events := self._tools.read(item):
            yield from self._after_held(*events)
        elif kind not in _OTHER_ITEMS:
            self.damage.note_unknown(kind)

    def _screen_event(self, event: Record) -> Iterator[Event]:
        kind = event.get("type")
        if kind == "item_completed":
            event = event["item"]
            kind = event.get("type")
        if kind == "task_started":
            yield from self._start_turn(unique_id(event.get("turn_id")))
        elif kind == "thread_goal_updated":
            created = event["goal"].get("createdAt")  # a fork repeats the event with a new time
            for objective in self._goals.from_event(event):
                yield from self._hold_goal(objective, f"goal-{created}" if created else None)
        elif self._is_imported:
            return
        elif kind in ("user_message", "UserMessage"):
            yield from self._confirm_prompt(event.get("message", event.get("content")))
        elif kind in ("agent_message", "AgentMessage"):
            text = text_of(event.get("message", event.get("content"))).strip()
            if text and text != self._last_message:
                yield from self._after_held()
                self._answer = Assistant(text, line=self.line, time=self.time)
        elif kind in _CALL_ENDS:
            self._tools.note_end(event)
        elif kind == "task_complete":
            self._is_working = False
        elif kind == "turn_aborted" and string(event.get("reason")) in ("interrupted", ""):
            self._is_working = False
            yield from self._after_held(Harness("interrupt"))

    def _start_turn(self, turn_id: str | None) -> Iterator[Event]:
        goal, self._goal = self._goal, None
        yield from self._after_held()
        self._tools.end_turn()
        self._goal, self._turn_id, self._prompts_in_turn = goal, turn_id, 0
        self._is_working, self._is_imported = False, (turn_id or "").startswith(_IMPORTED_TURN)

    def _confirm_prompt(self, content: Any) -> Iterator[Event]:
        self._prompts_are_events = True
        parts = text_parts(content)
        text = typed_text(parts)
        is_from_a_person = text or not any(parts) or has_attachment(content, parts)
        if self._is_working and (answers := async_answers("".join(parts))):
            yield from self._after_held(*typed_answers(answers, self._tools.offered))
        elif is_from_a_person and (self._prompts or text != self._last_message):
            if self._goal and self._goal.text in (text, f"/goal {text}"):
                self._goal = None
            first_copy = self._prompts[-1] if self._prompts else self
            turn = UserTurn(text, key=self._next_key(), line=first_copy.line, time=first_copy.time)
            yield from self._after_held(turn)
            self._last_message = self._unanswered = text  # a review shows its request twice

    def _hold_goal(self, objective: str, key: str | None) -> Iterator[Event]:
        typed = [self._unanswered, *(prompt.text for prompt in self._prompts)]
        if objective not in (text.removeprefix("/goal ") for text in typed):
            if not self._prompts:  # a held prompt may still get its second copy
                yield from self._after_held()
            self._goal = UserTurn(f"/goal {objective}", key=key, line=self.line, time=self.time)

    def _next_key(self) -> str | None:
        self._prompts_in_turn += 1
        if self._turn_id and self._prompts_in_turn > 1:
            return f"{self._turn_id}#{self._prompts_in_turn}"
        return self._turn_id

    def _after_held(self, *events: Event) -> Iterator[Event]:
        """Yield the held messages whose second copy never came, and then `events`."""
        if self._answer:
            yield self._answer
        # If this file has events for the person's prompts, a user item without an event came from Codex.
        if not self._prompts_are_events:
            yield from self._prompts
        if self._goal:
            yield self._goal
        self._prompts = []
        self._answer = self._goal = self._last_message = None
        yield from events


def _without_login(url: str | None) -> str | None:
    """An address may hold a token before its host."""
    return url and re.sub(r"^(https?://)[^/]*@", r"\1", url)


class CodexExecReader(Reader):
    """Reads the output of `codex exec --json`, which omits the prompt."""

    agent = "codex"

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("type")
        return kind == "thread.started" or (kind == "item.completed" and "item" in record)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("type")
        if kind == "thread.started":
            yield from self.set_session_id(record.get("thread_id"))
        elif kind == "turn.started":
            yield UserTurn("", missing=True)
        elif kind == "item.completed":
            yield from self._item(record["item"])
        elif kind not in _EXEC_PROGRESS:
            self.damage.note_unknown(kind)

    def _item(self, item: Record) -> Iterator[Event]:
        kind, status = item.get("type"), ended_status(item)
        if kind == "agent_message":
            yield from said(item["text"])
        elif kind == "reasoning":
            yield from thought(item["text"])
        elif kind == "command_execution":
            yield tool_call("exec_command", {"cmd": _script(string(item["command"]))}, op="run")
            failed = status == "ok" and is_failure(item.get("exit_code"))
            yield tool_result(string(item.get("aggregated_output")), "error" if failed else status)
        elif kind == "file_change":
            changes = item["changes"]
            diffs = [diff(string(file["path"]), unified_hunks(string(file.get("diff")))) for file in changes]
            yield tool_call("apply_patch", {"path": diffs[0].path} if diffs else {})
            yield from diffs if status == "ok" else [tool_result("", status)]
        elif kind == "mcp_tool_call":
            yield tool_call(f"mcp__{item['server']}__{item['tool']}", arguments(item.get("arguments")))
            output = (item.get("error") or {}).get("message") or (item.get("result") or {}).get("content")
            text = text_of(output)
            yield tool_result(text, "denied" if status == "error" and refusal_in(text) else status)
        elif kind == "web_search":
            yield tool_call("web_search", {"query": string(item.get("query"))})
        elif kind == "todo_list":
            yield tool_call("update_plan", {"plan": item.get("items")})
        elif kind not in ("error", "collab_tool_call"):
            self.damage.note_unknown(kind)


def _script(command: str) -> str:
    """The script inside `bash -lc '...'`, or the command itself if it has no such wrapper."""
    if not (shell := _SHELL.match(command)):
        return command
    quoted = command[shell.end() :]
    try:
        return " ".join(shlex.split(quoted)) if len(quoted) < _MAX_TO_UNQUOTE else quoted.strip("'\"")
    except ValueError:
        return quoted
