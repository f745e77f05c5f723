"""Write a table as an SPSS or Stata file, with variable labels and with value labels for categoricals."""

from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
import pandas as pd
lazy import pyreadstat

from multiverse.errors import ResultsError

_MAX_STATA_LABEL_LENGTH = 80
_STATA_UNICODE_VERSION = 118


def write_sav(file: BinaryIO, table: pd.DataFrame, column_labels: Mapping[str, str]) -> None:
    """Write `table` to the empty `file`, which ReadStat opens a second time by its name."""
    encoded, value_labels = _encode_columns(table)
    whole_number_columns = [*value_labels, *table.select_dtypes("integer")]
    try:
        pyreadstat.write_sav(
            encoded,
            file.name,
            column_labels=[column_labels.get(name) for name in table],
            variable_value_labels=value_labels,
            variable_format=dict.fromkeys(whole_number_columns, "F8.0"),
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ResultsError(
            f"Cannot write the SPSS file: {error}. Earlier output is kept. Check the disk, and that no "
            "column has a name that SPSS reserves, such as `all`, `by` or `with`."
        ) from error


def write_dta(file: BinaryIO, table: pd.DataFrame, column_labels: Mapping[str, str]) -> None:
    """Write `table` in the format of Stata 14 and later."""
    encoded, value_labels = _encode_columns(table)
    encoded.to_stata(
        file,
        write_index=False,
        version=_STATA_UNICODE_VERSION,
        variable_labels={name: label[:_MAX_STATA_LABEL_LENGTH] for name, label in column_labels.items()},
        value_labels=value_labels,
    )


def _encode_columns(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, dict[float, str]]]:
    """Return `table` with categoricals as codes from 1 and missing text as empty, and the value labels."""
    encoded = table.copy(deep=False)
    value_labels: dict[str, dict[float, str]] = {}
    for name, column in table.select_dtypes(exclude="number").items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            encoded[name] = np.where(column.isna(), np.nan, column.cat.codes + 1.0)
            value_labels[str(name)] = dict(enumerate(column.cat.categories, 1))
        else:
            encoded[name] = column.fillna("").astype(object)
    return encoded, value_labels
