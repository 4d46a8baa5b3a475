"""The bundles of the published shape. Making them is slow and not timed, so they are kept between runs."""

import hashlib
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from benchmarks.slices import write_labels
from turnsight.bundle.folder import ENCODER, MANIFEST, int8_name, read_json_object
from turnsight.evaluation.labels import Label
from turnsight.readers import READER_VERSION
from turnsight_export.bundle import export_bundle
from turnsight_export.checkpoint import WEIGHTS, Checkpoint
from turnsight_export.int8.bundle import add_int8
from turnsight_export.networks.encoders import TransformerEncoder
from turnsight_export.networks.level2 import Level2, Shape
from turnsight_export.staging import staged, write_json
from turnsight_export.training.recipe import Recipe
from turnsight_export.training.run import train_checkpoint


@dataclass(frozen=True)
class Contender:
    encoder: str
    """Its name on the Hub."""
    folder: Path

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
        """Train the heads on `labels`. Without any, the heads are good for timing only."""
        # A slice is small, so it takes smaller batches and more passes to get as many steps.
        recipe = replace(Recipe.for_encoder(self.encoder, frozen=True, epochs=8), batch_size=16, members=1)
        self._start_afresh_unless(repr((transcripts.resolve(), labels, recipe, READER_VERSION)))
        if not (self.checkpoint / WEIGHTS).exists():
            tell(f"preparing {self.encoder}")
            if labels:
                file, threads = write_labels(self.folder / "labels.jsonl", labels), torch.get_num_threads()
                train_checkpoint(transcripts, file, self.checkpoint, recipe, threads=threads, tell=tell)
            else:
                _save_untrained(self.encoder, self.checkpoint)
            _uncalibrate(self.checkpoint)
        if not (self.bundle / int8_name(ENCODER)).exists():
            export_bundle(self.bundle, self.checkpoint)
            add_int8(self.bundle)
        if optimum and not (self.stock / MANIFEST).exists():
            subprocess.run([optimum, "-m", "benchmarks.stock", self.checkpoint, self.stock], check=True)

    def _start_afresh_unless(self, inputs: str) -> None:
        """What was kept holds only for the inputs that it was made from."""
        stamp, digest = self.folder / "inputs.sha256", hashlib.sha256(inputs.encode()).hexdigest()
        if stamp.exists() and stamp.read_text() != digest:
            shutil.rmtree(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        stamp.write_text(digest)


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
