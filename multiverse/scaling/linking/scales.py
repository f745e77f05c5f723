"""The item parameters of several scales, and the numerical routines that all linking methods share.

Ability on the common scale is sigma * theta + mu, where theta is on one of the scales. A link vector begins
with each scale's mu and then each log sigma; both sum to 0, so that no scale is the reference.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.estimation.anderson import FixedPointStep, solve_fixed_point
from multiverse.irt.irf.response_functions import (
    ItemResponseFunction,
    compute_step_difficulties,
    replace_slopes_and_difficulties,
    rescale_items,
)

SMOOTHING = 1e-3
_SMOOTHING_PATH = (1e-1, 1e-2)
TOLERANCE = 1e-8
_WARM_START_TOLERANCE = 1e-7


@dataclass(frozen=True)
class ScaleParameters:
    """Item `parameters[resample, scale, item, parameter]`, masked by `is_usable[resample, scale, item]`."""

    parameters: FloatArray
    is_usable: BoolArray
    irfs: tuple[ItemResponseFunction, ...]

    @property
    def scale_count(self) -> int:
        return self.is_usable.shape[1]

    @cached_property
    def max_scores(self) -> IntArray:
        return np.array([irf.max_score for irf in self.irfs])

    @cached_property
    def has_free_slope(self) -> BoolArray:
        """The mask [item] of items whose slope is estimated."""
        return np.array([not irf.has_fixed_slope for irf in self.irfs])

    @cached_property
    def has_fixed_slopes(self) -> bool:
        return not self.has_free_slope.any()

    @cached_property
    def has_default_rescaling(self) -> BoolArray:
        """The mask [item] of items for which rescaling changes only the slope and difficulties."""
        return np.array([irf.has_default_rescaling for irf in self.irfs])

    @cached_property
    def prior_shape_mask(self) -> BoolArray:
        """The mask [item, parameter] of shape parameters that have a prior, and are equal on every scale."""
        is_prior_shape = np.zeros(self.parameters.shape[2:], bool)
        for item, irf in enumerate(self.irfs):
            for index, shape in enumerate(irf.shapes, 1 + irf.max_score):
                is_prior_shape[item, index] = np.isfinite(shape.sd)
        return is_prior_shape

    @cached_property
    def means(self) -> FloatArray:
        """Each parameter's mean over the unlinked scales, [resample, item, parameter]."""
        return compute_masked_mean(self.parameters, self.is_usable[..., None], axis=1)

    @cached_property
    def step_items(self) -> IntArray:
        """The item index of each step, with the steps of all items concatenated."""
        return np.nonzero(self._step_mask)[0]

    @cached_property
    def slopes(self) -> FloatArray:
        """The slopes [resample, scale, item], 1 where unusable."""
        return np.where(self.is_usable, self.parameters[..., 0], 1)

    @cached_property
    def item_weights(self) -> FloatArray:
        """The weights [resample, scale, item]: 1 over the number of scales that use the item, as in sirt."""
        return self.is_usable / np.maximum(self.is_usable.sum(axis=1, keepdims=True), 1)

    @cached_property
    def is_step_usable(self) -> BoolArray:
        return self.is_usable[..., self.step_items]

    @cached_property
    def difficulties(self) -> FloatArray:
        """The step difficulties [resample, scale, step], 0 where unusable."""
        return np.where(
            self.is_step_usable,
            compute_step_difficulties(self.parameters, self.max_scores)[..., self._step_mask],
            0,
        )

    def select_resamples(self, indices: IntArray | BoolArray | slice) -> ScaleParameters:
        return replace(self, parameters=self.parameters[indices], is_usable=self.is_usable[indices])

    def select_items(self, item_mask: BoolArray) -> ScaleParameters:
        irfs = tuple(irf for irf, is_selected in zip(self.irfs, item_mask, strict=True) if is_selected)
        return ScaleParameters(self.parameters[:, :, item_mask], self.is_usable[:, :, item_mask], irfs)

    def unpack_links(self, links: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return (mu, sigma), each [resample, scale, 1]."""
        scale_count = self.scale_count
        return links[:, :scale_count, None], np.exp(links[:, scale_count : 2 * scale_count, None])

    def compute_common_parameters(self, links: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each item's geometric mean slope and each step's mean difficulty, on the common scale."""
        shift, scale = self.unpack_links(links)
        slopes = np.exp(compute_masked_mean(np.log(self.slopes / scale), self.is_usable, axis=1))
        return slopes, compute_masked_mean(scale * self.difficulties + shift, self.is_step_usable, axis=1)

    def compute_international_parameters(self, links: FloatArray) -> FloatArray:
        """Return the international parameters [resample, item, parameter].

        Slopes and difficulties are those of `compute_common_parameters`, and other parameters are arithmetic
        means. An item without default rescaling gets the mean of its parameters on the common scale, which
        for a polynomial is the mean of its logits.
        """
        slopes, steps = self.compute_common_parameters(links)
        difficulties = np.full((len(links), *self._step_mask.shape), np.nan)
        difficulties[:, self._step_mask] = steps
        parameters = replace_slopes_and_difficulties(self.means, slopes, difficulties)
        if not self.has_default_rescaling.all():
            shift, scale = self.unpack_links(links)
            rescaled = rescale_items(self.parameters, self.irfs, -shift / scale, 1 / scale)
            rescaled_means = compute_masked_mean(rescaled, self.is_usable[..., None], axis=1)
            parameters[:, ~self.has_default_rescaling] = rescaled_means[:, ~self.has_default_rescaling]
        return parameters

    @cached_property
    def _step_mask(self) -> BoolArray:
        return np.arange(self.max_scores.max()) < self.max_scores[:, None]


# Maps the scales of a batch of resamples, and starting links, to their links (NaN if not converged).
type ResampleSolver = Callable[[ScaleParameters, FloatArray], FloatArray]


def compute_masked_mean(values: FloatArray, mask: BoolArray, axis: int) -> FloatArray:
    return (values * mask).sum(axis=axis) / np.maximum(mask.sum(axis=axis), 1)


def compute_robust_loss(
    residuals: FloatArray, power: float, smoothing: float = SMOOTHING
) -> tuple[FloatArray, FloatArray]:
    """Return the loss (e^2 + smoothing)^(power / 2) / power, and the IRLS weight loss'(e) / e."""
    if power == 2:
        return residuals**2 / 2, np.ones((), residuals.dtype)
    smoothed_squares = residuals**2 + smoothing
    losses = np.sqrt(smoothed_squares) if power == 1 else smoothed_squares ** (power / 2)
    return losses / power, losses / smoothed_squares


def get_smoothing_schedule(power: float) -> tuple[float, ...]:
    """Return the successive smoothing constants. Below power 1, larger ones first avoid local minima."""
    return (*_SMOOTHING_PATH, SMOOTHING) if power < 1 else (SMOOTHING,)


def solve_zero_sum(
    matrices: FloatArray, right_sides: FloatArray, is_free: BoolArray, block_size: int
) -> FloatArray:
    """Solve `matrices[..., n, n]` x = `right_sides[..., n, k]` in the coordinates `is_free[n]`.

    Each block of `block_size` coordinates of x sums to 0, and must be entirely free or entirely fixed.
    """
    free_indices = np.flatnonzero(is_free)
    free_count, block_count = len(free_indices), len(free_indices) // block_size
    constraints = np.arange(free_count) // block_size == np.arange(block_count)[:, None]
    bordered = np.zeros((*matrices.shape[:-2], free_count + block_count, free_count + block_count))
    bordered[..., :free_count, :free_count] = (
        matrices if is_free.all() else matrices[..., free_indices[:, None], free_indices]
    )
    bordered[..., free_count:, :free_count] = constraints
    bordered[..., :free_count, free_count:] = constraints.T
    bordered_right_sides = np.zeros(
        (*right_sides.shape[:-2], free_count + block_count, right_sides.shape[-1])
    )
    bordered_right_sides[..., :free_count, :] = right_sides[..., free_indices, :]
    steps = np.zeros_like(right_sides)
    steps[..., free_indices, :] = np.linalg.solve(bordered, bordered_right_sides)[..., :free_count, :]
    return steps


def build_free_mask(scales: ScaleParameters) -> BoolArray:
    """Return the mask of a link's free coordinates: every mu, and log sigma unless slopes are fixed."""
    return np.repeat([True, not scales.has_fixed_slopes], scales.scale_count)


def iterate_to_convergence(
    update_links: Callable[[FloatArray, BoolArray], tuple[FloatArray, FloatArray]],
    start: FloatArray,
    relative_tolerance: float = 0.0,
    metric: FloatArray | float = 1.0,
    tolerance: float = TOLERANCE,
) -> FloatArray:
    """Iterate `update_links` from `start[resample, n]` to its fixed point, which is NaN without convergence.

    `update_links(points, is_active)` returns the losses and next points of the active resamples only. With
    `relative_tolerance`, iteration stops once a step is that fraction of the distance from `start`. `metric`
    weights the coordinates.
    """

    def evaluate_step(points: FloatArray, is_active: BoolArray) -> FixedPointStep:
        losses, next_points = np.zeros(len(points)), points.copy()
        losses[is_active], next_points[is_active] = update_links(points[is_active], is_active)
        return FixedPointStep(-losses, next_points, metric)

    progress = solve_fixed_point(
        evaluate_step, start, _WARM_START_TOLERANCE if relative_tolerance else tolerance, relative_tolerance
    )
    return np.where(progress.is_converged[:, None], progress.proposal, np.nan)
