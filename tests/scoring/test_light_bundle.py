import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnsight
from bundles import forecasts, through_torch
from made_up import conversation
from turnsight.scoring import tokenizer
from turnsight.scoring.tokenizer import Wordwise
from turnsight.trace import Assistant, Diff, Thinking, ToolResult, UserTurn
from turnsight_export.bundle import DEFAULT_CHECKPOINT, export_bundle

CHECKPOINT = DEFAULT_CHECKPOINT.with_name("turnsight-light")


@pytest.fixture(scope="module")
def model(light):
    return light


def test_it_is_within_20_mb(model):
    assert sum(path.stat().st_size for path in model.bundle.folder.iterdir()) <= 20_000_000


def test_its_checkpoint_reproduces_it(model, tmp_path):
    export_bundle(tmp_path / "again", CHECKPOINT)
    events, _ = conversation(3, max_calls=20)
    shipped = forecasts(model.score(events))
    assert forecasts(turnsight.load(tmp_path / "again").score(events)) == pytest.approx(shipped, abs=1e-5)
    assert turnsight.load(tmp_path / "again").score(events)[0].reply.kinds == pytest.approx(
        model.score(events)[0].reply.kinds, abs=1e-5
    )
    assert through_torch(CHECKPOINT, events) == pytest.approx(shipped, abs=1e-5)


def test_it_reads_replies_and_they_do_not_move_the_forecast(model):
    turn = [UserTurn("Fix the date on the invoice page."), Assistant("I changed how it is formatted.")]
    (angry,), (glad,) = (
        model.score([*turn, UserTurn(text)]) for text in ("it's still wrong", "thanks, commit it")
    )
    assert angry.reply.p_correction > 0.5 > model.base_rate > glad.reply.p_correction
    assert max(angry.reply.kinds, key=angry.reply.kinds.get) == "not_done"
    assert angry.p_correction == glad.p_correction == model.score(turn)[0].p_correction


def test_earlier_replies_move_it_from_beyond_the_window(model):
    def forecast(reply):
        filler = [Assistant(f"Step {number}.") for number in range(30)]
        opening = [UserTurn("Fix the date."), Assistant("Fixed."), UserTurn(reply), *filler]
        return model.score([*opening, UserTurn("Now the total."), *filler], last=True)[0].p_correction

    assert forecast("it's still wrong") > forecast("thanks, go ahead")


def test_a_reading_depends_on_its_reply_alone(model):
    events, _ = conversation(6)
    replies = [event for event in events if isinstance(event, UserTurn)][1:]
    alone = [
        model.score([UserTurn("Go."), Assistant("Done."), reply])[0].reply.p_correction for reply in replies
    ]
    assert [score.reply.p_correction for score in model.score(events)[:-1]] == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(
    ("make", "below", "cap"),
    [
        # Spaces in the middle, which rendering clips away, change the length and nothing else.
        (lambda n: Thinking("plan " * 60 + " " * (n - 600) + "next " * 60), None, 600),
        (lambda n: ToolResult("line\n" * 90 + " " * (n - 900) + "more\n" * 90, "ok", 50), 900, 1000),
        (lambda n: ToolResult("fine", "ok", raw_len=n), 100, 1000),
        (lambda n: Diff("a.py", n, 1, ["+x"]), 2, 60),
        (lambda n: Diff("a.py", 1, n, ["-x"]), 2, 60),
        (lambda n: Diff("a.py", 1, 1, ["+x" * 700] * n), 1, 60),
    ],
)
def test_lengths_past_the_corpus_caps_do_not_move_it(model, make, below, cap):
    def forecast(length):
        return model.score([UserTurn("Tidy the module."), make(length), Assistant("Tidied.")])[0].p_correction

    assert forecast(cap) == forecast(cap * 3) == forecast(cap * 50)
    assert below is None or forecast(below) != forecast(cap)


def test_its_tokenizer_loses_no_script(model):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(model.bundle.file("tokenizer.json")))
    text = "まだ動かない, не работает, لا يعمل 🙃"
    assert tokenizer.decode(tokenizer.encode(text).ids) == text


@pytest.fixture(scope="module")
def tokenizers(model):
    whole = tokenizer.Tokenizer.from_file(model.bundle.file("tokenizer.json"), 24)
    return whole, Wordwise(whole, 24)


BITS = [
    *("the", "Test", "s", "S", "'", "'ll", "'Re", "_", ".", "0", "42", " ", "  ", "\n", "\r", "\t"),
    *(
        "é",
        "→",
        "語",
        "Σ",
        "İ",
        "\u212a",
        "²",
        "\ud800",
        "\x1b",
        "\x7f",
        "\x0c",
        "\x1c",
        "\x85",
        "\xa0",
        "\u180e",
    ),
]


@settings(max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(BITS) | st.text(max_size=2), max_size=30).map("".join))
def test_tokenising_word_by_word_changes_no_token(tokenizers, text):
    whole, wordwise = tokenizers
    assert list(wordwise(text)) == whole(text)
