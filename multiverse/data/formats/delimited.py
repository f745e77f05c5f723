"""CSV and TSV reader, using Arrow. Every field is read as text, so `NA` and `040` are preserved.

Arrow parses one block of lines at a time, from a buffer that it owns. Its streaming reader holds Python
objects in background threads, which occasionally aborts the interpreter at exit.

The chosen delimiter is the one for which the header contains the column named in the spec. Sniffers (csv,
CleverCSV, DuckDB) do not know that column, and are misled by notes above the header.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from multiverse.data.formats import limits
from multiverse.data.formats.header_detection import HEADER_SEARCH_ROWS, drop_empty_rows, find_header
from multiverse.data.formats.source import Source
from multiverse.data.formats.streams import open_text_stream
from multiverse.data.formats.text_blocks import iter_line_blocks, iter_record_blocks
from multiverse.errors import DataError
from multiverse.notices import Notice
from multiverse.spec.schema.data import FileFormatSpec

_DELIMITERS = ",;\t|"
_BLOCK_BYTES = 16 * 2**20
# Large blocks amortize the cost of each column; a narrow table would only pay their memory.
_BLOCK_BYTES_PER_COLUMN = 2**17


class _HeaderCandidate(NamedTuple):
    """The header under one delimiter. `data_rows` are the non-empty leading rows below it."""

    delimiter: str
    names: list[str]
    last_line: int
    has_expected_column: bool
    data_rows: list[list[str]]

    @property
    def is_rectangular(self) -> bool:
        """Whether there are several columns, and all rows have the header's length, or all one field more."""
        lengths = set(map(len, self.data_rows))
        return len(self.names) > 1 and lengths in ({len(self.names)}, {len(self.names) + 1})


def open_delimited(path: Path, keys: FileFormatSpec, expected_column: str | None) -> Source:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_LENGTH + 1))
    leading_lines = _read_leading_lines(path, keys)
    candidate = _select_header(leading_lines, path.name, keys.delimiter, expected_column)
    delimiter = candidate.delimiter
    header, notices = _name_extra_column(candidate, leading_lines, path.name)
    notices += _report_stale_encoding(leading_lines, keys.encoding, path.name)
    row_limit = limits.get_row_limit(keys, header)
    block_size = min(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(header))

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        dictionary_type = pa.dictionary(pa.int32(), pa.string())
        types = {name: pa.string() if name in numeric_columns else dictionary_type for name in columns}
        with open_text_stream(path, keys.encoding or "utf-8") as text:
            header_line_count = len(list(islice(text, candidate.last_line)))
            line_blocks = iter_line_blocks(text, block_size, path.name, header_line_count, row_limit)
            for line_offset, block in iter_record_blocks(line_blocks, delimiter, len(header), path.name):
                try:
                    chunk = _parse_block(block, header, delimiter, types)
                except pa.ArrowInvalid:
                    _check_field_counts(block, len(header), delimiter, path.name, line_offset)
                    blank_line = rf"(?m)^[ \t\x1a{re.escape(delimiter)}]+(?=\r?$)"
                    chunk = _parse_block(re.sub(blank_line, "", block), header, delimiter, types)
                yield drop_empty_rows(chunk)

    default_decimal = "," if delimiter == ";" else "."
    return Source(path.name, tuple(header), iter_chunks, default_decimal=default_decimal, notices=notices)


def _read_leading_lines(path: Path, keys: FileFormatSpec) -> list[str]:
    """Return the lines in which the header is searched, checking each against the limits."""
    lines: list[str] = []
    with open_text_stream(path, keys.encoding or "utf-8") as text:
        while len(lines) < HEADER_SEARCH_ROWS and (line := text.readline(limits.MAX_LINE_LENGTH + 2)):
            lines.append(line)
            for delimiter in keys.delimiter or _DELIMITERS:
                if line.count(delimiter) >= limits.MAX_COLUMNS:
                    limits.check_column_count(path.name, len(next(csv.reader([line], delimiter=delimiter))))
            limits.check_line_length(path.name, len(lines), len(line.rstrip("\r\n")))
    if not any(line.strip() for line in lines):
        raise DataError(f"{path.name} is empty.")
    return lines


def _report_stale_encoding(lines: list[str], encoding: str | None, file_name: str) -> tuple[Notice, ...]:
    """Return a notice if `lines`, decoded with the declared `encoding`, look like misread UTF-8."""
    # A two-byte UTF-8 letter appears in cp1252 and Latin-1 as one of these capitals and a symbol.
    match = re.search(r"\w*[\xc3-\xc5][\x80-\xbf\u0152-\u0178\u2013-\u2122]\w*", "".join(lines))
    if not match or encoding not in ("cp1252", "iso8859-1"):
        return ()
    return (
        Notice(
            f"{file_name} has the text '{match[0][:30]}' in {encoding}. If the file is UTF-8, "
            "remove `encoding`.",
            "warning",
            "Names with accents may be garbled, and may then fail to match across files.",
        ),
    )


def _select_header(
    leading_lines: list[str], file_name: str, delimiter: str | None, expected_column: str | None
) -> _HeaderCandidate:
    candidates = [
        _parse_header(leading_lines, character, expected_column) for character in delimiter or _DELIMITERS
    ]
    header = max(candidates, key=lambda candidate: (candidate.has_expected_column, len(candidate.names)))
    if not (delimiter or header.has_expected_column or (header.is_rectangular and header.last_line == 1)):
        # R's write.table separates by spaces. Unlike fixed-width text, it starts with a line of names.
        limits.check_column_count(file_name, leading_lines[0].count(" ") if len(header.names) == 1 else 0)
        spaced = _parse_header(leading_lines, " ", expected_column)
        has_names = all(any(map(str.isalpha, name)) for name in spaced.names[1:])
        header = spaced if spaced.is_rectangular and has_names else header
    if len(header.names) == 1 and len(header.names[0]) > 80:
        raise DataError(
            f"{file_name} seems to have no columns. For fixed-width text, name its SPSS control file in "
            "`control`. Otherwise set `delimiter`."
        )
    return header


def _name_extra_column(
    header: _HeaderCandidate, leading_lines: list[str], file_name: str
) -> tuple[list[str], tuple[Notice, ...]]:
    """Return the names of all fields, and notices, for a file whose rows have one more than its header.

    The extra field is the first if it holds R's row names, which are distinct and quoted or numbered. It is
    the last if that is always empty. Otherwise, or if both apply, the rows are rejected when they are read.
    """
    rows = header.data_rows
    if not rows or any(len(row) != len(header.names) + 1 for row in rows):
        return header.names, ()
    data_lines = [line for line in leading_lines[header.last_line :] if line.strip()]
    has_row_names = len({row[0] for row in rows}) == len(rows) and (
        data_lines[0].startswith('"') or all(row[0].isdecimal() for row in rows)
    )
    has_trailing_delimiter = not any(row[-1].strip() for row in rows)
    if has_row_names and not has_trailing_delimiter:
        notice = Notice(
            f"The rows of {file_name} have one field more than its header. The first ('{rows[0][0][:20]}') "
            "is read as a row name, as R's write.table writes it.",
            "warning",
            "If that field is not a row name, every column is shifted by one.",
        )
        return ["", *header.names], (notice,)
    return [*header.names, ""] if has_trailing_delimiter and not has_row_names else header.names, ()


def _parse_block(
    block: str, header: list[str], delimiter: str, types: dict[str, pa.DataType]
) -> pd.DataFrame:
    buffer = pa.BufferOutputStream()
    buffer.write(block.encode())
    buffer.write(b"\n")
    buffer_size = buffer.tell() + 1
    table = arrow_csv.read_csv(
        buffer.getvalue(),
        arrow_csv.ReadOptions(column_names=header, block_size=buffer_size, use_threads=False),
        arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        arrow_csv.ConvertOptions(
            include_columns=list(types), column_types=types, null_values=[""], strings_can_be_null=True
        ),
    )
    return table.to_pandas()


def _check_field_counts(
    block: str, field_count: int, delimiter: str, file_name: str, line_offset: int
) -> None:
    rows = csv.reader(io.StringIO(block, newline=""), delimiter=delimiter)
    for row in rows:
        if len(row) != field_count and "".join(row).strip(" \t\x1a"):
            limits.check_column_count(file_name, len(row))
            raise DataError(
                f"{file_name}, line {line_offset + rows.line_num}: there are {len(row)} fields, but the "
                f"header has {field_count}: {delimiter.join(row)[:60]!r}. Remove or fix the line, and "
                f"check `delimiter` (read as {delimiter!r})."
            )


def _parse_header(leading_lines: list[str], delimiter: str, expected_column: str | None) -> _HeaderCandidate:
    """Return the header found in `leading_lines` when they are split at `delimiter`."""
    reader = csv.reader(leading_lines, delimiter=delimiter)
    try:
        rows, last_lines = zip(*((row, reader.line_num) for row in reader), strict=True)
    except csv.Error:
        # The wrong delimiter can make a field exceed `csv.field_size_limit`.
        return _HeaderCandidate(delimiter, [leading_lines[0]], 1, has_expected_column=False, data_rows=[])
    row_index, has_expected_column = find_header(rows, expected_column)
    # The last row may be cut off inside a quoted field.
    complete_rows = rows[:-1] if len(leading_lines) == HEADER_SEARCH_ROWS else rows
    data_rows = [row for row in complete_rows[row_index + 1 :] if "".join(row).strip()]
    return _HeaderCandidate(delimiter, rows[row_index], last_lines[row_index], has_expected_column, data_rows)
