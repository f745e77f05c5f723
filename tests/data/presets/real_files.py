"""Readers of real official files, and of the tables that `init` writes."""

from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook

from multiverse.data.formats import open_sources
from multiverse.spec.schema.data import FileFormatSpec


def open_source(path):
    return open_sources([str(path)], Path(), FileFormatSpec())[0]


def read_columns(path, *patterns):
    source = open_source(path)
    columns = source.match_columns(patterns)
    return pd.concat(source.iter_chunks(columns, ()))[columns]


def read_sheet(path, sheet_name):
    with CalamineWorkbook.from_path(path) as workbook:
        header, *rows = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False).to_python()
    return pd.DataFrame(rows, columns=[" ".join(name.split()) for name in header])


def read_exclusions(kind="column"):
    """Return the reason for each excluded name of `kind`, from the draft in the working directory."""
    table = pd.read_csv("spec_excluded.csv")
    return table[table["kind"] == kind].set_index("name")["reason"]


def get_item_names(study, cycle_index=0):
    return {study.items.names[item] for item in study.cycles[cycle_index].items}
