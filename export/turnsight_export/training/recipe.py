"""Everything that decides what training makes, apart from the data."""

from dataclasses import dataclass, replace
from typing import Self

from turnsight_export.networks.level2 import Shape

LIGHT = "light"


@dataclass(frozen=True)
class Recipe:
    """The shipped models have these defaults, and the options on their cards."""

    encoder: str = LIGHT
    pretrained: str | None = None
    """A Hugging Face encoder that the light encoder's table is distilled from."""
    teacher: str | None = None
    """A Hugging Face encoder that is fine-tuned on the replies, to teach their light reader."""
    language: str | None = None
    """A BERT encoder from Hugging Face that is fine-tuned on messages and kept. This gives format 3."""
    frozen: bool = False
    summary: bool = False
    context: bool = True
    """With a reader of replies, tell the forecast how the earlier ones read. That takes format 2."""
    cross_validate: bool = True
    """Calibrate on every fold in turn and then train on all; or else hold folds out, and train once."""
    held_out_folds: int = 1
    epochs: int = 3
    seed: int = 0
    batch_size: int = 64
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    dropout: float = 0.2
    kind_weight: float = 0.3
    soft_targets: float = 0.5
    """The share of the forecast's target that is the reply's reading, and not its label."""
    reading_share: float = 0.55
    """The transformer's weight in a reading, beside the light reader."""
    made_up_offset: bool = False
    """Made-up replies are corrections more often. Without an offset, their languages would seem so too."""
    language_vocabulary: int = 54_000
    members: int = 3
    vocabulary: int = 14_000
    # With these, a message is read to its end, and a tool's text no further than training data has it.
    max_len: int = 384
    max_chars: int = 1200

    @classmethod
    def for_encoder(cls, encoder: str, *, frozen: bool = False, epochs: int | None = None) -> Self:
        recipe = cls(encoder=encoder, frozen=frozen)
        if encoder != LIGHT:
            recipe = replace(recipe, max_len=Shape.max_len, max_chars=Shape.max_chars)
            if not frozen:  # each step runs a transformer over a whole batch of windows
                recipe = replace(recipe, cross_validate=False, batch_size=4, epochs=1, learning_rate=5e-4)
        return replace(recipe, epochs=epochs or recipe.epochs)

    def with_language(self, name: str) -> Self:
        """The light parts get a smaller vocabulary, to leave the transformer room in a 50 MB bundle."""
        return replace(self, language=name, cross_validate=False, vocabulary=11_000, made_up_offset=True)

    def shape(self, d_vec: int, *, context: bool) -> Shape:
        return Shape(
            d_vec,
            max_len=self.max_len,
            max_chars=self.max_chars,
            summary=self.summary,
            members=self.members,
            context=context,
        )
