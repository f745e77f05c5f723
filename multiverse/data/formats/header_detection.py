"""Handling of manually formatted tables: title rows above the header, and empty rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from multiverse.data.preparation.conversion import convert_to_text, factorize_column, normalize_name

HEADER_SEARCH_ROWS = 50


def find_header(rows: Sequence[Sequence[str]], expected_column: str | None) -> tuple[int, bool]:
    """Return the index of the header row, and whether it contains `expected_column`.

    The header is the first row with about half as many non-empty fields as the fullest row, or more. Such a
    row that contains `expected_column` takes precedence.
    """
    filled_counts = [sum(bool(field.strip()) for field in row) for row in rows]
    max_filled_count = max(filled_counts, default=0)
    for index, row in enumerate(rows):
        if (
            expected_column
            and 2 * filled_counts[index] >= max_filled_count
            and normalize_name(expected_column) in map(normalize_name, row)
        ):
            return index, True
    return next(
        (index for index, count in enumerate(filled_counts) if 2 * count > max_filled_count), 0
    ), False


def drop_empty_rows(chunk: pd.DataFrame) -> pd.DataFrame:
    empty_rows = np.arange(len(chunk))
    for name in sorted(chunk.columns, key=lambda name: chunk[name].dtype != "category"):
        value_indices, values = factorize_column(chunk[name].iloc[empty_rows])
        is_blank = np.array([*(not convert_to_text(value) for value in values), True])
        empty_rows = empty_rows[is_blank[value_indices]]
        if not len(empty_rows):
            return chunk
    return chunk.drop(index=chunk.index[empty_rows])
