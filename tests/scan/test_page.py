"""The page, in headless Chromium. Set TURNSIGHT_TEST_FIREFOX to Firefox's path to use that instead.

Firefox ESR 153 works with Playwright 1.58. Playwright 1.66 sends a command that it does not know.
"""

import json
import os
import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import turnsight
from turnsight.scanning import wording

pytestmark = pytest.mark.slow

FIREFOX = os.environ.get("TURNSIGHT_TEST_FIREFOX")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
COMPLAINT = "that did not work, it still fails with the same error"
MARKUP = "\"'></script><!--<script>window.ran=1</script><img src=x onerror=window.ran=1>{{7*7}}&amp;"
ROWS = "#list li"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = FIREFOX or shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on PATH"
    sandbox = not (hasattr(os, "geteuid") and os.geteuid() == 0)
    with sync_playwright() as playwright:
        if FIREFOX:  # this channel drives an ordinary Firefox, through WebDriver BiDi
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            yield playwright.chromium.launch(executable_path=path, args=FLAGS, chromium_sandbox=sandbox)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """More than a thousand turns, and their page."""
    root = tmp_path_factory.mktemp("history")
    example = Path(__file__).parents[2] / "examples/made_up_history.py"
    runpy.run_path(str(example))["write_history"](root / "chats", 130)
    model = turnsight.load("turnsight-light")
    result = turnsight.scan(root / "chats", model=model, compare="2026-08-03", text=True)
    assert len(result.turns) > 1000
    turnsight.scan(root / "chats", model=model, compare="2026-08-03").write_html(root / "page.html")
    return SimpleNamespace(folder=root / "chats", file=root / "page.html", result=result, model=model)


@pytest.fixture
def visit(browser):
    """Opens a page. Afterwards it must have asked for nothing else and logged no error."""
    page, requests, errors = browser.new_page(viewport={"width": 1280, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def open_page(file, state=""):
        page.goto(file.as_uri() + state)
        return page

    yield open_page
    page.close()
    assert ([url for url in requests if not re.match(r"file:.*\.html|data:,", url)], errors) == ([], [])


def search(page, words):
    page.fill("#search", words)
    page.press("#search", "Enter")


def count(page, name):
    return int(page.text_content(f"[data-list={name}] .count").replace(",", ""))


def bars(page):
    return page.eval_on_selector_all("#chart a", "links => links.map(link => link.title)")


def weeks(result):
    return [
        f"The week of {week}: {rate.rate:.0%} of {wording.counted(rate.replies, 'reply', 'replies')}"
        for week, rate in result.corrections.by["week"].items()
    ]


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (390, 700)])
def test_the_first_screen_says_the_rate_and_its_trend(visit, history, width, height):
    page = visit(history.file)
    page.set_viewport_size({"width": width, "height": height})
    assert page.text_content("#headline") == (
        f"You correct your agent in about {history.result.corrections.overall.rate:.0%} of your replies."
    )
    assert page.text_content("#direction") == wording.summary(history.result)[1]
    box = page.locator("#direction").bounding_box()
    assert box["y"] + box["height"] < height
    assert not re.search("(?i)auroc|jackknife|calibrat", page.inner_text("body"))
    assert "example-2" in page.inner_text("#help")


def test_filters_drive_the_sentences_and_the_charts_as_they_drive_the_command(visit, history):
    page = visit(history.file)
    assert bars(page) == weeks(history.result)
    for project in ("ledger", "docs-site"):
        page.select_option("#repository", project)
        alone = turnsight.scan(history.folder, model=history.model, projects=project)
        _, trend, basis = wording.summary(alone)[:3]
        assert f"{alone.corrections.overall.rate:.0%} of these replies" in page.text_content("#headline")
        assert (page.text_content("#direction"), page.text_content("#basis")) == (trend, basis)
        assert bars(page) == weeks(alone)
        assert [count(page, name) for name in ("all", "runs")] == [len(alone.turns), len(alone.runs)]
        assert page.locator("#matched b").all_text_contents() == [
            answer.verdict for answer in wording.did_it_help(alone, verbose=False)
        ]
    page.click("#by-kind a >> nth=0")
    assert f"in about {alone.corrections.kinds['not_done'].rate:.0%} " in page.text_content("#headline")
    page.click("#filter-links a")
    page.click("#chart a >> nth=2")
    third = list(history.result.corrections.by["week"].values())[2]
    assert f"from {third.replies} replies" in page.text_content("#basis")


def test_filter_sort_and_open_turn_survive_back_and_reload(visit, history):
    page = visit(history.file)

    def seen():
        values = [page.input_value(name) for name in ("#agent", "#sort", "#search")]
        return values, page.locator(ROWS).all_text_contents()

    start = seen()
    page.select_option("#agent", "codex")
    page.locator("#search").press_sequentially("still", delay=60)
    page.wait_for_function("() => location.hash.includes('q=still')")
    page.select_option("#sort", "oldest")
    page.click("#list-end .more")
    listed = seen()
    times = [re.search(r"2026-\S+ \d\d:\d\d", text)[0] for text in listed[1]]
    assert (listed[0], len(times), times) == (["codex", "oldest", "still"], 33, sorted(times))
    page.click(f"{ROWS} >> nth=20")
    opened = page.inner_text("#turn")
    assert times[20] in opened
    page.evaluate("history.back()")
    page.wait_for_selector("#list")
    assert page.evaluate("[scrollY > 500, document.activeElement.textContent]") == [True, listed[1][20]]
    page.evaluate("history.forward()")
    page.wait_for_selector("#turn-title")
    page.reload()
    assert page.inner_text("#turn") == opened
    page.click("a.back")
    assert seen() == listed
    page.evaluate("history.go(-5)")
    page.wait_for_selector("#matching", state="hidden")
    assert seen() == start


def test_an_empty_result_and_a_wrong_address_say_so(visit, history):
    page = visit(history.file)
    search(page, "nowhere (to be found")
    assert "No turn matches these filters." in page.inner_text("#lists")
    assert page.text_content("#headline") == "No reply matches these filters."
    assert not page.is_visible("#chart")
    page.click(".empty a")
    assert count(page, "all") == len(history.result.turns)
    page.evaluate("location.hash = 'turn=0&list=constructor&sort=x&from=2026-99-99&shown=-1&kind=x'")
    page.wait_for_selector("text=no turn with that id")
    page.click("a.back")
    assert "No correction matches" in page.inner_text("#lists")


def test_every_correction_has_its_words_and_search_covers_every_turn(visit, history):
    result = history.result
    page = visit(history.file, "#list=corrections&shown=9999")
    replies = page.locator(f"{ROWS} .correction .words").all_text_contents()
    assert replies == [turn.score.text.reply for turn in result.turns if turn.corrected]
    texts = [turn.score.text for turn in result.turns]
    said = ["\n".join([it.request, it.answer, it.reply or "", *it.interjections]).lower() for it in texts]
    for words in ("COULD not reproduce", "frost alert", "the changelog", "committed and pushed"):
        search(page, words)
        assert 0 < count(page, "all") == sum(words.lower() in text for text in said)
    page.click("[data-list=all]")
    assert page.locator(f"{ROWS} mark").first.text_content() == "Committed and pushed"


def test_an_unanswered_turn_has_a_reason_and_no_kind(visit, history):
    page = visit(history.file, "#list=look&shown=99")
    assert page.locator(f"{ROWS} .reason").count() == len(history.result.unanswered) > 0
    assert "not done" not in page.inner_text("#list")
    page.click(ROWS)
    assert "You have not replied." in page.inner_text("#turn")
    assert "not done" not in page.inner_text("#turn")


def test_tab_passes_through_the_chart_and_the_timeline(visit, history):
    page = visit(history.file)

    def stops(first, last):
        page.focus(first)
        places = []
        while not page.evaluate("last => document.activeElement.matches(last)", last):
            page.keyboard.press("Tab")
            places.append(page.evaluate("document.activeElement.closest('#chart, .timeline') !== null"))
            assert len(places) < 80
        return sum(places)

    assert stops("#search", "summary") == 1
    page.press(".open", "Enter")
    assert stops("a.back", "aside .copy") == 1
    title = page.text_content("#turn-title")
    page.press(".timeline [aria-current]", "ArrowRight")
    page.keyboard.press("Enter")
    assert page.text_content("#turn-title") != title
    assert page.evaluate("document.activeElement.matches('.timeline [aria-current]')")
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.matches('.open')")


def test_it_is_readable_on_a_phone(visit, history):
    page = visit(history.file)
    page.set_viewport_size({"width": 390, "height": 700})
    measure = """() => {
        const shown = [...document.querySelectorAll("main *")].filter(node => node.offsetParent);
        const smallest = Math.min(...shown.map(node => parseFloat(getComputedStyle(node).fontSize)));
        const right = Math.max(...shown.map(node => node.getBoundingClientRect().right));
        const width = document.documentElement.scrollWidth;
        return [smallest >= 12, right <= 390, width <= 390, shown.length < 1000];
    }"""
    for target in ("summary", "[data-list=look]", "[data-list=typed]", "[data-list=all]", ".open"):
        page.click(target)
        assert page.evaluate(measure) == [True] * 4


@pytest.mark.skipif(bool(FIREFOX), reason="Playwright cannot change its colour scheme")
def test_it_follows_the_colour_scheme(visit, history):
    page, colours = visit(history.file), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_transcript_text_stays_text(visit, scan, chat, tmp_path):
    key, name = "ghp_" + "abcdefghij0123456789", "<img src=x onerror=window.ran=1>"
    said = f"{MARKUP} {key} date -u +%H:%M:%S \x1b\u202e"
    chat(tmp_path / "'&amp;.jsonl", f"fix {said}", COMPLAINT, COMPLAINT, answer=said, project=name, llm=name)
    assert scan(tmp_path, "--project", name, "--html", tmp_path / "p.html").code == 0
    page = visit(tmp_path / "p.html")
    assert page.locator(".share", has_text=name).count() == 2
    search(page, "<script>")
    for view in ("look", "all", "corrections", "runs"):
        page.click(f"[data-list={view}]")
    page.click(".open")
    assert page.text_content(".agent .text") == rf"{MARKUP} [masked] date -u +%H:%M:%S \x1b\u202e"
    assert page.evaluate("[window.ran ?? 0, document.images.length, document.scripts.length]") == [0, 0, 2]
    assert key not in page.content()


def test_a_page_without_words_says_what_its_search_covers(visit, scan, chat, tmp_path):
    chat(tmp_path / "a.jsonl", "add a cart", COMPLAINT)
    scan(tmp_path, "--no-text", "--html", tmp_path / "p.html")
    page = visit(tmp_path / "p.html")
    assert "covers only names, files and evidence" in page.inner_text("#search-note")
    assert json.loads(page.text_content("#data"))["texts"] == []
    page.click(".open")
    assert "does not hold the words" in page.inner_text("#turn")
