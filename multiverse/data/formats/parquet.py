"""Parquet reader, using Arrow."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from multiverse.data.formats.source import Source, compute_chunk_row_count
from multiverse.spec.schema.data import FileFormatSpec

# Otherwise integers with nulls become floats: eight times the size for scores, and inexact for long ids.
_NULLABLE_DTYPES = {pa.int8(): pd.Int8Dtype(), pa.int64(): pd.Int64Dtype()}


def convert_to_frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    return table.to_pandas(
        types_mapper=_NULLABLE_DTYPES.get, ignore_metadata=True, split_blocks=True, use_threads=False
    )


def open_parquet(path: Path, keys: FileFormatSpec, expected_column: str | None) -> Source:
    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        # By default Arrow holds a whole row group, which is usually a million rows.
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            for batch in file.iter_batches(
                compute_chunk_row_count(len(columns)), columns=columns, use_threads=False
            ):
                yield convert_to_frame(batch)
                del batch
        pa.default_memory_pool().release_unused()

    return Source(path.name, tuple(pq.read_schema(path).names), iter_chunks)
