"""Works out who wrote each line of one run in Aider's chat history.

The person's lines start with `#### `, Aider's own lines start with `> `, and the model's have no mark.
Nothing is escaped. Aider ends the marked lines with two spaces, which a model's headings and quotes lack.
Where an editor has trimmed those spaces, the layout decides: Aider puts a blank line before a message and
on both sides of an answer, and it follows an answer with a count of tokens.
"""

import re
from collections.abc import Callable, Iterator
from typing import Literal

Speaker = Literal["person", "aider", "model"]

COMMANDS_WITH_A_REQUEST = ("/ask", "/code", "/architect", "/context", "/help")
CONFIRMATION = "? (Y)es/(N)o"
EDIT_FAILED = "The LLM did not conform to the edit format."
WATCHED_REQUEST = "Processing your request..."

_MARK = re.compile(r"(####|>)(?:\s|$)")
_TOKENS = re.compile(r"> Tokens: [\d.,]++k? sent")
_FOLLOWS_AN_ANSWER = re.compile(
    rf"{_TOKENS.pattern}|> (?:Applied edit to |\^C |litellm\.|Unexpected error"
    rf"|{EDIT_FAILED}|.*\? \(Y\)es/\(N\)o)"
)
_TITLE = re.compile(r"#### [A-Z0-9`*].*[^.?!]")
_NO_ANSWER_COMES = re.compile(r"> (?:\^C |litellm\.|Tokens: |Empty response|.*Error\b)")
# Aider reports a failed edit in several paragraphs, and the model's next answer follows them.
_REPORT_ENDS = ("The SEARCH section must exactly match", "Just reply with fixed versions of the block")


def speakers(lines: list[str], on_ambiguous: Callable[[int], None]) -> Iterator[tuple[int, Speaker, str]]:
    """The index, speaker and text of each line. Of Aider's longer outputs, only the first line is given."""
    return _Run(lines, on_ambiguous).speakers()


def _mark(line: str) -> str:
    return mark[1] if (mark := _MARK.match(line)) else ""


def _is_padded(line: str) -> bool:
    return line.endswith("  ")


class _Run:
    def __init__(self, lines: list[str], on_ambiguous: Callable[[int], None]) -> None:
        self._lines, self._on_ambiguous = lines, on_ambiguous
        self._counts_tokens = any(map(_TOKENS.match, lines))
        self._speaker: Speaker = "aider"
        self._is_trimmed = True  # this follows the latest marked line
        self._message = ""
        self._awaits_answer = False
        self._may_retry = False  # Aider may have sent the model an error or a file, and got another answer

    def speakers(self) -> Iterator[tuple[int, Speaker, str]]:
        start = 0
        while start < len(self._lines):
            mark = _mark(self._lines[start])
            end = self._next(start + 1, lambda line: _mark(line) != mark) if mark else start + 1  # noqa: B023
            if mark == "####" and self._is_message(start, end):
                yield from self._person(start, end)
            elif mark == ">" and self._is_notice(start, end):
                if not (self._is_trimmed or _is_padded(self._lines[start])):
                    end = start + 1
                yield from self._notices(start, end)
                end = self._end_of_output(end)
            else:
                if self._lines[start].strip():
                    self._speaker, self._awaits_answer, self._may_retry = "model", False, False
                yield from ((index, "model", self._lines[index]) for index in range(start, end))
            start = end

    def _next(self, start: int, matches: Callable[[str], object]) -> int:
        lines = self._lines
        return next((index for index in range(start, len(lines)) if matches(lines[index])), len(lines))

    def _is_blank(self, index: int) -> bool:
        return not (0 <= index < len(self._lines) and self._lines[index].strip())

    def _is_message(self, start: int, end: int) -> bool:
        if any(map(_is_padded, self._lines[start:end])):
            return True
        is_set_apart = self._is_blank(start - 1) and (self._is_blank(end) or _mark(self._lines[end]))
        if not is_set_apart:
            return False
        if self._speaker == "model":
            if self._is_blank(start - 2):
                return self._is_trimmed or not self._counts_tokens
            is_doubtful = self._is_trimmed and not self._counts_tokens
        elif self._awaits_answer:
            first_line = self._lines[start][5:].strip()
            if self._message.startswith("/") or CONFIRMATION in first_line:  # Aider writes these itself
                return first_line.removeprefix("# Question: ") in self._message or CONFIRMATION in first_line
            is_doubtful = self._is_trimmed and self._speaker == "aider"
        else:
            return self._is_trimmed or not self._may_retry
        if is_doubtful and end == start + 1 and _TITLE.fullmatch(self._lines[start].rstrip()):
            self._on_ambiguous(start)
        return is_doubtful

    def _is_notice(self, start: int, end: int) -> bool:
        if _is_padded(self._lines[start]):
            return True
        follows_a_blank = self._is_blank(start - 1)
        if self._speaker != "model" and not (follows_a_blank and self._awaits_answer):
            return self._is_trimmed or not follows_a_blank
        return any(map(_FOLLOWS_AN_ANSWER.match, self._lines[start:end]))

    def _person(self, start: int, end: int) -> Iterator[tuple[int, Speaker, str]]:
        yield from (
            (index, "person", self._lines[index][5:].removesuffix("  ")) for index in range(start, end)
        )
        self._speaker, self._is_trimmed = "person", not _is_padded(self._lines[end - 1])
        if CONFIRMATION not in self._lines[start]:
            self._message = self._lines[start][5:].strip()
            name, _, request = self._message.partition(" ")
            is_command = name.startswith(("/", "!")) and not (request and name in COMMANDS_WITH_A_REQUEST)
            self._awaits_answer, self._may_retry = not is_command and name != "<blank>", False

    def _notices(self, start: int, end: int) -> Iterator[tuple[int, Speaker, str]]:
        self._speaker = "aider"
        for index in range(start, end):
            line = self._lines[index]
            self._is_trimmed &= not _is_padded(line)
            self._may_retry |= CONFIRMATION in line or EDIT_FAILED in line
            if WATCHED_REQUEST in line or _NO_ANSWER_COMES.match(line):
                self._awaits_answer = WATCHED_REQUEST in line
            yield index, "aider", line[2:].strip()

    def _end_of_output(self, start: int) -> int:
        """In a long output, only the first line is quoted and only the last is padded."""
        if _is_padded(self._lines[start - 1]):  # the subject of a question has spaces after every line
            return self._next(start, lambda line: _mark(line) or not _is_padded(line))
        if not self._is_trimmed:
            last = self._next(start, lambda line: _is_padded(line) and line[-3:].strip())
            if last < len(self._lines) and not _mark(self._lines[last]):
                return last + 1
            self._is_trimmed = True
        end = self._next(start, _mark)
        if ends := [index for index in range(start, end) if self._lines[index].startswith(_REPORT_ENDS)]:
            return ends[-1] + 1
        follows = self._lines[end] if end < len(self._lines) else ""
        if self._is_blank(start):  # an answer starts like this too, but a blank line closes an answer
            is_output = not self._is_blank(end - 1) and not self._awaits_answer and _mark(follows) == ">"
            return end if is_output else start
        if _TOKENS.match(follows):  # an answer follows the output, somewhere after a blank line
            end = self._next(start, lambda line: not line.strip())
            if sum(map(self._is_blank, range(end, self._next(end, _mark)))) > 2:
                self._on_ambiguous(start)
        return end
