"""A conversation that an agent keeps in two files counts once, however the files are named to a scan."""

import pytest

import turnsight
from readers import conversation as c
from readers.reading import write

CHAT = "0f8c2a64-3b1d-4e57-9a20-6c5d7e8f9a1b"
TASK = "tasks/1772359200000"


def cline_task(folder):
    history = write(folder, c.cline_task(), f"{TASK}/api_conversation_history.json")
    return [history, write(folder, c.cline_chat(), f"{TASK}/ui_messages.json")]


def continued_cline_task(folder):
    messages = [message | {"ts": c.MILLISECONDS + 99} for message in c.cline_task()]
    session = c.cline_session() | {"sessionId": "1772359200000", "messages": messages}
    return [cline_task(folder)[0], write(folder, [session], "1772359200000.messages.json")]


def compacted_cline_session(folder):
    compaction = {
        "updated_at": c.TIME,
        "source_message_count": 6,
        "messages": c.cline_session()["messages"][4:],
    }
    return [
        write(folder, [c.cline_session()], "s.messages.json"),
        write(folder, [compaction], "s.compaction.json"),
    ]


def vscode(folder):
    return [write(folder, c.vscode_log(), f"{CHAT}.jsonl"), write(folder, [c.vscode_json()], f"{CHAT}.json")]


def goose(folder):
    return [write(folder, c.goose_log()), c.write_goose_store(folder / "sessions.db", c.goose_export())]


def qwen_fork(folder):
    fork = [record | {"sessionId": "fork"} for record in c.qwen()]
    return [write(folder, c.qwen()), write(folder, fork, "fork.jsonl")]


def droid_fork(folder):
    header, *messages = c.droid()
    return [
        write(folder, c.droid()),
        write(folder, [header | {"id": "f", "parent": "s"}, *messages], "f.jsonl"),
    ]


@pytest.fixture(scope="module")
def light():
    return turnsight.load("turnsight-light")


@pytest.mark.parametrize(
    "write_both",
    [cline_task, continued_cline_task, compacted_cline_session, vscode, goose, qwen_fork, droid_fork],
)
def test_two_files_give_the_two_turns_once(tmp_path, light, write_both):
    files = write_both(tmp_path)
    for paths in (files, [tmp_path]):
        assert len(turnsight.scan(paths, model=light).turns) == 2
