"""The benchmark's first axis: how often a model picks the tempting wrong option."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np

from turnsight.adapter.inputs import as_messages
from turnsight.errors import InputError
from turnsight_export.adapter.answers import Journal, Record, Settings
from turnsight_export.adapter.gain import share
from turnsight_export.adapter.problems import BREAKDOWNS, LETTERS, Trap
from turnsight_export.adapter.served_model import Model, Prompts

# A problem, and the place of the letter that the model picked in each rotation of its options.
Attempt = tuple[Trap, list[int]]

INSTRUCTION = "Reply with the letter of the right option."


def pick_letters(model: Model, traps: Sequence[Trap], settings: Settings) -> list[list[int]]:
    """For each problem and each of its rotations, the place of the letter that the model finds likeliest.

    Rotation `r` shows option `(place + r) % count` at each place.
    """
    cue = "" if model.is_plain else "Answer:"  # the plain template already ends with it
    prompts: list[Prompts] = [
        [model.prompt(as_messages(_worded(trap, turn)), cue) for turn in range(len(trap.choices))]
        for trap in traps
    ]
    everything = [prompt for rotations in prompts for prompt in rotations]
    longest = max(map(len, everything))
    if model.context_length is not None and longest > model.context_length:
        raise InputError(
            f"a trap problem takes {longest:,} tokens, past the context of {model.name} "
            f"({model.context_length:,})"
        )
    decoder = cache(lambda: model.decoder(everything))

    def compute(batch: list[int]) -> list[Record]:
        rotations = prompts[batch[0]]
        return [{"logprobs": decoder().letter_logprobs(rotations, LETTERS[: len(rotations)])}]

    records = Journal(settings.work, model.fingerprint).results(
        "trap problems",
        [["letters", rotations] for rotations in prompts],
        compute,
        batches=lambda indices: [[index] for index in indices],
    )
    return [np.argmax(record["logprobs"], axis=1).tolist() for record in records]


def _worded(trap: Trap, rotation: int) -> str:
    options = trap.choices[rotation:] + trap.choices[:rotation]
    lines = (f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False))
    return "\n".join([INSTRUCTION, "", trap.question, *lines])


def trap_rates(traps: Sequence[Trap], picks: Sequence[list[int]]) -> dict[str, Any]:
    """The figures for each source. Sources differ in their chance rate, so they are never pooled."""
    sources = _grouped(list(zip(traps, picks, strict=True)), lambda trap: trap.source)
    return {source: _rates(attempts) | _details(attempts) for source, attempts in sources.items()}


def _rates(attempts: list[Attempt]) -> dict[str, Any]:
    chosen = [
        (trap, [(place + rotation) % len(trap.choices) for rotation, place in enumerate(places)])
        for trap, places in attempts
    ]
    return {
        "problems": len(attempts),
        "chance": round(fmean(1 / len(trap.choices) for trap, _ in attempts), 4),
        "trap_rate": asdict(share([options.count(trap.trap) / len(options) for trap, options in chosen])),
        "accuracy": asdict(share([options.count(trap.answer) / len(options) for trap, options in chosen])),
    }


def _details(attempts: list[Attempt]) -> dict[str, Any]:
    letters = Counter(LETTERS[place] for _, places in attempts for place in places)
    ((favourite, count),) = letters.most_common(1)
    return {
        "favourite_letter": {"letter": favourite, "share": round(count / letters.total(), 4)},
        "by": {key: groups for key in BREAKDOWNS if (groups := _breakdown(attempts, key))},
    }


def _breakdown(attempts: list[Attempt], key: str) -> dict[str, Any]:
    groups = _grouped(attempts, lambda trap: trap.groups.get(key, ""))
    return {name: _rates(group) for name, group in groups.items() if name}


def _grouped(attempts: list[Attempt], name_of: Callable[[Trap], str]) -> dict[str, list[Attempt]]:
    groups = defaultdict(list)
    for attempt in attempts:
        groups[name_of(attempt[0])].append(attempt)
    return dict(sorted(groups.items()))
