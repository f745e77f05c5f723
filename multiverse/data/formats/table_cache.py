"""A disk cache of parsed tables, for the formats that must be parsed whole.

An entry is an Arrow IPC file, keyed by the content of the input file, the version of rdata and the source of
the readers. It holds student data, so it is created with mode 600. Nothing is cached outside
`use_table_cache`.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path

lazy import pyarrow as pa

from multiverse.files.atomic import PRIVATE_DIRECTORY_MODE, open_atomic

TABLE_SUFFIX = ".table"

_cache_directory = ContextVar[Path | None]("table_cache_directory", default=None)


@contextmanager
def use_table_cache(directory: Path | None) -> Iterator[None]:
    """Cache the tables that are parsed within the context in `directory`; None disables the cache."""
    token = _cache_directory.set(directory)
    try:
        yield
    finally:
        _cache_directory.reset(token)


def get_or_parse_table(content: bytes, settings: object, parse: Callable[[], pa.Table]) -> pa.Table:
    """Return the cached table of the file `content` and the read `settings`, or else call `parse`.

    A corrupt entry is replaced, and a failed write is ignored: either only costs a parse.
    """
    directory = _cache_directory.get()
    if directory is None:
        return parse()
    digest = hashlib.sha256(content)
    digest.update(repr((settings, version("rdata"), _hash_reader_source())).encode())
    path = directory / f"{digest.hexdigest()[:32]}{TABLE_SUFFIX}"
    with suppress(OSError, pa.ArrowException):
        return _read_entry(path)
    table = parse()
    with suppress(OSError):
        _write_entry(path, table)
    return table


@cache
def _hash_reader_source() -> str:
    data_directory = Path(__file__).parents[1]
    paths = sorted([*data_directory.glob("formats/**/*.py"), *data_directory.glob("preparation/*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def _read_entry(path: Path) -> pa.Table:
    """Read an entry: a SHA-256 checksum, which Arrow's format lacks, followed by the IPC stream."""
    with path.open("rb") as file:
        checksum, payload = file.read(hashlib.sha256().digest_size), file.read()
    if checksum != hashlib.sha256(payload).digest():
        raise OSError(f"checksum mismatch in {path}")
    return pa.ipc.open_stream(payload, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def _write_entry(path: Path, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    payload = sink.getvalue()
    path.parent.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    with open_atomic(path, private=True, durable=False) as file:
        file.write(hashlib.sha256(payload).digest())
        file.write(payload)
