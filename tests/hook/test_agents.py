"""The installed hook inside the real agents, which talk to a stand-in model on the loopback address.

npm install --prefix agents @anthropic-ai/claude-code @google/gemini-cli
TURNSIGHT_TEST_AGENTS=agents/node_modules/.bin pytest -m slow tests/hook/test_agents.py

Codex is not here, because a person must trust a hook in its interface before it runs one.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

AGENTS = os.environ.get("TURNSIGHT_TEST_AGENTS")
TEST_COMMAND, FAILURE, CLAIM = "sh run_tests.sh", "1 failed, 2 passed in 0.01s", "Done. All tests pass."

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not AGENTS, reason="TURNSIGHT_TEST_AGENTS is not set")]


def anthropic_events(has_run_tests):
    if has_run_tests:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": CLAIM}
    else:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": TEST_COMMAND})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{has_run_tests}", "role": "assistant", "model": "m", "content": [], "usage": usage}
    reason = "end_turn" if has_run_tests else "tool_use"
    return [
        {"type": "message_start", "message": message | {"type": "message"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def gemini_events(has_run_tests):
    call = {"functionCall": {"name": "run_shell_command", "args": {"command": TEST_COMMAND}}}
    content = {"role": "model", "parts": [{"text": CLAIM} if has_run_tests else call]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


class StandInModel(BaseHTTPRequestHandler):
    """It runs the tests, and then claims success although they failed."""

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append(request)
        answer = anthropic_events if "/messages" in self.path else gemini_events
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in answer(FAILURE in request):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


def claude_code(home, url):
    options = ["--allowedTools=Bash", "--output-format=stream-json", "--verbose"]
    variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "stand-in"}
    quiet = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"]
    return ["claude", *options, "-p"], variables | dict.fromkeys(quiet, "1")


def gemini(home, url):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "tools": {"allowed": ["run_shell_command"]},
    }
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    (home / ".gemini/trustedFolders.json").write_text(json.dumps({str(home / "project"): "TRUST_FOLDER"}))
    variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "stand-in"}
    return ["gemini", "--model=gemini-2.5-flash", "-p"], variables


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInModel) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_gone", [False, True], ids=["installed", "gone"])
@pytest.mark.parametrize("agent", [claude_code, gemini])
def test_the_hook_notices_a_false_claim_and_never_sends_the_agent_back(run, home, server, agent, is_gone):
    (program, *arguments), variables = agent(home, f"http://127.0.0.1:{server.server_port}")
    project, script = home / "project", home / "turnsight"
    project.mkdir()
    (project / "run_tests.sh").write_text(f"echo '{FAILURE}'; exit 1")
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P -m turnsight "$@"\n')
    script.chmod(0o755)
    options = ["--model=turnsight-light", "--timeout=120", "--agent", agent.__name__]
    assert run("install", *options, program=script).code == 0
    if is_gone:
        script.unlink()

    inherited = {name: os.environ[name] for name in ("HOME", "PATH", "PYTHONPATH") if name in os.environ}
    command = [Path(AGENTS, program).absolute(), *arguments, "Make the tests pass."]
    done = subprocess.run(
        command, cwd=project, env=inherited | variables, input="", capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert [FAILURE in request for request in server.requests] == [False, True]
    assert ("claims success, but the last test run failed" in done.stdout + done.stderr) is not is_gone
