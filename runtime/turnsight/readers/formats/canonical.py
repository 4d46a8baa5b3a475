"""Reads the canonical trace, as `turnsight convert` writes it."""

from collections.abc import Iterator

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.fields import Record, string_or_none
from turnsight.readers.warnings import Unreadable
from turnsight.trace import Event, event_from_json
from turnsight.trace.canonical import VERSION


class CanonicalReader(Reader):
    agent = "other"
    supplies_prompt = False  # in this format, events before the first user turn are dropped

    @staticmethod
    def recognises(record: Record) -> bool:
        kind = record.get("kind")
        return kind == "user_turn" or (kind == "session" and "version" in record)

    def read(self, record: Record) -> Iterator[Event]:
        kind = record.get("kind")
        if kind == "session":
            if (version := record.get("version", VERSION)) != VERSION:
                raise Unreadable(
                    f"a canonical trace of version {version!r:.20}; this release reads {VERSION}"
                )
            yield NewConversation()
            self.session.agent = string_or_none(record.get("harness")) or self.agent
            self.session.id = string_or_none(record.get("session_id"))
            self.session.project = string_or_none(record.get("repo"))
            self.session.repository_url = string_or_none(record.get("repository_url"))
            self.session.model = string_or_none(record.get("model"))
            self.session.started_at = string_or_none(record.get("started_at"))
        elif kind == "anchors":
            self.session.model = string_or_none(record.get("model")) or self.session.model
        else:
            yield event_from_json(record, self.line)
