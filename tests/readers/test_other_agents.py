"""What each of the other formats gets wrong if it is read naively."""

import json

import pytest

from readers import conversation as c
from readers.reading import (
    added,
    assert_only_a_reply_holds,
    brief,
    events_of,
    json_lines,
    markdown_added,
    read,
    save,
    story,
    write,
)
from turnsight import InputError, TranscriptError, TranscriptWarning
from turnsight.readers import identity_files, read_messages, read_traces

SECRET = "never touch that file"


def test_a_claude_stream_skips_subagents_and_starts_a_turn_after_a_result(tmp_path):
    task = {"type": "user", "message": {"content": "count"}, "parent_tool_use_id": "t"}
    more = {"type": "assistant", "message": {"content": "more"}}
    assert added(tmp_path, c.claude_stream(), task, more) == ["user", "assistant more"]


@pytest.mark.parametrize(("is_error", "expected"), [(False, ["user", "assistant done"]), (True, [])])
def test_a_claude_result_alone_is_the_answer_unless_it_is_an_error(tmp_path, is_error, expected):
    result = {
        "type": "result",
        "subtype": "success",
        "session_id": "s",
        "result": "done",
        "is_error": is_error,
    }
    assert story(tmp_path, [result]) == expected


def test_subagents_of_gemini_opencode_and_cursor_have_no_events(tmp_path):
    header, *messages = c.gemini_log()
    paths = [
        write(tmp_path, [header | {"kind": "subagent"}, *messages], "gemini"),
        write(tmp_path, [c.opencode() | {"info": {"id": "ses_2", "parentID": "ses_1"}}], "opencode"),
        write(tmp_path, c.cursor(), "agent-transcripts/1/subagents/2.jsonl"),
    ]
    traces = [trace for path in paths for trace in read_traces(path)]
    assert [(list(trace.events), trace.session.subagent) for trace in traces] == [([], True)] * 3


def test_cursor_machine_queries_and_replays_are_no_turns(tmp_path):
    texts = [
        "<mcp_server_catalog>tools</mcp_server_catalog>",
        f"<user_query>{c.REPLY}</user_query>",
        "<user_query>Briefly inform the user about the task result.</user_query>",
    ]
    records = [{"role": "user", "message": {"content": c.text(text)}} for text in texts]
    hidden = {"role": "assistant", "message": {"content": c.text("[REDACTED]")}}
    aborted = {"type": "turn_ended", "status": "error", "error": "User aborted request"}
    assert added(tmp_path, c.cursor(), *records, hidden, aborted) == ["interrupt"]


def cursor_user(text):
    return {"role": "user", "message": {"content": c.text(text)}}


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("<user_query><system_notification>A task ended</system_notification></user_query>", []),
        ("<user_query>/lint now\n--- Cursor Command: lint.md ---\nRun it.</user_query>", ["user /lint now"]),
        (
            "<cursor_commands>--- Cursor Command: lint ---</cursor_commands><user_query></user_query>",
            ["user /lint"],
        ),
        ("[Image]\n<image_files>a.png</image_files>", ["user [Image]"]),
        ("<user_query>Drop <timestamp>1</timestamp></user_query>", ["user Drop <timestamp>1</timestamp>"]),
    ],
)
def test_cursors_wrappers(tmp_path, sent, expected):
    assert added(tmp_path, c.cursor(), cursor_user(sent)) == expected


@pytest.mark.parametrize(
    ("written", "time"),
    [
        ("Monday, Mar 2, 2026, 12:05 AM (UTC-5)", "2026-03-02T00:05:00-05:00"),
        ("Monday, March 2, 2026, 12:05\u202fPM (UTC+5:30)", "2026-03-02T12:05:00+05:30"),
        ("Monday, Mar 2, 2026, 21:05 (UTC)", "2026-03-02T21:05:00+00:00"),
        ("Monday, Feb 30, 2026, 9:05 AM (UTC)", None),
    ],
)
def test_a_cursor_turn_has_its_prompts_time_and_keeps_its_id(tmp_path, model, written, time):
    def row(context):
        prompt = cursor_user(f"{context}<user_query>Go</user_query>")
        return model.score(write(tmp_path, [prompt, c.cursor()[-1]]))[0]

    timed = row(f"<timestamp>{written}</timestamp>")
    assert (timed.time, timed.id) == (time, row("").id)


def test_copilot_machine_prompts_denial_and_abort(tmp_path):
    error = {"code": "denied", "message": SECRET}
    records = [
        {"type": "user.message", "data": {"content": "", "isAutopilotContinuation": True}},
        {"type": "user.message", "data": {"content": "a skill", "source": "skill-pdf"}},
        {"type": "assistant.message", "data": {"content": "a subagent"}, "agentId": "a"},
        {"type": "permission.completed", "data": {"result": {"kind": "denied-interactively-by-user"}}},
        {"type": "tool.execution_complete", "data": {"success": False, "error": error}},
        {"type": "abort", "data": {"reason": "user_initiated"}},
    ]
    assert added(tmp_path, c.copilot(), *records) == ["denial", "result denied", "interrupt"]
    assert SECRET not in repr(events_of(write(tmp_path, records)))


def copilot(kind, **data):
    return {"type": kind, "data": data}


def copilot_call(name, args=None, *ids):
    requests = [{"toolCallId": id, "name": name, "arguments": args} for id in ids or "x"]
    return copilot("assistant.message", toolRequests=requests)


def copilot_result(content, id="x", **data):
    return copilot(
        "tool.execution_complete", toolCallId=id, success=True, result={"content": content}, **data
    )


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (copilot("user.message", content='<skill-context name="pdf">\nUse it.\n</skill-context>'), []),
        (copilot("user.message", content="<system_notification>Done</system_notification>"), []),
        (copilot("user.message", content="Check the build", source="schedule-1"), []),
        (copilot("user.message", content="<system_reminder>a</system_reminder>\nNo"), ["user No"]),
        (copilot("user.message", content="Not b.py", delivery="steering"), ["interjection Not b.py"]),
        (copilot("user.message", content="Then b.py", delivery="queued"), ["user Then b.py"]),
        (copilot("user.message", content="[\N{CAMERA} copilot-image-1.png]"), ["user [Image]"]),
        (copilot_result("a.py", isUserRequested=True), []),
        (copilot("model.call_finished"), []),
    ],
)
def test_who_wrote_a_copilot_record(tmp_path, record, expected):
    assert added(tmp_path, c.copilot(), record) == expected


@pytest.mark.parametrize("decided_by", [None, "human_response", "host_policy"])
def test_copilots_feedback_is_one_reply_after_the_steps_last_result(tmp_path, decided_by):
    result = {"kind": "denied-interactively-by-user", "feedback": SECRET}
    decision = copilot("permission.completed", toolCallId="x", result=result, decisionSource=decided_by)
    error = {"code": "denied", "message": f"The user rejected this tool call. User feedback: {SECRET}"}
    records = [
        copilot_call("bash", c.RUN, "x", "y"),
        *[decision] * bool(decided_by),
        copilot("tool.execution_complete", toolCallId="x", success=False, error=error),
        copilot_result("fine", "y"),
    ]
    events = added(tmp_path, c.copilot(), *records)[2:]
    if decided_by == "host_policy":
        assert events == ["result denied", "result ok"]
    else:
        assert (sorted(events[:2]), events[2:]) == (
            ["denial", "result denied"],
            ["result ok", f"user {SECRET}"],
        )
        assert_only_a_reply_holds(SECRET, write(tmp_path, records))


@pytest.mark.parametrize(
    ("tool", "output", "expected"),
    [
        ("ask_user", "User responded: Neither", ["result ok", "interjection Neither"]),
        ("ask_user", "User selected: CSV", ["result ok"]),
        ("bash", "User responded: Neither", ["result ok"]),
        (
            "exit_plan_mode",
            "Plan not approved. User feedback:\n\nToo big\n\nPlease update the plan based on this feedback.",
            ["result denied", "denial", "user Too big"],
        ),
    ],
)
def test_copilots_dialogs(tmp_path, tool, output, expected):
    assert added(tmp_path, c.copilot(), copilot_call(tool), copilot_result(output))[1:] == expected


def pi_message(role, content, second=0, **fields):
    time = f"2026-03-02T10:{second // 60:02}:{second % 60:02}Z"
    return {"type": "message", "timestamp": time, "message": {"role": role, "content": content, **fields}}


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ('<skill name="pdf" location="/s/SKILL.md">\nNever guess.\n</skill>', "/skill:pdf"),
        ('<skill name="pdf" location="/s/SKILL.md">\nNever guess.\n</skill>\n\nPage 2', "/skill:pdf Page 2"),
        ('<file name="/a.py">\nx = 1\n</file>\n<file name="/b.png"></file>\nWhy?', "Why?"),
        ('Why is <file name="a"></file> wrong?', 'Why is <file name="a"></file> wrong?'),
        ("Look\n\n[Image converted from image/bmp to image/png.]", "Look"),
        ("/tmp/pi-clipboard-12ab-34.png", ""),
    ],
)
def test_what_pi_puts_around_a_prompt(tmp_path, sent, typed):
    assert added(tmp_path, c.pi(), pi_message("user", sent)) == [f"user {typed}".strip()]


@pytest.mark.parametrize(
    ("second", "entry", "kind"), [(0, {}, "interjection"), (600, {}, "user"), (0, {"parentId": "1"}, "user")]
)
def test_a_message_steers_pi_unless_it_had_stopped_or_left_the_branch(tmp_path, second, entry, kind):
    records = [pi_message("toolResult", "fine"), pi_message("user", "Not b.py", second) | entry]
    assert added(tmp_path, c.pi(), *records) == ["result ok", f"{kind} Not b.py"]


def test_pis_newer_entries_and_the_dialogs_of_its_extensions(tmp_path):
    records = [
        {"type": "usage"},
        {"type": "context_edit"},
        pi_message("toolResult", "Blocked by user", isError=True),
        pi_message("toolResult", "User wrote: Neither", toolName="question"),
        pi_message("toolResult", "User wrote: a file's line", toolName="read"),
    ]
    expected = ["result denied", "denial", "result ok", "interjection Neither", "result ok"]
    assert added(tmp_path, c.pi(), *records) == expected


def test_pi_shell_lines_compaction_and_abort(tmp_path):
    records = [
        {"type": "message", "message": {"role": "bashExecution", "command": "ls"}},
        {"type": "custom_message", "content": "injected"},
        {"type": "compaction", "summary": "so far"},
        {"type": "message", "message": {"role": "assistant", "content": [], "stopReason": "aborted"}},
    ]
    assert added(tmp_path, c.pi(), *records) == ["compaction", "interrupt"]


def test_atif_follows_its_continuation_once(tmp_path):
    steps = c.atif()["steps"]
    first = write(tmp_path, [c.atif() | {"steps": steps[:4], "continued_trajectory_ref": "b.json"}], "a.json")
    assert "continues in 'b.json'" in read(first)[1][0]
    rest = c.atif() | {"steps": [steps[1] | {"is_copied_context": True}, *steps[4:]]}
    second = write(tmp_path, [rest], "b.json")
    assert read(first) == read(save(tmp_path, c.FILES["atif"]))
    assert identity_files(first) == [first, second]
    write(tmp_path, [rest | {"continued_trajectory_ref": "a.json"}], "b.json")
    assert read(first)[0] == read(tmp_path / "chat")[0]


@pytest.mark.parametrize("commands", ["Command", "Commands"])
def test_mini_rejection_and_interrupt_in_a_bare_list(tmp_path, commands):
    base = [{"role": "user", "content": "Fix it, then echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}]
    texts = [
        "plain output",
        f"{commands} not executed. The user rejected it with the following message: {SECRET}",
        "Interrupted by user: no",
    ]
    events = added(tmp_path, base, *({"role": "user", "content": text} for text in texts))
    assert events == ["result ok", "result denied", "denial", f"user {SECRET}", "interrupt", "user no"]


def test_minis_own_messages_and_the_persons_commands_are_left_out(tmp_path):
    call = {"id": "x", "function": {"name": "bash", "arguments": c.RUN}}
    messages = [
        {"role": "user", "content": "Please solve this issue: Mend it\n\nYou can execute bash commands."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "x", "extra": {"exception_info": "action was not executed"}},
        {"role": "user", "content": "Commands not executed. Switching to human mode"},
        {"role": "user", "content": "User command: \n```bash\nls\n```"},
        {"role": "user", "content": "<returncode>1</returncode>"},
        {"role": "user", "content": "Interrupted by user: Temporary interruption caught."},
    ]
    events = story(tmp_path, [{"trajectory_format": "mini-swe-agent-1.1", "messages": messages}])
    assert events == ["user Mend it", "call run pytest", "result denied", "denial", "interrupt"]


@pytest.mark.parametrize(
    "prompt",
    [
        "Consider:\n<pr_description>\nMend it\n</pr_description>\nGo.",
        "Here:\nISSUE:\nMend it\n\nINSTRUCTIONS:\nGo.",
    ],
)
def test_swe_agents_request_is_the_task_without_its_template(tmp_path, prompt):
    run = {"trajectory": [], "history": [{"role": "user", "content": prompt}]}
    assert story(tmp_path, [run]) == ["user Mend it"]


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"message": "Rules.\nTask Description:\nMend it\n\nCurrent terminal state:\n$"}, ["user Mend it"]),
        ({"message": "Here are the answers the other agent provided.\n\n1. Yes"}, []),
        ({"message": "<environment_context>bash</environment_context>"}, []),
        ({"message": "<system-reminder>Plan first</system-reminder>No"}, ["user No"]),
        ({"message": "[Request interrupted by user]"}, ["interrupt"]),
        ({"message": "<command-name>/review</command-name>"}, ["user /review"]),
        ({"message": "<command-name>/clear</command-name>"}, []),
        ({"message": "Count the files", "extra": {"is_sidechain": True}}, []),
        ({"message": [{"type": "image", "source": {"path": "a.png"}}]}, ["user"]),
    ],
)
def test_who_wrote_a_user_step_in_atif(tmp_path, step, expected):
    longer = c.atif() | {"steps": [*c.atif()["steps"], {"source": "user", **step}]}
    assert story(tmp_path, [longer]) == story(tmp_path, [c.atif()]) + expected


def test_feedback_in_a_trajectory_from_claude_code_is_a_reply(tmp_path):
    refusal = f"The user doesn't want to proceed with this tool use. the user said:\n{SECRET}"
    step = {"source": "agent", "observation": {"results": [{"content": refusal}, {"content": "fine"}]}}
    events = story(tmp_path, [c.atif() | {"steps": [step]}])
    assert events[1:] == ["result denied", "denial", "result ok", f"user {SECRET}"]
    assert_only_a_reply_holds(SECRET, tmp_path / "chat.jsonl")


@pytest.mark.parametrize(
    ("tool", "output", "expected"),
    [
        ("AskUserQuestion", 'Answered: "Port?"="any free one".', ["result ok", "interjection any free one"]),
        ("request_user_input", '{"answers": {"a": {"answers": ["80"]}}}', ["result ok", "interjection 80"]),
        ("exec_command", "exec command rejected by user", ["result denied", "denial"]),
        ("exec_command", "`rm a` rejected: blocked by policy", ["result denied"]),
    ],
)
def test_a_trajectory_keeps_answers_and_denials(tmp_path, tool, output, expected):
    call = {"tool_call_id": "1", "function_name": tool, "arguments": {"questions": []}}
    step = {"source": "agent", "tool_calls": [call], "observation": {"results": [{"content": output}]}}
    assert story(tmp_path, [c.atif() | {"steps": [step]}])[2:] == expected


def test_a_request_log_that_resends_its_history_is_one_conversation(tmp_path):
    messages = c.openai()
    log = [{"messages": messages[:n], "response": {"choices": [{"message": messages[n]}]}} for n in (2, 5, 7)]
    assert read(write(tmp_path, log)) == read(save(tmp_path, c.FILES["openai"]))


def test_a_list_on_each_line_is_a_conversation_each(tmp_path):
    traces = list(read_traces(write(tmp_path, [c.openai(), {"messages": c.anthropic()}, c.responses()])))
    assert [sum(event.kind == "user_turn" for event in trace.events) for trace in traces] == [2, 2, 2]


def test_tool_output_in_the_users_role_is_no_turn(tmp_path):
    output = {"role": "user", "content": "EXECUTION RESULT of [terminal]:\nfine"}
    assert added(tmp_path, c.openai(), output) == ["result ok"]


def test_messages_in_memory_equal_their_file_and_a_bad_one_raises(tmp_path):
    from_file = events_of(save(tmp_path, c.FILES["openai"]))
    assert [brief(event) for event in read_messages(c.openai()).events] == [
        brief(event) for event in from_file
    ]
    with pytest.raises(InputError, match="message 9"):
        read_messages([*c.openai(), {"role": "user", "content": 7}])


def test_messages_in_memory_of_an_unknown_role_give_a_warning():
    with pytest.warns(TranscriptWarning, match="'human'"):
        read_messages([{"role": "human", "content": c.ASK}, {"role": "assistant", "content": "ok"}])


def test_edits_that_a_model_wrote_badly_are_no_damage(tmp_path):
    call = {"type": "tool_use", "name": "MultiEdit", "input": {"file_path": "a.py", "edits": ["old"]}}
    message = {"role": "assistant", "content": [call, *c.text("done")]}
    assert added(tmp_path, c.anthropic(), message) == ["call edit a.py", "assistant done"]


def test_an_insertion_is_a_diff(tmp_path):
    args = {"command": "insert", "path": "a.py", "insert_text": "new\n"}
    call = {"type": "function_call", "name": "str_replace_based_edit_tool", "arguments": args}
    output = {"type": "function_call_output", "output": "done"}
    assert added(tmp_path, c.responses(), call, output) == ["call edit insert", "diff a.py +1 -0"]


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ('{\n  "returncode": 2,\n  "output": "no rule"\n}', "error"),
        ('{"output": "no rule", "metadata": {"exit_code": 2}}', "error"),
        ("<returncode>1</returncode>\n<output>step one: exit code 0</output>", "error"),
        ("Chunk ID: a1\nWall time: 1 s\nProcess exited with code 0\nOutput:\nexpects exit code 1", "ok"),
    ],
)
def test_the_harness_says_how_a_command_ended(tmp_path, output, status):
    call = {"type": "function_call", "name": "bash", "arguments": c.RUN}
    result = {"type": "function_call_output", "output": output}
    assert added(tmp_path, c.responses(), call, result)[-1] == f"result {status}"


def test_swe_agents_editor_can_view_and_can_fail(tmp_path):
    function = {"arguments": json.dumps({"command": "str_replace", **c.EDIT})}
    history = [
        {"role": "user", "content": "go"},
        {"role": "assistant", "action": "str_replace_editor view a.py"},
        {"role": "user", "content": "1 older"},
        {"role": "assistant", "action": "str_replace_editor ...", "tool_calls": [{"function": function}]},
        {"role": "tool", "content": "OBSERVATION:\nNo replacement was performed, as nothing matched."},
    ]
    events = story(tmp_path, [{"trajectory": [], "history": history}])
    assert events[1:] == ["call read view", "result ok", "call edit str_replace", "result error"]
    assert events_of(tmp_path / "chat.jsonl")[1].path == "a.py"


def conversations(path):
    return [[brief(event) for event in trace.events] for trace in read_traces(path, pytest.fail)]


@pytest.mark.parametrize("name", ["gemini_log", "gemini_json", "copilot", "pi"])
def test_sessions_joined_in_one_file_stay_apart(tmp_path, name):
    text = c.FILES[name]
    alone = conversations(save(tmp_path, text))
    assert conversations(save(tmp_path, text + text.replace('"s"', '"other"'))) == alone * 2


def test_lists_of_messages_stay_apart_when_indented(tmp_path):
    lists = [c.openai(), c.anthropic()]
    expected = conversations(save(tmp_path, json_lines(lists)))
    assert conversations(save(tmp_path, json.dumps(lists, indent=2))) == expected
    assert conversations(save(tmp_path, "\n".join(json.dumps(one, indent=2) for one in lists))) == expected


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("_**User**_\n[Request interrupted by user]\n", ["interrupt"]),
        ("_**User**_\nI ran the following shell command:\n```sh\nls\n```\n", []),
        ("_**User**_\n<timestamp>now</timestamp>\n<user_query>\nNo\n</user_query>\n", ["user No"]),
        (
            '_**Agent**_\n<tool-use data-tool-name="Bash">\n`make`\n```text\n'
            "The user doesn't want to proceed with this tool use. the user said:\n"
            "Use tox\n```\n</tool-use>\n",
            ["call run make", "result denied", "denial", "user Use tox"],
        ),
        (
            '_**Agent**_\n<tool-use data-tool-name="AskUserQuestion">\n- **CSV**: rows\n\n'
            "**Answer:** CSV\n**Answer:** Neither\n</tool-use>\n",
            ["call other AskUserQuestion", "result ok", "interjection Neither"],
        ),
        ("_**User - sidechain**_\ncount\n_**Agent - sidechain**_\n3\n", []),
        ("_**User**_\n<command-name>/theme</command-name>\n", []),
        ("_**User**_\n<command-name>/lint</command-name>\n_**Agent**_\nok\n", ["user /lint", "assistant ok"]),
        ("_**Agent**_\n<think><details><summary>T</summary>\nhm\n</details></think>\n", ["thinking hm"]),
        (
            '_**Agent**_\n<tool-use data-tool-name="Read">\n`a.md`\n```\n_**User**_\nhi\n```\n</tool-use>\n',
            ["call read a.md", "result ok"],
        ),
        (
            '_**Agent**_\n<tool-use data-tool-name="Bash">\n`cat a.md b.md`\n'
            "```\nExit code 1\n```sh\nmake\n```\nno b.md\n```\n</tool-use>\n",
            ["call run cat a.md b.md", "result error"],
        ),
        (
            '_**Agent**_\n<tool-use data-tool-name="Write">\n\n```md\nRun:\n```sh\nmake\n```\n'
            "Then wait.\n```\n\n```text\nFile created successfully at: a.md\n```\n</tool-use>\n",
            ["call write a.md", "diff a.md +5 -0"],
        ),
        (
            "_**Agent**_\nTool use: **exec_command** `make`\n\n```\nExit code: 2\n```\n",
            ["call run make", "result error"],
        ),
        ("_**Agent**_\n**Add: `b.py`**\n\n```diff\n+new\n```\n", ["call edit b.py", "diff b.py +1 -0"]),
    ],
)
def test_specstory(tmp_path, more, expected):
    assert markdown_added(tmp_path, c.specstory(), more) == expected


def test_opentelemetry_spans_are_named_and_refused(tmp_path):
    span = {"attributes": [{"key": "gen_ai.input.messages", "value": {"stringValue": "[]"}}]}
    with pytest.raises(TranscriptError, match="OpenTelemetry"):
        events_of(save(tmp_path, json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})))


def test_a_canonical_trace_of_another_version_is_refused(tmp_path):
    with pytest.raises(TranscriptError, match="version 2"):
        events_of(write(tmp_path, [{"kind": "session", "version": 2}]))
