"""The between-school share of the variance of ability, from normal approximations of the likelihoods.

The share is that of the schools' weighted mean abilities. Both sums of squares are posterior expectations in
the model  ability_n = location_n . beta + u_j + e_n,  with u_j ~ N(0, tau^2) and e_n ~ N(0, sigma^2). So a
school's mean is not shrunk, and its measurement error is not counted as a difference between schools.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from multiverse.arrays import FloatArray, IntArray

# Of sigma^2 and tau^2, in units of the group's variance.
_INITIAL_VARIANCES, _MIN_VARIANCES = (0.7, 0.3), (0.01, 0.0)
_TOLERANCE = 1e-5
_MAX_STEPS = 100
_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class SchoolSample:
    """Students whose likelihoods are exp(`weighted_means` x - `precisions` x^2 / 2), each [student].

    Ability x has about unit variance. `schools` has no unused index, and `location` is [student, column].
    """

    weighted_means: FloatArray
    precisions: FloatArray
    schools: IntArray
    location: FloatArray

    @cached_property
    def membership(self) -> csr_array:
        """The indicator matrix [school, student]."""
        return csr_array((np.ones(len(self.schools)), (self.schools, np.arange(len(self.schools)))))


class _SchoolPosterior:
    """The posterior of the school effects and abilities at `parameters`: beta, sigma^2 and tau^2."""

    def __init__(self, sample: SchoolSample, parameters: FloatArray) -> None:
        self._sample = sample
        self._residual_variance, school_variance = parameters[-2:]
        self._predictions = sample.location @ parameters[:-2]
        # The derivative of a student's posterior mean in the school effect.
        self._loadings = 1 / (1 + sample.precisions * self._residual_variance)
        self._precisions = sample.precisions * self._loadings
        scores = (sample.weighted_means - sample.precisions * self._predictions) * self._loadings
        self._school_precisions = sample.membership @ self._precisions
        self._deflations = 1 / (1 + school_variance * self._school_precisions)
        self._effect_variances = school_variance * self._deflations
        self._effects = self._effect_variances * (sample.membership @ scores)
        self._residual_scores = scores - self._precisions * self._effects[sample.schools]

    def compute_steps(self, school_weights: FloatArray) -> FloatArray:
        """Return the Fisher scoring steps [parameter, k] under `school_weights[school, k]`.

        The information is that under the first weights. Each column of weights sums to 1 over students.
        """
        sample, precisions, variances = self._sample, self._precisions, self._effect_variances
        membership, scores = sample.membership, self._residual_scores
        squares, cubes = membership @ precisions**2, membership @ precisions**3
        deflated_precisions = self._school_precisions * self._deflations
        gradients = np.column_stack(
            [
                membership @ (sample.location * scores[:, None]),
                (membership @ scores**2 - self._school_precisions + variances * squares) / 2,
                ((membership @ scores) ** 2 - deflated_precisions) / 2,
            ]
        )
        weights = school_weights[:, 0]
        weighted_location = sample.location * precisions[:, None]
        location_sums = membership @ weighted_location
        location_block = (weighted_location.T * weights[sample.schools]) @ sample.location
        location_block -= (location_sums.T * (weights * variances)) @ location_sums
        residual_term = weights @ (squares - 2 * variances * cubes + (variances * squares) ** 2)
        cross_term, school_term = weights @ (squares * self._deflations**2), weights @ deflated_precisions**2
        variance_block = np.array([[residual_term, cross_term], [cross_term, school_term]]) / 2
        information = block_diag(location_block, variance_block)
        return np.linalg.pinv(information, hermitian=True) @ (gradients.T @ school_weights)

    def compute_shares(self, weights: FloatArray) -> FloatArray:
        """Return the expected between-school over the expected total variance, for `weights[student, k]`."""
        membership, schools = self._sample.membership, self._sample.schools
        means = self._predictions + self._effects[schools] + self._residual_variance * self._residual_scores
        residual_variances = self._residual_variance * self._loadings
        variances = residual_variances + self._loadings**2 * self._effect_variances[schools]
        shares = weights / weights.sum(axis=0)
        school_shares, school_sums = membership @ shares, (membership * means) @ shares
        sum_variances = self._effect_variances[:, None] * ((membership * self._loadings) @ shares) ** 2
        sum_variances += (membership * residual_variances) @ shares**2
        school_squares = (school_sums**2 + sum_variances) / np.where(school_shares > 0, school_shares, np.inf)
        mean_square = school_sums.sum(axis=0) ** 2 + sum_variances.sum(axis=0)
        return (school_squares.sum(axis=0) - mean_square) / ((means**2 + variances) @ shares - mean_square)


def estimate_between_school_shares(
    sample: SchoolSample, weights: FloatArray, summing_weights: FloatArray
) -> FloatArray:
    """Return the share [k] for a model fitted under `weights`, and summed under `summing_weights`.

    Both are [student, k]. The model is fitted under the first column, with each school weighted by the mean
    weight of its students, and linearized for the others. The last step ignores the bound tau^2 >= 0, which
    would bias the share upwards and understate its error where schools do not differ.
    """
    school_weights = (
        sample.membership @ (weights / weights.sum(axis=0)) / np.bincount(sample.schools)[:, None]
    )
    parameters = np.r_[np.zeros(sample.location.shape[1]), _INITIAL_VARIANCES]
    for _ in range(_MAX_STEPS):
        updated = parameters + _SchoolPosterior(sample, parameters).compute_steps(school_weights[:, :1])[:, 0]
        updated[-2:] = np.maximum(updated[-2:], _MIN_VARIANCES)
        change, parameters = np.abs(updated - parameters).max(), updated
        if change < _TOLERANCE:
            break
    posterior = _SchoolPosterior(sample, parameters)
    shares = posterior.compute_shares(summing_weights)
    perturbed_shares = np.concatenate(
        [
            _SchoolPosterior(sample, perturbed).compute_shares(summing_weights[:, :1])
            for perturbed in parameters + _DIFFERENCE_STEP * np.eye(len(parameters))
        ]
    )
    gradient = (perturbed_shares - shares[0]) / _DIFFERENCE_STEP
    return np.clip(shares + gradient @ posterior.compute_steps(school_weights), 0, 1)
