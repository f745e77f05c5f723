"""The lookup of further student columns, by key, in one or more other tables."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import (
    convert_to_codes,
    convert_to_text,
    normalize_code,
    normalize_name,
)
from multiverse.data.preparation.numeric_columns import read_id_column, read_numeric_column
from multiverse.data.preparation.reshaping import KEY_SEPARATOR, factorize_keys
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice

# Files of one study may store the same weight or plausible value with different numbers of decimals.
_RELATIVE_TOLERANCE = 1e-4


class TableJoin:
    """A lookup of the columns of `tables` by key. The tables are read once for all response files.

    The tables may differ in their students (one file for each country), in their columns (a student and a
    home questionnaire), or in both. A key is unique within a table, and tables that share a student and a
    column must agree. Every student needs a row in some table.
    """

    def __init__(self, tables: Sequence[Source], keys: Sequence[str], responses: Sequence[Source]) -> None:
        self.tables, self.keys = tables, keys
        self.name = format_list((table.name for table in tables), 2)
        self.code_aliases = [_build_code_aliases(key, [*tables, *responses]) for key in keys]
        self.cache: dict[tuple[str, ...], tuple[pd.Index, pd.DataFrame, pd.DataFrame]] = {}
        self.unmatched_counts: Counter[str] = Counter()

    def _require_key_columns(self, source: Source) -> list[str]:
        return source.require_columns((key, "join.keys") for key in self.keys)

    def _read_table(
        self, table: Source, columns: Sequence[str], numeric_columns: Collection[str]
    ) -> pd.DataFrame:
        """Return those of `columns` that `table` has, indexed by key, with labelled missing codes masked."""
        key_columns = self._require_key_columns(table)
        table_columns = {name: table.find_column(name) or "" for name in columns if table.find_column(name)}
        table_numeric_columns = {column for name, column in table_columns.items() if name in numeric_columns}
        frames = []
        for chunk in table.iter_chunks(
            list(dict.fromkeys([*key_columns, *table_columns.values()])), table_numeric_columns
        ):
            key_indices, distinct_keys = factorize_keys(chunk, key_columns, self.code_aliases)
            arrays = {
                name: read_numeric_column(table, chunk, column)
                if name in numeric_columns
                else chunk[column].array
                for name, column in table_columns.items()
            }
            frames.append(pd.DataFrame(arrays, index=pd.Index(distinct_keys.iloc[key_indices], dtype=object)))
        frame = pd.concat(frames) if frames else pd.DataFrame()
        if not frame.index.is_unique:
            repeated_keys = frame.index[frame.index.duplicated()]
            raise DataError(
                f"{table.name} has {len(repeated_keys):,} repeated key(s), such as '{repeated_keys[0]}'. "
                f"`join.keys` ({format_list(self.keys)}) must pick one row: add the columns that tell them "
                "apart."
            )
        return frame

    def _load_columns(
        self, columns: Sequence[str], numeric_columns: Collection[str]
    ) -> tuple[pd.Index, pd.DataFrame, pd.DataFrame]:
        """Return all keys, the `columns` in their order, and the masks of keys that lack a column's row."""
        frames = [self._read_table(table, columns, numeric_columns) for table in self.tables]
        all_keys = np.concatenate([frame.index.to_numpy(dtype=object) for frame in frames])
        key_indices, distinct_keys = pd.factorize(all_keys)
        if not len(distinct_keys):
            raise DataError(f"{self.name} has no rows.")
        index, rows = pd.Index(distinct_keys, dtype=object), pd.RangeIndex(len(distinct_keys))
        ends = np.cumsum([len(frame) for frame in frames])
        for frame, frame_rows in zip(frames, np.split(key_indices, ends[:-1]), strict=True):
            frame.index = pd.Index(frame_rows)
        merged_columns, unmatched_masks = {}, {}
        for name in columns:
            parts = [
                (table, frame.pop(name))
                for table, frame in zip(self.tables, frames, strict=True)
                if name in frame
            ]
            values = pd.concat([part for _, part in parts]) if parts else pd.Series(dtype=np.float64)
            if not values.index.is_unique:
                values = self._merge_shared_rows(name, parts, index)
            if len(values) < len(rows):
                unmatched_masks[name] = ~rows.isin(values.index)
                # A missing value would turn int64 into float64, which is inexact for long ids.
                values = values.convert_dtypes() if values.dtype == np.int64 else values
            merged_columns[name] = values.reindex(rows)
        return (
            index,
            pd.DataFrame(merged_columns, index=rows, copy=False),
            pd.DataFrame(unmatched_masks, index=rows),
        )

    def _merge_shared_rows(
        self, name: str, parts: Sequence[tuple[Source, pd.Series]], index: pd.Index
    ) -> pd.Series:
        """Return each student's first known value of `name`; raise `DataError` if two tables disagree."""
        values = pd.concat(
            read_id_column(table, part.to_frame(table.find_column(name)), table.find_column(name) or name)
            for table, part in parts
        )
        known_values = values.dropna()
        first_values = known_values[~known_values.index.duplicated()]
        expected_values = first_values.reindex(known_values.index)
        if pd.api.types.is_float_dtype(values):
            is_whole = expected_values.to_numpy(dtype=float) % 1 == 0
            tolerances = np.where(
                is_whole & (known_values.to_numpy(dtype=float) % 1 == 0), 0, _RELATIVE_TOLERANCE
            )
            is_equal = np.isclose(known_values, expected_values, rtol=tolerances, atol=0)
        else:
            is_equal = convert_to_codes(known_values).astype(object) == convert_to_codes(
                expected_values
            ).astype(object)
        if not is_equal.all():
            first = int(np.argmin(is_equal))
            row = known_values.index[first]
            file_names = [table.name for table, part in parts if row in part.index]
            raise DataError(
                f"{format_list(file_names)} disagree on '{name}' for {np.count_nonzero(~is_equal):,} "
                f"student(s), such as '{index[row]}' ('{convert_to_text(expected_values.iloc[first])}' and "
                f"'{convert_to_text(known_values.iloc[first])}'). Remove one file from `join`, or add to "
                f"`join.keys` ({format_list(self.keys)}) the columns that tell their students apart."
            )
        return first_values.reindex(values.index.unique())

    def apply_to(self, source: Source) -> Source:
        """Return `source` extended by the joined columns that it does not already have."""
        key_columns = self._require_key_columns(source)
        existing_names = set(map(normalize_name, source.columns))
        added_columns: dict[str, Source] = {}
        for table in self.tables:
            added_columns |= {
                name: table for name in table.columns if normalize_name(name) not in existing_names
            }
            existing_names.update(map(normalize_name, table.columns))

        def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
            lookup_columns = tuple(name for name in columns if name in added_columns)
            if lookup_columns not in self.cache:
                self.cache = {lookup_columns: self._load_columns(lookup_columns, numeric_columns)}
            index, table, unmatched_masks = self.cache[lookup_columns]
            source_columns = list(
                dict.fromkeys([*key_columns, *(name for name in columns if name not in added_columns)])
            )
            for chunk in source.iter_chunks(source_columns, numeric_columns):
                key_indices, keys = factorize_keys(chunk, key_columns, self.code_aliases)
                table_rows = index.get_indexer(keys.astype(object))
                if (table_rows < 0).any():
                    raise DataError(
                        f"{self.name} has no row for {(table_rows < 0).sum():,} student(s) of "
                        f"{source.name}, such as '{keys[table_rows < 0].iloc[0]}' "
                        f"({KEY_SEPARATOR.join(self.keys)}); its own keys look like '{index[0]}'. "
                        "Check `join.keys`, or leave those students out with `where`."
                    )
                student_rows = table_rows[key_indices]
                self.unmatched_counts.update(unmatched_masks.iloc[student_rows].sum().to_dict())
                yield pd.concat([chunk, table.iloc[student_rows].set_axis(chunk.index)], axis=1)
                del chunk

        labels = {name: table.labels[name] for name, table in added_columns.items() if name in table.labels}
        missing_ranges = {name: table.missing_ranges.get(name, ()) for name, table in added_columns.items()}
        return replace(
            source,
            columns=(*source.columns, *added_columns),
            iter_chunks=iter_chunks,
            labels=labels | dict(source.labels),
            missing_ranges=missing_ranges | dict(source.missing_ranges),
        )

    def list_notices(self, location: str) -> list[Notice]:
        """Return notices of the students that no table with a requested column has a row for."""
        columns_by_count: dict[int, list[str]] = {}
        for name, count in (+self.unmatched_counts).items():
            columns_by_count.setdefault(count, []).append(name)
        return [
            Notice(
                f"{count:,} student(s){location} have no row in the files of `join` that hold "
                f"{format_list(names, 4)}, so their values are unknown.",
                "warning",
                "Subgroups and population models treat these values as missing.",
            )
            for count, names in columns_by_count.items()
        ]


def _build_code_aliases(key: str, sources: Sequence[Source]) -> dict[str, str]:
    """Map the codes of `key` to their unique labels: R stores `Uruguay` where text files have `URY`."""
    labels = {
        code: normalize_code(label)
        for source in sources
        for code, label in source.labels.get(source.find_column(key) or "", {}).items()
    }
    labels = {code: label for code, label in labels.items() if label and label != code}
    label_counts = Counter(labels.values())
    return {code: label for code, label in labels.items() if label_counts[label] == 1 and not label.isdigit()}
