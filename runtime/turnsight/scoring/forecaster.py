"""The bundle's graphs put together: boundaries in, scores out."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from turnsight.bundle.folder import ENCODER, ENCODER_INT8, LEVEL2, REPLY, TOKENIZER, Bundle
from turnsight.bundle.graph import Graph
from turnsight.bundle.manifest import ForecastSpec
from turnsight.scoring.encoder import Encoder, RunningMean
from turnsight.scoring.level2 import Level2, Moment
from turnsight.scoring.past import Past
from turnsight.scoring.replies import ReplyReader
from turnsight.scoring.results import Reply, Score, Text
from turnsight.scoring.tokenizer import Tokenize, Tokenizer, Wordwise
from turnsight.trace import Event, Trace, UserTurn
from turnsight.trace.boundaries import Boundary, boundaries, turn_id

_BOUNDARIES_AT_ONCE = 64  # all that is held of a transcript, however long it is
_BY_THE_AGENT = frozenset({"assistant", "tool_call"})


class Pending(NamedTuple):
    """A boundary that is yet to be scored."""

    moment: Moment
    reply: UserTurn | None = None
    reading: Reply | None = None
    agent_model: str | None = None


class Forecaster:
    def __init__(self, bundle: Bundle, config: ForecastSpec, precision: str, threads: int) -> None:
        self.config = config
        # A light encoder's work comes in pieces too small to share among threads.
        threads = 1 if config.light_encoder else threads
        encoder = ENCODER_INT8 if precision == "int8" else ENCODER
        self.files = [TOKENIZER, encoder, LEVEL2]
        tokenizer: Tokenize = Tokenizer.from_file(bundle.file(TOKENIZER), config.max_len)
        if config.light_encoder:
            tokenizer = Wordwise(tokenizer, config.max_len)
        self._encoder = Encoder(
            Graph(bundle.file(encoder), threads, small=config.light_encoder), tokenizer, config
        )
        self._level2 = Level2(Graph(bundle.file(LEVEL2), 1, small=True), self._encoder, config)
        self._reader = None
        if config.reply and config.reply_heads:
            self.files.append(REPLY)
            self._reader = ReplyReader(
                Graph(bundle.file(REPLY), 1, small=True),
                tokenizer,
                config.reply.max_chars,
                config.reply_heads,
            )

    def past(self) -> Past:
        """For a new conversation."""
        mean = RunningMean(self._encoder, self.config.d_vec) if self.config.summary else None
        return Past(mean, self._reader)

    def score_trace(self, trace: Trace, *, last: bool, text: bool) -> Iterator[Score]:
        pending = self._pending(trace)
        if last:
            pending = iter(deque(pending, maxlen=1))
        while batch := list(islice(pending, _BOUNDARIES_AT_ONCE)):
            yield from self.score(batch, trace, text=text)

    def score(self, batch: Sequence[Pending], trace: Trace, *, text: bool) -> Iterator[Score]:
        logits = self._level2([item.moment for item in batch]).tolist()
        for item, row in zip(batch, logits, strict=True):
            at = item.moment.boundary
            p_correction, kinds = self.config.heads(row)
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
                reply=item.reading,
                model=self.config.name,
                prompt_missing=at.request.missing,
                project=trace.session.project,
                events=at.events,
                evidence=at.evidence,
                id=turn_id(at, trace.session),
                agent_model=item.agent_model,
                text=_text(at, item.reply) if text else None,
            )

    def _pending(self, trace: Trace) -> Iterator[Pending]:
        past, agent_model = self.past(), None

        def events() -> Iterator[Event]:
            nonlocal agent_model
            for event in trace.events:
                if event.kind in _BY_THE_AGENT:  # by the reply, the session may name the next turn's model
                    agent_model = trace.session.model
                yield event

        for at, reply in boundaries(events(), self.config.window, past.leave):
            moment = past.moment(at)
            yield Pending(moment, reply, past.read(reply) if reply else None, agent_model)


def _text(at: Boundary, reply: UserTurn | None) -> Text:
    return Text(at.request.text, at.answer.text if at.answer else None, reply.text if reply else None)
