"""Real recordings, where they are at hand."""

import pytest

from readers.reading import events_of

# What a person sent in each, counted from the file and not by its reader.
PROMPTS = {
    "aider/afi-core.chat.history.md": 28,
    "aider/aider-own-head.chat.history.md": 29,  # four are a `/test` that the model answered
    "aider/four-turns.chat.history.md": 4,
    "atif/openhands.json": 1,
    "atif/terminus2.json": 1,
    "atif/terminus2.cont-1.json": 0,
    "claude-code-action/sample-turns.json": 0,
    "claude-stream-json/explore_count_files.jsonl": 0,
    "claude-stream-json/general_purpose_compute.jsonl": 0,
    "codex/legacy-0.125-aborted.jsonl": 4,
    "codex/legacy-0.126-nine-turns.jsonl": 9,
    "codex/paginated-0.147.jsonl": 1,
    "codex-exec/failed_command.jsonl": 0,
    "codex-exec/file_change.jsonl": 0,
    "codex-exec/multi_command.jsonl": 0,
    "copilot-cli/autopilot.jsonl": 1,
    "copilot-cli/four-turns.jsonl": 4,
    "copilot-cli/subagent.jsonl": 1,
    "cursor/long-a.jsonl": 13,
    "cursor/long-b.jsonl": 11,  # two are a hook's, which nothing in the file tells from a person's
    "cursor/short.jsonl": 1,
    "gemini/json-four-turns.json": 4,
    "gemini/json-three-turns.json": 3,
    "gemini/jsonl-interrupt.jsonl": 2,
    "gemini/jsonl-rewind.jsonl": 3,
    "messages/openai-request-log.json": 1,
    "messages/openai-text-tools.json": 1,
    "messages/openai-tool-calls.json": 1,
    "opencode/export-aborted.json": 2,
    "opencode/export-three-turns.json": 3,
    "opencode/export-two-turns.json": 2,
    "opencode/opencode.db": 0,  # its one session is a subagent's
    "openhands/v0-basic_gui_mode.json": 1,
    "openhands/v0-basic_interactions.json": 3,
    "openhands/v1-cli447_hi_followup_iterative_case_a": 1,
    "openhands/v1-confirmation_mode": 3,
    "pi/compaction.jsonl": 2,
    "pi/interrupted.jsonl": 2,
    "pi/v1-long-head.jsonl": 11,
    "pi/v3-head.jsonl": 5,
    "specstory/claude-code.md": 13,
    "specstory/codex.md": 4,
    "specstory/gemini.md": 4,
    "swe-agent/function-calling.traj": 1,
    "swe-agent/mini-github-issue.traj.json": 1,
    "swe-agent/text-actions.traj": 1,
}


@pytest.mark.parametrize("name", PROMPTS)
def test_the_count_of_human_turns(shared, name):
    events = events_of(shared / "transcripts/samples" / name, pytest.fail)
    assert sum(event.kind == "user_turn" and not event.missing for event in events) == PROMPTS[name]


@pytest.mark.parametrize("name", ["codex.md", "gemini.md"])
def test_specstory_never_takes_a_commands_output_for_the_command_or_for_speech(shared, name):
    events = events_of(shared / "transcripts/samples/specstory" / name)
    commands = [event.command for event in events if event.kind == "tool_call"]
    speech = [event.text for event in events if event.kind == "assistant"]
    assert commands
    assert speech
    assert not [text for text in commands if text.startswith("Chunk ID")]
    assert not [text for text in speech if text.startswith("Tool use:")]
