"""The latent regression of one group, given each student's likelihood over the ability nodes.

Student n has the prior  p_n(x) ~ shape(x) exp(-(x - m_n)^2 / (2 s_n^2)),  with

    m_n = m + s * location_n . beta,     s_n^2 = f^2 + (s^2 - f^2) exp(2 spread_n . gamma).

m and s are the group's calibrated mean and SD. For a normal group the shape is flat, and this is the usual
latent regression. Otherwise it is the ratio of a skewed density to a normal one, which each student's m_n and
s_n tilt. The floor f keeps every prior wide enough for the nodes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.kernels.regression import integrate_likelihoods

# The precision of each coefficient's normal prior, per unit of weight. It keeps the mean and SD of a rare
# category finite, where all its students have the lowest score or too few answer to show any spread.
LOCATION_RIDGE, SPREAD_RIDGE = 1e-4, 1e-3
TOLERANCE = 1e-7  # the last step, in standard errors of one student
_MAX_STEPS = 100
_MAX_WARM_START_STEPS = 12
_MAX_HALVINGS = 20


@dataclass(frozen=True)
class RegressionDesign:
    """The regressors [student, column] of the mean and of the log SD. The first column of each is 1.

    Posteriors are summed by `levels[student]`, of which there are `level_count`.
    """

    location: FloatArray
    spread: FloatArray
    levels: IntArray
    level_count: int

    @cached_property
    def ridge(self) -> FloatArray:
        ridge = np.repeat([LOCATION_RIDGE, SPREAD_RIDGE], [self.location.shape[1], self.spread.shape[1]])
        # The data always determine the intercepts, but for a residual SD that sinks to its floor.
        ridge[[0, self.location.shape[1]]] = 1e-6
        return ridge


@dataclass(frozen=True)
class StudentLikelihoods:
    """A student's likelihood is `likelihoods[rows[student], node]`.

    The regression is fitted under `weights`, and the posteriors are summed under `summing_weights`.
    `mean` and `sd` are the group's calibrated ones, and `shapes` is [level, node]. `school_means` and
    `school_variances` [student] are the moments of a school effect, which are added to m_n and s_n^2.
    """

    likelihoods: FloatArray
    rows: IntArray
    weights: FloatArray
    summing_weights: FloatArray
    nodes: FloatArray
    mean: float
    sd: float
    shapes: FloatArray
    school_means: FloatArray | float = 0.0
    school_variances: FloatArray | float = 0.0

    @property
    def min_sd(self) -> float:
        return 0.5 * min(self.nodes[1] - self.nodes[0], self.sd)


class RegressionState:
    """The regression at some `coefficients` (beta, then gamma). Derivatives are per unit of weight."""

    def __init__(
        self, design: RegressionDesign, students: StudentLikelihoods, coefficients: FloatArray
    ) -> None:
        self.design, self.students, self.coefficients = design, students, coefficients
        beta, gamma = np.split(coefficients, [design.location.shape[1]])
        excess_variance = (students.sd**2 - students.min_sd**2) * np.exp(2 * design.spread @ gamma)
        self.means = students.mean + students.sd * (design.location @ beta) + students.school_means
        self.sds = np.sqrt(students.min_sd**2 + students.school_variances + excess_variance)
        # The derivatives of m_n / s_n in its predictor at fixed s_n, and of log s_n in its predictor.
        self._link_derivatives = students.sd / self.sds, excess_variance / self.sds**2
        self._normalized_weights = students.weights / students.weights.sum()
        self.posterior_sums = np.zeros((design.level_count, len(students.nodes)))
        self.marginals, self._moments = self._integrate_likelihoods(self.posterior_sums, np.empty((0, 0)))

    @cached_property
    def objective(self) -> float:
        return float(
            self._normalized_weights @ np.log(self.marginals) - self.design.ridge @ self.coefficients**2 / 2
        )

    @cached_property
    def gradient(self) -> FloatArray:
        mean_gradient, sd_gradient = (
            (self._moments[0, :2] - self._moments[1, :2]) * self._normalized_weights * self._link_derivatives
        )
        return (
            np.r_[mean_gradient @ self.design.location, sd_gradient @ self.design.spread]
            - self.design.ridge * self.coefficients
        )

    def compute_reweighted_gradients(self, weights: FloatArray) -> FloatArray:
        """Return the `gradient` [k, coefficient] under each column of `weights[student, k]`."""
        mean_scores, sd_scores = (self._moments[0, :2] - self._moments[1, :2]) * self._link_derivatives
        scores = np.vstack([self.design.location.T * mean_scores, self.design.spread.T * sd_scores])
        return (scores @ weights / weights.sum(axis=0)).T - self.design.ridge * self.coefficients

    def compute_ability_powers(self) -> FloatArray:
        """Return the posterior means of 1, ability and its square, as [power, student]."""
        first, second = self._moments[0, :2]
        means = self.means + self.sds * first
        return np.stack([np.ones_like(means), means, means**2 + self.sds**2 * (second - first**2)])

    def compute_power_derivatives(self) -> FloatArray:
        """Return the derivatives of `compute_ability_powers` in the predictors of the mean and of the SD.

        The shape is [predictor, power, student].
        """
        (m1, m2, m3, m4), means, sds = self._moments[0], self.means, self.sds
        # The posterior covariances of z and of z^2 with the derivatives of the log prior.
        cross_covariances = m3 - m1 * m2
        first = np.stack([m2 - m1**2, cross_covariances]) * self._link_derivatives
        second = np.stack([cross_covariances, m4 - m2**2]) * self._link_derivatives
        derivatives = [np.zeros_like(first), sds * first, 2 * means * sds * first + sds**2 * second]
        return np.stack(derivatives, axis=1)

    def compute_posteriors(self) -> FloatArray:
        """Return the posteriors as [student, node]."""
        posteriors = np.empty((len(self.means), len(self.students.nodes)))
        self._integrate_likelihoods(np.zeros_like(self.posterior_sums), posteriors)
        return posteriors

    def compute_ability_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the means and variances of ability, each as [posterior or prior, student]."""
        first, second = self._moments[:, 0], self._moments[:, 1]
        return self.means + self.sds * first, self.sds**2 * (second - first**2)

    def compute_information(self) -> FloatArray:
        """Return minus the Hessian, by Louis's identity, from the posterior and prior moments of z."""
        (m1, m2, m3, m4), (p1, p2, p3, p4) = self._moments
        mean_term, sd_term = self._link_derivatives
        curvatures = (
            mean_term**2 * (m2 - m1**2 - p2 + p1**2),
            mean_term * sd_term * (m3 - m1 * m2 - p3 + p1 * p2 - 2 * (m1 - p1)),
            sd_term**2 * (m4 - m2**2 - p4 + p2**2) + 2 * sd_term * (1 - 2 * sd_term) * (m2 - p2),
        )
        location, spread = self.design.location, self.design.spread
        mean_block, cross_block, sd_block = (
            (left.T * (self._normalized_weights * curvature)) @ right
            for left, curvature, right in zip(
                (location, location, spread), curvatures, (location, spread, spread), strict=True
            )
        )
        return np.diag(self.design.ridge) - np.block([[mean_block, cross_block], [cross_block.T, sd_block]])

    def compute_posterior_jacobian(self) -> FloatArray:
        """Return the derivatives of `posterior_sums`, as [level, node, coefficient]."""
        design, z = self.design, (self.students.nodes - self.means[:, None]) / self.sds[:, None]
        weighted = self.compute_posteriors() * self.students.summing_weights[:, None]
        mean_term = weighted * (z - self._moments[0, 0, :, None]) * self._link_derivatives[0][:, None]
        sd_term = weighted * (z**2 - self._moments[0, 1, :, None]) * self._link_derivatives[1][:, None]
        return np.stack(
            [
                np.hstack(
                    [
                        mean_term[is_member].T @ design.location[is_member],
                        sd_term[is_member].T @ design.spread[is_member],
                    ]
                )
                for is_member in design.levels == np.arange(design.level_count)[:, None]
            ]
        )

    def _integrate_likelihoods(
        self, posterior_sums: FloatArray, posteriors: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        students = self.students
        return integrate_likelihoods(
            students.likelihoods,
            students.rows,
            self.means,
            self.sds,
            students.nodes,
            students.shapes,
            self.design.levels,
            students.summing_weights,
            posterior_sums,
            posteriors,
        )


def fit_latent_regression(
    design: RegressionDesign, students: StudentLikelihoods, start: FloatArray | None = None
) -> RegressionState | None:
    """Maximize the objective by Newton's method with step halving. Return None if it does not converge."""
    state = RegressionState(design, students, np.zeros(len(design.ridge)) if start is None else start)
    for _ in range(_MAX_STEPS):
        if not np.isfinite(state.objective):
            return None
        step = invert_absolute(state.compute_information()) @ state.gradient
        if step @ state.gradient < TOLERANCE**2:
            return state
        beta, gamma = np.split(step, [design.location.shape[1]])
        step /= max(1, np.abs(design.location @ beta).max() / 2, 2 * np.abs(design.spread @ gamma).max())
        for halving_count in range(_MAX_HALVINGS):
            trial = RegressionState(design, students, state.coefficients + step / 2**halving_count)
            if trial.objective >= state.objective - 1e-13:
                break
        state = trial
    return None


@dataclass(frozen=True)
class LinearizedRegression:
    """The derivatives at a maximum, from which a perturbed regression is solved in one or two passes."""

    design: RegressionDesign
    inverse_information: FloatArray
    posterior_jacobian: FloatArray

    @staticmethod
    def from_state(state: RegressionState) -> LinearizedRegression:
        return LinearizedRegression(
            state.design, invert_absolute(state.compute_information()), state.compute_posterior_jacobian()
        )

    def solve_perturbed(
        self, students: StudentLikelihoods, start: FloatArray, tolerance: float
    ) -> tuple[FloatArray, FloatArray] | None:
        """Return coefficients and posterior sums by Newton steps, linearizing the first step within
        `tolerance`.
        """
        state = solve_from_start(self.design, students, start, self.inverse_information, tolerance)
        if state is None:
            return None
        step = self.inverse_information @ state.gradient
        has_weight = state.posterior_sums.any(axis=1, keepdims=True)
        return state.coefficients + step, state.posterior_sums + has_weight * (self.posterior_jacobian @ step)


def solve_from_start(
    design: RegressionDesign,
    students: StudentLikelihoods,
    start: FloatArray,
    inverse_information: FloatArray,
    tolerance: float,
) -> RegressionState | None:
    """Return a state whose next step under the fixed `inverse_information` is within `tolerance`, or None."""
    coefficients = start
    for _ in range(_MAX_WARM_START_STEPS):
        state = RegressionState(design, students, coefficients)
        step = inverse_information @ state.gradient
        if not np.isfinite(step).all():
            break
        if step @ state.gradient <= tolerance**2:
            return state
        coefficients = coefficients + step
    return fit_latent_regression(design, students, start)


def get_solution(state: RegressionState | None) -> tuple[FloatArray, FloatArray] | None:
    return None if state is None else (state.coefficients, state.posterior_sums)


def invert_absolute(information: FloatArray) -> FloatArray:
    """Invert `information` with absolute eigenvalues, which yields an ascent direction even if it is
    indefinite.
    """
    values, vectors = np.linalg.eigh(information)
    return vectors / np.maximum(np.abs(values), 1e-7) @ vectors.T
