"""A scan's answers, for programs: one summary, then a row for each turn that counts."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from turnsight.evaluation.figures import plain
from turnsight.scanning.answers import Answers, Corrections
from turnsight.scanning.gathering import Fate
from turnsight.scanning.words import Words

VERSION = 1
"""Raise this when a field changes its meaning or goes."""


def scan_records(answers: Answers, words: Words, top: int) -> Iterator[dict[str, Any]]:
    model, history, corrections = answers.model, answers.history, answers.corrections
    yield {
        "type": "summary",
        "version": VERSION,
        "model": model.name,
        "fingerprint": model.fingerprint,
        "precision": model.precision,
        "base_rate": model.base_rate,
        "files": {"found": history.files.total(), **{fate.value: history.files[fate] for fate in Fate}},
        "turns": {
            "scored": history.scored,
            "counted": len(history.turns),
            "repeated": history.repeated,
            "filtered_out": history.filtered_out,
        },
        "corrections": corrections and plain(_corrections(corrections)),
        "compare": _comparison(answers),
        "forecast": corrections and plain(asdict(corrections.forecast)),
        "unanswered": [item.turn.score.id for item in answers.unanswered[:top]],
        "clearest_corrections": [item.turn.score.id for item in answers.corrected[:top]],
    }
    for turn, _ in history.turns:
        row = replace(turn.score, text=words.of(turn.score)).to_json()
        yield {"type": "turn", **row, "conversation": turn.conversation}


def _corrections(corrections: Corrections) -> dict[str, Any]:
    groupings = {"kind": corrections.kinds} | corrections.by
    return asdict(corrections.overall) | {
        f"by_{grouping}": [{"name": name, **asdict(rate)} for name, rate in rates.items()]
        for grouping, rates in groupings.items()
    }


def _comparison(answers: Answers) -> dict[str, Any] | None:
    if not (answers.compare and answers.corrections and answers.corrections.comparison):
        return None
    return {"date": answers.compare.isoformat(), **plain(asdict(answers.corrections.comparison))}
