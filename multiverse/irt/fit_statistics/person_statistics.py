"""Person fit and Warm's weighted likelihood estimate (WLE).

Both need the item curves themselves, and so a model in which ability is the only latent variable. `codes[row,
item]` are those of `ScoredResponses`, and `curves[item, score, node]` is 0 beyond an item's last score.
"""

import numpy as np
lazy from scipy.integrate import cumulative_trapezoid  # slow to import, and no run needs it

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.estimation.likelihoods import LikelihoodTable
from multiverse.irt.kernels.regression import sum_terms_at_abilities
from multiverse.irt.model import Problem

_EPSILON = 1e-30
_MIN_VARIANCE = 1e-3  # of the log-likelihood; one or two responses leave next to none to judge fit by


def collect_item_curves(problem: Problem, table: LikelihoodTable) -> FloatArray:
    """Return probabilities [set, score, node]. An extra last set of zeros stands for items that a group
    lacks.
    """
    model = problem.model
    curves = np.zeros((len(model.set_items) + 1, model.set_max_scores.max() + 1, len(table.nodes)))
    for batch in table.batches:
        curves[batch.parameter_sets, : batch.irf.max_score + 1] = batch.probabilities
    return curves


def compute_person_fit_terms(curves: FloatArray, nodes: FloatArray) -> FloatArray:
    """Return each response's contribution [item, code, node, 5] to the sums in `compute_person_fit`."""
    log_probabilities = np.log(np.maximum(curves, _EPSILON))
    slopes = np.gradient(log_probabilities, nodes[1] - nodes[0], axis=-1)
    log_probabilities, slopes = (
        term - (curves * term).sum(axis=1, keepdims=True) for term in (log_probabilities, slopes)
    )
    expected = [
        (curves * term).sum(axis=1, keepdims=True)
        for term in (log_probabilities**2, log_probabilities * slopes, slopes**2)
    ]
    terms = np.stack(np.broadcast_arrays(log_probabilities, slopes, *expected), axis=-1)
    # Code 0, and the fractional code after an item's scores, are no scores and add nothing.
    return np.pad(terms * (curves.max(axis=2) > 0)[..., None, None], ((0, 0), (1, 1), (0, 0), (0, 0)))


def compute_person_fit(
    codes: IntArray, sets: IntArray, terms: FloatArray, nodes: FloatArray, abilities: FloatArray
) -> FloatArray:
    """Return each row's standardized log-likelihood, corrected for the estimation of its ability.

    With the centred log-likelihood W and its slope S in ability, this is the part of W that S does not
    explain, over its SD: (W - c S) / sqrt(Var W - c^2 Var S), with c = Cov(W, S) / Var S. It is lz* of
    Snijders (2001), roughly standard normal under the model, and negative for an unlikely pattern.
    """
    positions = np.clip((abilities - nodes[0]) / (nodes[1] - nodes[0]), 0, len(nodes) - 1.001)
    log_likelihood, slope, variance, covariance, information = sum_terms_at_abilities(
        codes, sets, terms, positions
    ).T
    coefficient = covariance / np.maximum(information, _EPSILON)
    return (log_likelihood - coefficient * slope) / np.sqrt(
        np.maximum(variance - coefficient * covariance, _MIN_VARIANCE)
    )


def compute_person_fit_weights(person_fit: FloatArray, cutoff: float) -> FloatArray:
    """Return 1 where `person_fit` >= -`cutoff`, and (`cutoff` / `person_fit`)^2 below."""
    return (cutoff / np.maximum(-person_fit, cutoff)) ** 2


def compute_wle(
    likelihoods: FloatArray, is_administered: BoolArray, curves: FloatArray, nodes: FloatArray
) -> FloatArray:
    """Return [estimate or standard error, row] on fine `nodes`; NaN without responses or an interior maximum.

    Warm's (1989) estimate maximizes log L + the integral of J / (2 I), where the information I and J sum P'^2
    / P and P' P'' / P over the scores of the items in `is_administered[row, item]`. Its standard error is 1 /
    sqrt(I).
    """
    spacing = nodes[1] - nodes[0]
    first_derivative = np.gradient(curves, spacing, axis=-1, edge_order=2)
    second_derivative = np.gradient(first_derivative, spacing, axis=-1, edge_order=2)
    packed = np.ascontiguousarray(np.packbits(is_administered, axis=1))
    _, representatives, row_forms = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    forms = is_administered[representatives]
    information, bias = (
        forms @ (first_derivative * term / np.maximum(curves, _EPSILON)).sum(axis=1)
        for term in (first_derivative, second_derivative)
    )
    information = np.maximum(information, _EPSILON)
    objective = cumulative_trapezoid(bias / (2 * information), dx=spacing, initial=0)[row_forms]
    objective += np.log(np.maximum(likelihoods, 1e-300))
    best_nodes = objective.argmax(axis=1)
    adjacent_nodes = np.clip(best_nodes, 1, len(nodes) - 2)[:, None] + np.arange(-1, 2)
    left, middle, right = np.take_along_axis(objective, adjacent_nodes, axis=1).T
    has_maximum = (best_nodes == adjacent_nodes[:, 1]) & is_administered.any(axis=1)
    offsets = np.where(
        has_maximum, (left - right) / np.minimum(2 * (left - 2 * middle + right), -_EPSILON), np.nan
    )
    below, central, above = information[row_forms[:, None], adjacent_nodes].T
    return np.stack(
        [nodes[best_nodes] + spacing * offsets, (central + offsets * (above - below) / 2) ** -0.5]
    )
