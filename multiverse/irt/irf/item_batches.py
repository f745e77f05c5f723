"""Item response functions evaluated at the quadrature nodes, for many parameter sets at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.irf.nuisance_models import NuisanceModel
from multiverse.irt.irf.response_functions import SLOPE_PRIOR_LIMIT, SLOPE_PRIOR_TAIL_SD, ItemResponseFunction
from multiverse.irt.model import Problem

_MAX_BATCH_VALUES = 2**19  # of a batch's derivatives, which then stay in the CPU cache


@dataclass(frozen=True)
class ItemBatch:
    """Parameter sets of one `irf`, with `parameters[set, parameter]` and `probabilities[set, category,
    node]`.
    """

    irf: ItemResponseFunction
    parameter_sets: IntArray
    parameters: FloatArray
    nodes: FloatArray
    probabilities: FloatArray

    def compute_log_gradients(self) -> FloatArray:
        return self.irf.compute_log_gradients(self.parameters, self.nodes, self.probabilities)

    @cached_property
    def prior_terms(self) -> tuple[FloatArray, FloatArray]:
        """The distances [set, parameter] from the nearest prior mode, and the precisions [parameter].

        A slope has the precision of its prior's tails even where the prior is flat. That bounds the
        curvature, so Fisher scoring does not oscillate around `SLOPE_PRIOR_LIMIT`.
        """
        means, precisions = self.irf.get_prior()
        distances = self.parameters - means
        if self.irf.has_slope_prior:
            slopes = self.parameters[:, 0]
            distances[:, 0] = slopes - np.clip(slopes, -SLOPE_PRIOR_LIMIT, SLOPE_PRIOR_LIMIT)
            precisions[0] = SLOPE_PRIOR_TAIL_SD**-2
        return distances, precisions

    def compute_log_prior(self) -> FloatArray:
        distances, precisions = self.prior_terms
        return -0.5 * distances**2 @ precisions

    def compute_gradient(self, counts: FloatArray, log_gradients: FloatArray | None = None) -> FloatArray:
        """Return the gradient [set, parameter] of the expected log-likelihood plus the log prior."""
        distances, precisions = self.prior_terms
        flat = (self.compute_log_gradients() if log_gradients is None else log_gradients).reshape(
            len(self.parameter_sets), self.irf.parameter_count, -1
        )
        return (flat @ counts.reshape(len(self.parameter_sets), -1, 1))[..., 0] - distances * precisions


def build_batch(
    irf: ItemResponseFunction, sets: IntArray, parameters: FloatArray, nodes: FloatArray
) -> ItemBatch:
    return ItemBatch(irf, sets, parameters, nodes, irf.compute_probabilities(parameters, nodes))


def build_batches(
    problem: Problem, items: FloatArray, nodes: FloatArray, is_selected: BoolArray
) -> tuple[ItemBatch, ...]:
    """Evaluate the parameter sets in `is_selected` at `items[set, parameter]`."""
    batches = []
    for irf, all_sets in problem.model.sets_by_irf.items():
        sets = all_sets[is_selected[all_sets]]
        joint_node_count = len(nodes) * (len(irf.second_nodes) if isinstance(irf, NuisanceModel) else 1)
        batch_size = max(
            1, _MAX_BATCH_VALUES // (irf.parameter_count * irf.category_count * joint_node_count)
        )
        for start in range(0, len(sets), batch_size):
            batch_sets = sets[start : start + batch_size]
            batches.append(build_batch(irf, batch_sets, items[batch_sets, : irf.parameter_count], nodes))
    return tuple(batches)


def index_category_outcomes(problem: Problem, batch: ItemBatch) -> IntArray:
    """Return the outcome index of each [set, category]."""
    return problem.outcome_starts[batch.parameter_sets, None] + np.arange(batch.irf.category_count)


def index_fractional_outcomes(
    problem: Problem, batch: ItemBatch
) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
    """Return, for each fractional code: its set's index in `batch`, its category of score 0, its outcome, and
    its fraction [code, 1] of score 1.
    """
    irf, fractions = batch.irf, problem.set_fractions[batch.parameter_sets]
    set_indices, conditions = np.nonzero(np.repeat(fractions[:, None], irf.condition_count, axis=1))
    outcomes = problem.outcome_starts[batch.parameter_sets[set_indices]] + irf.category_count + conditions
    return set_indices, conditions * (irf.max_score + 1), outcomes, fractions[set_indices, None]
