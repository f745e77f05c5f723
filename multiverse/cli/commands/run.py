"""`multiverse run` and `multiverse report`, the commands that write results."""

from pathlib import Path
from typing import Annotated

import typer

from multiverse.cli.execution import ExecutionOptions, add_execution_options, choose_output_directory
from multiverse.cli.terminal import EXIT_PARTIAL_FAILURE, Sample, Smoke, SpecFile, UniverseId, create_console
lazy from multiverse import api
lazy from multiverse.api import rebuild_report
lazy from multiverse.report.terminal.summary import render_summary
lazy from multiverse.results.output_directory import REPORT_FILE_NAME


@add_execution_options
def run_spec(
    spec: SpecFile,
    execution: ExecutionOptions,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write the tables only.")] = False,
    sample: Sample = None,
    smoke: Smoke = False,
    universe: UniverseId = None,
) -> None:
    """Scale every universe of a spec, and write the results and the report."""
    output_directory = execution.out or choose_output_directory(spec, sample, smoke, universe)
    with execution.open_api_arguments(output_directory) as arguments:
        results = api.run(
            spec, report=not no_report, sample=sample, smoke=smoke, universe=universe, **arguments
        )
    create_console().print(render_summary(results))
    typer.echo(f"\nResults: {output_directory}")
    if not no_report:
        typer.echo(f"Report:  {output_directory / REPORT_FILE_NAME}")
    failed_count = len(results.failed)
    if failed_count:
        universe_count = len(results.universes)
        universes_path = output_directory / "universes.csv"
        typer.echo(f"{failed_count:,} of {universe_count:,} universes failed: see {universes_path}", err=True)
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def regenerate_report(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A directory of results.", show_default=False)
    ],
) -> None:
    """Build the report again from stored results."""
    typer.echo(f"Report: {rebuild_report(directory)}")
