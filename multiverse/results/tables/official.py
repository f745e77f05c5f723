"""The tables of the official results, in a results directory or alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from multiverse.errors import ResultsError
from multiverse.files.atomic import open_output, restore_on_error, translate_write_errors
from multiverse.files.inputs import declare_output
from multiverse.inference.layout import Layout
from multiverse.inference.official.comparison import OfficialValues, align_official_values
from multiverse.inference.official.decomposition import (
    Decomposition,
    build_cell_table,
    build_decomposition_table,
)
from multiverse.inference.official.estimates import build_empty_official_table
from multiverse.results.manifest import has_manifest
from multiverse.results.tables.io import write_csv

OFFICIAL_TABLES = ("official", "official_decomposition", "official_cells")
CSV_FILE_NAME, PARQUET_FILE_NAME = "official.csv", "official.parquet"


def build_official_tables(
    layout: Layout, table: pd.DataFrame, values: OfficialValues, decomposition: Decomposition | None
) -> dict[str, pd.DataFrame]:
    """Return the `OFFICIAL_TABLES` by name; the first is `table`."""
    derived_tables = (
        build(layout, values, decomposition) for build in (build_decomposition_table, build_cell_table)
    )
    return dict(zip(OFFICIAL_TABLES, (table, *derived_tables), strict=True))


def build_empty_official_tables(layout: Layout) -> dict[str, pd.DataFrame]:
    values = align_official_values(layout, None)
    return build_official_tables(layout, build_empty_official_table(), values, None)


def is_on_official_scale(manifest: Mapping[str, Any]) -> bool:
    """Return whether the run has official results, and they can be compared with its universes."""
    return bool(manifest.get("official", {}).get("is_on_reporting_scale"))


def validate_official_directory(directory: Path, should_replace: bool) -> None:
    """Raise `ResultsError` unless `write_official_files` may write to `directory`.

    The output of an earlier call is recognized by its header. Other files need `should_replace`.
    """
    if has_manifest(directory):
        raise ResultsError(
            f"{directory} holds the results of a run, with their own table official. Use another directory."
        )
    csv_path, parquet_path = directory / CSV_FILE_NAME, directory / PARQUET_FILE_NAME
    header = ",".join(build_empty_official_table().columns).encode()
    is_earlier_output = False
    if csv_path.is_file():
        with csv_path.open("rb") as file:
            is_earlier_output = file.readline(2 * len(header)).rstrip().endswith(header)
    for path in (csv_path, parquet_path):
        declare_output(path)
        if path.exists() and not (is_earlier_output or should_replace):
            raise ResultsError(f"{path} exists, and is not an earlier output. Add --force to replace it.")


def write_official_files(directory: Path, table: pd.DataFrame) -> None:
    """Write `table` as CSV and Parquet. Neither file is replaced unless both could be written."""
    csv_path = directory / CSV_FILE_NAME
    with translate_write_errors(csv_path), restore_on_error(csv_path):
        with open_output(csv_path, follow_symlinks=False) as file:
            write_csv(file, table)
        with open_output(directory / PARQUET_FILE_NAME, follow_symlinks=False) as file:
            table.to_parquet(file, index=False)
