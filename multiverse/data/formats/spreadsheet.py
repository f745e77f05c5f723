"""Excel and OpenDocument reader, using calamine, which loads a whole sheet into memory."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from multiverse.data.formats.header_detection import HEADER_SEARCH_ROWS, drop_empty_rows, find_header
from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import build_categorical, convert_to_text
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.spec.schema.data import FileFormatSpec

_VALUES_PER_CHUNK = 10_000_000


def open_spreadsheet(path: Path, keys: FileFormatSpec, expected_column: str | None) -> Source:
    sheets = _load_sheets(path, keys.table)
    leading_rows = {
        name: [
            [convert_to_text(value) for value in row] for row in islice(sheet.iter_rows(), HEADER_SEARCH_ROWS)
        ]
        for name, sheet in sheets.items()
        if sheet.height
    }
    headers = {name: find_header(sheet_rows, expected_column) for name, sheet_rows in leading_rows.items()}
    candidates = [name for name, (_, has_expected_column) in headers.items() if has_expected_column] or list(
        headers
    )
    if not candidates:
        raise DataError(f"{path.name} is empty.")
    if len(candidates) > 1:
        raise DataError(f"{path.name} has the sheets {format_list(candidates)}. Name one in `table`.")
    sheet, header_row = sheets[candidates[0]], headers[candidates[0]][0]
    header = leading_rows[candidates[0]][header_row]

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        rows = islice(sheet.iter_rows(preserve_errors=True, empty_as_none=True), header_row + 1, None)
        column_indices = {name: header.index(name) for name in columns}
        while block := list(islice(rows, max(1, _VALUES_PER_CHUNK // len(header)))):
            # Faster than np.array, which inspects every value for a nested dimension.
            flat = np.fromiter(chain.from_iterable(block), dtype=object, count=len(block) * len(header))
            values = flat.reshape(len(block), len(header))
            yield drop_empty_rows(
                pd.DataFrame(
                    {
                        name: _convert_column(values[:, index], name in numeric_columns)
                        for name, index in column_indices.items()
                    }
                )
            )

    return Source(path.name, tuple(header), iter_chunks)


def _convert_column(raw_values: np.ndarray, is_numeric: bool) -> Any:
    if is_numeric and pd.api.types.infer_dtype(raw_values) in ("floating", "integer", "mixed-integer-float"):
        return raw_values.astype(np.float64)
    try:
        value_indices, values = pd.factorize(raw_values)
    except TypeError:
        # An error such as #DIV/0! is unhashable. As text, it is rejected like any unmapped value.
        return _convert_column(
            np.array(
                [value.value if isinstance(value, CellError) else value for value in raw_values], dtype=object
            ),
            False,
        )
    return build_categorical(value_indices, map(convert_to_text, values))


def _load_sheets(path: Path, sheet_name: str | None) -> dict[str, CalamineSheet]:
    with CalamineWorkbook.from_path(path) as workbook:
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if sheet_name is not None and sheet_name not in names:
            raise DataError(f"{path.name} has no sheet '{sheet_name}'. {suggest_name(sheet_name, names)}")
        try:
            return {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False)
                for name in names
                if sheet_name in (None, name)
            }
        except Exception as error:
            if "limit" not in str(error):
                raise
            raise DataError(
                f"{path.name} is too large: {error}. Delete stray cells, or save the sheet as CSV."
            ) from error
