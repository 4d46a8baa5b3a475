"""The inputs that the Python and the JavaScript runtime must treat alike. `live.py` stores their results."""

# ruff: noqa: RUF001

import json

# Each of these is something that JavaScript's strings, patterns or tokenizer treat differently from ours.
AWKWARD_TEXTS = [
    "ΟΔΟΣ ΛΑΘΟΣ. İstanbul, STRAẞE, ǅungla",
    "\ufeffa mark,\x85\x85a next line, \ufeff two\x1c\x1dseparators  \ufeff  and   \x85 blanks\x1f",
    "a\u200bb\u200cc\u200dd\u00ade\u2060f\u3000g\u00a0h\u2581i\x00j\x7f",
    "\uff46\uff55\uff4c\uff4c\uff5e\uff57\uff49\uff44\uff54\uff48 ﬁne ½ ㈱ ™ … ｶﾞｷﾞ ²\u0301",
    "cafe\u0301 Vie\u0323\u0302t \u1112\u1161\u11ab\u1100\u1173\u11af か\u3099 a\r\nb",
    "👩🏽\u200d💻 ❤\ufe0f 1\ufe0f\u20e3 🇧🇷 𝐛𝐨𝐥𝐝 𠮷野家 ᚠᚢᚦ 𓀀𓀁",
    "<s>old</s> <pad><unk> ᚠ<unk>ᚢ <mask> <|endoftext|>",
    "a lone half \ud83d of an emoji",
    "1000000 ...... ))))) ..111111111 000eeeeeeeee!!!!!!!! 00))))))) 000eee.....",
    "## See [the *docs*](https://example.com/a_(b)) or http://example.com/x | `a` ───── ~~~ "
    + "src/deeply/nested/folder/of/the/project/settings.py",
    "😀" * 700 + " wrong?",
    "It's 𝐰𝐫𝐨𝐧𝐠 again, I'll wait. " * 200,
]
MESSAGES = [
    "No, it still crashes on start.",
    "Thanks, that works. Commit it.",
    "Always use pnpm in this repository.",
    "Ich habe nicht gesagt, dass du die Datei löschen sollst.",
    "まだテストが通りません。もう一度確認してください。",
    "不对，我要的是按日期排序。",
    "Это не то, что я просил.",
    "Perfecto, ahora añade la documentación.",
    *("/commit", " /review 12 --all ", "/review -f - x", "/tmp", "/fix the tests now", "/résumé"),
    *("", " \x1f\n", "\ufeff", "[Image #1] [image: source: a.png]", "[Image #1] wrong colour"),
    *AWKWARD_TEXTS,
]

_ARGUMENTS = {
    "query": 'naïve "😀"\n\x7f',
    "limit": 20,
    "options": {"exact": True, "boost": 0.00001, "ratio": 0.25, "tags": ["é", None], "none": {}},
}
_EDIT = {"file_path": "app.py", "old_string": "a = 1\n", "new_string": "a = 2\nb = 3\n"}
_PATCH = "*** Begin Patch\n*** Update File: a.py\n@@ def f\n x\n-y\n+z\n@@\n+w\n*** Delete File: b.py \r\n"
# The tool, its arguments, and its output.
_CALLS = [
    ("Read", {"file_path": "app.py"}, "a = 1"),
    ("Edit", _EDIT, "Edited."),
    ("Edit", _EDIT, "Error: the text was not found"),
    ("multi_edit", {"target_file": "b.ts", "edits": [{"oldText": "x", "newText": "y"}, 3, {}]}, "ok"),
    ("str_replace_editor", {"command": "create", "path": "new.py", "file_text": "x = 1\n" * 500}, "ok"),
    ("str_replace_editor", {"command": "view", "path": "new.py"}, "x = 1"),
    ("apply_patch", {"input": _PATCH}, "Done."),
    ("Bash", {"command": "pytest -q"}, "1 failed, 20 passed, 2 errors, 3 passedé\nexit code: 1"),
    ("shell", {"command": ["bash", "-lc", "make"]}, "Exit code: 0\nexit code 2 is expected"),
    ("exec_command", {"cmd": "\x1f git status"}, "exited with code 128\n" + "." * 300),
    ("Bash", {"command": "curl localhost"}, "Traceback (most recent call last):\nÉchecError: refusé"),
    ("Bash", {"command": "echo écurl azúcar"}, "Script completed successfully: 4 passed\rValueError"),
    ("mcp__docs__search", _ARGUMENTS, "😀" * 5000),
    ("constructor", {"__proto__": "x", "notes": "語" * 600}, ""),
    ("think", {"thought": " The cache is stale. "}, "Noted."),
]
_REJECTED = "The user doesn't want to proceed with this tool use."
_QUEUED = "<system-reminder>\nThe user sent a new message while you were working:\n"
# Outputs that hold a refusal or a person's words, and some that only look as if they did.
_REFUSALS = [
    f"{_REJECTED} To tell you how, the user said:\nNo, wrong file.<system-reminder>Plan.</system-reminder>",
    f"{_REJECTED} The user provided the following reason for the rejection: <pasted_content>It fails."
    "</pasted_content>\n\nNote: The user's next message may contain a correction or a preference.",
    f"{_REJECTED} The user said: (See attached image)",
    f"{_REJECTED} The user said: The user wants to clarify these questions. Ask them.",
    _REJECTED,
    "Permission for this tool use was denied. The user said: Never push to main.",
    "Permission for this tool use was denied.",
    "exec command rejected by user",
    'exec_command failed: CreateProcess {\n message: "Rejected(\\"rejected by user\\")" }',
    "Script failed\nWall time: 1 s\nScript error:\nError: patch rejected by user",
    'Wall time: 1 s\nOutput:\n[{"type":"text","text":"user rejected MCP tool call"}]',
    "`rm -rf\nbuild` rejected: blocked by policy",
    f"log.txt: rejected by user\nlog.txt: {_REJECTED} The user said: hello",
    f"2 passed\n{_QUEUED}Stop, wrong branch.\n\nIMPORTANT: After completing your current task, answer."
    f"\n</system-reminder>\n{_QUEUED}And use uv.",
    f"{_REJECTED} The user said: Not that.\n{_QUEUED}I said no.\n</system-reminder>",
]


def _event(kind, text):
    return {"kind": kind, "text": text}


def _user(content):
    return {"role": "user", "content": content}


def _assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def _events():
    yield {"kind": "session", "version": 1}
    yield _event("assistant", "This precedes the first prompt, so it is dropped.")
    yield _event("user_turn", "Add a --dry-run flag to the importer.")
    yield _event("thinking", "The flag belongs in the parser. " * 30)
    for tool, args, output in _CALLS:
        yield {"kind": "tool_call", "tool": tool, "args": args}
        yield _event("tool_result", output)
    yield _event("interjection", "No, not that file.")
    yield _event("interjection", "[Image #2]")
    yield _event("assistant", "Done. Should I update the docs too\uff1f") | {"time": "2026-01-05T10:00:00Z"}
    yield _event("user_turn", MESSAGES[0])
    yield {"kind": "tool_call", "tool": "deploy", "args": {"path": "a"}, "op": "external", "path": None}
    parsed = {"tests": {"passed": 7}, "exception": "KeyError", "script_ok": True}
    yield _event("tool_result", "1 failed") | {"status": "denied", "raw_len": 90_000, "parsed": parsed}
    yield _event("tool_result", "1 failed") | {"status": "interrupted", "parsed": {"tests": {}}}
    yield {"kind": "diff", "path": "cli.py", "added": 40, "removed": 2, "hunks": ["+a\n" * 900, "-b"]}
    yield {"kind": "harness", "event": "steer", "detail": {"kind": "queued", "text": [], "path": ["a"]}}
    yield {"kind": "harness", "event": "unheard_of", "text": "Something new."}
    yield {"kind": "harness", "event": "interrupt"}
    yield _event("user_turn", "[Image #1]")
    yield _event("user_turn", "That is the screenshot.")
    yield _event("assistant", "Is it this one? " + "😀" * 150)
    yield _event("user_turn", "") | {"prompt_missing": True}
    for answer, reply in zip(AWKWARD_TEXTS[-3:], MESSAGES[1:4], strict=True):
        yield _event("assistant", answer)
        yield _event("user_turn", reply)
    yield {"kind": "tool_call", "tool": "Bash", "args": {"command": "ls"}}
    yield {"kind": "session_end"}


def _chat_completions():
    yield {"role": "system", "content": "Be brief."}
    yield _assistant("Hello! What shall we build?")
    yield _user(" Make the tests pass.\n")
    for number, (tool, args, output) in enumerate(_CALLS):
        call = {"id": f"c{number}", "function": {"name": tool, "arguments": json.dumps(args)}}
        yield _assistant(None, tool_calls=[call])
        yield {"role": "tool", "tool_call_id": f"c{number}", "content": output}
    yield _assistant("All tests pass now.", reasoning_content="One test was flaky.")
    yield _user([{"type": "text", "text": "They don't. "}, {"type": "text", "text": " Look again."}])
    for arguments in ('{"n": [1.0, 2.50, 1e3, 1E-7, 12345678901234567890], "s": "1.0\n"}', '{"n": 01', "[]"):
        yield _assistant("", function_call={"name": "plot", "arguments": arguments})
        yield {"role": "function", "content": "ok"}
    yield _user("OBSERVATION: 2 passed")
    yield _assistant(None, refusal="I cannot do that.")


def _responses():
    yield {"type": "message", **_user([{"type": "input_text", "text": "Rename the flag."}])}
    yield {"type": "reasoning", "summary": [{"type": "summary_text", "text": "It is used twice."}]}
    yield {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": _PATCH}
    yield {"type": "function_call", "call_id": "b", "name": "shell", "arguments": '{"command": "npm test"}'}
    yield {"type": "function_call_output", "call_id": "b", "output": '{"exit_code": 1}'}
    yield {"type": "custom_tool_call_output", "call_id": "a", "output": "Done."}
    yield {"type": "message", **_assistant([{"type": "output_text", "text": "I renamed it."}])}
    yield _user(MESSAGES[4])


def _anthropic():
    uses = [{"type": "tool_use", "id": f"t{n}", "name": c[0], "input": c[1]} for n, c in enumerate(_CALLS)]
    results = [
        {"type": "tool_result", "tool_use_id": f"t{n}", "content": [{"text": c[2]}], "is_error": n in (2, 7)}
        for n, c in enumerate(_CALLS)
    ]
    yield _user("Why does the import fail?")
    yield _assistant(
        [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "I'll look."}, *uses]
    )
    yield _user(results[::-1])
    yield _assistant([{"type": "text", "text": "A column is missing. I added it."}, uses[1]])
    yield _user([{"type": "image", "source": {}}])
    yield _user([results[1], {"type": "text", "text": "/commit"}])
    yield _assistant([uses[7]])
    rejection = (
        "The user doesn't want to proceed with this tool use. To tell you how, the user said:\nUse uv."
    )
    yield _user([results[7] | {"content": rejection}])
    yield _assistant("I will use uv.")
    yield _user([{"text": "Tool loaded."}, {"text": "<environment_context>/repo</environment_context>"}])
    yield _user("[Request interrupted by user]")
    yield _user("<system-reminder>Plan first.</system-reminder> Stop, that is the wrong folder.")
    yield _assistant("Committed.")


def _refusals(result):
    """Each output answers two parallel calls, because a rejection repeats its words for each of them."""
    yield _user("Clean up the build.")
    for output in _REFUSALS:
        yield _assistant([{"type": "tool_use", "id": id, "name": "Bash", "input": {}} for id in "ab"])
        yield from (result(id, output) for id in "ab")
    yield _user(f"{_QUEUED}Keep the cache.\n</system-reminder>")
    yield _user([{"type": "tool_result", "content": _REFUSALS[n]} for n in (0, 4, 5, 0)])


def _tool_message(id, output):
    return {"role": "tool", "tool_call_id": id, "content": output}


def _call_output(id, output):
    return {"type": "function_call_output", "call_id": id, "output": output}


def _tool_result(id, output):
    return _user([{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": id == "a"}])


CONVERSATIONS = {
    "events": list(_events()),
    "chat_completions": list(_chat_completions()),
    "responses": list(_responses()),
    "anthropic": list(_anthropic()),
    "refusals_in_chat_completions": list(_refusals(_tool_message)),
    "refusals_in_responses": list(_refusals(_call_output)),
    "refusals_in_anthropic": list(_refusals(_tool_result)),
}
REFUSED = [
    {},
    {"kind": "user"},
    {"kind": "user_turn", "content": "Fix it."},
    {"kind": "assistant", "text": 3},
    {"kind": "tool_call", "tool": "Bash", "args": "ls"},
    {"kind": "tool_call", "tool": "Bash", "args": {}, "op": "shell"},
    {"kind": "tool_result", "text": "", "status": "failed"},
    {"kind": "diff", "path": "a.py", "added": -1, "removed": 0, "hunks": []},
    {"role": "human", "content": "Fix it."},
    {"role": "user", "text": "Fix it."},
    {"role": "user", "content": {"text": "Fix it."}},
    {"role": "user", "content": ["Fix it."]},
    {"role": "assistant", "text": "Done."},
    {"role": "assistant", "tool_calls": [{"function": {"arguments": "{}"}}]},
    {"type": "web_search_call"},
]
