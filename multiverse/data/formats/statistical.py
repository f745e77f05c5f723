"""SPSS, SAS and Stata reader, using ReadStat, with value labels and user-missing codes."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from multiverse.data.formats.labels import build_labels
from multiverse.data.formats.source import Source, compute_chunk_row_count
from multiverse.data.preparation.conversion import build_categorical, convert_to_text, factorize_column
from multiverse.errors import DataError
from multiverse.spec.schema.data import FileFormatSpec

_READERS: dict[str, Any] = {
    ".sav": partial(pyreadstat.read_sav, user_missing=True),
    ".zsav": partial(pyreadstat.read_sav, user_missing=True),
    ".sas7bdat": partial(pyreadstat.read_sas7bdat, user_missing=True),
    ".dta": partial(pyreadstat.read_dta, user_missing=True),
    ".xpt": pyreadstat.read_xport,
}


def open_statistical(path: Path, keys: FileFormatSpec, expected_column: str | None) -> Source:
    read_file = partial(
        _READERS[path.suffix.lower()], str(path), encoding=keys.encoding, disable_datetime_conversion=True
    )
    metadata = read_file(metadataonly=True, output_format="dict")[1]
    value_labels = metadata.variable_value_labels
    if keys.control and path.suffix.lower() == ".sas7bdat":
        formats = pyreadstat.read_sas7bcat(keys.control, encoding=keys.encoding)[1].value_labels
        value_labels = {column: formats.get(name, {}) for column, name in metadata.variable_to_label.items()}
    numeric_variables = {
        column for column, type_name in metadata.readstat_variable_types.items() if type_name != "string"
    }
    labels = {
        column: build_labels(
            (
                (_prefix_special_missing(code) if column in numeric_variables else code, text)
                for code, text in value_labels.get(column, {}).items()
            ),
            ((bounds["lo"], bounds["hi"]) for bounds in metadata.missing_ranges.get(column, ())),
        )
        for column in metadata.column_names
    }

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        chunk_row_count = compute_chunk_row_count(len(columns))
        for start in count(0, chunk_row_count):
            chunk = read_file(usecols=list(columns), row_offset=start, row_limit=chunk_row_count)[0]
            for name, dtype in chunk.dtypes.items():
                if name in numeric_variables and not pd.api.types.is_numeric_dtype(dtype):
                    chunk[name] = _restore_special_missing(chunk[name])
            end = start + len(chunk)
            yield chunk
            del chunk
            if end < start + chunk_row_count or end == metadata.number_rows:
                break
        if end < (metadata.number_rows or 0):
            raise DataError(
                f"{path.name} ends after {end:,} of its {metadata.number_rows:,} rows. Download it again."
            )

    descriptions = {column: text for column, text in metadata.column_names_to_labels.items() if text}
    missing_ranges = {
        column: [(bounds["lo"], bounds["hi"]) for bounds in ranges]
        for column, ranges in metadata.missing_ranges.items()
        if column in numeric_variables
    }
    columns = tuple(metadata.column_names)
    return Source(path.name, columns, iter_chunks, labels, descriptions, missing_ranges=missing_ranges)


def _prefix_special_missing(value: Any) -> Any:
    """Return `.a` for the bare letter by which pyreadstat reports a special missing value of a number."""
    return f".{value}" if isinstance(value, str) and len(value) == 1 and not value.isdigit() else value


def _restore_special_missing(column: pd.Series) -> pd.Categorical:
    value_indices, values = factorize_column(column)
    return build_categorical(
        value_indices, (convert_to_text(_prefix_special_missing(value)) for value in values)
    )
