"""Read and write deviations/: one array of all estimates, and the deviations in chunked NumPy files."""

from math import prod
from pathlib import Path
from typing import Literal

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.errors import ResultsError
from multiverse.inference.layout import Layout, get_estimate_shape
from multiverse.inference.uncertainty import get_deviation_slices
from multiverse.results.manifest import DEVIATIONS_DIRECTORY_NAME
from multiverse.results.replacement import locate_file

ESTIMATES_FILE_NAME = f"{DEVIATIONS_DIRECTORY_NAME}/estimates.npy"
MAX_CHUNK_BYTES = 16 * 2**20
MAX_CHUNK_SIZE = 128
FLOAT32 = np.dtype("<f4")


def get_deviation_shape(layout: Layout) -> tuple[int, int, int]:
    """Return the shape [row, statistic, deviation] of one universe's deviations."""
    return *get_estimate_shape(layout), get_deviation_slices(layout)[-1].stop


class ChunkWriter:
    """A writer that stores deviations by universe index, so the files do not depend on completion order."""

    def __init__(self, directory: Path, layout: Layout, universe_count: int) -> None:
        self._directory, self._universe_count = directory, universe_count
        self._shape = get_deviation_shape(layout)
        self._bytes_per_universe = prod(self._shape) * FLOAT32.itemsize
        self._header_sizes: dict[int, int] = {}
        self.chunk_size = int(np.clip(MAX_CHUNK_BYTES // max(self._bytes_per_universe, 1), 1, MAX_CHUNK_SIZE))
        (directory / DEVIATIONS_DIRECTORY_NAME).mkdir()

    def write_deviations(self, universe_index: int, deviations: FloatArray | None) -> None:
        """Write `deviations` [row, statistic, deviation], or NaN if it is None (a failed universe)."""
        values = np.full(self._shape, np.nan, FLOAT32) if deviations is None else deviations
        if values.shape != self._shape:
            raise ValueError(f"`deviations` has shape {values.shape}; the layout requires {self._shape}.")
        chunk_index, index_in_chunk = divmod(universe_index, self.chunk_size)
        # No memory map: on a full disk it would crash the process instead of raising OSError.
        is_new_chunk = chunk_index not in self._header_sizes
        with (self._directory / get_chunk_name(chunk_index)).open("wb" if is_new_chunk else "r+b") as file:
            if is_new_chunk:
                chunk_length = min(self.chunk_size, self._universe_count - chunk_index * self.chunk_size)
                header = {"descr": FLOAT32.str, "fortran_order": False, "shape": (chunk_length, *self._shape)}
                np.lib.format.write_array_header_1_0(file, header)
                self._header_sizes[chunk_index] = file.tell()
            file.seek(self._header_sizes[chunk_index] + index_in_chunk * self._bytes_per_universe)
            file.write(np.ascontiguousarray(values, FLOAT32).data)


def write_estimates(directory: Path, estimates: FloatArray) -> None:
    np.save(directory / ESTIMATES_FILE_NAME, estimates)


def read_estimates(directory: Path) -> FloatArray:
    """Read the estimates [universe, row, statistic]."""
    return _load_array(locate_file(directory, ESTIMATES_FILE_NAME), None)


def read_chunk(directory: Path, chunk_index: int) -> FloatArray:
    """Memory-map a chunk [universe, row, statistic, deviation]; only accessed pages are read."""
    return _load_array(locate_file(directory, get_chunk_name(chunk_index)), "r")


def get_chunk_name(chunk_index: int) -> str:
    return f"{DEVIATIONS_DIRECTORY_NAME}/{chunk_index:05}.npy"


def _load_array(path: Path, mmap_mode: Literal["r"] | None) -> FloatArray:
    try:
        return np.asarray(np.load(path, mmap_mode))
    except (OSError, ValueError, EOFError) as error:
        raise ResultsError(f"{path} is missing or damaged ({error}). Run the spec again.") from error
