"""`multiverse figure`: one figure from stored results."""

from pathlib import Path
from typing import Annotated

import typer

from multiverse.files.atomic import open_output
lazy from multiverse import load
lazy from multiverse.report.figures.catalog import make_figure
lazy from multiverse.report.figures.signature import has_valid_signature, render_signed_figure

_FIGURE_SUFFIXES = (".svg", ".pdf", ".png")
FIGURE_NAMES_HELP = "league, ranks, pairs, trends, sensitivity, errors or curve."


def save_figure(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A directory of results.", show_default=False)
    ],
    name: Annotated[str, typer.Argument(metavar="NAME", help=FIGURE_NAMES_HELP, show_default=False)],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="An .svg, .pdf or .png file.", show_default=False)
    ],
    statistic: Annotated[str | None, typer.Option(help="Such as sd or p10.", show_default="mean")] = None,
    subgroup: Annotated[str | None, typer.Option(help="A subgroup or a gap.", show_default="all")] = None,
    cycle: Annotated[str | None, typer.Option(help="The cycle to show.", show_default="the latest")] = None,
    from_cycle: Annotated[str | None, typer.Option(help="Show a trend that starts here.")] = None,
    to_cycle: Annotated[str | None, typer.Option(help="Show a trend that ends here.")] = None,
    country: Annotated[str | None, typer.Option(help="The country of a curve.")] = None,
    weighting: Annotated[str | None, typer.Option(help="Such as bic.", show_default="the run's")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a file that this command did not write.")
    ] = False,
) -> None:
    """Draw one figure from stored results, for a paper."""
    if out.suffix.lower() not in _FIGURE_SUFFIXES:
        raise typer.BadParameter(
            f"the file name must end in one of {', '.join(_FIGURE_SUFFIXES)}.", param_hint="--out"
        )
    target_path = out.resolve()
    if target_path.is_file() and not force and not has_valid_signature(target_path.read_bytes()):
        raise typer.BadParameter(
            f"{out} exists, and is not an unedited figure of multiverse. Add --force to replace it.",
            param_hint="--out",
        )
    results = load(directory) if weighting is None else load(directory).reweight(weighting)
    figure = make_figure(
        results,
        name,
        statistic=statistic,
        subgroup=subgroup,
        cycle=cycle,
        from_cycle=from_cycle,
        to_cycle=to_cycle,
        country=country,
    )
    with open_output(out) as file:
        file.write(render_signed_figure(figure, out.suffix.lower().removeprefix(".")))
    typer.echo(f"Figure: {out}")
