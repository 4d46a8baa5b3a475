"""The command `serve`."""

from pathlib import Path
from typing import Annotated

import typer

from turnsight.cli.common import ModelOption, PrecisionOption, ThreadsOption, tell
from turnsight.server.connection import Connection, claim_stdio
from turnsight.server.methods import Service, load_bundles
from turnsight.server.protocol import MAX_CONVERSATIONS


def serve(
    folder: ModelOption = None,
    adapter: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", readable=False, help="For adapter_score. Default: --model's, or the shipped one."
        ),
    ] = None,
    precision: PrecisionOption = None,
    threads: ThreadsOption = None,
    max_conversations: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many conversations may be open at once.")
    ] = MAX_CONVERSATIONS,
    # The server never uses the cache. It accepts this flag so that callers can pass the options of `score`.
    no_cache: Annotated[bool, typer.Option("--no-cache", hidden=True)] = False,
) -> None:
    """Answer JSON-RPC 2.0 on standard input and output, one message a line, until the input closes."""
    client = Connection(*claim_stdio(), log=tell)
    bundles = load_bundles(folder, adapter, precision=precision, threads=threads)
    client.serve(Service(client, *bundles, max_conversations).methods)
