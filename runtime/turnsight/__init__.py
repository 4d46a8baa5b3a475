"""Tells when an AI's work needs a second look.

import turnsight

for score in turnsight.load().score("chat.jsonl"):
    print(score.turn, score.p_correction)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from turnsight import _moved
from turnsight.errors import (
    BundleError,
    ExportError,
    InputError,
    TranscriptError,
    TranscriptWarning,
    TurnsightError,
    UnknownFormatError,
)

if TYPE_CHECKING:
    from turnsight.adapter import Adapter, AdapterScore, load_adapter
    from turnsight.bundle.manifest import Band
    from turnsight.readers import read_traces
    from turnsight.scoring.conversation import Conversation
    from turnsight.scoring.model import Model, load
    from turnsight.scoring.results import FileResult, Meaning, Reply, Score
    from turnsight.trace import Event, Trace
    from turnsight.trace.evidence import Fact
else:
    # Each name is imported on first use, so that a command starts with only what it needs.
    _NAMES = {
        "adapter": ("Adapter", "AdapterScore", "load_adapter"),
        "trace.evidence": ("Fact",),
        "bundle.manifest": ("Band",),
        "readers": ("read_traces",),
        "scoring.conversation": ("Conversation",),
        "scoring.model": ("Model", "load"),
        "scoring.results": ("FileResult", "Meaning", "Reply", "Score"),
        "trace": ("Event", "Trace"),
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
    "Band",
    "BundleError",
    "Conversation",
    "Event",
    "ExportError",
    "Fact",
    "FileResult",
    "InputError",
    "Meaning",
    "Model",
    "Reply",
    "Score",
    "Trace",
    "TranscriptError",
    "TranscriptWarning",
    "TurnsightError",
    "UnknownFormatError",
    "load",
    "load_adapter",
    "read_traces",
]
