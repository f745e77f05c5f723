"""Moment linking: match each scale to the international parameters, and iterate until these converge."""

from collections.abc import Callable

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.scaling.linking.scales import (
    TOLERANCE,
    ScaleParameters,
    compute_masked_mean,
    iterate_to_convergence,
)

# Maps the scales, and the common slopes and difficulties [resample, 1, n], to sigma [resample, scale].
type ScaleEstimator = Callable[[ScaleParameters, FloatArray, FloatArray], FloatArray]
# Maps the same arguments to (mu, sigma).
type MomentMatcher = Callable[[ScaleParameters, FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


def compute_mean_slope_ratio(
    scales: ScaleParameters, slopes: FloatArray, difficulties: FloatArray
) -> FloatArray:
    return compute_masked_mean(scales.slopes, scales.is_usable, axis=2) / compute_masked_mean(
        slopes, scales.is_usable, axis=2
    )


def compute_geometric_slope_ratio(
    scales: ScaleParameters, slopes: FloatArray, difficulties: FloatArray
) -> FloatArray:
    return np.exp(compute_masked_mean(np.log(scales.slopes / slopes), scales.is_usable, axis=2))


def compute_difficulty_sd_ratio(
    scales: ScaleParameters, slopes: FloatArray, difficulties: FloatArray
) -> FloatArray:
    def compute_variance(values: FloatArray) -> FloatArray:
        centered = values - compute_masked_mean(values, scales.is_step_usable, axis=2)[..., None]
        return compute_masked_mean(centered**2, scales.is_step_usable, axis=2)

    return np.sqrt(compute_variance(difficulties) / compute_variance(scales.difficulties))


def match_moments(scales: ScaleParameters, estimate_scale: ScaleEstimator, start: FloatArray) -> FloatArray:
    """Solve for sigma from `estimate_scale`, and mu = mean(b) - sigma * mean(b_g) over usable items."""

    def match_scales(
        active_scales: ScaleParameters, slopes: FloatArray, difficulties: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        scale = (
            np.ones(active_scales.is_usable.shape[:2])
            if active_scales.has_fixed_slopes
            else estimate_scale(active_scales, slopes, difficulties)
        )
        differences = difficulties - scale[..., None] * active_scales.difficulties
        return compute_masked_mean(differences, active_scales.is_step_usable, axis=2), scale

    return solve_moment_links(scales, match_scales, start)


def solve_moment_links(
    scales: ScaleParameters, match_scales: MomentMatcher, start: FloatArray, tolerance: float = TOLERANCE
) -> FloatArray:
    """Return the centered links that `match_scales` reproduces from their international parameters."""

    def update_links(links: FloatArray, is_active: BoolArray) -> tuple[FloatArray, FloatArray]:
        active_scales = scales if is_active.all() else scales.select_resamples(is_active)
        shift, scale = match_scales(
            active_scales, *(values[:, None] for values in active_scales.compute_common_parameters(links))
        )
        log_unit = np.log(scale).mean(axis=1, keepdims=True)
        normalized = [
            (shift - shift.mean(axis=1, keepdims=True)) / np.exp(log_unit),
            np.log(scale) - log_unit,
        ]
        return np.zeros(len(links)), np.concatenate(normalized, axis=1)

    with np.errstate(divide="ignore", invalid="ignore"):
        return iterate_to_convergence(update_links, start[:, : 2 * scales.scale_count], tolerance=tolerance)
