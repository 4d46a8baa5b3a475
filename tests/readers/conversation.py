"""One conversation, as each agent would write it.

The person asks, the agent edits a file and runs a test that fails, and after a correction it answers again.
"""

import json
import sqlite3
from contextlib import closing

from readers.reading import json_lines

ASK = "Rename the café helper.\nKeep the old name\u2028as an alias."
FIRST_ANSWER = "Renamed it. One test fails."
REPLY = "<b> is wrong too 🙂"
SECOND_ANSWER = "Mended both."
TIME = "2026-03-01T10:00:00.000Z"
MILLISECONDS = 1772359200000
FAILURE = "1 failed\nExit code: 1"
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-old\n+new\n*** End Patch"
EDIT = {"file_path": "a.py", "old_string": "old", "new_string": "new"}
RUN = {"command": "pytest"}


def text(words):
    return [{"type": "text", "text": words}]


def anthropic():
    calls = [
        {"type": "tool_use", "id": "e", "name": "Edit", "input": EDIT},
        {"type": "tool_use", "id": "r", "name": "Bash", "input": RUN},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "e", "content": "done"},
        {"type": "tool_result", "tool_use_id": "r", "content": FAILURE, "is_error": True},
    ]
    contents = [ASK, calls, results, text(FIRST_ANSWER), text(REPLY), text(SECOND_ANSWER)]
    return [{"role": ("user", "assistant")[n % 2], "content": content} for n, content in enumerate(contents)]


def openai():
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for id, name, args in [("e", "edit_file", EDIT), ("r", "terminal", RUN)]
    ]
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "e", "content": "done"},
        {"role": "tool", "tool_call_id": "r", "content": FAILURE},
        {"role": "assistant", "content": FIRST_ANSWER},
        {"role": "user", "content": REPLY},
        {"role": "assistant", "content": SECOND_ANSWER},
    ]


def responses():
    def message(role, words):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}

    return [
        message("user", ASK),
        {"type": "custom_tool_call", "name": "apply_patch", "call_id": "e", "input": PATCH},
        {"type": "custom_tool_call_output", "call_id": "e", "output": "Success."},
        {"type": "function_call", "name": "shell_command", "call_id": "r", "arguments": json.dumps(RUN)},
        {"type": "function_call_output", "call_id": "r", "output": FAILURE},
        message("assistant", FIRST_ANSWER),
        message("user", REPLY),
        message("assistant", SECOND_ANSWER),
    ]


def claude_code():
    return [
        {"type": message["role"], "sessionId": "s", "uuid": f"u{n}", "timestamp": TIME, "message": message}
        for n, message in enumerate(anthropic())
    ]


def claude_stream():
    records = [{"type": message["role"], "session_id": "s", "message": message} for message in anthropic()]
    result = {"type": "result", "subtype": "success", "session_id": "s", "result": SECOND_ANSWER}
    return [{"type": "system", "subtype": "init", "session_id": "s"}, *records, result]


def codex():
    records = [("session_meta", {"id": "s", "source": "cli"})]
    for item in responses():
        records.append(("response_item", item))
        if item.get("role") == "user":
            records.append(("event_msg", {"type": "user_message", "message": item["content"][0]["text"]}))
    return [{"timestamp": TIME, "type": type, "payload": payload} for type, payload in records]


def codex_exec():
    change = {"path": "a.py", "kind": "update", "diff": "@@ -1 +1 @@\n-old\n+new\n"}
    run = {"command": "/bin/bash -lc 'pytest'", "aggregated_output": FAILURE, "status": "failed"}
    items = [
        {"type": "file_change", "changes": [change], "status": "completed"},
        {"type": "command_execution", **run},
        {"type": "agent_message", "text": FIRST_ANSWER},
        {"type": "agent_message", "text": SECOND_ANSWER},
    ]
    *first, last = ({"type": "item.completed", "item": item} for item in items)
    start = [{"type": "thread.started", "thread_id": "s"}, {"type": "turn.started"}]
    return [*start, *first, {"type": "turn.completed"}, *start, last]


def gemini_log():
    def call(id, name, args, output):
        result = [{"functionResponse": {"id": id, "response": {"output": output}}}]
        return {"id": id, "name": name, "args": args, "status": "success", "result": result}

    calls = [call("e", "replace", EDIT, "done"), call("r", "run_shell_command", RUN, FAILURE)]
    return [
        {"sessionId": "s", "projectHash": "p", "startTime": TIME},
        {"id": "1", "timestamp": TIME, "type": "user", "content": [{"text": ASK}]},
        {"id": "2", "timestamp": TIME, "type": "gemini", "content": ""},
        {"id": "2", "timestamp": TIME, "type": "gemini", "content": "", "toolCalls": calls},
        {"id": "3", "timestamp": TIME, "type": "user", "content": calls[0]["result"]},
        {"id": "4", "timestamp": TIME, "type": "gemini", "content": FIRST_ANSWER},
        {"id": "5", "timestamp": TIME, "type": "user", "content": REPLY},
        {"id": "6", "timestamp": TIME, "type": "gemini", "content": SECOND_ANSWER},
    ]


def gemini_json():
    header, *messages = gemini_log()
    return header | {"messages": list({message["id"]: message for message in messages}.values())}


def opencode():
    def tool(name, args, **metadata):
        state = {"status": "completed", "input": args, "output": FAILURE, "metadata": metadata}
        return {"type": "tool", "tool": name, "callID": name, "state": state}

    tools = [
        tool("edit", {"filePath": "a.py", "oldString": "old", "newString": "new"}),
        tool("bash", RUN, exit=1),
    ]
    parts = [text(ASK), [*tools, *text(FIRST_ANSWER)], text(REPLY), text(SECOND_ANSWER)]
    time = {"created": MILLISECONDS}
    messages = [
        {"info": {"id": f"msg_{n}", "role": ("user", "assistant")[n % 2], "time": time}, "parts": parts}
        for n, parts in enumerate(parts)
    ]
    return {"info": {"id": "ses_1", "directory": "/repo", "time": time}, "messages": messages}


def cursor():
    calls = [
        {"type": "tool_use", "name": "StrReplace", "input": EDIT},
        {"type": "tool_use", "name": "Shell", "input": RUN},
    ]
    ask, reply = (
        text(f"<timestamp>now</timestamp>\n<user_query>\n{words}\n</user_query>") for words in (ASK, REPLY)
    )
    contents = [ask, [*calls, *text(FIRST_ANSWER)], reply, text(SECOND_ANSWER)]
    return [
        {"role": ("user", "assistant")[n % 2], "message": {"content": content}}
        for n, content in enumerate(contents)
    ]


def copilot():
    calls = [
        {
            "toolCallId": "e",
            "name": "edit",
            "arguments": {"path": "a.py", "old_str": "old", "new_str": "new"},
        },
        {"toolCallId": "r", "name": "bash", "arguments": RUN},
    ]
    failure = {"content": "1 failed\n<shellId: 0 completed with exit code 1>"}
    events = [
        ("session.start", {"sessionId": "s"}),
        ("user.message", {"content": ASK, "transformedContent": f"<now>1</now>{ASK}"}),
        ("assistant.message", {"content": "", "toolRequests": calls}),
        ("tool.execution_start", {"toolCallId": "e"}),
        ("tool.execution_complete", {"toolCallId": "e", "success": True, "result": {"content": "done"}}),
        ("tool.execution_complete", {"toolCallId": "r", "success": True, "result": failure}),
        ("assistant.message", {"content": FIRST_ANSWER}),
        ("user.message", {"content": REPLY}),
        ("assistant.message", {"content": SECOND_ANSWER}),
    ]
    return [
        {"type": type, "data": data, "id": str(n), "timestamp": TIME} for n, (type, data) in enumerate(events)
    ]


def pi():
    edit = {"path": "a.py", "edits": [{"newText": "new", "oldText": "old"}]}
    calls = [
        {"type": "toolCall", "id": "e", "name": "edit", "arguments": edit},
        {"type": "toolCall", "id": "r", "name": "bash", "arguments": RUN},
    ]
    messages = [
        {"role": "user", "content": text(ASK)},
        {"role": "assistant", "content": calls},
        {"role": "toolResult", "toolCallId": "e", "content": text("done"), "isError": False},
        {"role": "toolResult", "toolCallId": "r", "content": text(FAILURE), "isError": True},
        {"role": "assistant", "content": text(FIRST_ANSWER)},
        {"role": "user", "content": REPLY},
        {"role": "assistant", "content": text(SECOND_ANSWER)},
    ]
    entries = (
        {"type": "message", "id": str(n), "timestamp": TIME, "message": m} for n, m in enumerate(messages)
    )
    return [{"type": "session", "version": 3, "id": "s", "cwd": "/repo"}, *entries]


def qwen():
    def result(id, output):
        return "tool_result", [{"functionResponse": {"id": id, "response": {"output": output}}}]

    calls = [("e", "edit", EDIT), ("r", "run_shell_command", RUN)]
    messages = [
        ("user", [{"text": ASK}]),
        ("assistant", [{"functionCall": {"id": id, "name": name, "args": args}} for id, name, args in calls]),
        result("e", "done"),
        result("r", "Output: 1 failed\nExit Code: 1\nSignal: (none)"),
        ("assistant", [{"text": FIRST_ANSWER}]),
        ("user", [{"text": REPLY}]),
        ("assistant", [{"text": SECOND_ANSWER}]),
    ]
    base = {"parentUuid": None, "sessionId": "s", "timestamp": TIME, "cwd": "/repo"}
    return [
        base | {"uuid": f"u{n}", "type": type, "message": {"parts": parts}}
        for n, (type, parts) in enumerate(messages)
    ]


def droid():
    messages = anthropic()
    messages[0]["content"] = text("<system-reminder>\nIt is Sunday.\n</system-reminder>") + text(ASK)
    messages[1]["content"][1]["name"] = "Execute"
    records = (
        {"type": "message", "id": f"m{n}", "timestamp": TIME, "message": m} for n, m in enumerate(messages)
    )
    return [{"type": "session_start", "id": "s", "title": "Rename", "owner": "dev", "cwd": "/repo"}, *records]


def goose_log():
    def call(id, name, args):
        value = {"name": f"developer__{name}", "arguments": args}
        return {"type": "toolRequest", "id": id, "toolCall": {"status": "success", "value": value}}

    def result(id, value):
        return {"type": "toolResponse", "id": id, "toolResult": {"status": "success", "value": value}}

    edit = {"command": "str_replace", "path": "a.py", "old_str": "old", "new_str": "new"}
    calls = [call("e", "text_editor", edit), call("r", "shell", RUN)]
    results = [result("e", text("done")), result("r", {"content": text("1 failed"), "isError": True})]
    contents = [text(ASK), calls, results, text(FIRST_ANSWER), text(REPLY), text(SECOND_ANSWER)]
    messages = (
        {"role": ("user", "assistant")[n % 2], "created": MILLISECONDS // 1000 + n, "content": content}
        for n, content in enumerate(contents)
    )
    return [{"working_dir": "/repo", "description": "Rename", "message_count": 6}, *messages]


def goose_export():
    return {"id": "20260301_1", "working_dir": "/repo", "created_at": TIME, "conversation": goose_log()[1:]}


def vscode_json():
    uri = {"scheme": "file", "path": "a.py"}
    span = {"startLineNumber": 3, "startColumn": 1, "endLineNumber": 3, "endColumn": 4}
    terminal = {
        "kind": "terminal",
        "commandLine": {"original": "pytest"},
        "terminalCommandOutput": {"text": "1 failed"},
        "terminalCommandState": {"exitCode": 1},
    }
    work = [
        {"kind": "toolInvocationSerialized", "toolId": "copilot_replaceString", "toolCallId": "e"},
        {"value": "\n```\n"},
        {"kind": "codeblockUri", "uri": uri, "isEdit": True},
        {"kind": "textEditGroup", "uri": uri, "edits": [[{"text": "new", "range": span}], []], "done": True},
        {"value": "\n```\n"},
        {"kind": "toolInvocationSerialized", "toolId": "run_in_terminal", "toolSpecificData": terminal},
        {"value": FIRST_ANSWER},
    ]
    requests = [
        {
            "requestId": f"r{n}",
            "timestamp": MILLISECONDS + n,
            "message": {"text": words},
            "response": response,
        }
        for n, (words, response) in enumerate([(ASK, work), (REPLY, [{"value": SECOND_ANSWER}])])
    ]
    header = {"version": 3, "responderUsername": "GitHub Copilot", "sessionId": "s"}
    return header | {"creationDate": MILLISECONDS, "requests": requests}


def vscode_log():
    document = vscode_json()
    changes = [{"kind": 0, "v": document | {"requests": []}}]
    for n, request in enumerate(document["requests"]):
        changes += [
            {"kind": 1, "k": ["inputState", "inputText"], "v": "half a dr"},
            {"kind": 2, "k": ["requests"], "v": [request | {"response": [{"value": "Let me"}]}]},
            {"kind": 2, "k": ["requests", n, "response"], "i": 0, "v": request["response"]},
            {"kind": 1, "k": ["requests", n, "modelState"], "v": {"value": 1}},
        ]
    return changes


CLINE_DETAILS = (
    "<environment_details>\n# Current Working Directory (/repo) Files\na.py\n</environment_details>"
)
CLINE_DIFF = "------- SEARCH\nold\n=======\nnew\n+++++++ REPLACE"


def cline_messages(*contents):
    """A task's history, in which the user and the agent take turns. A text stands for a block."""
    messages = []
    for n, content in enumerate(contents):
        blocks = [*content] if isinstance(content, list) else [content]
        blocks = [text(block)[0] if isinstance(block, str) else block for block in blocks]
        role, details = ("assistant", []) if n % 2 else ("user", text(CLINE_DETAILS))
        messages.append({"role": role, "content": blocks + details, "ts": MILLISECONDS + n})
    return messages


def cline_task():
    feedback = "The user has provided feedback on the results. Consider their input."
    return cline_messages(
        f"<task>\n{ASK}\n</task>",
        f"<replace_in_file>\n<path>a.py</path>\n<diff>\n{CLINE_DIFF}\n</diff>\n</replace_in_file>",
        ["[replace_in_file for 'a.py'] Result:", "The content was successfully saved to a.py."],
        "<execute_command>\n<command>pytest</command>\n</execute_command>",
        "[execute_command for 'pytest'] Result:\nCommand failed with exit code 1.\nOutput:\n1 failed",
        f"<attempt_completion>\n<result>\n{FIRST_ANSWER}\n</result>\n</attempt_completion>",
        ["[attempt_completion] Result:", f"{feedback}\n<feedback>\n{REPLY}\n</feedback>"],
        f"<attempt_completion>\n<result>\n{SECOND_ANSWER}\n</result>\n</attempt_completion>",
    )


def roo_task():
    def call(id, name, **args):
        return {"type": "tool_use", "id": id, "name": name, "input": args}

    def result(id, content):
        return {"type": "tool_result", "tool_use_id": id, "content": content}

    diff = "<<<<<<< SEARCH\n:start_line:3\n-------\nold\n=======\nnew\n>>>>>>> REPLACE"
    return cline_messages(
        f"<user_message>\n{ASK}\n</user_message>",
        [call("e", "apply_diff", path="a.py", diff=diff), call("r", "execute_command", **RUN)],
        [result("e", '{"path":"a.py","operation":"modified"}'), result("r", FAILURE)],
        call("c", "attempt_completion", result=FIRST_ANSWER),
        result("c", text(f"<user_message>\n{REPLY}\n</user_message>")),
        call("d", "attempt_completion", result=SECOND_ANSWER),
    )


def cline_chat():
    def request(words):
        return "say", "api_req_started", json.dumps({"request": f"{words}\n\n{CLINE_DETAILS}"})

    messages = [
        ("say", "task", ASK),
        request("<task>"),
        ("ask", "tool", json.dumps({"tool": "editedExistingFile", "path": "a.py", "content": CLINE_DIFF})),
        request("[replace_in_file for 'a.py'] Result:\n\nThe content was successfully saved to a.py."),
        ("ask", "command", "pytestREQ_APP"),
        ("say", "command_output", "1 failed"),
        request("[execute_command for 'pytest'] Result:\n\nCommand failed with exit code 1."),
        ("say", "completion_result", f"{FIRST_ANSWER}HAS_CHANGES"),
        ("ask", "completion_result", ""),
        ("say", "user_feedback", REPLY),
        request("[attempt_completion] Result:"),
        ("say", "completion_result", SECOND_ANSWER),
    ]
    return [
        {"ts": MILLISECONDS + n, "type": type, type: kind, "text": words}
        for n, (type, kind, words) in enumerate(messages)
    ]


def cline_session():
    messages = anthropic()
    for n, words in ((0, ASK), (4, REPLY)):
        messages[n]["content"] = text(f'<user_input mode="act">{words}</user_input>')
    edit, run = messages[1]["content"]
    edit |= {"name": "editor", "input": {"path": "a.py", "old_text": "old", "new_text": "new"}}
    run |= {"name": "run_commands", "input": {"commands": ["pytest"]}}
    failure = [{"query": "pytest", "result": "1 failed", "success": False}]
    messages[2]["content"][1] = {"type": "tool_result", "tool_use_id": "r", "content": failure}
    messages = [message | {"id": f"m{n}", "ts": MILLISECONDS + n} for n, message in enumerate(messages)]
    return {"version": 1, "updated_at": TIME, "agent": "lead", "sessionId": "s", "messages": messages}


def openhands():
    def message(source, words):
        return {"kind": "MessageEvent", "source": source, "llm_message": {"content": text(words)}}

    def step(id, tool, action, **seen):
        return [
            {
                "kind": "ActionEvent",
                "source": "agent",
                "tool_name": tool,
                "tool_call_id": id,
                "action": action,
            },
            {"kind": "ObservationEvent", "source": "environment", "tool_call_id": id, "observation": seen},
        ]

    return [
        message("user", ASK),
        *step("e", "file_editor", {"command": "str_replace", **EDIT}, content=text("done")),
        *step("r", "terminal", RUN, content=text(FAILURE), exit_code=1),
        *step("f", "finish", {"message": FIRST_ANSWER}, content=text(FIRST_ANSWER)),
        message("user", REPLY),
        message("agent", SECOND_ANSWER),
    ]


def openhands_v0():
    events = [
        {"source": "user", "action": "message", "args": {"content": ASK}},
        {"source": "agent", "action": "edit", "args": {"path": "a.py", "old_str": "old", "new_str": "new"}},
        {"source": "agent", "observation": "edit", "cause": 1, "content": "done", "extras": {}},
        {"source": "agent", "action": "run", "args": RUN},
        {"source": "agent", "observation": "run", "cause": 3, "content": "", "extras": {"exit_code": 1}},
        {"source": "agent", "action": "message", "args": {"content": FIRST_ANSWER}},
        {"source": "user", "action": "message", "args": {"content": REPLY}},
        {"source": "user", "observation": "null", "cause": 6, "content": "", "extras": {}},
        {"source": "agent", "action": "finish", "args": {"final_thought": SECOND_ANSWER}},
    ]
    return [event | {"id": n} for n, event in enumerate(events)]


def atif():
    calls = [
        {"tool_call_id": "e", "function_name": "Edit", "arguments": EDIT},
        {"tool_call_id": "r", "function_name": "execute_bash", "arguments": RUN},
    ]
    results = [{"source_call_id": "e", "content": "done"}, {"content": FAILURE}]
    steps = [
        {"source": "system", "message": "Be brief."},
        {"source": "user", "message": ASK},
        {"source": "agent", "message": "", "tool_calls": calls, "observation": {"results": results}},
        {"source": "agent", "message": FIRST_ANSWER},
        {"source": "user", "message": text(REPLY)},
        {"source": "agent", "message": SECOND_ANSWER},
    ]
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": {"name": "a"}, "steps": steps}


def swe_agent():
    history = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "A demonstration.", "is_demo": True},
        {"role": "user", "content": ASK},
        {"role": "assistant", "thought": "", "action": "edit 1:1\nnew\nend_of_edit"},
        {"role": "user", "content": "[File: a.py (1 lines total)]\n1:new"},
        {"role": "assistant", "thought": "", "action": "pytest"},
        {"role": "tool", "content": FAILURE, "tool_call_ids": ["r"]},
        {"role": "assistant", "thought": FIRST_ANSWER},
    ]
    return {"trajectory": [], "history": history}


def mini_swe_agent():
    messages = [
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": "```mswea_bash_command\npytest\n```"},
        {"role": "user", "content": "<returncode>1</returncode>\n<output>1 failed</output>"},
        {"role": "assistant", "content": FIRST_ANSWER},
        {"role": "user", "content": f"The user added a new task: {REPLY}"},
        {"role": "assistant", "content": SECOND_ANSWER},
        {"role": "exit", "content": ""},
    ]
    return {"info": {}, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"}


def canonical():
    return [
        {"kind": "session", "version": 1, "session_id": "s"},
        {"kind": "user_turn", "text": ASK},
        {"kind": "diff", "path": "a.py", "added": 1, "removed": 1, "hunks": ["-old\n+new"]},
        {"kind": "tool_call", "tool": "bash", "args": RUN},
        {"kind": "tool_result", "text": FAILURE, "status": "error"},
        {"kind": "assistant", "text": FIRST_ANSWER},
        {"kind": "user_turn", "text": REPLY},
        {"kind": "assistant", "text": SECOND_ANSWER},
    ]


def aider():
    ask = "".join(f"#### {line}  \n" for line in ASK.split("\n"))
    block = "a.py\n```python\n<<<<<<< SEARCH\nold\n=======\nnew\n>>>>>>> REPLACE\n```"
    return (
        f"\n# aider chat started at 2026-03-01 10:00:00\n\n> Aider v0.86.2  \n\n#### /add a.py  \n\n{ask}\n"
        f"{block}\n\n> Applied edit to a.py  \n> Running pytest  \n\n{FIRST_ANSWER}\n\n"
        f"#### {REPLY}  \n\n{SECOND_ANSWER}\n"
    )


def specstory():
    def tool(type, name, body):
        opening = f'<tool-use data-tool-type="{type}" data-tool-name="{name}"><details>'
        return f"{opening}\n<summary>Tool use: **{name}**</summary>\n\n{body}\n</details></tool-use>"

    messages = [
        ("User", ASK),
        ("Agent", tool("write", "apply_patch", "**Update: `a.py`**\n\n```diff\n@@\n-old\n+new\n```")),
        ("Agent", tool("shell", "Bash", f"Run it\n\n`pytest`\n\n```text\n{FAILURE}\n```")),
        ("Agent", FIRST_ANSWER),
        ("User", REPLY),
        ("Agent", SECOND_ANSWER),
    ]
    blocks = (
        f"_**{speaker} (2026-03-01 10:00:0{n}Z)**_\n\n{body}\n\n---\n\n"
        for n, (speaker, body) in enumerate(messages)
    )
    header = "<!-- Generated by SpecStory, Markdown v2.1.0 -->\n\n<!-- Codex CLI Session s (x) -->\n\n"
    return header + "".join(blocks)


LOGS = {
    write.__name__: write
    for write in (
        *(claude_code, claude_stream, codex, codex_exec, gemini_log, cursor, copilot, pi, canonical),
        *(qwen, droid, goose_log, vscode_log),
    )
}
DOCUMENTS = {
    write.__name__: write
    for write in (
        *(anthropic, openai, responses, gemini_json, opencode, openhands, openhands_v0),
        *(atif, swe_agent, mini_swe_agent),
        *(goose_export, vscode_json, cline_task, roo_task, cline_chat, cline_session),
    )
}
MARKDOWN = {"aider": aider, "specstory": specstory}
FILES = {
    **{name: json_lines(write()) for name, write in LOGS.items()},
    **{name: json.dumps(write(), indent=2, ensure_ascii=False) + "\n" for name, write in DOCUMENTS.items()},
    **{name: write() for name, write in MARKDOWN.items()},
}


def write_store(path, *exports):
    """OpenCode's SQLite store, with these exports as its sessions."""
    with closing(sqlite3.connect(path)) as store, store:
        store.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, parent_id, directory, time_created);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id, message_id, session_id, data);
        """)
        for number, export in enumerate(exports):
            session = export["info"]["id"]
            row = (session, export["info"].get("parentID"), "/repo", MILLISECONDS + number)
            store.execute("INSERT INTO session VALUES (?, ?, ?, ?)", row)
            for message in reversed(export["messages"]):
                id = session + message["info"]["id"]
                info = json.dumps(message["info"] | {"id": None})
                store.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (id, session, MILLISECONDS, info))
                parts = [
                    (f"{id}_{n}", id, session, json.dumps(part)) for n, part in enumerate(message["parts"])
                ]
                store.executemany("INSERT INTO part VALUES (?, ?, ?, ?)", reversed(parts))
    return path


def write_goose_store(path, *exports):
    """Goose's SQLite store, with these exports as its sessions."""
    with closing(sqlite3.connect(path)) as store, store:
        store.executescript("""
            CREATE TABLE sessions (id, working_dir, created_at, session_type, model_config_json);
            CREATE TABLE messages (
                id INTEGER PRIMARY KEY, session_id, role, content_json, created_timestamp, metadata_json,
                message_id
            );
        """)
        for export in exports:
            row = (export["id"], "/repo", "2026-03-01 10:00:00", export.get("session_type", "user"))
            store.execute("""INSERT INTO sessions VALUES (?, ?, ?, ?, '{"model_name": "m"}')""", row)
            for message in export["conversation"]:
                content, metadata = json.dumps(message["content"]), json.dumps(message.get("metadata"))
                row = (
                    export["id"],
                    message["role"],
                    content,
                    message["created"],
                    metadata,
                    message.get("id"),
                )
                store.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
    return path


def write_event_folder(folder, events):
    """An OpenHands conversation, with indexes that sort wrongly as text."""
    (folder / "events").mkdir(parents=True)
    for index, event in enumerate(events, 5):
        (folder / "events" / f"event-{index}-x.json").write_text(json.dumps(event))
    return folder
