"""The commands under `turnsight models`."""

import os
from typing import Annotated

import typer

from turnsight.bundle.store import DEFAULT_BUNDLE, HubName, locate
from turnsight.catalog import pulling, verifying
from turnsight.catalog.describing import details, info_lines, list_bundles, list_lines
from turnsight.cli.common import Exit, FormatOption, OutputFormat, needs_extra, tell
from turnsight.output import json_line, printable

app = typer.Typer(
    help="The bundles on this machine. Only `pull` uses the network.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

NameArgument = Annotated[str, typer.Argument(metavar="ORG/REPO[#FOLDER]", help="A Hugging Face repository.")]


@app.command("list")
def list_models(output: FormatOption = OutputFormat.TABLE) -> None:
    """Show the shipped and the pulled bundles. `--model` takes their names."""
    rows, errors = list_bundles()
    for error in errors:
        tell(str(error))
    for line in list_lines(rows) if output is OutputFormat.TABLE else map(json_line, rows):
        print(line)
    raise typer.Exit(Exit.BAD_INPUT if errors else Exit.DONE)


@app.command()
def info(
    model: Annotated[str, typer.Argument(metavar="[MODEL]", help="A name or a folder.")] = DEFAULT_BUNDLE,
    output: FormatOption = OutputFormat.TABLE,
) -> None:
    """Show a bundle's origin, fingerprint, measured figures and files."""
    facts = details(locate(model))
    print(*info_lines(facts) if output is OutputFormat.TABLE else [json_line(facts)], sep="\n")


@app.command()
def pull(
    name: NameArgument,
    revision: Annotated[
        str | None, typer.Option(help="A branch, tag or commit. Default: the latest.")
    ] = None,
) -> None:
    """Fetch a published bundle and check it. `--model ORG/REPO` then works offline."""
    if os.path.lexists(name):
        raise typer.BadParameter(f"{printable(name)} is a path here, which --model takes as it is")
    with needs_extra():
        pulled = pulling.pull(_parse(name), revision, tell)
    print(printable(f"{pulled.name}: at revision {pulled.revision}"))


@app.command()
def verify(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL...]", help="Names or folders. Default: all.")
    ] = None,
) -> None:
    """Compare each file with its hash, and run each graph once."""
    code = Exit.DONE
    for result in map(verifying.verify, verifying.find_bundles(models or ())):
        for problem in result.problems:
            tell(problem)
            code = Exit.BAD_INPUT
        if result.summary:
            print(printable(result.summary))
    raise typer.Exit(code)


@app.command()
def remove(name: NameArgument) -> None:
    """Delete a pulled bundle."""
    pulling.remove(_parse(name), tell)
    print(f"{name}: removed")


def _parse(text: str) -> HubName:
    if name := HubName.parse(text):
        return name
    raise typer.BadParameter(f"{printable(text)} is not of the form org/repo or org/repo#folder")
