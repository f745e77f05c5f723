"""Merging of the cells that differ only in inactive choices into universes."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.spec.grid.space import GridSpace, OptionIndices

MAX_CELLS = 500_000


@dataclass(frozen=True)
class MergedCells:
    """Cells grouped by universe, with the incompatible ones set apart."""

    # [cell, axis]: the option indices of the compatible cells.
    cells: IntArray
    # [cell]: an index into `active_indices_by_id`.
    universe_indices: IntArray
    active_indices_by_id: dict[str, OptionIndices]
    is_full_grid: bool
    incompatible_cells: IntArray
    # The number of incompatible cells for each reason.
    incompatibility_counts: Counter[str]
    expansion_factors: FloatArray | None = None

    @property
    def universe_count(self) -> int:
        return len(self.active_indices_by_id)


def merge_cells(
    space: GridSpace,
    cells: IntArray,
    *,
    is_full_grid: bool,
    expansion_factors: FloatArray | None = None,
    max_universes: int = MAX_CELLS,
) -> MergedCells:
    """Group `cells[cell, axis]` by universe id. Drops all later cells once above `max_universes`."""
    # A baseline option and an inactive choice hash alike, so distinct active indices can share an id.
    index_by_id: dict[str, int] = {}
    active_indices_by_id: dict[str, OptionIndices] = {}
    incompatibility_counts: Counter[str] = Counter()
    index_by_cell = []
    compute_id = cache(space.compute_id)
    for cell in cells:
        active_indices = space.mask_inactive(cell.tolist())
        reason = space.find_incompatibility(active_indices)
        if reason:
            incompatibility_counts[reason] += 1
            index_by_cell.append(-1)
            continue
        universe_id = compute_id(active_indices)
        active_indices_by_id.setdefault(universe_id, active_indices)
        index_by_cell.append(index_by_id.setdefault(universe_id, len(index_by_id)))
        if len(index_by_id) > max_universes:
            break
    universe_indices = np.array(index_by_cell, dtype=np.int32)
    visited_cells = cells[: len(index_by_cell)]
    is_compatible = universe_indices >= 0
    return MergedCells(
        cells=visited_cells[is_compatible],
        universe_indices=universe_indices[is_compatible],
        active_indices_by_id=active_indices_by_id,
        is_full_grid=is_full_grid,
        incompatible_cells=visited_cells[~is_compatible],
        incompatibility_counts=incompatibility_counts,
        expansion_factors=expansion_factors,
    )
