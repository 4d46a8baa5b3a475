"""Cline, Roo Code and Kilo Code: a task's two files, and the sessions of Cline's SDK."""

import json

import pytest

from readers import conversation as c
from readers.reading import events_of, read, story, write
from turnsight.readers import read_traces

RUN = "<execute_command>\n<command>rm -r build</command>\n</execute_command>"
RAN = "[execute_command for 'rm -r build'] Result:"
DONE = "<attempt_completion>\n<result>Done.</result>\n</attempt_completion>"
QUESTION = (
    '<ask_followup_question><question>Which?</question><options>["Red"]</options></ask_followup_question>'
)
REMARK = "The user provided the following feedback:\n<feedback>\nKeep the cache.\n</feedback>"
DENIED = ["call run rm -r build", "result denied", "denial"]


def after_task(folder, *contents):
    first, *rest = story(folder, c.cline_messages("<task>\nTidy up.\n</task>", *contents))
    assert first == "user Tidy up."
    return rest


def session_of(path):
    (trace,) = read_traces(path)
    list(trace.events)
    return trace.session


def call(name, **args):
    return {"type": "tool_use", "id": "1", "name": name, "input": args}


def result(content, **fields):
    return {"type": "tool_result", "tool_use_id": "1", "content": content, **fields}


@pytest.mark.parametrize(
    "answer",
    [
        [REMARK, RAN, "The user denied this operation."],
        [RAN, REMARK.replace("provided", "denied this operation and provided")],
        [RAN, '{"status":"denied","feedback":"Keep the cache."}'],
    ],
)
def test_words_with_a_denial_are_the_reply_and_nothing_before_it_holds_them(tmp_path, answer):
    assert after_task(tmp_path, RUN, answer) == [*DENIED, "user Keep the cache."]
    assert "cache" not in repr(events_of(tmp_path / "chat.jsonl")[:-1])


def test_a_denial_without_words_is_no_reply(tmp_path):
    assert after_task(tmp_path, RUN, [RAN, "The user denied this operation."]) == DENIED


@pytest.mark.parametrize(
    "answer",
    [
        [REMARK, RAN, "Command executed."],
        [RAN, REMARK, RAN, "Command executed."],
        [RAN, '{"status":"approved","feedback":"Keep the cache."}\n\nCommand executed.'],
        [RAN, f"Command is still running in the user's terminal.\n\n{REMARK}"],
    ],
)
def test_words_with_an_approval_are_an_interjection(tmp_path, answer):
    assert after_task(tmp_path, RUN, answer)[1:] == ["result ok", "interjection Keep the cache."]
    assert "cache" not in repr(events_of(tmp_path / "chat.jsonl")[:-1])


@pytest.mark.parametrize(("answer", "events"), [("Red", []), ("Neither", ["interjection Neither"])])
def test_only_a_typed_answer_is_the_persons(tmp_path, answer, events):
    told = ["[ask_followup_question for 'Which?'] Result:", f"<answer>\n{answer}\n</answer>"]
    assert after_task(tmp_path, QUESTION, told)[1:] == ["result ok", *events]


@pytest.mark.parametrize("content", ["<task>\nA sample.\n</task>", f"1 | notes\n{REMARK}"])
def test_a_tag_in_a_file_is_not_the_persons(tmp_path, content):
    reading = "<read_file><path>a.md</path></read_file>"
    events = after_task(tmp_path, reading, ["[read_file for 'a.md'] Result:", content])
    assert events == ["call read a.md", "result ok"]


@pytest.mark.parametrize(
    ("told", "events"),
    [
        ("[ERROR] You did not use a tool in your previous response!", []),
        (["[TASK RESUMPTION] This task was interrupted.", "\n# task_progress RECOMMENDED"], []),
        (
            "[TASK RESUMPTION] Later.\n\nNew instructions for task continuation:\n"
            "<user_message>\nNo.\n</user_message>",
            ["user No."],
        ),
        ("<feedback>\nSee 'a.py' (see below for file content)\n</feedback>\n\nx = 1", ["user See 'a.py'"]),
        (
            '<explicit_instructions type="smol">Sum up.</explicit_instructions>\n<feedback></feedback>',
            ["user /smol"],
        ),
        (["<feedback>\n\n</feedback>", {"type": "image", "source": {}}], ["user"]),
    ],
)
def test_text_in_the_users_role(tmp_path, told, events):
    assert after_task(tmp_path, DONE, told) == ["assistant Done.", *events]


def test_a_plan_is_an_answer_and_leaving_plan_mode_is_a_reply_without_words(tmp_path):
    plan = "<thinking>Hm.</thinking><plan_mode_respond><response>A plan.</response></plan_mode_respond>"
    told = ["[plan_mode_respond] Result:", "[The user has switched to ACT MODE, so you may now proceed.]"]
    assert after_task(tmp_path, plan, told) == ["thinking Hm.", "assistant A plan.", "user"]


def test_an_interrupt(tmp_path):
    assert after_task(tmp_path, "I will\n\n[Response interrupted by user]") == [
        "assistant I will",
        "interrupt",
    ]


@pytest.mark.parametrize(
    ("output", "event"),
    [
        ("The content was successfully saved to a.md.", "diff a.md +2 -0"),
        ("The tool execution failed with the following error:", "result error"),
        ("Access to a.md is blocked by the .clineignore file settings.", "result denied"),
    ],
)
def test_a_file_that_holds_its_own_closing_tag(tmp_path, output, event):
    tool = "<write_to_file><path>a.md</path><content>\nx</content>\ny\n</content></write_to_file>"
    assert after_task(tmp_path, tool, ["[write_to_file for 'a.md'] Result:", output])[1] == event


def test_half_a_call_is_not_an_answer(tmp_path):
    cut_off = "Nearly.\n<attempt_completion>\n<result>I ha\n\n[Response interrupted by user]"
    assert after_task(tmp_path, cut_off) == ["assistant Nearly.", "interrupt"]


def test_an_edit_that_succeeds_at_its_second_attempt(tmp_path):
    header = "[write_to_file for 'a.py'] Result:\n"
    results = [f"{header}The tool execution failed with the following error:", f"{header}Saved."]
    events = after_task(tmp_path, call("write_to_file", path="a.py", content="new"), results)
    assert events == ["call write a.py", "result error", "diff a.py +1 -0"]


def test_roo_codes_edit_of_two_files(tmp_path):
    diff = "<diff><content><![CDATA[\n<<<<<<< SEARCH\na\n=======\nb\nc\n>>>>>>> REPLACE\n]]></content></diff>"
    files = "".join(f"<file><path>{name}</path>{diff}</file>" for name in "xy")
    events = after_task(
        tmp_path, f"<apply_diff><args>{files}</args></apply_diff>", "[apply_diff] Result:\nok"
    )
    assert events == ["call edit x", "diff x +2 -1", "diff y +2 -1"]


@pytest.mark.parametrize(
    ("extension", "agent"),
    [
        ("saoudrizwan.claude-dev", "cline"),
        ("RooVeterinaryInc.roo-cline", "roo_code"),
        ("kilocode.kilo-code", "kilo_code"),
    ],
)
@pytest.mark.parametrize(
    ("name", "records"), [("api_conversation_history", c.cline_task), ("ui_messages", c.cline_chat)]
)
def test_the_folder_names_the_agent_and_the_task(tmp_path, extension, agent, name, records):
    session = session_of(write(tmp_path, records(), f"{extension}/tasks/1772359200000/{name}.json"))
    assert (session.agent, session.id, session.project) == (agent, "1772359200000", "/repo")
    assert session.started_at == c.TIME


def test_a_subtask_has_no_events(tmp_path):
    write(tmp_path, [{"parentTaskId": "p"}], "history_item.json")
    path = write(tmp_path, c.roo_task(), "api_conversation_history.json")
    assert session_of(path).subagent
    assert events_of(path) == []


def test_kilo_codes_store_leaves_out_the_tasks_that_it_imported(tmp_path):
    imported = c.opencode()
    imported["info"]["id"] = "msg_migrated_"  # the test's store puts this before each message's id
    (trace,) = read_traces(c.write_store(tmp_path / "kilo.db", imported, c.opencode()))
    assert (trace.session.agent, trace.session.id) == ("kilo_code", "ses_1")


def chat(*messages):
    return [{"ts": c.MILLISECONDS, "type": "say", "say": kind, "text": text} for kind, text in messages]


@pytest.mark.parametrize(
    ("request_text", "events"),
    [
        (f"{RAN}\n\nThe user denied this operation.", [*DENIED[1:], "user No."]),
        (f"{RAN}\n\nCommand executed.", ["result ok", "interjection No."]),
        (None, [*DENIED[1:], "user No."]),
    ],
)
def test_words_at_a_call_in_the_displayed_chat(tmp_path, request_text, events):
    started = ("api_req_started", json.dumps({"request": request_text}))
    records = chat(("text", "Tidy up."), ("command", "rm -r build"), ("user_feedback", "No."), started)
    assert story(tmp_path, records) == ["user Tidy up.", DENIED[0], *events]


def test_an_interrupt_in_the_displayed_chat_follows_the_words_that_it_cut_off(tmp_path):
    records = chat(("task", "Go."), ("api_req_started", '{"cancelReason": "user_cancelled"}'), ("text", "I"))
    assert story(tmp_path, records) == ["user Go.", "assistant I", "interrupt"]


def sdk(*messages, **fields):
    return [c.cline_session() | {"messages": list(messages), **fields}]


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def agent(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def test_a_session_leaves_out_what_the_sdk_wrote(tmp_path):
    records = sdk(
        user('<user_input mode="act"><mode_notice>The user switched.</mode_notice>Go.</user_input>'),
        agent([call("run_commands", commands=[{"command": "rm", "args": ["-r", "build"]}])]),
        user([result('{"error":"This tool call was rejected by the user."}', is_error=True)]),
        user("Finish the task.", metadata={"kind": "completion_reminder"}),
        agent("Rate limit.", metadata={"displayOnly": True}),
        agent([call("ask_question", question="Why?", options=["Later"])]),
        user([result("It is in use.")]),
        user('<user_input mode="act">Hurry.</user_input>'),
        agent("Left it."),
        user("Context summary:", metadata={"kind": "compaction_summary"}),
        user('<user_input mode="act"><user_command slash="review">Read it all.</user_command></user_input>'),
    )
    asked = ["call other ask_question", "result ok", "interjection It is in use."]
    asked += ["interjection Hurry.", "assistant Left it."]
    assert story(tmp_path, records) == ["user Go.", *DENIED, *asked, "compaction", "user /review"]


def test_a_session_leaves_out_another_agents_history(tmp_path):
    own = user('<user_input mode="act">Go on.</user_input>')
    records = sdk(user("Start."), agent("Started."), own, origin={"mode": "import"})
    assert story(tmp_path, records) == ["user Go on."]
    assert story(tmp_path, sdk(own, agent="subagent")) == []


def test_a_sessions_project_is_in_the_file_beside_it(tmp_path):
    write(tmp_path, [{"session_id": "s", "cwd": "/repo"}], "s.json")
    assert session_of(write(tmp_path, [c.cline_session()], "s.messages.json")).project == "/repo"


def test_a_session_that_was_moved_has_its_project_in_its_system_prompt(tmp_path):
    reading = agent([call("read_files", files=[{"path": "a.py"}])])
    records = sdk(user("Go."), reading, system_prompt="<env>\n4. Working Directory: C:\\shop\n</env>")
    assert story(tmp_path, records) == ["user Go.", "call read a.py"]
    assert session_of(tmp_path / "chat.jsonl").project == "C:\\shop"


def test_an_unknown_block_in_the_users_role_is_counted(tmp_path):
    _, (warning,) = read(write(tmp_path, [*c.cline_task(), user([{"type": "voice"}])]))
    assert "1 record of unknown type ('voice')" in warning
