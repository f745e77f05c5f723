"""Read the input tables of the `raters` analysis."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pandas as pd

from multiverse.data.formats import open_sources
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import normalize_name
from multiverse.errors import DataError
from multiverse.spec.schema.data import FileFormatSpec


def open_table(table: str | pd.DataFrame, directory: Path) -> list[Source]:
    """Open a DataFrame, or a path or glob pattern relative to `directory`."""
    return open_sources([table], directory, FileFormatSpec(), "item")


def read_columns(
    source: Source, columns: Mapping[str, str], convert: Callable[[pd.Series], pd.Categorical]
) -> pd.DataFrame:
    """Read the values of `columns` as text, named by its keys. Empty fields are missing."""
    chunks = [
        pd.DataFrame({key: convert(chunk[name]) for key, name in columns.items()}).astype("str")
        for chunk in source.iter_chunks(list(columns.values()), ())
    ]
    if not sum(map(len, chunks)):
        raise DataError(f"{source.name} has no rows.")
    return pd.concat(chunks, ignore_index=True)


def normalize_case(column: pd.Series, names: Iterable[str] = ()) -> pd.Series:
    """Unify values that differ only in case, to the spelling in `names` or else the first in `column`."""
    values, canonical_names = column.unique().tolist(), list(names)
    spellings = {normalize_name(name): name for name in reversed(canonical_names + values)}
    return column.map(
        {value: value if value in canonical_names else spellings[normalize_name(value)] for value in values}
    )
