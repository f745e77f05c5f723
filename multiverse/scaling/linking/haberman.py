"""Haberman linking: two-way regressions of log slopes, and then of difficulties, on items and scales."""

from functools import partial

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.scaling.linking.scales import (
    ScaleParameters,
    compute_robust_loss,
    get_smoothing_schedule,
    iterate_to_convergence,
    solve_zero_sum,
)

_RELATIVE_TOLERANCE = 1e-4  # for resamples


def fit_haberman(
    scales: ScaleParameters, power: float = 2, form: str = "difficulties", start: FloatArray | None = None
) -> FloatArray:
    """Fit log a_ig = log a_i + log sigma_g, and then sigma_g b_ig = b_i - mu_g, under the loss |e|^power.

    With `form` "intercepts" the second regression is -a_ig b_ig = nu_i + (a_ig / sigma_g) mu_g. Each row of
    the result has the link and then the item effects of both regressions, so that it can be the `start` of
    another robust fit.
    """
    scale_count, item_count = scales.scale_count, len(scales.irfs)
    slope_columns = np.r_[scale_count : 2 * scale_count, 2 * scale_count : 2 * scale_count + item_count]
    step_columns = np.r_[
        :scale_count, 2 * scale_count + item_count : 2 * scale_count + item_count + len(scales.step_items)
    ]
    links = np.zeros((len(scales.is_usable), len(slope_columns) + len(step_columns)))

    def fit_regression(
        columns: IntArray, outcomes: FloatArray, predictors: FloatArray, is_usable: BoolArray
    ) -> None:
        predictors = np.broadcast_to(predictors, outcomes.shape)
        links[:, columns] = _fit_two_way_model(
            outcomes, predictors, is_usable, power, None if start is None else start[:, columns]
        )

    if not scales.has_fixed_slopes:
        fit_regression(slope_columns, np.log(scales.slopes), np.ones(1), scales.is_usable)
    scale = scales.unpack_links(np.nan_to_num(links))[1]
    if form == "intercepts":
        slopes = scales.slopes[..., scales.step_items]
        fit_regression(step_columns, -slopes * scales.difficulties, slopes / scale, scales.is_step_usable)
    else:
        fit_regression(step_columns, scale * scales.difficulties, -np.ones(1), scales.is_step_usable)
    return links


def _fit_two_way_model(
    outcomes: FloatArray, predictors: FloatArray, is_usable: BoolArray, power: float, start: FloatArray | None
) -> FloatArray:
    """Fit outcome[scale, item] = item effect + predictor * scale effect; return scale, then item effects."""
    scale_count = is_usable.shape[1]

    def take_irls_step(
        effects: FloatArray, is_active: BoolArray, smoothing: float
    ) -> tuple[FloatArray, FloatArray]:
        outcome, predictor, mask = outcomes[is_active], predictors[is_active], is_usable[is_active]
        residuals = outcome - effects[:, None, scale_count:] - predictor * effects[:, :scale_count, None]
        losses, weights = compute_robust_loss(residuals, power, smoothing)
        step = _solve_weighted_least_squares(residuals, predictor, weights * mask)
        return (losses * mask).sum(axis=(1, 2)), effects + step

    if power == 2:
        return _solve_weighted_least_squares(outcomes, predictors, is_usable.astype(float))
    effects = (
        _solve_weighted_least_squares(outcomes, predictors, is_usable.astype(float))
        if start is None
        else start
    )
    relative_tolerance = _RELATIVE_TOLERANCE * (len(effects) > 1)
    for smoothing in get_smoothing_schedule(power):
        effects = iterate_to_convergence(
            partial(take_irls_step, smoothing=smoothing), effects, relative_tolerance
        )
    return effects


def _solve_weighted_least_squares(
    outcomes: FloatArray, predictors: FloatArray, weights: FloatArray
) -> FloatArray:
    """Eliminate the item effects, and solve for scale effects that sum to 0."""
    scale_count = weights.shape[1]
    item_weights = np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    item_means = (weights * outcomes).sum(axis=1, keepdims=True) / item_weights
    weighted_predictors = weights * predictors
    shares = weighted_predictors / item_weights
    normal_matrices = -weighted_predictors @ shares.swapaxes(1, 2)
    np.einsum("vgg->vg", normal_matrices)[:] += (weighted_predictors * predictors).sum(axis=2)
    right_sides = (weighted_predictors * (outcomes - item_means)).sum(axis=2, keepdims=True)
    scale_effects = solve_zero_sum(
        normal_matrices, right_sides, np.ones(scale_count, bool), scale_count
    ).swapaxes(1, 2)
    return np.concatenate([scale_effects, item_means - scale_effects @ shares], axis=2)[:, 0]
