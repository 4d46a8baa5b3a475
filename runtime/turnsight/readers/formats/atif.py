"""Reads Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from pathlib import Path

from turnsight.readers.base import NewConversation, Reader
from turnsight.readers.calls import Calls
from turnsight.readers.fields import Record, iso_time, said, string_or_none, text_of, text_parts, thought
from turnsight.readers.files import continuation
from turnsight.readers.formats import claude_prompts, claude_tools, codex_prompts, codex_tools, gemini
from turnsight.readers.formats.messages import Questions
from turnsight.readers.mid_turn import Feedback
from turnsight.readers.records import Content
from turnsight.readers.streams import open_transcript
from turnsight.readers.warnings import Unreadable
from turnsight.readers.wrappers import Wrappers, task_in
from turnsight.trace import Event, Harness, UserTurn

# These come from Terminus, Harbor's own agent.
_WRAPPERS = Wrappers(
    prefixes=(
        "Here are the answers the other agent provided.",
        "You are picking up work from a previous AI agent",
    )
)
_AROUND_THE_TASK = (("\nTask Description:\n", "\nCurrent terminal state:"),)


class AtifReader(Reader):
    agent = "atif"

    @staticmethod
    def recognises(record: Record) -> bool:
        return (string_or_none(record.get("schema_version")) or "").startswith("ATIF-")

    def read(self, record: Record) -> Iterator[Event]:
        yield NewConversation()
        self.line = None
        self.session.id = string_or_none(record.get("session_id"))
        if isinstance(record.get("agent"), dict):
            self.session.model = string_or_none(record["agent"].get("model_name"))
        yield from self.each(record["steps"], self._step, "step")
        files = [Path(self.source or "")]
        while reference := string_or_none(record.get("continued_trajectory_ref")):
            file = continuation(files, reference)
            record = self._load(file) if file else {}
            if not (file and self.recognises(record)):
                self.damage.note(
                    "its end", f"it continues in {reference!r:.80}, which is missing, unreadable or not ATIF"
                )
                return
            files.append(file)
            yield from self.each(record["steps"], self._step, f"{file.name}, step")

    def _load(self, file: Path) -> Record:
        try:
            with open_transcript(str(file), self.damage) as stream:
                return next((record for _, record in Content(stream, self.damage).json_records()), {})
        except (OSError, Unreadable):
            return {}

    def _step(self, step: Record) -> Iterator[Event]:
        if step.get("is_copied_context") or (step.get("extra") or {}).get("is_sidechain"):
            return
        source, self.time = step["source"], iso_time(step.get("timestamp"))
        self.session.started_at = self.session.started_at or self.time
        if source == "user":
            yield from _user(text_parts(step["message"]))
        elif source == "agent":
            yield from thought(step.get("reasoning_content")) + said(step.get("message"))
            yield from _tools(step)
        elif source != "system":
            self.damage.note_unknown(source)
        elif "context_management" in (step.get("extra") or {}):
            yield Harness("compaction")


def _user(parts: list[str]) -> Iterator[Event]:
    """A trajectory keeps the wrappers of the agent that it was made from."""
    text = codex_prompts.typed_text(claude_prompts.typed_in_request(parts))
    text = _WRAPPERS.typed(gemini.WRAPPERS.typed(text))
    if text.startswith(claude_prompts.INTERRUPT):
        yield Harness("interrupt")
        text = text.partition("]")[2].strip()
    is_an_image_alone = not "".join(parts).strip()
    if is_an_image_alone or (text and not claude_prompts.WRAPPERS.is_machine_text(text)):
        yield UserTurn(task_in(text, _AROUND_THE_TASK))


def _tools(step: Record) -> Iterator[Event]:
    calls, questions, feedback, made = Calls(), Questions(), Feedback(), step.get("tool_calls") or []
    for call in made:
        name, args, call_id = call["function_name"], call.get("arguments"), call.get("tool_call_id")
        questions.note_call(name, args, call_id)
        yield calls.call(name, args, call_id)
    results = (step.get("observation") or {}).get("results") or []
    for index, result in enumerate(results):
        in_order = made[index].get("tool_call_id") if len(made) == len(results) else None
        call_id, output = result.get("source_call_id") or in_order, text_of(result.get("content"))
        if claude_tools.is_refusal(output):
            feedback.hold(claude_tools.split_refusal(output)[1])
            yield from calls.refused(call_id)
        elif (refusal := codex_tools.refusal_in(output)) == "person":
            yield from calls.refused(call_id)
        else:
            yield from calls.result(call_id, output, refusal and "denied")
        yield from questions.answers(call_id, output)
    yield from feedback.release()
