"""Prints what a port to another language must reproduce, stage by stage, as JSON lines.

python examples/golden.py examples/claude-code.jsonl [BUNDLE]
"""

import json
import sys
from dataclasses import replace

import turnsight
from turnsight.bundle.folder import TOKENIZER
from turnsight.scoring.rendering import features, render
from turnsight.scoring.tokenizer import Tokenizer
from turnsight.trace import SessionEnd, UserTurn
from turnsight.trace.canonical import event_to_json


def main(transcript: str, bundle: str | None = None) -> None:
    model = turnsight.load(bundle, precision="fp32")
    tokenize = Tokenizer.from_file(model.bundle.file(TOKENIZER), model.config.max_len)
    for trace in turnsight.read_traces(transcript):
        events: list[turnsight.Event] = []
        for event in trace.events:
            if (events or isinstance(event, UserTurn)) and not isinstance(event, SessionEnd):
                events.append(event)
        for event, feat in zip(events, features(events).tolist(), strict=True):
            text = render(event, model.config.max_chars)
            stages = {"event": event_to_json(event), "text": text, "input_ids": tokenize(text), "feat": feat}
            print(json.dumps(stages))
        for score in model.score(replace(trace, events=events)):
            print(json.dumps({"row": score.to_json()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
