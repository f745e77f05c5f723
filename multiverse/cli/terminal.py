"""What the commands share: exit codes, argument types and the console."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

EXIT_PARTIAL_FAILURE = 1
EXIT_INVALID_INPUT = 2

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="The spec, a YAML file.", show_default=False)]
Sample = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Take a seeded, balanced sample of N universes.")
]
Smoke = Annotated[bool, typer.Option("--smoke", help="Take a few universes that use every option.")]
NoCache = Annotated[
    bool, typer.Option("--no-cache", help="Neither read nor store cached fits and parsed R files.")
]
UniverseId = Annotated[
    str | None, typer.Option(metavar="ID", help="Take one universe, by its id or a prefix of it.")
]


def create_console(*, stderr: bool = False) -> Console:
    """Create a console without markup, since titles, countries and labels are user input."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
