"""The factors of a grid: its choices, with those that excluded cells tie together counted as one."""

from dataclasses import dataclass
from itertools import combinations
from math import prod

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from multiverse.arrays import IntArray
from multiverse.spec.grid.universes import GridCells

FACTOR_SEPARATOR = " + "


@dataclass(frozen=True)
class Factor:
    """One choice, or several tied ones. `name` joins their names with `FACTOR_SEPARATOR`."""

    name: str
    choice_indices: tuple[int, ...]


def find_factors(cells: GridCells) -> tuple[Factor, ...]:
    """Return the factors in the order of their first choice.

    A total effect compares cells that differ in one factor alone. If such changes cannot lead from every cell
    to every other, the variance between the disconnected components belongs to no factor. The fewest factors
    whose joint change connects components are then merged, until one component is left. Excluded cells that
    leave the grid connected merge nothing.
    """
    names = list(cells.grid_options)
    partition: list[tuple[int, ...]] = [(index,) for index in range(len(names))]
    is_complete = len(cells.option_indices) == prod(map(len, cells.grid_options.values()))
    if cells.sampling_frame_size is None and not is_complete:
        while tied_parts := _find_tied_parts(cells.option_indices, partition):
            merged_part = tuple(sorted(index for part in tied_parts for index in part))
            partition = sorted([merged_part, *(part for part in partition if part not in tied_parts)])
    return tuple(Factor(FACTOR_SEPARATOR.join(names[index] for index in part), part) for part in partition)


def index_factor_options(cells: GridCells, factors: tuple[Factor, ...]) -> IntArray:
    """Return [cell, factor]: an index of the cell's option, or of its combination of tied options."""
    option_indices = np.empty((len(cells.option_indices), len(factors)), dtype=np.int64)
    for index, factor in enumerate(factors):
        option_indices[:, index] = assign_strata(cells.option_indices[:, factor.choice_indices])
    return option_indices


def assign_strata(option_indices: IntArray) -> IntArray:
    """Return a stratum index per cell, from 0, shared by cells with equal `option_indices[cell]`."""
    strata = np.zeros(len(option_indices), dtype=np.int64)
    for column in option_indices.T:
        option_count = int(column.max(initial=0)) + 1
        strata = np.unique(strata * option_count + column, return_inverse=True)[1]
    return strata


def find_first_cells(strata: IntArray) -> IntArray:
    """Return, for each cell, the index of the first cell in its stratum."""
    return np.unique(strata, return_index=True)[1][strata]


def _find_tied_parts(
    option_indices: IntArray, partition: list[tuple[int, ...]]
) -> tuple[tuple[int, ...], ...]:
    """Return the fewest parts of `partition` whose merger connects components; empty if there is only one."""

    def find_neighbors(*parts: tuple[int, ...]) -> IntArray:
        """Return each cell's first cell among those that differ from it only in `parts`."""
        free_choices = [index for part in parts for index in part]
        return find_first_cells(assign_strata(np.delete(option_indices, free_choices, axis=1)))

    neighbors_by_part = {part: find_neighbors(part) for part in partition}
    components = _label_components(list(neighbors_by_part.values()))
    if not components.any():
        return ()
    # A part that is fully crossed with the others cannot separate components.
    constrained_parts = [
        part
        for part, neighbors in neighbors_by_part.items()
        if len(np.unique(neighbors)) * (assign_strata(option_indices[:, part]).max() + 1) > len(neighbors)
    ]
    for part_count in range(2, len(constrained_parts)):
        connected_counts = {
            parts: np.count_nonzero(components[find_neighbors(*parts)] != components)
            for parts in combinations(constrained_parts, part_count)
        }
        if any(connected_counts.values()):
            return max(connected_counts, key=connected_counts.__getitem__)
    return tuple(constrained_parts)


def _label_components(neighbors: list[IntArray]) -> IntArray:
    """Label the connected components of the graph with an edge from each cell to `neighbors[k][cell]`."""
    cell_count = len(neighbors[0])
    sources, targets = np.tile(np.arange(cell_count), len(neighbors)), np.concatenate(neighbors)
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(cell_count, cell_count))
    return connected_components(graph, directed=False)[1]
