"""A record of the files that a command reads, so that none of its outputs can replace one.

Readers call `record_input`, and writers `require_not_input`. Both do nothing outside `track_inputs`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from multiverse.errors import ResultsError


@dataclass(frozen=True)
class _FileAccesses:
    inputs: list[Path] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)


_active_records = ContextVar[tuple[_FileAccesses, ...]]("active_file_records", default=())


@contextmanager
def track_inputs(known_inputs: Iterable[Path] = ()) -> Iterator[list[Path]]:
    """Yield the growing list of `known_inputs` and the files that are read in the context. Contexts nest."""
    record = _FileAccesses()
    token = _active_records.set((*_active_records.get(), record))
    try:
        for path in known_inputs:
            record_input(path)
        yield record.inputs
    finally:
        _active_records.reset(token)


def record_input(path: Path) -> None:
    """Protect `path` from being replaced. Raise `ResultsError` if it is a declared output."""
    for record in _active_records.get():
        for output_path in record.outputs:
            _require_different_files(output_path, path)
        record.inputs.append(path.absolute())


def declare_output(path: Path) -> None:
    """Announce that `path` will be written, so that a conflict with an input is raised before any work."""
    require_not_input(path)
    for record in _active_records.get():
        record.outputs.append(path.absolute())


def require_not_input(path: Path) -> None:
    """Raise `ResultsError` if `path` is a recorded input, under any name or through any link."""
    for input_path in {input_path for record in _active_records.get() for input_path in record.inputs}:
        _require_different_files(path, input_path)


def _require_different_files(output_path: Path, input_path: Path) -> None:
    # `resolve` also collapses `missing/..`, which `stat` rejects until the directory is created.
    with suppress(OSError):
        if output_path.resolve().samefile(input_path):
            raise ResultsError(
                f"{output_path} was not written, because it is the input file {input_path}. "
                "Choose another output path, or read the input from a copy."
            )
