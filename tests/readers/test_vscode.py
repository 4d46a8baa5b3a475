"""Copilot Chat in VS Code."""

import pytest

from readers import conversation as c
from readers.reading import events_of, read, story, write
from turnsight.readers import read_traces


def request(text, *response, **fields):
    return {"requestId": text, "message": {"text": text}, "response": list(response), **fields}


def document(*requests):
    return {"responderUsername": "GitHub Copilot", "requests": list(requests)}


def tool(name, **fields):
    return {"kind": "toolInvocationSerialized", "toolId": name, "toolCallId": "1", **fields}


def response(folder, *parts):
    return story(folder, [document(request("Go.", *parts))])[1:]


def test_an_answer_is_one_message_with_its_file_names(tmp_path):
    reference = {"kind": "inlineReference", "inlineReference": {"uri": {"path": "/repo/a.py"}}}
    parts = [{"value": "See "}, reference, {"kind": "thinking", "value": ""}, {"value": ":\n```\nx\n```"}]
    assert response(tmp_path, *parts) == ["assistant See `a.py`:\n```\nx\n```"]


def test_the_fence_around_an_edit_is_not_an_answer(tmp_path):
    events = story(tmp_path, [c.vscode_json()])
    assert [event for event in events if event.startswith("assistant")] == [
        f"assistant {answer}" for answer in (c.FIRST_ANSWER, c.SECOND_ANSWER)
    ]


@pytest.mark.parametrize(
    ("approval", "events"),
    [
        (False, ["result denied", "denial"]),
        ({"type": 5}, ["result denied", "denial"]),
        ({"type": 0, "source": "hook"}, ["result denied"]),
        ({"type": 4}, []),
    ],
)
def test_a_command_that_was_denied_or_whose_end_is_not_recorded(tmp_path, approval, events):
    part = tool(
        "run_in_terminal", isConfirmed=approval, toolSpecificData={"kind": "terminal", "command": "ls"}
    )
    assert response(tmp_path, part) == ["call run ls", *events]


def test_tools_and_subagents(tmp_path):
    reading = tool(
        "copilot_readFile", invocationMessage={"value": "Reading", "uris": {"file:///c%3A/a.py#1-9": {}}}
    )
    failed = tool(
        "mcp_db_query", resultDetails={"isError": True, "output": [{"isText": True, "value": "no"}]}
    )
    events = response(tmp_path, reading, reading | {"subAgentInvocationId": "9"}, failed)
    assert events == ["call read c:/a.py", "result ok", "call external mcp_db_query", "result error"]


@pytest.mark.parametrize("mark", [{"confirmation": "Continue"}, {"isSystemInitiated": True}])
def test_a_request_that_nobody_typed_continues_the_turn(tmp_path, mark):
    requests = request("Go.", {"value": "One."}), request("@agent Continue", {"value": "Two."}, **mark)
    assert story(tmp_path, [document(*requests)]) == ["user Go.", "assistant One.", "assistant Two."]


def test_a_slash_command_an_image_and_a_cancelled_response(tmp_path):
    command = request(
        "x", message={"text": "@workspace /fix", "parts": [{"kind": "agent", "text": "@workspace"}]}
    )
    records = [document(command, request("", {"value": "I"}, modelState={"value": 2}))]
    assert story(tmp_path, records) == ["user /fix", "user", "assistant I", "interrupt"]


def test_typed_answers_and_a_rejected_plan(tmp_path):
    questions = [{"id": "a"}, {"id": "b"}, {"id": "c", "password": True}]
    data = {"a": {"selectedValue": "Red"}, "b": {"freeformValue": "Neither"}, "c": "hunter2"}
    asked = {"kind": "questionCarousel", "questions": questions, "data": data}
    plan = {"kind": "planReview", "content": "A plan.", "data": {"rejected": True, "feedback": "Too much."}}
    events = ["interjection Neither", "assistant A plan.", "denial", "user Too much."]
    assert response(tmp_path, asked, plan) == events


def test_a_request_that_was_edited_keeps_its_turn_and_a_queued_one_has_none(tmp_path):
    records = [
        {"kind": 0, "v": document(request("One.", {"value": "1"}))},
        {"kind": 2, "k": ["requests"], "v": [request("Two.", {"value": "2"})]},
        {"kind": 2, "k": ["requests"], "i": 1, "v": [request("Three.")]},
        {"kind": 1, "k": ["pendingRequests"], "v": [{"request": request("Four.")}]},
        {"kind": 2, "k": ["requests", 1, "response"], "v": [{"value": "3"}]},
        {"kind": 3, "k": ["requests", 1, "result"]},
    ]
    events = events_of(write(tmp_path, records), pytest.fail)
    assert [(event.text, event.line) for event in events] == [
        *(("One.", None), ("1", None), ("Two.", 2), ("2", 2), ("Three.", 3), ("3", 5))
    ]


def test_a_change_to_a_request_that_is_not_there_is_damage(tmp_path):
    stray = {"kind": 2, "k": ["requests", 7, "response"], "v": [{"value": "Lost."}]}
    events, (warning,) = read(write(tmp_path, [*c.vscode_log(), stray]))
    assert events == read(write(tmp_path, c.vscode_log()))[0]
    assert "1 damaged record at line 10" in warning


@pytest.mark.parametrize(
    ("uri", "project"),
    [
        ("file:///home/dev/my%20shop", "/home/dev/my shop"),
        ("file:///c%3A/shop", "c:/shop"),
        ("vscode-remote://wsl%2Bubuntu/srv/shop", "/srv/shop"),
    ],
)
def test_the_project_is_the_workspaces_folder(tmp_path, uri, project):
    write(tmp_path, [{"folder": uri}], "workspace.json")
    (trace,) = read_traces(write(tmp_path, c.vscode_log(), "chatSessions/s.jsonl"))
    assert (trace.session.id, trace.session.project, trace.session.started_at) == ("s", project, c.TIME)


@pytest.mark.parametrize(
    ("last_part", "state", "delay", "kind"),
    [
        (tool("copilot_readFile"), 1, 30, "interjection"),
        (tool("copilot_readFile"), 1, 20_000, "user"),
        (tool("copilot_readFile"), 2, 30, "user"),
        (tool("copilot_readFile", isConfirmed=False), 1, 30, "user"),
        (tool("task_complete"), 1, 30, "user"),
        ({"value": "Done."}, 1, 30, "user"),
    ],
)
def test_a_request_that_is_sent_between_two_steps_steers(tmp_path, last_part, state, delay, kind):
    first = request("Go.", last_part, modelState={"value": state, "completedAt": c.MILLISECONDS})
    second = request("Use tabs.", {"value": "I will."}, timestamp=c.MILLISECONDS + delay)
    assert story(tmp_path, [document(first, second)])[-2:] == [f"{kind} Use tabs.", "assistant I will."]
