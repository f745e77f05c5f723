"""Selection of the cells to run: all of them, a balanced sample, or a covering set for a smoke run.

Arrays of cells have the shape [cell, axis], and hold option indices.
"""

from collections.abc import Iterator
from itertools import islice
from math import prod

import numpy as np

# scipy.stats takes most of a second to import, and only sampled runs need it.
lazy from scipy.stats import qmc

from multiverse.arrays import FloatArray, IntArray
from multiverse.spec.grid.space import INACTIVE, GridSpace, OptionIndices
from multiverse.spec.grid.universes import compute_shares

MAX_DRAWS = 2**19
# The number of cells searched for one in which an option is active. Smaller grids are searched in full.
MAX_PROBED_CELLS = 4096
# The number of cells among which a smoke run selects the one that covers the most new options.
MAX_SMOKE_CANDIDATES = 64
_SOBOL_BATCH_SIZE = 4096


def enumerate_cells(space: GridSpace) -> IntArray:
    """Return all cells that the spec does not exclude, with the last choice varying fastest."""
    return space.remove_excluded(_enumerate_indices(space.shape))


def _enumerate_indices(shape: tuple[int, ...]) -> IntArray:
    return np.indices(shape, dtype=np.int32).reshape(len(shape), prod(shape)).T


def sample_cells(space: GridSpace, universe_count: int, seed: int) -> tuple[IntArray, FloatArray]:
    """Draw cells that cover `universe_count` distinct universes, and return them with expansion factors.

    Cells are drawn with replacement, with probability p equal to the product of their options'
    probabilities, until a draw would exceed `universe_count`. A cell that occurs k times in n draws,
    including draws of excluded cells, has the expansion factor k / (n p) (Hansen and Hurwitz, 1943). A
    merged universe thus gets its weight from how often any of its cells is drawn, and its other cells need
    not be enumerated. The reference cell is included with certainty, and has factor 1.

    The draws follow a scrambled Sobol' sequence. That balances options and pairs of options far better
    than independent draws do, and nests a smaller sample in a larger one with the same seed.
    """
    option_probabilities = _compute_option_probabilities(space)
    draw_counts = {space.reference_cell: 0}
    universe_ids = {space.compute_id(space.mask_inactive(space.reference_cell))}
    total_draws = 0
    for cell in islice(_generate_draws(space, option_probabilities, seed), MAX_DRAWS):
        if cell in draw_counts:
            draw_counts[cell] += 1
        elif cell is not None:
            active_indices = space.mask_inactive(cell)
            if not space.find_incompatibility(active_indices):
                universe_ids.add(space.compute_id(active_indices))
                if len(universe_ids) > universe_count:
                    break
                draw_counts[cell] = 1
        total_draws += 1

    sorted_cells = sorted(draw_counts)
    cells = np.array(sorted_cells, dtype=np.int32)
    axis_probabilities = [
        probabilities[option_indices]
        for probabilities, option_indices in zip(option_probabilities, cells.T, strict=True)
    ]
    expected_counts = max(total_draws, 1) * np.prod(axis_probabilities, axis=0)
    expansion_factors = np.array([draw_counts[cell] for cell in sorted_cells]) / expected_counts
    expansion_factors[sorted_cells.index(space.reference_cell)] = 1.0
    return cells, expansion_factors


def _compute_option_probabilities(space: GridSpace) -> list[FloatArray]:
    """Average the equal and the declared shares, so that one sample serves both weighting schemes."""
    declared_weights = space.declared_weights or {}
    return [
        (equal_shares + compute_shares(axis.grid_options, declared_weights.get(axis.choice, {}))) / 2
        for axis, equal_shares in zip(space.axes, space.equal_shares, strict=True)
    ]


def _generate_draws(
    space: GridSpace, option_probabilities: list[FloatArray], seed: int
) -> Iterator[OptionIndices | None]:
    """Yield an infinite sequence of cells, with None for an excluded one."""
    sequence = qmc.Sobol(len(option_probabilities), rng=seed)
    bin_edges = [np.cumsum(probabilities)[:-1] for probabilities in option_probabilities]
    while True:
        points = sequence.random(_SOBOL_BATCH_SIZE)
        cells = np.column_stack(
            [
                np.searchsorted(edges, coordinates, "right")
                for edges, coordinates in zip(bin_edges, points.T, strict=True)
            ]
        )
        for cell, is_allowed in zip(cells.tolist(), space.compute_allowed_mask(cells), strict=True):
            yield tuple(cell) if is_allowed else None


def find_cells_with_option(space: GridSpace, axis_index: int, option_index: int) -> IntArray:
    """Return the non-excluded cells with one option: all, or a random subset beyond `MAX_PROBED_CELLS`."""
    slice_shape = (*space.shape[:axis_index], 1, *space.shape[axis_index + 1 :])
    if prod(slice_shape) <= MAX_PROBED_CELLS:
        cells = _enumerate_indices(slice_shape).copy()
    else:
        # Uniform over names, not labels: one `separate` must not be missed among 100 cutoffs of `partial`.
        generator = np.random.default_rng([axis_index, option_index])
        cells = np.column_stack(
            [generator.choice(len(shares), MAX_PROBED_CELLS, p=shares) for shares in space.equal_shares]
        )
        cells[0] = space.reference_cell
    cells[:, axis_index] = option_index
    return space.remove_excluded(cells)


def select_smoke_cells(space: GridSpace) -> IntArray:
    """Select the reference cell, then a greedy cover of every option that is active in some cell."""
    uncovered_masks = [np.ones(axis_length, dtype=bool) for axis_length in space.shape]
    selected_cells = []

    def select_cell(cell: OptionIndices) -> None:
        selected_cells.append(cell)
        for is_uncovered, index in zip(uncovered_masks, space.mask_inactive(cell), strict=True):
            if index != INACTIVE:
                is_uncovered[index] = False

    def count_uncovered(active_indices: OptionIndices) -> int:
        return sum(
            index != INACTIVE and bool(is_uncovered[index])
            for is_uncovered, index in zip(uncovered_masks, active_indices, strict=True)
        )

    def generate_candidates(axis_index: int, option_index: int) -> Iterator[tuple[OptionIndices, int]]:
        """Yield the valid cells in which the option is active, with their counts of uncovered options."""
        cells = find_cells_with_option(space, axis_index, option_index)
        # These are upper bounds, because they also count inactive options.
        coverage_bounds = np.sum(
            [is_uncovered[indices] for is_uncovered, indices in zip(uncovered_masks, cells.T, strict=True)],
            axis=0,
        )
        for row in cells[np.argsort(-coverage_bounds, kind="stable")]:
            cell = tuple(row.tolist())
            active_indices = space.mask_inactive(cell)
            if active_indices[axis_index] != INACTIVE and not space.find_incompatibility(active_indices):
                yield cell, count_uncovered(active_indices)

    select_cell(space.reference_cell)
    longest_axes_first = sorted(range(len(space.axes)), key=lambda index: -space.shape[index])
    for axis_index in longest_axes_first:
        for option_index in np.flatnonzero(uncovered_masks[axis_index]).tolist():
            candidates = list(islice(generate_candidates(axis_index, option_index), MAX_SMOKE_CANDIDATES))
            if candidates:
                best_cell, _ = max(candidates, key=lambda candidate: candidate[1])
                select_cell(best_cell)
    return np.array(selected_cells, dtype=np.int32)
