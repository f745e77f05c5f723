"""The effects of single changes to the reference cell."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.factors import FACTOR_SEPARATOR
from multiverse.inference.layout import build_row_table, build_string_array, get_estimate_shape
from multiverse.inference.uncertainty import compute_error_variances


@dataclass(frozen=True)
class _SingleChange:
    """A cell that differs from the reference in one factor. `note` explains a missing universe."""

    choice: str
    option_label: str
    universe_index: int | None
    note: str


def build_effect_table(ensemble: Ensemble) -> pd.DataFrame:
    """Build the change in each estimate, with its errors, when one factor of the reference cell changes."""
    layout, reference_index = ensemble.layout, ensemble.reference_index
    changes = list(_iter_single_changes(ensemble))
    column_names = [
        "effect",
        *compute_error_variances(layout, ensemble.read_deviations(0)).build_error_columns(),
        "df",
        "lower",
        "upper",
    ]
    columns = {name: np.full((*get_estimate_shape(layout), len(changes)), np.nan) for name in column_names}
    dfs = layout.sampling_df[:, None], layout.linking_df[:, None]
    for index, change in enumerate(changes):
        if change.universe_index is None or reference_index is None:
            continue
        effect = ensemble.estimates[change.universe_index] - ensemble.estimates[reference_index]
        deviations = ensemble.read_deviations(change.universe_index) - ensemble.read_deviations(
            reference_index
        )
        error_variances = compute_error_variances(layout, deviations)
        interval = error_variances.compute_interval(effect, *dfs)
        for name, values in {"effect": effect, **error_variances.build_error_columns(), **interval}.items():
            columns[name][..., index] = values
    inner_keys = {
        "choice": build_string_array(change.choice for change in changes),
        "option": build_string_array(change.option_label for change in changes),
        "universe": build_string_array(
            None if change.universe_index is None else ensemble.universe_ids[change.universe_index]
            for change in changes
        ),
        "note": build_string_array(change.note for change in changes),
    }
    table = build_row_table(layout, columns, inner_keys)
    return table.assign(note=table.pop("note"))


def _iter_single_changes(ensemble: Ensemble) -> Iterator[_SingleChange]:
    """Yield a change for each option outside the reference cell, then the joint ones of tied choices."""
    cells = ensemble.cells
    is_changed = cells.option_indices != cells.reference_cell
    change_counts = is_changed.sum(axis=1)
    for choice_index, (choice, options) in enumerate(cells.grid_options.items()):
        universe_by_option = {
            cells.option_indices[cell, choice_index]: int(cells.universe_indices[cell])
            for cell in np.flatnonzero((change_counts == 1) & is_changed[:, choice_index])
        }
        for option_index, option in enumerate(options):
            if option_index != cells.reference_cell[choice_index]:
                yield _build_change(ensemble, choice, option.label, universe_by_option.get(option_index))

    grid_options = list(cells.grid_options.values())
    for factor in ensemble.factors:
        is_within_factor = is_changed[:, factor.choice_indices].sum(axis=1) == change_counts
        for cell in np.flatnonzero(is_within_factor & (change_counts > 1)):
            indices = factor.choice_indices
            labels = (grid_options[index][cells.option_indices[cell, index]].label for index in indices)
            yield _build_change(
                ensemble, factor.name, FACTOR_SEPARATOR.join(labels), int(cells.universe_indices[cell])
            )


def _build_change(ensemble: Ensemble, choice: str, label: str, universe_index: int | None) -> _SingleChange:
    if ensemble.reference_index is None:
        note = f"the reference universe {ensemble.describe_missing_reference()}"
    elif universe_index is None:
        note = "this cell was excluded or not run"
    elif universe_index == ensemble.reference_index:
        note = "untested: this option cannot act in the reference universe"
    elif ensemble.is_degenerate[universe_index]:
        note = "this universe is degenerate"
    else:
        note = "" if ensemble.is_finished[universe_index] else "this universe failed"
    return _SingleChange(choice, label, None if note else universe_index, note)
