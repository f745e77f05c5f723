"""`multiverse plan`: what a run would do."""

from typing import Annotated

import typer

from multiverse.cli.terminal import NoCache, Sample, Smoke, SpecFile, UniverseId, create_console
from multiverse.errors import escape_control_characters
lazy from multiverse import api
lazy from multiverse.report.terminal.plan_view import format_universe_lines, render_plan


def show_plan(
    spec: SpecFile,
    sample: Sample = None,
    smoke: Smoke = False,
    universe: UniverseId = None,
    list_universes: Annotated[
        bool, typer.Option("--list", help="Also list each universe, with its id and weight.")
    ] = False,
    no_cache: NoCache = False,
) -> None:
    """Check a spec and its data, and show what a run would do, without fitting."""
    plan = api.plan(spec, sample=sample, smoke=smoke, universe=universe, cache=not no_cache)
    create_console().print(render_plan(plan))
    if list_universes:
        lines = format_universe_lines(plan.grid, plan.spec.weighting)
        typer.echo(escape_control_characters("\n".join(["", *lines])))
