"""`multiverse official`: the statistics of the official plausible values, without any fit."""

from pathlib import Path
from typing import Annotated

import typer

from multiverse.cli.terminal import NoCache, SpecFile, create_console
lazy from multiverse import api
lazy from multiverse.report.terminal.official_view import render_official_table
lazy from multiverse.results.tables.official import (
    CSV_FILE_NAME,
    validate_official_directory,
    write_official_files,
)


def show_official_results(
    spec: SpecFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write official.csv and official.parquet to this directory."),
    ] = None,
    no_cache: NoCache = False,
    force: Annotated[bool, typer.Option("--force", help="Replace other files of these names.")] = False,
) -> None:
    """Compute the official results from the plausible values. Nothing is fitted, and no items are needed."""
    if out:
        validate_official_directory(out, should_replace=force)
    table = api.official(spec, cache=not no_cache)
    if out:
        write_official_files(out, table)
    create_console().print(render_official_table(table, is_abridged=out is not None))
    if out:
        typer.echo(f"\nResults: {out / CSV_FILE_NAME}")
