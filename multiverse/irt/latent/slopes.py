"""The weighted regression of ability on one variable, from the posteriors of a model that contains it."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.irt.latent.regression import (
    RegressionDesign,
    RegressionState,
    StudentLikelihoods,
    invert_absolute,
    solve_from_start,
)
from multiverse.statistics.regression import compute_slope_and_r_squared

# The size of the last Newton step, in standard errors of one student. That step is applied by linearization.
_TOLERANCE = 1e-2
# Each sum is of a term times a power of ability. The terms are 1, and then 1, x and x^2 where x is known.
_TERM_INDICES, _POWERS = [0, 0, 0, 1, 2, 3, 1, 2, 1], [0, 1, 2, 0, 0, 0, 1, 1, 2]


@dataclass(frozen=True)
class SlopeModel:
    """A fitted latent regression, without its likelihoods.

    `terms[sum, student]` are the factors of the powers of ability in each sum, and
    `jacobian[coefficient, level, sum]` has the sums' derivatives per unit of total weight.
    """

    design: RegressionDesign
    coefficients: FloatArray
    inverse_information: FloatArray
    terms: FloatArray
    jacobian: FloatArray

    @staticmethod
    def from_state(state: RegressionState, values: FloatArray) -> SlopeModel:
        design, students, known_values = state.design, state.students, np.nan_to_num(values)
        terms = np.stack([np.ones(len(values)), ~np.isnan(values), known_values, known_values**2])[
            _TERM_INDICES
        ]
        weighted_terms = terms * students.summing_weights / students.weights.sum()
        mean_derivatives, sd_derivatives = state.compute_power_derivatives()[:, _POWERS] * weighted_terms
        jacobian = np.stack(
            [
                np.hstack(
                    [
                        (mean_derivatives * is_member) @ design.location,
                        (sd_derivatives * is_member) @ design.spread,
                    ]
                ).T
                for is_member in design.levels == np.arange(design.level_count)[:, None]
            ],
            axis=1,
        )
        inverse_information = invert_absolute(state.compute_information())
        return SlopeModel(design, state.coefficients, inverse_information, terms, jacobian)

    def compute_sums(self, students: StudentLikelihoods, weights: FloatArray) -> FloatArray:
        """Return [k, level, sum] under `weights[student, k]`, or NaN if the regression does not converge.

        The regression is solved under the first column, which is `students.weights`, and linearized for the
        others. The sums are additive over levels and over groups on the same nodes.
        """
        design = self.design
        state = solve_from_start(design, students, self.coefficients, self.inverse_information, _TOLERANCE)
        if state is None:
            return np.full((weights.shape[1], *self.jacobian.shape[1:]), np.nan)
        steps = state.compute_reweighted_gradients(weights) @ self.inverse_information
        powers = state.compute_ability_powers() * (students.summing_weights / students.weights)
        products = self.terms * powers[_POWERS]
        sums = np.stack(
            [(weights.T * (design.levels == level)) @ products.T for level in range(design.level_count)],
            axis=1,
        )
        return sums + np.tensordot(steps * weights.sum(axis=0)[:, None], self.jacobian, 1)


def reduce_slope_sums(sums: FloatArray) -> FloatArray:
    """Return [..., 2] from `SlopeModel`'s sums: the slope over the SD of all students' ability, and R^2."""
    total, first, second, *regression_sums = np.moveaxis(sums, -1, 0)
    slope, r_squared = compute_slope_and_r_squared(*regression_sums)
    return np.stack([slope / np.sqrt(second / total - (first / total) ** 2), r_squared], axis=-1)
