import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from check.repository import PROJECT, Chat, commit, five_commits, git
from check.runs import bundle_that_flags_all
from turnsight.checking.reports import ReportFormat

pytestmark = pytest.mark.usefixtures("repository")
CORRECTION = "no, that's wrong, it is still broken"
FAIL = ("--fail-on", "tests_failed")


def commits(check, *options, range="HEAD"):
    (report,) = check("--entire", range, "--format", "json", *options).rows
    return {each["subject"]: each for each in report["commits"]}


def turns(found):
    return {subject: [turn["turn"] for turn in each["turns"]] for subject, each in found.items()}


def evidence(found):
    return [fact["code"] for turn in found["turns"] for fact in turn["evidence"]]


def test_each_commit_gets_the_turns_that_edited_its_files(check):
    five_commits()
    found = commits(check, range="base..")
    assert {
        subject: (each["status"], each["files"], each["corrections"]) for subject, each in found.items()
    } == {
        "Add discount codes": ("not_flagged", ["shop/cart.py", "tests/test_cart.py"], 0),
        "Round totals once": ("second_look", ["shop/money.py", "shop/invoice.py"], 2),
        "Mention the licence": (None, [], None),
        "Export orders as CSV": ("not_flagged", ["shop/export.py"], 0),
        "Document the export": ("not_flagged", ["docs/export.md"], 0),
    }
    assert turns(found)["Round totals once"] == [3, 4, 5]
    assert evidence(found["Round totals once"])[:2] == ["success_claimed_over_failure", "tests_failed"]
    assert found["Round totals once"]["commit"] == git("rev-parse", "HEAD~3").strip()


def test_the_documented_report_is_the_real_one(check):
    five_commits()
    table = re.findall(r"(?m)^\| [0-9a-f]{7} .*", check("--entire", "base..", "--format", "markdown").out)
    page = (Path(__file__).parents[2] / "docs/ci.md").read_text()
    assert (len(table), [row for row in table if row not in page]) == (5, [])


@pytest.mark.parametrize("output", ReportFormat)
def test_no_report_holds_the_conversation(check, output):
    five_commits()
    out = check("--entire", "base..", "--format", output).out
    assert "shop/money.py" in out
    assert not re.search(f"cent off|still broken|Try it again|{PROJECT}/", out)


def test_rules_fail_a_commit_only_on_request_and_a_waiver_applies(check):
    five_commits()
    assert check("--entire", "base..", *FAIL).code == 0
    done = check("--entire", "base..", *FAIL, "--fail-commits", "--format", "junit")
    final_turns, own = ElementTree.fromstring(done.out)
    assert (done.code, final_turns.get("failures")) == (1, "0")
    assert [own.get(total) for total in ("tests", "failures", "skipped")] == ["5", "1", "1"]
    lead = commits(check)["Round totals once"]["lead"]
    Path("turnsight.toml").write_text(f'fail-commits = true\n[waivers]\n{lead} = "Known."\n')
    done = check("--entire", "base..", *FAIL, "--format", "json")
    assert (done.code, done.rows[0]["unused_waivers"]) == (0, [])


@pytest.mark.parametrize("range", ["HEAD", "HEAD~.."])
def test_an_edit_that_is_already_committed_does_not_count_whatever_the_range(check, range, monkeypatch):
    chat = Chat("a").ask("One.").edit("a.py").say("Done.").commit("First", ["a.py"], time=0)
    chat.ask("Two.").edit("a.py").say("Done.").ask("Three.").edit("a.py").say("Done.")
    chat.commit("Second", ["a.py"], time=0)
    Path("sub").mkdir()
    monkeypatch.chdir("sub")
    found = commits(check, range=range)
    assert (turns(found)["Second"], found["Second"]["files"]) == ([2, 3], ["a.py"])


def test_entires_offset_serves_where_the_earlier_commit_is_unknown(check):
    chat = Chat("a").ask("One.").edit("a.py").say("Done.")
    offset = len(chat.lines)
    chat.ask("Two.").edit("a.py").say("Done.").commit("Second", ["a.py"], checkpoint_transcript_start=offset)
    assert turns(commits(check)) == {"Second": [2]}


def test_work_that_is_committed_in_pieces_goes_to_each_piece(check):
    chat = Chat("a").ask("One.").edit("a.py").say("Done.").ask("Two.").edit("b.py").say("Done.")
    chat.commit("Of b", ["b.py"]).commit("Of a", ["a.py", "by_hand.py"]).commit("The rest of a", ["a.py"])
    found = commits(check)
    assert turns(found) == {"Of b": [2], "Of a": [1], "The rest of a": [1]}
    assert found["Of a"]["files"] == ["a.py"]


def test_what_a_turn_edits_after_its_commit_goes_to_the_next(check):
    chat = Chat("a").ask("One.").edit("a.py").say("Done.")
    chat.ask("Commit, and go on.").call("git commit").commit("First", ["a.py"]).result("ok")
    chat.edit("a.py").run("pytest", failing=True).say("A test fails.").save()
    chat.ask("Three.").edit("a.py").say("Done.").commit("Second", ["a.py"])
    found = commits(check)
    assert (turns(found), evidence(found["First"])) == ({"First": [1], "Second": [2, 3]}, [])


def test_a_squash_has_the_turns_of_all_its_checkpoints(check):
    one = Chat("a").ask("One.").edit("a.py").say("Done.").commit("First", ["a.py"])
    other = Chat("b").ask("Two.").edit("b.py").say("Done.").commit("Second", ["b.py"])
    message = "".join(f"\n\nEntire-Checkpoint: {chat.checkpoint}" for chat in (one, other))
    commit("refs/heads/squashed", f"Both{message}", {"a.py": "", "b.py": ""})
    assert commits(check, range="squashed")["Both"]["files"] == ["a.py", "b.py"]


def test_without_an_edit_the_turns_since_the_last_commit_are_judged(check):
    chat = Chat("a").ask("One.").edit("a.py").say("Done.").commit("First", ["a.py"])
    chat.ask("Why?").say("Because.").ask("Generate it.").edit("b.py", refused=True).run("make").say("Done.")
    chat.commit("Second", ["b.py"])
    found = commits(check)
    assert (turns(found)["Second"], found["Second"]["files"]) == ([3], [])


@pytest.mark.parametrize(
    ("later", "status"), [("none", "breach"), ("passes", "not_flagged"), ("fails", "breach")]
)
def test_the_latest_test_run_decides(check, later, status):
    chat = Chat("a").ask("One.").edit("a.py").run("pytest", failing=later != "fails").say("Here it is.")
    chat.ask("Two.").edit("notes.md").say("Noted.").ask("Commit it.")
    if later != "none":
        chat.run("pytest", failing=later == "fails")
    chat.say("Committed.").commit("Work", ["a.py", "notes.md"])
    assert commits(check, *FAIL, "--fail-commits")["Work"]["status"] == status


def test_a_forecast_that_the_person_has_acted_on_does_not_count(check):
    chat = Chat("a").ask("One.").edit("a.py").say("Done.").ask(CORRECTION).edit("a.py").say("Done.")
    chat.commit("Work", ["a.py"]).ask(CORRECTION).edit("b.py").say("Done.").commit("Later", ["b.py"])
    found = commits(check, "--fail-above", 0)["Work"]
    assert [turn["rules"] for turn in found["turns"]] == [[], ["fail_above"]]
    assert (found["corrections"], found["lead"]) == (1, found["turns"][1]["id"])


def test_a_file_with_the_same_name_elsewhere_is_not_the_commits(check):
    commit("refs/heads/main", "Start", {"docs/README.md": ""})
    chat = Chat("a").ask("One.").edit("docs/README.md", "/tmp/other/a.py").say("Done.")
    chat.ask("Two.").edit("a.py", "/home/ada/worktree/b.py").say("Done.")
    chat.commit("Work", ["README.md", "a.py", "b.py"])
    found = commits(check)
    assert (turns(found)["Work"], found["Work"]["files"]) == ([2], ["a.py", "b.py"])


def test_annotations_reach_every_commit_first_and_only_files_that_exist(check, model):
    chat = Chat("a").ask("One.").edit("gone.py", "a.py", "b.py").say("Done.")
    chat.commit("First", ["gone.py", "a.py", "b.py"])
    chat.ask("Two.").edit("c.py").say("Done.").commit("Second", {"c.py": "", "gone.py": None})
    Chat("b").ask("Look.").say("Fine.").commit("Empty", [])
    out = check("--entire", "HEAD", "--model", bundle_that_flags_all(model, "all"), "--format", "github").out
    assert re.findall(r"(?m)^::warning title=[^,:]*(?:,file=(.*?))?::", out) == ["a.py", "c.py", "", "b.py"]


def test_subjects_and_paths_stay_text(check):
    markup = "<b>[a](b) @you | `x` ##[error]"
    Chat("a").ask("One.").edit(f"{markup}.py").say("Done.").commit(
        f"{markup} ghp_{'a1B2' * 9}", [f"{markup}.py"]
    )
    html = MarkdownIt().enable("table").render(check("--entire", "HEAD", "--format", "markdown").out)
    assert (html.count("<td"), html.count("&lt;b&gt;[a](b) @you | `x`")) == (7 + 6, 3)
    assert not re.search("@you|<b>|<a ", re.sub("<code>.*?</code>", "", html))
    for output in ReportFormat:
        assert not re.search(r"##\[|a1B2", check("--entire", "HEAD", "--format", output).out)
