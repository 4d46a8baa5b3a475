"""Separates what a person typed from what an agent's software writes in the user's role."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

# An app that drives agents, such as Conductor, adds these to the prompts of any of them.
_BLOCKS_OF_ANY_AGENT = ("system_instruction", "system-instruction", "system-reminder")


@dataclass(frozen=True)
class Wrappers:
    """One reader's table of such text. Only known text is removed, because people paste markup too."""

    blocks: tuple[str, ...] = ()
    """Tags whose whole element is removed wherever it stands. The opening tag may have attributes."""
    prefixes: tuple[str, ...] = ()
    """No person wrote a part that starts with one of these."""
    messages: tuple[str, ...] = ()
    """No person wrote a part that is exactly one of these."""
    request_after: tuple[str, ...] = ()
    """Context stands before one of these headings, and the person's words follow it."""
    context_after: tuple[str, ...] = ()
    """The person's words stand before one of these, and context follows it."""
    patterns: tuple[str, ...] = ()
    """Regular expressions for what the fields above cannot describe. Each match is removed, in this order."""

    def typed(self, parts: str | Iterable[str]) -> str:
        """The person's words in a message or in its parts. The result is empty if there are none."""
        texts = map(self.unwrap, [parts] if isinstance(parts, str) else parts)
        return "\n".join(text for text in texts if text and not self.is_machine_text(text))

    def typed_across(self, parts: Iterable[str]) -> str:
        """Like `typed`, for a format whose context can start in one part and go on in the next."""
        return self.typed("\n".join(part for part in parts if not self.is_machine_text(part.strip())))

    def unwrap(self, text: str) -> str:
        """Remove the context around a text. What is left may still be machine text."""
        if "</" in text:
            text = self._without_blocks(text)
        if not self.is_machine_text(text.strip()):  # a summary, for example, may quote a heading
            for heading in self.request_after:
                text = text.rpartition(heading)[2]
        for marker in self.context_after:
            text = text.partition(marker)[0]
        for pattern in self.patterns:
            text = re.sub(pattern, "", text.strip())
        return text.strip()

    def is_machine_text(self, text: str) -> bool:
        return text.startswith(self.prefixes) or text in self.messages

    @cached_property
    def _opening_tag(self) -> re.Pattern[str]:
        tags = (*self.blocks, *_BLOCKS_OF_ANY_AGENT)
        return re.compile(rf"<({'|'.join(map(re.escape, tags))})(?:\s[^<>]*+)?>")

    def _without_blocks(self, text: str) -> str:
        kept, position, never_closed = [], 0, set()
        for opening in self._opening_tag.finditer(text):
            if opening.start() < position or (closing := f"</{opening[1]}>") in never_closed:
                continue
            if (end := text.find(closing, opening.end())) < 0:
                never_closed.add(closing)
                continue
            kept.append(text[position : opening.start()])
            position = end + len(closing)
        return "".join(kept) + text[position:]


def task_in(prompt: str, templates: Iterable[tuple[str, str]]) -> str:
    """The task that a harness put in its template. Each template is the text before and after the task."""
    for before, after in templates:
        if task := prompt.partition(before)[2].rpartition(after)[0].strip():
            return task
    return prompt.strip()
