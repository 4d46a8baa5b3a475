"""For programs: a row for each finding, or one document that also says what was not judged."""

from collections.abc import Iterator
from typing import Any

from turnsight import __version__
from turnsight.checking.policy import Finding, Policy, Status
from turnsight.checking.reports.wording import inert
from turnsight.checking.verdict import Verdict
from turnsight.masking import mask
from turnsight.output import json_line

VERSION = 1
"""Raise this when a field goes or changes its meaning. New fields do not count."""


def rows(verdict: Verdict) -> Iterator[str]:
    """Each row stands by itself, so that the rows of many runs can be joined."""
    shared = _conditions(verdict.policy)
    return (_line(_finding(finding) | shared) for finding in verdict.findings)


def document(verdict: Verdict) -> Iterator[str]:
    used = {finding.score.id for finding in verdict.findings if finding.waiver}
    counts = {str(status): verdict.count(status) for status in Status}
    yield _line(
        _conditions(verdict.policy)
        | {
            "outcome": verdict.outcome,
            "counts": {"judged": len(verdict.findings), **counts, "other_files": verdict.other_files},
            "findings": [_finding(finding) for finding in verdict.findings],
            "notes": [note._asdict() for note in verdict.notes],
            "unused_waivers": sorted(verdict.policy.settings.waivers.keys() - used),
        }
    )


def _finding(finding: Finding) -> dict[str, Any]:
    waiver = finding.waiver and mask(finding.waiver)
    return finding.score.to_json() | {"status": finding.status, "rules": finding.rules, "waiver": waiver}


def _conditions(policy: Policy) -> dict[str, Any]:
    model, settings, band = policy.model, policy.settings, policy.band
    return {
        "version": VERSION,
        "turnsight": __version__,
        "bundle": {
            "name": model.name,
            "hash": model.fingerprint,
            "precision": model.precision,
            "calibration": model.config.heads.correction._asdict(),
            "base_rate": model.base_rate,
        },
        "policy": {
            "fail_above": settings.fail_above,
            "fail_on": settings.fail_on,
            "review_budget": band and band.top,
            "review_threshold": band and band.threshold,
        },
    }


def _line(record: dict[str, Any]) -> str:
    return inert(json_line(record), bracket=r"\u005b")
