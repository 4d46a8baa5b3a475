"""The command `hook`, which agents run, and `hook install` and `hook uninstall`, which people do."""

import io
import json
import os
import sys
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from turnsight.cli.common import Exit, ModelOption, PrecisionOption, ThreadsOption, tell
from turnsight.errors import InputError
from turnsight.hook.agents import Agent, agents
from turnsight.hook.command import hook_command
from turnsight.hook.entries import other_uses, with_entry, without_entry
from turnsight.hook.guard import leave_after
from turnsight.hook.notice import notice, top_band
from turnsight.hook.settings import Change
from turnsight.hook.stop import read_stop
from turnsight.masking import mask
from turnsight.output import json_line, printable
from turnsight.scoring.model import load

app = typer.Typer(rich_markup_mode=None, subcommand_metavar="[install | uninstall]")

TIMEOUT = 10
_GRACE = 5  # the agent waits this much longer, so that the hook ends quietly and is not reported as failed


class AgentName(StrEnum):
    CLAUDE_CODE = "claude_code"
    CODEX = "codex"
    GEMINI = "gemini"


TimeoutOption = Annotated[
    int | None,
    typer.Option(min=1, max=600, metavar="SECONDS", help=f"When the hook gives up. Default: {TIMEOUT}."),
]
AgentsOption = Annotated[
    list[AgentName] | None, typer.Option("--agent", help="Repeatable. Default: each that has a folder here.")
]
SettingsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", readable=False, help="Another file of one agent, such as a project's."),
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the change, and write nothing.")]


@app.callback(invoke_without_command=True)
def hook(
    context: typer.Context,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    timeout: TimeoutOption = None,
) -> None:
    """An agent's stop hook: one line for you when a turn is worth a second look.

    It reads the agent's JSON on standard input, and always exits 0.
    """
    if context.invoked_subcommand:
        if folder or precision or threads or timeout:
            raise typer.BadParameter(f"options go after `{context.invoked_subcommand}`")
        return
    leave_after(timeout or TIMEOUT, tell)
    if os.isatty(0):
        raise InputError(
            "an agent runs this, with JSON on standard input; see `turnsight hook install --help`"
        )
    stop = read_stop(io.BufferedReader(io.FileIO(0, closefd=False)))
    if stop and (line := notice(load(folder, precision=precision, threads=threads), stop)):
        print(json_line({"systemMessage": line}), flush=True)


@app.command()
def install(
    names: AgentsOption = None,
    settings: SettingsOption = None,
    dry_run: DryRunOption = False,
    folder: ModelOption = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    timeout: TimeoutOption = None,
) -> None:
    """Add the hook to the agents' settings, or update it there."""
    files = _settings_files(names, settings)
    if not files:
        raise InputError("found no folder of Claude Code, Codex or Gemini CLI; name one with --agent")
    top_band(load(folder, precision=precision, threads=threads))  # later, a fault would only be silence
    model = folder and (folder.absolute() if folder.exists() else folder).as_posix()
    given = {"--model": model, "--precision": precision, "--threads": threads, "--timeout": timeout}
    options = [word for flag, value in given.items() if value for word in (flag, str(value))]

    def add(agent: Agent, path: Path) -> None:
        command = hook_command(options, powershell=agent.powershell and sys.platform == "win32")
        entry = agent.entry(command, (timeout or TIMEOUT) + _GRACE)
        try:
            change = Change.plan(path, partial(with_entry, event=agent.event, entry=entry))
            _carry_out(change, agent, dry_run, done="installed", idle="already installed")
        except InputError as error:
            group = json.dumps({"hooks": [entry]}, ensure_ascii=False)
            raise InputError(f"{error}. To install by hand, add to `hooks.{agent.event}`: {group}") from error
        if change and agent.next_step and not dry_run:
            tell(agent.next_step)

    _for_each(files, add)


@app.command()
def uninstall(
    names: AgentsOption = None, settings: SettingsOption = None, dry_run: DryRunOption = False
) -> None:
    """Take the hook out of the agents' settings."""

    def remove(agent: Agent, path: Path) -> None:
        change = Change.plan(path, partial(without_entry, event=agent.event))
        _carry_out(change, agent, dry_run, done="uninstalled", idle="not installed")

    _for_each(_settings_files(names, settings) or _settings_files(list(AgentName), None), remove)


def _settings_files(names: list[AgentName] | None, settings: Path | None) -> dict[Agent, Path]:
    known = agents()
    if settings and len(set(names or ())) != 1:
        raise typer.BadParameter("it needs exactly one --agent", param_hint="--settings")
    if names:
        return {known[name]: settings or known[name].settings for name in names}
    return {agent: agent.settings for agent in known.values() if agent.is_present}


def _for_each(files: dict[Agent, Path], act: Callable[[Agent, Path], None]) -> None:
    failed = False
    for agent, path in files.items():
        try:
            act(agent, path)
        except InputError as error:
            tell(str(error))
            failed = True
    if failed:
        raise typer.Exit(Exit.BAD_INPUT)


def _carry_out(change: Change, agent: Agent, dry_run: bool, *, done: str, idle: str) -> None:
    if change and dry_run:
        for line in change.diff():  # a neighbouring line may hold a key
            print(printable(mask(line).expandtabs(4)))
    else:
        if change:
            change.make()
        print(printable(f"{change.path}: {done if change else idle}"))
    for command in other_uses(change.after, agent.event):
        tell(f"{change.path}: a command of your own also runs the hook, and stays: {mask(command)}")
