"""What each of the other formats gets wrong if it is read naively."""

import json
import sqlite3
from contextlib import closing

import pytest

from readers import conversation as c
from readers.reading import brief, events_of, json_lines, read, save, story, write
from turnsight import InputError, TranscriptError, TranscriptWarning, UnknownFormatError
from turnsight.readers import identity_files, read_messages, read_traces

SECRET = "never touch that file"


def added(folder, base, *records):
    """The events that `records` add to a whole conversation."""
    events = story(folder, [*base, *records])
    assert SECRET not in repr(events_of(folder / "chat.jsonl"))
    return events[len(story(folder, base)) :]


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


def test_gemini_keeps_a_rewound_turn_and_ignores_a_restated_list(tmp_path):
    restated = {"$set": {"messages": [{"id": "new", "type": "user", "content": c.ASK}]}}
    again = {"id": "7", "type": "user", "content": "expanded", "displayContent": "see @a.py"}
    assert added(tmp_path, c.gemini_log(), {"$rewindTo": "5"}, restated, again) == ["user see @a.py"]


def test_gemini_commands_are_turns_only_if_answered(tmp_path):
    typed = ["<session_context>x</session_context>", "/stats", "/usr/bin is gone", "/review"]
    records = [{"type": "user", "content": text} for text in typed] + [{"type": "gemini", "content": "ok"}]
    assert added(tmp_path, c.gemini_log(), *records) == [
        "user /usr/bin is gone",
        "user /review",
        "assistant ok",
    ]


def test_geminis_own_nudges_are_no_turns(tmp_path):
    nudges = ["System: Please continue.", "System: Potential loop detected. Details: none."]
    assert added(tmp_path, c.gemini_log(), *({"type": "user", "content": text} for text in nudges)) == []


@pytest.mark.parametrize("reason", ["User denied execution.", "Reason: User did not allow tool call"])
def test_gemini_denial_and_interrupt(tmp_path, reason):
    result = [{"functionResponse": {"response": {"error": f"[Operation Cancelled] {reason}"}}}]
    call = {"id": "x", "name": "write_file", "args": c.EDIT, "status": "cancelled", "result": result}
    records = [{"type": "gemini", "toolCalls": [call]}, {"type": "info", "content": "Request cancelled."}]
    assert added(tmp_path, c.gemini_log(), *records) == [
        "call write a.py",
        "result denied",
        "denial",
        "interrupt",
    ]


def test_subagents_of_gemini_opencode_and_cursor_have_no_events(tmp_path):
    header, *messages = c.gemini_log()
    paths = [
        write(tmp_path, [header | {"kind": "subagent"}, *messages], "gemini"),
        write(tmp_path, [c.opencode() | {"info": {"id": "ses_2", "parentID": "ses_1"}}], "opencode"),
        write(tmp_path, c.cursor(), "agent-transcripts/1/subagents/2.jsonl"),
    ]
    traces = [trace for path in paths for trace in read_traces(path)]
    assert [(list(trace.events), trace.session.subagent) for trace in traces] == [([], True)] * 3


def test_opencode_synthetic_text_compaction_denial_and_abort(tmp_path):
    state = {
        "status": "error",
        "input": c.RUN,
        "error": f"The user rejected permission ... feedback: {SECRET}",
    }
    aborted = {"role": "assistant", "error": {"name": "MessageAbortedError"}}
    export = c.opencode()
    export["messages"][4:] = [
        {"info": {"role": "user"}, "parts": [{"type": "compaction"}]},
        {"info": {"role": "assistant", "summary": True}, "parts": c.text("so far")},
        {"info": {"role": "user"}, "parts": [{"type": "text", "text": "Continue", "synthetic": True}]},
        {"info": aborted, "parts": [{"type": "tool", "tool": "bash", "state": state}]},
    ]
    events = events_of(write(tmp_path, [export]))
    expected = ["compaction", "call run pytest", "result denied", "denial", "interrupt"]
    assert [brief(event) for event in events[8:]] == expected
    assert SECRET not in repr(events)


def test_a_store_gives_each_persons_session_and_is_left_untouched(tmp_path):
    sessions = [
        c.opencode() | {"info": info} for info in ({"id": "a"}, {"id": "b", "parentID": "a"}, {"id": "c"})
    ]
    path = c.write_store(tmp_path / "my #1 é?.db", *sessions)
    before = path.read_bytes()
    traces = list(read_traces(path))
    assert [(trace.session.id, len(list(trace.events))) for trace in traces] == [("a", 8), ("c", 8)]
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_live_store_is_read_with_its_log(tmp_path):
    path = c.write_store(tmp_path / "opencode.db", c.opencode())
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("UPDATE part SET data = replace(data, 'Mended', 'Broke')")
        writer.commit()
        assert events_of(path)[-1].text == "Broke both."
        assert [file.name for file in identity_files(path)] == ["opencode.db", "opencode.db-wal"]


def test_other_and_damaged_databases_are_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE t (x)")
    with pytest.raises(UnknownFormatError, match="SQLite database, but not one"):
        events_of(tmp_path / "other.db")
    with pytest.raises(TranscriptError, match="SQLite store"):
        events_of(save(tmp_path, c.write_store(tmp_path / "whole.db", c.opencode()).read_bytes()[:5000]))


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


def test_pi_shell_lines_compaction_and_abort(tmp_path):
    records = [
        {"type": "message", "message": {"role": "bashExecution", "command": "ls"}},
        {"type": "custom_message", "content": "injected"},
        {"type": "compaction", "summary": "so far"},
        {"type": "message", "message": {"role": "assistant", "content": [], "stopReason": "aborted"}},
    ]
    assert added(tmp_path, c.pi(), *records) == ["compaction", "interrupt"]


def test_openhands_critics_and_hooks_are_no_person(tmp_path):
    critic = {"content": c.text("The task appears incomplete (iteration 1/3)")}
    records = [
        {"kind": "MessageEvent", "source": "user", "llm_message": critic},
        {"kind": "MessageEvent", "source": "environment", "llm_message": {"content": c.text("a hook")}},
        {"kind": "UserRejectObservation", "rejection_source": "hook", "rejection_reason": "policy"},
        {"kind": "UserRejectObservation", "rejection_source": "user", "rejection_reason": SECRET},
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
def test_a_half_written_last_event_file_is_silent(tmp_path, start):
    folder = c.write_event_folder(tmp_path / "s", c.openhands())
    clean, _ = read(folder)
    (folder / "events/event-999-new.json").write_text(start)
    assert read(folder) == (clean, [])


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
        f"{commands} not executed. The user rejected it: {SECRET}",
        "Interrupted by user: no",
    ]
    events = added(tmp_path, base, *({"role": "user", "content": text} for text in texts))
    assert events == ["result ok", "result denied", "denial", "interrupt", "user no"]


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


def test_a_shell_line_in_opencode_is_not_the_agents_work(tmp_path):
    export = c.opencode()
    notice = {"type": "text", "text": "The following tool was executed by the user", "synthetic": True}
    run = {"type": "tool", "tool": "bash", "state": {"status": "completed", "input": c.RUN}}
    export["messages"][2:2] = [
        {"info": {"role": "user"}, "parts": [notice]},
        {"info": {"role": "assistant"}, "parts": [run]},
    ]
    assert story(tmp_path, [export]) == story(tmp_path, [c.opencode()])


def test_a_store_counts_the_sessions_that_only_its_newer_table_holds(tmp_path):
    path = c.write_store(tmp_path / "opencode.db", c.opencode())
    clean, _ = read(path)
    with closing(sqlite3.connect(path)) as store:
        store.executescript("""
            CREATE TABLE session_message (session_id);
            INSERT INTO session_message VALUES ('ses_1'), ('ses_2'), ('ses_2');
        """)
    events, (warning,) = read(path)
    assert events == clean
    assert "1 of its sessions" in warning


def markdown_added(folder, base, more):
    known = len(events_of(save(folder, base)))
    return [brief(event) for event in events_of(save(folder, base + more))[known:]]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("#### why  \n\n#### A heading\n> a quote\n", ["user why", "assistant #### A heading\n> a quote"]),
        ("#### /ask why  \n\n####  why  \n\nSo.\n", ["user why", "assistant So."]),
        ("#### /undo  \n> Removed: abc  \n\n#### <blank>  \n", ["denial"]),
        ("#### Add file to the chat? (Y)es/(N)o [Yes]: all  \n", []),
        ("#### /test t  \n> session starts\n    \nfailed  \n", []),
        ("#### go  \n\nI wi\n\n>  \n> ^C again to exit  \n", ["user go", "assistant I wi", "interrupt"]),
        ("> Tokens: 1 sent  \n>  \n> ^C again to exit  \n", []),
    ],
)
def test_aider(tmp_path, more, expected):
    assert markdown_added(tmp_path, c.aider(), "\n" + more) == expected


def test_each_aider_run_is_a_conversation_even_in_a_trimmed_file(tmp_path):
    traces = list(read_traces(save(tmp_path, "cut off\n> Tokens: 1 sent  \n" + c.aider() * 2)))
    assert [next(iter(trace.events)).text for trace in traces] == [c.ASK, c.ASK]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("_**User**_\n[Request interrupted by user]\n", ["interrupt"]),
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
