"""Definitions of the report's static tables, which the page can sort and export as CSV."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

type ColumnFormats = dict[str, tuple[str, str | int]]
"""A map from column name to (heading, format)."""


@dataclass(frozen=True)
class TableSpec:
    """A table and its display formats. `columns` maps a column of `table` to (heading, format).

    A format is `text`, `prose` (backticks mark code), `code`, `share`, `signed` or a number of decimals.
    Columns named `p`, `p_...` or `..._p` hold p-values, which are never displayed as 0. `lower_bound_columns`
    is (numeric column, Boolean column that flags its lower bounds).
    """

    table: pd.DataFrame
    columns: Mapping[str, tuple[str, str | int]]
    lower_bound_columns: tuple[str, str] | None = None


def plain_sheet(table: pd.DataFrame) -> TableSpec:
    """Wrap a DataFrame for display in a report section.

    Parameters
    ----------
    table : pandas.DataFrame
        The table. Its column names become the headings; its index is not shown.

    Returns
    -------
    TableSpec
        A value for `Section.sheets`. Floats are displayed with three decimals, integers with none, and other
        columns as text.
    """
    formats: dict[str, str | int] = {"f": 3, "i": 0, "u": 0}
    columns = {name: (name, formats.get(dtype.kind, "text")) for name, dtype in table.dtypes.items()}
    return TableSpec(table, columns)
