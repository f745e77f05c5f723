"""`multiverse diagnose`: the analyses of a spec's `diagnostics:` list."""

import typer

from multiverse.cli.execution import ExecutionOptions, add_execution_options, choose_output_directory
from multiverse.cli.terminal import EXIT_PARTIAL_FAILURE, SpecFile
from multiverse.errors import escape_control_characters
lazy from multiverse import api


@add_execution_options
def run_diagnostics(
    spec: SpecFile,
    execution: ExecutionOptions,
) -> None:
    """Run the analyses under `diagnostics:`, and write their tables and their sections of the report."""
    output_directory = execution.out or choose_output_directory(spec)
    with execution.open_api_arguments(output_directory) as arguments:
        diagnostics = api.diagnose(spec, report=False, **arguments)
        report_path = api.rebuild_report(output_directory, diagnostics)
    for entry in diagnostics.analyses.values():
        if not entry["failure"]:
            heading = f"{entry['label']}: {', '.join(entry['tables'])}"
            typer.echo(escape_control_characters("\n  ".join([heading, *entry["notices"]])))
    typer.echo(f"\nTables: {output_directory / diagnostics.directory.name}\nReport: {report_path}")
    for name, reason in diagnostics.failed.items():
        typer.echo(f"The analysis {name} failed. {reason}", err=True)
    if diagnostics.failed:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
