"""Finds the turns that made each commit's changes, and judges the commit by them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from turnsight.checking.checkout import Checkout
from turnsight.checking.entire import checkpoints_of
from turnsight.checking.history import Change, Conversation, History, Stop
from turnsight.checking.policy import Finding, Policy, Status, most_urgent_first
from turnsight.checking.turns import Turn
from turnsight.masking import mask
from turnsight.scoring.results import READS_AS_CORRECTION

_TURN_FIELDS = (
    *("id", "source", "turn", "line", "time", "p_correction", "ending", "interrupted", "mid_turn"),
    *("evidence", "reply", "files", "status", "rules", "waiver", "text"),
)


@dataclass(frozen=True, slots=True)
class CommitFinding:
    hash: str
    subject: str
    checkpoints: tuple[str, ...]
    turns: tuple[Finding, ...] = ()
    """The turns that made it, in their order. Each has only the evidence that still held at the commit."""
    lead: Finding | None = None
    """The turn that gives the commit its status. It is None if no checkpoint has a turn for the commit."""
    files: tuple[str, ...] = ()
    """Those of the commit's files that the turns edited. If there are none, the turns are a guess."""
    corrections: int | None = None
    """How many of the person's messages on the way read as corrections. None if the bundle cannot read."""
    targets: tuple[str, ...] = ()
    """The files that an annotation can point to."""

    @property
    def status(self) -> Status | None:
        return self.lead.status if self.lead else None

    def to_json(self) -> dict[str, Any]:
        rows = [turn.to_json() for turn in self.turns]
        return {
            "commit": self.hash,
            "subject": self.subject,
            "checkpoints": list(self.checkpoints),
            "status": self.status,
            "lead": self.lead and self.lead.score.id,
            "files": list(self.files),
            "corrections": self.corrections,
            "turns": [{name: row[name] for name in _TURN_FIELDS if name in row} for row in rows],
        }


class Position(NamedTuple):
    """A place in a conversation: a turn's index, and how many of its edits lie before the place."""

    turn: int
    edits: int


_START = Position(0, 0)


class Span(NamedTuple):
    """The part of one conversation that a commit may have come from."""

    conversation: Conversation
    end: Position
    earlier_lines: int


def judge_commits(history: History, policy: Policy, checkout: Checkout) -> Iterator[CommitFinding]:
    """A finding for each commit in the range, except for a merge that has no checkpoint."""
    committed = _Committed()
    for change in history.earlier:
        committed.add(change)
    for change in history.changes:
        if len(change.commit.parents) < 2 or checkpoints_of(change.commit):
            yield _judge(change, committed, policy, checkout)
        committed.add(change)


class _Committed:
    """How far each conversation had come at its latest commit, and at the latest commit of each file."""

    def __init__(self) -> None:
        self.any_file: dict[Conversation, Position] = {}
        self.by_file: dict[tuple[Conversation, str], Position] = {}

    def add(self, change: Change) -> None:
        for span in _spans(change):
            self.any_file[span.conversation] = span.end
            self.by_file |= {(span.conversation, name): span.end for name in change.files}


def _spans(change: Change) -> list[Span]:
    """One for each conversation. A squashed commit has several checkpoints of the same one."""
    stops: dict[Conversation, list[Stop]] = defaultdict(list)
    for stop in change.stops:
        stops[stop.conversation].append(stop)
    return [
        Span(conversation, max(_end(change, stop) for stop in own), min(stop.earlier_lines for stop in own))
        for conversation, own in stops.items()
    ]


def _end(change: Change, stop: Stop) -> Position:
    """When a turn ends, Entire adds the rest of it to its checkpoints. Those edits came after the commit."""
    work = stop.work
    for second in (change.commit.committed, change.commit.authored):
        if work.includes(second):
            return Position(stop.turn, sum(not edit.time or edit.time < second + 1 for edit in work.edits))
    return Position(stop.turn, len(work.edits))


def _judge(change: Change, committed: _Committed, policy: Policy, checkout: Checkout) -> CommitFinding:
    commit, spans = change.commit, _spans(change)
    makers = [_editing_turns(span, change.files, committed, checkout) for span in spans]
    if not any(makers):  # a subagent, a shell command or the person made the changes
        makers = [_recent_turns(span, committed) for span in spans]
    turns: list[Finding] = []
    corrections = 0
    for span, files_of in zip(spans, makers, strict=True):
        if files_of:
            turns += _judge_turns(span, files_of, policy)
            corrections += sum(reading >= READS_AS_CORRECTION for reading in _readings(span, files_of))
    files = tuple(dict.fromkeys(name for turn in turns for name in turn.files))
    lead = min(turns, key=most_urgent_first, default=None)
    targets = dict.fromkeys((*lead.files, *files)) if lead and files else map(mask, change.files)
    return CommitFinding(
        commit.hash,
        mask(commit.subject),
        tuple(checkpoints_of(commit)),
        tuple(turns),
        lead,
        files,
        corrections if lead and policy.model.config.reply else None,
        tuple(checkout.present(targets)),
    )


def _editing_turns(
    span: Span, files: list[str], committed: _Committed, checkout: Checkout
) -> dict[int, list[str]]:
    """For the index of each turn that edited any of `files` since their last commit, those files."""
    turns = span.conversation.turns
    edits = [
        (at, edit)
        for index, turn in enumerate(turns[: span.end.turn + 1])
        for count, edit in enumerate(turn.work.edits)
        if (at := Position(index, count)) < span.end
    ]
    names = checkout.names_among(set(files), {edit.path for _, edit in edits}, turns[0].score.project)
    new: dict[str, list[int]] = defaultdict(list)
    latest: dict[str, int] = {}
    for at, edit in edits:
        if name := names.get(edit.path):
            latest[name] = at.turn
            since = committed.by_file.get((span.conversation, name), _START)
            if at >= since and _is_after(edit.line, span.earlier_lines):
                new[name].append(at.turn)
    # Without any new edit, this is the rest of work that was committed in part.
    made = new or {name: [index] for name, index in latest.items()}
    files_of: dict[int, list[str]] = defaultdict(list)
    for name, indices in made.items():
        for index in dict.fromkeys(indices):
            files_of[index].append(name)
    return dict(sorted(files_of.items()))


def _recent_turns(span: Span, committed: _Committed) -> dict[int, list[str]]:
    """The turns that used a tool since the conversation's last commit, or else the checkpoint's last turn."""
    before = committed.any_file.get(span.conversation)
    indices = [
        index
        for index, turn in enumerate(span.conversation.turns[: span.end.turn + 1])
        if turn.work.used_tools
        and (before is None or index > before.turn)
        and _is_after(turn.score.line, span.earlier_lines)
    ]
    return {index: [] for index in indices or [span.end.turn]}


def _is_after(line: int | None, earlier_lines: int) -> bool:
    """The events of a JSON document have no line, and Entire counts its messages instead."""
    return line is None or line > earlier_lines


def _judge_turns(span: Span, files_of: dict[int, list[str]], policy: Policy) -> Iterator[Finding]:
    """What a later turn has dealt with does not count.

    A test run replaces the evidence of the turns before it, even in a turn that edited nothing. A forecast
    is settled if the person did correct that turn, and the agent then edited again.
    """
    turns, first, last = span.conversation.turns, min(files_of), max(files_of)
    test_runs = [
        index
        for index in range(first, span.end.turn + 1)
        if turns[index].work.ran_tests and (index in files_of or not turns[index].work.edits)
    ]
    last_run = max(test_runs, default=first)
    has_to_be_shown = last_run in files_of or turns[last_run].score.evidence
    for index in sorted({*files_of, last_run} if has_to_be_shown else files_of):
        score, work = turns[index]
        settled = index not in files_of or (index < last and _was_corrected(turns[index]))
        standing = replace(score, evidence=score.evidence if index >= last_run else ())
        yield policy.judge_for_commit(Turn(standing, work), files_of.get(index, []), settled=settled)


def _was_corrected(turn: Turn) -> bool:
    reply = turn.score.reply
    return bool(reply and (reply.p_correction or 0) >= READS_AS_CORRECTION)


def _readings(span: Span, files_of: dict[int, list[str]]) -> Iterator[float]:
    """A turn that edited only other files is another commit's. The reply to the last turn came too late."""
    for index in range(min(files_of), max(files_of) + 1):
        score, work = span.conversation.turns[index]
        if index in files_of or not work.edits:
            said = [reading.p_correction for reading in score.interjections]
            said += [score.reply.p_correction] if score.reply and index < span.end.turn else []
            yield from (reading for reading in said if reading is not None)
