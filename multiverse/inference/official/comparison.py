"""The official values on the axes of a run, and the distance of its universes from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.layout import Layout, build_row_table, get_estimate_shape
from multiverse.spec.requests import WHOLE_GROUP

AGREEMENT_TOLERANCE = 1e-6
"""Values that differ by less than this, in points, are equal but for rounding."""


@dataclass(frozen=True)
class OfficialValues:
    """The official `estimate` and `se` [row, statistic]; NaN where there is none on the reporting scale."""

    estimate: FloatArray
    se: FloatArray


def align_official_values(layout: Layout, table: pd.DataFrame | None) -> OfficialValues:
    """Arrange the table `official` by `layout`. All values are NaN if `table` is None."""
    shape = get_estimate_shape(layout)
    if table is None:
        return OfficialValues(np.full(shape, np.nan), np.full(shape, np.nan))
    aligned = build_row_table(layout, {}).merge(table, how="left")
    return OfficialValues(*(aligned[name].to_numpy(float).reshape(shape) for name in ("estimate", "se")))


def add_official_columns(summary: pd.DataFrame, official: OfficialValues) -> pd.DataFrame:
    """Add `official`, `official_se` and `official_in_range` to a summary of all groups and trends."""
    summary = summary.assign(official=official.estimate.ravel(), official_se=official.se.ravel())
    excess = compute_range_excess(summary)
    return summary.assign(official_in_range=(excess == 0).astype("boolean").mask(excess.isna()))


def compute_range_excess(summary: pd.DataFrame) -> pd.Series:
    """Return `official` minus the nearer end of the universes' range; 0 within it, and NaN if unknown."""
    nearest = np.clip(summary["official"].to_numpy(), summary["minimum"], summary["maximum"])
    excess = summary["official"] - nearest
    return excess.mask(excess.abs() < AGREEMENT_TOLERANCE, 0)


def compute_official_distances(
    layout: Layout, estimates: FloatArray, official: OfficialValues, *, of_trends: bool = False
) -> FloatArray:
    """Return the distance of `estimates[universe, row, statistic]` from the official means.

    It is the root mean square over the whole groups, or their trends, that have an official mean, and
    NaN if there is none.
    """
    is_mean = np.array(
        [entry.kind == "mean" and entry.subgroup == WHOLE_GROUP for entry in layout.statistics]
    )
    is_trend = np.arange(len(official.estimate)) >= len(layout.groups)
    is_compared = np.outer(is_trend == of_trends, is_mean) & ~np.isnan(official.estimate)
    if not is_compared.any():
        return np.full(len(estimates), np.nan)
    return np.sqrt(np.mean((estimates[:, is_compared] - official.estimate[is_compared]) ** 2, axis=1))


def find_closest_universes(ensemble: Ensemble, official: OfficialValues) -> list[str]:
    """Return the ids of the universes with the least distance. Bundles count, and degenerate ones do not.

    Universes that differ only in `trend` have the same means, so the distance of the trends breaks ties.
    """
    is_candidate = ensemble.has_estimates & ~ensemble.is_degenerate
    for of_trends in (False, True):
        distances = compute_official_distances(
            ensemble.layout, ensemble.estimates, official, of_trends=of_trends
        )
        if np.isfinite(distances[is_candidate]).any():
            is_candidate &= distances <= distances[is_candidate].min() + AGREEMENT_TOLERANCE
        elif not of_trends:
            return []
    return [ensemble.universe_ids[index] for index in np.flatnonzero(is_candidate)]
