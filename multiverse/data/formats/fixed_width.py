"""Reader of fixed-width text with an SPSS control file, the OECD's format for PISA up to 2012.

Each block of lines is sliced as one byte array, because pandas.read_fwf slices every field in Python.
"""

import codecs
import io
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from multiverse.data.formats.control_file import (
    MAX_CONTROL_CHARACTERS,
    ControlFile,
    FixedWidthField,
    parse_control_file,
)
from multiverse.data.formats.limits import get_row_limit
from multiverse.data.formats.source import Source
from multiverse.data.formats.streams import open_binary_stream, open_text_stream
from multiverse.data.formats.text_blocks import iter_line_blocks
from multiverse.data.preparation.conversion import build_categorical
from multiverse.errors import DataError
from multiverse.spec.schema.data import FileFormatSpec

_BLOCK_BYTES = 32 * 2**20
_BLANKS = b" \t\r\n\x1a"


def read_control_file(path: Path, encoding: str | None = None) -> ControlFile:
    with open_text_stream(path, encoding or "cp1252", errors="replace") as text:
        return parse_control_file(text.read(MAX_CONTROL_CHARACTERS + 1), path.name)


def open_fixed_width(path: Path, keys: FileFormatSpec, expected_column: str | None) -> Source:
    control_path = Path(keys.control or "")
    control = read_control_file(control_path, keys.encoding)
    last_field = max(control.fields.values(), key=lambda field: field.end)

    def iter_chunks(columns: Sequence[str], numeric_columns: Collection[str]) -> Iterator[pd.DataFrame]:
        required_width = max(control.fields[name].end for name in columns)
        row_limit = get_row_limit(keys, control.fields)
        # Field positions count bytes, and Latin-1 maps each byte to one character.
        with io.TextIOWrapper(open_binary_stream(path), encoding="latin-1", newline="") as stream:
            for _, block in iter_line_blocks(stream, _BLOCK_BYTES, path.name, 0, row_limit):
                block_lines = block.encode("latin-1").removeprefix(codecs.BOM_UTF8).splitlines()
                lines = [line for line in block_lines if line.strip(_BLANKS)]
                if not lines:
                    continue
                lengths = np.fromiter(map(len, lines), dtype=np.int64)
                longest_line = max(lines, key=len)
                if len(longest_line) <= last_field.start or longest_line[last_field.end :].strip(_BLANKS):
                    raise DataError(
                        f"{path.name} has lines of {len(longest_line):,} characters, but {control_path.name} "
                        f"describes {last_field.end:,}. Set `control` to the control file of this data file."
                    )
                # Trimmed trailing blanks shorten many lines; a few short lines indicate truncation.
                if lengths.min() < required_width and np.quantile(lengths, 0.1) == lengths.max():
                    raise DataError(
                        f"{path.name} has a line that is truncated: "
                        f"'{min(lines, key=len)[:40].decode('latin-1')}'. Fix it, or download the file again."
                    )
                line_bytes = (
                    np.array(lines, dtype=f"S{required_width}")
                    .view(np.uint8)
                    .reshape(len(lines), required_width)
                )
                encoding = keys.encoding or "cp1252"
                yield pd.DataFrame(
                    {
                        name: _extract_column(
                            line_bytes, control.fields[name], encoding, name in numeric_columns
                        )
                        for name in columns
                    }
                )

    return Source(path.name, tuple(control.fields), iter_chunks, control.labels, control.descriptions)


def _extract_column(line_bytes: np.ndarray, field: FixedWidthField, encoding: str, is_numeric: bool) -> Any:
    field_bytes = np.ascontiguousarray(line_bytes[:, field.start : field.end])
    if field_bytes.shape[1] == 1:
        value_indices, characters = pd.factorize(field_bytes[:, 0])
        return build_categorical(
            value_indices, (bytes([code]).decode(encoding).strip("\0 ") for code in characters)
        )
    strings = pa.array(field_bytes.view(f"S{field_bytes.shape[1]}")[:, 0])
    if not is_numeric and not field.decimals:
        encoded = strings.dictionary_encode()
        values = (value.decode(encoding).strip() for value in encoded.dictionary.to_pylist())
        return build_categorical(encoded.indices.to_numpy(), values)
    text = strings.cast(pa.string()).to_pandas().str.strip()
    if not field.decimals:
        return text
    return text.mask(text.str.fullmatch("-?[0-9]+"), text + f"e-{field.decimals}")
