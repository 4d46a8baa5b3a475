"""The client and the commands, against a stand-in for llama-server. test_real_servers.py uses real ones."""

import json
import pickle
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import numpy as np
import pytest
import torch

from turnsight import AdapterWarning, ExportError, InputError, ServerError, load_adapter
from turnsight.adapter.spec import FEATURES
from turnsight_export.adapter.answers import take_probes
from turnsight_export.adapter.language_model import LanguageModel

pytestmark = pytest.mark.filterwarnings("ignore::turnsight.AdapterWarning")


def completion(content, logprobs, stop_type="eos"):
    tokens = [{"token": "x", "logprob": logprob} for logprob in logprobs]
    listed = [token | {"top_logprobs": [token]} for token in tokens]
    return {"content": content, "stop_type": stop_type, "completion_probabilities": listed}


class StandIn(ThreadingHTTPServer):
    """Gives a tiny model's real states, and a fixed answer."""

    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), Handler)
        self.model, self.url = model, f"http://127.0.0.1:{self.server_port}"
        self.pooling, self.layer, self.delay = "last", -1, 0
        self.replies, self.requests = {}, []

    def handle_error(self, request, client_address):
        """A client that timed out has gone, and that traceback would appear in a later test's output."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def reply(self, path, body):
        if path == "/props":
            return {"model_path": "C:\\models\\tiny.gguf", "total_slots": 2}
        if path == "/apply-template":
            return {"prompt": self.model.tokenizer.decode(self.model.token_ids(body["messages"]))}
        if path == "/completion":
            return completion("Red\x1b[31m\nwine", [-0.5, -1.5, -9])
        ids = self.model.tokenizer.encode(body["content"], add_special_tokens=False)
        states = self.model.network(torch.tensor([ids]), output_hidden_states=True).hidden_states[self.layer][
            0
        ]
        pooled = {"last": states[-1:], "none": states, "mean": states.mean(0)[None], "cls": states[:1]}
        return [{"embedding": pooled[self.pooling].tolist()}]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        self.server.requests.append((self.path, self.headers["Authorization"]))
        time.sleep(self.server.delay)
        status, reply, *headers = self.server.replies.get(self.path) or (
            200,
            self.server.reply(self.path, body),
        )
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def model(language_models):
    return LanguageModel(language_models["llama"])


@pytest.fixture
def serve(model):
    servers = []

    def start():
        servers.append(StandIn(model))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return servers[-1]

    yield start
    for one in servers:
        one.shutdown()
        one.server_close()


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture(scope="module")
def two_heads(publish, export):
    return export(publish(answer_head={"weights": dict.fromkeys(FEATURES, 0.2), "bias": 0}).folder)


@pytest.mark.parametrize("pooling", ["last", "none"])
def test_a_served_model_scores_as_the_exported_one(server, pooling, head_bundle, full_bundle):
    server.pooling = pooling
    served = load_adapter(head_bundle, server=server.url)
    expected = pytest.approx(load_adapter(full_bundle).score("Why?").p_wrong, abs=1e-4)
    assert served.score("Why?").p_wrong == expected
    assert pickle.loads(pickle.dumps(served)).score("Why?").p_wrong == expected


@pytest.mark.parametrize("form", ["{}/", " {}/v1/ ", "127.0.0.1:{port}"])
def test_the_address_may_be_typed_in_the_usual_ways(server, head_bundle, form):
    assert (
        load_adapter(head_bundle, server=form.format(server.url, port=server.server_port)).server.url
        == server.url
    )


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "127.0.0.1:port", "http://me:secret@127.0.0.1"])
def test_an_unusable_address_is_refused_and_not_repeated(head_bundle, url):
    with pytest.raises(InputError, match="URL is not like") as refusal:
        load_adapter(head_bundle, server=url)
    assert "secret" not in str(refusal.value)


def test_ask_scores_the_answer_without_the_token_that_ended_it(
    adapter_command, server, two_heads, monkeypatch
):
    expected = load_adapter(two_heads, server=server.url).score("Why?", [-0.5, -1.5])
    options = ("--server", server.url, "--model", two_heads, "--format", "jsonl")
    (row,) = adapter_command("ask", "Why?", *options).rows
    assert (
        row
        == {"answer": "Red\x1b[31m\nwine", "cut_off": False, "token_logprobs": [-0.5, -1.5]}
        | expected.to_json()
    )
    assert adapter_command("score", "Why?", "--generate", *options).rows == [row]
    assert adapter_command("score", "Why?", *options).rows[0]["head"] == "prompt"

    monkeypatch.setenv("TURNSIGHT_SERVER", server.url)
    shown = adapter_command("ask", "Why?", "--model", two_heads).out
    assert shown == f"Red\\x1b[31m\nwine\n\nP(wrong): {expected.p_wrong:.2f} ({expected.action})\n"


def test_a_precision_is_refused_with_a_server(server, head_bundle):
    with pytest.raises(InputError, match="precision cannot be chosen with a server"):
        load_adapter(head_bundle, precision="int8", server=server.url)


def test_a_drafted_token_is_not_taken_for_a_certain_one(server, two_heads):
    reply = completion("Red wine", [-0.5])
    reply["completion_probabilities"].append({"token": " wine", "logprob": 0.0, "top_logprobs": []})
    server.replies["/completion"] = (200, reply)
    with pytest.raises(ServerError, match="speculative decoding"):
        load_adapter(two_heads, server=server.url).ask("Why?")


def test_an_answer_without_log_probabilities_gets_the_prompts_score(server, two_heads):
    server.replies["/completion"] = (200, completion("", []))
    adapter = load_adapter(two_heads, server=server.url)
    result = adapter.ask("Why?")
    assert (result.token_logprobs, result.score) == ((), adapter.score("Why?"))


def test_the_table_says_which_answers_were_cut_off(adapter_command, server, two_heads):
    command = ("score", "Why?", "--generate", "--server", server.url, "--model", two_heads)
    assert "cut off" not in adapter_command(*command).out
    server.replies["/completion"] = (200, completion("Red", [-0.5], "limit"))
    assert adapter_command(*command).out.endswith("prompt (answer cut off)\n")


def test_one_served_model_does_not_join_a_leaderboard_under_two_names(adapter_command, server, tmp_path):
    sampled = ("--max-traps", 1, "--max-questions", 3, "--out", tmp_path / "board")
    result = adapter_command("bench", "small", "large", "--server", server.url, *sampled)
    assert (result.code, "large: the server runs the same model" in result.err) == (3, True)
    assert list(json.loads((tmp_path / "board/leaderboard.json").read_text())["models"]) == ["small"]


def test_ask_without_a_server_says_how_to_start_one(adapter_command, monkeypatch):
    monkeypatch.delenv("TURNSIGHT_SERVER", raising=False)
    result = adapter_command("ask", "Why?")
    assert (result.code, "llama-server -m" in result.err) == (2, True)


def test_an_adapter_without_probes_says_what_it_cannot_check(server, head_bundle):
    with pytest.warns(AdapterWarning, match=r"cannot check that tiny\.gguf is the model"):
        load_adapter(head_bundle, server=server.url)


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_wrong_pooling_is_refused_for_scoring_and_training(
    adapter_command, server, head_bundle, pooling, tmp_path
):
    server.pooling = pooling
    for arguments in (["score", "Why?", "--model", head_bundle], ["train", "--out", tmp_path / "adapter"]):
        result = adapter_command(*arguments, "--server", server.url)
        assert (result.code, result.out, "--pooling last" in result.err) == (3, "", True)


@pytest.fixture(scope="module")
def with_probes(publish, export, model):
    return export(publish(turnsight_version=2, probes=msgspec.to_builtins(take_probes(model, None))).folder)


@pytest.mark.filterwarnings("error::turnsight.AdapterWarning")
def test_probes_accept_the_right_states_at_any_scale_in_silence(server, with_probes, model):
    adapter = load_adapter(with_probes, server=server.url)
    assert adapter.check(lambda chat: model.hidden_state(chat) * 7).shift < 0.01


@pytest.mark.parametrize(
    ("change", "cause"), [({"layer": 1}, "another model, layer"), ({"pooling": "mean"}, "--pooling last")]
)
def test_probes_refuse_another_layer_or_pooling(server, with_probes, change, cause):
    vars(server).update(change)
    with pytest.raises(ServerError, match=cause):
        load_adapter(with_probes, server=server.url)


def test_probes_refuse_another_model_of_the_same_width(server, with_probes, language_models, export):
    server.model = LanguageModel(language_models["gpt2"])
    with pytest.raises(ServerError, match=r"it runs tiny\.gguf, and the hidden states are not those"):
        load_adapter(with_probes, server=server.url)
    with pytest.raises(ExportError, match="its hidden states are not those"):
        export(with_probes, language_models["gpt2"])


def test_probes_warn_of_rounded_weights_with_the_measured_change(server, with_probes, language_models):
    exact = load_adapter(with_probes, server=server.url)
    chats = [probe.messages for probe in exact.spec.probes]
    before = [exact.score(chat).p_wrong for chat in chats]
    server.model = LanguageModel(language_models["llama"])
    for weights in server.model.network.parameters():
        weights.copy_((weights * 50).round() / 50)
    change = np.abs(np.subtract([exact.score(chat).p_wrong for chat in chats], before)).mean()
    with pytest.warns(AdapterWarning, match=f"p_wrong moves by {change:.3f}"):
        load_adapter(with_probes, server=server.url)


def test_training_does_not_resume_with_other_weights_of_the_same_name(
    adapter_command, server, language_models, tmp_path
):
    command = ("train", "--server", server.url, "--max-questions", 3, "--out", tmp_path / "adapter")
    assert "0 right" in adapter_command(*command).err
    server.model = LanguageModel(language_models["gpt2"])
    assert "holds the answers of other weights named tiny" in adapter_command(*command).err


def test_a_model_of_another_width_is_refused(server):
    with pytest.raises(ServerError, match=r"another model.*width 32.*576"):
        load_adapter(server=server.url)


@pytest.mark.parametrize(
    ("path", "reply", "cause"),
    [
        ("/props", (503, {"error": {"message": "Loading model"}}), r"not ready \(Loading model\)"),
        ("/props", (200, {"role": "router", "model_path": "none"}), "router for several models"),
        ("/props", (401, {}), "LLAMA_API_KEY"),
        ("/props", (200, "a web page"), "not that of a recent llama-server"),
        ("/embedding", (501, {}), "--embeddings --pooling last"),
        ("/embedding", (200, [{"embedding": [[None]]}]), "not that of a recent llama-server"),
        ("/embedding", (500, {"error": "out of memory\nand more"}), "status 500: out of memory$"),
    ],
)
def test_a_servers_failure_is_named(server, head_bundle, path, reply, cause):
    server.replies[path] = reply
    with pytest.raises(ServerError, match=cause):
        load_adapter(head_bundle, server=server.url)


def test_a_server_that_is_down_or_slow_is_named(server, head_bundle):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        with pytest.raises(ServerError, match="no server is listening"):
            load_adapter(head_bundle, server=f"127.0.0.1:{closed.getsockname()[1]}")
    server.delay = 0.3
    with pytest.raises(ServerError, match=r"no reply within 0\.05 seconds"):
        load_adapter(head_bundle, server=server.url, timeout=0.05)


def test_a_refused_prompt_is_bad_input_and_not_a_broken_server(server, head_bundle):
    adapter = load_adapter(head_bundle, server=server.url)
    server.replies["/embedding"] = (400, {"error": {"message": "it exceeds the context size"}})
    with pytest.raises(InputError, match="exceeds the context size"):
        adapter.score("Why?")
    with pytest.raises(InputError, match="not valid Unicode"):
        adapter.score("\ud800")


def test_only_the_given_url_gets_a_request_and_the_key(serve, head_bundle, monkeypatch):
    server, other = serve(), serve()
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("LLAMA_API_KEY", "key")
    adapter = load_adapter(head_bundle, server=server.url)
    server.replies["/embedding"] = (307, {}, ("Location", f"{other.url}/embedding"))
    with pytest.raises(ServerError, match="redirects"):
        adapter.score("Why?")
    assert other.requests == []
    assert {key for _, key in server.requests} == {"Bearer key"}
