"""Reads Aider's Markdown chat history. Each run of Aider is a conversation."""

import re
from collections.abc import Iterator
from itertools import groupby

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.fields import Record, iso_time
from turnsight.readers.formats.aider_speakers import (
    COMMANDS_WITH_A_REQUEST,
    CONFIRMATION,
    EDIT_FAILED,
    WATCHED_REQUEST,
    speakers,
)
from turnsight.readers.warnings import Damage
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Assistant, Event, Harness, UserTurn, diff, tool_call, tool_result
from turnsight.trace.tools import replacement_hunk

_HEADER = "# aider chat started at "
_WRAPPERS = Wrappers(
    prefixes=(
        "# Fix any errors below, if possible.",  # from `/lint`
        "I ran this command:\n",
        'Find the "AI" comments below (marked with',
        "I've written your instructions in comments in the code",
    ),
    messages=("<blank>",),
)
_COMMANDS_THAT_MAY_BE_ANSWERED = ("/lint", "/test")
_HELP_CONTEXT = "# Question: "
_END_OF_REASONING = re.compile(r"</think[\w-]*+>")
_LONGER_THAN_A_COINCIDENCE = 40

_MODEL = re.compile(r"(?:Main model|Models?): (\S+)")
_APPLIED = "Applied edit to "
_ANSWERED_NO = re.compile(r"\]: [nsd]\w*+$")  # no, skip all, or don't ask again
_ASKS_TO_RUN = "Run shell command"
_ASKS_TO_EDIT = ("Create new file?", "Allow edits to ", "Allow creation of new file")
_ASKS_TO_FOLLOW_THE_PLAN = "Edit the files?"


class AiderReader(Reader):
    agent = "aider"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._begin()

    def _begin(self) -> None:
        self._lines: list[str] = []
        self._line_numbers: list[int | None] = []
        self._unanswered: str | None = None
        self._command: UserTurn | None = None  # it waits here until the model answers it
        self._answer = ""
        self._has_architect = self._plan_was_accepted = False
        self._subject = ""  # Aider shows a command or a path, and then asks about it
        self._hunks: dict[str, list[str]] = {}

    @staticmethod
    def recognises_text(lines: list[str]) -> bool:
        # A history that was cut opens in the middle of a chat.
        marked = [line for line in lines[:5] if line.startswith((">", "####"))]
        opens_mid_chat = len(marked) > 1 or any(line.endswith("  ") or "Tokens: " in line for line in marked)
        return any(line.startswith(_HEADER) for line in (lines if opens_mid_chat else lines[:1]))

    def read(self, record: Record) -> Iterator[Event]:
        text: str = record["text"]
        if text.startswith(_HEADER):
            yield from self.finish()
            yield NewConversation()
            self._begin()
            self.session.started_at = iso_time(text.removeprefix(_HEADER).strip())
        else:
            self._lines.append(text)
            self._line_numbers.append(self.line)

    def finish(self) -> Iterator[Event]:
        has_begun = bool(self.session.started_at)  # a file that was cut opens with the end of an earlier turn
        was_answering = False
        for speaker, group in groupby(speakers(self._lines, self._note_ambiguous), lambda line: line[1]):
            lines = [(self._line_numbers[index], text) for index, _, text in group]
            if not (filled := [(number, text) for number, text in lines if text.strip()]):
                continue
            texts = [text for _, text in lines]
            if speaker == "person":
                self.line, has_begun = filled[0][0], True
                yield from self._typed("\n".join(texts).strip())
            elif speaker == "aider":
                for self.line, text in filled:
                    yield from self._notice(text, was_answering or self._unanswered is not None)
                    was_answering, self._subject = False, text
            elif has_begun:
                self.line = filled[-1][0]
                yield from self._answered(texts)
            was_answering = speaker == "model" and has_begun

    def _note_ambiguous(self, index: int) -> None:
        cause = "the two spaces at the end of Aider's lines were trimmed, so it is unclear who wrote this"
        self.damage.note(self._line_numbers[index], cause)

    def _typed(self, text: str) -> Iterator[Event]:
        is_saved_answer = CONFIRMATION in text and "\n" not in text  # Aider also writes it as a notice
        if is_saved_answer or self._is_repeated(text):
            return
        if text == "/undo":
            yield Harness("denial")
        if text.startswith(("/", "!")):
            name, *request = text.split(maxsplit=1)
            self._has_architect |= "architect" in text
            self._command = UserTurn(text, line=self.line) if name in _COMMANDS_THAT_MAY_BE_ANSWERED else None
            text = request[0] if request and name in COMMANDS_WITH_A_REQUEST else ""
        if text and not _WRAPPERS.is_machine_text(text):
            self._unanswered, self._command, self._answer = text, None, ""
            yield UserTurn(text)

    def _is_repeated(self, text: str) -> bool:
        """Whether Aider wrote this message, to pass on the person's question or the architect's plan."""
        was_accepted, self._plan_was_accepted = self._plan_was_accepted, False
        if was_accepted:
            return True
        if self._unanswered:
            return text == self._unanswered or text.startswith(_HELP_CONTEXT + self._unanswered)
        # By default, Aider accepts a plan without asking, so only the text shows that it is one.
        is_the_answer = "".join(text.split()) == "".join(_END_OF_REASONING.split(self._answer)[-1].split())
        return is_the_answer and (self._has_architect or len(text) > _LONGER_THAN_A_COINCIDENCE)

    def _answered(self, lines: list[str]) -> Iterator[Event]:
        if self._command:
            yield self._command
        self._unanswered = self._command = None
        self._plan_was_accepted = False
        self._answer, self._hunks = "\n".join(lines).strip(), _edit_blocks(lines)
        yield Assistant(self._answer)

    def _notice(self, text: str, was_answering: bool) -> Iterator[Event]:
        if text.startswith(_APPLIED):
            path = text.removeprefix(_APPLIED)
            yield tool_call("edit", {"path": path})
            yield diff(path, self._hunks.pop(path, []))
        elif text.startswith(EDIT_FAILED):
            yield tool_result(text, "error")
        elif text.startswith("Running "):
            yield tool_call("shell", {"command": text.removeprefix("Running ")})
        elif text.startswith("^C") and was_answering:  # otherwise the person is leaving the prompt
            self._unanswered = None
            yield Harness("interrupt")
        elif text == WATCHED_REQUEST:  # the request is a comment in a source file, which the history lacks
            self._command = UserTurn("", missing=True, line=self.line)
        elif CONFIRMATION in text:
            yield from self._confirmation(text)
        elif model := _MODEL.match(text):
            self.session.model = model[1]
            self._has_architect |= "architect" in text

    def _confirmation(self, text: str) -> Iterator[Event]:
        if not _ANSWERED_NO.search(text):
            self._plan_was_accepted = text.startswith(_ASKS_TO_FOLLOW_THE_PLAN)
            return
        if text.startswith(_ASKS_TO_RUN):
            # There is no denial by the person here, because `--yes-always` answers this question with no.
            yield tool_call("shell", {"command": self._subject})
            yield tool_result("The command was not run.", "denied")
        elif text.startswith(_ASKS_TO_EDIT):
            yield tool_call("edit", {"path": self._subject})
            yield from self.calls.refused(None)
        elif text.startswith(_ASKS_TO_FOLLOW_THE_PLAN):
            yield Harness("denial")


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
