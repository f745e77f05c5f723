"""The empirical distributions of one group's plausible values, under several sets of weights."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import isqrt

import numpy as np
from scipy.sparse import csr_array

from multiverse.arrays import FloatArray, IntArray
from multiverse.errors import ScalingError
from multiverse.statistics.base import build_unlisted_regressor_error
from multiverse.statistics.regression import compute_slope_and_r_squared

# Keeps rounding from deciding a quantile whose cumulative weight equals the target, as with equal weights.
_RELATIVE_TOLERANCE = 1e-11


class WeightedValues:
    """The `AbilityDistribution` [weight, value] of `values[student, value]` and `weights[student, weight]`.

    A set of weights that sums to 0 gives NaN. `regressors` and `schools` are [student].
    """

    def __init__(
        self,
        values: FloatArray,
        weights: FloatArray,
        regressors: Mapping[str, FloatArray] = frozendict(),
        schools: IntArray | None = None,
    ) -> None:
        self._regressors, self._schools = regressors, schools
        self._values, self._weights = values, weights
        totals = weights.sum(axis=0)
        self._totals = np.where(totals > 0, totals, np.nan)

    def compute_mean(self) -> FloatArray:
        return self._average_over_students(self._values)

    def compute_sd(self) -> FloatArray:
        centered = self._values - self._values.mean()
        variances = self._average_over_students(centered**2) - self._average_over_students(centered) ** 2
        return np.sqrt(np.maximum(variances, 0))

    def compute_quantile(self, probability: float) -> FloatArray:
        """Return the smallest value at which the weighted distribution function reaches `probability`."""
        targets = probability * self._totals * (1 - _RELATIVE_TOLERANCE)
        quantiles = np.column_stack([column.find_values(targets) for column in self._sorted_columns])
        return np.where(np.isnan(targets)[:, None], np.nan, quantiles)

    def compute_share_below(self, cut_score: float) -> FloatArray:
        return self._average_over_students((self._values < cut_score).astype(float))

    def compute_expectation(self, function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        return self._average_over_students(function(self._values))

    def compute_regression(self, column: str) -> tuple[FloatArray, FloatArray]:
        if column not in self._regressors:
            raise build_unlisted_regressor_error(column)
        has_value = ~np.isnan(self._regressors[column])
        x = self._regressors[column][has_value, None]
        x, y = x - x[:1], self._values[has_value] - self._values.mean()
        weights = self._weights[has_value].T
        return compute_slope_and_r_squared(*(weights @ term for term in (x**0, x, x**2, y, x * y, y**2)))

    def compute_between_school_share(self) -> FloatArray:
        if self._schools is None:
            raise ScalingError("A statistic that calls compute_between_school_share must set needs_schools.")
        schools = np.unique(self._schools, return_inverse=True)[1]
        membership = csr_array((np.ones(len(schools)), (schools, np.arange(len(schools)))))
        shares, centered = self._weights / self._totals, self._values - self._values.mean()
        school_shares = membership @ shares
        school_sums = np.stack([(membership * column) @ shares for column in centered.T], axis=-1)
        school_squares = school_sums**2 / np.where(school_shares > 0, school_shares, np.inf)[..., None]
        between_variances = school_squares.sum(axis=0) - school_sums.sum(axis=0) ** 2
        variances = self.compute_sd() ** 2
        return between_variances / np.where(variances > 0, variances, np.nan)

    def _average_over_students(self, terms: FloatArray) -> FloatArray:
        return self._weights.T @ terms / self._totals[:, None]

    @cached_property
    def _sorted_columns(self) -> list[_SortedColumn]:
        return [_SortedColumn(column, self._weights) for column in self._values.T]


class _SortedColumn:
    """`values[student]` in ascending order, with the cumulative `weights` of blocks of sqrt(n) students.

    A search then accumulates single weights within one block only, and never permutes the weight matrix.
    """

    def __init__(self, values: FloatArray, weights: FloatArray) -> None:
        self._values, self._weights, self._order = values, weights, np.argsort(values)
        student_count = len(values)
        self._block_size = isqrt(student_count) + 1
        block_bounds = np.r_[0 : student_count : self._block_size, student_count]
        membership = csr_array((np.ones(student_count), self._order, block_bounds))
        block_totals = membership @ weights
        self._preceding_totals = block_totals.cumsum(axis=0) - block_totals

    def find_values(self, targets: FloatArray) -> FloatArray:
        """Return per set of weights the first value whose cumulative weight reaches `targets[weight]`."""
        weight_indices = np.arange(len(targets))
        blocks = (self._preceding_totals[1:] < targets).sum(axis=0)
        # The last block is padded with its last student.
        ranks = np.minimum(
            blocks[:, None] * self._block_size + np.arange(self._block_size), len(self._order) - 1
        )
        students = self._order[ranks]
        remaining_targets = targets - self._preceding_totals[blocks, weight_indices]
        cumulative_weights = self._weights[students, weight_indices[:, None]].cumsum(axis=1)
        offsets = (cumulative_weights[:, :-1] < remaining_targets[:, None]).sum(axis=1)
        return self._values[students[weight_indices, offsets]]
