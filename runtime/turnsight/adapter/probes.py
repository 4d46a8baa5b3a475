"""Probes are a few chats with the hidden states that they gave in training. They catch a wrong state."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct

from turnsight.bundle.graph import Floats

# Shifts of SmolLM2-135M-Instruct's states: 0.002 at F16, 0.08 at Q8_0, 0.27 at Q4_K_M and 0.61 at Q4_0.
# Without the final norm it is 1.07, for the untuned model 1.37, and for another layer or pooling over 2.
NOTICEABLE_SHIFT = 0.05
MAX_SHIFT = 0.85


class Probe(Struct, frozen=True):
    messages: Annotated[list[dict[str, str]], Meta(min_length=1)]
    state: bytes
    """Little-endian float16, which JSON holds as base64."""

    @classmethod
    def of(cls, messages: list[dict[str, str]], hidden: Floats) -> Self:
        return cls(messages, normalised(hidden).astype("<f2").tobytes())

    def hidden(self) -> Floats:
        return np.frombuffer(self.state, "<f2").astype(np.float32)


class Drift(NamedTuple):
    """How far an engine's states for the probes are from the stored ones."""

    shift: float
    """As a share of how much the probes' states differ from each other."""
    p_wrong: float
    """The mean absolute change in the prompt head's `p_wrong`."""


def shift(probes: Sequence[Probe], states: Floats) -> float:
    """All states share one large direction, so a plain relative error would look small for any model."""
    expected = np.stack([probe.hidden() for probe in probes])
    spread = np.linalg.norm(expected - expected.mean(axis=0))
    return float(np.linalg.norm(normalised(states) - expected) / (spread + 1e-6))


def normalised(states: Floats) -> Floats:
    """The head's first layer does the same, so a state's scale does not matter."""
    centred = states - states.mean(axis=-1, keepdims=True)
    return np.asarray(centred / (states.std(axis=-1, keepdims=True) + 1e-9), np.float32)
