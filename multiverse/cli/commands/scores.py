"""`multiverse scores`: one universe's scores for every student."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from multiverse.cli.terminal import NoCache, SpecFile
from multiverse.errors import escape_control_characters, format_list
from multiverse.files.atomic import open_output
from multiverse.files.inputs import declare_output
lazy from multiverse import api
lazy from multiverse.api.score_columns import get_column_label
lazy from multiverse.results.tables.io import write_csv
lazy from multiverse.results.tables.labelled_files import write_dta, write_sav

_MAX_LISTED_REGRESSORS = 20
_REPLICATE_DESCRIPTIONS = {
    "schools": "half-samples of schools",
    "students": "half-samples of students, which ignore clustering",
}


def write_scores(
    spec: SpecFile,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="A .csv, .parquet, .sav or .dta file to write.", show_default=False
        ),
    ],
    universe: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A universe's id, or a prefix of it.", show_default="the reference"),
    ] = None,
    plausible_values: Annotated[int, typer.Option(metavar="N", help="Plausible values per student.")] = 10,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed of the draws.", show_default="the spec's")
    ] = None,
    conditioning: Annotated[
        Literal["full", "universe"],
        typer.Option(help="The school and all known background variables, or only the universe's model."),
    ] = "full",
    no_replicates: Annotated[
        bool, typer.Option("--no-replicates", help="Omit the replicate weights.")
    ] = False,
    no_cache: NoCache = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write every student's plausible values, EAP and WLE, on one universe's reporting scale."""
    suffix = out.suffix.lower()
    if suffix not in (".csv", ".parquet", ".sav", ".dta"):
        raise typer.BadParameter(
            "the file name must end in .csv, .parquet, .sav or .dta.", param_hint="--out"
        )
    if out.resolve().exists() and not force:
        raise typer.BadParameter(f"{out} exists. Add --force to replace it.", param_hint="--out")
    declare_output(out)
    table = api.scores(
        spec,
        universe,
        plausible_values=plausible_values,
        seed=seed,
        conditioning=conditioning,
        replicates=not no_replicates,
        cache=not no_cache,
    )
    with open_output(out, private=True) as file:
        match suffix:
            case ".csv":
                write_csv(file, table)
            case ".parquet":
                table.to_parquet(file, index=False)
            case _:
                write_labelled = write_sav if suffix == ".sav" else write_dta
                write_labelled(file, table, {name: get_column_label(name) for name in table.columns})
    typer.echo(f"Scores of {len(table):,} students in universe {table.attrs['universe']}: {out}")
    for line in _describe_scores(table.attrs["conditioning"], table.attrs["replicates"]):
        typer.echo(escape_control_characters(line))


def _describe_scores(
    regressors: Mapping[str, list[str]], replicates: Mapping[str, Mapping[str, Any]]
) -> Iterator[str]:
    """Yield lines on the conditioning and the replicate weights. Both mappings are keyed by cycle name."""
    yield from _merge_cycles(
        "Conditioned on",
        {
            name: format_list(["country", *names], _MAX_LISTED_REGRESSORS)
            for name, names in regressors.items()
        },
    )
    yield "The effect of any other variable is attenuated; see `data.background` and `--conditioning`."
    yield from _merge_cycles(
        "Replicate weights",
        {
            name: f"{design['count']} ({_REPLICATE_DESCRIPTIONS.get(design['method'], design['method'])}); "
            f"a variance is {design['multiplier']:.6g} times the sum of squared deviations"
            for name, design in replicates.items()
        },
    )


def _merge_cycles(heading: str, text_by_cycle: Mapping[str, str]) -> Iterator[str]:
    """Yield one line for each distinct text, which names its cycles unless all have the same."""
    texts = dict.fromkeys(text_by_cycle.values())
    for text in texts:
        cycles = [name for name, cycle_text in text_by_cycle.items() if cycle_text == text]
        suffix = f" ({format_list(cycles, len(cycles))})" if len(texts) > 1 else ""
        yield f"{heading}{suffix}: {text}."
