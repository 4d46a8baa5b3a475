"""What the transformer reads of a message: its start and its end, without markup."""

import re
from collections.abc import Callable, Sequence

# A transformer's time grows with every token, and these take many tokens and say little.
_NOISE = (
    (re.compile(r"\]\([!-(*-~]*\)|[*`]+"), ""),  # a Markdown link's target, emphasis and code marks
    (re.compile(r"https?://[!-~]+"), "URL"),
    (re.compile(r"[#|\u2500-\u259f]+|[-=_~]{3,}"), " "),  # headings, tables and rules
    (re.compile(r"[!-~]{16,}([!-~]{16})"), r"\1"),  # of a long path or a hash, only the end stays
)
_CHARS_PER_TOKEN = 10  # more than any language needs, so that the text is cut by tokens and not here


def prose_tokens(text: str, tokenize: Callable[[str], Sequence[int]], head: int, tail: int) -> list[int]:
    """The first `head` and the last `tail` tokens of `text`, with its special tokens.

    Where the middle is left out, the closing special token marks the place.
    """
    head_chars, tail_chars = head * _CHARS_PER_TOKEN, tail * _CHARS_PER_TOKEN
    if len(text) > head_chars + tail_chars:
        text = f"{text[:head_chars]} {text[-tail_chars:]}"
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    ids = list(tokenize(text))
    return ids if len(ids) <= head + tail else [*ids[: head - 1], ids[-1], *ids[-tail:]]
