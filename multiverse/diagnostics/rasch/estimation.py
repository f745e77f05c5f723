"""Conditional maximum likelihood (CML): log L = sum_rows observed * log weight - sum_students log gamma_r."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigvalsh
from scipy.sparse import csr_array

from multiverse.arrays import FloatArray
from multiverse.diagnostics.rasch.model import LoglinearDesign, Term, build_loglinear_design
from multiverse.diagnostics.rasch.responses import ResponseMatrix
from multiverse.diagnostics.rasch.symmetric_functions import compute_conditional_moments
from multiverse.errors import ScalingError

# Bounds the squared Newton decrement, which is twice the predicted gain in log-likelihood.
_TOLERANCE = 1e-9
_MAX_STEP_LENGTH = 4.0
_MAX_ITERATIONS = 200
_MAX_STEP_HALVINGS = 30
# A threshold with a larger standard error is treated as unidentified.
_MAX_STANDARD_ERROR = 30.0


@dataclass(frozen=True)
class CmlFit:
    """A CML solution. `initial_information` is the Fisher information at the starting values."""

    responses: ResponseMatrix
    design: LoglinearDesign
    parameters: FloatArray
    log_likelihood: float
    initial_information: FloatArray

    @property
    def terms(self) -> frozenset[Term]:
        return frozenset(self.design.term_columns)

    @cached_property
    def easiness(self) -> FloatArray:
        """The negative cumulative thresholds [item, score], with an arbitrary origin."""
        easiness = np.zeros(self.design.step_mask.shape)
        easiness[self.design.step_mask] = self.parameters[: self.design.step_mask.sum()]
        return easiness

    @cached_property
    def coefficients(self) -> FloatArray:
        return self.design.compute_weights(self.parameters)[1]

    @cached_property
    def information(self) -> FloatArray:
        return _evaluate_likelihood(self.design, self.parameters, with_information=True)[2]

    @cached_property
    def free_parameter_count(self) -> int:
        return count_identified_parameters(self.information)


def fit_cml(
    responses: ResponseMatrix, terms: frozenset[Term] = frozenset(), start: CmlFit | None = None
) -> CmlFit:
    """Maximize the conditional likelihood by Newton's method with step halving.

    `start` is a fit to the same items, and to these students or a superset. No parameter is fixed: a small
    ridge leaves unidentified directions unchanged, and lets the weight of an unobserved category decrease
    until the likelihood reaches its supremum.
    """
    design = build_loglinear_design(responses, terms)
    parameters = _compute_starting_values(responses, design, start)
    log_likelihood, gradient, initial_information = _evaluate_likelihood(
        design, parameters, with_information=True
    )
    cholesky, decrement = _compute_cholesky(initial_information), np.inf
    for _ in range(_MAX_ITERATIONS):
        step = cho_solve(cholesky, gradient, check_finite=False)
        # The information costs far more than the gradient, so it is recomputed only if convergence slows.
        if gradient @ step > max(decrement / 20, _TOLERANCE):
            cholesky = _compute_cholesky(_evaluate_likelihood(design, parameters, with_information=True)[2])
            step = cho_solve(cholesky, gradient, check_finite=False)
        decrement = float(gradient @ step)
        if decrement < _TOLERANCE:
            return CmlFit(responses, design, parameters, log_likelihood, initial_information)
        step *= min(1, _MAX_STEP_LENGTH / np.abs(step).max())
        min_log_likelihood = log_likelihood - 1e-9 - 1e-12 * abs(log_likelihood)
        for _ in range(_MAX_STEP_HALVINGS):
            log_likelihood, gradient, _information = _evaluate_likelihood(design, parameters + step)
            if min_log_likelihood <= log_likelihood < np.inf:
                break
            step /= 2
        parameters = parameters + step
    raise ScalingError(
        f"CML estimation of {len(responses.items)} items did not converge in {_MAX_ITERATIONS} iterations."
    )


def count_identified_parameters(information: FloatArray) -> int:
    """Return the numerical rank of `information`, which is summed over students."""
    eigenvalues = eigvalsh(information, check_finite=False)
    return int((eigenvalues > compute_rank_tolerance(information)).sum())


def compute_rank_tolerance(information: FloatArray) -> float:
    """Return the bound below which an eigenvalue is rounding error, or belongs to an infinite estimate."""
    return 1e-5 + 1e-10 * float(information.diagonal().max())


def compute_thresholds(fit: CmlFit) -> tuple[FloatArray, FloatArray]:
    """Return the thresholds, centered at 0, and their standard errors, in the order of `step_mask`.

    Both are NaN next to a category that no informative student has, and if the booklets are not linked.
    """
    item, score = np.nonzero(fit.design.step_mask)
    is_observed = fit.responses.observed_category_mask
    is_finite = is_observed[item, score] & is_observed[item, score - 1]
    shape = len(item), len(fit.parameters)
    contrasts = np.eye(*shape, k=-1) * (score > 1)[:, None] - np.eye(*shape)
    contrasts -= is_finite @ contrasts / max(int(is_finite.sum()), 1)
    variances = np.sum(contrasts.T * cho_solve(_compute_cholesky(fit.information), contrasts.T), axis=0)
    standard_errors = np.sqrt(np.abs(variances))
    is_identified = is_finite & (standard_errors < _MAX_STANDARD_ERROR)
    thresholds = np.where(is_identified, contrasts @ fit.parameters, np.nan)
    return thresholds, np.where(is_identified, standard_errors, np.nan)


def compute_item_locations(fit: CmlFit) -> FloatArray:
    """Return the mean threshold of each item, or NaN if its lowest or highest category is unobserved."""
    responses = fit.responses
    top_categories = np.arange(len(responses.items)), responses.max_scores
    is_observed = responses.observed_category_mask
    is_finite = is_observed[:, 0] & is_observed[top_categories]
    return np.where(is_finite, -fit.easiness[top_categories] / responses.max_scores, np.nan)


def _compute_starting_values(
    responses: ResponseMatrix, design: LoglinearDesign, start: CmlFit | None
) -> FloatArray:
    parameters = np.zeros(design.matrix.shape[1])
    if start is None:
        log_counts = np.log(responses.counts.sum(axis=0) + 0.5)
        easiness = log_counts - log_counts[:, :1]
    else:
        easiness = start.easiness
        for term in design.term_columns.keys() & start.terms:
            parameters[design.term_columns[term]] = start.parameters[start.design.term_columns[term]]
    parameters[: design.step_mask.sum()] = easiness[design.step_mask]
    return parameters


def _compute_cholesky(information: FloatArray) -> tuple[FloatArray, bool]:
    if not np.isfinite(information).all():
        raise ScalingError("A booklet is too long for conditional estimation. Choose fewer `items`.")
    ridge = 1e-8 + 1e-11 * information.diagonal().max()
    return cho_factor(information + ridge * np.eye(len(information)), check_finite=False)


def _evaluate_likelihood(
    design: LoglinearDesign, parameters: FloatArray, *, with_information: bool = False
) -> tuple[float, FloatArray, FloatArray]:
    """Return the log-likelihood, its gradient and the information (empty unless `with_information`).

    A block's patterns are multinomial given its subtotal. By the law of total covariance, the covariance of
    the sufficient statistics is that of their means given the subtotals, plus their mean covariance within.
    """
    log_weights, coefficients = design.compute_weights(parameters)
    log_gamma, expected_subtotal_counts, covariance = compute_conditional_moments(
        coefficients,
        design.offsets,
        design.is_administered,
        design.groups,
        design.totals,
        design.counts,
        with_information,
    )
    index = design.coefficient_index
    probabilities = np.exp(log_weights) / coefficients[index]
    expected = expected_subtotal_counts[index] * probabilities
    gradient = (design.observed - expected) @ design.matrix
    if with_information:
        means = csr_array((probabilities, (index, np.arange(len(probabilities))))) @ design.matrix
        is_random = probabilities < 1
        deviations = design.matrix[is_random] - means[index[is_random]]
        covariance = means.T @ covariance @ means + deviations.T * expected[is_random] @ deviations
    return float(design.observed @ log_weights - log_gamma), gradient, covariance
