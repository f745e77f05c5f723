"""Parsing of non-response columns: weights, plausible values and ids."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import (
    NULL_STRINGS,
    SPECIAL_MISSING_CODES,
    factorize_column,
    normalize_code,
)
from multiverse.data.preparation.value_labels import find_missing_codes
from multiverse.errors import DataError, format_list


def _build_number_pattern(decimal: str, thousands: str) -> str:
    integer_part = rf"[0-9]+|[1-9][0-9]{{0,2}}([{thousands} '\xa0][0-9]{{3}})+"
    return rf"[+-]?(({integer_part})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?"


_THOUSANDS_SEPARATOR = {".": ",", ",": "."}
_NUMBER_PATTERNS = {mark: _build_number_pattern(mark, other) for mark, other in _THOUSANDS_SEPARATOR.items()}


def read_numeric_column(source: Source, chunk: pd.DataFrame, name: str) -> FloatArray:
    """Return a column as float64, with NaN where it is empty, or labelled or declared as missing."""
    column = chunk[name]
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        values = _parse_numbers(column.astype("str"), source, name)
    missing_values = list(find_missing_codes(source.labels.get(name, {})))
    if missing_values:
        values = np.where(np.isin(values, pd.to_numeric(missing_values, errors="coerce")), np.nan, values)
    for bounds in source.missing_ranges.get(name, ()):
        low, high = pd.to_numeric(list(bounds), errors="coerce")
        values = np.where((values >= low) & (values <= high), np.nan, values)
    return values


def read_id_column(source: Source, chunk: pd.DataFrame, name: str) -> pd.Series:
    """Return a column unconverted, masking special missing values and codes that are labelled as missing."""
    column = chunk[name]
    missing_values = set(find_missing_codes(source.labels.get(name, {})))
    if isinstance(column.dtype, pd.CategoricalDtype):
        missing_values |= SPECIAL_MISSING_CODES.intersection(column.cat.categories.astype("str").str.lower())
    if missing_values:
        return mask_codes(column, missing_values)
    return column


def mask_codes(column: pd.Series, codes: Collection[str]) -> pd.Series:
    """Return `column` with missing values where its normalized code is in `codes`."""
    value_indices, values = factorize_column(column)
    is_masked = np.array([*(normalize_code(value) in codes for value in values), False])
    return column.mask(is_masked[value_indices])


def _cast_to_float(text: pd.Series) -> FloatArray:
    return text.astype("float64[pyarrow]").to_numpy(dtype=np.float64, na_value=np.nan)


def _parse_numbers(text: pd.Series, source: Source, name: str) -> FloatArray:
    """Parse numbers with either decimal separator; raise `DataError` if the separator is ambiguous."""
    preferred_separator = source.decimal or source.default_decimal
    if preferred_separator == ".":
        try:
            return _cast_to_float(text)
        except ValueError:
            pass
    text = text.str.strip()
    text = text.mask(text.str.lower().isin(NULL_STRINGS | SPECIAL_MISSING_CODES))
    non_null = text.dropna()
    separators = (
        [preferred_separator]
        if source.decimal
        else [preferred_separator, _THOUSANDS_SEPARATOR[preferred_separator]]
    )
    unparsable = {
        separator: non_null[~non_null.str.fullmatch(_NUMBER_PATTERNS[separator])] for separator in separators
    }
    separator = min(unparsable, key=lambda separator: len(unparsable[separator]))
    if len(unparsable[separator]):
        examples = format_list((f"'{value[:20]}'" for value in unparsable[separator].unique()), 4)
        raise DataError(
            f"{source.name}: '{name}' must hold numbers, but {len(unparsable[separator]):,} value(s) "
            f"are not: {examples}. Correct them, or set `decimal` to the file's decimal mark."
        )
    if len(separators) == 2 and unparsable[separators[1]].empty:
        has_other_separator = non_null.str.contains(separators[1], regex=False)
        if has_other_separator.any():
            if not has_other_separator.all():
                raise DataError(
                    f"{source.name}: in '{name}', the separator in "
                    f"'{non_null[has_other_separator].iloc[0]}' could be a decimal or a thousands "
                    "separator. Set `decimal` to '.' or ','."
                )
            separator = separators[1]
    return _cast_to_float(
        text.str.replace(rf"[{_THOUSANDS_SEPARATOR[separator]} '\xa0]", "", regex=True).str.replace(",", ".")
    )
