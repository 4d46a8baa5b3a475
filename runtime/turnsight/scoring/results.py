"""What scoring gives back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any, Self

from turnsight.bundle.graph import Floats
from turnsight.readers.warnings import FileWarning
from turnsight.trace.evidence import Fact

ROW_VERSION = 8
"""Raise this whenever the same events would give another row: cached results are keyed on it."""

ENDINGS = {
    "mid_work": "stops in the middle of its work",
    "admits_unfinished": "admits that it is not finished",
    "done_checked": "says it is done and checked",
    "done_unchecked": "says it is done; names no check",
    "routine_report": "reports a routine step",
    "asks": "asks you to decide",
    "explains": "explains or reviews",
}
"""Each way that a turn can end, with words that follow "the agent"."""
REQUEST_TYPES = ("build", "fix", "looks", "discuss", "routine", "go_ahead")
READS_AS_CORRECTION = 0.5
"""A reply counts as a correction from this reading on."""


@dataclass(frozen=True, slots=True)
class Reply:
    """The person's next message. Its probabilities are None if it has no words or the bundle cannot read."""

    line: int | None
    p_correction: float | None = None
    kinds: dict[str, float] | None = None
    command: bool = False
    """True if it is only a slash command."""


@dataclass(frozen=True, slots=True)
class InterjectionReading:
    """The reading of a message that the person typed while the agent worked."""

    line: int | None
    p_correction: float | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Meaning:
    """What the transformer makes of one message from a person, apart from its reading."""

    p_standing: float
    """The probability that it states a standing instruction, such as "always use pnpm here"."""
    vector: Floats
    """It has unit length, and its dot product with that of a paraphrase is high, across languages too."""


@dataclass(frozen=True, slots=True)
class Text:
    """The words around a boundary. Transcripts hold secrets, so a score has them only on request."""

    request: str
    answer: str | None
    reply: str | None
    interjections: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Score:
    """The forecast at one boundary."""

    source: str | None
    session_id: str | None
    agent: str
    turn: int
    line: int | None
    time: str | None
    p_correction: float
    kinds: dict[str, float]
    """For each validated kind, the chance of a correction of that kind. They need not sum to anything."""
    interrupted: bool
    reply: Reply | None
    model: str
    prompt_missing: bool = False
    """True where the transcript holds no prompt for this turn, so that the model saw an empty one."""
    project: str | None = None
    """The folder or repository that the agent worked in, where the transcript says."""
    events: int = 0
    """The length of the turn: how many events followed the request."""
    evidence: tuple[Fact, ...] = ()
    """What happened in the turn that may be worth a look. These are not the model's reasons."""
    id: str = ""
    """Names the turn, and stays the same when its file is moved, resumed or forked."""
    agent_model: str | None = None
    """The language model that took the turn, where the transcript says."""
    text: Text | None = None
    ending: str | None = None
    """The likeliest of `ENDINGS`. Like the next two, it is None if the bundle has no such head."""
    request_type: str | None = None
    """The likeliest of `REQUEST_TYPES`."""
    p_standing: float | None = None
    """The probability that the request states a standing instruction."""
    interjections: tuple[InterjectionReading, ...] = ()
    """One for each message that the person typed during this turn."""
    repository: str | None = None
    """The project, with its worktrees and subfolders folded in: its main checkout, or else its remote."""
    remote: str | None = None
    """The project's Git remote as `host/owner/name`, where the transcript says."""
    routine: bool = False
    """True if the request was a slash command, or a chore such as "commit and push"."""

    @property
    def likeliest_kind(self) -> str | None:
        return max(self.kinds, key=self.kinds.__getitem__, default=None)

    def to_json(self) -> dict[str, Any]:
        """The row of `--format jsonl`."""
        row = _plain(self)
        row["kinds"] = dict(self.kinds)
        row["evidence"] = [_plain(fact) for fact in self.evidence]
        row["reply"] = (reply := self.reply) and _plain(reply) | {"kinds": reply.kinds and dict(reply.kinds)}
        row["interjections"] = [_plain(reading) for reading in self.interjections]
        row["text"] = self.text and _plain(self.text) | {"interjections": list(self.text.interjections)}
        if self.text is None:
            del row["text"]
        return row

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> Self:
        reply, text = row["reply"], row.get("text")
        evidence = tuple(Fact(**fact) for fact in row.get("evidence", ()))
        nested = {
            "reply": reply and Reply(**reply),
            "text": text and Text(**text | {"interjections": tuple(text.get("interjections", ()))}),
            "evidence": evidence,
            "interjections": tuple(InterjectionReading(**item) for item in row.get("interjections", ())),
        }
        return cls(**{**row, **nested})


class FileStatus(StrEnum):
    """What happened to a file. Programs rely on these values."""

    SCORED = "scored"
    FILTERED_OUT = "filtered_out"
    """It cannot hold a turn that the filters select, so it was not scored."""
    NAMED_TWICE = "named_twice"
    """An earlier path leads to the same file."""
    SUBAGENT = "subagent"
    """Its prompts come from another agent, so it has no boundary."""
    NO_TURN = "no_turn"
    """It is empty, or the agent never acted in it."""
    NOT_A_TRANSCRIPT = "not_a_transcript"
    UNREADABLE = "unreadable"
    NOT_REACHED = "not_reached"
    """The run was interrupted before this file."""


@dataclass(frozen=True, slots=True)
class FileResult:
    """The scores of one file, or the reason why it has none."""

    source: str
    scores: tuple[Score, ...] = ()
    warnings: tuple[str, ...] = ()
    """Sentences for people, each of which starts with the path. Programs use `coded_warnings`."""
    error: str | None = None
    """Why the file could not be read."""
    is_transcript: bool = True
    """False if it is in no format that turnsight reads."""
    status: FileStatus = FileStatus.SCORED
    coded_warnings: tuple[FileWarning, ...] = ()

    def renamed(self, source: str) -> Self:
        """The same result under another path."""
        return replace(
            self,
            source=source,
            scores=tuple(replace(score, source=source) for score in self.scores),
            warnings=tuple(source + warning.removeprefix(self.source) for warning in self.warnings),
            error=self.error and source + self.error.removeprefix(self.source),
        )

    def to_json(self) -> dict[str, Any]:
        return _plain(self) | {
            "scores": [score.to_json() for score in self.scores],
            "warnings": list(self.warnings),
            "coded_warnings": [asdict(warning) for warning in self.coded_warnings],
        }


def _plain(result: Any) -> dict[str, Any]:
    """One level of `dataclasses.asdict`, whose deep copy would be most of a cached run's time."""
    return {name: getattr(result, name) for name in result.__dataclass_fields__}
