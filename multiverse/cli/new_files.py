"""Write the set of new files of `init` or `simulate`: all of them, or none."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import typer
lazy import pyarrow as pa
lazy from pyarrow import csv

from multiverse.errors import DataError, format_list
from multiverse.files.atomic import delete_file, open_output
lazy from multiverse.results.tables.io import select_csv_encoding


def write_new_files(contents: Mapping[Path, Any], private_paths: Collection[Path] = ()) -> None:
    """Write each string or DataFrame to its path. If a path exists or a write fails, leave no new file."""
    existing_paths = [path for path in contents if path.resolve().exists() or path.is_symlink()]
    if existing_paths:
        raise DataError(
            f"Nothing was written, because it would replace {format_list(existing_paths)}. "
            "Pass a different --out."
        )
    with ExitStack() as rollback:
        # The spec comes last, so that even after a kill it never names a missing file.
        for path in sorted(contents, key=lambda path: path.suffix.lower() in (".yaml", ".yml")):
            with open_output(path, private=path in private_paths) as file:
                _write_content(file, contents[path], path.suffix)
                rollback.callback(delete_file, path)
        rollback.pop_all()
    for path in contents:
        typer.echo(f"Wrote {path}")


def _write_content(file: BinaryIO, content: Any, suffix: str) -> None:
    if isinstance(content, str):
        file.write(content.encode(select_csv_encoding([content]) if suffix == ".csv" else "utf-8"))
    elif suffix == ".parquet":
        content.to_parquet(file, index=False)
    else:
        csv.write_csv(pa.Table.from_pandas(content, preserve_index=False), file)
