"""Places the words that a person sends in the middle of a turn, in formats that do not mark them."""

from datetime import datetime, timedelta

from turnsight.trace import Event, Interjection, UserTurn

# An agent takes a waiting message as soon as its tools finish. After a longer pause, it had stopped.
_LONGEST_PAUSE = timedelta(minutes=1)


class Work:
    """Follows whether the agent is between two steps, when a message steers it and does not end its turn."""

    def __init__(self) -> None:
        self._goes_on = False
        self._time: str | None = None

    def goes_on(self, time: str | None) -> None:
        """A tool finished at `time`, and the agent will take another step."""
        self._goes_on, self._time = True, time

    def stops(self) -> None:
        self._goes_on = False

    def message(self, text: str, time: str | None, key: str | None = None) -> Event:
        """The event for a message that the person sent at `time`."""
        if self._goes_on and time_between(self._time, time) <= _LONGEST_PAUSE:
            return Interjection(text)
        self.stops()
        return UserTurn(text, key=key)


def time_between(start: str | None, end: str | None) -> timedelta:
    """The result is zero if it is unknown."""
    try:
        return datetime.fromisoformat(end or "") - datetime.fromisoformat(start or "")
    except (ValueError, TypeError):  # a time is missing, or only one of them has a zone
        return timedelta()


class Feedback:
    """Holds what the person typed with a rejection until the other results of that step have been read.

    Those results would otherwise follow the reply, and count as the agent's work on it.
    """

    def __init__(self) -> None:
        self._replies: dict[str, UserTurn] = {}

    def hold(
        self, text: str, key: str | None = None, line: int | None = None, time: str | None = None
    ) -> None:
        if text := text.strip():  # one rejection may be recorded for each call that was waiting
            self._replies.setdefault(text, UserTurn(text, key=key, line=line, time=time))

    def release(self) -> list[UserTurn]:
        replies, self._replies = self._replies, {}
        return list(replies.values())
