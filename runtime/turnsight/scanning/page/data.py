"""The turns, as the page's script lists them."""

from collections.abc import Mapping
from typing import Any

from turnsight.batch.repeats import reading
from turnsight.output import printable
from turnsight.scanning import wording
from turnsight.scanning.answers import Answers
from turnsight.scanning.gathering import DatedTurn
from turnsight.scanning.words import Words


def page_data(answers: Answers, words: Words, projects: Mapping[str | None, str]) -> dict[str, Any]:
    """Transcripts, newest first, each with the turns that count in it."""
    views = {"unanswered": answers.unanswered, "corrected": answers.corrected}
    view_of = {id(item): view for view, items in views.items() for item in items}
    models = {
        name: wording.name(name) for name in {item.turn.score.agent_model for item in answers.history.turns}
    }
    transcripts: dict[tuple[str | None, str], dict[str, Any]] = {}
    for item in answers.history.turns:
        score = item.turn.score
        if (key := (score.source, item.turn.conversation)) not in transcripts:
            transcripts[key] = {
                "source": printable(score.source or ""),
                "project": projects[score.project],
                "agent": wording.name(score.agent),
                "turns": [],
            }
        about = {"model": models[score.agent_model], "view": view_of.get(id(item)), **_turn(item, words)}
        transcripts[key]["turns"].append({name: value for name, value in about.items() if value is not None})
    return {"baseRate": answers.model.base_rate, "transcripts": list(transcripts.values())}


def _turn(item: DatedTurn, words: Words) -> dict[str, Any]:
    """What is None is left out of the page."""
    score, text = item.turn.score, words.of(item.turn.score)
    read = reading(score)
    facts = [fact.description + (f" (line {fact.line})" if fact.line else "") for fact in score.evidence]
    return {
        "number": score.turn,
        "line": score.line,
        "when": f"{item.when:%Y-%m-%d %H:%M}",
        "forecast": round(score.p_correction, 4),
        "reading": None if read is None else round(read, 4),
        "last": score.reply is None or None,
        "kind": item.likeliest_kind,
        "evidence": facts + ["you interrupted it"] * score.interrupted or None,
        "words": text and [_paragraphs(said) for said in (text.request, text.answer, text.reply)],
    }


def _paragraphs(text: str | None) -> str:
    """Escapes and direction overrides are spelled out here too: they could disguise what was said."""
    return "\n".join(map(printable, (text or "").expandtabs(4).splitlines()))
