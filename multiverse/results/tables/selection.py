"""Filter the rows of a table without loading all of it into memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from multiverse.errors import ResultsError, suggest_name


def select_rows(
    source: Path | pd.DataFrame, columns: Sequence[str] | None, where: Mapping[str, object]
) -> pd.DataFrame:
    """Return the rows that match `where`, which maps a column to a value or a list. None matches null."""
    dataset = ds.dataset(source if isinstance(source, Path) else pa.table(source))
    column_names = dataset.schema.names
    columns = [columns] if isinstance(columns, str) else columns
    unknown_columns = [name for name in (*(columns or ()), *where) if name not in column_names]
    if unknown_columns:
        raise ResultsError(
            *(f"There is no column '{name}'. {suggest_name(name, column_names)}" for name in unknown_columns)
        )
    row_filter = ds.scalar(True)
    for name, value in where.items():
        values = list(value) if pd.api.types.is_list_like(value) else [value]  # type: ignore[call-overload]
        data_type = dataset.schema.field(name).type
        try:
            # The cast accepts an integer for a cycle, which is stored as a string.
            row_filter &= ds.field(name).isin(pa.array(values).cast(data_type))
        except pa.ArrowException as error:
            raise ResultsError(f"Column '{name}' has type {data_type}; cannot match {value!r}.") from error
    # Readahead would keep many batches in memory.
    return dataset.to_table(columns, filter=row_filter, use_threads=False, batch_readahead=0).to_pandas()
