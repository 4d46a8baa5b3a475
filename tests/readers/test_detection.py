"""No file goes to the wrong reader: each reader is tried on the files of all the others."""

import sqlite3
from contextlib import ExitStack, closing

import pytest

from readers import conversation as c
from readers.reading import save, write
from turnsight import UnknownFormatError
from turnsight.readers.registry import open_reader, reader_classes
from turnsight.readers.warnings import Damage

READER_OF = {
    "claude_code": "ClaudeCodeReader",
    "claude_stream": "ClaudeStreamReader",
    "codex": "CodexReader",
    "codex_exec": "CodexExecReader",
    "gemini_log": "GeminiReader",
    "gemini_json": "GeminiReader",
    "cursor": "CursorReader",
    "copilot": "CopilotReader",
    "pi": "PiReader",
    "canonical": "CanonicalReader",
    "qwen": "QwenReader",
    "droid": "DroidReader",
    "goose_log": "GooseReader",
    "goose_export": "GooseReader",
    "vscode_log": "VsCodeReader",
    "vscode_json": "VsCodeReader",
    "cline_task": "ClineReader",
    "roo_task": "ClineReader",
    "cline_chat": "ClineChatReader",
    "cline_session": "ClineSessionReader",
    "anthropic": "MessagesReader",
    "openai": "MessagesReader",
    "responses": "MessagesReader",
    "opencode": "OpenCodeReader",
    "openhands": "OpenHandsReader",
    "openhands_v0": "OpenHandsV0Reader",
    "atif": "AtifReader",
    "swe_agent": "SweAgentReader",
    "mini_swe_agent": "MiniSweAgentReader",
    "aider": "AiderReader",
    "specstory": "SpecStoryReader",
}
# The first takes any list of messages, and so comes last. The others inherit a format.
NOT_EXCLUSIVE = {"MessagesReader", "RooCodeReader", "KiloCodeReader"}


def chosen_reader(path):
    with ExitStack() as stack:
        return type(open_reader(str(path), Damage(), stack)[0]).__name__


@pytest.mark.parametrize("name", c.FILES)
def test_each_file_goes_to_its_reader(tmp_path, name):
    assert chosen_reader(save(tmp_path, c.FILES[name])) == READER_OF[name]


@pytest.mark.parametrize("name", c.FILES)
def test_no_other_reader_claims_any_record_of_a_file(name):
    if name in c.MARKDOWN:
        lines = [line for line in c.FILES[name].split("\n") if line.strip()]
        claims = {reader.__name__ for reader in reader_classes() if reader.recognises_text(lines)}
    else:
        records = (c.LOGS | c.DOCUMENTS)[name]()
        records = records if isinstance(records, list) else [records]
        claims = {reader.__name__ for reader in reader_classes() if any(map(reader.recognises, records))}
    assert claims - NOT_EXCLUSIVE == {READER_OF[name]} - NOT_EXCLUSIVE


@pytest.mark.parametrize("name", c.LOGS)
def test_a_log_without_its_first_line_keeps_its_reader(tmp_path, name):
    assert chosen_reader(write(tmp_path, c.LOGS[name]()[1:])) == READER_OF[name]


def test_each_store_goes_to_its_reader(tmp_path):
    assert chosen_reader(c.write_store(tmp_path / "sessions.db", c.opencode())) == "OpenCodeReader"
    assert chosen_reader(c.write_store(tmp_path / "kilo.db", c.opencode())) == "KiloCodeReader"
    assert chosen_reader(c.write_goose_store(tmp_path / "kilo-2.db", c.goose_export())) == "GooseReader"


def test_another_programs_store_with_the_same_table_names_is_not_gooses(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as store:
        store.executescript("CREATE TABLE sessions (id); CREATE TABLE messages (id, content);")
    with pytest.raises(UnknownFormatError):
        chosen_reader(tmp_path / "state.db")


def test_a_message_list_whose_prompt_has_clines_tag_is_not_clines(tmp_path):
    messages = [{"role": "user", "content": c.text("<task>\nSum it.\n</task>")}]
    assert chosen_reader(write(tmp_path, messages)) == "MessagesReader"
