"""Each student's abilities in the other domains, from a multivariate latent regression.

If the target ability and the others, eta, are jointly normal around a regression, then given only the other
domains' responses the target is normal, with mean b . z + g . E(eta) and variance t^2 + g' Var(eta) g. So the
posterior moments of eta are sufficient, and the target model stays unidimensional.

The likelihood of each other domain is approximated as normal, in natural parameters: exp(`weighted_means` eta
- `precisions` eta^2 / 2).
"""

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.estimation.anderson import FixedPointStep, solve_fixed_point
from multiverse.irt.latent.regression import LOCATION_RIDGE

_TOLERANCE = 1e-6
_MIN_VARIANCE = 1e-3  # of any combination of the domains, which a correlation of 1 would take to 0


def approximate_normal_likelihoods(means: FloatArray, variances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the precision-weighted means and precisions that yield these posterior moments under N(0, 1)."""
    return means / variances, np.maximum(1 / variances - 1, 0)


def estimate_posterior_abilities(
    weighted_means: FloatArray, precisions: FloatArray, regressors: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Return posterior means and variances [student, domain], or None if EM does not converge.

    `weighted_means` and `precisions` are [student, domain], `regressors` is [student, column], and `weights`
    sum to 1.
    """
    domain_count, column_count = weighted_means.shape[1], regressors.shape[1]
    identity, weighted = np.eye(domain_count), regressors.T * weights
    projection = np.linalg.solve(weighted @ regressors + LOCATION_RIDGE * np.eye(column_count), weighted)

    def compute_posteriors(point: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        coefficients, root = np.split(point.reshape(-1, domain_count), [column_count])
        prior_precision = np.linalg.inv(root @ root.T + _MIN_VARIANCE * identity)
        prior_means, posterior_precision = (
            regressors @ coefficients,
            prior_precision + precisions[:, :, None] * identity,
        )
        covariances, totals = (
            np.linalg.inv(posterior_precision),
            prior_means @ prior_precision + weighted_means,
        )
        means = np.einsum("nde,ne->nd", covariances, totals)
        log_terms = (
            np.vecdot(means, totals)
            - np.vecdot(prior_means @ prior_precision, prior_means)
            - np.linalg.slogdet(posterior_precision)[1]
        )
        penalty = LOCATION_RIDGE * np.vdot(coefficients @ prior_precision, coefficients)
        return means, covariances, (weights @ log_terms + np.linalg.slogdet(prior_precision)[1] - penalty) / 2

    def run_em_cycle(points: FloatArray, is_active: BoolArray) -> FixedPointStep:
        means, covariances, objective = compute_posteriors(points[0])
        coefficients = projection @ means
        residuals = means - regressors @ coefficients
        residual_covariance = (residuals.T * weights) @ residuals + np.tensordot(weights, covariances, 1)
        values, vectors = np.linalg.eigh(residual_covariance + LOCATION_RIDGE * coefficients.T @ coefficients)
        root = vectors * np.sqrt(np.maximum(values - _MIN_VARIANCE, 0)) @ vectors.T
        return FixedPointStep(np.array([objective]), np.vstack([coefficients, root]).reshape(1, -1))

    state = solve_fixed_point(
        run_em_cycle, np.vstack([np.zeros((column_count, domain_count)), identity]).reshape(1, -1), _TOLERANCE
    )
    means, covariances, _ = compute_posteriors(state.proposal[0])
    return (means, np.einsum("ndd->nd", covariances)) if state.is_converged.all() else None
