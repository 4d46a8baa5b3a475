"""Interjections, slash commands and replies without words, from events to rows."""

from dataclasses import replace

import pytest

import turnsight
from turnsight.scoring.table import table_lines
from turnsight.trace import Assistant, Interjection, UserTurn, event_from_json, event_to_json

SAID = Interjection("No, that is the wrong file.", line=3)
EVENTS = [UserTurn("Sort the menu."), Assistant("Starting."), SAID, Assistant("Sorted.")]
EVENTS += [UserTurn("Thanks. Now print it."), Assistant("Printed.")]


@pytest.fixture(scope="module")
def light():
    return turnsight.load("turnsight-light")


def test_an_interjection_is_read_and_changes_nothing_else(light):
    first, second = light.score(EVENTS)
    reading = light.read(SAID.text).p_correction
    assert first.to_json()["interjections"] == [{"line": 3, "p_correction": reading}]
    assert [replace(first, interjections=()), second] == light.score([e for e in EVENTS if e is not SAID])


def test_an_interjection_survives_json(light):
    assert event_from_json(event_to_json(SAID), 3) == SAID
    row = light.score(EVENTS, text=True)[0]
    assert turnsight.Score.from_json(row.to_json()) == row
    assert any(line.endswith(f"(line 3): {SAID.text}") for line in table_lines(row, None))


def test_a_live_conversation_reads_an_interjection(light):
    live = light.conversation()
    live.push_all(EVENTS[:4])
    assert live.score().interjections
    assert live.score() == light.score(EVENTS[:4])[0]


@pytest.mark.parametrize("text", ["", " \n", "[Image #1]", "[Image #1] [Image #2]"])
def test_a_reply_without_words_has_no_reading(light, text):
    row = light.score([*EVENTS[:2], UserTurn(text), Assistant("I see.")])[0]
    assert (row.reply.p_correction, row.reply.kinds) == (None, None)


@pytest.mark.parametrize(
    ("text", "command"),
    [
        *((text, True) for text in ("/commit", "/review 12", "/git:push --force origin", "/fix src/a.py")),
        *((text, False) for text in ("/fix the menu is wrong", "/usr/bin/env", "/tmp", "run /commit", "/")),
        ("/fix 菜单还是不对", False),
    ],
)
def test_a_reply_says_whether_it_is_only_a_command(light, text, command):
    assert light.score([*EVENTS[:2], UserTurn(text)])[0].reply.command is command
