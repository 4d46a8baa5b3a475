import json
import os
import shutil
import subprocess
import sys
import zlib
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest
from markdown_it import MarkdownIt

import turnsight
from made_up import write_lines
from turnsight.batch import quotes
from turnsight.batch.cache import cache_path
from turnsight.cli import main
from turnsight.scanning.rules import sentences
from turnsight.scanning.rules.confidence import confidence
from turnsight.scanning.rules.sentences import typed_sentences

PNPM = "Always use pnpm in this repository."
PNPM_AGAIN = "We use pnpm here, not the other one."
EMOJI = "Never put an emoji in a commit message."
CHORE = "commit and push the changes"
# For a word in a text: the probability of a standing instruction, and of a correction.
TOPICS = {"pnpm": (0.4, 0.1), "emoji": (0.5, 0.1), "snapshot": (0.1, 0.9), "broken": (0.001, 0.9)}


def direction(seed):
    vector = np.random.default_rng(zlib.crc32(seed.encode())).normal(size=256)
    return vector / np.linalg.norm(vector)


class StandIn(turnsight.Model):
    """It scores like turnsight-light. To it, texts that share a word of `TOPICS` mean the same."""

    def meaning(self, text):
        self.seen.append(text)
        topic = self._topic(text)
        vector = 2 * direction(topic or text) + direction(text)
        return turnsight.Meaning(TOPICS[topic][0] if topic else 0.001, vector / np.linalg.norm(vector))

    def read(self, text):
        return turnsight.Reply(None, TOPICS.get(self._topic(text), (0, 0.1))[1])

    def _topic(self, text):
        return next((topic for topic in TOPICS if topic in text.lower()), None)


@pytest.fixture(scope="module")
def loaded():
    return StandIn(turnsight.load("turnsight-light").bundle.folder)


@pytest.fixture
def stand_in(loaded, monkeypatch):
    loaded.seen = []
    monkeypatch.setattr("turnsight.scanning.rules.can_find_rules", lambda model: model is loaded)
    return loaded


@pytest.fixture
def find(stand_in, tmp_path):
    return lambda **options: turnsight.rules(tmp_path / "chats", model=stand_in, **options).rules


@pytest.fixture
def say(chat, tmp_path):
    """Writes one conversation in the repository `shop`, on a day in March 2026."""

    def write(day, *prompts, name=None, **options):
        options = {"day": f"2026-03-{day:02}", "project": str(tmp_path / "shop")} | options
        return chat(tmp_path / "chats" / f"{name or day}.jsonl", *prompts, **options)

    (tmp_path / "shop").mkdir()
    return write


@pytest.fixture
def run(stand_in, tmp_path, capsys, monkeypatch):
    def invoke(*args):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            if "--model" not in args:
                patch.setattr("turnsight.cli.rules.load", lambda *_, **__: stand_in)
            patch.setattr(sys, "argv", ["turnsight", "rules", str(tmp_path / "chats"), *map(str, args)])
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return invoke


def write_file(path, text, day, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    os.utime(path, (datetime(2026, 3, day).timestamp(),) * 2)
    return path


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("It works now. Never skip the hooks!", ["It works now.", "Never skip the hooks!"]),
        ("1. Use tabs in Go files\n- keep the lines short", ["Use tabs in Go files", "keep the lines short"]),
        (
            "Use a tool, e.g. `a. b` or ruff. Then stop there",
            ["Use a tool, e.g. `a. b` or ruff.", "Then stop there"],
        ),
        ("テストを先に書いて。コミットは日本語で。", ["テストを先に書いて。", "コミットは日本語で。"]),
        ("हमेशा हिंदी में जवाब दो", ["हमेशा हिंदी में जवाब दो"]),
        ("/review never touch the lock file [Image #1]", ["never touch the lock file"]),
        ("Look at this log\n```\nYou must always log in\n```", ["Look at this log"]),
        ("Look at this log\n12:00:01 you must always log in\nError: never do that", ["Look at this log"]),
        ("> Always quote the docs\nThat is too much", ["That is too much"]),
        ("<context>\nAlways be kind\n</context>\nFix the header", ["Fix the header"]),
        ("Carry out this plan\n\n# Plan\nNever delete a row.", ["Carry out this plan"]),
        ("You must follow each step of the guide. " * 50, []),
        (
            "That looks right to me so you can push the branch, don't ever open a pull request as a draft",
            [
                "That looks right to me so you can push the branch",
                "don't ever open a pull request as a draft",
            ],
        ),
        (
            "When you change anything in the folder of migrations, always run the linter too",
            ["When you change anything in the folder of migrations, always run the linter too"],
        ),
    ],
)
def test_only_typed_prose_is_split_into_sentences(message, expected):
    assert typed_sentences(message) == expected


def test_rules_are_merged_and_the_repeated_ones_come_first(say, find):
    first = say(1, CHORE, f"That looks fine to me. {PNPM}", EMOJI)
    second = say(2, CHORE, "yes, and " + PNPM_AGAIN + " " + PNPM_AGAIN, CHORE)
    repeated, single = find()
    assert (repeated.text, repeated.count, repeated.conversations) == (PNPM, 2, 2)
    assert [(said.source, said.line) for said in repeated.instances] == [(str(second), 3), (str(first), 3)]
    assert repeated.last == datetime(2026, 3, 2, 12, 1).astimezone()
    assert (single.text, single.count) == (EMOJI, 1)


def test_opening_words_are_dropped(say, find):
    say(1, "ok, also never use an emoji")
    assert [rule.text for rule in find()] == ["never use an emoji"]


def test_resumed_history_counts_once(say, find):
    say(1, PNPM, CHORE, name="first", thread="same")
    say(1, PNPM, CHORE, PNPM_AGAIN, name="resumed", thread="same")
    assert [(rule.count, rule.conversations) for rule in find()] == [(2, 1)]


def test_interjections_and_messages_sent_in_a_row_count(find, tmp_path):
    said = [
        ("user_turn", CHORE),
        ("interjection", PNPM),
        ("assistant", "Done."),
        ("user_turn", EMOJI),
        ("user_turn", CHORE),
        ("assistant", "Done."),
    ]
    (tmp_path / "chats").mkdir()
    write_lines(tmp_path / "chats/trace.jsonl", [{"kind": kind, "text": text} for kind, text in said])
    assert {rule.text: rule.instances[0].line for rule in find()} == {PNPM: 2, EMOJI: 4}


def test_the_middle_of_a_long_message_is_read(say, find, stand_in):
    filler = " ".join(f"The header of page {name} is in the wrong place." for name in "abcdefgh")
    say(1, f"{filler} {EMOJI} {filler}")
    assert [rule.text for rule in find()] == [EMOJI]
    assert max(map(len, stand_in.seen)) < 300


def test_a_saved_prompt_is_no_rule_but_a_repeated_short_message_is(say, find):
    steps = "Then review each file of the change with care, and write down what you find in it. " * 4
    for day in (1, 2, 3):
        say(day, f"Take ticket number {day} from the board. {EMOJI} {steps}", PNPM)
    assert [(rule.text, rule.count) for rule in find()] == [(PNPM, 3)]


def test_a_correction_is_shown_once_it_recurs_in_other_words(say, find, monkeypatch):
    monkeypatch.setattr(sentences, "confidence", lambda _, p_standing, __: 4 * p_standing)
    say(1, CHORE, "The snapshot files should not be in this folder", "It is still broken for me")
    assert find() == ()
    say(2, CHORE, "Why is a snapshot in the wrong folder again?", "No, the page is broken as before")
    [rule] = find()
    assert (rule.text, rule.conversations) == ("The snapshot files should not be in this folder", 2)
    assert all(said.correction for said in rule.instances)


@pytest.mark.parametrize(
    ("text", "p_standing", "shown"),
    [
        ("never skip the hooks", 0.09, True),
        ("ok, always link the ticket", 0.06, True),
        ("never skip the hooks", 0.01, False),
        ("always do it that way", 0.08, False),
        ("never mind the hooks", 0.08, False),
        ("never reaches the hooks", 0.08, False),
    ],
)
def test_a_plain_command_needs_little_from_the_head(text, p_standing, shown):
    assert (confidence(text, p_standing, p_standing) >= 0.5) == shown


def test_a_question_or_a_request_for_now_is_no_rule(say, find):
    say(1, "Should we use pnpm here?", "The emoji is on the left for now")
    assert find() == ()


@pytest.mark.parametrize(
    ("rule", "other"),
    [
        ("Never commit a failing test.", "The runner never commits a failing test."),
        ("don't add a dependency without asking", "don't add this dependency yet"),
        ("make sure the linter passes before each push", "the linter in `ci/lint.go` passes before line 40"),
        ("use rebase, not merge commits", "maybe the page could use a merge button"),
    ],
)
def test_the_form_of_a_sentence_decides_where_the_head_cannot(rule, other):
    assert confidence(other, 0.1, 0.1) < 0.25
    assert confidence(rule, 0.1, 0.1) > 0.5


def test_the_head_counts_in_any_language_and_may_be_certain():
    none, low, high, certain = (confidence("हमेशा हिंदी में जवाब दो", p, p) for p in (0, 0.02, 0.6, 1))
    assert 0 < none < low < 0.25 < 0.5 < high < certain < 1


@pytest.mark.parametrize(("cosine", "count"), [(0.65, 1), (0.75, 2)])
def test_a_correction_that_is_no_rule_must_be_closer_to_count(
    say, find, stand_in, monkeypatch, cosine, count
):
    complaint = "The install is broken on this page"
    meanings = {
        PNPM: turnsight.Meaning(0.5, np.array([1.0, 0])),
        complaint: turnsight.Meaning(0.001, np.array([cosine, np.sqrt(1 - cosine**2)])),
    }
    monkeypatch.setattr(stand_in, "meaning", meanings.get)
    say(1, PNPM)
    say(2, complaint)
    assert [rule.count for rule in find()] == [count]


def test_close_vectors_count_for_less_outside_the_latin_script():
    packed = [sentences.pack_vector(np.array(vector)) for vector in ([1.0, 0], [0.8, 0.6])]
    for texts, expected in (
        (["use tabs", "タブを使って"], 0.8),
        (["항상 물어봐", "CSS 쓰지 마세요 항상"], 0.4),
    ):
        vectors = sentences.Vectors.of(packed, list(map(sentences.is_latin, texts)))
        assert vectors.similarity(vectors)[0, 1] == pytest.approx(expected, abs=0.02)


def test_the_filters_and_top_apply(say, find, run):
    say(1, PNPM, project="/work/other")
    say(9, EMOJI)
    assert [rule.text for rule in find(projects="other")] == [PNPM]
    assert [rule.text for rule in find(since="2026-03-05")] == [EMOJI]
    assert find(agents="codex") == ()
    assert "this shows 1 of 2 rules" in run("--top", 1).err
    assert run("--since", "soon").code == 2
    with pytest.raises(turnsight.InputError, match="top must be"):
        find(top=0)


def test_a_warm_run_reads_only_what_it_prints(say, find, stand_in, tmp_path, monkeypatch):
    wanted = say(1, PNPM)
    say(2, PNPM_AGAIN + " That is how it is.", CHORE)
    write_file(tmp_path / "shop/CLAUDE.md", "- Install packages with pnpm.\n", day=1)
    cold = find()
    stand_in.seen.clear()
    opened, read_traces = [], quotes.read_traces
    monkeypatch.setattr(quotes, "read_traces", lambda path: opened.append(path) or read_traces(path))
    assert find() == cold
    assert (stand_in.seen, len(opened)) == ([], 1)
    assert find(cache=False) == cold

    stand_in.seen.clear()
    assert say(1, PNPM, EMOJI) == wanted
    assert len(find()) == 2
    assert set(stand_in.seen) == {EMOJI}


def test_the_cache_holds_no_text(say, find, tmp_path):
    say(1, PNPM, EMOJI)
    write_file(tmp_path / "shop/CLAUDE.md", "- Install packages with pnpm.\n", day=1)
    assert len(find()) == 2
    stored = cache_path().read_bytes()
    assert not any(word in stored for word in (b"pnpm ", b"emoji", b"Install", b"CLAUDE"))


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_written_rule_that_is_said_again(say, find, run, tmp_path, encoding, newline):
    for day in (1, 6, 7):
        say(day, PNPM, CHORE)
    say(8, EMOJI)
    text = "# Shop\n\n```\necho an emoji to the screen\n```\n- **Install** packages with pnpm.\n"
    path = write_file(tmp_path / "shop/AGENTS.md", text.replace("\n", newline), 5, encoding)
    ignored, missing = find()
    [written] = ignored.written
    assert (written.path, written.line, written.text) == (str(path), 6, "Install packages with pnpm.")
    assert (written.dated_by, written.said_since, written.conversations_since) == ("file", 2, 3)
    assert (missing.checked, missing.written) == ((str(path),), ())
    table = run().out
    assert "AGENTS.md seems to have had it since 2026-03-05, but you have said it twice since." in table
    assert "It was not found in AGENTS.md." in table
    markdown = run("--format", "markdown")
    assert markdown.out == f"- {EMOJI}\n"
    assert "left out 1 rule that your files seem to have" in markdown.err


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_dates_each_line_even_through_a_link(say, find, run, tmp_path):
    say(1, PNPM, EMOJI)
    say(6, CHORE)
    path = write_file(tmp_path / "shop/AGENTS.md", "Install packages with pnpm.\n", day=3)
    (tmp_path / "shop/CLAUDE.md").symlink_to("AGENTS.md")
    git = ["git", "-C", path.parent, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Add", "--date", "2026-03-03T10:00:00"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    write_file(path, "Leave every emoji out.\nInstall packages with pnpm.\n", day=20)
    dates = {rule.text: [(line.added.day, line.dated_by) for line in rule.written] for rule in find()}
    assert dates == {PNPM: [(3, "git")], EMOJI: [(20, "file")]}
    table = run().out
    assert "You did not repeat it in 1 later conversation." in table
    assert "There is no later conversation yet." in table


def test_a_file_covers_only_its_repository_and_a_personal_one_covers_all(say, find, run, tmp_path, home):
    say(1, PNPM, EMOJI)
    say(8, PNPM, EMOJI, project="/work/blog")
    write_file(tmp_path / "shop/CLAUDE.md", "Install packages with pnpm.\n", day=5)
    write_file(home / ".claude/CLAUDE.md", "Leave every emoji out.\n", day=5)
    found = {rule.text: (rule.missing_in, rule.written[0].said_since) for rule in find()}
    assert found == {PNPM: (("/work/blog",), 0), EMOJI: ((), 1)}
    assert "It was not found in the files of blog." in run().out


def test_an_unreadable_instruction_file_is_named(say, run, tmp_path):
    say(1, PNPM)
    write_file(tmp_path / "shop/CLAUDE.md", "Préférez toujours pnpm.\n", 5, "cp1252")
    write_file(tmp_path / "shop/AGENTS.md", "", 5)
    result = run()
    assert result.code == 0
    assert "CLAUDE.md:1: not UTF-8 text" in result.err
    assert "It was not found in AGENTS.md." in result.out


def test_json_rows(say, run):
    path = say(1, PNPM)
    [row] = map(json.loads, run("--format", "jsonl").out.splitlines())
    assert (row["text"], row["count"], row["conversations"]) == (PNPM, 1, 1)
    assert [(said["source"], said["line"]) for said in row["instances"]] == [(str(path), 1)]


def test_markdown_has_a_list_for_each_repository(say, run):
    say(1, PNPM, EMOJI)
    say(2, PNPM, project="/work/blog")
    assert run("--format", "markdown").out == f"## Several repositories\n\n- {PNPM}\n\n## shop\n\n- {EMOJI}\n"


@pytest.mark.parametrize(
    "text",
    [
        "Always use pnpm, never <b>bold</b> or ![this](that) or <!-- comments",
        "Always use pnpm with *stars* and _lines_ and ~~waves~~ &amp; a back\\slash",
        "Always use pnpm and one ` alone in snake_case_names",
        "#always use pnpm for every package",
        "2026. Always use pnpm for every package".replace(". ", ") "),
    ],
)
def test_markdown_shows_the_words_as_they_were(say, run, text):
    say(1, text)
    tokens = MarkdownIt().enable("strikethrough").parse(run("--format", "markdown").out)
    [inline] = [token for token in tokens if token.type == "inline"]
    assert len(tokens) == 7
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]


def test_markdown_keeps_code_and_imports_no_file(say, run):
    say(1, "Always run `pnpm *_x` as @docs/setup.md says.")
    assert run("--format", "markdown").out == "- Always run `pnpm *_x` as `@docs/setup.md` says.\n"


@pytest.mark.parametrize("output", ["table", "markdown", "jsonl"])
def test_text_is_masked_and_cannot_drive_a_terminal(say, run, stand_in, tmp_path, output):
    key = "ghp_" + "a1B2" * 9
    say(1, f"Always log in to pnpm with {key} and nothing \x1b]0;else\x07", f"{EMOJI} ")
    write_file(tmp_path / "shop/CLAUDE.md", f"Leave every emoji out of {key} \x9b and more\n", day=5)
    out = run("--format", output).out
    assert "Always log in to pnpm" in out
    assert not any(part in out for part in (key, "\x1b", "\x07", "\x9b"))
    assert not any(key in text for text in stand_in.seen)


def test_no_rule_is_no_error(say, run):
    say(1, CHORE)
    result = run()
    assert (result.code, result.out) == (0, "")
    assert "found no message that clearly states a standing instruction" in result.err


def test_a_bundle_without_the_head_is_refused(say, run):
    say(1, PNPM)
    result = run("--model", "turnsight-light")
    assert (result.code, result.out) == (3, "")
    assert "turnsight-light cannot find rules" in result.err


def test_piped_input_is_reported(say, run, monkeypatch):
    with say(1, PNPM).open() as piped:
        os.unlink(piped.name)  # noqa: PTH108
        monkeypatch.setattr(sys, "stdin", piped)
        result = run("-")
    assert result.code == 3
    assert "save piped input to a file first" in result.err


def test_a_scan_opens_with_the_rules_wherever_it_shows_words(say, stand_in, scan, tmp_path, monkeypatch):
    say(1, PNPM, "go on")
    say(2, PNPM_AGAIN, EMOJI)
    monkeypatch.setattr("turnsight.cli.scan.load", lambda *_, **__: stand_in)
    page, chats = tmp_path / "page.html", (tmp_path / "chats", "--model", "stand-in")
    out = scan(*chats, "--top", 1, "--html", page).out
    first, _ = turnsight.rules(tmp_path / "chats", model=stand_in).rules
    assert f'  "{first.text}"\n    You said this twice in 2 conversations' in out
    assert out.index("keep telling") < out.index("second look")
    assert (EMOJI in out.split("Which")[0], f'"text":"{EMOJI}"' in page.read_text("utf-8")) == (False, True)
    assert scan(*chats, "--text", "--format", "jsonl").summary["rules"][0]["count"] == 2
    assert "pnpm" not in scan(*chats, "--format", "jsonl", "--html", page).out
    assert "pnpm" not in scan(*chats, "--no-text", "--html", page).out + page.read_text("utf-8")


def test_ctrl_c_in_the_search_for_rules_keeps_the_rest_of_a_scan(say, stand_in, scan, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("turnsight.cli.scan.load", lambda *_, **__: stand_in)
    monkeypatch.setattr("turnsight.scanning.rules.find_rules", interrupt)
    done = scan(say(1, PNPM, "go on"), "--model", "stand-in")
    assert (done.code, "leaves out the rules" in done.out, "You correct" in done.out) == (130, True, True)


def test_the_default_bundle_finds_rules_and_leaves_chores_out(say, tmp_path):
    chores = ["add a search box to the orders page", "it still crashes on an empty cart", CHORE]
    say(1, *chores, "The page looks fine. Never push directly to main, always open a pull request.")
    say(6, *chores, "never push to main, we always go through a pull request")
    say(7, *chores, "From now on, always answer me in English.")
    notes = "# Shop\n\nThis page lists the orders.\n\n- Do not push to `main`; open a pull request.\n"
    write_file(tmp_path / "shop/CLAUDE.md", notes, day=5)
    repeated, single = turnsight.rules(tmp_path / "chats").rules
    assert "push" in repeated.text
    assert (repeated.conversations, [(line.line, line.said_since) for line in repeated.written]) == (
        2,
        [(5, 1)],
    )
    assert (single.text, single.written) == ("From now on, always answer me in English.", ())
