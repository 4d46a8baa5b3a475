"""The command `hook`, which agents run, and `hook install` and `hook uninstall`, which people do."""

import io
import os
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from turnsight.cli.common import Exit, ModelOption, PrecisionOption, ThreadsOption, tell
from turnsight.errors import InputError
from turnsight.hook import install as installer
from turnsight.hook.install import Agent, Change
from turnsight.hook.run import calibration_of, notice_for
from turnsight.hook.stop import exit_after, read_stop
from turnsight.output import json_line, printable
from turnsight.scoring.model import load

app = typer.Typer(rich_markup_mode=None, subcommand_metavar="[install | uninstall]")

TIMEOUT = 10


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
    exit_after(timeout or TIMEOUT, tell)
    if os.isatty(0):
        raise InputError(
            "an agent runs this, with JSON on standard input; see `turnsight hook install --help`"
        )
    stop = read_stop(io.BufferedReader(io.FileIO(0, closefd=False)))
    if stop and (line := notice_for(load(folder, precision=precision, threads=threads), stop, tell)):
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
    agents = _chosen_agents(names, settings)
    if not agents:
        raise InputError("found no folder of Claude Code, Codex or Gemini CLI; name one with --agent")
    calibration_of(load(folder, precision=precision, threads=threads))  # the hook itself would fail unseen
    model = folder and (folder.absolute() if folder.exists() else folder).as_posix()
    given = {"--model": model, "--precision": precision, "--threads": threads, "--timeout": timeout}
    options = [word for flag, value in given.items() if value for word in (flag, str(value))]
    add = partial(installer.install, options=options, timeout=timeout or TIMEOUT, dry_run=dry_run)
    _change_each(agents, add, dry_run, installing=True)


@app.command()
def uninstall(
    names: AgentsOption = None, settings: SettingsOption = None, dry_run: DryRunOption = False
) -> None:
    """Take the hook out of the agents' settings."""
    agents = _chosen_agents(names, settings) or list(installer.agents().values())
    _change_each(agents, partial(installer.uninstall, dry_run=dry_run), dry_run, installing=False)


def _chosen_agents(names: list[AgentName] | None, settings: Path | None) -> list[Agent]:
    known = installer.agents()
    if settings and len(set(names or ())) != 1:
        raise typer.BadParameter("it needs exactly one --agent", param_hint="--settings")
    if not names:
        return [agent for agent in known.values() if os.path.isdir(agent.settings.parent)]  # noqa: PTH112
    return [replace(known[name], settings=settings or known[name].settings) for name in dict.fromkeys(names)]


def _change_each(
    agents: list[Agent], make_change: Callable[[Agent], Change], dry_run: bool, *, installing: bool
) -> None:
    """A file that cannot be changed does not stop the others."""
    changed, unchanged = (
        ("installed", "already installed") if installing else ("uninstalled", "not installed")
    )
    code = Exit.DONE
    for agent in agents:
        try:
            change = make_change(agent)
        except InputError as error:
            tell(str(error))
            code = Exit.BAD_INPUT
            continue
        outcome = f"{agent.settings}: {changed if change.diff else unchanged}"
        print(*map(printable, change.diff if dry_run and change.diff else [outcome]), sep="\n", flush=True)
        for command in change.own_commands:
            tell(f"{agent.settings}: a command of your own also runs the hook, and stays: {command}")
        if installing and change.diff and agent.next_step and not dry_run:
            tell(agent.next_step)
    raise typer.Exit(code)
