"""The commands `cache info` and `cache clear`."""

import typer

from turnsight.batch.cache import SCHEMA_VERSION, cache_info, clear_cache
from turnsight.output import printable

app = typer.Typer(help="The results that are kept between runs.", no_args_is_help=True)


@app.command()
def info() -> None:
    """Show where the cache is, and how much it holds."""
    path, results, size = cache_info()
    print(f"path     {printable(str(path))}")
    print(f"schema   {SCHEMA_VERSION}\nresults  {results}\nsize     {size / 1e6:.1f} MB")


@app.command()
def clear() -> None:
    """Delete the cache. Transcripts are not touched."""
    print(f"cleared {printable(str(clear_cache()))}")
