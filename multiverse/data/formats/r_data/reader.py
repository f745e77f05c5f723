"""Reader of the data frames and matrices in R's .rds and .RData files.

The format has no index, so the whole file is parsed into an Arrow table, which `table_cache` can store. The
labels, missing ranges, descriptions and unsupported columns are JSON in the table's metadata.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
lazy from rdata.parser import RObject, RObjectType

from multiverse.data.formats.parquet import convert_to_frame
from multiverse.data.formats.source import Source
from multiverse.data.formats.table_cache import get_or_parse_table
from multiverse.errors import DataError, format_list
from multiverse.spec.schema.data import FileFormatSpec
lazy from multiverse.data.formats.r_data.columns import ParseTreeReader, UnsupportedColumnError
lazy from multiverse.data.formats.r_data.parser import parse_r_bytes

_MAX_LIST_DEPTH = 3


def open_r_data(path: Path, keys: FileFormatSpec, expected_column: str | None) -> Source:
    content = path.read_bytes()
    table = get_or_parse_table(
        content, (keys.encoding, keys.table), lambda: _parse_table(content, path.name, keys)
    )
    metadata = json.loads(table.schema.metadata[b"r"])
    unsupported_columns = metadata["unsupported_columns"]
    column_indices = {name: index for index, name in enumerate(table.column_names)}

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        problems = [
            f"{path.name}: the column '{name}' is {unsupported_columns[name]}, which cannot be read. Convert "
            "it in R, with as.numeric() or as.character()."
            for name in columns
            if name in unsupported_columns
        ]
        if problems:
            raise DataError(*problems)
        yield convert_to_frame(table.select([column_indices[name] for name in dict.fromkeys(columns)]))

    return Source(
        path.name,
        tuple(metadata["columns"]),
        iter_chunks,
        metadata["labels"],
        metadata["descriptions"],
        unsupported_columns=unsupported_columns,
        missing_ranges=metadata["missing_ranges"],
    )


def _parse_table(content: bytes, file_name: str, keys: FileFormatSpec) -> pa.Table:
    parsed = parse_r_bytes(content)
    reader = ParseTreeReader(keys.encoding or parsed.extra.encoding or "utf-8")
    r_table = _select_table(reader, parsed.object, file_name, keys.table)
    if r_table.info.type == RObjectType.VEC:
        names = reader.read_attribute(r_table, "names")
        row_count = _count_rows(reader, r_table)
        vectors = [(vector, slice(None)) for vector in r_table.value]
    else:
        names = _read_matrix_column_names(reader, r_table)
        row_count = int(reader.read_attribute(r_table, "dim")[0])
        # R stores a matrix in column-major order.
        vectors = [
            (r_table, slice(index * row_count, (index + 1) * row_count)) for index in range(len(names))
        ]
    names = [name or "" for name in names]
    arrays, array_names, labels, descriptions, unsupported_columns = [], [], {}, {}, {}
    missing_ranges = {}
    for name, (vector, rows) in zip(names, vectors, strict=True):
        try:
            array = reader.read_column(vector, rows)
        except UnsupportedColumnError as error:
            unsupported_columns[name] = str(error)
            continue
        if len(array) != row_count:
            unsupported_columns[name] = "an R matrix with several columns"
            continue
        arrays.append(array)
        array_names.append(name)
        labels[name] = reader.read_labels(vector)
        missing_ranges[name] = reader.read_missing_ranges(vector)
        descriptions[name] = reader.read_description(vector)
    metadata = {
        "columns": names,
        "labels": labels,
        "missing_ranges": {name: ranges for name, ranges in missing_ranges.items() if ranges},
        "descriptions": {name: text for name, text in descriptions.items() if text},
        "unsupported_columns": unsupported_columns,
    }
    return pa.Table.from_arrays(arrays, array_names, metadata={"r": json.dumps(metadata)})


def _count_rows(reader: ParseTreeReader, frame: RObject) -> int:
    """Return the row count of a data frame. R stores the row names 1 to n as (NA, -n) or (NA, n)."""
    row_names = reader.read_pairlist(frame.attributes).get("row.names")
    if row_names is None:
        return len(frame.value[0].value) if frame.value else 0
    if row_names.info.type != RObjectType.STR and len(row_names.value) == 2:
        first, second = reader.read_values(row_names)
        if first is None or first != first:
            return abs(int(second))
    return len(row_names.value)


def _read_matrix_column_names(reader: ParseTreeReader, vector: RObject) -> list[str | None]:
    """Return the column names of a matrix; empty for any other object, or a matrix that has none."""
    dimension_names = reader.read_pairlist(vector.attributes).get("dimnames")
    if dimension_names is None or len(dimension_names.value) != 2:
        return []
    return reader.read_values(dimension_names.value[1])


def _iter_tables(
    reader: ParseTreeReader, node: RObject, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], RObject]]:
    """Yield the data frames and named matrices in `node` and its nested lists, each with its path."""
    if node.info.type != RObjectType.VEC:
        if _read_matrix_column_names(reader, node):
            yield path, node
    elif "data.frame" in reader.read_attribute(node, "class"):
        yield path, node
    elif len(path) <= _MAX_LIST_DEPTH:
        names = reader.read_attribute(node, "names") or [None] * len(node.value)
        for number, (name, element) in enumerate(zip(names, node.value, strict=True), start=1):
            yield from _iter_tables(reader, element, (*path, name or str(number)))


def _select_table(reader: ParseTreeReader, root: RObject, file_name: str, table_name: str | None) -> RObject:
    """Return the only table, or the one whose path (`study$data`) ends with `table_name`."""
    objects: dict[tuple[str, ...], RObject] = {
        (name,): node for name, node in reader.read_pairlist(root).items()
    } or {(): root}
    tables = {
        "$".join(path): table
        for root_path, node in objects.items()
        for path, table in _iter_tables(reader, node, root_path)
    }
    if not tables:
        raise DataError(
            f"{file_name} holds no data frame, and no matrix with column names. Save one with saveRDS()."
        )
    if table_name in tables or list(tables) == [""]:
        return tables.get(table_name or "") or tables[""]
    if table_name is None:
        # A matrix beside a single data frame is an accessory, such as a covariance matrix.
        frame_paths = [path for path, table in tables.items() if table.info.type == RObjectType.VEC]
        top_level_frames = [path for path in frame_paths if (path,) in objects]
        candidates = top_level_frames if len(top_level_frames) == 1 else list(tables)
    else:
        candidates = [path for path in tables if path.endswith(f"${table_name}")]
    if len(candidates) == 1:
        return tables[candidates[0]]
    if table_name is not None and not candidates:
        raise DataError(
            f"{file_name} has no table '{table_name}'. Set `table` to one of {format_list(tables)}."
        )
    raise DataError(f"{file_name} holds the tables {format_list(candidates)}. Name one in `table`.")
