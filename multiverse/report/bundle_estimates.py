"""Estimates, errors and ranks of the bundles' universes."""

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.inference.ensemble.ranks import compute_panel_ranks
from multiverse.inference.uncertainty import compute_error_variances
from multiverse.report.panels import Panel, PanelCollection


def compute_bundle_estimates(panels: PanelCollection, panel: Panel) -> dict[str, FloatArray]:
    """Return `estimate`, `se`, `le` and `rank`, of shape [bundle, country]; NaN unless its status is ok."""
    ensemble = panel.ensemble
    universe_indices = pd.Index(ensemble.universe_ids).get_indexer(panels.bundles["universe"])
    estimates = ensemble.estimates[universe_indices[:, None], panel.rows, panel.column]
    deviations = np.array(
        [ensemble.read_deviations(index)[panel.rows, panel.column] for index in universe_indices]
    )
    is_degenerate = ensemble.is_degenerate[universe_indices]
    estimates[is_degenerate], deviations[is_degenerate] = np.nan, np.nan
    errors = compute_error_variances(ensemble.layout, deviations).build_error_columns()
    ranks = np.where(np.isnan(estimates), np.nan, compute_panel_ranks(estimates.T).T)
    return {"estimate": estimates, "se": errors["se"], "le": errors["le"], "rank": ranks}
