"""The bundles that are compared. Making them takes long and is not timed, so they are kept between runs."""

import hashlib
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from benchmarks.slices import write_labels
from turnsight.bundle.folder import ENCODER, MANIFEST, int8_name, read_json_object
from turnsight.bundle.store import LIGHT_BUNDLE
from turnsight.evaluation.labels import Label
from turnsight.readers import READER_VERSION
from turnsight_export.bundle import DEFAULT_CHECKPOINT, export_bundle
from turnsight_export.checkpoint import WEIGHTS, Checkpoint
from turnsight_export.int8.bundle import add_int8
from turnsight_export.networks.encoders import TransformerEncoder
from turnsight_export.networks.level2 import Level2, Shape
from turnsight_export.staging import staged, write_json
from turnsight_export.training.recipe import LIGHT, Recipe
from turnsight_export.training.run import train_checkpoint

MADE_REPLIES = DEFAULT_CHECKPOINT.parents[1] / "data" / "made-replies.jsonl"
ENCODERS = {
    "default": LIGHT,
    "MiniLM-L6": "sentence-transformers/all-MiniLM-L6-v2",
    "roberta-base": "FacebookAI/roberta-base",
}


@dataclass(frozen=True)
class Contender:
    name: str
    folder: Path
    quick: bool = False
    """Leave out of the light recipe all that takes minutes."""

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    @property
    def bundle(self) -> Path:
        return self.folder / "bundle"

    @property
    def stock(self) -> Path:
        """The bundle with optimum's export and its stock dynamic int8 as the encoder."""
        return self.folder / "stock"

    def prepare(
        self, transcripts: Path, labels: Sequence[Label], optimum: str | None, tell: Callable[[str], None]
    ) -> None:
        """Train on `labels`. Without any, a transformer gets heads that are good for timing only."""
        encoder = ENCODERS[self.name]
        self._start_afresh_unless(repr((transcripts.resolve(), labels, self._recipe(), READER_VERSION)))
        if not (self.checkpoint / WEIGHTS).exists():
            tell(f"preparing {self.name}")
            if labels:
                file = write_labels(self.folder / "labels.jsonl", labels)
                train_checkpoint(
                    transcripts,
                    file,
                    self.checkpoint,
                    self._recipe(),
                    extra_replies=MADE_REPLIES if encoder == LIGHT and not self.quick else None,
                    threads=torch.get_num_threads(),
                    tell=tell,
                )
            elif encoder == LIGHT:
                shutil.copytree(DEFAULT_CHECKPOINT.with_name(LIGHT_BUNDLE), self.checkpoint)
            else:
                _save_untrained(encoder, self.checkpoint)
            if encoder != LIGHT:
                _uncalibrate(self.checkpoint)
        if not (self.bundle / int8_name(ENCODER)).exists():
            export_bundle(self.bundle, self.checkpoint)
            add_int8(self.bundle)
        if optimum and encoder != LIGHT and not (self.stock / MANIFEST).exists():
            subprocess.run([optimum, "-m", "benchmarks.stock", self.checkpoint, self.stock], check=True)

    def _start_afresh_unless(self, inputs: str) -> None:
        """What was kept holds only for the inputs that it was made from."""
        stamp, digest = self.folder / "inputs.sha256", hashlib.sha256(inputs.encode()).hexdigest()
        if stamp.exists() and stamp.read_text() != digest:
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        stamp.write_text(digest)

    def _recipe(self) -> Recipe:
        encoder, minilm = ENCODERS[self.name], None if self.quick else ENCODERS["MiniLM-L6"]
        if encoder == LIGHT:  # the shipped model has seen all of the corpus, so its twin stands in
            return Recipe(pretrained=minilm, teacher=minilm, cross_validate=False)
        # A slice is small, so it takes smaller batches and more passes to get as many steps.
        return replace(Recipe.for_encoder(encoder, frozen=True, epochs=8), batch_size=16, members=1)


def _uncalibrate(checkpoint: Path) -> None:
    """Heads from a slice generalise poorly. Platt would flatten them, and int8's error with them."""
    results = read_json_object(checkpoint / "results.json")
    write_json(checkpoint / "results.json", results | {"platt": {"corr": [1.0, 0.0]}})


def _save_untrained(name: str, out: Path) -> None:
    encoder = TransformerEncoder(name)
    level2 = Level2(Shape(encoder.width))
    for parameter in level2.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    with staged(out, marker=WEIGHTS) as folder:
        Checkpoint("untrained", encoder, level2, {}).save(folder)
