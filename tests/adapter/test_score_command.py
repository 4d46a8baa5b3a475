import json

import numpy as np
import pytest

from turnsight import load_adapter

CHAT = [{"role": "user", "content": "Où\u2028?"}]


def test_hidden_states_get_a_row_each(adapter_command, head_bundle, tmp_path):
    states = np.random.default_rng(0).normal(size=(2, 32)).astype(np.float16)
    np.save(path := tmp_path / "states.npy", states)
    result = adapter_command("score", "--hidden", path, "--model", head_bundle, "--format", "jsonl")
    scores = load_adapter(head_bundle).score_hidden_batch(states)
    assert result.rows == [
        {"source": str(path), "row": row} | one.to_json() for row, one in enumerate(scores)
    ]


def test_a_prompt_and_its_message_list_agree(adapter_command, full_bundle, tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps(CHAT, indent=2))
    p_wrong = load_adapter(full_bundle).score(CHAT).p_wrong
    for arguments in ([CHAT[0]["content"]], ["--messages", path]):
        result = adapter_command("score", *arguments, "--model", full_bundle, "--escalate-at", 0)
        assert result.out.splitlines()[1].split()[:2] == [f"{p_wrong:.3f}", "escalate"]
        assert "no calibration" in result.err
        assert "cannot tell whether a prompt is off-topic" in result.err


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_one_bad_line_does_not_stop_the_rest(adapter_command, full_bundle, tmp_path, encoding, newline):
    text = CHAT[0]["content"]
    good = [json.dumps(row, ensure_ascii=False) for row in (text, CHAT, {"id": 7, "prompt": text})]
    (path := tmp_path / "prompts.jsonl").write_text(
        "\n".join(["{", "", *good, "{}"]), encoding, newline=newline
    )
    result = adapter_command("score", "--file", path, "--model", full_bundle, "--format", "jsonl")
    assert [(row["line"], row["id"]) for row in result.rows] == [(3, None), (4, None), (5, 7)]
    assert {row["p_wrong"] for row in result.rows} == {load_adapter(full_bundle).score(text).p_wrong}
    assert (result.code, result.err.count("\n")) == (3, 2)
    assert f"{path}:1: not JSON" in result.err
    assert f"{path}:6: has no `prompt`" in result.err


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("--hidden", b"1,2,3", "not an array saved by numpy.save"),
        ("--file", b"\n", "holds no prompts"),
        ("--file", b'"a"\n"caf\xe9"', ":2: not UTF-8"),
        ("--file", b'{"id": NaN, "prompt": "Why?"}', ":1: its `id` is NaN"),
        ("--messages", None, "No such file"),
    ],
)
def test_an_unusable_file_gets_one_line(adapter_command, full_bundle, tmp_path, option, content, cause):
    path = tmp_path / "input"
    if content:
        path.write_bytes(content)
    result = adapter_command("score", option, path, "--model", full_bundle)
    assert (result.code, result.out, result.err.count("\n")) == (3, "", 1)
    assert str(path) in result.err
    assert cause in result.err


@pytest.mark.parametrize(
    "arguments",
    [[], ["Why?", "--hidden", "x.npy"], ["Why?", "--escalate-at", "70"], ["Why?", "--logprobs", "low"]],
)
def test_wrong_usage_exits_2(adapter_command, arguments):
    assert adapter_command("score", *arguments).code == 2
