"""Construction of the `Grid` of universes to run, from a spec and the rules of its data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from multiverse.errors import SpecError, format_list
from multiverse.notices import Notice
from multiverse.spec.grid.bundle_matching import match_bundles
from multiverse.spec.grid.bundles import Bundle
from multiverse.spec.grid.coverage import count_incompatibilities, find_untested
from multiverse.spec.grid.merging import MAX_CELLS, MergedCells, merge_cells
from multiverse.spec.grid.sampling import enumerate_cells, sample_cells, select_smoke_cells
from multiverse.spec.grid.space import GridSpace
from multiverse.spec.grid.space_builder import build_grid_space
from multiverse.spec.grid.universes import Grid, GridCells
from multiverse.spec.loading import Spec
from multiverse.spec.options import Catalog, GridRules
from multiverse.spec.schema.root import MAX_UNIVERSES

# A grid with at most this many cells per sampled universe is enumerated first, as it may fit in the sample.
_MAX_CELLS_PER_SAMPLED_UNIVERSE = 50
_EXCLUDED_CELLS_CONSEQUENCE = "The summaries are over the remaining combinations of options."
_SAMPLE_HINT = "List fewer options, or run a balanced sample: add `sample: 1000`, or pass --sample 1000."


def build_grid(
    spec: Spec,
    catalog: Catalog,
    rules: GridRules,
    *,
    sample: int | None = None,
    smoke: bool = False,
    universe_id_prefix: str | None = None,
    bundles: Mapping[str, Bundle] | None = None,
) -> Grid:
    """Build the universes of a spec, or a subset of them.

    `sample` draws that many universes, and overrides the spec's `sample`. `smoke` selects a few that cover
    every option. A universe id, or a prefix of one, selects a single universe; in a grid too large to
    enumerate, it must be in the sample or the smoke run. `bundles` are matched against the universes, and
    added if the spec requests them.
    """
    if sample is not None and smoke:
        raise SpecError("`sample` and `smoke` are mutually exclusive: request one, not both.")
    if sample is not None and not 1 <= sample <= MAX_UNIVERSES:
        raise SpecError(f"`sample` must be from 1 to {MAX_UNIVERSES:,} universes, not {sample:,}.")
    space = build_grid_space(spec, catalog, rules)
    sample = sample or spec.sample
    if universe_id_prefix is not None and space.size <= MAX_CELLS and not (sample or smoke):
        merged = merge_cells(space, enumerate_cells(space), is_full_grid=True)
    elif smoke:
        merged = merge_cells(space, select_smoke_cells(space), is_full_grid=False)
    elif sample:
        merged = _merge_sample(space, sample, spec.request.seed)
    else:
        merged = _merge_full_grid(space, spec)
    untested = find_untested(space, merged)
    incompatibilities = count_incompatibilities(space, merged)
    incompatible_cell_count = sum(incompatibility.cell_count for incompatibility in incompatibilities)
    # An estimated count of incompatible cells can be too high.
    valid_cell_count = max(space.allowed_cell_count - incompatible_cell_count, len(merged.cells))
    if universe_id_prefix is not None:
        merged = _select_universe(space, merged, universe_id_prefix)
        spec = replace(spec, bundles=())

    cells = GridCells(
        grid_options={axis.choice: axis.grid_options for axis in space.axes},
        option_indices=merged.cells,
        universe_indices=merged.universe_indices,
        reference_cell=np.array(space.reference_cell, dtype=np.int32),
        sampling_frame_size=None if len(merged.cells) == valid_cell_count else valid_cell_count,
        expansion_factors=merged.expansion_factors,
    )
    if space.declared_weights and not cells.compute_weights(space.declared_weights).any():
        raise SpecError(
            spec.source_map.format_problem(
                ("weighting", "declared"), "every universe that is run has weight 0."
            )
        )
    universes = tuple(
        space.build_universe(active_indices, universe_id)
        for universe_id, active_indices in merged.active_indices_by_id.items()
    )
    bundle_matches, bundle_universes = match_bundles(spec, catalog, space, universes, bundles or {})
    return Grid(
        cells=cells,
        universes=(*universes, *bundle_universes),
        bundles=bundle_matches,
        reference_id=space.compute_id(space.mask_inactive(space.reference_cell)),
        excluded_cell_count=space.size - valid_cell_count,
        untested=untested,
        declared_weights=space.declared_weights,
        incompatibilities=incompatibilities,
        notices=(
            *(Notice(str(entry), "info", _EXCLUDED_CELLS_CONSEQUENCE) for entry in incompatibilities),
            *space.notices,
        ),
    )


def _merge_full_grid(space: GridSpace, spec: Spec) -> MergedCells:
    """Merge all cells. Raises `SpecError` above `MAX_CELLS` or `MAX_UNIVERSES`."""
    if space.size > MAX_CELLS:
        problem = f"the grid has {space.size:,} cells, and the limit is {MAX_CELLS:,}."
    else:
        merged = merge_cells(space, enumerate_cells(space), is_full_grid=True, max_universes=MAX_UNIVERSES)
        if merged.universe_count <= MAX_UNIVERSES:
            return merged
        problem = (
            f"{space.allowed_cell_count:,} cells make more universes than the limit of {MAX_UNIVERSES:,}."
        )
    raise SpecError(spec.source_map.format_problem(("choices",), f"{problem} {_SAMPLE_HINT}"))


def _merge_sample(space: GridSpace, universe_count: int, seed: int) -> MergedCells:
    """Merge a random sample of cells, or the full grid if it has at most `universe_count` universes."""
    if space.size <= min(MAX_CELLS, _MAX_CELLS_PER_SAMPLED_UNIVERSE * universe_count):
        merged = merge_cells(space, enumerate_cells(space), is_full_grid=True, max_universes=universe_count)
        if merged.universe_count <= universe_count:
            return merged
    cells, expansion_factors = sample_cells(space, universe_count, seed)
    return merge_cells(space, cells, is_full_grid=False, expansion_factors=expansion_factors)


def _select_universe(space: GridSpace, merged: MergedCells, id_prefix: str) -> MergedCells:
    """Select the universe whose id starts with `id_prefix`, searching the full grid if necessary."""
    matching_ids = _find_matching_ids(merged, id_prefix)
    if not matching_ids and not merged.is_full_grid and space.size <= MAX_CELLS:
        merged = merge_cells(space, enumerate_cells(space), is_full_grid=True)
        matching_ids = _find_matching_ids(merged, id_prefix)
    if not matching_ids:
        raise SpecError(f"No universe has the id '{id_prefix}'. `multiverse plan SPEC --list` shows the ids.")
    if len(matching_ids) > 1:
        raise SpecError(
            f"Several ids start with '{id_prefix}': {format_list(matching_ids)}. Use a longer prefix."
        )
    (universe_id,) = matching_ids
    universe_index = list(merged.active_indices_by_id).index(universe_id)
    cells = merged.cells[merged.universe_indices == universe_index]
    return replace(
        merged,
        cells=cells,
        universe_indices=np.zeros(len(cells), dtype=np.int32),
        active_indices_by_id={universe_id: merged.active_indices_by_id[universe_id]},
        is_full_grid=False,
        expansion_factors=None,
    )


def _find_matching_ids(merged: MergedCells, id_prefix: str) -> list[str]:
    prefix = id_prefix.strip().lower()
    return [universe_id for universe_id in merged.active_indices_by_id if universe_id.startswith(prefix)]
