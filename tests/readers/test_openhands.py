"""What is easy to misread in OpenHands' conversations."""

import pytest

from readers import conversation as c
from readers.reading import (
    added,
    assert_only_a_reply_holds,
    read,
    write,
)
from turnsight.readers import identity_files, read_file, read_traces

SECRET = "never touch that file"


def test_openhands_critics_and_hooks_are_no_person(tmp_path):
    critic = {"content": c.text("The task appears incomplete (iteration 1/3)")}
    records = [
        {"kind": "MessageEvent", "source": "user", "llm_message": critic},
        {"kind": "MessageEvent", "source": "environment", "llm_message": {"content": c.text("a hook")}},
        {"kind": "UserRejectObservation", "rejection_source": "hook", "rejection_reason": "policy"},
        {"kind": "UserRejectObservation", "rejection_reason": "User rejected the action"},
    ]
    assert added(tmp_path, c.openhands(), *records) == ["result denied", "result denied", "denial"]


def test_a_torn_event_file_costs_only_itself(tmp_path):
    folder = c.write_event_folder(tmp_path / "s", c.openhands())
    clean, _ = read(folder)
    (folder / "events/event-7-torn.json").write_text('{"kind": "Mess')
    events, (warning,) = read(folder)
    assert events == clean
    assert "event-7-torn.json" in warning
    assert len(identity_files(folder)) == len(c.openhands()) + 2


@pytest.mark.parametrize("start", ["", '{"kind": "Mess', '{\n  "kind": "MessageEvent",\n  "sou'])
def test_a_half_written_last_event_file_is_only_an_unfinished_line(tmp_path, start):
    folder = c.write_event_folder(tmp_path / "s", c.openhands())
    clean, _ = read(folder)
    (folder / "events/event-999-new.json").write_text(start)
    assert read(folder) == (clean, [])
    warnings = []
    list(read_file(folder, warnings.append))
    assert [warning.code for warning in warnings] == ["unfinished_line"]


def user(text, **fields):
    return {"kind": "MessageEvent", "source": "user", "llm_message": {"content": c.text(text)}, **fields}


def action(id="x"):
    return {
        "kind": "ActionEvent",
        "source": "agent",
        "tool_name": "terminal",
        "tool_call_id": id,
        "action": c.RUN,
    }


OBSERVATION = {"kind": "ObservationEvent", "tool_call_id": "x", "observation": {}}


@pytest.mark.parametrize(
    "text",
    [
        "Your previous response was blocked by the model's content filter. Please continue.",
        "The goal is NOT yet complete (audit iteration 2).",
        "Resuming a goal that was paused or interrupted. Check again.",
        "Function 'run' not found in available tools: ['terminal']",
        "Parameter 'timeout' is expected to be an integer.",
        "Missing required parameters for function 'terminal': {'command'}",
        "<<RESUMED CONVERSATION>>\n[USER]: No\n--- End of prior session ---",
    ],
)
def test_what_openhands_writes_as_the_user_is_no_turn(tmp_path, text):
    assert added(tmp_path, c.openhands(), user(text)) == []


def test_a_person_may_start_like_openhands(tmp_path):
    assert added(tmp_path, c.openhands(), user("Function 'run' is wrong")) == ["user Function 'run' is wrong"]


def test_the_automatic_answer_of_a_headless_run_is_no_turn(tmp_path):
    content = "Please continue on whatever approach you think is suitable.\nNever ask."
    assert (
        added(
            tmp_path, c.openhands_v0(), {"source": "user", "action": "message", "args": {"content": content}}
        )
        == []
    )


def test_another_agents_messages_are_not_the_persons(tmp_path):
    assert added(tmp_path, c.openhands(), user("Count them", sender="planner")) == []
    (trace,) = read_traces(write(tmp_path, [user("Count them", sender="planner"), action()]))
    assert (list(trace.events), trace.session.subagent) == ([], True)


def test_one_reason_for_two_rejected_actions_is_one_reply(tmp_path):
    rejections = [
        {"kind": "UserRejectObservation", "tool_call_id": id, "rejection_reason": SECRET} for id in "xy"
    ]
    records = [action("x"), action("y"), *rejections, action("z")]
    expected = [*["result denied", "denial"] * 2, f"user {SECRET}", "call run pytest"]
    assert added(tmp_path, c.openhands(), *records)[2:] == expected
    assert_only_a_reply_holds(SECRET, write(tmp_path, records))


@pytest.mark.parametrize(
    ("before", "kind"),
    [
        ([OBSERVATION], "interjection"),
        ([], "user"),
        ([OBSERVATION, {"kind": "PauseEvent"}], "user"),
        (
            [
                OBSERVATION,
                {"kind": "ConversationStateUpdateEvent", "key": "execution_status", "value": "stuck"},
            ],
            "user",
        ),
    ],
)
def test_a_message_between_two_steps_is_an_interjection(tmp_path, before, kind):
    assert added(tmp_path, c.openhands(), action(), *before, user("Not b.py"))[-1] == f"{kind} Not b.py"


def test_the_calls_of_an_agent_that_openhands_drives_count_once(tmp_path):
    run = {"kind": "ACPToolCallEvent", "tool_call_id": "x", "title": "pytest", "tool_kind": "execute"}
    edit = run | {
        "tool_call_id": "y",
        "tool_kind": "edit",
        "raw_input": {"path": "a.py"},
        "status": "completed",
    }
    records = [
        run | {"status": "in_progress"},
        run | {"status": "failed", "raw_output": {"exit": 1}},
        edit | {"content": [{"type": "diff", "path": "a.py", "old_text": "old", "new_text": "new"}]},
        {"kind": "SecurityAnalysisEvent"},
    ]
    expected = ["call run pytest", "result error", "call edit a.py", "diff a.py +1 -1"]
    assert added(tmp_path, c.openhands(), *records) == expected
