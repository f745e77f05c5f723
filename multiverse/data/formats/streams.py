"""Streams of text files, with transparent decompression."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from multiverse.errors import DataError, format_list


def _open_single_zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [
            name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
        ]
        if len(members) != 1:
            raise DataError(
                f"{path.name} holds {len(members)} files ({format_list(members)}). Unpack it, and name one."
            )
        return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_single_zip_member,
}

# UTF-32's little-endian mark starts with UTF-16's, so it is tested first.
_ENCODINGS_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def open_text_stream(path: Path, encoding: str, errors: str = "strict") -> io.TextIOWrapper:
    """Open `path` in the encoding of its byte-order mark, or else in `encoding`; line ends are kept."""
    with open_binary_stream(path) as stream:
        signature = stream.read(len(codecs.BOM_UTF32))
    encoding = next(
        (name for mark, name in _ENCODINGS_BY_BOM.items() if signature.startswith(mark)), encoding
    )
    return io.TextIOWrapper(open_binary_stream(path), encoding=encoding, errors=errors, newline="")


def open_binary_stream(path: Path) -> IO[bytes]:
    open_compressed = DECOMPRESSORS.get(path.suffix.lower())
    return open_compressed(path) if open_compressed else path.open("rb")
