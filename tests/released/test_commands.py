"""The release's commands, flags, output fields and RPC methods are all still there."""

import pytest

from released import outputs
from released.comparing import fields
from released.running import recorded, run, run_process

FLAGS, OUTPUTS, SERVER = recorded("flags"), recorded("outputs"), recorded("server")


def missing(released, value):
    return sorted(set(released) - fields(value))


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_takes_all_its_flags(command):
    """An unknown flag is refused before `--help` acts, and so is a value for a flag that takes none."""
    flags = {flag: choices for flag, choices in FLAGS[command].items() if flag != "--version"}
    start = run_process if command == "hook" else run
    given = [flag if choices is None else f"{flag}=1" for flag, choices in flags.items()]
    done = start(*command.split(), *given, "--help")
    assert (done.code, done.err) == (0, "")
    assert f"Usage: turnsight {command}" in done.out
    assert [choice for choices in flags.values() for choice in choices or [] if choice not in done.out] == []


@pytest.mark.parametrize("name", outputs.COMMANDS)
def test_an_output_keeps_its_exit_code_and_fields(name):
    code, output = outputs.command_output(name)
    assert code == OUTPUTS[name]["code"]
    assert missing(OUTPUTS[name]["fields"], output) == []


def test_the_generated_problems_keep_their_fields():
    found = outputs.problem_files()
    for name, released in recorded("problems").items():
        assert missing(released, found[name]) == []


def test_every_rpc_method_keeps_its_parameters_results_and_errors():
    messages = outputs.server_messages()
    lost = {name: missing(released, messages.get(name)) for name, released in SERVER.items()}
    assert {name: paths for name, paths in lost.items() if paths} == {}
    methods = {"hello", "score_file", "open", "push", "score", "close", "adapter_score", "cancel"}
    assert methods <= set(messages["hello"]["result"]["methods"])
    for name in ("push", "score too early", "close", "cancel"):
        assert messages[name]["result"] is None
