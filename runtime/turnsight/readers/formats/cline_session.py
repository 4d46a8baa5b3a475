"""Reads the sessions of Cline's CLI and of its newer extension, `<id>.messages.json`.

A session that continues an older task starts with that task's messages.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from turnsight.readers.base import NewConversation
from turnsight.readers.calls import typed_answers
from turnsight.readers.fields import Record, string, string_or_none, unique_id
from turnsight.readers.formats import cline_tools as tools
from turnsight.readers.formats.cline import ClineReader, blocks_of, is_extension_text, texts_of
from turnsight.readers.mid_turn import Work
from turnsight.readers.records import neighbour, parse_json
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event, Harness

_WRAPPERS = Wrappers(
    blocks=("mode_notice", "file_content", "hook_context"),
    prefixes=("[SYSTEM]", "[TASK RESUMPTION]", "The user approved switching to act mode."),
)
_PROJECT = re.compile(r"^\d\. Working Directory: (.+)", re.MULTILINE)
_USER_INPUT = re.compile(r"</?user_input(?: [^<>]*+)?>")
_COMMAND = re.compile(r'<user_command slash="([^"\n]{1,100})">')


class ClineSessionReader(ClineReader):
    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._work = Work()
        self._is_imported = False

    @staticmethod
    def recognises(record: Record) -> bool:
        is_session = "sessionId" in record and record.get("agent") in ("lead", "subagent", "teammate")
        return (is_session or "source_message_count" in record) and isinstance(record.get("messages"), list)

    def read(self, record: Record) -> Iterator[Event]:
        yield NewConversation()
        self.line = None
        self._times_said.clear()
        self._work.stops()
        self._is_imported = (record.get("origin") or {}).get("mode") == "import"
        self.session.id = string_or_none(record.get("sessionId") or record.get("conversation_id"))
        self.session.subagent = record.get("agent") in ("subagent", "teammate")
        if self.source and self.source.endswith(".messages.json"):
            manifest = neighbour(Path(self.source.removesuffix(".messages.json") + ".json"))
            self.session.project = string_or_none(manifest.get("cwd"))
        if not self.session.project and (found := _PROJECT.search(string(record.get("system_prompt")))):
            self.session.project = found[1].strip()
        yield from self.each(record["messages"], self._session_message, "message")

    def _session_message(self, message: Record) -> Iterator[Event]:
        self.set_time(message)
        metadata = message.get("metadata") or {}
        if message.get("role") == "assistant":
            self._work.stops()
        if self._is_imported:  # another agent's history counts in that agent's file
            texts = texts_of(message["content"]) if message["role"] == "user" else []
            self._is_imported = not any(text.startswith(("<user_input", "<user_command")) for text in texts)
        if metadata.get("kind") == "compaction_summary":
            yield Harness("compaction")
        elif not (self._is_imported or _is_notice(metadata)):
            yield from self.message(message)

    def user(self, message: Record) -> Iterator[Event]:
        blocks = blocks_of(message["content"])
        if any(map(is_extension_text, texts_of(blocks))):
            yield from super().user(message)
            return
        results = [block for block in blocks if block.get("type") == "tool_result"]
        if results:
            self._work.goes_on(self.time)
        for block in results:
            call = self.take_call(block.get("tool_use_id"))
            if call.name in tools.SPEECH:
                self._work.stops()
            output, failed = _output(block.get("content"))
            if "This tool call was rejected by the user" in output[:200] and block.get("is_error"):
                self._work.stops()
                yield from self.calls.refused(call.id)
            elif call.name in tools.QUESTIONS and not block.get("is_error"):
                yield from self.result(call, "", "ok")
                yield from typed_answers([output], call.options)
            else:
                yield from self.result(call, output, "error" if failed or block.get("is_error") else "ok")
        text = _WRAPPERS.typed(map(_prompt, texts_of(blocks)))
        if text or (not results and any(block.get("type") in ("image", "file") for block in blocks)):
            yield self._work.message(text, self.time, None if self.time else unique_id(message.get("id")))


def _is_notice(metadata: Record) -> bool:
    is_status = metadata.get("displayRole") in ("system", "status", "error") or metadata.get("displayOnly")
    kind = string_or_none(metadata.get("kind")) or ""
    return bool(is_status) or kind.endswith(("_notice", "_reminder", "_compaction", "_emergency"))


def _prompt(text: str) -> str:
    text = _USER_INPUT.sub("", text).strip()
    if found := _COMMAND.match(text):
        return f"/{found[1]} {text.partition('</user_command>')[2].strip()}"
    return text


def _output(content: Any) -> tuple[str, bool]:
    """A result's text, and whether it failed. A tool of the SDK reports each of its operations."""
    if isinstance(content, str) and content.startswith(('{"query"', '[{"query"')):
        with suppress(ValueError):
            content = parse_json(content)
    if not isinstance(content, list | dict):
        return string(content), False
    items = content if isinstance(content, list) else [content]
    values = (item.get(field) for item in items for field in ("text", "result", "error"))
    text = "\n".join(value for value in values if value and isinstance(value, str))
    return text, any(item.get("success") is False for item in items)
