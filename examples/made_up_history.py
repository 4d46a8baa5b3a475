"""Writes sixteen weeks of made-up transcripts, to try `scan` on. Its figures say nothing of the model.

python examples/made_up_history.py demo && turnsight scan demo --compare 2026-08-03 --html demo.html
"""

import json
import random
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from turnsight.trace import (
    Assistant,
    Event,
    Interjection,
    Session,
    Trace,
    UserTurn,
    diff,
    tool_call,
    tool_result,
    trace_to_json,
)

START, WEEKS = datetime(2026, 6, 1, 8, tzinfo=UTC), 16
# Each project's parts, and how often the agent guesses there.
PROJECTS = {
    "ledger": (["invoice page", "due date", "tax export", "refund form"], 0.34),
    "trail-maps": (["route layer", "offline cache", "elevation chart"], 0.42),
    "greenhouse": (["sensor poller", "watering schedule", "frost alert"], 0.22),
    "docs-site": (["search box", "sidebar", "link checker"], 0.14),
}
REQUESTS = ["Add tests for the {}.", "Speed up the {}.", "Add logging to the {}.", "Now document the {}."]
COMMIT = "Commit and push."
DONE = ["The {} is done, and its tests pass.", "I updated the {}; all 41 tests pass."]
GUESSES = ["The {} should work now. Please try again.", "That might fix the {}; I could not reproduce it."]
CORRECTIONS = [
    "The {} still fails with the same error.",
    "That didn't work, the {} is still broken.",
    "The {} looks cramped and ugly, and the text is too small.",
    "No, that's not what I meant. I wanted the {} left as it was.",
]
RULES = [
    "Always run the tests before you say that something is done.",
    "From now on, run the tests before you tell me it is done.",
    "Never push to main; always open a pull request.",
    "Always use uv in this repository, never pip.",
]
INTERJECTIONS = ["No, that's the wrong file. I meant the {}.", "Please also update the changelog."]


def conversation(rng: random.Random, parts: list[str], guessing: float) -> Iterator[Event]:
    part = rng.choice(parts)
    prompt = rng.choice(REQUESTS)
    for _ in range(rng.randint(3, 16)):
        guesses = rng.random() < guessing + 0.4 * (prompt in CORRECTIONS)  # trouble comes in runs
        rule = f" {rng.choice(RULES)}" if prompt != COMMIT and rng.random() < 0.012 else ""
        yield UserTurn(prompt.format(part) + rule)
        if prompt == COMMIT:
            yield tool_call("Bash", {"command": f"git commit -am 'Update the {part}' && git push"})
            yield tool_result("main -> main")
            yield Assistant("Committed and pushed.")
            prompt = rng.choice(REQUESTS)
            continue
        yield diff(f"src/{part.replace(' ', '_')}.py", ["-old\n+new"])
        if rng.random() < 0.02:
            yield Interjection(rng.choice(INTERJECTIONS).format(part))
        if not guesses or rng.random() < 0.5:
            yield tool_call("Bash", {"command": "pytest -q"})
            yield tool_result("1 failed, 40 passed", "error") if guesses else tool_result("41 passed")
        yield Assistant(rng.choice(GUESSES if guesses else DONE).format(part))
        if rng.random() < (0.45 if guesses else 0.08):
            prompt = rng.choice(CORRECTIONS)
        elif rng.random() < 0.4:
            prompt = COMMIT
        else:
            part, prompt = rng.choice(parts), rng.choice(["Thanks. ", "Good. ", ""]) + rng.choice(REQUESTS)


def write_history(folder: Path, count: int = 240) -> None:
    rng = random.Random(0)
    folder.mkdir(parents=True)
    for number in range(count):
        began, project = START + timedelta(weeks=WEEKS * number / count), rng.choice(list(PROJECTS))
        parts, guessing = PROJECTS[project]
        upgraded = WEEKS * number / count > rng.uniform(5, 13)  # for some weeks, both models are in use
        events = list(conversation(rng, parts, guessing * (0.7 if upgraded else 1.5)))
        for minutes, event in enumerate(events):
            event.time = (began + timedelta(minutes=minutes)).isoformat()
        agent = rng.choice(["claude_code", "claude_code", "codex"])
        session = Session(agent, f"demo-{number}", project, "example-2" if upgraded else "example-1")
        lines = (json.dumps(record) + "\n" for record in trace_to_json(Trace(events, session)))
        (folder / f"{project}-{number:03}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("usage: made_up_history.py NEW_FOLDER")
    write_history(Path(sys.argv[1]))
