"""The rules of `check`: which bundle it uses, and what it says of a turn. A `Finding` is masked."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from math import isclose
from pathlib import Path
from typing import Any, Self

from turnsight import __version__
from turnsight.bundle.folder import Bundle, forecast_files
from turnsight.bundle.manifest import Band
from turnsight.bundle.store import shipped_bundles
from turnsight.checking.checkout import Checkout
from turnsight.checking.settings import Settings, SettingsError
from turnsight.checking.turns import Turn, Work
from turnsight.errors import BundleError
from turnsight.masking import mask
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score, Text

FORECAST_RULE = "fail_above"
JSON_VERSION = 1
"""Raise this when a field is removed or changes its meaning."""


class Status(StrEnum):
    """What the policy says of a turn. Reports list findings in this order."""

    BREACH = "breach"
    SECOND_LOOK = "second_look"
    WAIVED = "waived"
    NOT_FLAGGED = "not_flagged"


@dataclass(frozen=True, slots=True)
class Finding:
    score: Score
    status: Status
    rules: tuple[str, ...]
    """The rules that it breaks, even if it is waived: `FORECAST_RULE` and evidence codes."""
    waiver: str | None = None
    files: tuple[str, ...] = ()
    """The files that the turn edited, by their paths in the repository."""
    earlier_files: tuple[str, ...] = ()
    """The other files that its conversation edited, the latest first."""
    from_checkpoint: bool = False
    mid_turn: bool = False
    """True if a checkpoint was taken before the turn had ended, and no other one has the rest."""
    forecast_counts: bool = True
    """False in mid-turn, and for a commit's turn that the person has already had corrected."""
    seconds: float | None = None
    """How long the turn took."""
    says_done: bool = False
    asks: bool = False
    """Like `says_done`, this comes from the agent's last words. It serves if the score has no `ending`."""
    targets: tuple[str, ...] = ()
    """The files that an annotation can point to."""

    def to_json(self) -> dict[str, Any]:
        waiver = self.waiver and mask(self.waiver)
        return self.score.to_json() | {
            "status": self.status,
            "rules": list(self.rules),
            "waiver": waiver,
            "files": list(self.files),
            "earlier_files": list(self.earlier_files),
            "mid_turn": self.mid_turn,
        }


@dataclass(frozen=True, slots=True)
class Policy:
    """The settings and the model that a turn is judged with."""

    settings: Settings
    model: Model
    band: Band | None
    """A forecast in this band is worth a second look. It is None if the bundle has no bands."""

    @classmethod
    def of(cls, settings: Settings, model: Model) -> Self:
        if settings.model_hash and not model.fingerprint.startswith(settings.model_hash):
            raise BundleError(
                f"model-hash pins {settings.model_hash}, "
                f"but the hash of {model.name} at {model.precision} is {model.fingerprint}"
            )
        return cls(settings, model, _choose_band(model, settings.review_budget))

    def judge_final(
        self, score: Score, works: Sequence[Work], checkout: Checkout, *, from_checkpoint: bool
    ) -> Finding:
        """Judges the final turn of a conversation. `works` is the work of all of its turns.

        Only a checkpoint is taken in mid-turn. Any other transcript that ends there is a run that stopped.
        """
        mid_turn = from_checkpoint and not works[-1].finished
        names = checkout.names({edit.path for work in works for edit in work.edits}, score.project)
        files, every_file = _edited(works[-1:], names), _edited(reversed(works), names)
        return replace(
            self._judge(Turn(score, works[-1]), forecast_counts=not mid_turn),
            files=files,
            earlier_files=every_file[len(files) :],
            from_checkpoint=from_checkpoint,
            mid_turn=mid_turn,
            targets=tuple(checkout.present(files) or checkout.present(every_file)),
        )

    def judge_for_commit(self, turn: Turn, files: Iterable[str], *, settled: bool) -> Finding:
        """Failing tests always make a commit worth a second look. A rule fails it only on request."""
        mid_turn = not turn.work.finished
        finding = self._judge(
            turn,
            forecast_counts=not (settled or mid_turn),
            flagged=any(fact.code == "tests_failed" for fact in turn.score.evidence),
            can_fail=self.settings.fail_commits,
        )
        return replace(finding, files=tuple(map(mask, files)), from_checkpoint=True, mid_turn=mid_turn)

    def _judge(
        self, turn: Turn, *, forecast_counts: bool, flagged: bool = False, can_fail: bool = True
    ) -> Finding:
        settings, score, work = self.settings, _masked(turn.score), turn.work
        rules = []
        if forecast_counts:
            flagged |= self.band is not None and score.p_correction >= self.band.threshold
            if settings.fail_above is not None and score.p_correction > settings.fail_above:
                rules.append(FORECAST_RULE)
        rules += [fact.code for fact in score.evidence if fact.code in settings.fail_on]
        waiver = None
        if not (rules or flagged):
            status = Status.NOT_FLAGGED
        elif waiver := settings.waivers.get(score.id):
            status = Status.WAIVED
        else:
            status = Status.BREACH if rules and can_fail else Status.SECOND_LOOK
        seconds = max(0.0, work.ended - work.began) if work.began and work.ended else None
        return Finding(
            score,
            status,
            tuple(rules),
            waiver,
            forecast_counts=forecast_counts,
            seconds=seconds,
            says_done=work.says_done,
            asks=work.asks,
        )

    def to_json(self) -> dict[str, Any]:
        model, settings, band = self.model, self.settings, self.band
        return {
            "version": JSON_VERSION,
            "turnsight": __version__,
            "bundle": {
                "name": model.name,
                "hash": model.fingerprint,
                "precision": model.precision,
                "calibration": model.config.heads.correction._asdict(),
                "base_rate": model.base_rate,
                "calibrated_on": model.calibrated_on,
                "calibration_warning": model.calibration_warning,
            },
            "policy": {
                "fail_above": settings.fail_above,
                "fail_on": list(settings.fail_on),
                "fail_commits": settings.fail_commits,
                "review_budget": band and band.top,
                "review_threshold": band and band.threshold,
            },
        }


def bundle_to_use(settings: Settings) -> Path | None:
    """The named bundle, or else the shipped one with the pinned hash, or else None for the default.

    So settings that pin a hash keep their bundle when a release has another default.
    """
    if settings.model or not settings.model_hash:
        return settings.model
    for shipped in shipped_bundles():
        with suppress(BundleError):  # a damaged bundle that is not the pinned one must not stop the check
            bundle = Bundle.open(shipped.folder)
            spec = bundle.require_forecast()
            hashes = (bundle.fingerprint(forecast_files(spec, each).values()) for each in spec.precisions)
            if any(found.startswith(settings.model_hash) for found in hashes):
                return shipped.folder
    return None


def most_urgent_first(finding: Finding) -> tuple[object, ...]:
    score, rank = finding.score, list(Status).index(finding.status)
    return rank, not finding.forecast_counts, -score.p_correction, score.source, score.id


def _edited(works: Iterable[Work], names: dict[str, str]) -> tuple[str, ...]:
    found = dict.fromkeys(names[edit.path] for work in works for edit in work.edits if edit.path in names)
    return tuple(map(mask, found))


def _choose_band(model: Model, budget: float | None) -> Band | None:
    bands = model.bands
    for band in bands:
        if budget is None or isclose(band.top, budget):
            return band
    if budget is None:
        return None
    offered = ", ".join(f"{band.top:.0%}" for band in bands) or "none; `turnsight calibrate` adds them"
    raise SettingsError(f"review-budget: must be one of the bands of {model.name}, which has {offered}")


def _masked(score: Score) -> Score:
    def hide(words: str | None) -> str | None:
        return words and mask(words)

    text = score.text
    return replace(
        score,
        source=hide(score.source),
        session_id=hide(score.session_id),
        agent=mask(score.agent),
        project=hide(score.project),
        repository=hide(score.repository),
        remote=hide(score.remote),
        agent_model=hide(score.agent_model),
        text=text and Text(mask(text.request), hide(text.answer), hide(text.reply)),
    )
