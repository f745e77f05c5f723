"""Invariance alignment (Asparouhov and Muthen): minimize pairwise differences in slopes and intercepts."""

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.kernels.unidimensional import compile_kernel
from multiverse.scaling.linking.scales import (
    ScaleParameters,
    build_free_mask,
    iterate_to_convergence,
    solve_zero_sum,
)

_RELATIVE_TOLERANCE = 1e-4  # for resamples


def fit_alignment(scales: ScaleParameters, power: float, smoothing: float, start: FloatArray) -> FloatArray:
    """Minimize the sum over items and pairs of scales of rho(a*_ig - a*_ih) + rho(nu*_ig - nu*_ih).

    Here a* = a / sigma, nu* = -a b - a* mu for each step, and rho(e) = (e^2 + smoothing)^(power / 2). A
    pair's weight is 1 / G_i^2, for an item that G_i scales use. The steps are reweighted Gauss-Newton steps.
    """
    slopes = np.concatenate([scales.slopes, scales.slopes[..., scales.step_items]], axis=2)
    is_step = np.arange(slopes.shape[2]) >= len(scales.irfs)
    intercepts = -slopes * np.concatenate([np.zeros_like(scales.slopes), scales.difficulties], axis=2)
    is_usable = np.concatenate([scales.is_usable, scales.is_step_usable], axis=2)
    weights = is_usable / np.maximum(is_usable.sum(axis=1, keepdims=True), 1)

    def update_links(links: FloatArray, is_active: BoolArray) -> tuple[FloatArray, FloatArray]:
        shift, scale = scales.unpack_links(links)
        aligned_slopes = slopes[is_active] / scale
        link_terms = aligned_slopes * np.where(is_step, -shift, 1)
        arrays = (
            intercepts[is_active] + link_terms,
            -aligned_slopes * is_step,
            -link_terms,
            weights[is_active],
        )
        losses, gradients, matrices = _accumulate_pair_terms(
            *map(np.ascontiguousarray, arrays), float(power), smoothing
        )
        steps = solve_zero_sum(matrices, gradients[..., None], build_free_mask(scales), scales.scale_count)
        return losses, links - steps[..., 0]

    return iterate_to_convergence(
        update_links,
        start[:, : 2 * scales.scale_count],
        relative_tolerance=_RELATIVE_TOLERANCE * (len(start) > 1),
    )


@compile_kernel
def _accumulate_pair_terms(
    values: FloatArray,
    shift_derivatives: FloatArray,
    log_scale_derivatives: FloatArray,
    weights: FloatArray,
    power: float,
    smoothing: float,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the criterion, its gradient and its Gauss-Newton matrix, from arrays [resample, scale, term]."""
    resample_count, scale_count, term_count = values.shape
    losses = np.zeros(resample_count)
    gradients = np.zeros((resample_count, 2 * scale_count))
    matrices = np.zeros((resample_count, 2 * scale_count, 2 * scale_count))
    rho = np.empty(term_count)
    for resample in range(resample_count):
        value, d_shift, d_log_scale, weight = (
            values[resample],
            shift_derivatives[resample],
            log_scale_derivatives[resample],
            weights[resample],
        )
        weighted_differences, weight_sums = (
            np.zeros((scale_count, term_count)),
            np.zeros((scale_count, term_count)),
        )
        matrix = matrices[resample]
        for g in range(scale_count):
            for h in range(g):
                for term in range(term_count):
                    rho[term] = (value[g, term] - value[h, term]) ** 2 + smoothing
                if power == 0.5:  # the default; roots vectorize and powers do not
                    for term in range(term_count):
                        rho[term] = np.sqrt(np.sqrt(rho[term]))
                elif power != 2:
                    for term in range(term_count):
                        rho[term] = rho[term] ** (power / 2)
                loss = mu_mu = mu_sigma = sigma_mu = sigma_sigma = 0.0
                for term in range(term_count):
                    difference = value[g, term] - value[h, term]
                    pair_weight = weight[g, term] * weight[h, term] * rho[term]
                    loss += pair_weight
                    pair_weight /= difference * difference + smoothing
                    rho[term] = pair_weight
                    mu_mu += pair_weight * d_shift[g, term] * d_shift[h, term]
                    mu_sigma += pair_weight * d_shift[g, term] * d_log_scale[h, term]
                    sigma_mu += pair_weight * d_log_scale[g, term] * d_shift[h, term]
                    sigma_sigma += pair_weight * d_log_scale[g, term] * d_log_scale[h, term]
                for first, second in ((g, h), (h, g)):
                    for term in range(term_count):
                        weighted_differences[first, term] += rho[term] * (
                            value[first, term] - value[second, term]
                        )
                        weight_sums[first, term] += rho[term]
                losses[resample] += loss / power
                matrix[g, h] = matrix[h, g] = -mu_mu
                matrix[g, scale_count + h] = matrix[scale_count + h, g] = -mu_sigma
                matrix[scale_count + g, h] = matrix[h, scale_count + g] = -sigma_mu
                matrix[scale_count + g, scale_count + h] = matrix[
                    scale_count + h, scale_count + g
                ] = -sigma_sigma
        for g in range(scale_count):
            for term in range(term_count):
                gradients[resample, g] += weighted_differences[g, term] * d_shift[g, term]
                gradients[resample, scale_count + g] += weighted_differences[g, term] * d_log_scale[g, term]
                matrix[g, g] += weight_sums[g, term] * d_shift[g, term] ** 2
                matrix[g, scale_count + g] += weight_sums[g, term] * d_shift[g, term] * d_log_scale[g, term]
                matrix[scale_count + g, scale_count + g] += weight_sums[g, term] * d_log_scale[g, term] ** 2
            matrix[scale_count + g, g] = matrix[g, scale_count + g]
    return losses, gradients, matrices
