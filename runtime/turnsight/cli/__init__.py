"""The `turnsight` command. It only parses arguments, calls the library, and prints."""

import gc
import io
import os
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import typer

import turnsight
from turnsight.cli.common import Exit, tell
from turnsight.errors import first_line

__all__ = ["Exit", "main", "tell"]

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # we make few cycles, and Python's 700 slows the imports

# Each command's module, and its function or group there.
_COMMANDS = {
    "score": ("score", "score"),
    "convert": ("score", "convert"),
    "scan": ("scan", "scan"),
    "rules": ("rules", "rules"),
    "show": ("show", "show"),
    "check": ("check", "check"),
    "serve": ("serve", "serve"),
    "hook": ("hook", "app"),
    "models": ("models", "app"),
    "label": ("label", "label"),
    "eval": ("evaluation", "evaluate"),
    "calibrate": ("evaluation", "calibrate"),
    "train": ("bundles", "train"),
    "export": ("bundles", "export"),
    "quantize": ("bundles", "quantize"),
    "cache": ("score", "cache"),
    "adapter": ("adapter", "app"),
}


def _build_app(arguments: list[str]) -> typer.Typer:
    """If a command is named, only that one is imported. The others would slow the start."""
    app = typer.Typer(
        help="Tells when an AI's work needs a second look.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they print local variables, which hold transcript text
        rich_markup_mode=None,
    )
    for name in arguments[:1] if arguments and arguments[0] in _COMMANDS else _COMMANDS:
        module, attribute = _COMMANDS[name]
        command = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    gc.freeze()  # the imported objects live until exit, so the collector need not visit them again
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"turnsight {turnsight.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Runs the command in `sys.argv`, and ends with `SystemExit`."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Python sets a closed stream to None. The command still runs, for the sake of its exit code.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stderr = sys.stderr or Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    if _is_agents_hook(arguments):
        from turnsight.hook.stop import run_and_exit

        run_and_exit(lambda: _build_app(["hook"])(prog_name="turnsight"), tell)
    try:
        try:
            _build_app(arguments)(prog_name="turnsight")
        finally:
            sys.stdout.flush()
    except turnsight.TurnsightError as error:
        tell(str(error))
        sys.exit(Exit.BAD_INPUT)
    except (BrokenPipeError, SystemExit) as stop:
        # `| head` has seen enough. typer would make that exit code 1, which means a breach.
        if not isinstance(stop, BrokenPipeError) and not isinstance(stop.__context__, BrokenPipeError):
            raise
        _discard_output()
    except OSError as error:  # such as a full disk under standard output
        tell(f"{error.filename or 'cannot write'}: {first_line(error)}")
        _discard_output()
        sys.exit(Exit.BAD_INPUT)


def _is_agents_hook(arguments: list[str]) -> bool:
    """Decided before parsing, since wrong usage must exit 0 here too. Installing fails like any command."""
    command = next((word for word in arguments if word in _COMMANDS), None)
    words = {word for before, word in pairwise(arguments) if before != "--model"}
    return command == "hook" and words.isdisjoint(("install", "uninstall"))


def _discard_output() -> None:
    """Python would otherwise try the unwritten rest again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
