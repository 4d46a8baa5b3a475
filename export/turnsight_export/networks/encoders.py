"""Level 1: token ids to one vector of unit length."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from turnsight.bundle.folder import TOKENIZER, read_json_object
from turnsight.errors import BundleError, first_line
from turnsight_export.staging import write_json

LIGHT_MODEL_TYPE = "turnsight-light"
_WEIGHTS = "model.safetensors"


class LightEncoder(nn.Module):
    """A table of token vectors, pooled. A token's weight in the mean is the length of its vector."""

    def __init__(self, table: Tensor, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.table = nn.Parameter(table)
        self.tokenizer = tokenizer
        self.width = table.shape[1]

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return pooled(functional.embedding(input_ids, self.table), attention_mask)

    def save(self, folder: Path) -> None:
        folder.mkdir()
        safetensors.torch.save_file({"table": self.table.detach().contiguous()}, folder / _WEIGHTS)
        self.tokenizer.save(str(folder / TOKENIZER), pretty=False)
        write_json(folder / "config.json", {"model_type": LIGHT_MODEL_TYPE, "hidden_size": self.width})


class TransformerEncoder(nn.Module):
    """Any Hugging Face text encoder, by name or folder."""

    def __init__(self, name: str) -> None:
        import transformers  # slow to import, and the light encoder does without it

        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            # Eager attention is the form that ONNX Runtime knows how to fuse.
            model: Any = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")
            self._saver: Any = transformers.AutoTokenizer.from_pretrained(name)
            self.tokenizer: Tokenizer = Tokenizer.from_str(self._saver.backend_tokenizer.to_str())
        except Exception as error:  # the hub, transformers and safetensors share no narrower base
            raise BundleError(
                f"{name}: not a text encoder that transformers loads: {first_line(error)}"
            ) from error
        self.model = model.float()
        self.width: int = model.config.hidden_size

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return pooled(states, attention_mask)

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self._saver.save_pretrained(folder)


EventEncoder = LightEncoder | TransformerEncoder


def load_encoder(folder: Path) -> EventEncoder:
    if read_json_object(folder / "config.json").get("model_type") != LIGHT_MODEL_TYPE:
        return TransformerEncoder(str(folder))
    try:
        table = safetensors.torch.load_file(folder / _WEIGHTS)["table"]
        return LightEncoder(table, Tokenizer.from_file(str(folder / TOKENIZER)))
    except Exception as error:
        raise BundleError(f"{folder}: damaged: {first_line(error)}") from error


def pooled(states: Tensor, attention_mask: Tensor) -> Tensor:
    """The mean over real tokens, at unit length, which makes dividing by their number needless."""
    total = torch.bmm(attention_mask.to(states.dtype).unsqueeze(1), states).squeeze(1)
    return functional.normalize(total, dim=1)
