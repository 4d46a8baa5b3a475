"""The commands under `turnsight models`."""

import os
from collections.abc import Iterator
from typing import Annotated

import typer

from turnsight.bundle.folder import Bundle
from turnsight.bundle.store import DEFAULT_BUNDLE, HubName, Location, locate, places, shipped_bundles
from turnsight.catalog import pulling, verifying
from turnsight.catalog.describing import details, info_lines, list_lines, summary
from turnsight.cli.common import Exit, FormatOption, OutputFormat, tell
from turnsight.errors import BundleError
from turnsight.output import json_line, printable

app = typer.Typer(
    help="The bundles on this machine. Only `pull` uses the network.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

NameArgument = Annotated[str, typer.Argument(metavar="ORG/REPO[#FOLDER]", help="A Hugging Face repository.")]


class _Faults:
    """Reports each fault as it comes, so that one bad model does not hide the rest."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, fault: BundleError | str) -> None:
        tell(str(fault))
        self._count += 1

    def exit_if_any(self) -> None:
        if self._count:
            raise typer.Exit(Exit.BAD_INPUT)


@app.command("list")
def list_models(output: FormatOption = OutputFormat.TABLE) -> None:
    """Show the shipped and the pulled bundles. `--model` takes their names."""
    faults, rows = _Faults(), []
    for located in _models([], faults):
        try:
            rows.append(summary(located))
        except BundleError as error:
            faults.add(error)
    for line in list_lines(rows) if output is OutputFormat.TABLE else map(json_line, rows):
        print(line)
    faults.exit_if_any()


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
    pulled = pulling.pull(_parse(name), revision, tell)
    print(printable(f"{pulled.name}: at revision {pulled.revision}"))


@app.command()
def verify(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL...]", help="Names or folders. Default: all.")
    ] = None,
) -> None:
    """Compare each file with its hash, and run each graph once."""
    faults = _Faults()
    for located in _models(models or [], faults):
        try:
            verdict = verifying.verify(Bundle.open(located.folder), located.pulled)
        except BundleError as error:
            faults.add(error)
        else:
            for problem in verdict.problems:
                faults.add(problem)
            if not verdict.problems:
                files = len(verdict.checked) + len(verdict.unhashed)
                unhashed = f"; no hash for {', '.join(verdict.unhashed)}" if verdict.unhashed else ""
                matching = f"hashes match for {len(verdict.checked)} of {files} files"
                print(printable(f"{located.name}: runs; {matching}{unhashed}"))
                continue
        print(printable(f"{located.name}: failed{'; pull it again' if located.pulled else ''}"))
    faults.exit_if_any()


@app.command()
def remove(name: NameArgument) -> None:
    """Delete a pulled bundle."""
    pulling.remove(_parse(name), tell)
    print(f"{name}: removed")


def _parse(text: str) -> HubName:
    if name := HubName.parse(text):
        return name
    raise typer.BadParameter(f"{printable(text)} is not of the form org/repo or org/repo#folder")


def _models(names: list[str], faults: _Faults) -> Iterator[Location]:
    """Those that are named, or else all."""
    if not names:
        yield from shipped_bundles()
    for model in names or places():
        try:
            yield locate(model) if isinstance(model, str) else Location.in_store(model)
        except BundleError as error:
            faults.add(error)
