import re
from pathlib import Path

import pytest

from check.runs import changed_bundle, write_run
from turnsight.checking.settings import Settings, SettingsError, find_settings

DOCS = Path(__file__).resolve().parents[2] / "docs" / "ci.md"
RULE = 'fail-on = ["tests_failed"]\n'


@pytest.fixture
def failing(check):
    return write_run("run.jsonl", failing=True).absolute()


@pytest.mark.parametrize(
    ("name", "heading"), [("turnsight.toml", ""), ("pyproject.toml", "[tool.turnsight]\n")]
)
def test_settings_are_found_from_a_subfolder_and_a_flag_replaces_them(
    check, failing, monkeypatch, name, heading
):
    Path(name).write_text(heading + RULE, encoding="utf-8-sig", newline="\r\n")
    Path("package").mkdir()
    Path("package/pyproject.toml").write_text("[tool.ruff]\n")
    monkeypatch.chdir("package")
    done = check(failing)
    assert done.code == 1
    assert str(Path("..", name)) in done.out
    assert check(failing, "--fail-on", "call_denied").code == 0


def test_the_search_stops_at_the_repositorys_root(check, failing, monkeypatch):
    Path("turnsight.toml").write_text(RULE)
    Path("inner/.git").mkdir(parents=True)
    monkeypatch.chdir("inner")
    assert check(failing).code == 0


def test_config_is_the_only_file_read(check, failing):
    Path("turnsight.toml").write_text("not even TOML")
    Path("base-pyproject.toml").write_text(f"[tool.turnsight]\n{RULE}")
    assert check(failing, "--config", "base-pyproject.toml").code == 1
    Path("base-pyproject.toml").write_text("[project]\n")
    assert "it has no [tool.turnsight]" in check(failing, "--config", "base-pyproject.toml").err


def test_a_model_is_relative_to_the_settings(check, failing, model):
    changed_bundle(model, "ci/bundle", model="ours")
    Path("ci/gate.toml").write_text('model = "bundle"\n')
    assert check(failing, "--config", "ci/gate.toml", "--format", "jsonl").rows[0]["model"] == "ours"


def test_a_waiver_follows_its_turn_and_covers_no_other(check, failing):
    (row,) = check(failing, "--format", "jsonl").rows
    Path("turnsight.toml").write_text(f'{RULE}[waivers]\n{row["id"]} = "As asked."\n{"0" * 16} = "Old."\n')
    done = check(failing.rename("moved.jsonl"), "--format", "json")
    (report,) = done.rows
    (finding,) = report["findings"]
    assert (done.code, report["unused_waivers"]) == (0, ["0" * 16])
    assert (finding["status"], finding["rules"], finding["waiver"]) == (
        "waived",
        ["tests_failed"],
        "As asked.",
    )
    assert check("moved.jsonl", write_run("other.jsonl", request="Mend the cache.", failing=True)).code == 1


def test_the_documented_settings_are_accepted(check, failing):
    Path("turnsight.toml").write_text(re.search("```toml\n(.*?)```", DOCS.read_text(), re.DOTALL)[1])
    policy = check(failing, "--format", "json").rows[0]["policy"]
    assert (policy["fail_above"], policy["review_budget"]) == (0.5, 0.1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("turnsight.toml", "fail_above = 0.5", "fail_above: unknown setting; did you mean fail-above?"),
        ("turnsight.toml", "text = true", "text: unknown setting; choose from fail-above, "),
        ("turnsight.toml", 'fail-above = "0.5"', "must be a number"),
        ("turnsight.toml", "fail-above = true", "must be a number"),
        ("turnsight.toml", "fail-above = 0,5", "not TOML"),
        ("turnsight.toml", 'fail-on = ["tests-failed"]', "did you mean tests_failed?"),
        ("turnsight.toml", "fail-on = [1]", "must be a string"),
        ("turnsight.toml", 'precision = "fp16"', '"fp32" or "int8"'),
        ("turnsight.toml", 'waivers = ["27cd5c81137570eb"]', 'ID = "reason"'),
        ("turnsight.toml", '[waivers]\n27cd = "Short."', "not a turn's id"),
        ("turnsight.toml", '[waivers]\n27cd5c81137570eb = ""', "needs a reason"),
        ("turnsight.toml", "[waivers]\nfail-above = 0.5", "must stand above"),
        ("turnsight.toml", "[tool.turnsight]\nfail-above = 0.5", "need no heading"),
        ("turnsight.toml", "[turnsight]\nfail-above = 0.5", "need no heading"),
        ("turnsight.toml", "fail-above = nan", "must be a number"),
        ("turnsight.toml", "# caf\xe9", "UTF-8"),
        ("pyproject.toml", "[tool.turnsigth]\nfail-above = 0.5", "did you mean the table [tool.turnsight]?"),
        ("pyproject.toml", "[tool.turnsight.check]\nfail-above = 0.5", "check: unknown setting"),
        ("pyproject.toml", "[tool]\nturnsight = 1", "the table"),
    ],
)
def test_a_mistake_in_the_settings_is_refused(check, failing, name, content, cause):
    Path(name).write_text(content, encoding="latin-1")
    done = check(failing)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert done.err.startswith(f"turnsight: {name}:")
    assert cause in done.err


def test_settings_in_both_files_are_refused(check, failing):
    Path("turnsight.toml").write_text("")
    Path("pyproject.toml").write_text(f"[tool.turnsight]\n{RULE}")
    done = check(failing)
    assert done.code == 2
    assert "both hold settings" in done.err


@pytest.mark.parametrize(
    "heading",
    [
        *("tools.turnsight", "tool.TurnSight", "Tool.turnsight", "turnsight", "TURNSIGHT", "tool.turn-sight"),
        *('"tool.turnsight"', "tool-turnsight", "[tool.turnsight]", "tool.turnsight-check"),
        *("project.turnsight", "tool.hatch.turnsight", "turnsight.check"),
    ],
)
def test_a_heading_that_is_nearly_right_is_refused(check, heading):
    Path("pyproject.toml").write_text(f"[{heading}]\n{RULE}")
    with pytest.raises(SettingsError, match=r"did you mean the table \[tool.turnsight\]"):
        find_settings()


@pytest.mark.parametrize(
    "name",
    [
        *(".turnsight.toml", "turnsigth.toml", "turn_sight.toml", "turnsight.tml", "turnsight.toml.txt"),
        *(".turnsightrc", "turnsight.cfg", ".turnsight.yaml"),
    ],
)
def test_a_file_name_that_is_nearly_right_is_refused_from_a_subfolder_too(check, monkeypatch, name):
    Path(name).write_text(RULE)
    Path("package").mkdir()
    monkeypatch.chdir("package")
    with pytest.raises(SettingsError, match=f"{name}: settings must be TOML in a file named turnsight.toml"):
        find_settings()


def test_other_mentions_of_turnsight_are_not_settings(check, failing):
    Path("pyproject.toml").write_text(
        '[project.scripts]\nturnsight = "a:b"\n[dependency-groups]\nturnsight = ["turnsight"]\n'
        '[tool.uv.sources.turnsight]\npath = "."\n[tool.pyright]\n[tool.pylint]\nfail-on = ["E"]\n'
    )
    for name in ("turnsight-ci.toml", "turnsight.toml.bak", "turnsight.md"):
        Path(name).write_text(RULE)
    Path("turnsight.yml").write_text("script: turnsight check --fail-on=tests_failed runs/\n")
    Path("turnsight").mkdir()
    assert check(failing, "--report", "json=turnsight.json").code == 0
    assert find_settings() == Settings()


def test_settings_that_a_windows_shell_wrote_are_read(check):
    Path("turnsight.toml").write_text(RULE, encoding="utf-16", newline="\r\n")
    assert find_settings().fail_on == ("tests_failed",)
