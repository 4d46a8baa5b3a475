"""Trains an adapter for a language model, and runs the benchmark, which trains one too."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from turnsight.adapter.servers import connect
from turnsight.adapter.spec import LAYER, POSITION, VERSION, Thresholds
from turnsight.errors import ExportError, InputError
from turnsight_export.adapter import leaderboard
from turnsight_export.adapter.answers import (
    CUT_OFF_SHARE,
    Settings,
    answer_questions,
    require_same_model,
    take_probes,
)
from turnsight_export.adapter.checkpoint import WEIGHTS, Checkpoint
from turnsight_export.adapter.fitting import TooFewAnswersError, fit_heads, require_both_outcomes
from turnsight_export.adapter.gain import measure_gain
from turnsight_export.adapter.generated import generate_questions, generate_traps
from turnsight_export.adapter.language_model import LanguageModel
from turnsight_export.adapter.problems import (
    Question,
    Trap,
    digest,
    held_out,
    is_right,
    read_questions,
    read_traps,
    sample,
)
from turnsight_export.adapter.served_model import Model, ServedModel
from turnsight_export.adapter.traps import pick_letters, trap_rates
from turnsight_export.staging import staged, write_json

RESULTS = "results.json"


def open_model(name: str | None, settings: Settings) -> Model:
    """The model that the server in `settings` runs, or else the Hugging Face model `name`."""
    if settings.server is not None:
        return ServedModel(connect(settings.server, name, settings.timeout), name)
    if name is None:
        raise InputError("name a Hugging Face model, or a server")
    return LanguageModel(name, threads=settings.threads)


def train_adapter(
    name: str | None, questions: Path | None, out: Path, settings: Settings, notify: Callable[[str], None]
) -> dict[str, Any]:
    """Train an adapter into `out`, and return its figures on held-out questions."""
    asked = read_questions(questions) if questions else generate_questions(settings.seed)
    # Saving refuses such a folder too, but only after the long part.
    if out.exists() and not (out / WEIGHTS).exists() and (out.is_file() or any(out.iterdir())):
        raise ExportError(f"{out}: holds something other than an adapter; choose a new or empty folder")
    return train_on(open_model(name, settings), asked, out, settings, notify)


def train_on(
    model: Model,
    questions: Sequence[Question],
    out: Path,
    settings: Settings,
    notify: Callable[[str], None],
) -> dict[str, Any]:
    asked = sample(questions, settings.max_questions, settings.seed)
    if giveaways := sum(is_right(one.question, one.answers) for one in asked):
        notify(f"{giveaways:,} of the questions hold their own answer, so repeating one is graded as right")
    probes = take_probes(model, settings.system_prompt)
    require_same_model(model, probes, settings.work)
    answers = answer_questions(model, asked, settings)
    if (cut_off := fmean(answer.cut_off for answer in answers)) >= CUT_OFF_SHARE:
        notify(
            f"{model.name}: {cut_off:.0%} of the answers were cut off, so some are graded wrong unfairly; "
            "raise --max-new-tokens, or ask for brevity with --system"
        )
    sides = list(zip(answers, held_out(asked, settings.seed), strict=True))
    training, test = ([answer for answer, held in sides if held == side] for side in (False, True))
    require_both_outcomes(test, 1, "held-out")
    notify(f"{model.name}: fitting on {len(training):,} answers, measuring on {len(test):,}")
    heads = fit_heads(training, settings.seed, model.middle_layer)
    figures = {"cut_off": round(cut_off, 4), **measure_gain(heads, training, test, settings.seed)}
    width = len(answers[0].hidden)
    config = {
        "turnsight_version": VERSION,
        "base_model": model.name,
        "base_sha256": model.fingerprint if isinstance(model, LanguageModel) else None,
        "hidden_size": width,
        "layer": LAYER,
        "position": POSITION,
        "system_prompt": settings.system_prompt or None,
        "calibration": heads.calibration,
        "thresholds": Thresholds(),
        "answer_head": heads.answer,
        "fallback_head": heads.fallback,
        "answer_state_head": heads.answer_state,
        "worth_using": figures["worth_using"],
        "seed": settings.seed,
        "probes": probes,
    }
    with staged(out, marker=WEIGHTS) as folder:
        Checkpoint(heads.prompt, width, msgspec.to_builtins(config), heads.domain).write(folder)
        write_json(folder / RESULTS, figures)
    return figures


@dataclass(frozen=True)
class Benchmark:
    questions: Sequence[Question]
    traps: Sequence[Trap]
    settings: Settings
    out: Path
    _served_names: dict[str, str] = field(default_factory=dict, init=False)  # by fingerprint

    @classmethod
    def prepare(
        cls, questions: Path | None, traps: Path | None, settings: Settings, out: Path
    ) -> "Benchmark":
        """Generated problems stand in for a missing file. Fails now if the results could not join `out`."""
        benchmark = cls(
            read_questions(questions) if questions else generate_questions(settings.seed),
            read_traps(traps) if traps else generate_traps(settings.seed),
            settings,
            out,
        )
        leaderboard.read(out, benchmark.conditions)
        return benchmark

    @property
    def conditions(self) -> dict[str, Any]:
        """What all the models on one leaderboard share."""
        return {
            "questions": {"rows": len(self.questions), "sha256": digest(self.questions)},
            "traps": {"rows": len(self.traps), "sha256": digest(self.traps)},
            "system_prompt": self.settings.system_prompt,
            "seed": self.settings.seed,
        }

    def enter(self, name: str | None, notify: Callable[[str], None]) -> dict[str, Any]:
        """Measure the model `name`, and return the leaderboard with it added."""
        model = open_model(name, self.settings)
        if isinstance(model, ServedModel):  # llama-server answers with its one model, whatever the name
            first = self._served_names.setdefault(model.fingerprint, model.name)
            if first != model.name:
                raise InputError(f"{model.name}: the server runs the same model for it as for {first}")
        require_same_model(model, take_probes(model, self.settings.system_prompt), self.settings.work)
        traps = sample(self.traps, self.settings.max_traps, self.settings.seed)
        entry: dict[str, Any] = {"traps": trap_rates(traps, pick_letters(model, traps, self.settings))}
        try:
            entry["adapter"] = train_on(
                model, self.questions, self.adapter_folder(model.name), self.settings, notify
            )
        except TooFewAnswersError as error:
            entry |= {"adapter": None, "why_no_adapter": str(error)}
        return leaderboard.add(self.out, self.conditions, model.name, entry)

    def adapter_folder(self, name: str) -> Path:
        return self.out / "adapters" / (re.sub(r"[^\w.-]+", "--", name).strip(".-") or "model")
