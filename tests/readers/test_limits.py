"""Past a limit the refusal is clear. Below it, odd input is still read."""

import gzip
import json
import subprocess
import sys

import pytest

from readers import conversation as c
from readers.reading import events_of, read, save, write
from turnsight import TranscriptError
from turnsight.readers import streams
from turnsight.trace.boundaries import boundaries

CLAUDE = c.FILES["claude_code"]
BIG = "x" * 3 * streams.MIB


@pytest.mark.parametrize(
    ("limit", "content", "cause"),
    [
        ("MAX_LINE", f'{CLAUDE}{{"a": "{BIG}"}}\n', "line 7 is over the limit of 2 MiB"),
        ("MAX_DOCUMENT", c.FILES["atif"].replace("done", BIG), "document is over the limit of 2 MiB"),
        ("MAX_DOCUMENT", c.aider() + BIG, "document is over the limit of 2 MiB"),
        ("MAX_DECOMPRESSED", gzip.compress((CLAUDE + BIG).encode()), "decompressed size is over the limit"),
        ("MAX_VALUES", f'{CLAUDE}{{"a": [{"[]," * 2 * streams.MIB}0]}}\n', "line 7: .* JSON values"),
    ],
    ids=["line", "json", "markdown", "decompressed", "values"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, limit, content, cause):
    monkeypatch.setattr(streams, limit, 2 * streams.MIB)
    with pytest.raises(TranscriptError, match=cause):
        events_of(save(tmp_path, content))


def test_nesting_too_deep_costs_a_line_or_refuses_a_document(tmp_path):
    deep = "[" * 100_000 + "]" * 100_000
    events, (warning,) = read(save(tmp_path, f'{CLAUDE}{{"a": {deep}}}\n'))
    assert (len(events), "nested too deeply" in warning) == (8, True)
    with pytest.raises(TranscriptError, match="nested deeper than the limit"):
        events_of(save(tmp_path, f'{{\n"steps": {deep}\n}}'))


def test_a_line_with_a_30_mb_image(tmp_path):
    records = c.claude_code()
    records[4]["message"]["content"].append({"type": "image", "source": {"data": "A" * 40_000_000}})
    assert read(write(tmp_path, records)) == read(save(tmp_path, CLAUDE))


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["a", "1", " ", "`", "\\", "[", "<system-reminder>", "\nError"])
def test_a_megabyte_of_one_thing_in_a_prompt_a_command_and_its_output(tmp_path, unit):
    """A pattern that backtracked would keep this from ending."""
    flood = unit * (streams.MIB // len(unit))
    for name, text in c.FILES.items():
        inserted = flood if name in c.MARKDOWN else json.dumps(flood)[1:-1]
        for words in ("Rename", "pytest", "1 failed"):
            text = text.replace(words, f"{words} {inserted}", 1)
        assert events_of(save(tmp_path, text))[0].kind == "user_turn"


def test_brackets_and_commas_in_strings_are_not_counted_as_values(tmp_path):
    text = CLAUDE.replace("1 failed", "[," * streams.MAX_VALUES)
    assert len(events_of(save(tmp_path, text))) == 8


@pytest.mark.slow
def test_a_turn_of_100_000_events(tmp_path):
    ask, calls, results, *_ = ({**record, "uuid": None} for record in c.claude_code())
    events = events_of(write(tmp_path, [ask, *[calls, results] * 25_000]))
    ((boundary, _),) = boundaries(events, 24)
    assert boundary.start == 100_001 - 24


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
@pytest.mark.parametrize(
    ("opening", "filler"), [(CLAUDE + '{"a": "', "x"), ('{\n"steps": "', "x"), ('{\n"steps": [', "{},")]
)
def test_the_real_limits_refuse_within_a_gigabyte(tmp_path, opening, filler):
    with gzip.open(tmp_path / "big", "wb", compresslevel=1) as file:
        file.write(opening.encode())
        for _ in range(300 if filler == "x" else 30):
            file.write(filler.encode() * streams.MIB)
    script = (
        "import resource, sys, turnsight\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))\n"
        "[list(trace.events) for trace in turnsight.read_traces(sys.argv[1])]"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "big"], capture_output=True, text=True)
    assert "TranscriptError" in done.stderr.splitlines()[-1]
    assert "over the limit" in done.stderr.splitlines()[-1]
