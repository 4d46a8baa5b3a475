"""An adapter in the published layout: `adapter.safetensors` and `config.json`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from turnsight.bundle.folder import read_json_object
from turnsight.errors import BundleError, first_line
from turnsight_export.adapter.domain import DomainDistance
from turnsight_export.staging import write_json

WEIGHTS = "adapter.safetensors"
CONFIG = "config.json"
DOMAIN = "domain.safetensors"  # ours, so that the other two files keep the published layout
# The published releases name their base model under a key that is not documented.
_BASE_MODEL_KEYS = ("base_model", "base_model_name_or_path", "base_model_id", "base", "model_id", "model")


def new_head(width: int, inner: int | None = None) -> nn.Sequential:
    """The published design, layer for layer: a hidden state to the logit that the answer will be wrong."""
    inner = inner or max(1, width // 4)
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), nn.Dropout(0.1), nn.Linear(inner, 1)
    )


@dataclass(frozen=True)
class Checkpoint:
    head: nn.Module
    width: int
    config: dict[str, Any]
    domain: DomainDistance | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not folder.is_dir():
            raise BundleError(f"{folder}: no such adapter folder")
        tensors = _read_tensors(folder / WEIGHTS)
        if "1.weight" not in tensors or tensors["1.weight"].ndim != 2:
            found = ", ".join(sorted(tensors)[:6]) or "no tensors"
            raise BundleError(
                f"{folder / WEIGHTS}: not the published layout: no matrix `1.weight` in {found}"
            )
        inner, width = tensors["1.weight"].shape
        head = _filled(new_head(width, inner), tensors, folder / WEIGHTS)
        config = read_json_object(folder / CONFIG) if (folder / CONFIG).exists() else {}
        domain = _read_domain(folder / DOMAIN, width) if config.get("fallback_head") else None
        return cls(head, width, config, domain)

    def write(self, folder: Path) -> None:
        (folder / WEIGHTS).write_bytes(save(self.head.state_dict()))
        if self.domain is not None:
            (folder / DOMAIN).write_bytes(save(self.domain.tensors.state_dict()))
        write_json(folder / CONFIG, self.config)

    @property
    def base_model(self) -> str | None:
        return next((name for key in _BASE_MODEL_KEYS if isinstance(name := self.config.get(key), str)), None)


def _read_tensors(path: Path) -> dict[str, torch.Tensor]:
    if not path.is_file():
        raise BundleError(f"{path}: missing from the adapter")
    try:
        return {name: tensor.float() for name, tensor in load_file(path).items()}
    except (OSError, SafetensorError) as error:
        raise BundleError(f"{path}: damaged: {first_line(error)}") from error


def _read_domain(path: Path, width: int) -> DomainDistance:
    try:
        domain = DomainDistance(_read_tensors(path))
        finite = domain(torch.arange(float(width))[None]).isfinite().all()
    except (AttributeError, KeyError, IndexError, RuntimeError) as error:
        raise BundleError(f"{path}: damaged: {first_line(error)}") from error
    if not finite:
        raise BundleError(f"{path}: damaged: it holds NaN or infinite values")
    return domain


def _filled(head: nn.Module, tensors: dict[str, torch.Tensor], path: Path) -> nn.Module:
    wanted, found = (
        {name: list(one.shape) for name, one in it.items()} for it in (head.state_dict(), tensors)
    )
    for name in sorted(wanted | found):
        if wanted.get(name) != found.get(name):
            raise BundleError(
                f"{path}: not the published layout: `{name}` is {found.get(name, 'absent')}, "
                f"and should be {wanted.get(name, 'absent')}"
            )
        if not tensors[name].isfinite().all():
            raise BundleError(f"{path}: damaged: `{name}` holds NaN or infinite values")
    head.load_state_dict(tensors)
    return head.eval().requires_grad_(False)
