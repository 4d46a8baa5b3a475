"""A trained model on disk, in hindsight-v4's layout."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import torch

from turnsight.bundle.folder import read_json_object
from turnsight.errors import BundleError, first_line
from turnsight_export.networks.blend import BlendedLevel2
from turnsight_export.networks.encoders import EventEncoder, load_encoder
from turnsight_export.networks.language import LanguageNetwork
from turnsight_export.networks.level2 import Level2, Shape
from turnsight_export.networks.reply import ReplyNetwork
from turnsight_export.staging import write_json

WEIGHTS = "model.pt"
RESULTS = "results.json"
REPLY_WEIGHTS = "reply.pt"
_PREFIX = "ver."


@dataclass
class Checkpoint:
    name: str
    encoder: EventEncoder
    level2: Level2
    results: dict[str, Any]
    """`platt`, `base_rate`, and what was measured."""
    reply: ReplyNetwork | None = None
    language: LanguageNetwork | None = None

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / "encoder")
        torch.save(
            {_PREFIX + key: value for key, value in self.level2.state_dict().items()}, folder / WEIGHTS
        )
        if self.reply:
            torch.save(self.reply.state_dict(), folder / REPLY_WEIGHTS)
        if self.language:
            self.language.save(folder / "language")
        write_json(folder / "config.json", {"model": self.name, "sources": [], **asdict(self.level2.shape)})
        write_json(folder / RESULTS, self.results)

    @classmethod
    def read(cls, folder: Path) -> Self:
        weights = read_weights(folder / WEIGHTS)
        foreign = BundleError(
            f"{folder / WEIGHTS}: its layers are not the ones that turnsight trains. A published model "
            f"needs no export: score with its onnx/ folder, as in --model {folder / 'onnx'}"
        )
        if f"{_PREFIX}features.caps" not in weights:
            raise foreign
        config = {"context": False} | read_json_object(folder / "config.json")
        results = read_json_object(folder / RESULTS)
        network = BlendedLevel2 if "language" in results else Level2
        try:
            level2 = network(Shape(**{field.name: config[field.name] for field in fields(Shape)}))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise BundleError(
                f"{folder / 'config.json'}: damaged: {first_line(error)} is missing or wrong"
            ) from error
        try:
            level2.load_state_dict({key.removeprefix(_PREFIX): value for key, value in weights.items()})
        except RuntimeError as error:
            raise foreign from error
        encoder = load_encoder(folder / "encoder")
        if encoder.width != level2.shape.d_vec:
            raise BundleError(
                f"{folder}: its encoder is {encoder.width} wide, and level 2 takes {level2.shape.d_vec}"
            )
        reply = _read_reply(folder / REPLY_WEIGHTS) if "reply" in results else None
        language = LanguageNetwork.read(folder / "language") if "language" in results else None
        name = str(config.get("model", folder.name))
        return cls(name, encoder.eval(), level2.eval(), results, reply, language)


def _read_reply(path: Path) -> ReplyNetwork:
    weights = read_weights(path)
    try:
        network = ReplyNetwork(weights["fixed"])
        network.halve_tables()
        network.load_state_dict(weights)
    except (KeyError, ValueError, RuntimeError) as error:
        raise BundleError(f"{path}: its layers are not the ones that turnsight trains") from error
    return network.eval()


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    if not path.is_file():
        raise BundleError(f"{path.parent}: not a checkpoint: it has no {path.name}")
    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # what torch raises depends on where the file is broken
        raise BundleError(f"{path}: damaged, or it holds more than tensors") from error
    if not isinstance(weights, dict) or not all(isinstance(key, str) for key in weights):
        raise BundleError(f"{path}: not a table of named tensors")
    return weights
