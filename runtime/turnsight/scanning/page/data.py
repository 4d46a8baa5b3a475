"""What the page's scripts work on: every turn, and the answers that refer to turns by their index."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from turnsight.batch.quotes import Quotes, can_reread
from turnsight.batch.repeats import reading
from turnsight.evaluation.figures import MIN_GROUPS
from turnsight.output import printable
from turnsight.scanning import wording
from turnsight.scanning.matching import matched_comparisons
from turnsight.scanning.result import RECENT, ScanResult
from turnsight.scanning.resume import resume_command
from turnsight.scanning.rules import Rule, report
from turnsight.scanning.turns import DatedTurn, is_correction, reason_to_look
from turnsight.scoring.results import ENDINGS

_DIGITS = 4


def page_data(result: ScanResult, *, text: bool) -> dict[str, Any]:
    turns, model, corrections = result.turns, result.model, result.corrections
    builder = _Builder(result, Quotes(turn.score for turn in turns) if text else None)
    index = {id(turn): number for number, turn in enumerate(turns)}
    rules = result.rules.rules if result.rules and text else ()
    return {
        "turns": [builder.turn(turn) for turn in turns],
        "transcripts": builder.transcripts,
        "texts": list(builder.texts),
        "kinds": [
            {"name": wording.kind(kind), "meaning": wording.KINDS.get(kind, "")} for kind in builder.kinds
        ],
        "runs": [[index[id(turn)] for turn in run.turns] for run in result.runs],
        "secondLook": [index[id(turn)] for turn in result.unanswered],
        "rules": [_rule(rule, turns, builder.repositories) for rule in rules],
        "summary": wording.summary(result),
        "matched": _matched(result, builder.repositories),
        "compare": result.compare and f"{result.compare:%Y-%m-%d}",
        "forecastBeside": wording.rates_beside_a_forecast(result),
        "canRead": corrections is not None,
        "personError": model.config.reply.person_error if model.config.reply else 0,
        "minConversations": MIN_GROUPS,
        "recentDays": RECENT.days,
    }


class _Builder:
    """Stores each transcript and each message once. A reply is also the next turn's request."""

    def __init__(self, result: ScanResult, quotes: Quotes | None) -> None:
        self.repositories = wording.project_names(turn.score.repository for turn in result.turns)
        self.kinds = list(result.corrections.kinds) if result.corrections else []
        self.transcripts: list[dict[str, Any]] = []
        self.texts: dict[str, int] = {}
        self._quotes = quotes
        self._transcript_numbers: dict[tuple[str | None, str], int] = {}
        self._ids: Counter[str] = Counter()
        self._models = {
            name: wording.name(name) for name in {turn.score.agent_model for turn in result.turns}
        }
        self._reasons = {id(turn): reason_to_look(turn, result.corrected) for turn in result.unanswered}
        read = (turn for turn in result.turns if reading(turn.score) is not None)
        rates = result.corrections.readings if result.corrections else []
        self._rates = dict(zip(map(id, read), rates, strict=True))

    def turn(self, turn: DatedTurn) -> dict[str, Any]:
        """To keep the page small, it leaves out what is None, false or empty."""
        score, text = turn.score, self._quotes and self._quotes.of(turn.score)
        self._ids[score.id] += 1  # where times are coarse, two turns may share an id
        typed = dict(enumerate(text.interjections)) if text else {}
        fields = {
            "id": score.id + f"-{self._ids[score.id]}" * (self._ids[score.id] > 1),
            "transcript": self._transcript(turn),
            "number": score.turn,
            "line": score.line,
            "when": f"{turn.when:%Y-%m-%d %H:%M}",
            "model": self._models[score.agent_model],
            "forecast": round(score.p_correction, _DIGITS),
            "replied": score.reply is not None,
            "interrupted": score.interrupted,
            "ending": ENDINGS.get(score.ending or ""),
            "evidence": [wording.fact(fact) for fact in score.evidence],
            "reason": self._reasons.get(id(turn)),
            "words": text and [self._text(said) for said in (text.request, text.answer, text.reply)],
            "typed": [
                {
                    "text": self._text(typed.get(position)),
                    "reading": said.p_correction and round(said.p_correction, _DIGITS),
                    "corrected": is_correction(said.p_correction),
                }
                for position, said in enumerate(score.interjections)
            ],
            **self._reading(turn),
        }
        return {name: value for name, value in fields.items() if value or type(value) in (int, float)}

    def _reading(self, turn: DatedTurn) -> dict[str, Any]:
        reply = turn.score.reply
        if not reply or reply.p_correction is None:
            return {}
        rate = self._rates[id(turn)]
        factor = rate / reply.p_correction if reply.p_correction else 1
        return {
            "reading": round(reply.p_correction, _DIGITS),
            "rate": round(rate, _DIGITS),
            "kindRates": [round(min(factor * (reply.kinds or {})[kind], 1), _DIGITS) for kind in self.kinds],
            "corrected": turn.corrected,
            "kind": turn.likeliest_kind and wording.kind(turn.likeliest_kind),
        }

    def _transcript(self, turn: DatedTurn) -> int:
        score, source = turn.score, turn.score.source or "-"
        number = self._transcript_numbers.setdefault((score.source, turn.conversation), len(self.transcripts))
        if number == len(self.transcripts):
            self.transcripts.append(
                {
                    "source": printable(source),
                    "conversation": turn.conversation,
                    "repository": self.repositories[score.repository],
                    "agent": wording.name(score.agent),
                    "resume": resume_command(score),
                    "show": can_reread(source) and wording.show_command("ID", [source]),
                }
            )
        return number

    def _text(self, text: str | None) -> int:
        """Escapes and direction overrides are spelled out here too: they could disguise what was said."""
        shown = "\n".join(map(printable, (text or "").strip().expandtabs(4).splitlines()))
        return self.texts.setdefault(shown, len(self.texts))


def _rule(rule: Rule, turns: Sequence[DatedTurn], names: Mapping[str | None, str]) -> dict[str, Any]:
    ids = {said.id for said in rule.instances}
    return {
        "text": printable(rule.text),
        "notes": [printable(note) for note in report.notes(rule, names)],
        "turns": [number for number, turn in enumerate(turns) if turn.score.id in ids],
    }


def _matched(result: ScanResult, names: Mapping[str | None, str]) -> list[tuple[str, list[wording.Answer]]]:
    """The comparisons of models and agents: for the whole scan under "", and for each repository."""
    if not (corrections := result.corrections):
        return []
    read = (turn for turn in result.turns if reading(turn.score) is not None)
    parts: dict[str, tuple[list[DatedTurn], list[float]]] = {}
    for turn, rate in zip(read, corrections.readings, strict=True):
        turns, rates = parts.setdefault(names[turn.score.repository], ([], []))
        turns.append(turn)
        rates.append(rate)
    pairs = {"": corrections.matched} | {name: matched_comparisons(*part) for name, part in parts.items()}
    return [(name, wording.matched_answers(its, every=False)) for name, its in pairs.items()]
