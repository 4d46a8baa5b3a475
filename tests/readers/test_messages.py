"""Lists of API messages that an agent's CLI sent, with its wrappers in them."""

import pytest

from readers.reading import brief
from turnsight.readers import read_messages

REFUSAL = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\n"
COMMAND = "<command-name>/{}</command-name>"
QUEUED = "<system-reminder>\nThe user sent a new message while you were working:\ntabs\n</system-reminder>"


def after_a_question(*messages):
    asked = {"type": "tool_use", "id": "1", "name": "AskUserQuestion", "input": {"questions": []}}
    opening = [{"role": "user", "content": "go"}, {"role": "assistant", "content": [asked]}]
    return [brief(event) for event in read_messages([*opening, *messages]).events][2:]


def texts(*parts):
    return [{"type": "text", "text": part} for part in parts]


def result(output):
    return [{"type": "tool_result", "tool_use_id": "1", "content": output}]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (result(f"{REFUSAL}too big"), ["result denied", "denial", "user too big"]),
        (result('Answered: "Which?"="print it". You can go on.'), ["result ok", "interjection print it"]),
        (result("ok") + texts(QUEUED), ["result ok", "interjection tabs"]),
        (texts(COMMAND.format("commit"), "Write a commit message."), ["user /commit"]),
        (texts(COMMAND.format("theme"), "<local-command-stdout>ok", "fix it"), ["user fix it"]),
        (texts("# Context from my IDE setup:\n## My request:\nfix it"), ["user fix it"]),
        ([*texts("<system-reminder>x</system-reminder>"), {"type": "image"}], ["user"]),
        (texts("<bash-input>ls</bash-input>"), []),
    ],
)
def test_the_persons_words_are_told_from_the_rest(content, expected):
    assert after_a_question({"role": "user", "content": content}) == expected


def test_a_call_that_codex_refused_is_denied():
    output = {"type": "function_call_output", "call_id": "2", "output": "`rm a` rejected: blocked by policy"}
    assert after_a_question(output) == ["result denied"]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "tool", "tool_call_id": "1", "content": f"{REFUSAL}too big"},
        {"type": "function_call_output", "call_id": "1", "output": f"{REFUSAL}too big"},
        {"role": "user", "content": result(f"{REFUSAL}too big")},
    ],
)
def test_a_rejections_words_are_one_reply_in_any_apis_messages(message):
    events = read_messages([{"role": "user", "content": "go"}, message, message]).events
    assert [event.kind for event in events if "too big" in repr(event)] == ["user_turn"]


@pytest.mark.parametrize("advice", ["", "\n\nIMPORTANT: After completing your current task, answer it."])
def test_a_queued_message_is_taken_out_of_the_result_that_carries_it(advice):
    queued = QUEUED.replace("tabs", f"tabs{advice}")
    messages = [{"role": "user", "content": content} for content in ("go", result(f"ok\n{queued}"))]
    _, output, interjection = read_messages(messages).events
    assert (output.text.strip(), brief(interjection)) == ("ok", "interjection tabs")
