"""Tells when an AI's work needs a second look.

import turnsight

for score in turnsight.load().score("chat.jsonl"):
    print(score.turn, score.p_correction)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from turnsight import _moved
from turnsight.errors import (
    AdapterWarning,
    BundleError,
    ExportError,
    InputError,
    ServerError,
    TranscriptError,
    TranscriptWarning,
    TurnsightError,
    UnknownFormatError,
)

if TYPE_CHECKING:
    from turnsight.adapter import Adapter, AdapterScore, load_adapter
    from turnsight.batch.pipeline import discover
    from turnsight.bundle.manifest import Band
    from turnsight.checking import check
    from turnsight.checking.result import CheckResult
    from turnsight.evaluation.gathering import EvaluationResult, evaluate
    from turnsight.readers import FileWarning, Found, WarningCode, read_traces
    from turnsight.scanning import scan
    from turnsight.scanning.result import ScanResult
    from turnsight.scanning.rules import Rule, RulesResult, rules
    from turnsight.scoring.conversation import Conversation
    from turnsight.scoring.model import Model, load
    from turnsight.scoring.results import FileResult, FileStatus, Meaning, Reply, Score
    from turnsight.trace import Event, Trace
    from turnsight.trace.evidence import Fact
else:
    # Each name is imported on first use, so that a command starts with only what it needs.
    # No submodule may have one of these names, because importing it would replace the name.
    _NAMES = {
        "adapter": ("Adapter", "AdapterScore", "load_adapter"),
        "batch.pipeline": ("discover",),
        "bundle.manifest": ("Band",),
        "checking": ("check",),
        "checking.result": ("CheckResult",),
        "evaluation.gathering": ("EvaluationResult", "evaluate"),
        "readers": ("FileWarning", "Found", "WarningCode", "read_traces"),
        "scanning": ("scan",),
        "scanning.result": ("ScanResult",),
        "scanning.rules": ("Rule", "RulesResult", "rules"),
        "scoring.conversation": ("Conversation",),
        "scoring.model": ("Model", "load"),
        "scoring.results": ("FileResult", "FileStatus", "Meaning", "Reply", "Score"),
        "trace": ("Event", "Trace"),
        "trace.evidence": ("Fact",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_moved.install()

__version__ = "0.1.0"

__all__ = [
    "Adapter",
    "AdapterScore",
    "AdapterWarning",
    "Band",
    "BundleError",
    "CheckResult",
    "Conversation",
    "EvaluationResult",
    "Event",
    "ExportError",
    "Fact",
    "FileResult",
    "FileStatus",
    "FileWarning",
    "Found",
    "InputError",
    "Meaning",
    "Model",
    "Reply",
    "Rule",
    "RulesResult",
    "ScanResult",
    "Score",
    "ServerError",
    "Trace",
    "TranscriptError",
    "TranscriptWarning",
    "TurnsightError",
    "UnknownFormatError",
    "WarningCode",
    "check",
    "discover",
    "evaluate",
    "load",
    "load_adapter",
    "read_traces",
    "rules",
    "scan",
]
