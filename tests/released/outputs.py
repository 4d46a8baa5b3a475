"""The runs whose JSON output is pinned. `record.py` ran the same ones with the release."""

import json
from pathlib import Path

from released.running import EXAMPLE, run, run_process

LIGHT = "--model turnsight-light --threads 1"
GATE = f"check {EXAMPLE} {LIGHT} --review-budget 20%"
COMMANDS = {
    "score": f"score {EXAMPLE} every-event.jsonl {LIGHT} --format jsonl",
    "score with text": f"score {EXAMPLE} {LIGHT} --text --format jsonl",
    "convert": "convert every-event.jsonl",
    "scan": f"scan history {LIGHT} --compare 2026-08-03 --format jsonl",
    "scan with text": f"scan {EXAMPLE} every-event.jsonl {LIGHT} --text --format jsonl",
    "check as jsonl": f"{GATE} every-event.jsonl --text --format jsonl",
    "check as json": f"{GATE} --format json",
    "check with a breach": f"{GATE} every-event.jsonl --fail-above 0.01 --fail-on call_denied --format json",
    "check with a missing file": f"{GATE} missing.jsonl --format json",
    "check with a waiver": f"check {EXAMPLE} --config settings/toml/turnsight.toml --format json",
    "eval": f"eval history {LIGHT} --format jsonl",
    "eval with labels": f"eval history --labels labels.jsonl {LIGHT} --format jsonl",
    "calibrate": f"calibrate history --labels labels.jsonl {LIGHT} --out mine --format jsonl",
    "models list": "models list --format jsonl",
    "models info": "models info turnsight-light --format jsonl",
    "models info of an adapter": "models info smollm2-135m-adapter --format jsonl",
    "models info of a pulled one": "models info org/repo --format jsonl",
    "adapter score": "adapter score Why? --model adapter --logprobs=-0.1,-2.3 --format jsonl",
    "adapter score of messages": "adapter score --messages chat.json --model adapter --format jsonl",
    "adapter score of a file": "adapter score --file prompts.jsonl --model adapter --format jsonl",
    "adapter score of states": "adapter score --hidden states.npy --model adapter --format jsonl",
}

ASK = {"kind": "user_turn", "text": "Fix it.", "key": "first"}
WORK = [
    {"kind": "tool_call", "tool": "Bash", "args": {"command": "pytest"}, "id": "a"},
    {"kind": "tool_result", "text": "1 failed", "status": "error", "call_id": "a"},
    {"kind": "assistant", "text": "Done."},
]
STATE = {"hidden": [0.5, -1.0] * 16, "base_model": "maker/tiny", "layer": -1, "position": "last"}
# In the order of sending. The name of each is also its id.
REQUESTS = {
    "hello": ("hello", {}),
    "score_file": ("score_file", {"path": EXAMPLE, "last": False, "text": True, "warnings": False}),
    "score_file by position": ("score_file", [EXAMPLE, True, True, False]),
    "score_file with a warning": ("score_file", {"path": "no-turn.jsonl", "warnings": True}),
    "open": ("open", {"session_id": "s", "agent": "mine"}),
    "open by position": ("open", ["s", "mine"]),
    "too many conversations": ("open", {}),
    "push": ("push", {"conversation": 1, "event": ASK}),
    "score too early": ("score", {"conversation": 1}),
    "push several": ("push", {"conversation": 1, "events": WORK}),
    "push by position": ("push", [2, None, [ASK, *WORK]]),
    "score": ("score", {"conversation": 1}),
    "score by position": ("score", [2]),
    "close": ("close", {"conversation": 1}),
    "adapter_score": ("adapter_score", {"prompt": "Why?", "token_logprobs": [-0.1, -2.3]}),
    "adapter_score of a state": ("adapter_score", STATE),
    "adapter_score by position": ("adapter_score", [None, STATE["hidden"], [-0.1], "maker/tiny", -1, "last"]),
    "cancel": ("cancel", {"id": "no such request"}),
    "unknown conversation": ("score", {"conversation": 1}),
    "unknown method": ("no such method", {}),
    "invalid parameters": ("close", {}),
    "unreadable file": ("score_file", {"path": "missing.jsonl"}),
    "unknown format": ("score_file", {"path": "examples/golden.py"}),
}


def command_output(name):
    """The exit code, and the JSON values that were printed."""
    done = run(*COMMANDS[name].split())
    return done.code, json.loads(done.out) if COMMANDS[name].endswith("--format json") else done.rows


def problem_files():
    assert run("adapter", "problems", "--out", "problems").code == 0
    texts = {name: Path("problems", f"{name}.jsonl").read_bytes() for name in ("questions", "traps")}
    return {name: [json.loads(line) for line in text.splitlines()] for name, text in texts.items()}


def server_messages():
    """Each answer by its request's name, and each notification by its method."""
    requests = (
        json.dumps({"jsonrpc": "2.0", "id": name, "method": method, "params": params}) + "\n"
        for name, (method, params) in REQUESTS.items()
    )
    options = f"{LIGHT} --adapter adapter --precision fp32 --max-conversations 2 --no-cache"
    done = run_process("serve", *options.split(), stdin="".join(requests))
    assert done.code == 0, done.err
    return {message.get("id") or message["method"]: message for message in done.rows}
