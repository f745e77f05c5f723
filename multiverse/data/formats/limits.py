"""The size limits of an input table, which the readers check before they allocate memory for the excess.

Each is about ten times what the largest real file needs: PISA 2022's cognitive file has some 5,000 columns
and 600,000 students, who would take some 40 million rows in long layout.
"""

from collections.abc import Collection

from multiverse.data.preparation.conversion import normalize_name
from multiverse.errors import DataError
from multiverse.spec.schema.data import CycleSpec, FileFormatSpec

MAX_COLUMNS = 50_000
MAX_LINE_LENGTH = 4_000_000
MAX_ROWS = 10_000_000
MAX_LONG_ROWS = 400_000_000


def get_row_limit(keys: FileFormatSpec, columns: Collection[str]) -> int:
    """Return the row limit of a table. It is in long layout if it has `long`, or a column named `item`."""
    is_long = (isinstance(keys, CycleSpec) and keys.long) or "item" in map(normalize_name, columns)
    return MAX_LONG_ROWS if is_long else MAX_ROWS


def check_column_count(file_name: str, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise DataError(
            f"{file_name} has more than {MAX_COLUMNS:,} columns, which is the limit. It needs one row for "
            "each student; remove the columns that the spec does not use."
        )


def check_row_count(file_name: str, row_count: int, row_limit: int) -> None:
    if row_count > row_limit:
        raise DataError(
            f"{file_name} has more than {row_limit:,} rows, which is the limit. Split it by country or cycle."
        )


def check_line_length(file_name: str, line_number: int, line_length: int) -> None:
    if line_length > MAX_LINE_LENGTH:
        raise DataError(
            f"{file_name}, line {line_number:,}: the line has more than {MAX_LINE_LENGTH:,} characters, "
            "which is the limit. Check that the file is a table with a line break after each row."
        )
