"""Puts a bundle's graphs together: boundaries go in, and scores come out."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from turnsight.bundle.background import in_background
from turnsight.bundle.folder import (
    ENCODER,
    LEVEL2,
    MESSAGE,
    REPLY,
    TEXT,
    TEXT_TOKENIZER,
    TOKENIZER,
    Bundle,
    forecast_files,
)
from turnsight.bundle.graph import Floats, Graph
from turnsight.bundle.manifest import ForecastSpec
from turnsight.errors import BundleError
from turnsight.repositories import remote_name, repository_of
from turnsight.scoring.encoder import Encoder, ReplyReader, RunningMean
from turnsight.scoring.language import UNCUT, Language
from turnsight.scoring.level2 import (
    RECENT_REPLIES,
    EarlierReplies,
    Level2,
    ReplySums,
    Snapshot,
    turn_features,
)
from turnsight.scoring.results import InterjectionReading, Meaning, Reply, Score, Text
from turnsight.scoring.tokenizer import Tokenizer, Wordwise
from turnsight.trace import Event, Trace, UserTurn
from turnsight.trace.boundaries import Boundary, Turns, turn_id
from turnsight.trace.events import FromPerson
from turnsight.trace.evidence import with_ending

_BOUNDARIES_AT_ONCE = 64  # no more of a transcript is held, however long it is
_BY_THE_AGENT = frozenset({"assistant", "tool_call"})


class Pending(NamedTuple):
    """A boundary that waits to be scored."""

    snapshot: Snapshot
    reply: UserTurn | None = None
    agent_model: str | None = None


class Memory:
    """What one conversation keeps of the events before its window."""

    def __init__(self, mean: RunningMean | None, reader: ReplyReader | None) -> None:
        self._mean = mean
        self._reader = reader
        self.earlier = EarlierReplies()
        # The transformer reads these only when a forecast needs them, so `--last` skips the older ones.
        self._recent: deque[UserTurn] = deque(maxlen=RECENT_REPLIES)

    def snapshot(self, at: Boundary) -> Snapshot:
        """Take this before `add_reply` is given the boundary's reply, which a forecast must not see."""
        context = self.earlier.features() + turn_features(at)
        return Snapshot(at, context, self._mean.value() if self._mean else None, tuple(self._recent))

    def add_old_event(self, event: Event) -> None:
        """Take an event that has left the window."""
        if self._mean:
            self._mean.add(event)

    def add_reply(self, reply: UserTurn) -> None:
        # The empty prompts of a headless run do count, so that its forecasts stay as they were released.
        if self._reader and (reply.has_words or reply.missing):
            self.earlier.add(self._reader.logits(reply.text)[0], len(reply.text))
            self._recent.append(reply)


class Position(NamedTuple):
    """Where a `Cursor` stands in a conversation. It goes into the cache, so it holds no text."""

    turn: int
    events: int
    sums: ReplySums
    agent_model: str | None


class Cursor:
    """Goes through one conversation, from its start or from a saved position, and finds what to score."""

    def __init__(self, memory: Memory, config: ForecastSpec) -> None:
        self._memory = memory
        self._config = config
        self._turns = Turns(config.window)
        self._agent_model: str | None = None
        self._first_turn = 1

    def position(self) -> Position | None:
        """It is None until the agent has acted on the latest request."""
        place = self._turns.place
        return Position(*place, self._memory.earlier.sums, self._agent_model) if place else None

    def recovers(self, start: Position, later: Position) -> bool:
        """Whether the events after `start` are enough to score the turn of `later`, and all after it."""
        replies = later.sums.replies - start.sums.replies
        return (
            not self._config.summary  # that input is a mean over all the events
            and later.turn > start.turn
            and later.events - start.events >= self._config.window
            and (replies >= RECENT_REPLIES or not self._config.context)
        )

    def skip_to(self, start: Position, task: Event, first_turn: int) -> None:
        """Go on from `start`. The turns before `first_turn` only fill the window and the memory again."""
        self._turns.push(task)
        self._turns.skip_to(start.turn, start.events)
        self._memory.earlier.sums, self._agent_model = start.sums, start.agent_model
        self._first_turn = first_turn

    def pending(self, trace: Trace) -> Iterator[Pending]:
        def events() -> Iterator[Event]:
            for event in trace.events:
                if event.kind in _BY_THE_AGENT:  # by the reply, the session may name the next turn's model
                    self._agent_model = trace.session.model
                yield event

        on_leaving = self._memory.add_old_event if self._config.summary else None
        for at, reply in self._turns.follow(events(), on_leaving):
            if at.turn >= self._first_turn:
                yield Pending(self._memory.snapshot(at), reply, self._agent_model)
            if reply:
                self._memory.add_reply(reply)


class Forecaster:
    def __init__(self, bundle: Bundle, config: ForecastSpec, precision: str, threads: int) -> None:
        self.config = config
        names = forecast_files(config, precision)

        def graph(part: str, *, small: bool) -> Graph:
            # A small graph's work comes in pieces that are too small to share among threads.
            return Graph(bundle.file(names[part]), 1 if small else threads, small=small)

        layers: list[Callable[[], Graph]] = [partial(graph, part, small=False) for part in (TEXT, MESSAGE)]
        if config.language and threads > 1:
            layers = [in_background(load) for load in layers]
        light = config.light_encoder
        plain = Tokenizer.from_file(bundle.file(TOKENIZER), config.max_len)
        tokenizer = Wordwise(plain, config.max_len) if light else plain
        self._encoder = Encoder(graph(ENCODER, small=light), tokenizer, config)
        self._reader = self._language = None
        if config.reply:
            reply = graph(REPLY, small=True)
            self._reader = ReplyReader(reply, tokenizer, config.reply.max_chars, len(config.groups))
        level2 = graph(LEVEL2, small=True)
        if config.language:
            # This comes last, because no other thread can run Python while a tokenizer loads.
            tokenize = Tokenizer.from_file(bundle.file(TEXT_TOKENIZER), UNCUT)
            self._language = Language(config.language, tokenize, *(load() for load in layers))
        self.level2 = Level2(level2, self._encoder, config, self._language)

    def new_memory(self) -> Memory:
        mean = RunningMean(self._encoder, self.config.d_vec) if self.config.summary else None
        return Memory(mean, self._reader if self.config.context else None)

    def new_cursor(self) -> Cursor:
        return Cursor(self.new_memory(), self.config)

    def score_trace(
        self, trace: Trace, *, last: bool, text: bool, cursor: Cursor | None = None
    ) -> Iterator[Score]:
        pending = (cursor or self.new_cursor()).pending(trace)
        if last:
            pending = iter(deque(pending, maxlen=1))
        while batch := list(islice(pending, _BOUNDARIES_AT_ONCE)):
            yield from self.score(batch, trace, text=text)

    def score(self, batch: Sequence[Pending], trace: Trace, *, text: bool) -> Iterator[Score]:
        spec, remote = self.config.language, remote_name(trace.session.repository_url)
        repository = repository_of(trace.session.project, remote)
        for item, logits in zip(batch, self.level2([item.snapshot for item in batch]), strict=True):
            at = item.snapshot.boundary
            p_correction, kinds = self.config.heads(logits.heads)
            request_type = _likeliest(spec.request_types, logits.request_type) if spec else None
            ending = _likeliest(spec.endings, logits.ending) if spec else None
            evidence = at.evidence
            if ending and at.answer and at.answer is at.last:
                evidence = with_ending(evidence, at.answer, ending)
            yield Score(
                source=trace.source,
                session_id=trace.session.id,
                agent=trace.session.agent,
                turn=at.turn,
                line=at.last.line,
                time=at.last.time,
                p_correction=p_correction,
                kinds=kinds,
                interrupted=at.interrupted,
                reply=self.read(item.reply) if item.reply else None,
                model=self.config.name,
                prompt_missing=at.request.missing,
                project=trace.session.project,
                events=at.events,
                evidence=evidence,
                id=turn_id(at, trace.session),
                agent_model=item.agent_model,
                text=_text(at, item.reply) if text else None,
                ending=ending,
                request_type=request_type,
                p_standing=self.meaning(at.request.text).p_standing if spec else None,
                interjections=tuple(
                    InterjectionReading(said.line, self.read(said).p_correction) for said in at.interjections
                ),
                repository=repository,
                remote=remote,
                routine=at.routine or request_type == "routine",
            )

    def read(self, reply: FromPerson) -> Reply:
        """The reading of a reply. It depends on the reply's text alone."""
        if not (self._reader and self.config.reply_heads and reply.has_words):
            return Reply(reply.line, command=reply.command)
        logits = self._reader.logits(reply.text)
        if self._language:
            share = self._language.spec.reading_share
            better = self._language.message(reply.text).logits.tolist()
            logits = [light + share * (better[head] - light) for head, light in enumerate(logits)]
        return Reply(reply.line, *self.config.reply_heads(logits), command=reply.command)

    def meaning(self, text: str) -> Meaning:
        if not self._language:
            raise BundleError(f"{self.config.name} has no transformer for messages; use turnsight-base")
        logits, vector = self._language.message(text)
        standing = self._language.spec.standing(float(logits[1 + len(self.config.groups)]))
        return Meaning(round(standing, 7), vector.copy())


def _likeliest(names: Sequence[str], logits: Floats | None) -> str | None:
    return None if logits is None else names[int(logits.argmax())]


def _text(at: Boundary, reply: UserTurn | None) -> Text:
    answer, interjections = at.answer.text if at.answer else None, (said.text for said in at.interjections)
    return Text(at.request.text, answer, reply.text if reply else None, tuple(interjections))
