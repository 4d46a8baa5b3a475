"""What is easy to misread in Aider's chat history."""

import re

import pytest

from readers import conversation as c
from readers.reading import (
    brief,
    events_of,
    markdown_added,
    read,
    save,
)
from turnsight.readers import read_traces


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


TOKENS = "\n> Tokens: 1.2k sent, 30 received.  \n"
HEADER = "\n# aider chat started at 2026-03-01 10:00:00\n\n> Aider v0.86.2  \n"


def typed(text):
    return "\n" + "".join(f"#### {line}  \n" for line in text.split("\n"))


def answer(text):
    return f"\n{text}\n{TOKENS}"


def asked(question, given):
    return f"> {question} (Y)es/(N)o [Yes]: {given}  \n"


def chat(folder, text):
    return [brief(event) for event in events_of(save(folder, text), pytest.fail)]


PLAN = "Change the limit in a.py:\n\n1. Raise it to 20.\n2. Keep the rest."


@pytest.mark.parametrize("accepted", [asked("Edit the files?", "y"), ""])
@pytest.mark.parametrize("reasoning", ["", "<thinking-content-7b>\nHm.\n</thinking-content-7b>\n\n"])
def test_the_architects_plan_is_not_the_persons(tmp_path, accepted, reasoning):
    text = HEADER + typed("Go") + answer(reasoning + PLAN) + accepted + typed(PLAN) + answer("Edited.")
    assert [event.partition(" ")[0] for event in chat(tmp_path, text)] == ["user", "assistant", "assistant"]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (typed("ok"), ["user ok"]),
        (asked("Edit the files?", "y") + typed("Another wording"), []),
        (asked("Edit the files?", "n") + typed("No"), ["denial", "user No"]),
        ("> make  \n" + asked("Run shell command?", "n"), ["call run make", "result denied"]),
        ("> b.py  \n" + asked("Create new file?", "no"), ["call edit b.py", "result denied", "denial"]),
        ("> b.py  \n" + asked("Add file to the chat?", "n"), []),
        (
            typed("/lint") + typed("# Fix any errors below, if possible.") + answer("So."),
            ["user /lint", "assistant So."],
        ),
        (
            typed("/help why") + typed("# Question: why\n\n# Docs") + answer("So."),
            ["user why", "assistant So."],
        ),
        ("> Processing your request...  \n" + answer("So."), ["user", "assistant So."]),
        ("> make  \nmake test  \n" + asked("Run shell commands?", "y"), []),
    ],
)
def test_what_follows_an_answer(tmp_path, more, expected):
    assert chat(tmp_path, HEADER + typed("Go") + answer("ok") + more)[2:] == expected


HARD_TO_TELL_APART = (
    HEADER
    + typed("Explain it\n\nin short")
    + answer("#### Summary\n\nIt adds.\n\n#### Details\n\n> A quotation\n\nThat is all.")
    + typed("/test pytest")
    + "> session starts\n\n>   assert 1 == 2\nfailed  \n"
    + typed("/ask Why")
    + typed("Why")
    + answer("> You asked why\n\nIt subtracts.")
    + "> Applied edit to a.py  \n"
    + typed("Wrong again")
    + answer("Mended.")
)


@pytest.mark.parametrize("left", ["", " "])
def test_a_history_reads_the_same_whichever_lines_lost_their_spaces(tmp_path, left):
    expected = chat(tmp_path, HARD_TO_TELL_APART)
    assert [event for event in expected if event.startswith("user")] == [
        "user Explain it\n\nin short",
        "user Why",
        "user Wrong again",
    ]
    ends = [found.start() for found in re.finditer("  \n", HARD_TO_TELL_APART)]
    for end in ends:
        head, tail = HARD_TO_TELL_APART[: end + 3], HARD_TO_TELL_APART[end + 3 :]
        trimmed_head, trimmed_tail = (part.replace("  \n", f"{left}\n") for part in (head, tail))
        for text in (trimmed_head + tail, head + trimmed_tail, f"{head[:-3]}{left}\n{tail}"):
            assert [event.split() for event in chat(tmp_path, text)] == [event.split() for event in expected]


def test_a_heading_that_could_be_a_message_in_a_trimmed_file_gives_a_warning(tmp_path):
    text = HEADER + typed("Go") + "\nIt adds.\n\n#### Details\n\nThat is all.\n"
    assert len(chat(tmp_path, text)) == 2
    _, (warning,) = read(save(tmp_path, text.replace("  \n", "\n")))
    assert "line 10 (the two spaces at the end of Aider's lines were trimmed" in warning
