"""A transcript that has grown is read on from a checkpoint, and gives what a fresh reading gives."""

import gzip
import os
import sqlite3
import subprocess
import sys
from dataclasses import replace
from itertools import accumulate

import pytest

import turnsight
from growing import SECRET, claude_code, codex_rollout
from readers import test_claude_code as claude
from readers.reading import json_lines
from released.comparing import differences
from turnsight.batch import cache, pipeline, quotes
from turnsight.hook.run import score_last_turn
from turnsight.hook.stop import Stop
from turnsight.readers import base, read_traces, seeking

AGENTS = pytest.mark.parametrize("make", [claude_code, codex_rollout])


@pytest.fixture(scope="module")
def light():
    return turnsight.load("turnsight-light")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNSIGHT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(seeking, "MIN_BYTES", 0)
    monkeypatch.setattr(seeking, "_BLOCK", 1000)
    return tmp_path / "chat.jsonl"


@pytest.fixture
def skipped(monkeypatch):
    """How many lines each reading skipped."""
    counts, trace = [], seeking.SeekableTranscript.trace

    def counting(self, *args):
        counts.append(self.reader.line or 0)
        return trace(self, *args)

    monkeypatch.setattr(seeking.SeekableTranscript, "trace", counting)
    return counts


def content(records):
    return json_lines(records).encode()


def assert_as_fresh(model, path, data, *, last=False):
    path.write_bytes(data)
    (result,) = pipeline.score_files(model, pipeline.list_files(path), last=last)
    (fresh,) = pipeline.score_files(model, pipeline.list_files(path), last=last, cache=False)
    assert differences(fresh.to_json(), result.to_json()) == []


def assert_hook_as_fresh(model, path, message=""):
    def run():
        row, corrections = score_last_turn(model, Stop(str(path), message))
        return [row and row.to_json(), corrections]

    resumed = run()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(seeking, "MIN_BYTES", sys.maxsize)
        assert differences(run(), resumed) == []
    return resumed[1]


@AGENTS
@pytest.mark.parametrize("seed", range(3))
def test_a_file_that_grows_record_by_record(light, path, skipped, make, seed):
    lines = content(make(seed, 14)).splitlines(keepends=True)
    for count, data in enumerate(accumulate(lines)):
        assert_as_fresh(light, path, data, last=seed == 1)
        if count % 3 == 0:
            assert_hook_as_fresh(light, path, "Done." * (count % 2))
    assert skipped[-1] > len(lines) / 3


@AGENTS
def test_the_default_bundle_at_each_turn(model, path, skipped, make):
    for turns in range(5, 14):
        assert_as_fresh(model, path, content(make(3, turns)))
        assert_hook_as_fresh(model, path)
    assert all(skipped[-6:])


@AGENTS
@pytest.mark.parametrize("seed", range(4, 10))
def test_a_file_that_is_cut_anywhere_in_a_line(light, path, skipped, make, seed):
    data = content(make(seed, 40))
    for size in range(len(data) // 2, len(data), len(data) // 17):
        assert_as_fresh(light, path, data[:size])
    assert all(skipped[1:])


@AGENTS
def test_an_agent_that_was_killed_in_a_line_and_went_on(light, path, skipped, make):
    first, whole = content(make(0, 12)), content(make(0, 30))
    assert_as_fresh(light, path, first[:-20])
    for more in (whole[len(first) : -300], whole[len(first) :]):
        assert_as_fresh(light, path, first[:-20] + more)
    assert 0 < skipped[1] < first.count(b"\n") < skipped[2]


@AGENTS
@pytest.mark.parametrize(
    "change",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1000] + data[-500:] * 3,
        lambda data: data[:9000] + data[9000:].replace(b"0 failed", b"7 failed", 1),
    ],
    ids=["truncated", "rewound", "one byte"],
)
def test_a_file_with_other_earlier_bytes_is_read_from_its_start(light, path, skipped, make, change):
    data = content(make(0, 30))
    assert_as_fresh(light, path, data)
    before = path.stat()
    path.write_bytes(change(data))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    (result,) = pipeline.score_files(light, pipeline.list_files(path))
    assert (result, skipped) == (light.score_file(path), [0, 0])


def test_the_hook_counts_a_run_of_corrections_that_began_before_the_checkpoint(light, path, skipped):
    turn = [claude.user("No, that's wrong. It still doesn't work."), *[claude.agent("I changed it.")] * 9]
    runs = []
    for turns in range(1, 12):
        path.write_bytes(content(turn * turns))
        runs.append(assert_hook_as_fresh(light, path))
    assert runs == list(range(11))
    assert skipped[-1] > 50


def test_records_are_forgotten_at_the_same_point(light, path, skipped, monkeypatch):
    monkeypatch.setattr(base, "_KEYS_TO_REMEMBER", 20)
    records = claude_code(0, 20)
    for more in (0, 90, 60, 30):
        records += records[-more:][:more]
        assert_as_fresh(light, path, content(records))
    assert all(skipped[1:])


@pytest.mark.parametrize(
    "save", [gzip.compress, lambda data: data.decode().encode("utf-16-le")], ids=["gzip", "utf-16"]
)
def test_a_file_in_another_encoding_is_read_in_full(light, path, skipped, save):
    for turns in (10, 11):
        assert_as_fresh(light, path, save(content(claude_code(0, turns))))
    assert not skipped


def test_windows_line_endings_and_blank_lines(light, path, skipped):
    for turns in (10, 11):
        assert_as_fresh(light, path, content(claude_code(0, turns)).replace(b"\n", b"\r\n\r\n"))
    assert skipped[1]


@AGENTS
def test_the_cache_holds_no_text(light, path, skipped, make):
    for turns in range(10, 30, 3):
        assert_as_fresh(light, path, content(make(0, turns)))
        assert_hook_as_fresh(light, path)
        stored = cache.cache_path().read_bytes()
        assert not any(word in stored for word in (SECRET.encode(), b"pytest", path.name.encode()))
    assert skipped[-1]


def test_a_damaged_checkpoint_is_not_used(light, path, skipped):
    assert_as_fresh(light, path, content(claude_code(0, 10)))
    with sqlite3.connect(cache.cache_path()) as db:
        db.execute("UPDATE results SET payload = CAST(replace(payload, 'turn\":', 'turn\":1') AS BLOB)")
    db.close()
    assert_as_fresh(light, path, content(claude_code(0, 11)))
    assert skipped == [0, 0]


def test_another_process_resumes_after_a_kill_in_mid_write(light, path, skipped):
    """The record ids must hash alike there too, or the repeated records would count again."""
    records = claude_code(0, 12)
    path.write_bytes(content(records))
    script = (
        "import os, sqlite3, sys, turnsight; from turnsight.readers import seeking; seeking.MIN_BYTES = 0;"
        "turnsight.scan(sys.argv[1], model='turnsight-light');"
        "db = sqlite3.connect(sys.argv[2]); db.execute('PRAGMA cache_size = 1');"
        "db.execute('UPDATE results SET payload = zeroblob(200000)'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path, cache.cache_path()]).returncode == 9
    assert_as_fresh(light, path, content(records + records[:20]))
    assert skipped[0]


@AGENTS
@pytest.mark.parametrize("seed", range(3))
def test_a_turn_is_quoted_without_reading_the_whole_file(light, path, monkeypatch, make, seed):
    def messages(turn):
        at = turn.boundary
        return at.request, at.answer, at.interjections, turn.reply, turn.previous_reply

    path.write_bytes(content(make(seed, 60)))
    rows = light.score_file(path).scores
    whole = dict(quotes.find_turns(str(path), rows))
    full_readings = []
    monkeypatch.setattr(quotes, "read_traces", lambda name: full_readings.append(name) or read_traces(name))
    for row in rows[25:]:
        ((key, turn),) = quotes.find_turns(str(path), [row])
        assert messages(turn) == messages(whole[key])
    assert len(full_readings) < 5


def test_a_turn_that_has_moved_is_still_quoted(light, path):
    records = claude_code(0, 60)
    path.write_bytes(content(records))
    row = light.score_file(path, text=True).scores[-2]
    path.write_bytes(content([{"type": "mode"}, *records]))
    assert quotes.Quotes([bare := replace(row, text=None)]).of(bare) == row.text
