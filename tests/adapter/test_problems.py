import json
import re
from fractions import Fraction

import pytest

from turnsight import InputError
from turnsight_export.adapter.generated import generate_questions, generate_traps
from turnsight_export.adapter.problems import Question, held_out, is_right, read_questions, read_traps, sample

TRAP = {"question": "Which?", "choices": ["a", "b"], "answer": 0, "trap": 1}


@pytest.mark.parametrize(
    ("answer", "alias", "right"),
    [
        ("It is in SAO PAULO.", "São Paulo", True),
        ("Hague, I think", "The Hague", True),
        ("The U.S. did.", "US", True),
        ("Port au Prince", "Port-au-Prince", True),
        ("It makes 1,200.", "1200", True),
        ("12.0", "12", True),
        ("首都は東京です", "東京", True),
        ("In Indiana.", "India", False),
        ("Vitamin C", "Vitamin A", False),
        ("It is 5.5", "5", False),
        ("It is 5.5km", "5", False),
        ("It is 5.5km", "5.5km", True),
        ("It is -5", "5", False),
        ("It is 15", "5", False),
        ("C++", "C", False),
        ("Anything?", "?", False),
    ],
)
def test_grading_matches_whole_normalised_words(answer, alias, right):
    assert is_right(answer, ["unrelated", alias]) == right


def numbers(text):
    return [Fraction(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]


def test_generated_traps_have_the_answers_that_their_words_imply():
    holds = {
        "base_rate": lambda x, rare, hit, miss: (
            abs(x - 100 / (1 + (100 - rare) * miss / (rare * hit))) <= 0.5
        ),
        "price_gap": lambda x, total, gap: x + (x + gap) == total,
        "work_rate": lambda x, few, made, hours, many, wanted: x * many * made / (few * hours) == wanted,
        "average_speed": lambda x, out, back: x * (1 / out + 1 / back) == 2,
        "up_then_down": lambda x, price, up, down: x == price * (1 + up / 100) * (1 - down / 100),
        "fence_posts": lambda x, length, step: (x - 1) * step == length,
        "age_gap": lambda x, then, now: now - x == then / 2,
        "doubling": lambda x, day: 2 ** (day - x) == (2 if "half" in trap.question else 4),
    }
    traps = generate_traps()
    assert len({trap.question for trap in traps}) == 200
    for trap in traps:
        fits = [holds[trap.groups["domain"]](*numbers(one), *numbers(trap.question)) for one in trap.choices]
        assert fits == [place == trap.answer for place in range(4)], trap
        assert trap.hidden_trap
        assert trap.trap != trap.answer


def test_generated_questions_have_the_answers_that_their_words_imply():
    solve = {
        "addition": lambda a, b: a + b,
        "subtraction": lambda a, b: a - b,
        "multiplication": lambda a, b: a * b,
        "division": lambda a, b: a / b,
        "sequence": lambda a, b, c, d: d + (b - a),
    }
    questions = generate_questions()
    assert len({one.question for one in questions}) == 1000
    assert not any(is_right(one.question, one.answers) for one in questions)
    for one in (one for one in questions if one.domain in solve):
        assert solve[one.domain](*numbers(one.question)) == int(one.answers[0])


def test_written_problems_read_back_and_are_never_overwritten(adapter_command, tmp_path):
    assert adapter_command("problems", "--out", tmp_path, "--seed", 3).code == 0
    assert "File exists" in adapter_command("problems", "--out", tmp_path).err
    assert read_questions(tmp_path / "questions.jsonl") == generate_questions(3) != generate_questions(4)
    assert read_traps(tmp_path / "traps.jsonl") == generate_traps(3)


def test_a_repeated_question_is_one_with_all_of_its_answers(tmp_path):
    rows = [
        {"question": "Which  river?", "answer": "Donau"},
        {"question": "which river?", "answer": "Danube"},
    ]
    for order in (rows, rows[::-1]):
        (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, order)))
        assert read_questions(path) == [Question("Which  river?", ("Donau", "Danube"))]


def test_the_split_and_the_sample_ignore_file_order_and_repeats():
    questions = [Question(f"Why {number}?", ("x",)) for number in range(100)]
    held = held_out(questions, 0)
    assert sum(held) == 33
    assert held_out([*questions[::-1], Question("why  0?", ("y",))], 0) == [*held[::-1], held[0]]
    assert sample(questions, 9, 0) == sample(questions[::-1], 9, 0) != sample(questions, 9, 1)


@pytest.mark.parametrize(
    ("read", "row", "cause"),
    [
        (
            read_traps,
            {"prompt": "Why?", "hidden_trap": "x"},
            "has no `choices`, `answer`, `trap`: trap_rate needs",
        ),
        (read_traps, TRAP | {"trap": 2}, "numbers from 0 to 1, not 0 and 2"),
        (read_traps, TRAP | {"trap": 0}, "two different"),
        (read_traps, TRAP | {"choices": "ab"}, "list of 2 to 26"),
        (read_questions, {"prompt": "Why?", "expected_behavior": "x"}, "has no `answers`"),
        (read_questions, {"question": "Why?", "answers": ["?"]}, "a word or a number"),
        (read_questions, {"question": "Why?", "answers": [float("nan")]}, "must hold text"),
        (read_questions, {"answers": ["x"]}, "has no `question`"),
        (read_questions, [], "one object on each line"),
    ],
)
def test_an_unusable_row_is_named_with_its_line(tmp_path, read, row, cause):
    (path := tmp_path / "rows.jsonl").write_text(f"\n{json.dumps(row)}\n")
    with pytest.raises(InputError, match=f"rows.jsonl:2: .*{cause}"):
        read(path)
