import pytest

from readers.reading import events_of, story, write
from turnsight.readers import read_traces

REFUSAL = "The user doesn't want to proceed with this tool use."
DENIAL = f"{REFUSAL} To tell you how to proceed, the user said:\n"


def user(content, **fields):
    return {"type": "user", "sessionId": "s", "message": {"role": "user", "content": content}, **fields}


def agent(content, model="claude", **fields):
    return {"type": "assistant", "sessionId": "s", "message": {"model": model, "content": content}, **fields}


def call(id, name="Bash", **args):
    return agent([{"type": "tool_use", "id": id, "name": name, "input": args}])


def result(id, output="", error=False, **fields):
    return user([{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": error}], **fields)


def queued(prompt, mode="prompt"):
    return {
        "type": "attachment",
        "attachment": {"type": "queued_command", "prompt": prompt, "commandMode": mode},
    }


def command(name, args=""):
    return user(f"<command-name>{name}</command-name>\n<command-args>{args}</command-args>")


def after_a_turn(folder, *records):
    return story(folder, [user("go"), agent("done"), *records])[2:]


@pytest.mark.parametrize(
    "record",
    [
        user("caveat", isMeta=True),
        user("summary", isCompactSummary=True),
        user("a subagent's task", isSidechain=True),
        user("ping", origin={"kind": "task-notification"}),
        user("ping", promptSource="system"),
        user("<ci-monitor-event>red</ci-monitor-event>", origin={"kind": "human"}),
        user("Another Claude session sent a message:\nhello"),
        user("Stop hook feedback:\nrun the tests"),
        user("<system-reminder>be brief</system-reminder>"),
        user("<bash-input>ls</bash-input>"),
        user("Tool loaded."),
        user("Commands are in the form `/command [args]`"),
        user("Unknown command: /revew. Did you mean /review?"),
        user("Operation stopped by hook: another session is active"),
        user("<user-memory-input>use tabs</user-memory-input>"),
        user('<cross-session-message from="b">hello</cross-session-message>'),
        {"type": "cost-state"},
        queued("<task-notification>x</task-notification>", mode="task-notification"),
        queued("<command-name>/compact</command-name>"),
        {"type": "queue-operation", "content": "that is wrong"},
        agent("API Error: 529", model="<synthetic>"),
    ],
)
def test_machine_text_is_no_event(tmp_path, record):
    assert after_a_turn(tmp_path, record) == []


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("<ide_opened_file>a.py</ide_opened_file>\nfix it", "fix it"),
        ("<div> is misaligned", "<div> is misaligned"),
        ("fix it\n<system-instruction>Rename the branch.</system-instruction>", "fix it"),
        ('see <pasted_content id="a1">the log</pasted_content id="a1">', "see the log"),
        ("Unknown command: /sort is what it prints", "Unknown command: /sort is what it prints"),
        ([{"type": "text", "text": "fix it"}, {"type": "text", "text": "[Image: source: a.png]"}], "fix it"),
        ("/commit", "/commit"),
        ("Implement the following plan: x", "Implement the following plan: x"),
        ([{"type": "image", "source": {}}], ""),
    ],
)
def test_what_a_person_sent_is_a_turn(tmp_path, sent, typed):
    assert after_a_turn(tmp_path, user(sent)) == [f"user {typed}".strip()]


def test_a_slash_command_is_a_turn_only_if_it_reaches_the_agent(tmp_path):
    notice = user("<local-command-stdout>ok</local-command-stdout>")
    assert after_a_turn(tmp_path, command("/review", "42"), user("body", isMeta=True)) == ["user /review 42"]
    assert after_a_turn(tmp_path, command("/theme"), notice, agent("idle")) == ["assistant idle"]
    assert after_a_turn(tmp_path, command("/plan", "it"), notice, agent("ok")) == [
        "user /plan it",
        "assistant ok",
    ]
    woken = user("<task-notification>x</task-notification>")
    assert after_a_turn(tmp_path, command("/theme"), woken, agent("built")) == ["assistant built"]


def test_a_message_typed_mid_turn_keeps_its_words_once_the_agent_acts(tmp_path):
    assert after_a_turn(tmp_path, queued("use tabs"), agent("ok")) == [
        "steer use tabs",
        "interjection use tabs",
        "assistant ok",
    ]


def test_an_unanswered_message_that_returns_as_the_reply_does_not_leak(tmp_path):
    before = [queued("use tabs"), agent("API Error", model="<synthetic>")]
    assert after_a_turn(tmp_path, *before) == ["steer", "interjection use tabs"]
    assert after_a_turn(tmp_path, *before, user("use tabs")) == ["steer", "user use tabs"]


def test_words_typed_with_a_denial_do_not_leak(tmp_path):
    events = events_of(
        write(tmp_path, [user("go"), call("1"), result("1", DENIAL + "never push", error=True)])
    )
    assert (events[2].status, events[3].event) == ("denied", "denial")
    assert "never push" not in repr(events[:4])
    assert [(event.kind, event.text, event.line) for event in events[4:]] == [("user_turn", "never push", 3)]


@pytest.mark.parametrize(
    ("output", "fields", "status"),
    [
        ("Exit code 1", {}, "error"),
        ("Exit code 137\n[Request interrupted by user for tool use]", {}, "interrupted"),
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", {}, "interrupted"),
        ("Blocked", {"toolDenialKind": "permission-rule"}, "denied"),
        ("PreToolUse:Bash hook error: not on main", {}, "denied"),
    ],
)
def test_failures_that_no_person_caused_are_no_denial_event(tmp_path, output, fields, status):
    assert after_a_turn(tmp_path, result("1", output, error=True, **fields)) == [f"result {status}"]


def test_an_interrupt_is_an_event_and_the_text_after_it_a_turn(tmp_path):
    assert after_a_turn(tmp_path, user("[Request interrupted by user] no")) == ["interrupt", "user no"]


def test_only_applied_edits_become_diffs(tmp_path):
    patch = {"filePath": "a.py", "structuredPatch": [{"lines": [" x", "-y", "+z", "+w"]}]}
    events = after_a_turn(
        tmp_path,
        call("1", "Edit", file_path="a.py"),
        call("2", "Write", file_path="b.py", content="1\n2\n3\n"),
        call("3", "Edit", file_path="c.py"),
        result("3", "not found", error=True),
        result("2", toolUseResult={"type": "create", "structuredPatch": []}),
        result("1", toolUseResult=patch),
    )
    assert events[3:] == ["result error", "diff b.py +3 -0", "diff a.py +2 -1"]


@pytest.mark.parametrize("id", ["REDACTED", None])
def test_calls_without_usable_ids_pair_in_order(tmp_path, id):
    records = [
        call(id, command="ls"),
        call(id, "Write", file_path="b.py", content="1"),
        result(id),
        result(id),
    ]
    events = after_a_turn(tmp_path, *(record | {"uuid": id} for record in records))
    assert events[2:] == ["result ok", "diff b.py +1 -0"]


def test_records_written_twice_count_once(tmp_path):
    records = [user("go", uuid="1"), agent("done", uuid="2")]
    assert story(tmp_path, records * 2) == ["user go", "assistant done"]


def test_parallel_results_and_rewound_turns_are_kept(tmp_path):
    records = [
        call("a", command="ls") | {"uuid": "1"},
        call("b", command="pwd") | {"uuid": "2", "parentUuid": "1"},
        result("a", uuid="3", parentUuid="1"),
        result("b", uuid="4", parentUuid="2"),
        user("first try", uuid="5", parentUuid="4"),
        agent("no", uuid="6", parentUuid="5"),
        user("second try", uuid="7", parentUuid="4"),
    ]
    expected = ["result ok", "result ok", "user first try", "assistant no", "user second try"]
    assert after_a_turn(tmp_path, *records)[2:] == expected


def test_turns_before_a_compaction_are_kept(tmp_path):
    boundary = {"type": "system", "subtype": "compact_boundary"}
    assert after_a_turn(tmp_path, boundary, user("so far", isCompactSummary=True)) == ["compaction"]


def test_a_subagents_file_has_no_events(tmp_path):
    path = write(tmp_path, [user("task", isSidechain=True), agent("done", isSidechain=True)])
    assert [(list(trace.events), trace.session.subagent) for trace in read_traces(path)] == [([], True)]


def test_a_turns_key_is_its_uuid_unless_redacted(tmp_path):
    events = events_of(write(tmp_path, [user("a", uuid="u1"), user("b", uuid="REDACTED"), user("c")]))
    assert [event.key for event in events] == ["u1", None, None]


def test_work_without_a_prompt_gets_an_empty_one(tmp_path):
    prompt, answer = events_of(write(tmp_path, [agent("done")]))
    assert (prompt.text, prompt.missing, answer.text) == ("", True, "done")


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation, "content": content}


def words(folder, *records):
    return [line for line in after_a_turn(folder, *records) if line.startswith(("user", "interjection"))]


WORK = agent("working")


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ([queue("remove"), WORK, user("next")], ["interjection tabs", "user next"]),
        ([queue("remove", "tabs"), WORK], ["interjection tabs"]),
        ([queue("remove"), WORK, queued("tabs"), WORK], ["interjection tabs"]),
        ([queued("tabs"), queue("remove"), WORK], ["interjection tabs"]),
        ([queue("dequeue"), user("tabs"), WORK, queue("remove"), WORK], ["user tabs"]),
        ([queue("remove"), WORK, user("tabs")], ["user tabs"]),
        ([queue("popAll", "tabs"), queue("remove"), WORK], []),
        ([queue("remove", "<task-notification>x</task-notification>"), WORK], []),
        ([WORK], []),
    ],
)
def test_a_queued_message_counts_once_where_it_arrived(tmp_path, rest, expected):
    assert words(tmp_path, queue("enqueue", "tabs"), WORK, *rest) == expected


def test_a_goal_that_is_set_mid_turn_is_an_interjection(tmp_path):
    notice = queued("Goal set: all green")
    notice["attachment"]["origin"] = {"kind": "auto-continuation"}
    queueing = [queue("enqueue", "Goal set: all green"), queue("remove")]
    for records in (queueing, [notice], [*queueing, notice]):
        assert words(tmp_path, *records, WORK) == ["interjection /goal all green"]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (f"{REFUSAL} The user provided the following reason for the rejection:  too big", ["user too big"]),
        (f"{DENIAL}too big\n\nNote: The user's next message may contain a correction.", ["user too big"]),
        (f"{DENIAL}too big\n<system-reminder>Plan mode is on.</system-reminder>", ["user too big"]),
        ("Permission for this tool use was denied. The user said:\ntoo big", ["user too big"]),
        (f"{DENIAL}(See attached image)", ["user [Image]"]),
        (f"{DENIAL}The user wants to clarify these questions.", []),
        (f"{REFUSAL} STOP what you are doing.", []),
    ],
)
def test_only_the_typed_part_of_a_rejection_is_the_reply(tmp_path, output, expected):
    records = [call("1"), result("1", output, error=True), WORK]
    assert words(tmp_path, *records) == expected
    results = [event for event in events_of(write(tmp_path, records)) if event.kind == "tool_result"]
    assert ["too big" in event.text for event in results] == [False]


def test_rejections_of_parallel_calls_are_one_reply_after_all_their_results(tmp_path):
    outputs = [DENIAL + "no", DENIAL + "no", DENIAL + "nor this", "<tool_use_error>Sibling tool call errored"]
    results = [result(str(number), output, error=True) for number, output in enumerate(outputs)]
    events = after_a_turn(tmp_path, *results, WORK)
    assert events[-3:] == ["result interrupted", "user no\nnor this", "assistant working"]


QUESTIONS = [{"question": "Which?", "options": [{"label": "CSV"}, {"label": "Both, zipped"}]}]


@pytest.mark.parametrize("has_details", [True, False])
@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("CSV", []),
        ("CSV, Both, zipped", []),
        ('Neither, I said "print"', ['interjection Neither, I said "print"']),
        ("CSV, and sorted", ["interjection and sorted"]),
    ],
)
def test_a_typed_answer_is_an_interjection(tmp_path, answer, expected, has_details):
    output = f'User has answered your questions: "Which?"="{answer}". You can now continue.'
    details = {"toolUseResult": {"answers": {"Which?": answer}}} if has_details else {}
    asked = call("1", "AskUserQuestion", questions=QUESTIONS)
    assert words(tmp_path, asked, result("1", output, **details), WORK) == expected


def test_a_note_beside_a_chosen_option_is_an_interjection(tmp_path):
    details = {
        "questions": QUESTIONS,
        "answers": {"Which?": "CSV"},
        "annotations": {"Which?": {"notes": "soon"}},
    }
    assert words(tmp_path, result("1", toolUseResult=details)) == ["interjection soon"]


@pytest.mark.parametrize(
    "outcome",
    [
        user("<local-command-stdout>ok</local-command-stdout>"),
        user("This skill can only be invoked by Claude, not directly by users."),
        {"type": "system", "subtype": "compact_boundary"},
    ],
)
def test_a_plain_command_that_stays_in_the_cli_is_no_turn(tmp_path, outcome):
    assert words(tmp_path, user("/tidy now"), outcome, user("next")) == ["user next"]


@pytest.mark.parametrize(("text", "kept"), [("I will sor", True), ("No response requested.", False)])
def test_an_answer_that_an_interrupt_cut_short_is_kept(tmp_path, text, kept):
    records = [user("sort"), agent(text, model="<synthetic>"), user("[Request interrupted by user]")]
    assert after_a_turn(tmp_path, *records) == ["user sort", *[f"assistant {text}"] * kept, "interrupt"]


def test_the_prompt_behind_the_pull_request_button_is_a_command(tmp_path):
    clicked = user("<create-pr-command>\nPush the branch. Do not force.\n</create-pr-command>")
    assert after_a_turn(tmp_path, clicked, agent("opened")) == ["user /create-pr", "assistant opened"]
