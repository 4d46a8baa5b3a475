"""A program can tell what is wrong with a file from the codes of its warnings."""

import gzip

import msgspec
import pytest

from readers import conversation as c
from readers.reading import json_lines, save
from turnsight.errors import EmptyFileError
from turnsight.readers import FileWarning, WarningCode, read_file

CLAUDE = c.FILES["claude_code"]
DOCUMENT = c.FILES["opencode"]
UNKNOWN = json_lines([{"type": "it breaks off"}])


def warnings_of(path):
    warnings = []
    list(read_file(path, warnings.append))
    return warnings


@pytest.mark.parametrize(
    ("content", "codes"),
    [
        (CLAUDE, []),
        (CLAUDE.rstrip(), []),
        (CLAUDE + "42\n", ["damaged_records"]),
        (CLAUDE + UNKNOWN, ["unknown_types"]),
        (CLAUDE + '{"type": "us', ["unfinished_line"]),
        (gzip.compress(f'{CLAUDE}{{"type": "us'.encode()), ["unfinished_line"]),
        (json_lines(c.codex()[:1]) + UNKNOWN, ["no_turn_read", "unknown_types"]),
        (DOCUMENT[: DOCUMENT.rindex(c.SECOND_ANSWER)], ["damaged_records", "breaks_off"]),
        (gzip.compress(f"42\n{CLAUDE}".encode())[:-4], ["damaged_records", "breaks_off"]),
    ],
    ids=range(9),
)
def test_each_fault_has_its_code(tmp_path, content, codes):
    assert [warning.code for warning in warnings_of(save(tmp_path, content))] == codes


@pytest.mark.parametrize("code", WarningCode)
def test_a_warning_survives_json_and_has_a_sentence(code):
    warning = FileWarning(code, 2, "line {3}")
    assert msgspec.json.decode(msgspec.json.encode(warning), type=FileWarning) == warning
    assert warning.sentence()


def test_an_empty_file_has_its_own_error(tmp_path):
    with pytest.raises(EmptyFileError):
        warnings_of(save(tmp_path, "\n"))
