"""A damaged file loses only its damaged records, and gets one warning."""

import gzip

import pytest

from readers import conversation as c
from readers.reading import events_of, json_lines, read, save, write
from turnsight import TranscriptError, UnknownFormatError
from turnsight.errors import EmptyFileError

CLAUDE = c.FILES["claude_code"].encode()


def with_line(name, line, at=2):
    lines = c.FILES[name].encode().split(b"\n")
    return b"\n".join([*lines[: at - 1], line, *lines[at - 1 :]])


@pytest.mark.parametrize("name", c.LOGS)
def test_a_half_written_last_line_is_silent(tmp_path, name):
    assert read(save(tmp_path, c.FILES[name] + '{"type": "us')) == read(save(tmp_path, c.FILES[name]))


@pytest.mark.parametrize("at", [1, 3])
@pytest.mark.parametrize("line", [b'{"type": "us', b"warning: low battery", b"42", b"\xff\xfd\x00"])
@pytest.mark.parametrize("name", c.LOGS)
def test_a_bad_line_is_skipped_and_named(tmp_path, name, line, at):
    events, (warning,) = read(save(tmp_path, with_line(name, line, at)))
    assert events == read(save(tmp_path, c.FILES[name]))[0]
    assert f"1 damaged record at line {at} " in warning


def test_a_nul_in_the_first_two_bytes_means_utf16_so_the_file_is_refused(tmp_path):
    with pytest.raises(UnknownFormatError):
        events_of(save(tmp_path, with_line("claude_code", b"\xff\x00\xfe", at=1)))


@pytest.mark.parametrize("name", c.FILES)
def test_lines_that_end_in_a_lone_cr_are_refused_by_name(tmp_path, name):
    with pytest.raises(TranscriptError, match="lone CR"):
        events_of(save(tmp_path, c.FILES[name].replace("\n", "\r")))


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (b'{"type": "summary"}\n', "line 6 (more text follows"),
        (b"\x1a", "line 6 (more text follows"),
        (b"\n\x1a", "line 7 (not JSON)"),
    ],
)
def test_text_after_the_last_record_is_not_taken_for_an_unfinished_line(tmp_path, ending, cause):
    _, (warning,) = read(save(tmp_path, CLAUDE.rstrip() + ending))
    assert cause in warning


@pytest.mark.parametrize("name", sorted(c.FILES.keys() - {"codex_exec"}))
def test_invalid_utf8_is_replaced_and_counted(tmp_path, name):
    events, (warning,) = read(save(tmp_path, c.FILES[name].encode().replace("é".encode(), b"\xe9")))
    assert events[0]["text"] == c.ASK.replace("é", "\ufffd")
    assert "invalid UTF-8" in warning


def test_lone_surrogates_are_replaced(tmp_path):
    events, warnings = read(save(tmp_path, CLAUDE.replace("🙂".encode(), rb"\ud83d")))
    assert (events[-2]["text"], warnings) == (c.REPLY.replace("🙂", "\ufffd"), [])


def test_fields_of_the_wrong_type_are_counted_in_one_warning(tmp_path):
    bad = [{"type": "user", "message": 7}, {"type": "assistant", "message": {"content": [None]}}]
    events, (warning,) = read(write(tmp_path, c.claude_code() + bad))
    assert events == read(save(tmp_path, CLAUDE))[0]
    assert "2 damaged records, the first at line 7" in warning


def test_a_bad_message_in_a_document_costs_only_itself(tmp_path):
    export = c.opencode()
    export["messages"].insert(1, {"info": []})
    events, (warning,) = read(write(tmp_path, [export]))
    assert events == read(save(tmp_path, c.FILES["opencode"]))[0]
    assert "message 2" in warning


@pytest.mark.parametrize("name", ["gemini_json", "opencode", "atif", "openai", "openhands_v0"])
def test_a_document_that_breaks_off_keeps_its_whole_messages(tmp_path, name):
    text = c.FILES[name]
    events, (warning,) = read(save(tmp_path, text[: text.rindex(c.SECOND_ANSWER)]))
    assert events == read(save(tmp_path, text))[0][:-1]
    assert "breaks off" in warning


def test_compressed_data_that_breaks_off_keeps_its_start(tmp_path):
    events, (warning,) = read(save(tmp_path, gzip.compress(CLAUDE)[:-12]))
    assert events[:-1] == read(save(tmp_path, CLAUDE))[0][: len(events) - 1] != []
    assert "breaks off" in warning


@pytest.mark.parametrize("name", sorted(c.LOGS.keys() - {"canonical"}))
def test_unknown_record_types_are_counted(tmp_path, name):
    events, (warning,) = read(write(tmp_path, [*c.LOGS[name](), {"type": "hologram"}, {"type": "hologram"}]))
    assert events == read(save(tmp_path, c.FILES[name]))[0]
    assert "2 records of unknown type ('hologram')" in warning


def test_a_format_that_has_drifted_says_so(tmp_path):
    records = [c.codex()[0], {"type": "utterance", "payload": {"text": "hello"}}]
    events, (warning,) = read(write(tmp_path, records))
    assert events == []
    assert "no turn could be read" in warning


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        ("", EmptyFileError, "empty"),
        ("[]", EmptyFileError, "empty"),
        ("# Notes\n\n# aider chat started at 2026\n", UnknownFormatError, "not a transcript"),
        ('{\n  "name": "package"\n}', UnknownFormatError, "not a transcript"),
        (json_lines([{"display": "hello"}] * 300), UnknownFormatError, "not a transcript"),
        (b"\x89PNG\r\n\x1a\n\0\0", UnknownFormatError, "not a transcript"),
        ('{\n  "sessionId": "s",\n  "proj', TranscriptError, "damaged at line 1"),
        (b"\x1f\x8bnot gzip", TranscriptError, "cannot be decompressed"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_read_gets_one_line(tmp_path, content, error, cause):
    path = save(tmp_path, content)
    with pytest.raises(TranscriptError, match=cause) as raised:
        events_of(path)
    assert type(raised.value) is error
    assert str(raised.value).startswith(f"{path}: ")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("name", ["absent", "a\0b"])
def test_a_path_that_cannot_be_opened(tmp_path, name):
    with pytest.raises(TranscriptError):
        events_of(tmp_path / name)


@pytest.mark.parametrize("name", ["opencode", "openai"])
def test_a_banner_before_a_document_costs_only_itself(tmp_path, name):
    events, (warning,) = read(save(tmp_path, "Exporting session: ses_1\n" + c.FILES[name]))
    assert events == read(save(tmp_path, c.FILES[name]))[0]
    assert "at line 1 " in warning


def test_a_syntax_error_inside_a_document_is_located(tmp_path):
    with pytest.raises(TranscriptError, match=r"damaged at line 1 \(not JSON, 2 lines further down\)"):
        events_of(save(tmp_path, c.FILES["opencode"].replace('"ses_1",', '"ses_1",,')))


def test_an_unknown_action_of_openhands_is_counted(tmp_path):
    _, (warning,) = read(save(tmp_path, c.FILES["openhands_v0"].replace('"message"', '"utterance"', 1)))
    assert "'utterance'" in warning


def test_an_unknown_part_of_an_opencode_prompt_is_counted(tmp_path):
    export = c.opencode()
    export["messages"][0]["parts"][0]["type"] = "utterance"
    _, (warning,) = read(write(tmp_path, [export]))
    assert "'utterance'" in warning


def test_an_exit_code_written_as_text(tmp_path):
    events, _ = read(save(tmp_path, c.FILES["opencode"].replace('"exit": 1', '"exit": "0"')))
    assert [event["status"] for event in events if "status" in event] == ["ok"]


@pytest.mark.parametrize("name", ["claude_code", "cursor"])
def test_unknown_blocks_are_counted(tmp_path, name):
    _, (warning,) = read(save(tmp_path, c.FILES[name].replace('"tool_use"', '"hologram"')))
    assert "2 records of unknown type ('hologram')" in warning


def test_a_number_too_large_for_a_float_costs_only_its_record(tmp_path):
    events, (warning,) = read(save(tmp_path, c.FILES["opencode"].replace('"exit": 1', f'"exit": {10**400}')))
    assert events[-1]["text"] == c.SECOND_ANSWER
    assert "1 damaged record" in warning


def test_a_specstory_block_that_swallows_later_messages_says_so(tmp_path):
    torn = "_**Agent**_\n<think>hm\n_**User**_\nno\n_**Agent**_\nok\n"
    _, (warning,) = read(save(tmp_path, c.specstory() + torn))
    assert f"line {c.specstory().count(chr(10)) + 3} " in warning
    assert "</think>" in warning
    assert read(save(tmp_path, f"{c.specstory()}{torn}</think>\n"))[1] == []
