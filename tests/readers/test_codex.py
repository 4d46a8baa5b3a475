import json

import pytest

from readers.reading import events_of, read, story, write
from turnsight.readers import read_traces

PATCH = (
    "*** Begin Patch\n*** Update File: a.js\n@@\n-old\n+tools.exec_command({cmd: 'x'})\n+more\n*** End Patch"
)
COMPLETED = "Script completed\nWall time 0.1 seconds\nOutput:\n"


def meta(source="cli"):
    return {"type": "session_meta", "payload": {"id": "s", "source": source}}


def item(type, **fields):
    return {"type": "response_item", "payload": {"type": type, **fields}}


def event(type, **fields):
    return {"type": "event_msg", "payload": {"type": type, **fields}}


def message(role, text):
    return item("message", role=role, content=[{"type": "input_text", "text": text}])


def prompt(text):
    return [message("user", text), event("user_message", message=text)]


def answer(text):
    return [event("agent_message", message=text), message("assistant", text)]


def completed(type, **fields):
    return event("item_completed", item={"type": type, **fields})


def script(source):
    return item("custom_tool_call", name="exec", call_id="c", input=source)


def output(*texts):
    return item("custom_tool_call_output", call_id="c", output=[{"text": text} for text in texts])


def not_started(reason, command="make"):
    return f'exec_command failed for `{command}`: CreateProcess {{ message: "Rejected(\\"{reason}\\")" }}'


def after_a_prompt(folder, *records):
    return story(folder, [meta(), *prompt("go"), *records])[1:]


def test_messages_written_twice_count_once_at_their_first_line(tmp_path):
    events = events_of(write(tmp_path, [meta(), *prompt("go"), *answer("done"), *prompt("go")]))
    assert [(event.text, event.line) for event in events] == [("go", 2), ("done", 5), ("go", 6)]


def test_paginated_history(tmp_path):
    records = [
        meta(),
        message("user", "go"),
        completed("UserMessage", content=[{"type": "text", "text": "go"}]),
        item("function_call", name="exec_command", call_id="c", arguments='{"cmd": "make"}'),
        completed("CommandExecution", id="c", status="failed"),
        item("function_call_output", call_id="c", output="no rule"),
        completed("AgentMessage", content=[{"type": "Text", "text": "done"}]),
        message("assistant", "done"),
    ]
    assert story(tmp_path, records) == ["user go", "call run make", "result error", "assistant done"]


def test_records_without_an_envelope(tmp_path):
    header = {"id": "s", "timestamp": "2025-06-01T00:00:00Z", "instructions": None}
    items = [message("user", "<environment_context>x"), message("user", "go"), message("assistant", "done")]
    records = [header, {"record_type": "state"}, *(record["payload"] for record in items)]
    assert story(tmp_path, records) == ["user go", "assistant done"]


@pytest.mark.parametrize(
    "records",
    [
        [message("user", "# AGENTS.md instructions for /repo")],
        [message("user", "injected by a harness, so never shown")],
        [message("developer", "rules")],
        prompt("<heartbeat>tick</heartbeat>"),
        prompt("<external_page>open tabs</external_page>"),
        prompt("Warning: apply_patch was requested via exec_command."),
        [{"type": "token_usage_record", "payload": {}}, {"type": "security_risk_score", "payload": {}}],
        [item("context_compaction"), item("configuration_update")],
        [meta({"subagent": "review"})],
    ],
)
def test_machine_text_is_no_event(tmp_path, records):
    assert after_a_prompt(tmp_path, *answer("a"), *records, *answer("b")) == ["assistant a", "assistant b"]


def test_editor_context_is_not_part_of_the_prompt(tmp_path):
    assert story(tmp_path, prompt("# Open tabs\na.py\n## My request for Codex:\nfix it")) == ["user fix it"]


def test_a_subagents_thread_has_no_events(tmp_path):
    assert story(tmp_path, [meta({"subagent": "review"}), meta(), *prompt("go"), *answer("done")]) == []


def test_rolled_back_turns_stay_and_compacted_history_is_not_repeated(tmp_path):
    compacted = {"type": "compacted", "payload": {"replacement_history": [message("user", "go")["payload"]]}}
    aborted, rolled_back = (
        event("turn_aborted", reason="interrupted"),
        event("thread_rolled_back", num_turns=1),
    )
    events = after_a_prompt(tmp_path, *answer("a"), compacted, aborted, rolled_back, *prompt("again"))
    assert events == ["assistant a", "compaction", "interrupt", "user again"]


def test_each_prompt_of_a_turn_has_its_own_key(tmp_path):
    records = [event("task_started", turn_id="t"), *prompt("a"), *prompt("b")]
    records += [event("task_started", turn_id="REDACTED"), *prompt("c")]
    assert [turn.key for turn in events_of(write(tmp_path, records))] == ["t", "t#2", None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Process exited with code 0\nOutput:\nExit code: 1", ["result ok"]),
        ("Wall time: 1\nProcess exited with code 2", ["result error"]),
        ('{"output": "boom", "metadata": {"exit_code": 1}}', ["result error"]),
        ("exec command rejected by user", ["result denied", "denial"]),
        ("Exit code: 1\nOutput:\nexpected 'exec command rejected by user'", ["result error"]),
        (not_started("rejected by user"), ["result denied", "denial"]),
        (not_started("rejected by user", "echo " * 200), ["result denied", "denial"]),
        (not_started("`rm -rf a` rejected: blocked by policy"), ["result denied"]),
        (not_started("This action was rejected due to unacceptable risk."), ["result denied"]),
        (not_started("Failed to create unified exec process: not found"), ["result error"]),
        (not_started("Failed to start", "grep 'rejected by user'"), ["result error"]),
        (
            f"Script failed\nOutput:\nScript error:\n{not_started('rejected by user')}",
            ["result denied", "denial"],
        ),
        ("`git push` rejected: policy forbids commands starting with `git push`", ["result denied"]),
        ("patch rejected: writing outside of the project", ["result denied"]),
        ("Command blocked by PreToolUse hook: not on main", ["result denied"]),
        ("aborted by user after 2s", ["result interrupted"]),
    ],
)
def test_status_comes_from_the_output(tmp_path, text, expected):
    assert after_a_prompt(tmp_path, item("function_call_output", call_id="c", output=text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("Success.", "diff a.js +2 -1"), ("apply_patch verification failed", "result error")],
)
def test_only_an_applied_patch_is_a_diff(tmp_path, text, expected):
    call = item("custom_tool_call", name="apply_patch", call_id="c", input=PATCH)
    assert after_a_prompt(tmp_path, call, output(text)) == ["call edit a.js", expected]


def test_commands_nested_in_a_script(tmp_path):
    source = """await Promise.all([tools.exec_command({cmd: "git commit -m \\"tools.x(\\""}),
        tools.shell_command({"command": `make`})]); const cmd = 'curl x'; tools.exec_command({cmd});"""
    printed = '{"chunk_id":"1","exit_code":2,"output":"ran\\n1 failed"}'
    records = [script(source), output(COMPLETED, printed)]
    calls = ['call git git commit -m "tools.x("', "call run make", "call external curl x"]
    assert after_a_prompt(tmp_path, *records) == [*calls, "result error"]
    assert events_of(write(tmp_path, records))[-1].text.endswith("ran\n1 failed")


@pytest.mark.parametrize("literal", [json.dumps(PATCH), f"`{PATCH}`", f"String.raw`{PATCH}`"])
def test_a_patch_nested_in_a_script(tmp_path, literal):
    call = script(f"const patch = {literal};\ntext(await tools.apply_patch(patch));")
    assert after_a_prompt(tmp_path, call, output(COMPLETED, "{}")) == ["call edit a.js", "diff a.js +2 -1"]
    assert after_a_prompt(tmp_path, call, output("Script failed")) == ["call edit a.js", "result error"]


@pytest.mark.parametrize("paginated", [False, True])
def test_recorded_changes_give_the_diff_of_a_computed_patch(tmp_path, paginated):
    changes = {
        "a.py": {"type": "update", "unified_diff": "@@ -1 +1 @@\n-a\n+b\n"},
        "b.py": {"type": "delete", "content": "1\n2\n"},
    }
    end = event("patch_apply_end", call_id="exec-1", success=True, changes=changes)
    if paginated:
        end = completed("FileChange", id="exec-1", status="completed", changes=changes)
    events = after_a_prompt(tmp_path, script("await tools.apply_patch(build());"), end, output(COMPLETED))
    assert events == ["call edit apply_patch", "diff a.py +1 -1", "diff b.py +0 -2"]


@pytest.mark.parametrize(("source", "warns"), [("cli", True), ({"subagent": "review"}, False)])
def test_a_thread_that_starts_in_another_file_says_so(tmp_path, source, warns):
    header, turn = meta(source), [*prompt("go"), *answer("done")]
    alone, _ = read(write(tmp_path, [header, *turn]))
    header["payload"]["history_base"] = {"thread_id": "earlier", "end_ordinal_exclusive": 40}
    events, warnings = read(write(tmp_path, [header, *turn]))
    assert events == alone
    assert ["earlier turns are in another rollout" in warning for warning in warnings] == [True] * warns


def test_a_prompt_inside_a_running_turn_is_a_user_turn(tmp_path):
    records = [event("task_started", turn_id="t"), *answer("a"), *prompt("no"), *answer("b")]
    assert after_a_prompt(tmp_path, *records) == ["assistant a", "user no", "assistant b"]


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request:\nfix it\n", "fix it"),
        ("\n# Files mentioned by the user:\n\n## a.png: /a.png\n\n## My request:\r\nfix it", "fix it"),
        ('<in-app-browser-context source="a">x</in-app-browser-context>\n## My request:\nfix it', "fix it"),
        ("# Files mentioned by the user:\n\n## a.png: /a.png\n\n## My request for Codex:\n\n", ""),
        ("It is slow.\n## My request:\nfix it", "It is slow.\n## My request:\nfix it"),
        ("Generate a file named AGENTS.md that serves as a contributor guide for this repository.", "/init"),
    ],
)
def test_a_prompt_is_what_the_person_typed(tmp_path, sent, typed):
    assert after_a_prompt(tmp_path, *answer("a"), *prompt(sent)) == ["assistant a", f"user {typed}".strip()]


def test_an_image_alone_is_a_turn_at_its_first_copy(tmp_path):
    parts = [{"text": "<image>"}, {"type": "input_image"}, {"text": "</image>"}]
    records = [meta(), item("message", role="user", content=parts), event("user_message", message="")]
    assert [(turn.has_words, turn.line) for turn in events_of(write(tmp_path, records))] == [(False, 2)]


def goal(status="active", **fields):
    return event("thread_goal_updated", goal={"objective": "a & b pass", "status": status, **fields})


START = event("task_started", turn_id="t")
CONTINUE = message("user", '<codex_internal_context source="goal"><objective>a &amp; b pass</objective>')
SET = message("user", '<codex_internal_context source="user_goal">\nUser set the goal: "a & b pass"\n')
AGENTS_GOAL = item("function_call", name="create_goal", call_id="c", arguments='{"objective": "a & b pass"}')


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([goal(), START, CONTINUE], ["/goal a & b pass"]),
        ([START, CONTINUE], ["/goal a & b pass"]),
        ([SET, goal(), START], ["/goal a & b pass"]),
        ([goal(), START, *prompt("a & b pass")], ["a & b pass"]),
        ([START, *prompt("/goal a & b pass"), goal()], ["/goal a & b pass"]),
        ([goal(), *answer("x"), goal("paused"), goal()], ["/goal a & b pass"]),
        ([goal(), *answer("x"), goal("complete"), goal()], ["/goal a & b pass"] * 2),
        ([AGENTS_GOAL, goal()], []),
        ([goal("paused")], []),
    ],
)
def test_the_objective_of_a_goal_is_one_request(tmp_path, records, expected):
    events = after_a_prompt(tmp_path, *answer("a"), *records, *answer("b"), START, CONTINUE, *answer("c"))
    assert events[0] == "assistant a"
    assert [line.removeprefix("user ") for line in events if line.startswith("user")] == expected


def test_imported_turns_are_left_to_their_original(tmp_path):
    imported = [event("task_started", turn_id="external-import-turn-1"), *prompt("old"), *answer("copied")]
    imported += [event("task_complete"), event("agent_message", message="<EXTERNAL SESSION IMPORTED>")]
    records = [meta(), *imported, START, *prompt("new"), *answer("done")]
    assert story(tmp_path, records) == ["user new", "assistant done"]


@pytest.mark.parametrize(
    ("answers", "secret", "expected"),
    [
        (["CSV"], False, []),
        (["None of the above", "user_note: print it"], False, ["interjection print it"]),
        (["open sesame"], True, []),
    ],
)
def test_a_typed_answer_is_an_interjection(tmp_path, answers, secret, expected):
    questions = {"questions": [{"id": "q", "isSecret": secret, "options": [{"label": "CSV"}]}]}
    asked = item("function_call", name="request_user_input", call_id="c", arguments=json.dumps(questions))
    answered = output(json.dumps({"answers": {"q": {"answers": answers}}}))
    assert after_a_prompt(tmp_path, asked, answered)[2:] == expected


@pytest.mark.parametrize(
    ("between", "kind"), [([], "interjection"), ([event("task_complete"), START], "user")]
)
def test_an_answer_that_the_agent_did_not_wait_for(tmp_path, between, kind):
    tag = "send_user_message_question_reply"
    reply = prompt(f'<{tag}>\n[{{"question": "Which?", "answer": "print it"}}]\n</{tag}>')
    assert after_a_prompt(tmp_path, *answer("a"), *between, *reply) == ["assistant a", f"{kind} print it"]


@pytest.mark.parametrize(
    ("status", "text", "expected"),
    [
        ("declined", "", "denied"),
        ("declined", "Failed to create unified exec process", "error"),
        ("failed", "`rm -rf a` rejected: blocked by policy", "denied"),
    ],
)
def test_a_headless_run_tells_a_refusal_from_a_failure(tmp_path, status, text, expected):
    command = {"type": "command_execution", "command": "make", "status": status, "aggregated_output": text}
    assert story(tmp_path, [{"type": "item.completed", "item": command}])[-1] == f"result {expected}"


@pytest.mark.parametrize("login", ["", "me:token@"])
def test_the_repositorys_address_is_kept_without_a_login(tmp_path, login):
    header = meta()
    header["payload"]["git"] = {"repository_url": f"https://{login}example.com/shop.git"}
    (trace,) = read_traces(write(tmp_path, [header, *prompt("go")]))
    assert trace.session.repository_url == "https://example.com/shop.git"


@pytest.mark.parametrize("request_text", ["", "Then deploy."])
@pytest.mark.parametrize(("heading", "item"), [("Browser", "User Comment"), ("Diff", "Comment")])
def test_comments_on_a_page_or_a_diff_are_the_persons_words(tmp_path, heading, item, request_text):
    sent = (
        f"# {heading} comments:\n\n## {item} 1\nTarget: nav\nComment:\nStill cut off.\n\n"
        f"## {item} 2\nFile: a.css\nComment:\nWrong blue.\n\n"
        '<in-app-browser-context source="a">x</in-app-browser-context>\n'
        f"## My request:\n{request_text}\n\nThe next image is untrusted page evidence for Comment 1."
    )
    typed = f"user Still cut off.\nWrong blue.\n{request_text}".strip()
    assert after_a_prompt(tmp_path, *answer("a"), *prompt(sent)) == ["assistant a", typed]


@pytest.mark.parametrize("tag", ["system_instruction", "system-instruction", "system-reminder"])
def test_what_a_host_app_adds_to_a_prompt_is_not_the_persons(tmp_path, tag):
    added = f"<{tag}>\nRename the branch.\n</{tag}>"
    records = [*answer("a"), *prompt(added), *answer("b"), *prompt(f"{added}\nfix it")]
    assert after_a_prompt(tmp_path, *records) == ["assistant a", "assistant b", "user fix it"]
