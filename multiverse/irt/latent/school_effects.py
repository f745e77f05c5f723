"""A latent regression with a random school intercept, by expectation propagation (Minka, 2001).

Student n of school j has the ability  location_n . beta + u_j + e_n,  with u_j ~ N(0, tau^2). A random
intercept, unlike one indicator per school, does not take the measurement error of a small school's mean for a
difference between schools.

Each likelihood is approximated as exp(`weighted_means` x - `precisions` x^2 / 2), which gives a linear mixed
model. That yields the distribution of u_j given the *other* students of the school, which shifts and widens
student n's prior. The latent regression is then refitted with the exact likelihoods, and the steps repeat.
"""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.optimize import minimize

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.latent.regression import RegressionState, fit_latent_regression

_ITERATION_COUNT = 3
# Of the residual variance and of tau^2, in units of the group's variance.
_VARIANCE_BOUNDS = ((0.01, 2.0), (0.0, 2.0))
_INITIAL_VARIANCES = (0.6, 0.2)


@dataclass(frozen=True)
class _MixedModel:
    """The linear mixed model of one group, in units of its mean and SD. All arrays are [student].

    Schools are weighted by the mean weight of their students, and students equally within a school.
    """

    weighted_means: FloatArray
    precisions: FloatArray
    schools: IntArray
    weights: FloatArray

    @staticmethod
    def from_state(state: RegressionState, schools: IntArray) -> _MixedModel:
        students = state.students
        weighted_means, precisions = approximate_likelihoods(state, students.mean, students.sd)
        weights = compute_school_means(students.weights, schools) / students.weights.sum()
        return _MixedModel(weighted_means, precisions, schools, weights)

    def estimate_variances(self, predictions: FloatArray, start: FloatArray) -> FloatArray:
        """Return the residual and school variances that maximize the likelihood at fixed `predictions`."""
        school_weights = np.bincount(self.schools, self.weights) / np.bincount(self.schools)

        def compute_loss(variances: FloatArray) -> float:
            residual_variance, school_variance = variances
            precisions, scores = self._integrate_residuals(predictions, residual_variance)
            inflations = 1 + self.precisions * residual_variance
            student_terms = residual_variance * scores**2 * inflations - np.log(inflations)
            school_inflations = 1 + school_variance * np.bincount(self.schools, precisions)
            school_terms = school_variance * np.bincount(self.schools, scores) ** 2 / school_inflations
            return -float(
                self.weights @ student_terms + school_weights @ (school_terms - np.log(school_inflations))
            )

        return minimize(compute_loss, start, method="L-BFGS-B", bounds=_VARIANCE_BOUNDS).x

    def estimate_coefficients(
        self, location: FloatArray, ridge: FloatArray, variances: FloatArray
    ) -> FloatArray:
        """Return the generalized least squares estimate of beta."""
        residual_variance, school_variance = variances
        precisions, scores = self._integrate_residuals(np.zeros(len(location)), residual_variance)
        school_sums = np.zeros((self.schools.max() + 1, location.shape[1]))
        np.add.at(school_sums, self.schools, location * precisions[:, None])
        posterior_variances = school_variance / (1 + school_variance * np.bincount(self.schools, precisions))
        # The inverse covariance matrix of a school, by the Sherman-Morrison formula, times `location`.
        whitened = precisions[:, None] * (
            location - (posterior_variances[:, None] * school_sums)[self.schools]
        )
        school_scores = (posterior_variances * np.bincount(self.schools, scores))[self.schools]
        weighted = location.T * self.weights
        return np.linalg.solve(
            weighted @ whitened + np.diag(ridge), weighted @ (scores - precisions * school_scores)
        )

    def compute_school_effects(self, predictions: FloatArray, variances: FloatArray) -> FloatArray:
        """Return [mean or variance, student] of the school effect, given the school's other students."""
        residual_variance, school_variance = variances
        other_precisions, other_scores = (
            np.bincount(self.schools, terms)[self.schools] - terms
            for terms in self._integrate_residuals(predictions, residual_variance)
        )
        effect_variances = school_variance / (1 + school_variance * other_precisions)
        return np.stack([effect_variances * other_scores, effect_variances])

    def _integrate_residuals(self, predictions: FloatArray, residual_variance: float) -> FloatArray:
        """Return [precision or score, student] of the likelihoods as functions of the school effect."""
        scores = self.weighted_means - self.precisions * predictions
        return np.stack([self.precisions, scores]) / (1 + self.precisions * residual_variance)


def approximate_likelihoods(state: RegressionState, mean: float, sd: float) -> FloatArray:
    """Return [weighted mean or precision, student] of normal likelihoods of (ability - `mean`) / `sd`.

    Each is the one that maps the prior's moments to the posterior's.
    """
    means, variances = state.compute_ability_moments()
    posterior_means, prior_means = (means - mean) / sd
    posterior_precisions, prior_precisions = sd**2 / variances
    precisions = np.maximum(posterior_precisions - prior_precisions, 0)
    weighted_means = posterior_means * (precisions + prior_precisions) - prior_means * prior_precisions
    return np.stack([weighted_means, precisions])


def compute_school_means(values: FloatArray, schools: IntArray) -> FloatArray:
    """Return [student]: the unweighted mean of `values` in the school. `schools` has no unused index."""
    return (np.bincount(schools, values) / np.bincount(schools))[schools]


def fit_school_effects(state: RegressionState, schools: IntArray) -> RegressionState | None:
    """Add a random intercept to the fitted regression `state`. Return None if a refit does not converge."""
    design, students = state.design, state.students
    column_count = design.location.shape[1]
    coefficients, variances = state.coefficients[:column_count], np.array(_INITIAL_VARIANCES)
    for _ in range(_ITERATION_COUNT):
        model = _MixedModel.from_state(state, schools)
        variances = model.estimate_variances(design.location @ coefficients, variances)
        coefficients = model.estimate_coefficients(design.location, design.ridge[:column_count], variances)
        effect_means, effect_variances = model.compute_school_effects(
            design.location @ coefficients, variances
        )
        refitted = fit_latent_regression(
            design,
            replace(
                students,
                school_means=students.sd * effect_means,
                school_variances=students.sd**2 * effect_variances,
            ),
            np.r_[coefficients, state.coefficients[column_count:]],
        )
        if refitted is None:
            return None
        state = refitted
    return state


def compute_school_correlations(state: RegressionState) -> FloatArray:
    """Return [student]: the posterior correlation of ability with the school effect u.

    With the prior variances s^2 of ability and w of u, k = w / s^2 and the posterior variance V of ability,
    the covariance is k V, and the variance of u is w (1 - k) + k^2 V.
    """
    shares = state.students.school_variances / state.sds**2
    explained = shares * state.compute_ability_moments()[1][0]
    return np.sqrt(explained / (explained + state.sds**2 * (1 - shares)))
