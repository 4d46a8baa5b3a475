"""What is easy to misread in Gemini CLI's chats."""

import json

import pytest

from readers import conversation as c
from readers.reading import (
    added,
    assert_only_a_reply_holds,
    write,
)

SECRET = "never touch that file"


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


def user(content, **fields):
    return {"type": "user", "content": content, **fields}


def answer(*calls):
    return {"type": "gemini", "content": "", "model": "m", "toolCalls": list(calls)}


def call(name, output, status="success", **args):
    result = [{"functionResponse": {"response": {"output" if status == "success" else "error": output}}}]
    return {"id": name, "name": name, "args": args, "status": status, "result": result}


@pytest.mark.parametrize(
    "text",
    [
        "Here is the user's editor context as a JSON object. This is for your information only.\n{}",
        "Here is a summary of changes in the user's editor context, in JSON format.\n{}",
        "I ran the following shell command:\n```sh\nls\n```",
        "User has manually exited Plan Mode. Switching to Default mode.",
        "- **Workspace Directories:**\n  - /repo",
        "[System: You successfully executed a tool but returned an empty response.]",
    ],
)
def test_what_the_cli_writes_in_the_users_role_is_no_turn(tmp_path, text):
    assert added(tmp_path, c.gemini_log(), user(c.text(text))) == []


def test_a_person_may_start_like_the_cli(tmp_path):
    text = "I ran the following shell command: make, and it failed"
    assert added(tmp_path, c.gemini_log(), user(text)) == [f"user {text}"]


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("Please continue.", []),
        ("A hook says: run the tests", []),
        (f"{c.REPLY} <hook_context>", [f"user {c.REPLY}"]),
    ],
)
def test_a_continuation_that_shows_the_prompt_again_is_no_turn(tmp_path, sent, expected):
    assert added(tmp_path, c.gemini_log(), user(sent, displayContent=c.REPLY)) == expected


@pytest.mark.parametrize(
    ("shown", "expected"), [(None, "user"), ("@a.png", "user"), ("@a.png no", "user @a.png no")]
)
def test_an_image_alone_is_a_reply_without_words(tmp_path, shown, expected):
    image = [{"inlineData": {"mimeType": "image/png", "data": ""}}]
    assert added(tmp_path, c.gemini_log(), user(image, displayContent=shown)) == [expected]


def test_a_hint_steers_a_working_agent_and_prompts_an_idle_one(tmp_path):
    hint = c.text(
        "User steering update:\n<user_input>\nNot b.py\n</user_input>\nInternal instruction: go on."
    )
    listing = call("ls", "a.py")
    records = [
        answer(listing),
        user(hint + listing["result"]),
        {"type": "gemini", "content": "ok"},
        user(hint),
    ]
    expected = ["interjection Not b.py", "assistant ok", "user Not b.py"]
    assert added(tmp_path, c.gemini_log(), *records)[2:] == expected


def test_feedback_on_a_plan_is_the_reply_to_the_whole_step(tmp_path):
    output = f"Plan rejected. User feedback: {SECRET}\n\nThe plan is stored at: plan.md\nRevise it."
    plan = call("exit_plan_mode", output)
    records = [answer(plan, call("ls", "a.py")), user(plan["result"])]
    expected = ["result denied", "denial", "call search ls", "result ok", f"user {SECRET}"]
    assert added(tmp_path, c.gemini_log(), *records)[1:] == expected
    assert_only_a_reply_holds(SECRET, write(tmp_path, records))


@pytest.mark.parametrize(
    ("given", "typed"),
    [
        ("CSV", None),
        ("CSV, XML", None),
        ("Yes", None),
        ("CSV, and print it", "and print it"),
        ("No, XML", "No, XML"),
    ],
)
def test_only_a_typed_answer_is_the_persons(tmp_path, given, typed):
    questions = [{"options": [{"label": "CSV"}, {"label": "XML"}]}]
    asked = call("ask_user", json.dumps({"answers": {"0": given}}), questions=questions)
    assert added(tmp_path, c.gemini_log(), answer(asked))[2:] == [f"interjection {typed}"] * bool(typed)


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ("Tool execution denied by policy.", "denied"),
        ("Tool execution blocked: a hook", "denied"),
        ("No file", "error"),
    ],
)
def test_a_call_that_a_policy_stops_is_denied(tmp_path, error, status):
    assert added(tmp_path, c.gemini_log(), answer(call("ls", error, "error")))[1:] == [f"result {status}"]


def test_history_that_a_compression_writes_again_counts_once(tmp_path):
    records = [
        user(c.text("<state_snapshot>so far</state_snapshot>"), id="a"),
        {"id": "b", "type": "gemini", "content": c.text("Got it. Thanks for the additional context!")},
        user(c.text(c.REPLY), id="c"),
        {"id": "d", "type": "gemini", "content": c.text(c.SECOND_ANSWER)},
        {"$patch": {"removeIds": ["1", "2"]}},
        user("Go on", id="e"),
        {"id": "f", "type": "gemini", "content": c.text("Done"), "model": "m"},
    ]
    assert added(tmp_path, c.gemini_log(), *records) == ["user Go on", "assistant Done"]


@pytest.mark.parametrize(("second", "expected"), [(0, []), (5, ["user Go on", "assistant Done"])])
def test_a_restored_chat_is_told_from_a_live_one_by_being_written_at_once(tmp_path, second, expected):
    records = [
        user(c.text("Go on"), timestamp="2026-03-02T10:00:00.000Z"),
        {"type": "gemini", "content": c.text("Done"), "timestamp": f"2026-03-02T10:00:0{second}.002Z"},
    ]
    assert added(tmp_path, c.gemini_log(), *records) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_editor_context_in_the_same_message_leaves_the_persons_words(tmp_path, order):
    parts = [{"text": "Here is the user's editor context as a JSON object.\n{}"}, {"text": "Still wrong."}]
    assert added(tmp_path, c.gemini_log(), user(parts[::order])) == ["user Still wrong."]
