"""Ranks, and their distribution over universes with and without sampling and linking error."""

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.layout import Layout, build_row_table, list_panels, select_group_rows
from multiverse.inference.uncertainty import compute_error_variances, get_deviation_slices, has_errors

DRAW_COUNT = 4000
"""A share estimated from this many draws has a standard error of at most 0.008."""


def compute_ranks(layout: Layout, estimates: FloatArray) -> FloatArray:
    """Rank `estimates[..., row, statistic]` within each panel; NaN where the estimate is NaN.

    1 is highest, and ties share the best rank.
    """
    ranks = [compute_panel_ranks(estimates[..., panel.rows, :]) for panel in list_panels(layout)]
    return np.where(np.isnan(estimates), np.nan, np.concatenate(ranks, axis=-2))


def build_rank_table(ensemble: Ensemble, weights: FloatArray, seed: int) -> pd.DataFrame:
    """Build `share` and `share_with_errors` for each group, statistic and rank that occurs."""
    layout = ensemble.layout
    cycle_rows = [panel.rows for panel in list_panels(layout) if not panel.is_trend]
    max_rank = max(rows.stop - rows.start for rows in cycle_rows)
    shares = np.zeros((*ensemble.estimates.shape[1:], max_rank))
    for universes in ensemble.iter_blocks():
        for rows in cycle_rows:
            block_ranks = compute_panel_ranks(ensemble.estimates[universes, rows])
            shares[rows] += _sum_weights_by_rank(block_ranks, weights[universes, None], max_rank)

    shares_with_errors = np.full_like(shares, np.nan)
    if has_errors(layout) and weights.any():
        draws = _draw_estimates(ensemble, weights, cycle_rows, seed)
        for rows in cycle_rows:
            is_complete = ~np.isnan(draws[:, rows].sum(axis=1, where=~layout.is_suppressed[rows]))
            complete_counts = np.where(is_complete.any(axis=0), is_complete.sum(axis=0), np.nan)
            rank_counts = _sum_weights_by_rank(compute_panel_ranks(draws[:, rows]), is_complete, max_rank)
            shares_with_errors[rows] = rank_counts / complete_counts[:, None]
    shares[layout.is_suppressed] = shares_with_errors[layout.is_suppressed] = 0
    columns = {"share": np.minimum(shares, 1), "share_with_errors": shares_with_errors}
    table = build_row_table(layout, columns, inner_keys={"rank": np.arange(1, max_rank + 1)})
    return select_group_rows(table[(table["share"] > 0) | (table["share_with_errors"] > 0)])


def compute_panel_ranks(values: FloatArray) -> IntArray:
    """Rank `values[..., country, statistic]` among the countries. NaN is last, and moves no other rank."""
    order = np.argsort(-values, axis=-2)
    descending = np.take_along_axis(values, order, axis=-2)
    is_new_value = np.diff(descending, axis=-2, prepend=np.inf) != 0
    ordinal_ranks = np.arange(1, values.shape[-2] + 1, dtype=np.int32)[:, None]
    sorted_ranks = np.maximum.accumulate(ordinal_ranks * is_new_value, axis=-2)
    country_ranks = np.empty(values.shape, dtype=np.int32)
    np.put_along_axis(country_ranks, order, sorted_ranks, axis=-2)
    return country_ranks


def _sum_weights_by_rank(case_ranks: IntArray, weights: FloatArray | BoolArray, max_rank: int) -> FloatArray:
    """Sum `weights[case, statistic]` by `case_ranks[case, row, statistic]`, giving [row, statistic, rank]."""
    estimate_shape, estimate_count = case_ranks.shape[1:], case_ranks[0].size
    bin_indices = np.arange(estimate_count).reshape(estimate_shape) * max_rank + case_ranks - 1
    case_weights = np.broadcast_to(weights[:, None, :].astype(np.float64), case_ranks.shape)
    sums = np.bincount(bin_indices.ravel(), case_weights.ravel(), estimate_count * max_rank)
    return sums.astype(np.float64, copy=False).reshape(*estimate_shape, max_rank)


def _draw_estimates(
    ensemble: Ensemble, weights: FloatArray, cycle_rows: list[slice], seed: int
) -> FloatArray:
    """Draw [draw, group, statistic]: a universe sampled by weight, plus its deviations times N(0, 1) draws.

    All countries use the same normal draws, which preserves the covariance of the deviations.
    """
    layout, group_rows = ensemble.layout, slice(0, cycle_rows[-1].stop)
    # Systematic sampling gives each universe its expected number of draws to within one.
    sampling_points = (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT * weights.sum()
    drawn_universes = np.searchsorted(np.cumsum(weights), sampling_points)
    deviation_count = get_deviation_slices(layout)[1].stop
    normals = np.random.default_rng(seed).standard_normal((DRAW_COUNT, deviation_count), dtype=np.float32)
    draws = ensemble.estimates[drawn_universes, group_rows]
    for universes, chunk_deviations in ensemble.iter_chunks(group_rows):
        starts = np.searchsorted(drawn_universes, universes)
        stops = np.searchsorted(drawn_universes, universes, side="right")
        for index in np.flatnonzero(stops > starts):
            deviations = chunk_deviations[index]
            if layout.errors.corrected_linking:
                deviations = np.concatenate(
                    [_shrink_unit_deviations(layout, deviations, rows) for rows in cycle_rows]
                )
            draw_slice = slice(starts[index], stops[index])
            errors = normals[draw_slice] @ deviations.reshape(-1, deviations.shape[-1]).T
            draws[draw_slice] += errors.reshape(-1, *deviations.shape[:2])
    return draws


def _shrink_unit_deviations(layout: Layout, deviations: FloatArray, rows: slice) -> FloatArray:
    """Return the replicate and unit deviations of `rows`, the latter shrunk to the corrected linking error.

    They are first centered over countries: a common component changes no rank, and would bias the shrinkage.
    """
    is_reported = ~layout.is_suppressed[rows, :, None]
    reported_counts = np.maximum(is_reported.sum(axis=0), 1).astype(deviations.dtype)
    centered = deviations[rows] - deviations[rows].sum(axis=0, where=is_reported) / reported_counts
    error_variances = compute_error_variances(layout, centered)
    unit_slice = get_deviation_slices(layout)[1]
    uncorrected = error_variances.linking_uncorrected
    variance_ratios = error_variances.linking / np.where(uncorrected > 0, uncorrected, 1)
    centered[..., unit_slice] *= np.sqrt(variance_ratios)[..., None]
    return centered[..., : unit_slice.stop]
