"""What `turnsight-light` makes of each format's fixture: events, texts, token ids, features and rows.

This writes the reference results again. Run it from the repository's root, and only for a change that is
meant to move them, or after adding a fixture:

    PYTHONPATH=tests .venv/bin/python -m reference.stages
"""

import gzip
import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import made_up
import turnsight
from readers import conversation
from turnsight.scoring.rendering import features, render
from turnsight.scoring.tokenizer import Tokenizer
from turnsight.trace import Assistant, Harness, Thinking, UserTurn, event_to_json, tool_call, tool_result

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = ROOT / "onnx_models" / "turnsight-light"
REFERENCE = Path(__file__).with_name("turnsight-light.json.gz")


def write_fixtures(folder):
    """The path of each fixture, by its name."""
    for name, content in conversation.FILES.items():
        (folder / name).write_bytes(content.encode())
    return {name: folder / name for name in conversation.FILES} | {
        "opencode_store": conversation.write_store(folder / "opencode.db", conversation.opencode()),
        "openhands_folder": conversation.write_event_folder(folder / "s", conversation.openhands()),
        "example": ROOT / "examples" / "claude-code.jsonl",
        "long": made_up.write_trace(folder / "long.jsonl", long_conversation()),
    }


def long_conversation():
    """It has what the short fixtures lack: more events than the window, clipped texts, and rarer events."""
    events, _ = made_up.conversation(0, turns=5)
    long_text = " ".join(f"step {number}" for number in range(700))
    return [
        *events,
        UserTurn(long_text),
        Thinking(long_text),
        tool_call("Read", {"file_path": "src/menu.py"}),
        tool_result(f"Traceback (most recent call last):\n{long_text}\nValueError: no menu", "error"),
        tool_call("Bash", {"command": "git push --force"}),
        tool_result("Not allowed.", "denied"),
        Harness("interrupt"),
        UserTurn("Stop, that is the wrong branch."),
        Harness("compaction"),
        Assistant("Which branch do you mean?"),
    ]


@cache
def load():
    manifest = json.loads((BUNDLE / "hindsight.json").read_bytes())
    tokenize = Tokenizer.from_file(BUNDLE / "tokenizer.json", manifest["max_len"])
    return turnsight.load(BUNDLE, precision="fp32", threads=1), tokenize, manifest["max_chars"]


def stages_of(path):
    model, tokenize, max_chars = load()
    events = [event for trace in turnsight.read_traces(path) for event in trace.events]
    texts = [render(event, max_chars) for event in events]
    return {
        "events": [event_to_json(event) for event in events],
        "texts": texts,
        "token_ids": [tokenize(text) for text in texts],
        "features": features(events).tolist(),
        "rows": [row(score) for score in model.score(path, text=True)],
    }


def row(score):
    return score.to_json() | {"source": Path(score.source).name}


def read_reference():
    return json.loads(gzip.decompress(REFERENCE.read_bytes()))


def write_reference():
    with TemporaryDirectory() as folder:
        results = {name: stages_of(path) for name, path in write_fixtures(Path(folder)).items()}
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 7))
    REFERENCE.write_bytes(gzip.compress(json.dumps(rounded).encode(), mtime=0))


if __name__ == "__main__":
    write_reference()
