import json
from math import nan

import pytest

from turnsight import InputError
from turnsight.evaluation.labels import Label, Place, match_labels, read_labels

ROWS = [
    {"file": "a b.jsonl", "reply_line": 12, "correction": False},
    {"file": "a b.jsonl", "reply_line": 1234, "correction": True, "kinds": ["not_done", "drift"], "group": 7},
]
EXPECTED = {
    "a b.jsonl": [
        Label("a b.jsonl", 12, False, (), "a b.jsonl", None),
        Label("a b.jsonl", 1234, True, ("not_done", "drift"), "7", None),
    ]
}
HEADER = "file,reply_line,correction,kinds,group\n"
SAVED = {
    "lines": "\n".join(map(json.dumps, ROWS)),
    "data frame's lines": "\n".join(
        json.dumps({"kinds": nan, "group": nan} | row | {"reply_line": row["reply_line"] / 1}) for row in ROWS
    ),
    "array": json.dumps(ROWS, indent=2),
    "commas": HEADER + 'a b.jsonl,12,FALSE,,\na b.jsonl,"1,234",TRUE,"not_done, drift",7\n',
    "data frame": f",{HEADER}0,a b.jsonl,12.0,False,[],NA\n"
    "1,a b.jsonl,1234.0,True,\"['not_done', 'drift']\",7",
    "German": "sep=;\nfile;reply_line;correction;kinds;group\na b.jsonl;12,00;FALSCH\n"
    "a b.jsonl;1.234;WAHR;not_done,drift;7\n;;;;\n",
    "tabs": "file\treply_line\tcorrection\tkinds\tgroup\t\na b.jsonl\t12\t0\n"
    "a b.jsonl\t1234\t1\tnot_done|drift\t7",
    "typed": "My labels, March\n\nFile, Reply line, Correction, Kinds, Group\na b.jsonl, 12, no\n\n"
    "a b.jsonl , 1234, Yes, Not done; Drift, 7\n",
    "joined": f"{HEADER}a b.jsonl,12,false,,\n{HEADER}a b.jsonl,1234,true,not_done;drift,7\n",
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
@pytest.mark.parametrize("form", SAVED)
def test_labels_are_read_as_people_and_spreadsheets_save_them(tmp_path, form, encoding, newline):
    (tmp_path / "labels").write_text(SAVED[form], encoding=encoding, newline=newline)
    assert read_labels(tmp_path / "labels") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "labels: holds no label"),
        (HEADER, "labels: holds no label"),
        ("a.jsonl,12,true", "not a table whose header has a `correction` column"),
        (f"Title\n{HEADER}a,12,", "labels:3: `correction` must be true or false; found nothing"),
        (f"{HEADER}a,12,0.7", "labels:2: `correction` must be true or false; found '0.7'"),
        (f"{HEADER}a,12.5,1", "labels:2: `reply_line` must be a line number from 1; found '12.5'"),
        (f"{HEADER}a,1.000,1", "labels:2: 1.000 could be 1 or 1000"),
        (f"{HEADER}a,12,1,drift,quality,team", "labels:2: more cells than the header has"),
        (f"{HEADER}a,12,1,drfit", "found 'drfit'"),
        ("file,correction,Correction\na,1,0", "labels:1: two columns are named `correction`"),
        ('{"file": "a", "reply_line": true, "correction": true}', "labels:1: `reply_line` must be"),
        (json.dumps(ROWS[0]) + '\n\n{"file": ', "labels:3: not JSON"),
        (json.dumps([ROWS[0], 3]), "labels: label 2: a label must be a JSON object"),
        (json.dumps(ROWS)[:-1], "labels: not a JSON array"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, cause):
    (tmp_path / "labels").write_text(text)
    with pytest.raises(InputError) as raised:
        read_labels(tmp_path / "labels")
    assert cause in str(raised.value)


def places(agent="claude_code", lines=((5, 8), (12, 13), (20, 20))):
    """Three turns with a reply, of which the last shares its boundary's record, and one without."""
    answered = [Place(line, True, reply, agent, f"id{index}") for index, (line, reply) in enumerate(lines)]
    return [*answered, Place(30, False, None, agent, "last")]


def match(places, *rows):
    """The row that each boundary got, counted from 1, and the warnings."""
    labels = [
        Label("chat", line, correction, tuple(kinds), "", None, f"id{number - 1}", f"labels:{number}")
        for number, (line, correction, *kinds) in enumerate(rows, 1)
    ]
    warnings = []
    matched = match_labels(labels, places, warnings.append)
    return {index: int(label.origin[7:]) for index, label in matched.items()}, warnings


@pytest.mark.parametrize(("line", "index"), [(8, 0), (6, 0), (13, 1), (20, 2)])
def test_a_label_on_a_reply_or_between_it_and_its_boundary_belongs_to_that_turn(line, index):
    assert match(places(), (line, True)) == ({index: 1}, [])


@pytest.mark.parametrize("line", [1, 5, 9, 12, 19, 21, 30, 31, 999])
def test_any_other_line_is_refused_and_never_moves_to_another_turn(line):
    matched, (warning,) = match(places(), (line, True))
    assert matched == {}
    assert warning.startswith(f"labels:1: not used: line {line} of chat is ")


def test_the_second_copy_of_a_codex_prompt_is_the_same_reply():
    assert match(places("codex"), (9, True), (15, True))[0] == {0: 1}


@pytest.mark.parametrize("other", [(8, False), (9, False), (8, True, "quality")])
def test_labels_that_contradict_each_other_are_both_refused(other):
    matched, warnings = match(places("codex"), (8, True, "drift"), (13, False), other)
    assert matched == {1: 2}
    assert [warning.split(": ")[0] for warning in warnings if "contradict" in warning] == [
        "labels:1",
        "labels:3",
    ]


def test_a_repeated_label_counts_once_and_keeps_its_kinds():
    assert match(places(), (8, True), (8, True, "drift")) == (
        {0: 2},
        ["labels:1: not used: it repeats labels:2"],
    )


def test_a_label_on_the_reply_wins_over_one_before_it():
    matched, (warning,) = match(places(), (7, True), (8, False))
    assert (matched, warning[:8]) == ({0: 2}, "labels:1")


@pytest.mark.parametrize("line", [None, 1], ids=["no lines", "all on one line"])
def test_the_id_names_the_turn_where_a_line_cannot(line):
    assert match(places(lines=[(line, line)] * 2), (line, True), (line, False), (line, True))[0] == {
        0: 1,
        1: 2,
    }
