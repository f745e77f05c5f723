"""The table `influence`: the units whose exclusion moves an estimate of the reference universe."""

import numpy as np
import pandas as pd

from multiverse.inference.layout import Layout, build_row_table, build_string_array, get_estimate_shape
from multiverse.inference.universe_result import MIN_INFLUENCE, UnitInfluence


def build_influence_table(layout: Layout, influence: UnitInfluence | None) -> pd.DataFrame:
    """Build a row for each effect above `MIN_INFLUENCE`, largest first within each estimate.

    The table is empty if `influence` is None.
    """
    if influence is None:
        no_effects = np.zeros((0, *get_estimate_shape(layout)))
        influence = UnitInfluence(no_effects, (), no_effects.astype(int))
    units, rows, statistics = np.nonzero(np.abs(influence.effects) > MIN_INFLUENCE)
    effects = influence.effects[units, rows, statistics]
    estimate_indices = np.ravel_multi_index((rows, statistics), get_estimate_shape(layout))
    # The item index -1 selects the appended missing value.
    item_names = build_string_array([*influence.item_names, None])
    table = (
        build_row_table(layout, {})
        .take(estimate_indices)
        .assign(
            unit=build_string_array(layout.units).take(units),
            item=item_names.take(influence.item_indices[units, rows, statistics]),
            effect=effects,
        )
    )
    return table.take(np.lexsort((-np.abs(effects), estimate_indices))).reset_index(drop=True)
