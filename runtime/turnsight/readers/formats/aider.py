"""Reads Aider's Markdown chat history.

The person's lines start with `#### `, Aider's own lines start with `> `, and the model's have no mark.
Nothing is escaped. Aider ends the marked lines with two spaces, which a model's headings and quotes lack.
"""

import re
from collections.abc import Iterator

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.fields import Record, iso_time
from turnsight.readers.warnings import Damage
from turnsight.trace import Assistant, Event, Harness, UserTurn, diff, tool_call, tool_result
from turnsight.trace.tools import replacement_hunk

_HEADER = "# aider chat started at "
_COMMANDS_WITH_A_REQUEST = ("/ask", "/code", "/architect", "/context", "/help")
_MODEL = re.compile(r"(?:Main model|Models?): (\S+)")
_CONFIRMATION = "? (Y)es/(N)o"
_APPLIED = "Applied edit to "
_EDIT_FAILED = "The LLM did not conform to the edit format."


class AiderReader(Reader):
    agent = "aider"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._speaker = "aider"
        self._lines: list[str] = []
        self._first_line: int | None = None
        self._last_line: int | None = None
        self._pads_lines = False  # an editor may have trimmed the spaces
        self._in_output = False
        self._previous = ""
        self._unanswered: str | None = None
        self._hunks: dict[str, list[str]] = {}

    @staticmethod
    def recognises_text(lines: list[str]) -> bool:
        # A history that was trimmed opens in the middle of a chat.
        opens_mid_chat = any(line.startswith((">", "####")) and line.endswith("  ") for line in lines[:5])
        return any(line.startswith(_HEADER) for line in (lines if opens_mid_chat else lines[:1]))

    def read(self, record: Record) -> Iterator[Event]:
        text: str = record["text"]
        previous, self._previous = self._previous, text
        padded = text.endswith("  ")
        is_marked = padded or not self._pads_lines
        if text.startswith(_HEADER):
            yield from self.finish()
            yield NewConversation()
            self.session.started_at = iso_time(text.removeprefix(_HEADER).strip())
            self._in_output, self._unanswered = False, None
        elif (text.startswith("#### ") or text == "####") and is_marked:
            self._pads_lines, self._in_output = padded, False
            if self._speaker != "person" or not previous.startswith("####"):
                yield from self._switch("person")
            self._add(text[5:].removesuffix("  "))
        elif self._in_output:  # in a long output, only the first line is quoted and only the last is padded
            self._in_output = not padded or not text[-3:].strip()
        elif (text.startswith("> ") or text == ">") and (
            is_marked or (self._speaker != "model" and previous)
        ):
            self._pads_lines |= padded
            self._in_output = self._pads_lines and not padded
            was_answering = self._speaker == "model" or self._unanswered is not None
            if text[2:].strip():
                yield from self._switch("aider")
                yield from self._notice(text[2:].strip(), was_answering)
        elif self._speaker == "model" or (text.strip() and self._chat_has_begun):
            if self._speaker != "model":
                yield from self._switch("model")
            self._add(text)

    @property
    def _chat_has_begun(self) -> bool:
        """False at the top of a trimmed file, which holds only the end of an earlier turn."""
        return bool(self.session.started_at or self.found_events or self._speaker == "person")

    def finish(self) -> Iterator[Event]:
        return self._switch("aider")

    def _add(self, text: str) -> None:
        self._lines.append(text)
        if text.strip():
            self._last_line = self.line

    def _switch(self, speaker: str) -> Iterator[Event]:
        """End the current message, yield its events, and start one from `speaker`."""
        text = "\n".join(self._lines).strip()
        if self._speaker == "person":
            yield from self._typed(text)
        elif self._speaker == "model":
            self._unanswered, self._hunks = None, _edit_blocks(self._lines)
            yield Assistant(text, line=self._last_line)
        self._speaker, self._lines, self._first_line = speaker, [], self.line

    def _typed(self, text: str) -> Iterator[Event]:
        if text == "/undo":
            yield Harness("denial", line=self._first_line)
        if _CONFIRMATION in text and "\n" not in text:  # Aider repeats its question with a saved answer
            return
        if text.startswith(("/", "!")):
            name, *request = text.split(maxsplit=1)
            text = request[0] if request and name in _COMMANDS_WITH_A_REQUEST else ""
        if text not in ("", "<blank>", self._unanswered):  # `/ask` writes its question a second time
            self._unanswered = text
            yield UserTurn(text, line=self._first_line)

    def _notice(self, text: str, was_answering: bool) -> Iterator[Event]:
        if text.startswith(_APPLIED):
            path = text.removeprefix(_APPLIED)
            yield tool_call("edit", {"path": path})
            yield diff(path, self._hunks.pop(path, []))
        elif text.startswith(_EDIT_FAILED):
            yield tool_result(text, "error")
        elif text.startswith("Running "):
            yield tool_call("shell", {"command": text.removeprefix("Running ")})
        elif text.startswith("^C") and was_answering:  # otherwise the person is leaving the prompt
            self._unanswered = None
            yield Harness("interrupt")
        elif model := _MODEL.match(text):
            self.session.model = model[1]


def _edit_blocks(lines: list[str]) -> dict[str, list[str]]:
    """The hunks of each file's SEARCH/REPLACE blocks. The path stands before the block or its fence."""
    hunks: dict[str, list[str]] = {}
    path = ""
    sides: list[list[str]] = []
    for line in lines:
        if line.startswith("<<<<<<< SEARCH"):
            sides = [[]]
        elif line.rstrip() == "=======" and len(sides) == 1:
            sides.append([])
        elif line.startswith(">>>>>>> REPLACE") and len(sides) == 2:
            hunks.setdefault(path, []).append(replacement_hunk(*("\n".join(side) for side in sides)))
            sides = []
        elif sides:
            sides[-1].append(line)
        elif line.strip() and not line.startswith(("```", "<source>", "</source>")):
            path = line.strip().strip("`*:# ")
    return hunks
