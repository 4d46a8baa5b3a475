"""Format 3's level 2: the light one, joined with what the transformer made of the turn's messages."""

import torch
from torch import Tensor

from turnsight.scoring.level2 import D_CONTEXT, RECENT_REPLIES
from turnsight.scoring.results import ENDINGS, REQUEST_TYPES
from turnsight.trace.events import KINDS
from turnsight_export.networks.language import ENDING, FORECAST, REQUEST_TYPE
from turnsight_export.networks.level2 import ContextPath, Level2, Shape

# On its own training rows the transformer looks better than it is, so this share cannot be learned there.
TRANSFORMER_SHARE = 0.1
_MID_WORK_SHIFT = 2.5
_ADDED_CONTEXT = len(ENDINGS) + len(REQUEST_TYPES) + RECENT_REPLIES


class BlendedLevel2(Level2):
    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__(shape, dropout)
        self.context = ContextPath(D_CONTEXT + _ADDED_CONTEXT)

    @property
    def input_names(self) -> list[str]:
        return [*super().input_names, "message", "answer", "earlier"]

    @property
    def output_names(self) -> list[str]:
        return [*super().output_names, "ending", "request_type"]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(self.input_names, tensors, strict=True))
        message, answer = inputs["message"], inputs["answer"]
        light = self.member_logits(inputs).mean(0)
        logits = light + TRANSFORMER_SHARE * (message[:, FORECAST] + answer[:, FORECAST] - light)
        return logits[:, 0], logits[:, 1:], self._ending(inputs), message[:, REQUEST_TYPE]

    def _ending(self, inputs: dict[str, Tensor]) -> Tensor:
        """A short closing message can read like a note during the work. The last event tells them apart."""
        last = torch.arange(self.shape.window) == inputs["lengths"].unsqueeze(1) - 1
        closed = (inputs["feat"][:, :, KINDS.index("assistant")] * last).sum(1, keepdim=True)
        shift = torch.tensor([_MID_WORK_SHIFT * (name == "mid_work") for name in ENDINGS])
        return inputs["answer"][:, ENDING] + (1 - 2 * closed) * shift

    def context_of(self, inputs: dict[str, Tensor]) -> Tensor:
        classes = inputs["answer"][:, ENDING].softmax(1), inputs["message"][:, REQUEST_TYPE].softmax(1)
        return torch.cat([inputs["context"], inputs["earlier"], *classes], 1)
