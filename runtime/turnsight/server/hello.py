"""What a client needs to know before it shows a number."""

from dataclasses import asdict
from typing import Any

from turnsight.adapter import Adapter
from turnsight.adapter.spec import LAYER, POSITION
from turnsight.bundle.manifest import Heads
from turnsight.scoring.model import Model


def describe_model(model: Model) -> dict[str, Any]:
    config = model.config
    return {
        "name": model.name,
        "format": config.format,
        "hash": model.fingerprint,
        "precision": model.precision,
        "base_rate": model.base_rate,
        "bands": [asdict(band) for band in model.bands],
        "kinds": _validated(config.heads),
        "reply_kinds": _validated(config.reply_heads) if config.reply_heads else None,
        "window": config.window,
        "max_chars": config.max_chars,
    }


def describe_adapter(adapter: Adapter) -> dict[str, Any]:
    spec = adapter.spec
    return {
        "base_model": spec.base_model,
        "layer": LAYER,
        "position": POSITION,
        "width": spec.width,
        "system_prompt": spec.system_prompt,
        "thresholds": asdict(adapter.thresholds),
        "worth_using": spec.worth_using,
        "takes_prompts": spec.base is not None,
        "takes_logprobs": spec.answer_head is not None,
    }


def _validated(heads: Heads) -> dict[str, bool]:
    return {kind: kind in heads.kinds for kind in heads.groups}
