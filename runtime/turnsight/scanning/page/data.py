"""The turns, as the page's script lists them."""

from collections.abc import Mapping
from typing import Any

from turnsight.batch.quotes import Quotes
from turnsight.batch.repeats import reading
from turnsight.output import printable
from turnsight.scanning import wording
from turnsight.scanning.result import DatedTurn, ScanResult


def page_data(result: ScanResult, quotes: Quotes, projects: Mapping[str | None, str]) -> dict[str, Any]:
    """Transcripts, newest first, each with the turns that count in it."""
    views = {"unanswered": result.unanswered, "corrected": result.corrected}
    view_of = {id(item): view for view, items in views.items() for item in items}
    models = {name: wording.name(name) for name in {item.score.agent_model for item in result.turns}}
    transcripts: dict[tuple[str | None, str], dict[str, Any]] = {}
    for item in result.turns:
        score = item.score
        if (key := (score.source, item.conversation)) not in transcripts:
            transcripts[key] = {
                "source": printable(score.source or ""),
                "project": projects[score.repository],
                "agent": wording.name(score.agent),
                "turns": [],
            }
        about = {"model": models[score.agent_model], "view": view_of.get(id(item)), **_turn(item, quotes)}
        transcripts[key]["turns"].append({name: value for name, value in about.items() if value is not None})
    return {"baseRate": result.model.base_rate, "transcripts": list(transcripts.values())}


def _turn(item: DatedTurn, quotes: Quotes) -> dict[str, Any]:
    """What is None is left out of the page."""
    score, text = item.score, quotes.of(item.score)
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
