"""Writes `recorded/` and, with `--files`, `saved/`. It runs only with the release: see README.md."""

import inspect
import json
import os
import runpy
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

import numpy as np
import typer

import turnsight
from released import outputs
from released.comparing import fields
from released.running import (
    AGENT_SETTINGS,
    EXAMPLE,
    PROGRAMS,
    RECORDED,
    SAVED,
    at_home,
    fill_home,
    run,
    run_process,
    write_launchers,
)
from released.signatures import parameters
from turnsight import trace

RELEASE = Path(turnsight.__file__).parents[2]
USED_BY_EXAMPLES = [
    "turnsight.cli:main",
    "turnsight.cli.common:tell",
    "turnsight.scoring.rendering:features",
    "turnsight.scoring.rendering:render",
    "turnsight.scoring.tokenizer:Tokenizer.from_file",
    "turnsight.trace.canonical:event_to_json",
]
HOOK_INSTALLS = {
    "claude_code": ".local/bin/turnsight hook install",
    "codex": ".local/bin/python -m turnsight hook install --model calibrated --precision fp32 --threads 1",
    "gemini": ".local/bin/turnsight hook install --model calibrated --timeout 60",
}


def must(command):
    done = run(*command.split())
    assert done.code == 0, done.err
    return done


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_inputs():
    from made_up import write_lines, write_trace

    shutil.copytree(PROGRAMS / "examples", "examples")
    runpy.run_path("examples/made_up_history.py")["write_history"](Path("history"), 40)
    labels = []
    for row in must("score history --text --format jsonl").rows:
        if reply := row["text"]["reply"]:
            wrong = any(word in reply for word in ("still", "ugly", "meant"))
            place = {"file": Path(row["source"]).name, "reply_line": row["reply"]["line"]}
            labels.append(place | {"correction": wrong, "kinds": ["not_done"] * wrong})
    write_lines(Path("labels.jsonl"), labels)
    events = [
        trace.UserTurn("Fix it.", key="first", time="2026-03-01T10:00:00+00:00"),
        trace.Thinking("The test first."),
        trace.tool_call("Bash", {"command": "pytest"}, id="a"),
        trace.tool_result(
            "Traceback (most recent call last):\nValueError: no\n1 failed", "error", call_id="a"
        ),
        trace.diff("a.py", ["-old\n+new"]),
        trace.tool_call("Read", {"file_path": ".env"}),
        trace.tool_result("Not allowed.", "denied"),
        trace.Harness("steer", {"text": "Leave that file."}),
        trace.Assistant("Done."),
    ]
    session = trace.Session("codex", "s", "/home/ada/app", "example-1", events[0].time)
    write_lines(Path("every-event.jsonl"), trace.trace_to_json(trace.Trace(events, session)))
    write_trace(Path("no-turn.jsonl"), events[:1])
    write_lines(Path("chat.json"), [[{"role": "user", "content": "Why?"}]])
    write_lines(Path("prompts.jsonl"), [{"id": "a", "prompt": "Why?", "token_logprobs": [-0.1]}])
    np.save("states.npy", np.random.default_rng(0).normal(size=(2, 32)).astype(np.float32))


def write_bundles():
    from turnsight_export.training.recipe import Recipe
    from turnsight_export.training.run import train_checkpoint

    for folder, bundle, context in (("checkpoint-1", "format-1", False), ("checkpoint", "format-2", True)):
        recipe = Recipe(vocabulary=300, members=1, batch_size=16, cross_validate=False, context=context)
        train_checkpoint(Path("history"), Path("labels.jsonl"), Path(folder), recipe, name=bundle, threads=1)
        must(f"export {folder} --out {bundle} --int8")
    must("calibrate history --labels labels.jsonl --model format-2 --out calibrated --no-cache")
    rows = must("score history --model calibrated --format jsonl --no-cache").rows
    top = max(rows, key=lambda row: row["p_correction"])
    lines = Path(top["source"]).read_text().splitlines(keepends=True)
    Path("worth-a-look.jsonl").write_text("".join(lines[: top["line"]]))


def write_adapter():
    import torch
    import transformers
    from safetensors.torch import save_file

    from adapter.conftest import TEMPLATE, save_model

    sizes = {"hidden_size": 32, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    save_model("maker/tiny", transformers.LlamaConfig(**sizes, initializer_range=0.3), TEMPLATE)
    nn = torch.nn
    head = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 8), nn.GELU(), nn.Dropout(0.1), nn.Linear(8, 1))
    Path("head").mkdir()
    save_file(head.state_dict(), "head/adapter.safetensors")
    config = json.loads((RELEASE / "export/checkpoints/smollm2-135m-adapter/config.json").read_bytes())
    del config["base_sha256"]
    write_json(Path("head/config.json"), config | {"base_model": "maker/tiny", "hidden_size": 32})
    must("export --adapter head --base maker/tiny --out adapter")


def write_pulled():
    from stand_in_hub import Hub

    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        hub.publish({f"onnx/{path.name}": path.read_bytes() for path in Path("format-1").iterdir()})
        os.environ["HF_ENDPOINT"] = hub.endpoint
        done = run_process("models", "pull", "org/repo")
        hub.shutdown()
    assert done.code == 0, done.err


def write_hooks(home):
    write_launchers(home)
    (SAVED / "hooks").mkdir(exist_ok=True)
    for agent, command in HOOK_INSTALLS.items():
        settings = home / AGENT_SETTINGS[agent]
        settings.parent.mkdir()
        settings.write_text('{\n  "theme": "dark"\n}\n')
        script = home / ".local/bin/turnsight"
        script.write_text(f"#!{sys.executable}\nfrom turnsight.__main__ import launch\nlaunch()\n")
        subprocess.run([*command.split(), "--agent", agent], check=True)
        text = settings.read_text().replace(sys.executable, f"{home}/.local/bin/python")
        (SAVED / "hooks" / f"{agent}.json").write_text(text.replace(str(home), "/home/ada"))


def write_saved_files(home):
    write_inputs()
    write_bundles()
    write_adapter()
    write_pulled()
    write_hooks(home)
    must(f"score {EXAMPLE} every-event.jsonl")
    Path("new-cache").rename("cache")

    def without_owner(entry):
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
        return entry

    folders = ["checkpoint", "format-2", "calibrated", "format-1", "pulled", "adapter", "cache"]
    with tarfile.open(SAVED / "files.tar.xz", "w:xz", preset=9) as archive:  # it stores equal weights once
        for name in [*folders, *sorted(path.name for path in home.glob("*.*") if path.is_file())]:
            archive.add(name, filter=without_owner)


def signatures():
    names = [f"{module.__name__}:{name}" for module in (turnsight, trace) for name in module.__all__]
    names = [name for name in names if name not in ("turnsight.trace:Event", "turnsight.trace:Trace")]
    callables = []
    for name in [*names, *USED_BY_EXAMPLES]:
        value = resolve_name(name)
        if inspect.isclass(value) and issubclass(value, Exception):
            continue
        callables.append(name)
        if inspect.isclass(value):
            methods = inspect.getmembers(value, callable)
            callables += [f"{name}.{method}" for method, _ in methods if not method.startswith("_")]
    return {name: parameters(name) for name in callables}


def flags(command, words=()):
    """For each command, its flags. Each has its choices, or [] for any value, or null if it takes none."""
    options = [option for option in command.params if option.param_type_name == "option"]
    found = {
        " ".join(words): {
            flag: None if option.is_flag else list(getattr(option.type, "choices", []))
            for option in options
            for flag in [*option.opts, *option.secondary_opts]
        }
    }
    for name, child in getattr(command, "commands", {}).items():
        found |= flags(child, (*words, name))
    return found


def write_records():
    from turnsight.cli import _build_app

    def paths(value):
        found = fields(value)  # a path is left out where a longer entry implies it
        longer = {path for path in found for other in found if other.startswith(endings(path))}
        return sorted(found - longer)

    def endings(path):
        return tuple(path + ending for ending in (".", "[]", ":", " ="))

    def by_line(name, table):
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
        (RECORDED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")

    by_line("signatures", signatures())
    by_line("flags", flags(typer.main.get_command(_build_app([]))))
    ran = {name: outputs.command_output(name) for name in outputs.COMMANDS}
    by_line("outputs", {name: {"code": code, "fields": paths(out)} for name, (code, out) in ran.items()})
    by_line("problems", {name: paths(rows) for name, rows in outputs.problem_files().items()})
    by_line("server", {name: paths(message) for name, message in outputs.server_messages().items()})
    scores = {
        bundle: must(f"score {EXAMPLE} --model {bundle} --format jsonl").rows
        for bundle in ("format-1", "format-2", "calibrated", "org/repo")
    }
    adapter = {name: ran[name][1] for name in ran if name.startswith("adapter")}
    by_line("scores", scores)
    by_line("adapter_scores", adapter)


if __name__ == "__main__":
    commit = subprocess.check_output(["git", "-C", RELEASE, "rev-parse", "HEAD"], text=True)
    if not commit.startswith("3d4f023"):
        sys.exit(f"{RELEASE} is not the release: see README.md")
    # The runs change folder, and the processes that they start must find the release too.
    paths = os.environ["PYTHONPATH"].split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(path).resolve()) for path in paths)
    if "--files" in sys.argv:
        with TemporaryDirectory() as folder, at_home(Path(folder)) as home:
            write_saved_files(home)
    with TemporaryDirectory() as folder, at_home(Path(folder)) as home:
        fill_home(home)
        write_records()
