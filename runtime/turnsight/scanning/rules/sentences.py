"""Finds the sentences in a person's messages that may state a rule. It keeps no word of them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from turnsight.batch.cache import Cache
from turnsight.batch.pipeline import Progress, size_of
from turnsight.batch.quotes import find_turns
from turnsight.batch.repeats import Turn
from turnsight.bundle.graph import Floats
from turnsight.masking import mask
from turnsight.scanning.rules.confidence import confidence
from turnsight.scoring.model import Model
from turnsight.scoring.results import READS_AS_CORRECTION, Score
from turnsight.trace.events import FromPerson
from turnsight.trace.text import CLIP_MARK

VERSION = 5
"""Raise this when the splitting or `mask` would give other sentences, or when their confidence or their
stored form changes."""

_MAX_TYPED_BYTES = 1500  # more prose than this is a specification, a saved prompt or an agent's answer
_MAX_INTRODUCTION_BYTES = 400  # more than this before a pasted document is a part of it
# These count bytes, because a sentence in Chinese or Japanese has few characters.
_SENTENCE_BYTES = range(12, 400)
_PASSAGE_BYTES = 260  # the transformer sees about this much of a text
_MIN_LETTER_SHARE = 0.7
_MIN_STANDING = 0.01  # below this, only a correction is of interest
# Unrelated sentences in other scripts than Latin have close vectors, so their distances are stretched.
_CROWDING = 3

_ELEMENT = re.compile(r"^[ \t]*+<([A-Za-z][\w-]*+)[^<>\n]*+>.*?(?:</\1>|\Z)", re.DOTALL | re.MULTILINE)
FENCED_CODE = re.compile(r"(```|~~~).*?(?:\1|\Z)", re.DOTALL)
# People seldom type headings, boxes or a terminal's symbols, so a pasted document starts here.
_DOCUMENT = re.compile(
    rf"^ {{0,3}}#{{1,6}} \S|[\u2500-\u259f\u23bf\u23fa]|{re.escape(CLIP_MARK)}", re.MULTILINE
)
_ATTACHMENT_OR_COMMAND = re.compile(r"\[(?:Image|Audio|Pasted text)[^\]\n]{0,500}+\]|\A/[\w:.-]++(?=\s)")
_PASTED_LINE = re.compile(
    r"^(?: {4}|\t|\s*+(?:[>|$\u276f{}\[]|(?://|#)\s|(?:[-*] |\d+\. )?\*\*))"  # a quotation, code or a label
    r"|[{};]\s*+$|\d:\d\d:\d\d|\S {4,}+\S|\x1b\["  # code or a log
    r"|^\s*+(?:\w*(?:Error|Exception)|(?i:error|warning|fatal|hint))[:\[]"
)
_BULLET = re.compile(r"\s*+(?:[-*\u2022]|\d{1,2}[.)]|\d{1,2} -)\s++")
_CODE_SPAN = r"`[^`\n]{1,200}+`"
_SENTENCE = re.compile(rf"(?:{_CODE_SPAN}|\b(?:e\.g|i\.e|vs)\.|.)+?(?:[.!?]++(?=\s)|[\u3002\uff01\uff1f]|$)")
# A long sentence often runs on from a chore to a rule. One that starts with a condition must stay whole.
_RUN_ON = re.compile(
    r"(?!.*?\b(?:if|when|whenever|before|after|once|while)\b.*,)(.{45,}?)[,;] (?:and |but )?"
    r"((?:never|always|don'?t|do not|make sure|please) .{30,})",
    re.IGNORECASE,
)


class Sentence(msgspec.Struct, frozen=True, array_like=True):
    """What the cache keeps of a sentence."""

    message: int
    """Which of the person's messages in the turn holds it."""
    position: int
    """Its index in `typed_sentences` of that message."""
    line: int | None
    time: str | None
    length: int
    is_question: bool
    is_latin: bool
    confidence: float
    p_correction: float
    in_long_message: bool
    vector: bytes


class Vectors(NamedTuple):
    """The meanings of some sentences."""

    rows: Floats
    is_latin: NDArray[np.bool_]

    @classmethod
    def of(cls, packed: Sequence[bytes], is_latin: Sequence[bool]) -> "Vectors":
        rows = np.frombuffer(b"".join(packed), np.int8).reshape(len(packed), -1).astype(np.float32)
        return cls(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.array(is_latin))

    def take(self, indices: list[int]) -> "Vectors":
        return Vectors(self.rows[indices], self.is_latin[indices])

    def similarity(self, others: "Vectors") -> Floats:
        """A row for each of these and a column for each of `others`. It is 1 for the same sentence."""
        cosine = self.rows @ others.rows.T
        crowded = np.outer(~self.is_latin, ~others.is_latin)
        return np.where(crowded, 1 - (1 - cosine) * _CROWDING, cosine)


class Passage(NamedTuple):
    start: int
    sentences: list[str]


def typed_sentences(message: str) -> list[str]:
    """The sentences that the person wrote, with keys masked, and without what they pasted."""
    text = FENCED_CODE.sub("\n", _ELEMENT.sub("\n", mask(message)))
    if document := _DOCUMENT.search(text):
        text = text[: document.start()].rpartition("\n")[0]
    lines = _ATTACHMENT_OR_COMMAND.sub("", text).splitlines()
    found = [sentence for line in lines if not _PASTED_LINE.search(line) for sentence in split_line(line)]
    limit = _MAX_INTRODUCTION_BYTES if document else _MAX_TYPED_BYTES
    return found if sum(map(_size, found)) <= limit else []


def split_line(line: str) -> list[str]:
    """The sentences of one line, without its bullet and without what is not prose."""
    bullet = _BULLET.match(line)
    words = line[bullet.end() if bullet else 0 :].removesuffix("\\").split()
    sentences = filter(_is_prose, map(str.strip, _SENTENCE.findall(" ".join(words))))
    return [part for sentence in sentences for part in _clauses(sentence)]


def find_sentences(
    turns: Sequence[Turn], model: Model, cache: Cache, progress: Progress | None
) -> list[list[Sentence] | None]:
    """The sentences of each turn, or None if its file no longer holds it.

    Each turn has its own entry in the cache, so a transcript that grows costs only its new turns.
    """
    scores = [turn.score for turn in turns]
    keys = [
        cache.named_key(f"turn {score.id}", VERSION, score.turn, len(score.interjections)) for score in scores
    ]
    found = [cache.load(key, list[Sentence]) for key in keys]
    missing = [index for index, sentences in enumerate(found) if sentences is None]
    total = sum(map(size_of, {scores[index].source or "-" for index in missing})) if progress else 0
    for done, (at, messages) in enumerate(read_messages([scores[index] for index in missing]), 1):
        index = missing[at]
        found[index] = list(_analyse_turn(messages, turns[index], model))
        cache.store(keys[index], found[index])
        if progress:
            progress(total * done // len(missing), total)
    return found


def read_messages(scores: Sequence[Score]) -> Iterator[tuple[int, list[FromPerson]]]:
    """Reads the files again. It yields a score's index, and the person's messages with the request first."""
    wanted: dict[str, dict[tuple[str, int], list[int]]] = {}
    for index, score in enumerate(scores):
        wanted.setdefault(score.source or "-", {}).setdefault((score.id, score.turn), []).append(index)
    for source, indices in wanted.items():
        for key, (at, _, previous) in find_turns(source, (scores[same[0]] for same in indices.values())):
            # If the person wrote twice before the agent acted, the first message is no turn's request.
            earlier = [previous] if previous and previous is not at.request else []
            yield from ((index, [at.request, *earlier, *at.interjections]) for index in indices[key])


def pack_vector(vector: Floats) -> bytes:
    return bytes(np.round(vector * (127 / np.abs(vector).max())).astype(np.int8))


def is_latin(sentence: str) -> bool:
    """Whether it is written in the Latin script, apart from a name or two."""
    letters = [letter for letter in sentence if letter.isalpha()]
    return sum("\u0370" <= letter < "\u1e00" or letter >= "\u1f00" for letter in letters) < len(letters) / 4


def _analyse_turn(messages: Sequence[FromPerson], turn: Turn, model: Model) -> Iterator[Sentence]:
    p_standing, reading = turn.score.p_standing, turn.request_reading or 0
    is_plain_request = p_standing is not None and not _is_of_interest(p_standing, reading)
    for number, message in enumerate(messages):
        if number == 0 and is_plain_request and _size(message.text) <= _PASSAGE_BYTES:
            continue  # the scoring has seen all of it
        passages = list(passages_of(typed_sentences(message.text)))
        for start, sentences in passages:
            passage = " ".join(sentences)
            p_context = model.meaning(passage).p_standing
            if not _is_of_interest(p_context, _reading(passage, model)):
                continue
            for position, text in enumerate(sentences, start):
                meaning, p_correction = model.meaning(text), _reading(text, model)
                if _is_of_interest(meaning.p_standing, p_correction):
                    yield Sentence(
                        message=number,
                        position=position,
                        line=message.line,
                        time=message.time,
                        length=_size(text),
                        is_question=text.rstrip("!").endswith(("?", "\N{FULLWIDTH QUESTION MARK}")),
                        is_latin=is_latin(text),
                        confidence=confidence(text, meaning.p_standing, p_context),
                        p_correction=p_correction,
                        in_long_message=len(passages) > 1,
                        vector=pack_vector(meaning.vector),
                    )


def passages_of(sentences: Iterable[str]) -> Iterator[Passage]:
    """Groups neighbours so that the transformer sees each group whole. Of a long text it sees the ends."""
    passage = Passage(0, [])
    for position, sentence in enumerate(sentences):
        if passage.sentences and sum(map(_size, [*passage.sentences, sentence])) > _PASSAGE_BYTES:
            yield passage
            passage = Passage(position, [])
        passage.sentences.append(sentence)
    if passage.sentences:
        yield passage


def _reading(text: str, model: Model) -> float:
    return model.read(text).p_correction or 0.0


def _is_of_interest(p_standing: float, p_correction: float) -> bool:
    return p_standing >= _MIN_STANDING or p_correction >= READS_AS_CORRECTION


def _clauses(sentence: str) -> tuple[str, ...]:
    parts = _RUN_ON.fullmatch(sentence)
    return parts.groups() if parts and parts[1].count("`") % 2 == 0 else (sentence,)


def _is_prose(sentence: str) -> bool:
    characters = re.sub(_CODE_SPAN, "code", sentence).replace(" ", "")
    # Marks count as letters: Hindi and Thai write their vowels with them.
    letters = sum(unicodedata.category(character)[0] in "LM" for character in characters)
    is_wordy = letters >= _MIN_LETTER_SHARE * len(characters)
    return is_wordy and _size(sentence) in _SENTENCE_BYTES


def _size(text: str) -> int:
    return len(text.encode())
