"""Differences between countries and between cycles: their size, sign and significance over universes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray, IntArray
from multiverse.inference.ensemble.arrays import Ensemble
from multiverse.inference.ensemble.summaries import ModelAverage
from multiverse.inference.layout import (
    Layout,
    LayoutPanel,
    build_string_array,
    get_estimate_shape,
    list_panels,
)
from multiverse.inference.uncertainty import (
    ErrorVariances,
    compute_error_variances,
    compute_universe_linking_df,
    has_errors,
)

# Positive, negative, significantly positive, significantly negative, untestable.
_SIGN_CATEGORY_COUNT = 5
_NEGATED_CATEGORY_ORDER = [1, 0, 3, 2, 4]


@dataclass(frozen=True)
class Contrast:
    """One statistic in `row`, minus the same statistic in `subtracted_row` of the same panel, if any."""

    row: int
    subtracted_row: int | None
    statistic_index: int

    @property
    def rows(self) -> list[int]:
        return [self.row] if self.subtracted_row is None else [self.row, self.subtracted_row]


def build_contrast_table(
    ensemble: Ensemble, contrast: Contrast, *, include_added: bool = False
) -> pd.DataFrame:
    """Build the contrast with its errors and interval in each finished universe, by universe index.

    If `include_added` is true, the universes that were added for bundles are included.
    """
    layout, rows = ensemble.layout, contrast.rows
    signs = np.array([1.0, -1.0])[: len(rows)]
    contrasts = ensemble.estimates[:, rows, contrast.statistic_index] @ signs

    def build_chunk_table(universes: IntArray, deviations: FloatArray) -> pd.DataFrame:
        estimate = contrasts[universes]
        error_variances = compute_error_variances(layout, signs @ deviations[:, :, contrast.statistic_index])
        if contrast.subtracted_row is None:
            linking_df = compute_universe_linking_df(layout, rows, deviations)[:, 0, contrast.statistic_index]
        else:
            linking_df = np.asarray(layout.contrast_df[rows].min())
        dfs = np.asarray(layout.sampling_df[rows].min()), linking_df
        interval = error_variances.compute_interval(estimate, *dfs)
        significance = pd.arrays.BooleanArray(
            error_variances.is_significant(estimate, *dfs), mask=np.isnan(interval["lower"])
        )
        columns = {
            "estimate": estimate,
            **error_variances.build_error_columns(),
            **interval,
            "significant": significance,
        }
        return pd.DataFrame(columns, index=universes)

    tables = [build_chunk_table(*chunk) for chunk in ensemble.iter_chunks(rows, include_added=include_added)]
    return pd.concat(tables or [build_chunk_table(np.arange(0), ensemble.read_chunk(0)[:0, rows])])


def compute_trend_shares(ensemble: Ensemble, weights: FloatArray) -> dict[str, FloatArray]:
    """Compute the weighted shares [trend, statistic] of universes by the trend's sign and significance."""
    layout = ensemble.layout
    rows = slice(len(layout.groups), None)
    shares = np.zeros((_SIGN_CATEGORY_COUNT, len(layout.trends), get_estimate_shape(layout)[1]))
    for universes, deviations in ensemble.iter_chunks(rows) if layout.trends else ():
        trends = ensemble.estimates[universes, rows]
        dfs = layout.sampling_df[rows, None], compute_universe_linking_df(layout, rows, deviations)
        shares += _sum_weights_by_sign(
            layout, trends, compute_error_variances(layout, deviations), dfs, weights[universes]
        )
    shares[:, layout.is_suppressed[rows]] = np.nan
    return _build_share_columns(shares if weights.any() else shares * np.nan, "rising", "falling")


def build_pair_table(ensemble: Ensemble, average: ModelAverage) -> pd.DataFrame:
    """Build the average of `country` minus `other` and its shares by sign, per cycle and ordered pair."""
    cycle_panels = [panel for panel in list_panels(ensemble.layout) if not panel.is_trend]
    tables = [_build_cycle_pair_table(ensemble, average, panel) for panel in cycle_panels]
    return pd.concat(tables, ignore_index=True)


def _build_cycle_pair_table(ensemble: Ensemble, average: ModelAverage, panel: LayoutPanel) -> pd.DataFrame:
    layout, rows = ensemble.layout, panel.rows
    first, second = np.triu_indices(len(panel.countries), 1)
    reducer = partial(_compute_squared_distances, first, second)
    dfs = tuple(
        np.minimum(df[rows][first], df[rows][second]) for df in (layout.sampling_df, layout.contrast_df)
    )

    def compute_differences(estimates: FloatArray) -> FloatArray:
        by_statistic = estimates.swapaxes(-1, -2)
        return by_statistic.take(first, axis=-1) - by_statistic.take(second, axis=-1)

    mean = compute_differences(average.estimate[rows])
    shares, model_variance = np.zeros((_SIGN_CATEGORY_COUNT, *mean.shape)), np.zeros_like(mean)
    for universes, deviations in ensemble.iter_chunks(rows) if len(first) else ():
        differences = compute_differences(ensemble.estimates[universes, rows])
        weights = average.weights[universes]
        chunk_variances = compute_error_variances(layout, deviations, reducer)
        shares += _sum_weights_by_sign(layout, differences, chunk_variances, dfs, weights)
        model_variance += np.tensordot(weights, (differences - mean) ** 2, 1)
    if not average.weights.any():
        shares[:] = np.nan
    is_suppressed = layout.is_suppressed[rows].T
    shares[:, is_suppressed[:, first] | is_suppressed[:, second]] = np.nan

    error_variances = compute_error_variances(layout, average.deviations[rows], reducer)
    # If two countries' deviations are averaged over different universes, their difference is not valid.
    coverage_mismatch = compute_error_variances(layout, average.coverage[rows], reducer)
    error_variances.sampling[coverage_mismatch.sampling > 1e-10] = np.nan
    for variance in (error_variances.linking, error_variances.linking_uncorrected):
        variance[coverage_mismatch.linking_uncorrected > 1e-10] = np.nan

    def build_directed_table(
        country_indices: IntArray, other_indices: IntArray, sign: int, signed_shares: FloatArray
    ) -> pd.DataFrame:
        statistic_indices, pair_indices = np.indices(mean.shape).reshape(2, mean.size)
        country_indices, other_indices = country_indices[pair_indices], other_indices[pair_indices]
        countries = build_string_array(panel.countries)
        columns = {
            "estimate": sign * mean,
            **error_variances.build_error_columns(),
            "me": np.sqrt(model_variance),
            **error_variances.compute_interval(sign * mean, *dfs),
            **_build_share_columns(signed_shares, "above", "below"),
        }
        return pd.DataFrame(
            {
                "country": countries.take(country_indices),
                "other": countries.take(other_indices),
                "cycle": panel.period[0],
                "statistic": build_string_array(entry.name for entry in layout.statistics).take(
                    statistic_indices
                ),
                "subgroup": build_string_array(entry.subgroup_label for entry in layout.statistics).take(
                    statistic_indices
                ),
                **{name: values.ravel() for name, values in columns.items()},
            },
            index=(country_indices * len(countries) + other_indices) * len(mean) + statistic_indices,
        )

    forward_table = build_directed_table(first, second, 1, shares)
    reverse_table = build_directed_table(second, first, -1, shares[_NEGATED_CATEGORY_ORDER])
    return pd.concat([forward_table, reverse_table]).sort_index()


def _compute_squared_distances(first: IntArray, second: IntArray, deviations: FloatArray) -> FloatArray:
    """Compute [..., statistic, pair]: the squared distances of rows of [..., row, statistic, deviation].

    They follow from the rows' Gram matrix, which takes one matrix product for all pairs.
    """
    by_statistic = deviations.swapaxes(-2, -3)
    *leading_shape, row_count, deviation_count = by_statistic.shape
    if not deviation_count:
        return np.zeros((*leading_shape, len(first)), dtype=deviations.dtype)
    gram = (by_statistic @ by_statistic.swapaxes(-1, -2)).reshape(*leading_shape, row_count * row_count)
    squared_norms = np.ascontiguousarray(gram[..., :: row_count + 1])
    inner_products = gram.take(first * row_count + second, axis=-1)
    return np.maximum(
        squared_norms.take(first, axis=-1) + squared_norms.take(second, axis=-1) - 2 * inner_products, 0
    )


def _sum_weights_by_sign(
    layout: Layout,
    values: FloatArray,
    error_variances: ErrorVariances,
    dfs: tuple[FloatArray, ...],
    weights: FloatArray,
) -> FloatArray:
    """Sum `weights[universe]` by the sign category of `values[universe, ...]`, giving [category, ...]."""
    is_positive, is_negative = values > 0, values < 0
    shares = np.full((_SIGN_CATEGORY_COUNT, *values.shape[1:]), np.nan)
    masks = [is_positive, is_negative]
    if has_errors(layout):
        is_significant = error_variances.is_significant(values, *dfs)
        masks += [is_positive & is_significant, is_negative & is_significant, np.isnan(error_variances.total)]
    for category, mask in enumerate(masks):
        shares[category] = np.tensordot(weights, mask, 1) if mask.any() else 0
    return shares


def _build_share_columns(shares: FloatArray, positive: str, negative: str) -> dict[str, FloatArray]:
    names = (positive, negative, f"significantly_{positive}", f"significantly_{negative}", "untestable")
    # Weights sum to 1 only up to rounding, and the share of all universes must be exactly 1.
    rounded_shares = np.where(shares > 1 - 1e-12, 1.0, shares)
    return {f"share_{name}": share for name, share in zip(names, rounded_shares, strict=True)}
