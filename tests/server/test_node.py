"""The client in examples/node."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from turnsight.server.protocol import MAX_MESSAGE_BYTES
from turnsight.trace import Assistant, UserTurn, tool_call, tool_result

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "node"
TURNSIGHT = [sys.executable, "-m", "turnsight"]

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="it needs Node")


def node(*arguments):
    return subprocess.run(["node", *arguments], capture_output=True, encoding="utf-8")


def test_the_example_shows_the_forecast_beside_the_base_rate(model):
    call = tool_call("bash", {"command": "pytest -q tests/test_import.py"}, op="run")
    events = [UserTurn("The CSV import still crashes on empty rows. Fix it."), call]
    events += [
        tool_result("1 failed, 12 passed", "ok"),
        Assistant("It should work now. Try the import again."),
    ]
    (score,) = model.score([*events, UserTurn("No, it still crashes.")])
    done = node(EXAMPLES / "live.mjs", *TURNSIGHT)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"forecast {score.p_correction:.2f}, base rate {model.base_rate:.2f}\n")
    in_a_band = any(score.p_correction >= band["threshold"] for band in model.bundle.manifest["bands"])
    assert ("worth a second look" in done.stdout) == in_a_band
    assert "- the last test run failed\n" in done.stdout
    assert done.stdout.endswith(f"is a correction: {score.reply.p_correction:.2f}\n")


@pytest.mark.slow
def test_every_call_settles_whatever_goes_wrong(example, tmp_path):
    asked = tmp_path / "asked.jsonl"
    asked.write_text('{"kind": "user_turn", "text": "hi"}')
    script = f"""
import {{ Turnsight }} from {json.dumps((EXAMPLES / "client.mjs").as_uri())};
const command = {json.dumps(TURNSIGHT)}, path = {json.dumps(str(example))}, heard = [];
const server = new Turnsight({{ command }}), abort = new AbortController();
const calls = [
  server.call("score_file", {{ path }}).then((rows) => rows.length),
  server.call("score_file", {{ path }}, {{ signal: abort.signal }}),
];
abort.abort();
const onWarning = (message) => heard.push(message);
calls.push(
  server.call("score", {{ conversation: 9 }}),
  server.call("open", {{ agent: "x".repeat({MAX_MESSAGE_BYTES}) }}),
  server.call("score_file", {{ path: {json.dumps(str(asked))}, warnings: true }}, {{ onWarning }})
    .then(() => heard.length),
  server.stop().then(() => server.call("hello")),
  new Turnsight({{ command, options: ["--threads", "0"] }}).call("hello"),
  new Turnsight({{ command: [path + ".missing"] }}).call("hello"),
);
const outcomes = calls.map((call) => call.catch((error) => error.type ?? error.code ?? error.message));
console.log(JSON.stringify(await Promise.all(outcomes)));
"""
    done = node("--input-type=module", "-e", script)
    ended = [f"turnsight ended with exit code {code}" for code in (0, 2)]
    expected = [4, "cancelled", "unknown_conversation", "too_large", 1, *ended, "ENOENT"]
    assert done.returncode == 0 and json.loads(done.stdout) == expected, done.stderr
