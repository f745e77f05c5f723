"""`multiverse cache`."""

from typing import Annotated

import typer
lazy from rich import filesize

lazy from multiverse.engine.cache import Cache, get_cache_directory


def manage_cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete the cached fits and parsed R files.")
    ] = False,
) -> None:
    """Show where fits and parsed R files are cached, and how much space they take."""
    entries = Cache(get_cache_directory()).list_entries()
    size = filesize.decimal(sum(entry.stat().st_size for entry in entries))
    if clear:
        for entry in entries:
            entry.unlink(missing_ok=True)
    typer.echo(f"{'Deleted ' if clear else ''}{len(entries):,} entries, {size}, in {get_cache_directory()}")
