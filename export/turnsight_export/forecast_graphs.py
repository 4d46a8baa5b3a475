"""A checkpoint's encoder and level 2 as ONNX graphs, each compared with PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from turnsight.bundle.folder import ENCODER, LEVEL2, REPLY, TOKENIZER, parse
from turnsight.bundle.graph import Graph
from turnsight.bundle.manifest import D_FEAT, LAYOUT, ForecastSpec
from turnsight.errors import BundleError, ExportError
from turnsight.evaluation.labels import GROUPS
from turnsight.scoring.level2 import D_CONTEXT, RECENT_REPLIES
from turnsight.scoring.tokenizer import Tokenizer, padded
from turnsight.trace.events import KINDS
from turnsight_export.checkpoint import Checkpoint
from turnsight_export.graphs import TOLERANCE, require_close, write_graph
from turnsight_export.language_graphs import export_language
from turnsight_export.networks.encoders import EventEncoder, LightEncoder
from turnsight_export.networks.language import ANSWER_LOGITS, MESSAGE_LOGITS
from turnsight_export.networks.level2 import Level2
from turnsight_export.networks.reply import REPLY_CHARS, ReplyNetwork

TOKEN_AXES = {"input_ids": {1: "tokens"}, "attention_mask": {1: "tokens"}}

_TRACED = ["USER\nRename the flag and update the docs.", "AGENT\nDone."]
# Other lengths and another batch size than were traced, up to a text that `max_len` cuts.
_PROBES = [
    "END",
    "USER\n¿Por qué falla la prueba? テストが通りません",
    "CALL Bash op=run path=\npytest -q tests/test_dates.py",
    "AGENT\n" + "The parser now accepts a trailing comma. " * 9,
    "RESULT status=error \n" + "ValueError: day is out of range for month\n" * 120,
]


def export_forecast(checkpoint: Checkpoint, folder: Path, exporter: str = "torch") -> dict[str, Any]:
    """Write the graphs and the tokenizer into `folder`, and return the manifest's entries for them."""
    manifest = _manifest(checkpoint)
    encoder, level2 = checkpoint.encoder, checkpoint.level2
    encoder.tokenizer.no_padding()
    encoder.tokenizer.enable_truncation(level2.shape.max_len)
    encoder.tokenizer.save(str(folder / TOKENIZER), pretty=False)
    tokenizer = Tokenizer.from_file(folder / TOKENIZER, level2.shape.max_len)

    traced = token_tensors([tokenizer(text) for text in _TRACED])
    if exporter == "optimum":
        from turnsight_export.optimum_graph import write_with_optimum

        write_with_optimum(encoder, folder / ENCODER)
    else:
        write_graph(encoder, traced, ["embedding"], folder / ENCODER, TOKEN_AXES)
    example = _level2_inputs(level2, torch.zeros(2, encoder.width), [2, 3])
    write_graph(level2, example, level2.output_names, folder / LEVEL2)
    _compare(encoder, level2, tokenizer, folder)
    if checkpoint.reply:
        _export_reply(checkpoint.reply, tokenizer, folder / REPLY)
    if checkpoint.language:
        export_language(checkpoint.language, folder)
    return manifest


def token_tensors(texts: list[list[int]]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in padded(texts).items()}


def _manifest(checkpoint: Checkpoint) -> dict[str, Any]:
    shape, results = checkpoint.level2.shape, checkpoint.results
    manifest: dict[str, Any] = {
        "format": 3 if checkpoint.language else 2 if shape.context else 1,
        "model": checkpoint.name,
        **{key: getattr(shape, key) for key in ("d_vec", "window", "max_len", "max_chars", "summary", "req")},
        **LAYOUT,
        "sources": [],
        "unknown_source": 0,
        "groups": list(GROUPS),
        "encoder": "light" if isinstance(checkpoint.encoder, LightEncoder) else "transformer",
        "level2_batch": "any",
        **{key: results[key] for key in ("platt", "base_rate", "bands", "metrics") if key in results},
    }
    if checkpoint.reply:
        manifest["reply"] = {"max_chars": REPLY_CHARS, **results["reply"]}
    if language := checkpoint.language:
        tokens = {key: getattr(language.shape, key) for key in ("message_tokens", "answer_tokens")}
        manifest["language"] = tokens | results["language"]
    parse(manifest, ForecastSpec, f"{checkpoint.name}: results.json")
    return manifest


@torch.no_grad()
def _export_reply(network: ReplyNetwork, tokenizer: Tokenizer, path: Path) -> None:
    traced, probes = (token_tensors([tokenizer(text) for text in texts]) for texts in (_TRACED, _PROBES))
    write_graph(network, traced, ["corr", "grp"], path, TOKEN_AXES)
    logits = Graph(path, 1).run({name: feed.numpy() for name, feed in probes.items()}, "corr", "grp")
    require_close(REPLY, np.column_stack(logits), np.column_stack(network(**probes)), TOLERANCE)


@torch.no_grad()
def _compare(encoder: EventEncoder, level2: Level2, tokenizer: Tokenizer, folder: Path) -> None:
    """From text to logits, with each side's level 2 fed by its own encoder."""
    tokens = [tokenizer(text) for text in _PROBES]
    in_torch = torch.cat([encoder(**token_tensors([ids])) for ids in tokens])
    lengths = [1, level2.shape.window, 7, level2.shape.window - 1, 4]
    try:
        (in_onnx,) = Graph(folder / ENCODER, 1).run(padded(tokens), "embedding")
        feeds = _level2_inputs(level2, torch.from_numpy(in_onnx), lengths)
        logits = Graph(folder / LEVEL2, 1).run(
            {name: feed.numpy() for name, feed in feeds.items()}, *level2.output_names
        )
    except BundleError as error:
        raise ExportError(f"the exported graph does not run; try --exporter optimum ({error})") from error
    require_close(ENCODER, in_onnx, in_torch, TOLERANCE)
    expected = level2(*_level2_inputs(level2, in_torch, lengths).values())
    require_close(LEVEL2, np.column_stack(logits), np.column_stack(expected), TOLERANCE)


def _level2_inputs(level2: Level2, vectors: torch.Tensor, lengths: list[int]) -> dict[str, torch.Tensor]:
    """Windows of these lengths, drawn from `vectors`, with made-up features."""
    random = torch.Generator().manual_seed(0)
    size = (len(lengths), level2.shape.window)
    rows = torch.tensor(lengths).clamp(1, size[1])
    real = (torch.arange(size[1]) < rows[:, None])[:, :, None]
    feat = torch.rand(*size, D_FEAT, generator=random)
    feat[:, :, : len(KINDS)] = torch.eye(len(KINDS))[torch.randint(len(KINDS), size, generator=random)]
    inputs = {
        "vec": vectors[torch.randint(len(vectors), size, generator=random)] * real,
        "feat": feat * real,
        "lengths": rows,
        "task": vectors,
        "src": torch.zeros(len(lengths), dtype=torch.int64),
        "req": vectors.roll(1, 0),
        "summ": vectors.roll(2, 0),
        "context": torch.rand(len(lengths), D_CONTEXT, generator=random),
        "message": torch.randn(len(lengths), MESSAGE_LOGITS, generator=random),
        "answer": torch.randn(len(lengths), ANSWER_LOGITS, generator=random),
        "earlier": torch.rand(len(lengths), RECENT_REPLIES, generator=random),
    }
    return {name: inputs[name] for name in level2.input_names}
