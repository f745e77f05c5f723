"""The E-step: one pass over the data gives the likelihood, its gradient and the expected counts."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, sum_by_label
from multiverse.irt.estimation.joint_likelihoods import FactoredTable, TestletTable
from multiverse.irt.estimation.likelihoods import DenseTable, LikelihoodTable, select_row_range
from multiverse.irt.irf.item_batches import ItemBatch, build_batches
from multiverse.irt.irf.nuisance_models import OmissionModel, TestletModel
from multiverse.irt.latent.distribution import marginalize_to_ability
from multiverse.irt.model import Parameters, Problem


@dataclass(frozen=True)
class EStepResult:
    """The expected `counts[batch][set, category, joint node]`, and the `log_likelihoods[row]`.

    The weighted posteriors are summed in `joint_posterior_sums[group, joint node]`, and marginally over
    ability in `posterior_sums[group, node]`. `objective[scale]` is the weighted log-likelihood plus the log
    priors. `auxiliary_derivatives` are those of the likelihood table.
    """

    problem: Problem
    batches: tuple[ItemBatch, ...]
    counts: tuple[FloatArray, ...]
    joint_posterior_sums: FloatArray
    posterior_sums: FloatArray
    log_likelihoods: FloatArray
    objective: FloatArray
    auxiliary_derivatives: Parameters


def build_likelihood_table(
    problem: Problem, parameters: Parameters, nodes: FloatArray, is_active: BoolArray | None = None
) -> LikelihoodTable:
    """Evaluate the item response functions of the scales in `is_active`, or of all scales."""
    model, irf = problem.model, problem.model.irfs[0]
    is_selected = model.is_counted[model.set_items] & (
        True if is_active is None else is_active[model.set_scales]
    )
    table_class: type[LikelihoodTable] = DenseTable
    if problem.patterns.auxiliary is not None:
        table_class = problem.patterns.auxiliary.table_class
    elif isinstance(irf, OmissionModel):
        table_class = FactoredTable
    elif isinstance(irf, TestletModel):
        table_class = TestletTable
    return table_class(
        problem, parameters, nodes, build_batches(problem, parameters.items, nodes, is_selected)
    )


def run_e_step(
    problem: Problem, parameters: Parameters, nodes: FloatArray, is_active: BoolArray | None = None
) -> EStepResult:
    """Run the E-step. Groups of inactive scales are skipped, and get their prior as posterior sums."""
    return run_e_step_on_table(build_likelihood_table(problem, parameters, nodes, is_active), is_active)


def run_e_step_on_table(table: LikelihoodTable, is_active: BoolArray | None = None) -> EStepResult:
    """Run the E-step on a `table` that has not accumulated any rows yet."""
    problem, model, patterns = table.problem, table.problem.model, table.problem.patterns
    posterior_sums, log_likelihoods = table.priors.copy(), np.zeros(patterns.row_count)
    groups = (
        range(patterns.group_count) if is_active is None else np.flatnonzero(is_active[model.scales]).tolist()
    )
    for group in groups:
        rows = select_row_range(problem, group, *patterns.group_starts[group : group + 2])
        posterior_sums[group], log_likelihoods[rows.indices] = table.accumulate_rows(rows)
    group_log_likelihoods = patterns.sum_by_group(problem.weights * log_likelihoods)
    objective = sum_by_label(
        model.scales, group_log_likelihoods + model.population.compute_log_prior(table.parameters.groups)
    )
    for batch in table.batches:
        objective += sum_by_label(
            model.set_scales[batch.parameter_sets], batch.compute_log_prior(), len(objective)
        )
    marginal_sums = marginalize_to_ability(posterior_sums, len(table.nodes))
    return EStepResult(
        problem,
        table.batches,
        table.collect_expected_counts(),
        posterior_sums,
        marginal_sums,
        log_likelihoods,
        objective,
        table.auxiliary_derivatives,
    )


def compute_ability_likelihoods(
    problem: Problem, table: LikelihoodTable, group: int, start: int, stop: int
) -> tuple[FloatArray, FloatArray]:
    """Return P(responses | ability) [row, node], normalized to sum to 1, and the log normalizing constants.

    The rows from `start` to `stop` must belong to `group`. Any other latent variable is integrated out.
    `table` must cover all groups.
    """
    conditional_prior = problem.model.population.compute_conditional_weights(
        table.parameters.groups[group : group + 1], table.nodes
    )
    joint, log_scales = table.compute_posteriors(
        select_row_range(problem, group, start, stop), conditional_prior.ravel()
    )
    return marginalize_to_ability(joint, len(table.nodes)), log_scales


def compute_gradient(parameters: Parameters, nodes: FloatArray, expectation: EStepResult) -> Parameters:
    """Return the gradient of the objective, by Fisher's identity."""
    items, population = np.zeros_like(parameters.items), expectation.problem.model.population
    for batch, counts in zip(expectation.batches, expectation.counts, strict=True):
        items[batch.parameter_sets, : batch.irf.parameter_count] = batch.compute_gradient(counts)
    groups = (
        population.compute_log_gradients(parameters.groups, nodes)
        @ expectation.joint_posterior_sums[..., None]
    )
    response_gradient = Parameters(
        items, groups[..., 0] + population.compute_prior_gradient(parameters.groups)
    )
    return response_gradient.unpack_vector(
        response_gradient.to_vector() + expectation.auxiliary_derivatives.to_vector()[0]
    )
