"""`rules`: what a person keeps telling their agent, and whether their instruction files already say it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from turnsight.batch.cache import Cache
from turnsight.batch.pipeline import Paths, Progress, as_model
from turnsight.batch.repeats import timestamp
from turnsight.errors import BundleError, InputError
from turnsight.scanning.rules.sentences import (
    Sentence,
    Vectors,
    find_sentences,
    read_messages,
    typed_sentences,
)
from turnsight.scanning.rules.written import InstructionFiles, Written
from turnsight.scoring.model import Model, StrPath
from turnsight.scoring.results import READS_AS_CORRECTION

if TYPE_CHECKING:
    from turnsight.scanning.result import DatedTurn, ScanResult

TOP = 10

# The confidence that a sentence needs to be shown: if it was said once, if it was said in another
# conversation too, and if it is a correction that recurs there in other words.
_CONFIDENT_ALONE, _CONFIDENT_IF_REPEATED, _CONFIDENT_IF_CORRECTION = 0.5, 0.45, 0.35
_COUNTS_AS_REPEAT = 0.1
_SAME_MEANING = 0.6
_SAME_MEANING_IF_NO_RULE = 0.7  # a correction that is merely on the same topic is no repeat
_SAME_MEANING_IN_ONE_MESSAGE = 0.4  # the next sentence often restates a rule
_SAME_AS_A_MEMBER = 0.68  # then a new group joins that member's group
_SAME_WORDS = 0.95
_SAVED_PROMPT_CONVERSATIONS = 3
_CLEAR_BYTES = 110
_OPENING_WORDS = re.compile(
    r"(?:(?:ok(?:ay)?|yes|yeah|yep|also|and|but|so|oh|hmm+|btw|again|basically)[ ,]++|(?:no|nope), )++",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Instance:
    """One time that the person said it."""

    source: str | None
    line: int | None
    """The line of the person's message."""
    time: datetime
    id: str
    """The turn, as `turnsight show` takes it."""
    conversation: str
    repository: str | None
    agent: str
    correction: bool
    """True if the sentence reads as a correction."""


@dataclass(frozen=True, slots=True)
class Rule:
    text: str
    """The clearest of the person's own sentences, with keys masked."""
    instances: tuple[Instance, ...]
    """The newest comes first."""
    confidence: float
    """How likely its strongest sentence is worth writing down, from 0 to 1."""
    checked: tuple[str, ...] = ()
    """The instruction files that were searched for it."""
    written: tuple[Written, ...] = ()
    """The line that seems to say the same, in each file that has one."""

    @property
    def count(self) -> int:
        return len(self.instances)

    @property
    def conversations(self) -> int:
        return len({instance.conversation for instance in self.instances})

    @property
    def last(self) -> datetime:
        return self.instances[0].time

    @property
    def repositories(self) -> tuple[str | None, ...]:
        return tuple(dict.fromkeys(instance.repository for instance in self.instances))

    @property
    def missing_in(self) -> tuple[str | None, ...]:
        """The repositories where it was said and no instruction file has it."""
        missing = (said for said in self.instances if not any(line.covers(said) for line in self.written))
        return tuple(dict.fromkeys(said.repository for said in missing))

    def to_json(self) -> dict[str, Any]:
        return {
            "type": "rule",
            "text": self.text,
            "count": self.count,
            "conversations": self.conversations,
            "last": self.last.isoformat(),
            "confidence": self.confidence,
            "repositories": list(self.repositories),
            "instances": [asdict(said) | {"time": said.time.isoformat()} for said in self.instances],
            "checked": list(self.checked),
            "written": [asdict(line) | {"added": line.added.isoformat()} for line in self.written],
        }


@dataclass(frozen=True)
class FoundRules:
    rules: tuple[Rule, ...]
    """Those that were said in the most conversations come first."""
    total: int
    """How many were found, before `top` cut the list."""
    unread_turns: int
    """Turns that were left out because their file could not be read a second time, as a pipe cannot."""
    warnings: tuple[str, ...]
    """Why an instruction file could not be searched."""


@dataclass(frozen=True)
class RulesResult(FoundRules):
    scan: "ScanResult" = field(repr=False)
    """The files and the turns that were searched."""

    def to_json(self) -> list[dict[str, Any]]:
        """The rows of `--format jsonl`."""
        return [rule.to_json() for rule in self.rules]


class _Said(NamedTuple):
    sentence: Sentence
    turn: "DatedTurn"

    @property
    def confidence(self) -> float:
        return self.sentence.confidence

    @property
    def is_correction(self) -> bool:
        return self.sentence.p_correction >= READS_AS_CORRECTION

    @property
    def message(self) -> tuple[str, int, int]:
        return self.turn.score.id, self.turn.score.turn, self.sentence.message


def rules(
    paths: Paths | None = None,
    *,
    model: Model | StrPath | None = None,
    agents: str | Iterable[str] = (),
    projects: str | Iterable[str] = (),
    since: str | date | None = None,
    until: str | date | None = None,
    top: int = TOP,
    cache: bool = True,
    processes: bool = False,
    progress: Progress | None = None,
) -> RulesResult:
    """The standing instructions in the transcripts in `paths`, or else in this machine's.

    The arguments are those of `scan`. `progress` starts again for the second reading of the files.
    Raises `BundleError` for a bundle that cannot find instructions, such as `turnsight-light`.
    """
    from turnsight.scanning import scan  # a scan shows rules, so it imports this module

    model = as_model(model)
    _require_head(model)
    scanned = scan(
        paths,
        model=model,
        agents=agents,
        projects=projects,
        since=since,
        until=until,
        cache=cache,
        processes=processes,
        progress=progress,
    )
    found = find_rules(scanned.turns, model, top=top, cache=cache, progress=progress)
    return RulesResult(**vars(found), scan=scanned)


def can_find_rules(model: Model) -> bool:
    return model.config.language is not None


def find_rules(
    turns: Sequence["DatedTurn"],
    model: Model,
    *,
    top: int = TOP,
    cache: bool = True,
    progress: Progress | None = None,
) -> FoundRules:
    """The first `top` rules in a scan's turns. Only their wordings are read from the transcripts again."""
    _require_head(model)
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    with Cache(f"{model.fingerprint} {model.precision} rules" if cache else None) as store:
        by_turn = find_sentences(turns, model, store, progress)
        said = [_Said(one, turn) for turn, found in zip(turns, by_turn, strict=True) for one in found or ()]
        groups = sorted(_merge(_without_saved_prompts(said)), key=_rank, reverse=True)
        files = InstructionFiles(model, store, turns)
        found = tuple(_rule(text, group, files) for text, group in _with_wordings(groups[:top]))
    return FoundRules(found, len(groups), by_turn.count(None), tuple(files.warnings))


def _require_head(model: Model) -> None:
    if not can_find_rules(model):
        raise BundleError(
            f"{model.name} cannot find rules, because it has no head for standing instructions;"
            " use turnsight-base"
        )


def _without_saved_prompts(said: Sequence[_Said]) -> list[_Said]:
    """A long message is a saved prompt if several others have the very same sentence."""
    copies = defaultdict(list)
    for one in said:
        if one.sentence.in_long_message:
            copies[one.sentence.vector].append(one)
    repeated = (same for same in copies.values() if _conversations(same) >= _SAVED_PROMPT_CONVERSATIONS)
    saved = {one.message for same in repeated for one in same}
    return [one for one in said if one.message not in saved]


def _merge(said: Sequence[_Said]) -> list[list[_Said]]:
    """Each group that is worth showing, with its most confident sentence first.

    That sentence gathers those that are like it. If those did so too, a whole topic would be one rule.
    """
    said = sorted(
        (one for one in said if one.confidence >= _COUNTS_AS_REPEAT or one.is_correction),
        key=lambda one: (-one.confidence, one.message),
    )
    if not said:
        return []
    vectors = Vectors.of([one.sentence.vector for one in said], [one.sentence.is_latin for one in said])
    groups: list[list[_Said]] = []
    group_of = np.full(len(said), -1)
    is_wording = np.array(
        [one.confidence >= _COUNTS_AS_REPEAT and not one.sentence.is_question for one in said]
    )
    for index in np.flatnonzero(is_wording).tolist():
        if group_of[index] >= 0:
            continue
        first, similarity = said[index], vectors.similarity(vectors.take([index]))[:, 0]
        near = np.flatnonzero((group_of < 0) & (similarity >= _SAME_MEANING_IN_ONE_MESSAGE))
        members: list[int] = [
            other
            for other in near.tolist()
            if other != index and _repeats(said[other], first, similarity[other])
        ]
        if _is_worth_showing(first, [(said[other], similarity[other]) for other in members]):
            taken = np.where(is_wording & (group_of >= 0), similarity, 0)
            number = group_of[taken.argmax()] if taken.max() >= _SAME_AS_A_MEMBER else len(groups)
            if number == len(groups):
                groups.append([])
            groups[number] += (said[member] for member in (index, *members))
            group_of[[index, *members]] = number
    return groups


def _repeats(other: _Said, first: _Said, similarity: float) -> bool:
    needed = _SAME_MEANING if other.confidence >= _COUNTS_AS_REPEAT else _SAME_MEANING_IF_NO_RULE
    return similarity >= needed or other.message == first.message


def _is_worth_showing(first: _Said, others: Sequence[tuple[_Said, float]]) -> bool:
    """`others` holds each sentence that is like `first`, with its similarity."""
    repeats = [pair for pair in others if pair[0].turn.conversation != first.turn.conversation]
    recurs = any(other.is_correction and similarity < _SAME_WORDS for other, similarity in repeats)
    if first.is_correction and recurs:
        return first.confidence >= _CONFIDENT_IF_CORRECTION
    return first.confidence >= (_CONFIDENT_IF_REPEATED if repeats else _CONFIDENT_ALONE)


def _conversations(said: Iterable[_Said]) -> int:
    return len({one.turn.conversation for one in said})


def _rank(group: Sequence[_Said]) -> tuple[int, int, float]:
    return _conversations(group), len({one.message for one in group}), group[0].confidence


def _clarity(said: _Said) -> float:
    brevity = min(1, _CLEAR_BYTES / said.sentence.length)
    return 0 if said.sentence.is_question else said.confidence * brevity


def _with_wordings(groups: Sequence[list[_Said]]) -> Iterator[tuple[str, list[_Said]]]:
    """A group is left out if its file has just been changed or removed."""
    clearest = [max(group, key=_clarity) for group in groups]
    messages = dict(read_messages([said.turn.score for said in clearest]))
    for index, ((sentence, _), group) in enumerate(zip(clearest, groups, strict=True)):
        with suppress(LookupError):
            text = typed_sentences(messages[index][sentence.message].text)[sentence.position]
            opening = _OPENING_WORDS.match(text)
            yield (opening and text[opening.end() :]) or text, group


def _rule(text: str, group: Sequence[_Said], files: InstructionFiles) -> Rule:
    by_message = {said.message: _instance(said) for said in reversed(group)}
    instances = tuple(sorted(by_message.values(), key=lambda instance: instance.time, reverse=True))
    wordings = [said.sentence for said in group if said.confidence >= group[0].confidence / 2]
    vectors = Vectors.of([one.vector for one in wordings], [one.is_latin for one in wordings])
    checked, written = files.search(text, vectors, instances)
    return Rule(text, instances, round(group[0].confidence, 4), checked, written)


def _instance(said: _Said) -> Instance:
    # The turn ends later than its message, and by then the agent may have written the rule down.
    score, sent = said.turn.score, timestamp(replace(said.turn.score, time=said.sentence.time))
    return Instance(
        source=score.source,
        line=said.sentence.line,
        time=datetime.fromtimestamp(sent).astimezone() if sent else said.turn.when,
        id=score.id,
        conversation=said.turn.conversation,
        repository=score.repository,
        agent=score.agent,
        correction=said.is_correction,
    )
