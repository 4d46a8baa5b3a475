"""What is easy to misread in OpenCode's exports and stores."""

import json
import sqlite3
from contextlib import closing

import pytest

import turnsight
from readers import conversation as c
from readers.reading import (
    assert_only_a_reply_holds,
    brief,
    events_of,
    save,
    story,
    write,
)
from turnsight import TranscriptError, UnknownFormatError
from turnsight.readers import identity_files, read_traces

SECRET = "never touch that file"


def test_opencode_synthetic_text_compaction_denial_and_abort(tmp_path):
    state = {
        "status": "error",
        "input": c.RUN,
        "error": f"The user rejected permission ... feedback: {SECRET}",
    }
    aborted = {"role": "assistant", "error": {"name": "MessageAbortedError"}}
    export = c.opencode()
    export["messages"][4:] = [
        {"info": {"role": "user"}, "parts": [{"type": "compaction"}]},
        {"info": {"role": "assistant", "summary": True}, "parts": c.text("so far")},
        {"info": {"role": "user"}, "parts": [{"type": "text", "text": "Continue", "synthetic": True}]},
        {"info": aborted, "parts": [{"type": "tool", "tool": "bash", "state": state}]},
    ]
    events = events_of(write(tmp_path, [export]))
    expected = ["compaction", "call run pytest", "result denied", "denial", "interrupt"]
    assert [brief(event) for event in events[8:]] == expected
    assert SECRET not in repr(events)


def test_a_store_gives_each_persons_session_and_is_left_untouched(tmp_path):
    sessions = [
        c.opencode() | {"info": info} for info in ({"id": "a"}, {"id": "b", "parentID": "a"}, {"id": "c"})
    ]
    path = c.write_store(tmp_path / "my #1 é?.db", *sessions)
    before = path.read_bytes()
    traces = list(read_traces(path))
    assert [(trace.session.id, len(list(trace.events))) for trace in traces] == [("a", 8), ("c", 8)]
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_live_store_is_read_with_its_log(tmp_path):
    path = c.write_store(tmp_path / "opencode.db", c.opencode())
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("UPDATE part SET data = replace(data, 'Mended', 'Broke')")
        writer.commit()
        assert events_of(path)[-1].text == "Broke both."
        assert [file.name for file in identity_files(path)] == ["opencode.db", "opencode.db-wal"]


def test_other_and_damaged_databases_are_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE t (x)")
    with pytest.raises(UnknownFormatError, match="SQLite database, but not one"):
        events_of(tmp_path / "other.db")
    with pytest.raises(TranscriptError, match="SQLite store"):
        events_of(save(tmp_path, c.write_store(tmp_path / "whole.db", c.opencode()).read_bytes()[:5000]))


def test_a_shell_line_in_opencode_is_not_the_agents_work(tmp_path):
    export = c.opencode()
    notice = {"type": "text", "text": "The following tool was executed by the user", "synthetic": True}
    run = {"type": "tool", "tool": "bash", "state": {"status": "completed", "input": c.RUN}}
    export["messages"][2:2] = [
        {"info": {"role": "user"}, "parts": [notice]},
        {"info": {"role": "assistant"}, "parts": [run]},
    ]
    assert story(tmp_path, [export]) == story(tmp_path, [c.opencode()])


def prompt(text, second=0):
    return {"type": "user", "text": text, "time": {"created": c.MILLISECONDS + second * 1000}}


def step(*content, second=0, **fields):
    time = {"created": c.MILLISECONDS + second * 1000}
    return {"type": "assistant", "content": list(content), "time": time, "finish": "stop", **fields}


def tool(name="shell", args=c.RUN, **state):
    status = "error" if "error" in state else "completed"
    return {"type": "tool", "id": "x", "name": name, "state": {"status": status, "input": args, **state}}


def export(messages, id="ses_1", second=0, version=2):
    """The messages are in version 2's shape."""
    numbered = [message | {"id": f"msg_{id}_{n:02}"} for n, message in enumerate(messages)]
    info = {"id": id, "location": {"directory": "/repo"}, "time": {"created": c.MILLISECONDS + second * 1000}}
    if version == 1:
        numbered = [
            {"info": m | {"role": m["type"]}, "parts": m["content"] if "content" in m else c.text(m["text"])}
            for m in numbered
        ]
    return {"info": info, "messages": numbered}


def write_store(path, *exports):
    """OpenCode 2's store. The rows are in reverse, and their ids do not give their order."""
    with closing(sqlite3.connect(path)) as store, store:
        store.executescript("""
            CREATE TABLE session_v2 (id, parent_id, directory, time_created);
            CREATE TABLE session_message (id, session_id, type, seq, data);
        """)
        for one in exports:
            session = one["info"]["id"]
            row = (session, one["info"].get("parentID"), "/repo", one["info"]["time"]["created"])
            store.execute("INSERT INTO session_v2 VALUES (?, ?, ?, ?)", row)
            for seq, message in reversed(list(enumerate(one["messages"]))):
                data = json.dumps(message | {"id": None, "type": None})
                row = (f"msg_{session}_{99 - seq}", session, message["type"], seq, data)
                store.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?)", row)
    return path


def test_version_2_gives_the_same_events_from_its_store_and_its_export(tmp_path):
    edit = tool("edit", {"path": "a.py", "oldString": "old", "newString": "new"}, content=c.text("done"))
    messages = [
        prompt(c.ASK),
        *(
            {"type": kind, "text": "no"}
            for kind in ("synthetic", "system", "skill", "shell", "agent-switched")
        ),
        step(edit, tool(content=c.text(c.FAILURE), metadata={"exit": 1}), *c.text(c.FIRST_ANSWER)),
        {"type": "idle", "outcome": "succeeded"},
        prompt(c.REPLY),
        step(*c.text(c.SECOND_ANSWER)),
    ]
    expected = story(tmp_path, [c.opencode()])
    assert story(tmp_path, [export(messages)]) == expected
    (trace,) = read_traces(write_store(tmp_path / "opencode.db", export(messages)), pytest.fail)
    assert ([brief(event) for event in trace.events], trace.session.project) == (expected, "/repo")


def test_an_upgraded_store_gives_each_session_once_from_its_newest_tables(tmp_path):
    path = c.write_store(tmp_path / "opencode.db", *(c.opencode() | {"info": {"id": id}} for id in "abc"))
    write_store(path, export([prompt("Moved on")], "a"), export([], "b", 1), export([prompt("New")], "d", 2))
    found = {trace.session.id: next(iter(trace.events)).text for trace in read_traces(path, pytest.fail)}
    assert found == {"a": "Moved on", "b": c.ASK, "c": c.ASK, "d": "New"}


@pytest.mark.parametrize("layout", ["store", "exports 1", "exports 2"])
def test_a_forks_history_counts_once(tmp_path, model, layout):
    def turn(text, second):
        return [prompt(text, second), step(*c.text("Done."), second=second + 1)]

    version = 1 if layout == "exports 1" else 2
    exports = [
        export(turn("Add it", 0) + turn("Again", 10), "ses_origin", 0, version),
        export(turn("Add it", 0) + turn("Undo it", 30), "ses_fork", 20, version),
        export(turn("Add it", 40), "ses_other", 40, version),
    ]
    if layout == "store":
        write_store(tmp_path / "opencode.db", *exports)
    else:
        for one in exports:
            write(tmp_path, [one], f"{one['info']['id']}.json")
    result = turnsight.scan(tmp_path, model=model, cache=False)
    assert (len(result.turns), result.repeated) == (4, 1)
    assert len({turn.conversation for turn in result.turns}) == 2


@pytest.mark.parametrize(
    "error",
    [
        f"Error: The user rejected permission to use this tool call with the following feedback: {SECRET}",
        {"type": "permission.rejected", "message": SECRET},
    ],
)
def test_feedback_is_the_reply_to_the_whole_step(tmp_path, error):
    path = write(tmp_path, [export([prompt("Go"), step(tool(error=error), tool())])])
    expected = ["result denied", "denial", "call run pytest", "result ok", f"user {SECRET}"]
    assert [brief(event) for event in events_of(path)][2:] == expected
    assert_only_a_reply_holds(SECRET, path)


@pytest.mark.parametrize(
    ("kind", "message", "expected"),
    [
        ("permission.rejected", "Permission denied: shell", ["result denied", "interrupt"]),
        ("aborted", "The user declined this tool call", ["result denied", "denial"]),
        ("aborted", "Tool execution interrupted", ["result interrupted", "interrupt"]),
        ("tool.execution", "Permission denied: /etc/hosts", ["result error", "interrupt"]),
    ],
)
def test_how_a_call_ends_in_an_aborted_step(tmp_path, kind, message, expected):
    aborted = step(tool(error={"type": kind, "message": message}), error={"type": "aborted"})
    messages = [prompt("Go"), aborted, {"type": "idle", "outcome": "interrupted"}]
    assert story(tmp_path, [export(messages)])[2:] == expected


def test_only_a_typed_answer_is_the_persons(tmp_path):
    args = {"questions": [{"options": [{"label": "CSV"}]}]}
    asked = tool("question", args, metadata={"answers": [["CSV", "and print it"]]})
    assert story(tmp_path, [export([prompt("Go"), step(asked)])])[2:] == [
        "result ok",
        "interjection and print it",
    ]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("finish", "second", "kind"),
    [("tool-calls", 1, "interjection"), ("tool-calls", 600, "user"), ("stop", 1, "user")],
)
def test_a_message_between_two_steps_is_an_interjection(tmp_path, version, finish, second, kind):
    messages = [prompt("Go"), step(*c.text("Looking"), finish=finish), prompt("Not b.py", second)]
    assert story(tmp_path, [export(messages, version=version)])[-1] == f"{kind} Not b.py"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ("<system-reminder>\nTwo tasks are open.\n</system-reminder>", []),
        ("<system-reminder>Two tasks are open.</system-reminder>\nStop", ["user Stop"]),
        ("[SYSTEM DIRECTIVE: A PLUGIN] Go on", []),
        ("Go on\n<!-- OMO_INTERNAL_INITIATOR -->", []),
    ],
)
def test_a_plugins_messages_are_not_the_persons(tmp_path, version, sent, expected):
    assert story(tmp_path, [export([prompt("Go"), prompt(sent)], version=version)])[1:] == expected


@pytest.mark.parametrize(("overflow", "expected"), [(True, []), (False, [f"user {c.REPLY}"])])
def test_the_prompt_that_is_sent_again_after_an_overflow_counts_once(tmp_path, overflow, expected):
    session = c.opencode()
    compaction = {"info": {"role": "user"}, "parts": [{"type": "compaction", "overflow": overflow}]}
    session["messages"] += [compaction, session["messages"][2]]
    assert story(tmp_path, [session])[8:] == ["compaction", *expected]


@pytest.mark.parametrize(
    ("schema", "alone"),
    [("session_v3 (id)", True), ("session_v2 (id); CREATE TABLE session_message (id)", False)],
)
def test_an_unknown_store_is_a_warning_unless_it_is_named(tmp_path, cli, model, schema, alone):
    folder = tmp_path / "opencode"
    folder.mkdir()
    if not alone:
        c.write_store(folder / "opencode-beta.db", c.opencode())
    with closing(sqlite3.connect(folder / "opencode.db")) as store:
        store.executescript(f"CREATE TABLE {schema}")
    env = {"XDG_DATA_HOME": str(tmp_path), "OPENCODE_DB": ""}
    done = cli("scan", "--agent", "opencode", "--model", "turnsight-light", "--no-cache", env=env)
    (warning,) = (line for line in done.stderr.splitlines() if "opencode.db" in line)
    assert (done.returncode, "cannot read the store's layout" in warning) == (0, True)
    (named,) = turnsight.scan(folder / "opencode.db", model=model, cache=False).files
    assert named.status == "unreadable"


def test_what_the_model_says_after_feedback_belongs_to_the_next_turn(tmp_path):
    rejected = tool(error={"type": "permission.rejected", "message": "Use tox"})
    events = story(tmp_path, [export([prompt("Go"), step(rejected, *c.text("I will use tox."))])])
    assert events[-2:] == ["user Use tox", "assistant I will use tox."]
