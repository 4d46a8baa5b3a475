import io
import json
import re

import pytest

import turnsight
from turnsight.hook.run import score_last_turn
from turnsight.hook.stop import MAX_INPUT_BYTES, Stop, read_stop, with_last_message
from turnsight.trace import Assistant, Thinking, UserTurn, tool_call, tool_result

ASK = UserTurn("Fix the build.")
WORK = [tool_call("Bash", {"command": "make"}), tool_result("ok", "ok")]
LONG = " ".join(f"step {number}" for number in range(2000))


def stop_of(**fields):
    return read_stop(io.BytesIO(json.dumps(fields).encode()))


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def claude_code(example):
    records = [json.loads(line) for line in example.read_text().splitlines()]
    words = records[-1]["message"]["content"][0]["text"]
    return records, {"hook_event_name": "Stop", "last_assistant_message": words, "background_tasks": []}


def codex(_):
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Fix the build."}]},
        {"type": "function_call", "name": "shell", "arguments": '{"command": "make"}', "call_id": "1"},
        {"type": "function_call_output", "call_id": "1", "output": "Exit code: 0"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It builds."}]},
    ]
    records = [{"type": "session_meta", "payload": {"id": "s"}}]
    records += [{"type": "response_item", "payload": item} for item in items]
    return records, {"hook_event_name": "Stop", "turn_id": "t", "last_assistant_message": "It builds."}


def gemini(_):
    call = {"id": "c", "name": "run_shell_command", "args": {"command": "make"}, "status": "success"}
    records = [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "1", "type": "user", "content": "Fix the build."},
        {"id": "2", "type": "gemini", "content": "I will run make.", "toolCalls": [call]},
        {"id": "3", "type": "gemini", "content": "It builds."},
    ]
    return records, {"hook_event_name": "AfterAgent", "prompt_response": "I will run make.\nIt builds."}


@pytest.mark.parametrize("agent", [claude_code, codex, gemini])
def test_a_file_that_lags_scores_as_the_whole_one_does(agent, model, example, tmp_path):
    records, fields = agent(example)
    whole, lagging = write(tmp_path / "whole", records), write(tmp_path / "lagging", records[:-1])
    torn = tmp_path / "torn"
    torn.write_text((tmp_path / "whole").read_text()[:-20])
    (expected,) = model.score(whole, last=True)
    assert model.score(lagging, last=True)[0].p_correction != expected.p_correction
    for path in (whole, lagging, str(torn)):
        score, _ = score_last_turn(model, stop_of(transcript_path=path, **fields))
        assert (score.p_correction, score.events) == (expected.p_correction, expected.events)


@pytest.mark.parametrize(
    ("written", "message", "cumulative", "added"),
    [
        ([], "Done.", False, "Done."),
        ([Assistant("Done.")], "", False, None),
        ([Assistant("Done.")], "\nDone.\r\n", False, None),
        ([Assistant("Done."), ASK], "Done.", False, "Done."),
        ([Assistant("Done."), *WORK], "Done.", False, None),
        ([Assistant("Done."), *WORK], "Done.\nIt builds.", False, "Done.\nIt builds."),
        ([Assistant("Done. Now the tests."), *WORK], "Done.", False, "Done."),
        ([Assistant("One."), Thinking("Hm."), Assistant("Two.")], "One.\nTwo.", False, None),
        ([Assistant("One.")], "One.\n\nTwo  and three.", False, "Two  and three."),
        ([Assistant("Done.\n<citation>notes.md</citation>")], "Done.", False, None),
        ([Assistant(LONG)], LONG, False, None),
        ([Assistant(f"{LONG}\n<citation>notes.md</citation>")], LONG, False, None),
        ([Assistant(LONG), *WORK], f"{LONG}\nDone.", True, "Done."),
        ([Assistant("Building."), *WORK, Assistant("Done.")], "Build ing.\nDo ne.", True, None),
    ],
)
def test_only_what_the_file_lacks_is_added(written, message, cumulative, added):
    events = [ASK, *written]
    expected = [*events, Assistant(added)] if added else events
    assert list(with_last_message(events, Stop("chat.jsonl", message, cumulative))) == expected


def test_a_turn_that_was_already_answered_is_not_judged(model, example, tmp_path):
    records, _ = claude_code(example)
    assert score_last_turn(model, Stop(write(tmp_path / "chat.jsonl", records[:-3]))) == (None, 0)


@pytest.mark.parametrize(
    "fields",
    [
        {"hook_event_name": "SubagentStop"},
        {"hook_event_name": "UserPromptSubmit"},
        {"background_tasks": [{"id": "1", "type": "subagent"}]},
        {"transcript_path": None},
        {"transcript_path": ""},
    ],
)
def test_other_moments_are_no_stop(example, fields):
    assert stop_of(**{"transcript_path": str(example)} | fields) is None


@pytest.mark.parametrize(
    "tasks", [[{"type": "shell", "command": "npm run dev"}, {"type": "monitor"}], [1], 1]
)
def test_a_server_left_running_does_not_silence_the_hook(example, tasks):
    assert stop_of(transcript_path=str(example), background_tasks=tasks) == Stop(str(example))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"last_assistant_message": None}, ""),
        ({"prompt_response": "[no response text]"}, ""),
        ({"last_assistant_message": "half \ud83d"}, "half \ufffd"),
        ({"last_assistant_message": "é" * 100_000}, "é" * 100_000),
    ],
    ids=["null", "placeholder", "surrogate", "long"],
)
def test_the_last_message(example, fields, message):
    assert stop_of(transcript_path=str(example), **fields).message == message


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no input"),
        (b"[]", "not a JSON object"),
        (b'{"transcript_path": ', "not a JSON object"),
        (b"[" * 100_000, "not a JSON object"),
        (b"y" * (MAX_INPUT_BYTES + 1), "over the limit"),
        (b'{"transcript_path": 7}', "`transcript_path` in the hook's input must be text"),
        (b'{"transcript_path": "-"}', "no such transcript"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_bad_input_names_its_cause(data, cause):
    with pytest.raises(turnsight.InputError, match=re.escape(cause)):
        read_stop(io.BytesIO(data))
