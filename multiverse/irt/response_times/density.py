"""Response times, with a student's two speeds integrated out in closed form.

A log time is N(b - speed, 1 / a^2), with an item's b and a, and the student's speed, for its kind: 0 is
answering and 1 omitting. Given x = (1, standardised ability, propensity), the speeds are N(B x, Omega).

For each kind, let W be the sum of a^2, and Y the mean of y = b - log time under those weights. With
e = Y - B x and L = (I + W Omega)^-1 W, the log density of a student's log times is

    sum (log a - log(2 pi) / 2 - a^2 (y - Y)^2 / 2) - log det(I + W Omega) / 2 - e' L e / 2.
"""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray, concatenate_ranges, sum_by_label
from multiverse.irt.response_times.population import unpack_speed_regression


@dataclass(frozen=True)
class Timings:
    """Row r has the `log_times` from `starts[r]` on. A time's slot is twice its item, plus 1 if omitted."""

    starts: IntArray
    slots: IntArray
    log_times: FloatArray


class ResponseTimeDensity:
    """The `rows` of one group, at the group's parameters and `items[item, kind, (b, log a)]`.

    The log density is `constants[row]` + `exponents[row]` @ (x x' as 9 numbers). Derivatives take the
    posterior means `second_moments[row, 3, 3]` of x x'.
    """

    def __init__(
        self, timings: Timings, rows: IntArray, items: FloatArray, is_counted: BoolArray, group: FloatArray
    ) -> None:
        lengths = timings.starts[rows + 1] - timings.starts[rows]
        entries, entry_rows = (
            concatenate_ranges(timings.starts[rows], lengths),
            np.repeat(np.arange(len(rows)), lengths),
        )
        is_included = is_counted[timings.slots[entries] // 2]
        self._slots, self._entry_rows, self._item_count = (
            timings.slots[entries[is_included]],
            entry_rows[is_included],
            len(items),
        )
        self._row_kinds, self._row_count = 2 * self._entry_rows + self._slots % 2, len(rows)
        locations, log_precisions = items.reshape(-1, 2).T[:, self._slots]
        self._precisions = np.exp(2 * log_precisions)
        self._speeds = locations - timings.log_times[entries[is_included]]

        totals = self._sum_by_kind(self._precisions)
        self._means = self._sum_by_kind(self._precisions * self._speeds) / np.maximum(totals, 1e-300)
        self._sd, (self._slopes, self._cholesky) = np.exp(group[1]), unpack_speed_regression(group)
        self._covariance = self._cholesky @ self._cholesky.T
        inflation = np.eye(2) + totals[..., None] * self._covariance
        determinants = inflation[:, 0, 0] * inflation[:, 1, 1] - inflation[:, 0, 1] * inflation[:, 1, 0]
        adjugate = inflation[:, ::-1, ::-1].swapaxes(1, 2) * np.array([[1, -1], [-1, 1]])
        self._precision_matrices = adjugate * (totals / determinants[:, None])[:, None]

        squared_residuals = self._precisions * (self._speeds - self._means.ravel()[self._row_kinds]) ** 2
        log_terms = log_precisions - 0.5 * (np.log(2 * np.pi) + squared_residuals)
        self.constants = sum_by_label(self._entry_rows, log_terms, len(rows)) - 0.5 * np.log(determinants)
        self._residual_map = self._means[..., None] * np.eye(3)[0] - self._slopes  # e is this times x
        self.exponents = -0.5 * (
            self._residual_map.swapaxes(1, 2) @ self._precision_matrices @ self._residual_map
        ).reshape(-1, 9)

    def compute_group_gradients(self, second_moments: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each row's gradients in the mean and log SD of ability, and in the speed parameters."""
        weighted_residuals = self._precision_matrices @ self._residual_map
        slope_gradients = weighted_residuals @ second_moments
        cholesky_gradients = (
            slope_gradients @ weighted_residuals.swapaxes(1, 2) - self._precision_matrices
        ) @ self._cholesky
        cholesky_gradients *= np.where(np.eye(2), self._cholesky, 1)
        ability_gradients = -(self._slopes[:, 1] @ slope_gradients[..., :2]) / [self._sd, 1]
        return ability_gradients, np.c_[
            slope_gradients.reshape(-1, 6), cholesky_gradients[:, [0, 1, 1], [0, 0, 1]]
        ]

    def sum_item_derivatives(self, second_moments: FloatArray, weights: FloatArray) -> FloatArray:
        """Return [gradient or complete information, item, kind, (b, log a)]."""
        shrinkage = np.eye(2) - self._covariance @ self._precision_matrices
        offsets = shrinkage @ self._residual_map  # the speeds' mean given x is Y less this times x
        moments = offsets @ second_moments
        variances = (moments * offsets).sum(axis=2) - moments[..., 0] ** 2
        variances += (shrinkage * self._covariance).sum(axis=2)
        residuals = self._speeds - (self._means - moments[..., 0]).ravel()[self._row_kinds]
        squares = self._precisions * (residuals**2 + variances.ravel()[self._row_kinds])
        terms = -self._precisions * residuals, 1 - squares, self._precisions, 1 + squares
        sums = [
            sum_by_label(self._slots, weights[self._entry_rows] * term, 2 * self._item_count)
            for term in terms
        ]
        return np.reshape(sums, (2, 2, self._item_count, 2)).transpose(0, 2, 3, 1)

    def _sum_by_kind(self, values: FloatArray) -> FloatArray:
        return sum_by_label(self._row_kinds, values, 2 * self._row_count).reshape(-1, 2)
