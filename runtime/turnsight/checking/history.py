"""Reads a range of commits with their checkpoints, and scores each of their conversations once.

Every checkpoint repeats its conversation so far. So each copy is read without the model, to see where it
ends, and only a copy that no other one continues is scored.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from turnsight.checking.entire import TRAILER, Copy, Store, as_file, checkpoints_of, usable_id
from turnsight.checking.git import Commit, changed_files, is_cut_off, log
from turnsight.checking.turns import Turn, Work, WorkLog
from turnsight.errors import InputError
from turnsight.readers import read_traces
from turnsight.scoring.results import FileResult, FileStatus

ScoreFile = Callable[[str], FileResult]
"""Scores every turn of the file at this path."""

# A conversation may have begun before the range. These many commits are searched for its earlier work.
_EARLIER_COMMITS = 30


@dataclass(eq=False)
class Conversation:
    turns: list[Turn]
    is_outdated: bool
    """A longer copy of the same session differs from this one, as after a rewind, and has the final turn."""


class Stop(NamedTuple):
    """How far a conversation had come at a checkpoint."""

    conversation: Conversation
    turn: int
    """The index of the checkpoint's last turn."""
    work: Work
    """That turn, as far as the checkpoint has it."""
    earlier_lines: int


class Change(NamedTuple):
    commit: Commit
    files: list[str]
    stops: list[Stop]


@dataclass
class History:
    changes: list[Change] = field(default_factory=list)
    """The commits in the range, the oldest first."""
    earlier: list[Change] = field(default_factory=list)
    """Commits before the range that changed some of the same files."""
    conversations: list[Conversation] = field(default_factory=list)
    results: list[FileResult] = field(default_factory=list)
    """One for each copy that was scored, and one for each thing that could not be read."""


def read_history(commits: str, score_file: ScoreFile) -> History:
    try:
        in_range = _commits_in(commits)
        return _Reader(Store(), score_file).read(in_range)
    except InputError as error:
        return History(results=[_unreadable(f"--entire {commits}", error)])


def _commits_in(commits: str) -> list[Commit]:
    found = log(commits)
    if any(map(is_cut_off, found)):
        raise InputError("this shallow clone cuts the range short; run `git fetch --unshallow`")
    if not any(map(checkpoints_of, found)):
        raise InputError(
            "no commit in it has an Entire-Checkpoint trailer" if found else "it holds no commit"
        )
    return found


def _commits_before(commits: list[Commit]) -> list[Commit]:
    parents = {parent for commit in commits for parent in commit.parents} - {each.hash for each in commits}
    options = (f"--max-count={_EARLIER_COMMITS}", "--fixed-strings", f"--grep={TRAILER}")
    return log(*sorted(parents), options=options) if parents else []


class _Reader:
    def __init__(self, store: Store, score_file: ScoreFile) -> None:
        self._store, self._score_file = store, score_file
        self._history = History()
        self._logs: dict[tuple[str, ...], WorkLog] = {}
        self._places: dict[Hashable, tuple[Conversation, int]] = {}
        """For the mark of each scored turn, its conversation and its index there."""
        self._sessions: set[Hashable] = set()
        self._by_entire_id: dict[str | None, Conversation] = {}

    def read(self, commits: list[Commit]) -> History:
        history = self._history
        copies: dict[str, list[Copy]] = {}
        for checkpoint in dict.fromkeys(name for commit in commits for name in checkpoints_of(commit)):
            try:
                copies[checkpoint] = self._store.copies(checkpoint)
            except InputError as error:
                history.results.append(_unreadable(f"checkpoint {checkpoint}", error))
        seen = set()
        for copy in sorted((copy for found in copies.values() for copy in found), key=_longest, reverse=True):
            if (content := (copy.blobs, copy.session)) not in seen:
                seen.add(content)
                self._score_if_new(copy)
        for commit in commits:
            own = [copy for name in checkpoints_of(commit) for copy in copies.get(name, ())]
            history.changes.append(
                Change(commit, changed_files(commit) if own else [], self._stops(commit, own))
            )
        self._add_earlier(commits, {copy.session for found in copies.values() for copy in found})
        return history

    def _add_earlier(self, commits: list[Commit], sessions: set[str | None]) -> None:
        files = {name for change in self._history.changes for name in change.files}
        for commit in _commits_before(commits):
            with suppress(InputError):  # these checkpoints are not being checked, so they may be missing
                if not files.isdisjoint(changed := changed_files(commit)):
                    copies = [copy for name in checkpoints_of(commit) for copy in self._store.copies(name)]
                    stops = self._stops(commit, [copy for copy in copies if copy.session in sessions])
                    self._history.earlier.append(Change(commit, changed, stops))

    def _score_if_new(self, copy: Copy) -> None:
        """Takes the longest copy first, so a copy is new unless we have already seen its last turn."""
        work = self._log(copy)
        sessions = list(_sessions(copy, work))
        ends = (
            _mark(session, works[-1]) for session, works in zip(sessions, work.conversations, strict=True)
        )
        if sessions and all(mark in self._places for mark in ends):
            return
        if not sessions and copy.session in self._by_entire_id:  # it is empty or a subagent's
            return
        try:
            with as_file(copy) as path:
                result = self._score_file(path).renamed(copy.name)
        except InputError as error:
            result = _unreadable(copy.name, error)
        self._history.results.append(result)
        if result.error:
            return
        known = set(self._sessions)
        for session, turns in zip(sessions, work.with_scores(result.scores), strict=True):
            conversation = Conversation(turns, is_outdated=session in known)
            self._history.conversations.append(conversation)
            self._sessions.add(session)
            if copy.session:
                self._by_entire_id.setdefault(copy.session, conversation)
            for index, turn in enumerate(turns):
                self._places.setdefault(_mark(session, turn.work), (conversation, index))

    def _stops(self, commit: Commit, copies: list[Copy]) -> list[Stop]:
        stops = []
        for copy in copies:
            work = self._log(copy)
            for session, works in zip(_sessions(copy, work), work.conversations, strict=True):
                if place := self._places.get(_mark(session, works[-1])):
                    stops.append(Stop(*place, works[-1], copy.earlier_lines))
            # A subagent's copy has no turn. It committed during one of its parent's.
            if not work.conversations and (parent := self._by_entire_id.get(copy.session)):
                for index, turn in enumerate(parent.turns):
                    if turn.work.includes(commit.authored):
                        stops.append(Stop(parent, index, turn.work, earlier_lines=0))
        return stops

    def _log(self, copy: Copy) -> WorkLog:
        """A copy that cannot be read has no turns here. The attempt to score it reports the cause."""
        if copy.blobs not in self._logs:
            work = WorkLog()
            try:
                with as_file(copy) as path:
                    for trace in read_traces(path):
                        for _ in work.watch(trace).events:
                            pass
            except InputError:
                work = WorkLog()
            self._logs[copy.blobs] = work
        return self._logs[copy.blobs]


def _longest(copy: Copy) -> tuple[int, str]:
    return copy.size, copy.name


def _sessions(copy: Copy, work: WorkLog) -> Iterator[Hashable]:
    """Names each conversation in a copy. Entire's id is not enough: a subagent's copy has its parent's."""
    for session in work.sessions:
        ids = copy.session, usable_id(session.id)
        yield ids if any(ids) else copy.blobs


def _mark(session: Hashable, work: Work) -> Hashable:
    """Names a turn in every copy that holds it, even if the agent resumed it under another session id."""
    return work.request_key or session, work.number, work.request_hash


def _unreadable(source: str, error: InputError) -> FileResult:
    return FileResult(source, error=str(error), status=FileStatus.UNREADABLE)
