"""Prints what a port to another language must reproduce, stage by stage, as JSON lines.

python examples/golden.py examples/claude-code.jsonl [BUNDLE]
"""

import json
import sys
from dataclasses import replace

import turnsight
from turnsight.trace import SessionEnd, UserTurn, event_to_json


def main(transcript: str, bundle: str | None = None) -> None:
    model = turnsight.load(bundle)
    for trace in turnsight.read_traces(transcript):
        events: list[turnsight.Event] = []
        for event in trace.events:
            if (events or isinstance(event, UserTurn)) and not isinstance(event, SessionEnd):
                events.append(event)
        for event, inputs in zip(events, model.inputs(events), strict=True):
            print(json.dumps({"event": event_to_json(event), **inputs}))
        for score in model.score(replace(trace, events=events)):
            print(json.dumps({"row": score.to_json()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
