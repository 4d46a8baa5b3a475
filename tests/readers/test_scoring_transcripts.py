"""The readers as a person meets them: through the model and the command line."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from readers import conversation as c
from readers.mutation import mutated
from readers.reading import events_of, json_lines, save, write
from turnsight import InputError
from turnsight.batch.pipeline import list_files, score_files
from turnsight.batch.summary import messages as messages_of
from turnsight.readers import read_traces
from turnsight.scoring.table import table_lines
from turnsight.trace import event_to_json, trace_to_json
from turnsight.trace.boundaries import boundaries


def forecasts(scores):
    return [
        (score.turn, score.prompt_missing, pytest.approx(score.p_correction, abs=1e-5)) for score in scores
    ]


def exact(scores):
    return [(score.turn, score.prompt_missing, score.p_correction) for score in scores]


@pytest.mark.parametrize("name", c.FILES)
def test_live_equals_whole(model, tmp_path, name):
    path = save(tmp_path, c.FILES[name])
    live, scores = model.conversation(), []
    for event in events_of(path):
        if event.kind == "user_turn":
            scores.append(live.score())
        live.push(event_to_json(event))
    assert exact(filter(None, [*scores, live.score()])) == forecasts(model.score(path))


@pytest.mark.parametrize("name", c.FILES)
def test_a_mutated_file_gives_valid_rows_or_an_error_that_names_it(model, tmp_path, name):
    for seed in range(8):
        path = save(tmp_path, mutated(name, Random(seed)))
        result = model.score_file(path, text=True)
        if result.error:
            assert result.error.startswith(f"{path}: ")
            continue
        found = [at for trace in read_traces(path) for at, _ in boundaries(trace.events, 1)]
        assert [(score.turn, score.events) for score in result.scores] == [
            (at.turn, at.events) for at in found
        ]
        for score in result.scores:
            row = json.loads(json.dumps(score.to_json(), ensure_ascii=False, allow_nan=False).encode())
            assert 0 < row["p_correction"] < 1


@pytest.mark.parametrize("name", c.FILES)
def test_convert_then_score_equals_score(model, tmp_path, name):
    for content in [c.FILES[name], *(mutated(name, Random(seed)) for seed in range(4))]:
        path = save(tmp_path, content)
        if not (result := model.score_file(path)).error:
            trace = json_lines(record for trace in read_traces(path) for record in trace_to_json(trace))
            assert exact(model.score_file(save(tmp_path, trace, "trace")).scores) == forecasts(result.scores)


def test_what_cannot_be_read_in_a_folder_costs_only_itself(model, tmp_path, monkeypatch):
    write(tmp_path, c.claude_code(), "a-locked.jsonl")
    write(tmp_path, c.claude_code(), "b-locked/chat.jsonl")
    write(tmp_path, c.codex(), "c.jsonl")
    write(tmp_path, [c.atif() | {"continued_trajectory_ref": "d.cont-1.json"}], "d.json")
    write(tmp_path, [c.atif()], "d.cont-1.json")

    def refusing(function):  # modes would not stop root
        def call(path, *args, **options):
            if Path(path).name in ("a-locked.jsonl", "b-locked", "d.cont-1.json"):
                raise PermissionError(13, "Permission denied", str(path))
            return function(path, *args, **options)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", refusing(Path.open))
        patch.setattr(os, "scandir", refusing(os.scandir))
        results = list(score_files(model, list_files(tmp_path)))
    statuses = [(result.status, len(result.scores)) for result in results]
    assert sorted(statuses) == [("scored", 2), ("scored", 2), ("unreadable", 0), ("unreadable", 0)]
    told = [message for result in results for message in messages_of(result)]
    assert (told[0], told[2]) == tuple(
        f"{tmp_path / name}: Permission denied" for name in ("a-locked.jsonl", "b-locked")
    )
    assert "continues in 'd.cont-1.json'" in told[1]


@pytest.mark.parametrize("messages", [c.openai, c.anthropic, c.responses])
def test_a_message_list_is_scored_like_its_file(model, tmp_path, messages):
    scores = model.score(messages())
    assert len(scores) == 2
    assert exact(scores) == forecasts(model.score(write(tmp_path, messages())))
    with pytest.raises(InputError, match="message 1"):
        model.score([{"role": "user"}])


def test_a_missing_prompt_is_shown_and_survives_convert(model, cli, tmp_path):
    path = write(tmp_path, c.claude_code()[1:])
    scores = model.score(path)
    assert [score.to_json()["prompt_missing"] for score in scores] == [True, False]
    assert ["prompt missing" in next(table_lines(score, 0.16)) for score in scores] == [True, False]
    assert exact(model.score(save(tmp_path, cli("convert", path).stdout))) == forecasts(scores)


def test_a_subagents_file_says_why_it_has_no_rows(model, cli, tmp_path):
    path = write(tmp_path, [record | {"isSidechain": True} for record in c.claude_code()])
    (warning,) = model.score_file(path).warnings
    assert "subagent" in warning
    assert cli("convert", path).returncode == 3


def test_standard_input_in_an_ascii_locale(model, cli, tmp_path):
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    trace = cli("convert", "-", input=c.FILES["gemini_json"], env=ascii_locale).stdout
    assert [score.text.request for score in model.score(save(tmp_path, trace), text=True)] == [c.ASK, c.REPLY]


def test_convert_ends_quietly_when_its_reader_has_seen_enough(tmp_path):
    path = save(tmp_path, c.FILES["cursor"] * 2000)
    command = [sys.executable, "-m", "turnsight", "convert", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b'"session"' in process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
