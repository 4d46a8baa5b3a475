"""What is particular to Qwen Code, Factory Droid and Goose."""

import sqlite3
from contextlib import closing

import pytest

from readers import conversation as c
from readers.reading import brief, events_of, read, story, write
from turnsight.readers import read_traces

DENIED = ["result denied", "denial"]


def qwen(type, *parts, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"uuid": "u", "sessionId": "s", "type": type, "message": {"parts": parts}, **fields}


def qwen_command(typed, **fields):
    payload = {"phase": "invocation", "rawCommand": typed, **fields}
    return qwen("system", subtype="slash_command", systemPayload=payload)


def qwen_step(name, args, response, **outcome):
    return [
        qwen("user", "Go."),
        qwen("assistant", {"functionCall": {"id": "1", "name": name, "args": args}}),
        qwen("tool_result", {"functionResponse": {"id": "1", "name": name, "response": response}}, **outcome),
    ]


def test_qwen_keeps_only_what_a_person_typed(tmp_path):
    context = "<qwen:user-prompt-submit-context>\nA hook.\n</qwen:user-prompt-submit-context>"
    records = [
        qwen("user", "Read @a.py", "\n--- Content from referenced files ---", "x = 1", context),
        qwen("assistant", {"text": "Hm.", "thought": True}),
        qwen(
            "user", "\n[User message received during tool execution]: Hurry.", subtype="mid_turn_user_message"
        ),
        *(qwen("user", "A job ended.", subtype=subtype) for subtype in ("notification", "cron")),
        qwen("system", subtype="chat_compression"),
        qwen("assistant", "Read."),
        qwen("user", {"inlineData": {}}),
    ]
    events = [
        "user Read @a.py",
        "thinking Hm.",
        "interjection Hurry.",
        "compaction",
        "assistant Read.",
        "user",
    ]
    assert story(tmp_path, records) == events


def test_qwens_slash_commands_count_if_the_model_answers(tmp_path):
    records = [
        *(qwen_command("/model"), qwen("user", "Go."), qwen("assistant", "Gone.")),
        *(qwen_command("/init", sentToModel=True), qwen("user", "You are Qwen."), qwen("assistant", "Made.")),
        *(qwen_command("/goal pass the tests"), qwen("user", "Go on.", subtype="goal_runtime")),
        qwen("assistant", "They pass."),
    ]
    assert story(tmp_path, records)[::2] == ["user Go.", "user /init", "user /goal pass the tests"]


@pytest.mark.parametrize(
    ("error", "outcome", "events"),
    [
        ("[Operation Cancelled] Reason: User did not allow tool call", {"status": "cancelled"}, DENIED),
        ("[Operation Cancelled] Reason: Not on Fridays", {"status": "cancelled"}, ["result denied"]),
        ("[Operation Cancelled] Reason: Tool call cancelled by user.", {}, ["result interrupted"]),
        ("That permission was declined.", {"errorType": "execution_denied"}, ["result denied"]),
        ("No such file.", {"status": "error"}, ["result error"]),
    ],
)
def test_qwens_edit_that_was_not_applied(tmp_path, error, outcome, events):
    assert story(tmp_path, qwen_step("edit", c.EDIT, {"error": error}, toolCallResult=outcome))[2:] == events


def test_qwens_typed_answers(tmp_path):
    args = {"questions": [{"options": [{"label": "Red"}, {"label": "Blue"}]}]}
    output = "User has provided the following answers:\n\n**Colour**: Red, Blue\n**Size**: As it was"
    records = qwen_step("ask_user_question", args, {"output": output})
    assert story(tmp_path, records)[2:] == ["result ok", "interjection As it was"]
    assert "As it was" not in repr(events_of(tmp_path / "chat.jsonl")[:-1])


def test_qwens_subagent_has_no_events(tmp_path):
    assert story(tmp_path, [record | {"isSidechain": True} for record in c.qwen()]) == []


def droid(role, *blocks, **fields):
    content = [c.text(block)[0] if isinstance(block, str) else block for block in blocks]
    return {"type": "message", "id": "m", "message": {"role": role, "content": content, **fields}}


def droid_step(name, args, output, *later, is_error=False):
    return [
        c.droid()[0],
        droid("user", "Go."),
        droid("assistant", {"type": "tool_use", "id": "1", "name": name, "input": args}),
        droid("user", {"type": "tool_result", "tool_use_id": "1", "content": output, "is_error": is_error}),
        *later,
    ]


def test_droid_keeps_only_what_a_person_typed(tmp_path):
    records = [
        *c.droid(),
        droid("user", "A subagent finished.", visibility="llm_only"),
        droid("user", "Switched the model.", visibility="user_only"),
        droid("user", '{"type":"bash_result","command":"ls"}'),
        droid("user", "<system-reminder>Update the plan.</system-reminder>"),
        {"type": "todo_state"},
        {"type": "compaction_state"},
        droid(
            "user", "<system-notification>\nReview it all.\n</system-notification>", interactionMode="auto"
        ),
        droid("user", {"type": "image"}),
    ]
    assert story(tmp_path, records)[-4:] == [f"assistant {c.SECOND_ANSWER}", "compaction", "user", "user"]


@pytest.mark.parametrize(
    ("output", "between", "events"),
    [
        ("[Process exited with code 0]", [], ["result ok", "interjection No."]),
        ("[Process exited with code 2]", [{"type": "agent_turn_outcome"}], ["result error", "user No."]),
        ("", [droid("user", "Request interrupted by user")], ["result ok", "interrupt", "user No."]),
        ("Error: Tool execution cancelled by user", [], [*DENIED, "user No."]),
        ("Plan not approved - remaining in Spec Mode.", [], [*DENIED, "user No."]),
    ],
)
def test_droids_message_after_a_call_is_a_reply_only_if_it_had_stopped(tmp_path, output, between, events):
    records = droid_step("Execute", c.RUN, output, *between, droid("user", "No."))
    assert story(tmp_path, records)[2:] == events


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("AskUser", "1. [question] Colour?\n[answer] Red\n\n2. [question] Size?\n[answer] As it was"),
        ("ExitSpecMode", '{"message": "It was approved.\\n\\nUser comment: As it was"}'),
    ],
)
def test_droids_typed_answers(tmp_path, name, output):
    records = droid_step(name, {"questionnaire": "1. [question] Colour?\n[option] Red"}, output)
    assert story(tmp_path, records)[2:] == ["result ok", "interjection As it was"]
    assert "As it was" not in repr(events_of(tmp_path / "chat.jsonl")[:-1])


def test_droids_subagent_has_no_events(tmp_path):
    header, *messages = c.droid()
    assert story(tmp_path, [header | {"callingSessionId": "p"}, *messages]) == []


def goose(role, *blocks, **metadata):
    content = [c.text(block)[0] if isinstance(block, str) else block for block in blocks]
    return {"role": role, "created": 1772359200, "content": content, "metadata": metadata}


def goose_step(name, args, result):
    call = {"status": "success", "value": {"name": name, "arguments": args}}
    return [
        goose("user", "Go."),
        goose("assistant", {"type": "toolRequest", "id": "1", "toolCall": call}),
        goose("user", {"type": "toolResponse", "id": "1", "toolResult": result}),
    ]


COMPACTION = [
    goose("user", "We did things.", userVisible=False),
    goose("assistant", "The previous message contains a summary.", userVisible=False),
]


def test_goose_does_not_count_the_request_that_a_compaction_repeats(tmp_path):
    old = [goose("user", "Go.", agentVisible=False), goose("assistant", "Going.", agentVisible=False)]
    copy = [*COMPACTION, goose("user", "Go.")]
    assert story(tmp_path, old + copy) == ["user Go.", "assistant Going.", "compaction"]
    typed_again = goose("user", "Go.", agentVisible=False, userVisible=False)
    assert story(tmp_path, [*old, typed_again, *copy])[2:] == ["compaction", "user Go."]


def test_gooses_slash_commands_count_if_they_start_the_agent(tmp_path):
    records = [
        *(goose("user", "/prompts", agentVisible=False), goose("assistant", "None.", agentVisible=False)),
        *(goose("user", "/goal pass", agentVisible=False), goose("assistant", "Set.", agentVisible=False)),
        *(goose("user", "Work on the goal.", userVisible=False), goose("assistant", "Working.")),
        *(
            goose("user", "Hurry.", steer=True),
            goose("assistant", "Passed."),
            goose("user", {"type": "image"}),
        ),
    ]
    events = ["user /goal pass", "assistant Working.", "interjection Hurry.", "assistant Passed.", "user"]
    assert story(tmp_path, records) == events


@pytest.mark.parametrize(
    ("result", "events"),
    [
        ({"status": "success", "value": {"content": c.text("Edited.")}}, ["diff a.py +1 -1"]),
        ({"status": "success", "value": c.text("The user has declined to run this tool. DO NOT")}, DENIED),
        (
            {"status": "error", "error": "Interrupted by the user to make a correction"},
            ["result interrupted"],
        ),
        ({"status": "error", "error": "No match."}, ["result error"]),
    ],
)
def test_gooses_results(tmp_path, result, events):
    assert (
        story(tmp_path, goose_step("edit", {"path": "a.py", "before": "a", "after": "b"}, result))[2:]
        == events
    )


def test_goose_reads_an_output_once_and_an_interrupt_as_no_answer(tmp_path):
    output = [c.text("2 passed")[0] | {"annotations": {"audience": [who]}} for who in ("assistant", "user")]
    stopped = goose("assistant", "The tool calling loop was interrupted. How would you like to proceed?")
    records = [*goose_step("developer__shell", c.RUN, {"status": "success", "value": output}), stopped]
    *_, result, interrupt = events_of(write(tmp_path, records))
    assert (result.text, interrupt.event) == ("2 passed", "interrupt")


def test_gooses_store_has_a_trace_for_each_session_of_a_person(tmp_path):
    kinds = {"1": "user", "2": "sub_agent", "3": "acp"}
    exports = (c.goose_export() | {"id": id, "session_type": kind} for id, kind in kinds.items())
    sessions = [trace.session for trace in read_traces(c.write_goose_store(tmp_path / "s.db", *exports))]
    assert [(session.id, session.project, session.model, session.started_at) for session in sessions] == [
        (id, "/repo", "m", "2026-03-01T10:00:00Z") for id in "13"
    ]


def test_a_damaged_row_of_gooses_store_costs_only_itself(tmp_path):
    path = c.write_goose_store(tmp_path / "s.db", c.goose_export())
    whole, _ = read(path)
    with closing(sqlite3.connect(path)) as store, store:
        store.execute("UPDATE messages SET content_json = '[{' WHERE id = 6")
    events, (warning,) = read(path)
    assert events == whole[:-1]
    assert "message 6 (not JSON)" in warning


@pytest.mark.parametrize(
    ("session_in_id", "ages", "first"),
    [
        pytest.param("20260301_1", (900, 5), "user Go on.", id="imported from another agent"),
        pytest.param("20260228_4", (900, 5), "user Start.", id="forked"),
        pytest.param("20260301_1", (2, 1), "user Start.", id="sent as the session opened"),
    ],
)
def test_what_goose_imported_counts_only_in_the_original(tmp_path, session_in_id, ages, first):
    older = [goose("user", "Start."), goose("assistant", "Started.")]
    for message, age in zip(older, ages, strict=True):
        message |= {"id": f"msg_{session_in_id}_{age}", "created": message["created"] - age}
    own = [goose("user", "Go on.") | {"id": "msg_20260301_1_a"}, goose("assistant", "Done.")]
    export = c.goose_export() | {"conversation": older + own}
    for path in (write(tmp_path, [export]), c.write_goose_store(tmp_path / "s.db", export)):
        events = [brief(event) for event in events_of(path)]
        assert (events[0], events[-2:]) == (first, ["user Go on.", "assistant Done."])


def test_qwens_editor_context_is_not_the_persons(tmp_path):
    context = "Here is the user's editor context. This is for your information only.\nActive file: a.py"
    assert story(tmp_path, [qwen("user", context), qwen("user", context, "Go.")]) == ["user Go."]
