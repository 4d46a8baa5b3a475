"""An adapter's files, and its entry in a bundle's manifest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from turnsight.adapter.answer_head import AnswerHead
from turnsight.adapter.result import Thresholds
from turnsight.bundle.folder import Bundle
from turnsight.bundle.manifest import Platt
from turnsight.errors import BundleError, InputError, first_line

HEAD = "adapter.onnx"
BASE_TOKENIZER = "base_tokenizer.json"
BASE_TEMPLATE = "base_chat_template.jinja"

# Where the hidden state comes from: `hidden_states[-1][0, -1]`, which is after the final norm.
LAYER = -1
POSITION = "last"


@dataclass(frozen=True)
class BaseSpec:
    """The exported language model."""

    files: Mapping[str, list[str]]  # for each precision the graph, then any files that hold its weights
    default_precision: str
    context_length: int | None
    special_tokens: Mapping[str, Any]  # the variables that the chat template may use

    def __post_init__(self) -> None:
        for names in (self.files[precision] for precision in {self.default_precision, *self.files}):
            if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
                raise ValueError("`files` must give a list of names for each precision")
        if not (isinstance(self.context_length, int | None) and isinstance(self.special_tokens, Mapping)):
            raise ValueError("`context_length` must be a whole number, and `special_tokens` an object")


@dataclass(frozen=True)
class AdapterSpec:
    base_model: str | None
    width: int
    system_prompt: str | None  # the one that the model answered under in training
    calibration: Platt | None
    answer_head: AnswerHead | None
    worth_using: bool | None  # whether it beat the model's own confidence, if that was measured
    thresholds: Thresholds
    base: BaseSpec | None

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        if bundle.manifest.get("adapter") is None:
            raise BundleError(f"{bundle.folder}: holds no adapter; `turnsight export --adapter DIR` adds one")
        return cls.parse(bundle.manifest["adapter"], str(bundle.manifest_path))

    @classmethod
    def parse(cls, entry: Mapping[str, Any], source: str) -> Self:
        try:
            if (entry["layer"], entry["position"]) != (LAYER, POSITION):
                raise BundleError(
                    f"{source}: the adapter reads layer {entry['layer']!r} at position "
                    f"{entry['position']!r}; this release knows only layer {LAYER} at {POSITION!r}"
                )
            calibration, answer_head, base = map(entry.get, ("calibration", "answer_head", "base"))
            return cls(
                base_model=entry.get("base_model"),
                width=int(entry["width"]),
                system_prompt=entry.get("system_prompt"),
                calibration=_platt(**calibration) if calibration else None,
                answer_head=AnswerHead(**answer_head) if answer_head else None,
                worth_using=entry.get("worth_using"),
                thresholds=Thresholds(**entry["thresholds"]),
                base=BaseSpec(**base) if base else None,
            )
        except KeyError as error:
            raise BundleError(f"{source}: damaged: the adapter's settings lack {error}") from error
        except (InputError, TypeError, ValueError) as error:
            raise BundleError(f"{source}: damaged adapter settings: {first_line(error)}") from error


def _platt(a: float, b: float) -> Platt:
    if not (math.isfinite(a) and math.isfinite(b)):
        raise ValueError("a calibration must be two finite numbers")
    return Platt(a, b)
