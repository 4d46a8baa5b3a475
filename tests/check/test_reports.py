import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from check.repository import Chat
from check.runs import bundle_that_flags_all, inverted_bundle, write_run
from turnsight.checking.reports import ReportFormat

KEY = "ghp_" + "a1B2" * 9
MARKUP = "<b>&amp; `x` \\| [a](b) @you 5%0A, a::b ##[error]\x1b[2J\uffff"
AWKWARD_NAME = f"{MARKUP}\n::error::é.jsonl"
RULES = ("--fail-on", "tests_failed", "--fail-above", "0.987")


@pytest.fixture
def mixed(check, model):
    """Arguments that give a breach, a second look, a waiver and an unreadable file."""
    waived = write_run("waived.jsonl", request="Write a failing test.", failing=True)
    Path("turnsight.toml").write_text(f'[waivers]\n{model.score(waived)[0].id} = "As asked."\n')
    runs = [waived, write_run("look.jsonl"), write_run("breach.jsonl", failing=True), "missing.jsonl"]
    return [*runs, *RULES, "--model", bundle_that_flags_all(model, "bundle")]


@pytest.fixture
def awkward(check):
    run = write_run(AWKWARD_NAME, request=MARKUP, answer=f"{MARKUP}\n::error::x", failing=True)
    return [run, f"missing {AWKWARD_NAME}", "--text", *RULES]


@pytest.mark.parametrize("output", ReportFormat)
def test_every_format_says_what_it_judged_with(check, model, example, output):
    out = check(example, *RULES, "--format", output).out
    threshold = min(model.bundle.manifest["bands"], key=lambda band: band["top"])["threshold"]
    shown = str if output.startswith("json") else "{:.3f}".format
    for expected in (model.fingerprint, model.precision, "0.987", shown(threshold), shown(model.base_rate)):
        assert expected in out
    assert not re.search(r"\b(wrong|safe|pass(ed)?)\b", out)


@pytest.mark.parametrize("output", ReportFormat)
def test_text_appears_only_when_asked_and_keys_never(check, output):
    run = write_run(f"{KEY}.jsonl", request=f"Use {KEY} for the zebra.", answer=f"The okapi took {KEY}.")
    plain, worded = (check(run, f"lost-{KEY}", "--format", output, *flag) for flag in ([], ["--text"]))
    assert not re.search("zebra|okapi", plain.out + plain.err)
    assert "Use [masked] for the zebra." in worded.out
    assert "a1B2" not in plain.out + plain.err + worded.out


@pytest.mark.parametrize("output", ReportFormat)
def test_text_cannot_drive_a_terminal_or_a_runner(check, awkward, output):
    done = check(*awkward, "--format", output)
    assert done.code == 1
    assert not re.search(r"\x1b|##\[|^\s*::error::", done.out + done.err, re.MULTILINE)


@pytest.mark.parametrize("output", ReportFormat)
def test_every_format_keeps_a_warning_and_says_whose_base_rate_it_shows(check, model, example, output):
    plain = check(example, "--format", output)
    assert ("the training corpus" in plain.out, "inverted" in plain.out + plain.err) == (True, False)
    done = check(example, "--model", inverted_bundle(model, "bundle"), "--format", output)
    assert ("calibration is inverted" in done.out, "calibration is inverted" in done.err) == (True, True)
    assert ("the history that it was calibrated on" in done.out, "training" in done.out) == (True, False)


def test_json_keeps_awkward_text_as_it_is(check, awkward):
    (row,) = check(*awkward, "--format", "jsonl").rows
    assert (row["version"], row["source"], row["text"]["request"]) == (1, AWKWARD_NAME, MARKUP)


def test_markdown_keeps_text_inside_code_spans(check, awkward):
    html = MarkdownIt().enable("table").render(check(*awkward, "--format", "markdown").out)
    assert html.count("<td") == 6
    assert html.count("&lt;b&gt;&amp;amp; `x` \\| [a](b) @you") == 4
    assert not re.search("@you|<b>|<a ", re.sub("<code>.*?</code>", "", html))


def test_a_long_summary_keeps_the_most_pressing(check, mixed, monkeypatch):
    monkeypatch.setattr("turnsight.checking.reports.MAX_MARKDOWN_ROWS", 1)
    out = check(*mixed, "--format", "markdown").out
    assert ("breach.jsonl" in out, "look.jsonl" in out, "And 2 more" in out) == (True, False, True)


def annotations(out):
    """As GitHub's runner parses them."""
    for name, properties, message in re.findall(r"^::(\w+) (.*?)::(.*)$", out, re.MULTILINE):
        pairs = (pair.split("=", 1) for pair in properties.split(","))
        yield name, {key: unquote(value) for key, value in pairs}, unquote(message)


def test_annotations_point_at_what_needs_a_person(check, mixed):
    found = list(annotations(check(*mixed, "--format", "github").out))
    assert [(name, properties.get("file"), properties.get("line")) for name, properties, _ in found] == [
        ("notice", None, None),
        ("error", "breach.jsonl", "5"),
        ("warning", "look.jsonl", "5"),
        ("error", None, None),
    ]
    assert "3 judged, 1 in breach (33.3%), 1 worth a second look (33.3%), 1 waived" in found[0][2]


def test_annotations_keep_awkward_text_in_its_place(check, awkward):
    out = check(*awkward, "--format", "github").out
    _, (_, properties, message), _ = annotations(out)
    assert (out.count("\n"), list(properties)) == (3, ["title", "file", "line"])
    assert "5%0A, a::b" in properties["file"]
    assert message.count("5%0A, a::b") == 3


def test_junit_has_a_case_for_each_outcome(check, mixed):
    (suite,) = ElementTree.fromstring(check(*mixed, "--format", "junit").out)
    cases = {case.get("name").split()[0]: case[0].tag for case in suite.iter("testcase")}
    assert cases == {
        "breach.jsonl": "failure",
        "look.jsonl": "system-out",
        "waived.jsonl": "skipped",
        "missing.jsonl": "error",
    }
    assert [suite.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]


def test_junit_has_the_times_of_the_turns_and_all_that_the_schemas_require(check):
    Path("run.jsonl").write_text(Chat("a").ask("Test it.").run("pytest").say("It passes.").text)
    (suite,) = ElementTree.fromstring(check("run.jsonl", "lost.jsonl", "--format", "junit").out)
    assert [case.get("time") for case in suite.iter("testcase")] == ["30.000", "0.000"]
    assert (suite.get("time"), suite.get("timestamp")) == ("30.000", "2026-03-10T09:00:40")
    assert {"name", "package", "id", "hostname", "tests", "failures", "errors"} <= suite.attrib.keys()
    assert [child.tag for child in suite] == [
        "properties",
        "testcase",
        "testcase",
        "system-out",
        "system-err",
    ]
    assert suite.find(".//error").get("type") == "not_judged"


def test_junit_is_well_formed_whatever_the_text_and_never_empty(check, awkward):
    out = check(*awkward, "--format", "junit").out
    assert out.isascii()
    assert ElementTree.fromstring(out).find(".//failure").text.count("<b>&amp; `x`") == 3
    assert ElementTree.fromstring(check("--format", "junit").out)[0].get("errors") == "1"


@pytest.mark.parametrize("output", ["json", "markdown", "github", "junit"])
def test_damage_in_a_judged_file_is_reported(check, output):
    run = write_run("run.jsonl")
    first, *rest = run.read_text().splitlines(keepends=True)
    run.write_text("".join([first, '{"torn\n', *rest]))
    done = check(run, "--format", output)
    assert done.code == 0
    assert "1 damaged record" in done.out
