"""The weighted mean over universes, with its sampling, linking, model and total error."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray
from multiverse.inference.ensemble.arrays import Ensemble, split_into_blocks
from multiverse.inference.ensemble.ranks import compute_ranks
from multiverse.inference.ensemble.weights import CellWeights
from multiverse.inference.layout import (
    build_row_table,
    build_string_array,
    get_estimate_shape,
    get_statistic_index,
)
from multiverse.inference.uncertainty import compute_error_variances, get_deviation_slices
from multiverse.spec.requests import WHOLE_GROUP

NEGLIGIBLE_ERROR = 1e-9
"""An error below this, in points of the reporting scale, is floating-point rounding."""


@dataclass(frozen=True)
class ModelAverage:
    """The mean over universes under `weights`. `estimate` and the errors are [row, statistic].

    `deviations[row, statistic, deviation]` are the means over the universes in which that error is known,
    and `coverage`, of the same shape, is the total weight of those universes.
    """

    weights: FloatArray
    estimate: FloatArray
    model_error: FloatArray
    corrected_model_error: FloatArray
    deviations: FloatArray
    coverage: FloatArray


def compute_model_averages(
    ensemble: Ensemble, weights_by_scheme: Mapping[str, FloatArray]
) -> dict[str, ModelAverage]:
    """Compute the average under each scheme's weights, in two passes over the deviations."""
    weights = np.array(list(weights_by_scheme.values()))
    replicate_slice, unit_slice, crossed_slice = get_deviation_slices(ensemble.layout)
    sums = np.zeros((len(weights), *get_estimate_shape(ensemble.layout), crossed_slice.stop))
    coverage = np.zeros_like(sums)
    for universes, deviations in ensemble.iter_chunks():
        # Fit-based weights can underflow in float32, in which the deviations are summed.
        chunk_weights = np.where(weights[:, universes] > 1e-30, weights[:, universes], 0).astype(np.float32)
        if not np.isnan(deviations).any():
            sums += np.tensordot(chunk_weights, deviations, 1)
            coverage += chunk_weights.sum(axis=1, dtype=np.float64)[:, None, None, None]
            continue
        for part in (replicate_slice, slice(unit_slice.start, crossed_slice.stop)):
            is_known = ~np.isnan(deviations[..., part]).any(axis=-1, keepdims=True)
            sums[..., part] += np.tensordot(chunk_weights, np.where(is_known, deviations[..., part], 0), 1)
            coverage[..., part] += np.tensordot(chunk_weights.astype(np.float64), is_known, 1)
    mean_deviations = np.divide(sums, coverage, out=np.full_like(sums, np.nan), where=coverage > 0)

    chance_variances = _compute_chance_variances(ensemble, weights, mean_deviations)

    averages = {}
    for index, scheme in enumerate(weights_by_scheme):
        mean, sd = compute_weighted_moments(ensemble.estimates, weights[index])
        # Without any spread there is none to correct, even if the errors are unknown.
        corrected_sd = np.where(sd == 0, 0, np.sqrt(np.maximum(sd**2 - chance_variances[index], 0)))
        averages[scheme] = ModelAverage(
            weights[index], mean, sd, corrected_sd, mean_deviations[index], coverage[index]
        )
    return averages


def build_summary_table(ensemble: Ensemble, average: ModelAverage, cell_weights: CellWeights) -> pd.DataFrame:
    """Build the reference value, the average with its errors, and the range, for groups and trends."""
    layout, estimate_shape = ensemble.layout, get_estimate_shape(ensemble.layout)
    error_columns = _build_error_columns(ensemble, average)
    best_ranks, worst_ranks = np.full(estimate_shape, np.nan), np.full(estimate_shape, np.nan)
    for universes in ensemble.iter_blocks():
        block_ranks = compute_ranks(layout, ensemble.estimates[universes])
        best_ranks = np.fmin(best_ranks, block_ranks.min(axis=0))
        worst_ranks = np.fmax(worst_ranks, block_ranks.max(axis=0))
    reference_estimates = (
        np.full(estimate_shape, np.nan)
        if ensemble.reference_index is None
        else ensemble.estimates[ensemble.reference_index]
    )
    is_fixed = np.zeros(estimate_shape, dtype=bool)
    for row, name in layout.fixed:
        is_fixed[row, get_statistic_index(layout, name, WHOLE_GROUP)] = True
    nonzero_se = np.where(error_columns["se"] > NEGLIGIBLE_ERROR, error_columns["se"], np.nan)
    interval = compute_error_variances(layout, average.deviations).compute_interval(
        average.estimate, layout.sampling_df[:, None], layout.linking_df[:, None]
    )
    over_finished: dict[str, Any] = {"where": ensemble.is_finished[:, None, None], "initial": np.nan}
    columns = {
        "reference": reference_estimates,
        **error_columns,
        "minimum": np.fmin.reduce(ensemble.estimates, **over_finished),
        "maximum": np.fmax.reduce(ensemble.estimates, **over_finished),
        "rank": compute_ranks(ensemble.layout, average.estimate),
        "rank_reference": compute_ranks(ensemble.layout, reference_estimates),
        "rank_best": best_ranks,
        "rank_worst": worst_ranks,
        "error_ratio": average.model_error / nonzero_se,
        "error_ratio_corrected": average.corrected_model_error / nonzero_se,
        **interval,
        "monte_carlo_error": _compute_monte_carlo_error(ensemble, average, cell_weights),
        "fixed": is_fixed,
        "suppressed": layout.is_suppressed,
    }
    rank_dtypes = dict.fromkeys(("rank", "rank_reference", "rank_best", "rank_worst"), "Int64")
    return build_row_table(layout, columns).astype(rank_dtypes)


def build_scheme_table(ensemble: Ensemble, averages_by_scheme: Mapping[str, ModelAverage]) -> pd.DataFrame:
    """Build the average, its errors and its rank under each weighting scheme."""
    scheme_columns = [
        {**_build_error_columns(ensemble, average), "rank": compute_ranks(ensemble.layout, average.estimate)}
        for average in averages_by_scheme.values()
    ]
    stacked_columns = {
        name: np.stack([columns[name] for columns in scheme_columns], axis=-1) for name in scheme_columns[0]
    }
    table = build_row_table(
        ensemble.layout, stacked_columns, inner_keys={"scheme": build_string_array(averages_by_scheme)}
    )
    return table.astype({"rank": "Int64"})


def _compute_chance_variances(
    ensemble: Ensemble, weights: FloatArray, mean_deviations: FloatArray
) -> FloatArray:
    """Compute sum_u w_u [se^2(g_u - g) + le^2(g_u - g)] as [scheme, row, statistic].

    This is the expected me^2 of universes that differ only by the sampling of students and items. Each error
    is averaged over the universes in which it is known, and is NaN if there is none.
    """
    sums = np.zeros((len(weights), 2, *get_estimate_shape(ensemble.layout)))
    coverage = np.zeros_like(sums)
    for universes, deviations in ensemble.iter_chunks():
        for scheme, chunk_weights in enumerate(weights[:, universes]):
            has_weight = chunk_weights > 0
            differences = deviations[has_weight]
            differences -= mean_deviations[scheme].astype(differences.dtype)
            error_variances = compute_error_variances(ensemble.layout, differences)
            variances = np.stack([error_variances.sampling, error_variances.linking], axis=1)
            sums[scheme] += np.tensordot(chunk_weights[has_weight], np.nan_to_num(variances), 1)
            coverage[scheme] += np.tensordot(chunk_weights[has_weight], ~np.isnan(variances), 1)
    return np.divide(sums, coverage, out=np.full_like(sums, np.nan), where=coverage > 0).sum(axis=1)


def compute_weighted_moments(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weighted mean and SD of `values[universe, ...]`; NaN if all weights are 0."""
    weighted_indices = np.flatnonzero(weights)
    if not len(weighted_indices):
        return np.full(values.shape[1:], np.nan), np.full(values.shape[1:], np.nan)
    blocks = list(split_into_blocks(weighted_indices))
    # Centering on one of the values gives a constant its exact mean, and an SD of exactly 0.
    origin = values[weighted_indices[0]]
    mean_offset = sum(np.tensordot(weights[block], values[block] - origin, 1) for block in blocks)
    variance = sum(
        np.tensordot(weights[block], (values[block] - origin - mean_offset) ** 2, 1) for block in blocks
    )
    return origin + mean_offset, np.sqrt(variance)


def _build_error_columns(ensemble: Ensemble, average: ModelAverage) -> dict[str, FloatArray]:
    error_variances = compute_error_variances(ensemble.layout, average.deviations)
    return {
        "estimate": average.estimate,
        **error_variances.build_error_columns(),
        "me": average.model_error,
        "me_corrected": average.corrected_model_error,
        "te": np.sqrt(error_variances.total + average.corrected_model_error**2),
    }


def _compute_monte_carlo_error(
    ensemble: Ensemble, average: ModelAverage, cell_weights: CellWeights
) -> FloatArray:
    """Return sqrt(n / (n - 1) sum w^2 (y - mean)^2), the error of a weighted mean of n sampled cells.

    It is conservative: it ignores the balance of the sample, and counts a cell drawn twice as one draw of
    double weight. It is NaN under fit-based weights, which can concentrate on one sampled cell and miss a
    better one that was not sampled; no formula captures that.
    """
    cell_count = np.count_nonzero(cell_weights.values)
    if ensemble.cells.expansion_factors is None or cell_weights.is_fit_based or cell_count < 2:
        return np.full_like(average.estimate, np.nan)
    squared_weights = np.bincount(
        ensemble.cells.universe_indices, cell_weights.values**2, len(ensemble.universe_ids)
    )
    mean, sd = compute_weighted_moments(ensemble.estimates, squared_weights / squared_weights.sum())
    mean_square = sd**2 + (mean - average.estimate) ** 2
    return np.sqrt(cell_count / (cell_count - 1) * squared_weights.sum() * mean_square)
