"""What a conversation keeps of all that lies behind the window."""

from turnsight.scoring.context import EarlierReplies, turn_features
from turnsight.scoring.encoder import RunningMean
from turnsight.scoring.level2 import Moment
from turnsight.scoring.replies import ReplyReader
from turnsight.scoring.results import Reply
from turnsight.trace import Event, UserTurn
from turnsight.trace.boundaries import Boundary


class Past:
    def __init__(self, mean: RunningMean | None, reader: ReplyReader | None) -> None:
        self._mean = mean
        self._reader = reader
        self._replies = EarlierReplies()

    def moment(self, at: Boundary) -> Moment:
        """All that a forecast may see. Take it before `read` is given the boundary's reply."""
        context = self._replies.features() + turn_features(at)
        return Moment(at, context, self._mean.value() if self._mean else None)

    def leave(self, event: Event) -> None:
        """Take an event that has left the window."""
        if self._mean:
            self._mean.add(event)

    def read(self, reply: UserTurn) -> Reply:
        """The reply's reading, which later forecasts will know."""
        if not self._reader:
            return Reply(reply.line)
        logits = self._reader(reply)
        self._replies.add(logits[0], len(reply.text))
        return Reply(reply.line, *self._reader.heads(logits))
