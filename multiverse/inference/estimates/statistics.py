"""Statistics of each group's summed posterior, on the reporting scale."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval
from scipy.special import sici

from multiverse.arrays import FloatArray, IntArray
from multiverse.errors import ScalingError
from multiverse.scaling.calibration.result import Calibration
from multiverse.scaling.scaled_groups import ScaledGroups
from multiverse.spec.requests import WHOLE_GROUP, StatisticRequest
from multiverse.statistics.base import build_unlisted_regressor_error

_POINTS_PER_NODE = 4
_NEWTON_STEP_COUNT = 4
# Maps the values at -1, 0, 1 and 2 to the coefficients of the cubic through them.
_INVERSE_VANDERMONDE = np.linalg.inv(np.vander(np.arange(-1.0, 3.0), increasing=True))


class SmoothDistribution:
    """The cumulative distribution functions of `posterior_sums[..., node]` on equally spaced nodes.

    The sums m_q sample a smooth density at spacing h, which sinc interpolation recovers:
    F(x) = sum_q m_q (1/2 + Si(pi (x - x_q) / h) / pi). A cumulative sum over the nodes would instead be
    wrong by whole points of the reporting scale.
    """

    def __init__(self, posterior_sums: FloatArray, nodes: FloatArray) -> None:
        self._first_node, self._spacing = nodes[0], (nodes[1] - nodes[0]) / _POINTS_PER_NODE
        positions = np.arange(_POINTS_PER_NODE * (len(nodes) - 1) + 1) / _POINTS_PER_NODE
        sinc_integrals = 0.5 + sici(np.pi * (positions - np.arange(len(nodes))[:, None]))[0] / np.pi
        self._cdf = posterior_sums @ sinc_integrals / posterior_sums.sum(axis=-1, keepdims=True)

    def compute_cdf(self, points: FloatArray, indices: tuple[IntArray, ...]) -> FloatArray:
        """Evaluate F at one point for each distribution that `indices` selects. NaN propagates."""
        last_index = self._cdf.shape[-1] - 1
        positions = np.clip((points - self._first_node) / self._spacing, 0, last_index)
        intervals, coefficients = self._fit_cubics(np.nan_to_num(positions).astype(int), indices)
        return np.clip(polyval(positions - intervals, coefficients, tensor=False), 0, 1)

    def compute_quantile(self, probability: float) -> FloatArray:
        """Solve F(x) = `probability` for each distribution, by Newton's method on the local cubic."""
        indices = tuple(np.indices(self._cdf.shape[:-1]))
        intervals, coefficients = self._fit_cubics((self._cdf < probability).sum(axis=-1) - 1, indices)
        derivative_coefficients, offsets = polyder(coefficients), np.full(intervals.shape, 0.5)
        for _ in range(_NEWTON_STEP_COUNT):
            residuals = polyval(offsets, coefficients, tensor=False) - probability
            slopes = polyval(offsets, derivative_coefficients, tensor=False)
            offsets = np.clip(offsets - residuals / np.maximum(slopes, 1e-12), -1, 2)
        return self._first_node + self._spacing * (intervals + offsets)

    def _fit_cubics(self, intervals: IntArray, indices: tuple[IntArray, ...]) -> tuple[IntArray, FloatArray]:
        """Return `intervals` clipped to the interior, and the cubics through the four points around them."""
        intervals = np.clip(intervals, 1, self._cdf.shape[-1] - 3)
        values = np.stack([self._cdf[(*indices, intervals + offset)] for offset in range(-1, 3)])
        return intervals, np.tensordot(_INVERSE_VANDERMONDE, values, 1)


@dataclass(frozen=True)
class _NodeDistributions:
    """The distributions of `calibration` on its nodes, cached because they do not depend on the link."""

    calibration: Calibration
    _quantiles: dict[float, FloatArray] = field(default_factory=dict)

    @cached_property
    def smoothed(self) -> SmoothDistribution:
        return SmoothDistribution(self.calibration.posteriors.sums, self.calibration.posteriors.nodes)

    def get_quantiles(self, probability: float) -> FloatArray:
        if probability not in self._quantiles:
            self._quantiles[probability] = self.smoothed.compute_quantile(probability)
        return self._quantiles[probability]


@dataclass(frozen=True)
class ScaledPosteriors:
    """The `AbilityDistribution` [resample, group] of the summed posteriors of `groups`.

    `subgroup_index` is 0 for whole groups, and otherwise counts the calibration's subgroups from 1.
    """

    groups: ScaledGroups
    node_distributions: _NodeDistributions
    subgroup_index: int = 0

    def compute_mean(self) -> FloatArray:
        return self.groups.compute_moments()[0]

    def compute_sd(self) -> FloatArray:
        return np.where(np.isnan(self.groups.shift), np.nan, self.groups.compute_moments()[1])

    def compute_quantile(self, probability: float) -> FloatArray:
        quantiles = self.groups.select_values(self.node_distributions.get_quantiles(probability))
        return self.groups.shift + self.groups.scale * quantiles

    def compute_share_below(self, cut_score: float) -> FloatArray:
        groups = self.groups
        indices = np.ix_(groups.resample_indices, groups.groups)
        return self.node_distributions.smoothed.compute_cdf(
            (cut_score - groups.shift) / groups.scale, indices
        )

    def compute_expectation(self, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        groups, posteriors = self.groups, self.groups.calibration.posteriors
        abilities = groups.shift[..., None] + groups.scale[..., None] * posteriors.nodes
        sums = groups.select_values(posteriors.sums)
        means = np.vecdot(sums, function(abilities)) / sums.sum(axis=-1)
        return np.where(np.isnan(groups.shift), np.nan, means)

    def compute_regression(self, column: str) -> tuple[FloatArray, FloatArray]:
        associations = self.groups.calibration.associations
        if associations is None or column not in associations.regressors:
            raise build_unlisted_regressor_error(column)
        values = self.groups.select_values(associations.values[:, :, self.subgroup_index])
        index = 2 * associations.regressors.index(column)
        return values[..., index] * self.compute_sd(), values[..., index + 1]

    def compute_between_school_share(self) -> FloatArray:
        associations = self.groups.calibration.associations
        if associations is None or not associations.has_schools:
            raise ScalingError("A statistic that calls compute_between_school_share must set needs_schools.")
        return self.groups.select_values(associations.values[:, :, self.subgroup_index, -1])


@dataclass(frozen=True)
class StatisticCalculator:
    """The calculator of `statistics`, with caches for universes that share a calibration."""

    statistics: tuple[StatisticRequest, ...]
    _subgroup_calibrations: dict[tuple[int, str], Calibration] = field(default_factory=dict)
    _distributions: dict[int, _NodeDistributions] = field(default_factory=dict)

    def compute_statistics(self, groups: ScaledGroups) -> FloatArray:
        """Return [resample, group, statistic], all NaN in a resample whose scale is unknown."""
        get_distribution = partial(self._build_distribution, groups)
        return np.stack([entry.compute_estimate(get_distribution) for entry in self.statistics], axis=-1)

    def _build_distribution(self, groups: ScaledGroups, subgroup: str) -> ScaledPosteriors:
        selected = self._select_subgroup(subgroup, groups)
        key = id(selected.calibration)
        if key not in self._distributions:
            self._distributions[key] = _NodeDistributions(selected.calibration)
        subgroup_index = (WHOLE_GROUP, *groups.calibration.posteriors.subgroups).index(subgroup)
        return ScaledPosteriors(selected, self._distributions[key], subgroup_index)

    def _select_subgroup(self, subgroup: str, groups: ScaledGroups) -> ScaledGroups:
        """Restrict each group to `subgroup`, on the group's scale. The shift is NaN where it has weight 0."""
        if subgroup == WHOLE_GROUP:
            return groups
        key = (id(groups.calibration), subgroup)
        if key not in self._subgroup_calibrations:
            posteriors = groups.calibration.posteriors
            sums = posteriors.subgroup_sums[:, :, posteriors.subgroups.index(subgroup)]
            subgroup_posteriors = replace(posteriors, sums=sums)
            self._subgroup_calibrations[key] = replace(groups.calibration, posteriors=subgroup_posteriors)
        calibration = self._subgroup_calibrations[key]
        is_empty = groups.select_values(calibration.posteriors.sums.sum(axis=2)) == 0
        return replace(groups, calibration=calibration, shift=np.where(is_empty, np.nan, groups.shift))
