"""Write estimates.parquet and trends.parquet in batches, one chunk of universes at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from multiverse.arrays import FloatArray, IntArray
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.ranks import compute_ranks
from multiverse.inference.layout import build_row_table, select_group_rows, select_trend_rows
from multiverse.inference.uncertainty import compute_error_variances
from multiverse.results.tables.io import write_batches

MIN_ROWS_PER_BATCH = 250_000


def write_estimate_tables(directory: Path, ensemble: Ensemble, labels: pd.DataFrame) -> None:
    """Write both tables. `labels` has the id and the choice columns of each universe."""
    row_keys, group_count = build_row_table(ensemble.layout, {}), len(ensemble.layout.groups)
    _write_estimate_table(
        directory, "estimates", ensemble, slice(0, group_count), labels, select_group_rows(row_keys)
    )
    _write_estimate_table(
        directory, "trends", ensemble, slice(group_count, None), labels, select_trend_rows(row_keys)
    )


def _write_estimate_table(
    directory: Path, name: str, ensemble: Ensemble, rows: slice, labels: pd.DataFrame, keys: pd.DataFrame
) -> None:
    label_columns, key_columns = _dictionary_encode_columns(labels), _dictionary_encode_columns(keys)

    def build_chunk_table(universe_indices: IntArray, deviations: FloatArray) -> pa.Table:
        estimates = ensemble.estimates[universe_indices]
        error_variances = compute_error_variances(ensemble.layout, deviations)
        value_columns = {
            "estimate": estimates[:, rows],
            **error_variances.build_error_columns(),
            "te": error_variances.total_error,
        }
        ranks = compute_ranks(ensemble.layout, estimates)[:, rows]
        label_indices, key_indices = (
            np.repeat(universe_indices, len(keys)),
            np.tile(np.arange(len(keys)), len(universe_indices)),
        )
        return pa.table(
            {column: values.take(label_indices) for column, values in label_columns.items()}
            | {column: values.take(key_indices) for column, values in key_columns.items()}
            | {column: pa.array(values.ravel(), from_pandas=True) for column, values in value_columns.items()}
            | {"rank": pa.array(ranks.ravel(), pa.int64(), from_pandas=True)}
        )

    def iter_batches() -> Iterator[pa.Table]:
        pending_tables: list[pa.Table] = []
        for chunk in ensemble.iter_chunks(rows, include_added=True):
            pending_tables.append(build_chunk_table(*chunk))
            if sum(map(len, pending_tables)) >= MIN_ROWS_PER_BATCH:
                yield pa.concat_tables(pending_tables)
                pending_tables = []
        if pending_tables:
            yield pa.concat_tables(pending_tables)

    schema = build_chunk_table(np.arange(0), ensemble.read_chunk(0)[:0, rows]).schema
    write_batches(directory, name, schema, iter_batches() if len(keys) else ())


def _dictionary_encode_columns(table: pd.DataFrame) -> dict[str, pa.DictionaryArray]:
    return {name: pa.array(table[name].tolist(), pa.string()).dictionary_encode() for name in table.columns}
