"""The estimates and deviations of all universes of a run, as arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.inference.ensemble.factors import Factor, find_factors
from multiverse.inference.layout import Layout
from multiverse.spec.grid.universes import GridCells, UntestedOption

UNIVERSES_PER_BLOCK = 128
"""Estimates are processed in blocks, so that the whole array is never copied."""


def split_into_blocks(universe_indices: IntArray) -> Iterator[IntArray]:
    for start in range(0, len(universe_indices), UNIVERSES_PER_BLOCK):
        yield universe_indices[start : start + UNIVERSES_PER_BLOCK]


@dataclass(frozen=True)
class Ensemble:
    """All universes of a run. `estimates[universe, row, statistic]` is in grid order, NaN for failures.

    `is_degenerate[universe]` marks those whose estimates are stored, but enter no summary.

    The deviations are too large to hold in memory. `read_chunk(k)` returns those of the `chunk_size`
    universes starting at `k * chunk_size`, as [universe, row, statistic, deviation].
    """

    layout: Layout
    cells: GridCells
    untested: tuple[UntestedOption, ...]
    universe_ids: tuple[str, ...]
    reference_id: str
    estimates: FloatArray
    is_degenerate: BoolArray
    chunk_size: int
    read_chunk: Callable[[int], FloatArray]

    @cached_property
    def has_estimates(self) -> BoolArray:
        return ~np.isnan(self.estimates[:, 0, 0])

    @cached_property
    def is_finished(self) -> BoolArray:
        """The mask of the universes in summaries: neither degenerate, nor added for a bundle."""
        has_cell = np.bincount(self.cells.universe_indices, minlength=len(self.universe_ids)) > 0
        return self.has_estimates & has_cell & ~self.is_degenerate

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return find_factors(self.cells)

    @cached_property
    def reference_index(self) -> int | None:
        """The index of the reference universe, or None if it failed, is degenerate or was not run."""
        if self.reference_id not in self.universe_ids:
            return None
        index = self.universe_ids.index(self.reference_id)
        return index if self.is_finished[index] else None

    def describe_missing_reference(self) -> str:
        """Return why `reference_index` is None, as a predicate of "the reference universe"."""
        if self.reference_id not in self.universe_ids:
            return "was not run"
        return "is degenerate" if self.is_degenerate[self.universe_ids.index(self.reference_id)] else "failed"

    def iter_blocks(self) -> Iterator[IntArray]:
        """Yield the indices of the finished universes in blocks, without reading deviations."""
        return split_into_blocks(np.flatnonzero(self.is_finished))

    def iter_chunks(
        self,
        rows: slice | list[int] | IntArray = slice(None),
        columns: slice = slice(None),
        *,
        include_added: bool = False,
    ) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield the indices of each chunk's finished universes, and their deviations in `rows` and `columns`.

        If `include_added` is true, degenerate universes and those added for bundles are included.
        """
        universe_mask = self.has_estimates if include_added else self.is_finished
        for chunk_index, start in enumerate(range(0, len(self.universe_ids), self.chunk_size)):
            chunk_mask = universe_mask[start : start + self.chunk_size]
            if not chunk_mask.any():
                continue
            deviations = self.read_chunk(chunk_index)[:, rows, columns]
            if not chunk_mask.all():
                deviations = deviations[chunk_mask]
            yield start + np.flatnonzero(chunk_mask), deviations

    def read_deviations(self, universe_index: int) -> FloatArray:
        """Read one universe's deviations [row, statistic, deviation] as float64."""
        chunk_index, offset = divmod(universe_index, self.chunk_size)
        return self.read_chunk(chunk_index)[offset].astype(np.float64)
