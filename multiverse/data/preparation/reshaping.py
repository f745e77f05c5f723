"""Source transformations: long-to-wide pivot, row numbering and row filters."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray, IntArray
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import (
    build_categorical,
    convert_to_text,
    convert_to_texts,
    factorize_column,
    normalize_code,
    normalize_name,
    normalize_value,
)
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.spec.schema.data import LongSpec

MAX_LONG_ITEMS = 5000
KEY_SEPARATOR = " / "
# The column added by `add_row_indices`. The NUL prefix rules out a clash with a file's column.
ROW_INDEX_COLUMN = "\0row"


def factorize_keys(
    chunk: pd.DataFrame, columns: Sequence[str], code_aliases: Sequence[Mapping[str, str]] = ()
) -> tuple[np.ndarray, pd.Series]:
    """Return each row's index into the distinct keys, and those keys as text in which `00012` equals 12.0."""
    factorized = [factorize_column(chunk[name]) for name in columns]
    key_indices = np.zeros(len(chunk), dtype=np.int64)
    for value_indices, values in factorized:
        key_indices = pd.factorize(key_indices * (len(values) + 1) + value_indices + 1)[0]
    first_rows = np.unique(key_indices, return_index=True)[1]
    parts = []
    for (value_indices, values), aliases in zip(
        factorized, code_aliases or [{}] * len(factorized), strict=True
    ):
        codes = [aliases.get(code, code) for code in map(normalize_code, values)]
        parts.append(pd.Series(pd.array([*codes, ""], dtype="str")[value_indices[first_rows]]))
    keys = reduce(lambda left, right: left + KEY_SEPARATOR + right, parts)
    return key_indices, keys


def pivot_to_wide(source: Source, layout: LongSpec, group_columns: Sequence[str]) -> Source:
    """Pivot a long `source` to one row per student, in order of first appearance.

    Student ids are unique within the levels of `group_columns`.
    """
    item_column, response_column, *student_columns = source.require_columns(
        [(layout.item, "long.item"), (layout.response, "long.response")]
        + [(name, "long.student") for name in layout.student]
    )
    student_columns = list(
        dict.fromkeys([*filter(None, map(source.find_column, group_columns)), *student_columns])
    )
    items: dict[str, str] = {}
    for chunk in source.iter_chunks([item_column], ()):
        items = {
            normalize_name(name): name for name in convert_to_texts(chunk[item_column]).categories
        } | items
        if len(items) > MAX_LONG_ITEMS:
            raise DataError(
                f"{source.name}: '{item_column}' has over {MAX_LONG_ITEMS:,} items, which is the limit."
            )
    other_columns = [name for name in source.columns if name not in (item_column, response_column)]

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        index_by_item = {
            normalize_name(name): index
            for index, name in enumerate(name for name in columns if name not in other_columns)
        }
        constant_columns = [name for name in columns if name in other_columns and name not in student_columns]
        index_by_value: dict[str, int] = {}
        first_rows, keys, triplets = [], [], []
        student_level_columns = [*student_columns, *constant_columns]
        for chunk in source.iter_chunks(
            [*student_level_columns, item_column, response_column], numeric_columns
        ):
            key_indices, chunk_keys = factorize_keys(chunk, student_columns)
            student_frame = chunk[student_level_columns]
            first_rows.append(_deduplicate_students(source, student_frame, key_indices, student_columns))
            keys.append(chunk_keys)
            names = convert_to_texts(chunk[item_column])
            if names.isna().any() or chunk_keys.str.fullmatch(r"(.* / )?").any():
                raise DataError(
                    f"{source.name}: '{item_column}' or '{student_columns[-1]}' is empty in some rows. "
                    "Fill it in."
                )
            category_indices = [index_by_item.get(normalize_name(name), -1) for name in names.categories]
            item_indices = np.array(category_indices, dtype=np.int16)[names.codes]
            value_indices, chunk_values = factorize_column(chunk[response_column])
            global_indices = [
                index_by_value.setdefault(text, len(index_by_value))
                for text in [*map(convert_to_text, chunk_values), ""]
            ]
            is_requested = item_indices >= 0
            triplets.append(
                (
                    key_indices[is_requested].astype(np.int32),
                    item_indices[is_requested],
                    np.array(global_indices, dtype=np.int32)[value_indices[is_requested]],
                )
            )
        if not keys:
            return
        student_indices, student_keys = pd.factorize(pd.concat(keys))
        wide = _deduplicate_students(source, pd.concat(first_rows), student_indices, student_columns)
        wide = wide.reset_index(drop=True)
        students_by_chunk = np.split(student_indices, np.cumsum([*map(len, keys)])[:-1])
        dtype = np.min_scalar_type(-len(index_by_value) - 1)
        table = np.full((len(index_by_item), len(student_keys)), -1, dtype=dtype)
        has_duplicates = _scatter_responses(table, triplets, students_by_chunk)
        if has_duplicates.any():
            raise DataError(
                f"{source.name}: {has_duplicates.sum():,} student(s) have an item twice: "
                f"{format_list(student_keys[has_duplicates], 3)}. Remove the repeats, or add to "
                "`long.student` the columns that tell these students apart."
            )
        responses = {
            items[key]: build_categorical(table[index], index_by_value)
            for key, index in index_by_item.items()
        }
        yield pd.concat([wide, pd.DataFrame(responses)], axis=1)

    labels = dict(source.labels) | dict.fromkeys(items.values(), source.labels.get(response_column, {}))
    return replace(
        source, columns=(*other_columns, *sorted(items.values())), iter_chunks=iter_chunks, labels=labels
    )


def _scatter_responses(
    table: IntArray,
    triplets: Sequence[tuple[IntArray, IntArray, IntArray]],
    students_by_chunk: Sequence[IntArray],
) -> BoolArray:
    """Fill `table[item, student]` in place, and return the mask of students who have an item twice.

    `triplets` holds each chunk's (key index, item index, value index) arrays, and `students_by_chunk` maps
    that chunk's key indices to student indices.
    """
    response_counts = np.zeros(table.shape[1], dtype=np.int64)
    for chunk_students, (key_indices, item_indices, value_indices) in zip(
        students_by_chunk, triplets, strict=True
    ):
        student_indices = chunk_students[key_indices]
        table[item_indices, student_indices] = value_indices
        response_counts += np.bincount(student_indices, minlength=table.shape[1])
    return response_counts != (table >= 0).sum(axis=0)


def _deduplicate_students(
    source: Source, frame: pd.DataFrame, student_indices: np.ndarray, key_columns: Sequence[str]
) -> pd.DataFrame:
    """Return each student's first row; raise `DataError` if a non-key column varies within a student."""
    first_rows = np.unique(student_indices, return_index=True)[1]
    for name in frame.columns.difference(key_columns):
        values = pd.factorize(frame[name])[0]
        differing_rows = np.flatnonzero(values != values[first_rows][student_indices])
        if len(differing_rows):
            row = differing_rows[0]
            first_value, value = frame[name].iloc[[first_rows[student_indices[row]], row]]
            student = KEY_SEPARATOR.join(convert_to_text(frame[key].iloc[row]) for key in key_columns)
            raise DataError(
                f"{source.name}: '{name}' differs between the rows of one student ('{first_value}' and "
                f"'{value}' for {student}). Correct it, or add it to `long.student` if it tells students "
                "apart."
            )
    return frame.iloc[first_rows]


@dataclass
class RowFilter:
    """A filter that keeps (`is_inclusion`) or drops the rows whose `column` is in `values`.

    It accumulates the observed values and the number of removed rows across chunks.
    """

    column: str
    values: Sequence[str]
    is_inclusion: bool
    observed_values: dict[str, str] = field(default_factory=dict)
    removed_count: int = 0

    @property
    def spec_key(self) -> str:
        return "where" if self.is_inclusion else "without"

    def compute_mask(self, column: pd.Series) -> BoolArray:
        column_texts = convert_to_texts(column).remove_unused_categories()
        codes = [normalize_value(value) for value in column_texts.categories]
        self.observed_values |= zip(codes, column_texts.categories, strict=True)
        filter_codes = set(map(normalize_value, self.values))
        return np.array([(code in filter_codes) == self.is_inclusion for code in [*codes, ""]])[
            column_texts.codes
        ]

    def list_problems(self) -> list[str]:
        return [
            f"`{self.spec_key}` names '{value}', which '{self.column}' never holds. "
            f"{suggest_name(value, self.observed_values.values())}"
            for value in self.values
            if value and normalize_value(value) not in self.observed_values
        ]


def add_row_indices(sources: Sequence[Source]) -> list[Source]:
    """Add `ROW_INDEX_COLUMN`, counted from 0 across `sources`, which must each be read once and in order."""
    row_count = 0

    def wrap_source(source: Source) -> Source:
        def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
            nonlocal row_count
            for chunk in source.iter_chunks(
                [name for name in columns if name != ROW_INDEX_COLUMN], numeric_columns
            ):
                row_count += len(chunk)
                row_indices = pd.Series(
                    np.arange(row_count - len(chunk), row_count), index=chunk.index, name=ROW_INDEX_COLUMN
                )
                yield pd.concat([chunk, row_indices], axis=1)
                del chunk

        return replace(source, iter_chunks=iter_chunks)

    return [wrap_source(source) for source in sources]


def filter_rows(source: Source, row_filters: Sequence[RowFilter]) -> Source:
    if not row_filters:
        return source
    names = source.require_columns((row_filter.column, row_filter.spec_key) for row_filter in row_filters)

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        required_columns = list(dict.fromkeys([*columns, *names]))
        for chunk in source.iter_chunks(required_columns, numeric_columns):
            row_mask = np.ones(len(chunk), dtype=bool)
            for row_filter, name in zip(row_filters, names, strict=True):
                filter_mask = row_filter.compute_mask(chunk[name])
                row_filter.removed_count += int(np.count_nonzero(row_mask & ~filter_mask))
                row_mask &= filter_mask
            yield chunk if row_mask.all() else chunk.loc[row_mask, required_columns]
            del chunk

    return replace(source, iter_chunks=iter_chunks)
