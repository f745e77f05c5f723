"""Elementary symmetric functions and their derivatives, by the summation algorithm.

Each item, or block of dependent items, is a polynomial whose coefficient t is the weight of the score t.
Polynomial k has `coefficients[offsets[k] : offsets[k + 1]]`, which sum to 1. gamma_r is the coefficient of
z^r in the product of the polynomials that `is_administered[group, polynomial]` marks, and
P(score t on k | total r) = coefficient_kt * gamma^(k)_(r - t) / gamma_r, where gamma^(k) omits k.
A *stratum* is the students of one group who have the same total score; strata are sorted by group.

The difference algorithm for gamma^(k) loses all precision on long tests, so only positive terms are summed.
"""

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.kernels.unidimensional import compile_kernel

# Products only decrease, so this initial factor lets gamma reach 1e-500 without underflow.
_GAMMA_SCALE = 1e200


@compile_kernel
def _multiply_polynomials(product: FloatArray, degree: int, factor: FloatArray) -> int:
    """Multiply `product`, which is zero beyond `degree`, by `factor` in place. Return the new degree."""
    for power in range(degree, -1, -1):
        value = product[power]
        product[power] = value * factor[0]
        for score in range(1, len(factor)):
            product[power + score] += value * factor[score]
    return degree + len(factor) - 1


@compile_kernel
def _compute_inner_product(product: FloatArray, degree: int, adjoint: FloatArray) -> float:
    total = 0.0
    for power in range(degree + 1):
        total += product[power] * adjoint[power]
    return total


@compile_kernel
def compute_conditional_moments(
    coefficients: FloatArray,
    offsets: IntArray,
    is_administered: BoolArray,
    groups: IntArray,
    totals: IntArray,
    counts: FloatArray,
    with_covariance: bool,
) -> tuple[float, FloatArray, FloatArray]:
    """Return the sum of log gamma over students, and the conditional mean and covariance of the score counts.

    `groups`, `totals` and `counts` are [stratum]; the moments are indexed like `coefficients`. For a group
    with I polynomials and maximum total R, the mean costs O(I R) and the covariance O(I^2 R), since the sum
    over totals is accumulated in a backward pass through the product.
    """
    coefficient_count = len(coefficients)
    log_gamma, expected = 0.0, np.zeros(coefficient_count)
    covariance = np.zeros((coefficient_count, coefficient_count) if with_covariance else (0, 0))
    bounds = np.searchsorted(groups, np.arange(len(is_administered) + 1))
    for group in range(len(is_administered)):
        group_totals = totals[bounds[group] : bounds[group + 1]]
        group_counts = counts[bounds[group] : bounds[group + 1]]
        if not len(group_totals):
            continue
        polynomials = np.flatnonzero(is_administered[group])
        starts, stops, size = offsets[polynomials], offsets[polynomials + 1], len(polynomials)
        degrees = np.zeros(size + 1, np.int64)
        degrees[1:] = np.cumsum(stops - starts - 1)
        forward = np.zeros((size + 1, degrees[size] + 1))
        backward = np.zeros((size + 1, degrees[size] + 1))
        forward[0, 0] = _GAMMA_SCALE
        for k in range(size):
            for score in range(stops[k] - starts[k]):
                weight = coefficients[starts[k] + score]
                for power in range(degrees[k] + 1):
                    forward[k + 1, power + score] += weight * forward[k, power]
        for stratum in range(len(group_totals)):
            gamma = forward[size, group_totals[stratum]]
            log_gamma += group_counts[stratum] * (np.log(gamma) - np.log(_GAMMA_SCALE))
            backward[size, group_totals[stratum]] = group_counts[stratum] / gamma
        for k in range(size - 1, -1, -1):
            for score in range(stops[k] - starts[k]):
                weight, adjoint = coefficients[starts[k] + score], backward[k + 1, score:]
                expected[starts[k] + score] += weight * _compute_inner_product(
                    forward[k], degrees[k], adjoint
                )
                for power in range(degrees[k] + 1):
                    backward[k, power] += weight * adjoint[power]
        if with_covariance:
            _accumulate_covariance(
                covariance,
                coefficients,
                starts,
                stops,
                degrees,
                forward,
                backward,
                group_totals,
                group_counts,
            )
    if with_covariance:
        for row in range(coefficient_count):
            covariance[row, row] += expected[row]
            for column in range(row):
                covariance[row, column] = covariance[column, row]
    return log_gamma, expected, covariance


@compile_kernel
def _accumulate_covariance(
    covariance: FloatArray,
    coefficients: FloatArray,
    starts: IntArray,
    stops: IntArray,
    degrees: IntArray,
    forward: FloatArray,
    backward: FloatArray,
    totals: IntArray,
    counts: FloatArray,
) -> None:
    """Add one group's joint probabilities, minus the products of the marginals, to the upper triangle."""
    size = len(starts)
    indices = np.empty(degrees[size] + size, np.int64)
    marginals = np.zeros((len(indices), len(totals)))
    for k in range(size):
        rest_gamma, degree = forward[k].copy(), degrees[k]
        for j in range(k + 1, size):
            for pair_score in range(stops[k] - starts[k] + stops[j] - starts[j] - 1):
                rest_weight = _compute_inner_product(rest_gamma, degree, backward[j + 1, pair_score:])
                for row in range(starts[k], stops[k]):
                    column = starts[j] + pair_score - (row - starts[k])
                    if starts[j] <= column < stops[j]:
                        covariance[row, column] += coefficients[row] * coefficients[column] * rest_weight
            degree = _multiply_polynomials(rest_gamma, degree, coefficients[starts[j] : stops[j]])
        for score in range(stops[k] - starts[k]):
            index = degrees[k] + k + score
            indices[index] = starts[k] + score
            for stratum in range(len(totals)):
                if totals[stratum] >= score:
                    ratio = rest_gamma[totals[stratum] - score] / forward[size, totals[stratum]]
                    marginals[index, stratum] = (
                        coefficients[indices[index]] * ratio * np.sqrt(counts[stratum])
                    )
    for row in range(len(indices)):
        for column in range(row, len(indices)):
            marginal_product = _compute_inner_product(marginals[row], len(totals) - 1, marginals[column])
            covariance[indices[row], indices[column]] -= marginal_product


@compile_kernel
def compute_score_probabilities(
    coefficients: FloatArray,
    offsets: IntArray,
    is_administered: BoolArray,
    groups: IntArray,
    totals: IntArray,
    polynomial: int,
) -> FloatArray:
    """Return P(score on `polynomial` | total) as [stratum, score], for strata that were administered it."""
    score_weights = coefficients[offsets[polynomial] : offsets[polynomial + 1]]
    probabilities = np.zeros((len(groups), len(score_weights)))
    rest_gamma = np.zeros(len(coefficients))
    for stratum in range(len(groups)):
        if stratum == 0 or groups[stratum] != groups[stratum - 1]:
            rest_gamma[:] = 0.0
            rest_gamma[0], degree = _GAMMA_SCALE, 0
            for k in np.flatnonzero(is_administered[groups[stratum]]):
                if k != polynomial:
                    degree = _multiply_polynomials(
                        rest_gamma, degree, coefficients[offsets[k] : offsets[k + 1]]
                    )
        for score in range(min(len(score_weights), totals[stratum] + 1)):
            probabilities[stratum, score] = score_weights[score] * rest_gamma[totals[stratum] - score]
        probabilities[stratum] /= probabilities[stratum].sum()
    return probabilities


@compile_kernel
def count_responses(scores: IntArray, groups: IntArray, group_count: int, category_count: int) -> FloatArray:
    """Count `scores[student, item]` by [group, item, score]. A score of -1 is missing."""
    counts = np.zeros((group_count, scores.shape[1], category_count + 1))
    for student in range(len(scores)):
        group_counts = counts[groups[student]]
        for item in range(scores.shape[1]):
            group_counts[item, scores[student, item] + 1] += 1.0
    return counts[:, :, 1:]
