"""The links of the resamples, given that of the full sample."""

import math
from dataclasses import replace

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.irf.response_functions import cap_slopes, compute_effective_slopes
from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.linking.scales import ResampleSolver, ScaleParameters
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.study_design import find_connected_components

# Multiples of `min_slope` and `max_slope`. Beyond them, a slope has diverged.
_DIVERGENCE_FACTORS = 0.5, 1.25
# Multiples of `min_slope` and `max_slope`, to which the slopes that stay in a link are clipped.
_CLIP_FACTORS = 0.25, 1.25
_MAX_BATCH_VALUES = 300_000  # item parameters in one batch of resamples


def exclude_diverging_items(
    method: LinkingOption, scales: ScaleParameters, resamples: Resamples
) -> ScaleParameters:
    """Mark an item unusable in each replicate in which its slope diverges, as an independent run would.

    A slope near 0 gives an arbitrary difficulty. An item that only just crosses a limit stays: the jump from
    dropping it does not shrink with the replicate's perturbation, so its multiplier would inflate it. An item
    that diverges on every scale stays too, since it needs international parameters.
    """
    slopes = scales.parameters[..., 0]
    min_factor, max_factor = _DIVERGENCE_FACTORS
    lowest_slopes = np.minimum(slopes, compute_effective_slopes(scales.parameters, scales.irfs))
    is_outside = (lowest_slopes < min_factor * method.min_slope) | (slopes > max_factor * method.max_slope)
    is_replicate = resamples.replicate_indices[:, None, None] >= 0
    has_diverged = is_replicate & scales.has_free_slope & is_outside & ~is_outside[resamples.parents]
    has_diverged &= (scales.is_usable & ~has_diverged).any(axis=1, keepdims=True)
    return replace(scales, is_usable=scales.is_usable & ~has_diverged)


def clip_slopes(method: LinkingOption, scales: ScaleParameters) -> ScaleParameters:
    """Clip free slopes: one must be positive to have a logarithm, and one of 20 would dominate the others."""
    min_factor, max_factor = _CLIP_FACTORS
    max_slopes = np.where(scales.has_free_slope, max_factor * method.max_slope, np.inf)
    parameters = scales.parameters.copy()
    parameters[..., 0] = np.maximum(parameters[..., 0], min_factor * method.min_slope * scales.has_free_slope)
    return replace(scales, parameters=cap_slopes(parameters, scales.max_scores, max_slopes))


def solve_resampled_links(
    method: LinkingOption,
    solver: ResampleSolver,
    scales: ScaleParameters,
    full_link: FloatArray,
    resamples: Resamples,
) -> FloatArray:
    """Return the links [resample, n]. A resample starts from its parent's link, and keeps it if unchanged."""
    parents = resamples.parents
    links = np.repeat(full_link, len(resamples), axis=0)
    has_other_items = (scales.is_usable != scales.is_usable[parents]).any(axis=(1, 2))
    is_changed = has_other_items | (scales.parameters != scales.parameters[parents]).any(axis=(1, 2, 3))
    for resample in np.flatnonzero(has_other_items):
        if find_connected_components(scales.is_usable[resample]).any():
            links[resample] = np.nan
    is_differenced = (resamples.replicate_indices >= 0) & (not method.is_smooth)
    for level_mask in (parents == 0, parents > 0):
        links[level_mask] += links[parents[level_mask]] - full_link
        is_pending = level_mask & is_changed & np.isfinite(links).all(axis=1)
        for batch in _split_into_batches(np.flatnonzero(is_pending & ~is_differenced), scales):
            links[batch] = solver(scales.select_resamples(batch), links[batch])
        for batch in _split_into_batches(np.flatnonzero(is_pending & is_differenced), scales):
            links[batch] += _compute_central_differences(method, solver, scales, links, resamples, batch)
    return links


def _compute_central_differences(
    method: LinkingOption,
    solver: ResampleSolver,
    scales: ScaleParameters,
    links: FloatArray,
    resamples: Resamples,
    batch: IntArray,
) -> FloatArray:
    """Return the changes [batch, n] in a non-smooth link f: (f(x + t d) - f(x - t d)) / (2 t).

    A replicate moves its parent's item parameters x by d, and t d has the size of a sampling error. The
    replicate's own f(x + d) - f(x) measures the local slope of f, which fluctuates far more than f does
    between samples; the jackknife fails for a median for the same reason. For a linear f the two are equal.
    """
    replicate_scales = scales.select_resamples(batch)
    parent_parameters = scales.parameters[resamples.parents[batch]]
    expansions = resamples.replicate_expansions[resamples.replicate_indices[batch], None]
    perturbations = expansions[..., None, None] * (replicate_scales.parameters - parent_parameters)
    upper_links, lower_links = (
        solver(clip_slopes(method, replace(replicate_scales, parameters=parameters)), links[batch])
        for parameters in (parent_parameters + perturbations, parent_parameters - perturbations)
    )
    return (upper_links - lower_links) / (2 * expansions)


def _split_into_batches(indices: IntArray, scales: ScaleParameters) -> list[IntArray]:
    batch_count = min(len(indices), math.ceil(len(indices) * scales.parameters[0].size / _MAX_BATCH_VALUES))
    return np.array_split(indices, batch_count) if batch_count else []
