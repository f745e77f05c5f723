"""Opening of files and DataFrames as sources. The file extension selects the reader."""

import glob
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from multiverse.data.formats import limits
from multiverse.data.formats.source import Source
from multiverse.data.formats.streams import DECOMPRESSORS
from multiverse.errors import DataError, format_list, suggest_name
from multiverse.files.inputs import record_input
from multiverse.spec.schema.data import FileFormatSpec
lazy from multiverse.data.formats.delimited import open_delimited
lazy from multiverse.data.formats.fixed_width import open_fixed_width
lazy from multiverse.data.formats.parquet import open_parquet
lazy from multiverse.data.formats.r_data.reader import open_r_data
lazy from multiverse.data.formats.spreadsheet import open_spreadsheet
lazy from multiverse.data.formats.statistical import open_statistical

type Reader = Callable[[Path, FileFormatSpec, str | None], Source]

TEXT_EXTENSIONS = (".csv", ".tsv", ".tab", ".txt", ".dat")
FORMAT_BY_EXTENSION = (
    dict.fromkeys(TEXT_EXTENSIONS, "delimited")
    | dict.fromkeys((".parquet", ".pq"), "parquet")
    | dict.fromkeys((".sav", ".zsav", ".sas7bdat", ".xpt", ".dta"), "statistical")
    | dict.fromkeys((".rds", ".rda", ".rdata"), "r_data")
    | dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "spreadsheet")
)
# Evaluating a lazily imported name imports its module, so a lambda defers each until its format is opened.
_READER_GETTERS: dict[str, Callable[[], Reader]] = {
    "delimited": lambda: open_delimited,
    "fixed_width": lambda: open_fixed_width,
    "parquet": lambda: open_parquet,
    "r_data": lambda: open_r_data,
    "spreadsheet": lambda: open_spreadsheet,
    "statistical": lambda: open_statistical,
}


def get_extension(path: Path) -> str:
    """Return the lower-case format extension: `.csv` for both `a.CSV` and `a.csv.gz`."""
    if path.suffix.lower() in DECOMPRESSORS:
        return Path(path.stem).suffix.lower() or ".csv"
    return path.suffix.lower()


def open_sources(
    tables: Sequence[Any], directory: Path, keys: FileFormatSpec, expected_column: str | None = None
) -> list[Source]:
    """Open paths, glob patterns and DataFrames. `expected_column` helps to locate the header or sheet."""
    sources = []
    for index, table in enumerate(tables):
        if isinstance(table, str):
            sources += [
                _open_file(path, directory, keys, expected_column) for path in find_files(table, directory)
            ]
        else:
            name = "the DataFrame" if len(tables) == 1 else f"DataFrame {index + 1}"
            sources.append(wrap_dataframe(name, table))
    return [replace(source, decimal=keys.decimal) for source in sources] if keys.decimal else sources


def wrap_dataframe(name: str, frame: pd.DataFrame) -> Source:
    """Wrap `frame` as a source with a single chunk."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"Expected a path or a pandas DataFrame, not {type(frame).__name__}.")
    if frame.columns.inferred_type != "string":
        frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    return Source(name, tuple(frame.columns.tolist()), lambda columns, numeric_columns: iter([frame]))


def find_files(pattern: str, directory: Path) -> list[Path]:
    """Return the sorted files that match a path or glob `pattern` relative to `directory`.

    They are recorded as inputs, which no output of the command may replace.
    """
    paths = _match_files(pattern, directory)
    for path in paths:
        record_input(path)
    return paths


def _match_files(pattern: str, directory: Path) -> list[Path]:
    with _translate_read_errors(pattern):
        path = directory / Path(pattern).expanduser()
        if path.is_file():
            return [path]
        if path.is_dir():
            raise DataError(
                f"{path} is a directory. Name its files, for example '{Path(pattern) / '*.sav'}'."
            )
        # Path.glob takes no absolute pattern.
        matches = glob.glob(str(Path(pattern).expanduser()), root_dir=directory)  # noqa: PTH207
        files = sorted(directory / match for match in matches if (directory / match).is_file())
        if files:
            return files
        sibling_names = sorted(file.name for file in path.parent.iterdir()) if path.parent.is_dir() else None
    if sibling_names is None:
        raise DataError(
            f"No file matches '{pattern}': there is no directory {path.parent}. Paths are relative to "
            "the spec."
        )
    if glob.escape(pattern) == pattern and sibling_names:
        raise DataError(f"There is no file {path}. {suggest_name(path.name, sibling_names)}")
    raise DataError(
        f"No file matches '{pattern}'. The directory {path.parent} has "
        f"{format_list(sibling_names) or 'no files'}."
    )


def _open_file(path: Path, directory: Path, keys: FileFormatSpec, expected_column: str | None) -> Source:
    file_extension = get_extension(path)
    if file_extension not in FORMAT_BY_EXTENSION:
        raise DataError(
            f"{path.name}: the format '{file_extension}' is unknown. Known: "
            f"{format_list(FORMAT_BY_EXTENSION, len(FORMAT_BY_EXTENSION))}."
        )
    if path.suffix.lower() in DECOMPRESSORS and file_extension not in TEXT_EXTENSIONS:
        raise DataError(f"{path.name}: only text files can be read while compressed. Unpack it first.")
    format_name = FORMAT_BY_EXTENSION[file_extension]
    if keys.control:
        keys = keys.model_copy(update={"control": str(find_files(keys.control, directory)[0])})
        format_name = "fixed_width" if file_extension in TEXT_EXTENSIONS else format_name
    with _translate_read_errors(path.name):
        open_table = _READER_GETTERS[format_name]()
        source = open_table(path, keys, expected_column)
    limits.check_column_count(path.name, len(source.columns))
    row_limit = limits.get_row_limit(keys, source.columns)

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        row_count = 0
        with _translate_read_errors(path.name):
            for chunk in source.iter_chunks(columns, numeric_columns):
                row_count += len(chunk)
                limits.check_row_count(path.name, row_count, row_limit)
                yield chunk
                del chunk

    return replace(source, iter_chunks=iter_chunks)


def _describe_bytes(error: Exception) -> str:
    """Return a parenthesis with the undecodable bytes and their context, if `error` has them."""
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return (
        f" ({error.encoding} cannot decode {bytes(error.object[max(0, error.start - 8) : error.end + 8])!r})"
    )


@contextmanager
def _translate_read_errors(file_name: str) -> Iterator[None]:
    """Convert exceptions to `DataError`; the reader libraries raise arbitrary types on a corrupt file."""
    try:
        yield
    except DataError, ImportError:
        raise
    except MemoryError as error:
        raise DataError(
            f"There is not enough memory to read {file_name}. Save it as Parquet or CSV, which are read in "
            "chunks, or use a machine with more memory."
        ) from error
    except Exception as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        if isinstance(error, UnicodeError) or "UTF8" in detail or "encoding" in detail:
            raise DataError(
                f"{file_name} is not in the expected text encoding{_describe_bytes(error)}. Set `encoding` "
                "beside the file's "
                "name in the spec, or pass `--encoding` to `multiverse init`: usually cp1252 for a file from "
                "Windows."
            ) from error
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"{file_name} cannot be read: {error.strerror}.") from error
        raise DataError(
            f"{file_name} cannot be read ({detail}). Is it complete, and in the format that its "
            "extension says?"
        ) from error
