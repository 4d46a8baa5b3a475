"""Chat messages in `push`, and the readings that `push` and `read` return."""

import json
from dataclasses import asdict

import pytest
from msgspec.structs import replace

ASK, CORRECTION = "Make the tests pass.", "No, they still fail."
EDIT, RUN = {"file_path": "app.py", "old_string": "a", "new_string": "b"}, {"command": "pytest"}
CALLS = [("1", "Edit", EDIT, "Edited."), ("2", "Bash", RUN, "1 failed, 2 passed\nExit code: 1")]
OPENAI = [
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
            for id, tool, args, _ in CALLS
        ],
    },
    *({"role": "tool", "tool_call_id": id, "content": output} for id, _, _, output in CALLS),
]
RESPONSES = [
    item
    for id, tool, args, output in CALLS
    for item in (
        {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(args)},
        {"type": "function_call_output", "call_id": id, "output": output},
    )
]
ANTHROPIC = [
    {
        "role": "assistant",
        "content": [
            {"type": "tool_use", "id": id, "name": tool, "input": args} for id, tool, args, _ in CALLS
        ],
    },
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": id, "content": out} for id, _, _, out in CALLS],
    },
]


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


@pytest.mark.parametrize("opening", [[{"role": "system", "content": "Be brief."}], [assistant("Hello!")]])
@pytest.mark.parametrize("work", [OPENAI, RESPONSES, ANTHROPIC], ids=["chat", "responses", "anthropic"])
def test_messages_pushed_one_by_one_score_as_the_whole_list_does(client, model, opening, work):
    messages = [*opening, user(ASK), *work, assistant("Done."), user(CORRECTION), *work, assistant("Done.")]
    rows = model.score(messages)
    live = client.call("open")
    readings = [client.call("push", **live, event=message) for message in messages]
    row = client.call("score", **live)
    assert list(filter(None, readings)) == [asdict(each.reply) for each in rows[:-1]]
    assert (row["turn"], row["events"]) == (rows[-1].turn, 5)
    assert row["evidence"][0]["code"] == "success_claimed_over_failure"
    assert row["p_correction"] == pytest.approx(rows[-1].p_correction, abs=1e-5)


def test_the_library_takes_messages_and_events_in_one_conversation(model):
    live = model.conversation()
    assert live.push(user(ASK)) is None
    assert live.push({"kind": "assistant", "text": "Done.", "role": "mine"}) is None
    assert live.push(user([{"type": "text", "text": CORRECTION}])) == model.read(CORRECTION)


def test_a_list_returns_the_reading_of_its_last_reply_and_read_gives_the_same(client):
    events = [user(ASK), assistant("Done."), user("Thanks!"), assistant("Welcome."), user(CORRECTION)]
    reading = client.call("push", **client.call("open"), events=[*events, assistant("Sorry.")])
    assert reading == client.call("read", text=CORRECTION)
    assert (
        reading["kinds"]
        and reading["p_correction"] > 0.5 > client.call("read", text="Thanks!")["p_correction"]
    )


@pytest.mark.parametrize("text", ["half an emoji: \ud83d", "long " * 100_000], ids=len)
def test_read_takes_any_text(client, text):
    assert 0 <= client.call("read", text=text)["p_correction"] <= 1


def test_a_message_without_words_has_no_reading(client):
    assert client.call("read", text="")["p_correction"] is None


def test_read_names_a_bundle_that_cannot_read(client, model, monkeypatch):
    monkeypatch.setattr(model, "config", replace(model.config, format=1, reply=None, language=None))
    assert client.refusal("read", text=CORRECTION).startswith("bundle_error")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "human", "content": "Hi."}, "'human' is unknown"),
        ({"type": "user_turn", "text": "Hi."}, "'user_turn' is unknown"),
        ({"role": "user", "text": "Hi."}, "has no `content`"),
        ({"role": "assistant", "text": "Hi."}, "has no `content`"),
        (user(7), "wrong type"),
        (assistant(["Hi."]), "wrong type"),
        (assistant([{"type": "tool_use"}]), "has no `name`"),
    ],
)
def test_a_bad_message_is_refused_and_leaves_the_open_calls_as_they_were(client, model, message, cause):
    live, (calls, results) = client.call("open"), ANTHROPIC
    client.call("push", **live, events=[user(ASK), calls])
    refusal = client.refusal("push", **live, events=[results, message])
    assert refusal.startswith("invalid_params: event 2: ") and cause in refusal
    client.call("push", **live, event=results)
    (expected,) = model.score([user(ASK), calls, results])
    assert client.call("score", **live)["p_correction"] == pytest.approx(expected.p_correction, abs=1e-5)
