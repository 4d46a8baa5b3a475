"""The real llama-server and Ollama, on SmolLM2 converted to GGUF. They are skipped unless installed."""

import json
import os
import socket
import subprocess
import time

import pytest

from benchmarks.llama_cpp import FOR_ADAPTERS, gguf_file, llama_server, program
from turnsight import AdapterWarning, InputError, ServerError, load_adapter
from turnsight.adapter.inputs import as_messages
from turnsight.adapter.servers import connect
from turnsight_export.adapter.language_model import LanguageModel
from turnsight_export.adapter.problems import Question, write_problems
from turnsight_export.adapter.served_model import ServedModel

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not program("llama-server"), reason="needs llama.cpp on PATH or in LLAMA_CPP_BIN"),
    pytest.mark.filterwarnings("ignore::turnsight.AdapterWarning"),
]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
EASY = "What is the capital of France?"


@pytest.fixture(scope="module")
def smollm2(tmp_path_factory):
    return gguf_file(SMOLLM2, "Q8_0", tmp_path_factory.mktemp("gguf"))


@pytest.fixture(scope="module")
def tiny(language_models, tmp_path_factory):
    return gguf_file(language_models["llama"], "F16", tmp_path_factory.mktemp("gguf"))


@pytest.fixture(scope="module")
def in_pytorch():
    """What PyTorch gives for the easy question: the prompt head's score, and the answer."""
    adapter, model = load_adapter(), LanguageModel(SMOLLM2)
    prompt = model.prompt(adapter.messages(EASY))
    (completion,) = model.decoder([prompt]).complete([prompt], 16)
    return adapter.score_hidden(completion.hidden), completion


def assert_agrees_with_pytorch(adapter, in_pytorch):
    score, completion = in_pytorch
    assert adapter.score(EASY).p_wrong == pytest.approx(score.p_wrong, abs=0.04)
    result = adapter.ask(EASY)
    assert (result.answer, result.cut_off, result.score.head) == (completion.text, False, "answer")
    assert result.token_logprobs == pytest.approx(completion.logprobs, abs=0.2)
    assert adapter.ask(EASY, max_new_tokens=2).cut_off


def test_llama_server_agrees_with_pytorch_whatever_its_sampling(smollm2, in_pytorch):
    sampling = ("--temp", "2", "--repeat-penalty", "3")
    with llama_server(smollm2, *FOR_ADAPTERS, *sampling, "-c", "256") as server:
        with pytest.warns(AdapterWarning, match=r"shifted by 0\.[01]"):
            adapter = load_adapter(server=server.url)
        assert_agrees_with_pytorch(adapter, in_pytorch)
        with pytest.raises(InputError, match="context size"):
            adapter.score("word " * 400)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--embeddings", "--pooling", "mean"), "--pooling last"), ((), "gives no hidden states")],
)
def test_a_server_that_was_started_wrongly_is_refused(smollm2, options, cause):
    with llama_server(smollm2, *options, "-c", "256") as server, pytest.raises(ServerError, match=cause):
        load_adapter(server=server.url)


def test_a_served_model_is_benchmarked_resumed_and_scored(
    adapter_command, tiny, export, language_models, tmp_path
):
    brief = ("--system", "Answer.", "--max-new-tokens", 4, "--max-traps", 2)
    only_ascii = ("--grammar", "root ::= [ -~]*")  # llama-server fails on an answer that is not UTF-8
    with llama_server(tiny, *FOR_ADAPTERS, *only_ascii, "-c", "1024") as server:
        with pytest.raises(ServerError, match="another model"):
            load_adapter(server=server.url)
        model = ServedModel(connect(server.url, None, 60))
        asked = [f"What is {number}?" for number in range(100, 190)]
        babble = model.complete([model.prompt(as_messages(one, "Answer.")) for one in asked], 4)
        said = [
            one.text if row % 2 and any(map(str.isalnum, one.text)) else "never"
            for row, one in enumerate(babble)
        ]
        write_problems(
            path := tmp_path / "questions.jsonl",
            [Question(q, (a, "never")) for q, a in zip(asked, said, strict=True)],
        )
        command = ("bench", "--server", server.url, "--questions", path, "--out", tmp_path / "board", *brief)
        first, again = adapter_command(*command), adapter_command(*command)
        assert (first.code, first.out) == (0, again.out)
        assert (" 0/90" in first.err, " 0/90" in again.err) == (True, False)

        (checkpoint,) = (tmp_path / "board/adapters").iterdir()
        assert json.loads((checkpoint / "config.json").read_text())["base_model"] == tiny.stem
        adapter = load_adapter(export(checkpoint), server=server.url)
        assert adapter.score(asked[0]).p_wrong == pytest.approx(
            adapter.score_hidden(babble[0].hidden).p_wrong, abs=0.01
        )


@pytest.mark.skipif(not program("ollama"), reason="needs Ollama on PATH or in LLAMA_CPP_BIN")
def test_ollama_agrees_with_pytorch(smollm2, in_pytorch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    own = {
        "HOME": str(tmp_path),
        "OLLAMA_MODELS": str(tmp_path / "models"),
        "OLLAMA_HOST": address,
        "OLLAMA_NO_CLOUD": "1",
    }
    quietly = {"env": os.environ | own, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    (modelfile := tmp_path / "Modelfile").write_text(f"FROM {smollm2}\nPARAMETER num_thread 1\n")
    with subprocess.Popen([program("ollama"), "serve"], **quietly) as server:
        try:
            while subprocess.run([program("ollama"), "list"], **quietly).returncode and server.poll() is None:
                time.sleep(0.2)
            for name in ("small", "twin"):
                subprocess.run([program("ollama"), "create", name, "-f", modelfile], check=True, **quietly)
            with pytest.raises(ServerError, match=r"name one of Ollama's models.*small:latest"):
                load_adapter(server=address)
            assert_agrees_with_pytorch(load_adapter(server=address, server_model="small"), in_pytorch)
        finally:
            server.terminate()  # it then stops the process that runs the model
