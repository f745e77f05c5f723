"""`multiverse init` and `multiverse simulate`: the commands that write a spec to start from."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from multiverse.cli.new_files import write_new_files
from multiverse.cli.shell_quoting import format_command
from multiverse.cli.terminal import NoCache
from multiverse.errors import DataError, SpecError, escape_control_characters, format_list, suggest_name
lazy from multiverse.data import simulation
lazy from multiverse.data.drafting import DraftOptions, draft_spec
lazy from multiverse.data.drafting.inferred_spec import InferredSpec
lazy from multiverse.data.drafting.yaml_writer import format_spec
lazy from multiverse.data.examples import list_example_specs
lazy from multiverse.data.formats.table_cache import use_table_cache
lazy from multiverse.data.loading import load_study
lazy from multiverse.engine.cache import get_cache_directory
lazy from multiverse.scaling.catalog import CHOICES
lazy from multiverse.spec.loading import load_spec
lazy from multiverse.spec.requests import ErrorRequest, EstimationRequest
lazy from multiverse.spec.schema.data import FileFormatSpec
lazy from multiverse.spec.schema.simulation import SimulateSpec
lazy from multiverse.spec.schema.validation import validate_settings


def init_spec(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE...",
            help="Data files or directories, with control files, student files or item tables; or examples.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="The spec to write (a .yaml file), or a directory for spec.yaml.")
    ] = Path(),
    example: Annotated[
        bool, typer.Option("--example", help="Copy shipped specs: those named, or all.")
    ] = False,
    preset: Annotated[str | None, typer.Option(help="The study, where its files are not recognised.")] = None,
    domain: Annotated[
        str | None, typer.Option(help="The domain, such as reading, science or numeracy.")
    ] = None,
    country: Annotated[
        str | None, typer.Option(help="The column of countries, if it is not found; or none.")
    ] = None,
    cycles: Annotated[
        list[str] | None,
        typer.Option(
            "--cycle",
            metavar="NAME=PATTERN",
            help="A cycle's files, if the file names do not identify the cycle. Repeatable.",
        ),
    ] = None,
    link_modes: Annotated[
        bool, typer.Option("--link-modes", help="TIMSS and PIRLS: link the paper and digital forms of items.")
    ] = False,
    encoding: Annotated[str | None, typer.Option(help="The text encoding, where it is not UTF-8.")] = None,
    delimiter: Annotated[str | None, typer.Option(help="The field delimiter of a text file.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, where it is ambiguous.")] = None,
    table: Annotated[str | None, typer.Option(help="The sheet, or the R data frame, to read.")] = None,
    no_cache: NoCache = False,
) -> None:
    """Draft a commented spec and an item table from data files, or copy an example."""
    is_spec_path = out.suffix.lower() in (".yaml", ".yml")
    if example:
        _copy_examples(files or [], out, is_spec_path)
        return
    cycle_patterns = _parse_key_values(cycles, "--cycle")
    invalid_names = [name for name, _ in cycle_patterns if not re.fullmatch(r"[\w .-]+", name)]
    if invalid_names:
        raise typer.BadParameter(
            f"invalid cycle name '{invalid_names[0]}'; use letters and digits.", param_hint="--cycle"
        )
    patterns = [*((None, file) for file in files or []), *cycle_patterns]
    if not patterns:
        raise typer.BadParameter("pass at least one data file, or --example.", param_hint="FILE...")
    format_options = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal, "table": table}
    file_format = validate_settings(FileFormatSpec, format_options, "options")
    spec_file = out if is_spec_path else out / "spec.yaml"
    with use_table_cache(None if no_cache else get_cache_directory()):
        draft = draft_spec(
            patterns, spec_file, DraftOptions(preset, domain, country, link_modes), file_format
        )
    typer.echo(escape_control_characters("\n".join(draft.findings)))
    write_new_files(draft.files)
    if draft.problems:
        raise DataError(
            f"{spec_file} does not run yet. Edit it, or its item table, to resolve these problems:",
            *draft.problems,
        )
    _print_run_command(spec_file)


def _copy_examples(names: list[str], out: Path, is_spec_path: bool) -> None:
    example_paths = list_example_specs()
    default_names = ["pisa2006_reading"] if is_spec_path else list(example_paths)
    names = [name.removesuffix(".yaml") for name in names] or default_names
    unknown_names = [name for name in names if name not in example_paths]
    if unknown_names:
        raise SpecError(
            *(f"There is no example '{name}'. {suggest_name(name, example_paths)}" for name in unknown_names)
        )
    if is_spec_path and len(names) > 1:
        raise typer.BadParameter(
            "must be a directory when more than one example is copied.", param_hint="--out"
        )
    targets = {name: out if is_spec_path else out / f"{name}.yaml" for name in names}
    write_new_files(
        {target: example_paths[name].read_text(encoding="utf-8") for name, target in targets.items()}
    )
    _print_run_command(targets.get("pisa2006_reading", targets[names[0]]))


def simulate_data(
    spec: Annotated[
        Path | None,
        typer.Argument(
            metavar="[SPEC]", help="A spec whose `data.simulate` gives the settings.", show_default=False
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The output directory.")] = Path("simulated"),
    countries: Annotated[int | None, typer.Option(help="The number of countries.")] = None,
    cycles: Annotated[int | None, typer.Option(help="The number of cycles.")] = None,
    students: Annotated[int | None, typer.Option(help="Students per country and cycle.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other setting, such as dif_sd=0."),
    ] = None,
    parquet: Annotated[
        bool, typer.Option("--parquet", help="Write the responses as Parquet, not CSV.")
    ] = False,
) -> None:
    """Write simulated data, their truth, and a spec that reads them."""
    flag_settings = {"countries": countries, "cycles": cycles, "students": students, "seed": seed}
    settings = _load_simulation_settings(spec) if spec else {}
    settings |= {key: value for key, value in flag_settings.items() if value is not None}
    settings |= dict(_parse_key_values(overrides, "--set"))
    simulated = simulation.simulate(validate_settings(SimulateSpec, settings, "options"))

    study = load_study(simulated.data_spec(), out, EstimationRequest(errors=ErrorRequest(sampling=False)))
    responses_filename = "responses.parquet" if parquet else "responses.csv"
    data = simulated.data() | {"responses": responses_filename, "items": "items.csv"}
    tables = {"items": simulated.items} | {
        f"true_{name}": getattr(simulated, name) for name in ("groups", "trends", "parameters", "effects")
    }
    remark = "Drawn with " + ", ".join(
        f"{key}={value}" for key, value in simulated.settings if value is not None
    )
    spec_text = format_spec(InferredSpec("Simulated data", data, remarks=[remark]), study, out)
    table_files = {out / f"{name}.csv": table for name, table in tables.items()}
    write_new_files(
        {out / "spec.yaml": spec_text, out / responses_filename: simulated.responses} | table_files,
        private_paths=[out / responses_filename],
    )
    _print_run_command(out / "spec.yaml")


def _parse_key_values(entries: list[str] | None, option: str) -> list[tuple[str, str]]:
    malformed = [entry for entry in entries or [] if "=" not in entry]
    if malformed:
        raise typer.BadParameter(f"expected NAME=VALUE, not {format_list(malformed)}.", param_hint=option)
    return [(name.strip(), value.strip()) for name, value in (entry.split("=", 1) for entry in entries or [])]


def _load_simulation_settings(spec: Path) -> dict[str, Any]:
    settings = load_spec(spec, CHOICES).data.simulate
    if settings is None:
        raise SpecError(f"{spec} has no `data.simulate`.")
    return settings.model_dump()


def _print_run_command(spec_file: Path) -> None:
    command = ["multiverse", "run", str(spec_file)]
    if spec_file.name == "spec.yaml" and spec_file.parent != Path():
        # Otherwise the drafts of all directories would share results/spec, and replace each other's results.
        command += ["--out", str(spec_file.parent / "results")]
    for shell, command_line in format_command(command, sys.platform).items():
        typer.echo(f"Next{f' (in {shell})' if shell else ''}: {command_line}")
