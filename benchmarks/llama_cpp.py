"""Runs a real llama-server for the benchmark and the slow tests, on a Llama model converted to GGUF."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import gguf
import torch
from huggingface_hub import snapshot_download
from safetensors import safe_open

FILE_TYPES = ("F16", "Q8_0", "Q4_K_M")
FOR_ADAPTERS = ("--embeddings", "--pooling", "last")


class Running(NamedTuple):
    url: str
    pid: int


def program(name: str) -> str | None:
    """One of llama.cpp's programs, from the folder in LLAMA_CPP_BIN or else from PATH."""
    return shutil.which(name, path=os.environ.get("LLAMA_CPP_BIN"))


def gguf_file(model: str, file_type: str, folder: Path) -> Path:
    """The GGUF file of a model on the Hub or in a folder. It is made in `folder` unless it is there."""
    path = folder / f"{Path(model).name}-{file_type}.gguf"
    if not path.exists():
        draft = path.with_suffix(".part")
        if file_type == "F16":
            local = Path(model).is_dir()
            source = model if local else snapshot_download(model, allow_patterns=["*.json", "*.safetensors"])
            _convert(Path(source), draft)
        else:
            command = [str(program("llama-quantize")), gguf_file(model, "F16", folder), draft, file_type, "1"]
            subprocess.run(list(map(str, command)), check=True, capture_output=True)
        draft.rename(path)
    return path


@contextmanager
def llama_server(model: Path, *options: str) -> Iterator[Running]:
    """A server on a free port of this machine, with one thread."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [str(program("llama-server")), "-m", str(model), "--port", str(port), "-t", "1", "--offline"]
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not _is_ready(port):
                if server.poll() is not None:
                    raise RuntimeError(f"llama-server exited with code {server.returncode}")
                time.sleep(0.1)
            yield Running(f"http://127.0.0.1:{port}", server.pid)
        finally:
            server.kill()


def _is_ready(port: int) -> bool:
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def _convert(folder: Path, target: Path) -> None:
    """Write a Llama model that has SmolLM2's kind of tokenizer, with its matrices in f16."""
    config = json.loads((folder / "config.json").read_bytes())
    layers, heads, kv_heads = (
        config[f"num_{key}"] for key in ("hidden_layers", "attention_heads", "key_value_heads")
    )
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    _add_tokenizer(writer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    with safe_open(folder / "model.safetensors", "pt") as weights:
        for name in weights.keys():  # noqa: SIM118 - it is not a dict
            tensor = weights.get_tensor(name)
            if count := {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2]):
                # llama.cpp rotates neighbouring rows together, and transformers the two halves of a head.
                tensor = tensor.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
            values = tensor.to(torch.float16 if tensor.ndim == 2 else torch.float32).numpy()
            writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, special = (
        tokenizer["model"]["vocab"],
        {token["content"] for token in tokenizer["added_tokens"]},
    )
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
