"""What a grid does not test: incompatible cells, and options that are never active.

Both refer to the full grid, even if only a part of it is run.
"""

from collections import Counter
from collections.abc import Container, Iterator

import numpy as np

from multiverse.spec.grid.merging import MergedCells
from multiverse.spec.grid.sampling import enumerate_cells, find_cells_with_option
from multiverse.spec.grid.space import INACTIVE, MAX_SCANNED_CELLS, GridAxis, GridSpace
from multiverse.spec.grid.universes import Incompatibility, UntestedOption
from multiverse.spec.option_parameters import format_label
from multiverse.spec.options import GridRules


def count_incompatibilities(space: GridSpace, merged: MergedCells) -> tuple[Incompatibility, ...]:
    """Count the incompatible cells by reason, most frequent first. A large grid's counts are estimated."""
    if merged.is_full_grid:
        return tuple(
            Incompatibility(reason, count) for reason, count in merged.incompatibility_counts.most_common()
        )
    is_estimated = space.size > MAX_SCANNED_CELLS
    cells = space.remove_excluded(space.draw_uniform_cells()) if is_estimated else enumerate_cells(space)
    reason_counts = Counter(space.find_incompatibility(space.mask_inactive(cell)) for cell in cells.tolist())
    return tuple(
        Incompatibility(
            reason, count * space.size // MAX_SCANNED_CELLS if is_estimated else count, is_estimated
        )
        for reason, count in reason_counts.most_common()
        if reason
    )


def find_untested(space: GridSpace, merged: MergedCells) -> tuple[UntestedOption, ...]:
    """Return the listed choices and options that have no effect in any cell."""
    active_indices = np.array(list(merged.active_indices_by_id.values()), dtype=np.int32)
    untested = []
    for axis_index, axis in enumerate(space.axes):
        used_indices = set(active_indices[:, axis_index].tolist())
        reasons_by_index = {}
        for option_index in range(len(axis.options)):
            if option_index not in used_indices:
                reason = _explain_inactivity(space, merged, axis_index, option_index)
                if reason:
                    reasons_by_index[option_index] = reason
        if len(reasons_by_index) == len(axis.options):
            untested.append(
                UntestedOption(axis.choice, None, reasons_by_index[space.reference_cell[axis_index]])
            )
            continue
        for option_index, reason in reasons_by_index.items():
            untested.append(UntestedOption(axis.choice, axis.grid_options[option_index].label, reason))
        untested += [dropped for dropped in space.dropped_options if dropped.choice == axis.choice]
        untested += _find_reduced_options(axis, space.rules, reasons_by_index)
    return tuple(untested)


def _explain_inactivity(
    space: GridSpace, merged: MergedCells, axis_index: int, option_index: int
) -> str | None:
    """Return why an option is active in no valid cell, or None if it is active in one."""
    if merged.is_full_grid:
        partitions = (merged.cells, merged.incompatible_cells)
        cells = np.concatenate([part[part[:, axis_index] == option_index] for part in partitions])
    else:
        cells = find_cells_with_option(space, axis_index, option_index)
    if not len(cells):
        return "every cell with it is excluded"
    incompatibility_counts: Counter[str] = Counter()
    for cell in cells:
        active_indices = space.mask_inactive(cell.tolist())
        if active_indices[axis_index] == INACTIVE:
            continue
        reason = space.find_incompatibility(active_indices)
        if not reason:
            return None
        incompatibility_counts[reason] += 1
    if incompatibility_counts:
        return incompatibility_counts.most_common(1)[0][0]
    inactive_choices = space.rules.find_inactive_choices(space.get_options(cells[0].tolist()))
    return inactive_choices[space.axes[axis_index].choice]


def _find_reduced_options(
    axis: GridAxis, rules: GridRules, inactive_indices: Container[int]
) -> Iterator[UntestedOption]:
    """Yield the options that are run, but that the data reduce to a simpler option that is not listed."""
    for option_index, option in enumerate(axis.options):
        if option_index in inactive_indices:
            continue
        effective_option = rules.get_effective_option(option)
        if effective_option != option:
            reason = f"on these data it is identical to {format_label(effective_option)}"
            yield UntestedOption(axis.choice, axis.grid_options[option_index].label, reason)
