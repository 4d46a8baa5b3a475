"""Bundles and checkpoints made for tests, and the format's own definition of a score."""

import json
import shutil
import string

import numpy as np
import onnx
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from made_up import conversation
from turnsight.bundle.graph import Graph
from turnsight.scoring.rendering import features, render
from turnsight.trace import UserTurn
from turnsight_export.checkpoint import Checkpoint
from turnsight_export.networks.encoders import TransformerEncoder
from turnsight_export.networks.level2 import Level2, Shape
from turnsight_export.networks.reply import REPLY_CHARS

PLATT = {"corr": [0.7, -0.1], "grp_not_done": [0.6, -0.6], "grp_quality": [0.5, -1.5]}


def tiny_roberta(folder):
    vocabulary = ["<s>", "<pad>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(vocabulary)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(
        folder
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.RobertaConfig(vocab_size=len(vocabulary), initializer_range=0.1, **sizes)
    transformers.RobertaModel(config).save_pretrained(folder)
    return folder


def tiny_bert(folder):
    """A BERT with random weights and a Unigram vocabulary of letters and of the made-up corpus's words."""
    words = sorted(
        {f"▁{word}" for seed in range(9) for event in conversation(seed)[0] for word in _words(event)}
    )
    pieces = [(piece, 0.0) for piece in ("<s>", "<pad>", "</s>", "<unk>")]
    pieces += [(piece, -5.0) for piece in words] + [(piece, -9.0) for piece in "▁" + string.printable[:94]]
    tokenizer = Tokenizer(models.Unigram(pieces, 3))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", None, [("<s>", 0), ("</s>", 2)])
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}
    transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(folder)
    return folder


def _words(event):
    return event.text.split() if event.kind in ("user_turn", "assistant") else []


def random_checkpoint(folder, encoder_name, **shape):
    encoder = TransformerEncoder(str(encoder_name))
    level2 = Level2(Shape(encoder.width, **shape))
    torch.manual_seed(0)
    for parameter in level2.parameters():
        torch.nn.init.normal_(parameter, std=0.15)
    folder.mkdir()
    Checkpoint("random", encoder, level2, {"platt": PLATT}).save(folder)
    return folder


def edit_manifest(folder, drop=(), **entries):
    path = folder / "hindsight.json"
    manifest = {key: value for key, value in json.loads(path.read_text()).items() if key not in drop}
    path.write_text(json.dumps(manifest | entries))


def as_published(bundle, root):
    """`bundle` as hindsight-v4 ships: under onnx/, without our keys, and with a level 2 for one window."""
    folder = shutil.copytree(bundle, root / "onnx")
    edit_manifest(folder, drop=("sha256", "encoder", "level2_batch", "base_rate"))
    graph = onnx.load(folder / "level2.onnx")
    for tensor in graph.graph.input:
        tensor.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(graph, folder / "level2.onnx")
    return root


def plain_probabilities(events, manifest, tokenizer, encode, level2, read):
    """The format spelled out with no shortcut: every event, one at a time."""
    tokenizer.no_padding()
    tokenizer.enable_truncation(manifest["max_len"])
    ids = [np.array([tokenizer.encode(render(event, manifest["max_chars"])).ids]) for event in events]
    vectors = np.concatenate([encode(row, np.ones_like(row)) for row in ids])
    feats, window = features(events), manifest["window"]
    prompts = [index for index, event in enumerate(events) if isinstance(event, UserTurn)]
    probabilities, readings = [], []
    for request, end in zip(prompts, [*prompts[1:], len(events)], strict=True):
        start = max(0, end - window)
        padding = ((0, window - (end - start)), (0, 0))
        inputs = {
            "vec": np.pad(vectors[start:end], padding),
            "feat": np.pad(feats[start:end], padding),
            "lengths": np.int64(end - start),
            "task": vectors[0],
            "src": np.int64(manifest["unknown_source"]),
            "req": vectors[request],
            "summ": vectors[:start].mean(0) if start else np.zeros_like(vectors[0]),
            "context": plain_context(events[:end], prompts, readings),
        }
        a, b = manifest["platt"]["corr"]
        logit = level2({name: np.array([value]) for name, value in inputs.items()}).item()
        probabilities.append(1 / (1 + np.exp(-(a * logit + b))))
        if "reply" in manifest and end < len(events):
            reply = np.array([tokenizer.encode(render(events[end], REPLY_CHARS)).ids])
            readings.append(1 / (1 + np.exp(-read(reply, np.ones_like(reply)).item())))
    return probabilities


def plain_context(events, prompts, readings):
    """Format 2's extra input, as docs/bundles.md defines it."""
    asked = [index for index in prompts if index < len(events)]
    answer = ["", *(event.text for event in events[asked[-1] :] if event.kind == "assistant")][-1]
    lengths = np.log1p(np.minimum([*(len(events[index].text) for index in asked), len(answer)], 4000)) / 10
    recent = readings[-3:] or [0.16]
    means = [np.mean([0.16] * 3 + readings), np.mean([0.43] * 3 + list(lengths[1:-1]))]
    return np.float32(
        [len(readings) > 0, recent[-1], np.mean(recent), *means, *lengths[-2:], "?" in answer[-200:]]
    )


def through_graphs(folder, events):
    encoder, level2 = Graph(folder / "encoder.onnx", 1), Graph(folder / "level2.onnx", 1)
    return plain_probabilities(
        events,
        json.loads((folder / "hindsight.json").read_text()),
        Tokenizer.from_file(str(folder / "tokenizer.json")),
        lambda ids, mask: encoder.run({"input_ids": ids, "attention_mask": mask}, "embedding")[0],
        lambda feeds: level2.run(feeds, "corr")[0],
        lambda ids, mask: Graph(folder / "reply.onnx", 1).run(
            {"input_ids": ids, "attention_mask": mask}, "corr"
        )[0],
    )


@torch.no_grad()
def through_torch(folder, events):
    checkpoint = Checkpoint.read(folder)
    level2 = checkpoint.level2
    return plain_probabilities(
        events,
        vars(level2.shape) | checkpoint.results | {"unknown_source": 0},
        checkpoint.encoder.tokenizer,
        lambda ids, mask: checkpoint.encoder(torch.from_numpy(ids), torch.from_numpy(mask)).numpy(),
        lambda feeds: level2(*(torch.from_numpy(feeds[name]) for name in level2.input_names))[0],
        lambda ids, mask: checkpoint.reply(torch.from_numpy(ids), torch.from_numpy(mask))[0],
    )


def forecasts(scores):
    return [score.p_correction for score in scores]
