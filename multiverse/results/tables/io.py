"""Read and write tables: Parquet for storage, and CSV exports with spreadsheet formulas escaped."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from multiverse.errors import ResultsError
from multiverse.results.replacement import locate_file

FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r])"
NEGATIVE_NUMBER_PATTERN = r"-\d+(\.\d+)?"


def write_table(directory: Path, name: str, table: pd.DataFrame, export_csv: bool = True) -> None:
    table.to_parquet(directory / f"{name}.parquet", index=False)
    if export_csv:
        write_csv(directory / f"{name}.csv", table)


def write_csv(target: Path | BinaryIO, table: pd.DataFrame) -> None:
    text_columns = table.select_dtypes(exclude=["number", "bool"]).items()
    texts = chain(table.columns, *(column.unique() for _, column in text_columns))
    encoding = select_csv_encoding(map(str, texts))
    escape_formulas(table).to_csv(target, index=False, lineterminator="\r\n", encoding=encoding)


def select_csv_encoding(texts: Iterable[str]) -> str:
    """Return UTF-8, with a byte-order mark unless all `texts` are ASCII.

    Without the mark, Excel decodes a CSV file in the system's code page. ASCII is the same in all of them.
    """
    return "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig"


def write_batches(directory: Path, name: str, schema: pa.Schema, batches: Iterable[pa.Table]) -> None:
    """Write a Parquet table in batches. Columns of `schema` that are missing from a batch are null.

    Dictionary columns are read back as strings. The minimum and maximum of the first column are stored for
    each batch, so that a filter on that column can skip batches.
    """
    dictionary_columns = [field.name for field in schema if not pa.types.is_floating(field.type)]
    path = directory / f"{name}.parquet"
    with pq.ParquetWriter(
        path, schema, store_schema=False, use_dictionary=dictionary_columns, write_statistics=schema.names[:1]
    ) as file:
        for batch in batches:
            padded_batch = pa.concat_tables([schema.empty_table(), batch], promote_options="default")
            file.write_table(padded_batch.select(schema.names))


@contextmanager
def guard_table_read(directory: Path, name: str) -> Iterator[Path]:
    """Yield the path of table `name`, and re-raise read errors as a `ResultsError` that names the file."""
    path = locate_file(directory, f"{name}.parquet")
    try:
        yield path
    except (OSError, pa.ArrowException) as error:
        raise ResultsError(f"{path} is missing or damaged ({error}). Run the spec again.") from error


def read_table(directory: Path, name: str) -> pd.DataFrame:
    with guard_table_read(directory, name) as path, pq.ParquetFile(path) as file:
        return file.read().to_pandas()


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with an apostrophe before each string that a spreadsheet would parse as a formula."""
    escaped_table = table.copy(deep=False)
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        escape_map = _build_escape_map(column.astype("str").unique().tolist())
        if escape_map:
            escaped_table[name] = column.astype("str").replace(escape_map)
    return escaped_table.rename(columns=_build_escape_map(table.columns))


def _build_escape_map(values: Iterable[object]) -> dict[str, str]:
    formula_texts = filter(
        re.compile(FORMULA_PATTERN).match, (value for value in values if isinstance(value, str))
    )
    return {text: f"'{text}" for text in formula_texts if not re.fullmatch(NEGATIVE_NUMBER_PATTERN, text)}
