"""OpenHands before version 1: an array of actions and observations."""

from collections.abc import Iterator

from turnsight.readers.base import Reader
from turnsight.readers.calls import Calls
from turnsight.readers.damage import Damage
from turnsight.readers.fields import Record, is_failure, string
from turnsight.readers.speech import said, thought
from turnsight.trace import Diff, Event, Harness, UserTurn, diff
from turnsight.trace.tools import replacement_hunk, unified_hunks

_SOURCES = ("user", "agent", "environment")
_BY_HAND = ("run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive")  # no prompts
_NOT_CALLS = ("system", "null", "recall", "change_agent_state", "condensation_request")


class OpenHandsV0Reader(Reader):
    agent = "openhands"

    def __init__(self, source: str | None, damage: Damage) -> None:
        super().__init__(source, damage)
        self._calls = Calls()

    @staticmethod
    def recognises(record: Record) -> bool:
        has_shape = {"action", "args"} <= record.keys() or {"observation", "extras"} <= record.keys()
        return has_shape and record.get("source") in _SOURCES

    def read(self, record: Record) -> Iterator[Event]:
        action = record.get("action")
        self.session.started_at = self.session.started_at or self.time
        if "observation" in record:
            yield from self._observation(record)
        elif record.get("source") not in _SOURCES:
            self.damage.note_unknown(record.get("source"))
        elif action == "condensation":
            yield Harness("compaction")
        elif record["source"] == "user" and action == "message":
            yield UserTurn(string(record["args"]["content"]).strip())
        elif record["source"] == "agent" and action not in _NOT_CALLS:
            yield from self._action(record)
        elif action not in (*_NOT_CALLS, *_BY_HAND):
            self.damage.note_unknown(action)

    def _action(self, event: Record) -> Iterator[Event]:
        action, args = event["action"], event["args"]
        if action == "message":
            yield from said(args["content"])
        elif action == "finish":
            yield from said(args.get("final_thought") or args.get("thought") or event.get("message"))
        elif action == "think":
            yield from thought(args.get("thought"))
        else:
            yield from said(args.get("thought"))
            given = {name: value for name, value in args.items() if value and name != "thought"}
            yield self._calls.call(action, given, str(event.get("id")))

    def _observation(self, event: Record) -> list[Event]:
        kind, cause, extras = event["observation"], str(event.get("cause")), event.get("extras") or {}
        if kind == "user_rejected":
            return self._calls.refused(cause)
        if cause not in self._calls.pending or kind in ("null", "agent_state_changed"):
            return []
        exit_code = (extras.get("metadata") or extras).get("exit_code")
        status = "error" if kind == "error" or is_failure(exit_code) else None
        return self._calls.result(cause, string(event.get("content")), status, _applied(extras))


def _applied(extras: Record) -> list[Diff]:
    path = string(extras.get("path"))
    if extras.get("diff"):
        return [diff(path, unified_hunks(string(extras["diff"])))]
    if extras.get("new_content") and not extras.get("old_content"):
        return [diff(path, [replacement_hunk("", string(extras["new_content"]))])]
    return []
