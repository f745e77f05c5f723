"""The M-step: Fisher scoring for the item parameters, and a Newton step for non-normal populations.

Responses carry little information about a skew or a second latent variable, so an exact M-step would move
those parameters only a few percent of the way to the maximum. They take a Newton step instead, with the outer
product of the rows' gradients (BHHH) as the information. That matrix affects only the rate of convergence, so
it is recomputed only when a group's parameters have changed by more than `_INFORMATION_REFRESH_THRESHOLD`.
"""

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, sum_by_label
from multiverse.irt.estimation.e_step import EStepResult
from multiverse.irt.estimation.likelihoods import LikelihoodTable, select_row_range
from multiverse.irt.irf.item_batches import ItemBatch
from multiverse.irt.latent.normal import LOWER_BOUNDS, UPPER_BOUNDS, update_moments
from multiverse.irt.model import SLOPE_BOUND, Model, Problem

_INFORMATION_REFRESH_THRESHOLD = 0.2  # change in any one parameter
_COMPLETE_INFORMATION_WEIGHT = 0.003  # of the complete data's information, for groups with few distinct rows
_MAX_STEP = 0.5
_VALUES_PER_CHUNK = 2**20


def update_items(
    problem: Problem, items: FloatArray, expectation: EStepResult
) -> tuple[FloatArray, FloatArray]:
    """Return the next item parameters [set, parameter], and their weights in the convergence metric."""
    steps, metric, regressions_on_slope, covariances_with_last = np.zeros((4, *items.shape))
    regressions_on_slope[:, 0] = 1
    for batch, counts in zip(expectation.batches, expectation.counts, strict=True):
        index = batch.parameter_sets, slice(batch.irf.parameter_count)
        auxiliary = expectation.auxiliary_derivatives.items[
            :, batch.parameter_sets, : batch.irf.parameter_count
        ]
        steps[index], metric[index], covariances = _compute_scoring_step(
            batch, counts, problem.is_estimated[index], auxiliary
        )
        regressions_on_slope[index] = covariances[:, 0] / covariances[:, 0, :1]
        covariances_with_last[index] = covariances[:, -1]
    steps = _enforce_ties(problem, items + steps, covariances_with_last) - items

    # A slope that would cross its bound stops there, and the other parameters take their conditional optimum.
    slopes = items[:, :1] + steps[:, :1]
    steps += (np.clip(slopes, -SLOPE_BOUND, SLOPE_BOUND) - slopes) * regressions_on_slope
    relative_step_size = np.abs(steps / (1 + 0.1 * np.abs(items))).max(axis=1, keepdims=True)
    damped_items = items + steps / np.maximum(relative_step_size, 1)
    return _enforce_ties(problem, damped_items, covariances_with_last), metric


def compute_slope_prior_gradient(groups: FloatArray, expectation: EStepResult) -> FloatArray:
    """Return the gradient [group, 2] of the slopes' log prior in each group's mean and log SD.

    The prior applies to a * S, where S is the SD of the scale's mixture, so that rescaling leaves the
    objective unchanged. At standardized `groups`, d log p / d log S = sum(a * d log p / d a), d log S / d
    mean = w * mean and d log S / d log SD = w * SD^2, with the mixture weight w. Without this term,
    parameter-expanded EM would converge to another point than Newton steps under the identification
    constraint do.
    """
    model = expectation.problem.model
    scale_derivatives = np.zeros(model.mixture_weights.shape[1])
    for batch in expectation.batches:
        if batch.irf.has_slope_prior and not model.has_fixed_items:
            distances, precisions = batch.prior_terms
            scale_derivatives -= sum_by_label(
                model.set_scales[batch.parameter_sets],
                batch.parameters[:, 0] * distances[:, 0] * precisions[0],
                len(scale_derivatives),
            )
    return (model.mixture_weights @ scale_derivatives)[:, None] * np.c_[
        groups[:, 0], np.exp(2 * groups[:, 1])
    ]


def update_normal_groups(groups: FloatArray, expectation: EStepResult, nodes: FloatArray) -> FloatArray:
    """Return the next [group, 2] of normal populations: the posterior moments, plus a slope prior step."""
    updated = update_moments(groups, expectation.posterior_sums, nodes)
    prior_gradient = compute_slope_prior_gradient(groups, expectation)
    if not prior_gradient.any():
        return updated
    information_per_student = np.c_[np.exp(-2 * groups[:, 1]), np.full(len(groups), 2.0)]
    information = expectation.posterior_sums.sum(axis=1, keepdims=True) * information_per_student
    return updated + np.clip(prior_gradient / information, -_MAX_STEP, _MAX_STEP)


def pin_lowest_intercepts(problem: Problem, items: FloatArray, previous_items: FloatArray) -> None:
    """Restore, in place, the intercept of the lowest observed score of each item on which nobody scored 0.

    Only differences between the intercepts of such an item are identified, so rescaling makes them drift.
    """
    for set_index in np.flatnonzero(problem.score_totals[:, 0] == 0):
        lowest_score = (problem.score_totals[set_index] > 0).argmax()
        max_score = problem.model.set_max_scores[set_index]
        if lowest_score:
            correction = previous_items[set_index, lowest_score] - items[set_index, lowest_score]
            items[set_index, 1 : 1 + max_score] += correction


def _enforce_ties(problem: Problem, items: FloatArray, covariances_with_last: FloatArray) -> FloatArray:
    """Project `items` onto the equality constraints between last parameters, weighting by precision."""
    if problem.ties is None:
        return items
    is_evaluated = covariances_with_last[problem.tied_sets[0]].any(axis=1)
    sets, ties = (indices[is_evaluated] for indices in problem.tied_sets)
    last_index = sets, problem.model.set_parameter_counts[sets] - 1
    precisions = 1 / covariances_with_last[last_index]
    pooled = sum_by_label(ties, precisions * items[last_index])[ties] / sum_by_label(ties, precisions)[ties]
    projected = items.copy()
    projected[sets] += covariances_with_last[sets] * (precisions * (pooled - items[last_index]))[:, None]
    return projected


def _compute_scoring_step(
    batch: ItemBatch, counts: FloatArray, is_estimable: BoolArray, auxiliary_derivatives: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each set's Fisher scoring step, square root of the information per response, and covariances."""
    auxiliary_gradient, auxiliary_information = auxiliary_derivatives
    log_gradients = batch.compute_log_gradients()
    objective_gradient = batch.compute_gradient(counts, log_gradients) + auxiliary_gradient
    log_gradients = log_gradients.reshape(*objective_gradient.shape, -1)
    expected_counts = batch.irf.predict_counts(counts, batch.probabilities).reshape(len(log_gradients), 1, -1)
    information = (log_gradients * expected_counts) @ log_gradients.swapaxes(1, 2)
    response_totals = np.maximum(expected_counts.sum(axis=2), 1e-300)

    information *= is_estimable[:, :, None] & is_estimable[:, None, :]
    diagonal = np.einsum("spp->sp", information)  # a writable view
    diagonal += auxiliary_information
    metric = np.sqrt(diagonal / response_totals)
    diagonal += batch.prior_terms[1] + 1e-10 * response_totals + ~is_estimable
    covariances = np.linalg.inv(information)
    steps = (covariances @ (objective_gradient * is_estimable)[..., None])[..., 0]
    return steps, metric, covariances


class PopulationUpdater:
    """The Newton steps for the group parameters of one fit, on one set of nodes."""

    def __init__(self, model: Model) -> None:
        group_count, parameter_count = len(model.scales), model.population.parameter_count
        self._model = model
        self._information, self._evaluated_at = (
            np.zeros((group_count, parameter_count, parameter_count)),
            np.full((group_count, parameter_count), np.inf),
        )

    def update_groups(
        self, table: LikelihoodTable, expectation: EStepResult, is_active: BoolArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the next parameters [group, parameter], and the square root of their information per
        student.
        """
        model, groups, posterior_sums = self._model, table.parameters.groups, expectation.joint_posterior_sums
        log_gradients = model.population.compute_log_gradients(groups, table.nodes)
        is_stale = np.abs(groups - self._evaluated_at).max(axis=1) > _INFORMATION_REFRESH_THRESHOLD
        for group in np.flatnonzero(is_stale & is_active[model.scales]).tolist():
            complete_information = (log_gradients[group] * posterior_sums[group]) @ log_gradients[group].T
            self._information[group] = (
                _sum_gradient_products(table, group, log_gradients[group])
                + _COMPLETE_INFORMATION_WEIGHT * complete_information
            )
            self._evaluated_at[group] = groups[group]

        information = self._information.copy()
        diagonal = np.einsum("gpp->gp", information)
        metric = np.sqrt(diagonal / posterior_sums.sum(axis=1, keepdims=True))
        metric[:, :2] = 1
        gradient = (log_gradients @ posterior_sums[..., None])[
            ..., 0
        ] + expectation.auxiliary_derivatives.groups[0]
        gradient[:, :2] += compute_slope_prior_gradient(groups, expectation)
        # Where the likelihood flattens, as a variance tends to 0, |gradient| also measures the curvature.
        diagonal += np.abs(gradient) / _MAX_STEP + model.population.prior[1] + 1e-9
        gradient += model.population.compute_prior_gradient(groups)
        moments, moment_gradient = groups[:, :2], gradient[:, :2]
        is_at_bound = (moments <= LOWER_BOUNDS) & (moment_gradient < 0) | (moments >= UPPER_BOUNDS) & (
            moment_gradient > 0
        )
        diagonal[:, :2] += 1e30 * is_at_bound
        inverse = np.linalg.inv(information)
        updated = groups + (inverse @ gradient[..., None])[..., 0]
        if model.population.centered_columns and not model.has_fixed_items:
            updated = _center_parameters(model, updated, inverse)
        updated[:, :2] = np.clip(updated[:, :2], LOWER_BOUNDS, UPPER_BOUNDS)
        return updated, metric


def _sum_gradient_products(table: LikelihoodTable, group: int, log_gradients: FloatArray) -> FloatArray:
    group_start, group_stop = table.problem.patterns.group_starts[group : group + 2]
    products, chunk_size = (
        np.zeros((len(log_gradients), len(log_gradients))),
        _VALUES_PER_CHUNK // log_gradients.shape[1],
    )
    for start in range(group_start, group_stop, chunk_size):
        rows = select_row_range(table.problem, group, start, min(start + chunk_size, group_stop))
        gradients = table.compute_row_gradients(rows, log_gradients)
        products += (gradients.T * rows.weights) @ gradients
    return products


def _center_parameters(model: Model, groups: FloatArray, inverse: FloatArray) -> FloatArray:
    """Project `groups`, in the information metric, so that the centered parameters sum to 0 on each scale."""
    columns = model.population.centered_columns
    constraint_covariance = np.einsum(
        "gs,gij->sij", model.mixture_weights, inverse[:, columns][:, :, columns]
    )
    multipliers = np.linalg.solve(
        constraint_covariance, (model.mixture_weights.T @ groups[:, columns])[..., None]
    )
    return groups - (inverse[:, :, columns] @ multipliers[model.scales])[..., 0]
