"""`multiverse choices`: the catalog, for the terminal, the manual or an editor."""

import json
from typing import Annotated

import typer

from multiverse.cli.terminal import create_console
lazy from multiverse.cli.choices_view import (
    format_bundles_markdown,
    format_choices_markdown,
    render_bundles,
    render_choices,
)
lazy from multiverse.diagnostics.catalog import DIAGNOSTICS
lazy from multiverse.scaling.catalog import CHOICES
lazy from multiverse.spec.schema import json_schema as editor_schema


def list_choices(
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
    json_schema: Annotated[
        bool, typer.Option("--json-schema", help="Print the spec's JSON Schema, for editors.")
    ] = False,
) -> None:
    """List every choice, option and parameter."""
    if markdown and json_schema:
        raise typer.BadParameter(
            "--json-schema and --markdown are mutually exclusive; pass only one.", param_hint="--json-schema"
        )
    if json_schema:
        typer.echo(json.dumps(editor_schema.build_json_schema(CHOICES, DIAGNOSTICS.option_types), indent=2))
    elif markdown:
        typer.echo(
            f"{format_choices_markdown(CHOICES, DIAGNOSTICS)}\n\n### Bundles\n\n{format_bundles_markdown()}"
        )
    else:
        create_console().print(render_choices(CHOICES, DIAGNOSTICS), render_bundles())
