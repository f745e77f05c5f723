"""Haebara and Stocking-Lord linking: match each scale's response curves to those of joint item parameters.

A link vector here ends with the joint parameters. Under both methods these minimize Haebara's criterion, the
residuals of all category curves. Haebara's mu and sigma minimize it too; Stocking and Lord's minimize the
residuals of the test characteristic curves. Those alone would not identify the joint parameters: an item that
one scale lacks could absorb that scale's whole shift. Shape parameters that need a prior in a fit are weakly
identified here too, so they are fixed at their mean over the scales.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.irf.response_functions import (
    group_by_irf,
    mask_slopes_and_intercepts,
)
from multiverse.scaling.linking.curve_residuals import CurveCriterion, CurveResiduals, GaussNewtonSystem
from multiverse.scaling.linking.scales import (
    ResampleSolver,
    ScaleParameters,
    get_smoothing_schedule,
    iterate_to_convergence,
)

_RELATIVE_TOLERANCE = 0.02
_THINNED_SPACING = 0.45
_MAX_CHUNK_VALUES = 100_000


def match_curves(
    full_sample: ScaleParameters, criterion: CurveCriterion, start: FloatArray
) -> tuple[FloatArray, ResampleSolver]:
    """Return the link of `full_sample`, and a function that solves for its resamples.

    Resamples reuse the full sample's Gauss-Newton matrix. Their deviations are smooth in ability, so they are
    computed on thinned nodes, as differences from the full sample's link on the same nodes.
    """
    links = np.concatenate(
        [
            start[:, : 2 * full_sample.scale_count],
            full_sample.compute_international_parameters(start).reshape(1, -1),
        ],
        axis=1,
    )
    if criterion.uses_test_curves:
        # No single loss safeguards the Stocking-Lord steps, so they start from Haebara's solution.
        links = _minimize_criterion(full_sample, replace(criterion, uses_test_curves=False), links)
    for smoothing in get_smoothing_schedule(criterion.power):
        links = _minimize_criterion(full_sample, replace(criterion, smoothing=smoothing), links)
    stride = max(1, int(_THINNED_SPACING / (criterion.nodes[1] - criterion.nodes[0])))
    thinned = replace(criterion, nodes=criterion.nodes[(len(criterion.nodes) - 1) % stride // 2 :: stride])

    @cache
    def solve_thinned() -> tuple[FloatArray, GaussNewtonSystem]:
        thinned_links = _minimize_criterion(full_sample, thinned, links)
        return thinned_links, GaussNewtonSystem(
            CurveResiduals(full_sample, thinned, _compute_target_curves(full_sample, thinned), thinned_links)
        )

    def solve_resamples(scales: ScaleParameters, start: FloatArray) -> FloatArray:
        thinned_links, system = solve_thinned()
        thinned_start = start + thinned_links - links
        solutions = _minimize_criterion(scales, thinned, thinned_start, system)
        # A resample far from the full sample needs its own matrix.
        has_failed = np.isnan(solutions).any(axis=1)
        if has_failed.any():
            solutions[has_failed] = _minimize_criterion(
                scales.select_resamples(has_failed), thinned, thinned_start[has_failed]
            )
        return solutions - thinned_links + links

    return links, solve_resamples


def _minimize_criterion(
    scales: ScaleParameters,
    criterion: CurveCriterion,
    start: FloatArray,
    system: GaussNewtonSystem | None = None,
) -> FloatArray:
    chunk_size = max(1, _MAX_CHUNK_VALUES // (scales.parameters[0].size * len(criterion.nodes)))
    targets = _compute_target_curves(scales, criterion)
    if scales.prior_shape_mask.any():
        start = start.copy()
        start[:, 2 * scales.scale_count + np.flatnonzero(scales.prior_shape_mask)] = scales.means[
            :, scales.prior_shape_mask
        ]

    def update_links(links: FloatArray, is_active: BoolArray) -> tuple[FloatArray, FloatArray]:
        losses, next_links, active_indices = np.zeros(len(links)), links.copy(), np.flatnonzero(is_active)
        for offset in range(0, len(links), chunk_size):
            chunk = slice(offset, offset + chunk_size)
            resample_indices = active_indices[chunk]
            residuals = CurveResiduals(
                scales.select_resamples(resample_indices),
                criterion,
                [target[resample_indices] for target in targets],
                links[chunk],
            )
            next_links[chunk] += (system or GaussNewtonSystem(residuals)).compute_step(
                *residuals.compute_gradients()
            )
            # Stocking and Lord's links and the joint parameters minimize different criteria.
            losses[chunk] = 0 if criterion.uses_test_curves else residuals.losses
        return losses, next_links

    # The logit of a joint asymptote whose optimum is 0 diverges, so it is excluded from the convergence test.
    is_slope_or_intercept = mask_slopes_and_intercepts(scales.max_scores, scales.parameters.shape[-1])
    metric = np.r_[np.ones(2 * scales.scale_count), is_slope_or_intercept.ravel()]
    return iterate_to_convergence(update_links, start, _RELATIVE_TOLERANCE if system else 0, metric)


def _compute_target_curves(scales: ScaleParameters, criterion: CurveCriterion) -> list[FloatArray]:
    """Return the fitted curves [resample, scale, item, score, node], one array for each response function."""
    return [
        irf.compute_probabilities(scales.parameters[:, :, items, : irf.parameter_count], criterion.nodes)
        for irf, items in group_by_irf(scales.irfs).items()
    ]
