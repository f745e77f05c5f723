"""Item fit: the root mean square deviation (RMSD) and mean deviation (MD) of each group and item."""

from dataclasses import replace

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.irt.estimation.e_step import run_e_step
from multiverse.irt.estimation.em import Fit
from multiverse.irt.irf.item_batches import ItemBatch
from multiverse.irt.irf.nuisance_models import OmissionModel
from multiverse.irt.latent.distribution import marginalize_to_ability
from multiverse.irt.model import Parameters, Problem, assign_parameter_sets

_MAX_WEIGHT_RATIO = 100  # a node's population weight over its share of the item's respondents


def split_by_group(problem: Problem) -> Problem:
    """Return the problem with one parameter set per group and item, so that expected counts are by group."""
    groups = np.broadcast_to(np.arange(problem.patterns.group_count)[:, None], problem.is_administered.shape)
    return problem.replace_model(
        replace(problem.model, parameter_sets=assign_parameter_sets(groups, problem.is_administered))
    )


def compute_item_fit(fit: Fit, split: Problem) -> tuple[FloatArray, FloatArray]:
    """Return RMSD and MD as [group, item], NaN where no response counts.

    With O the share of a score among the expected responses at a node, P its probability, pi the group's
    distribution and K the number of scores:

        RMSD = sqrt(sum pi (O - P)^2 / K),    MD = sum pi k (O - P) / (K - 1).

    A positive MD is an item that is easier than modelled.
    """
    model = fit.problem.model
    groups, items = split.model.set_groups_and_items
    parameters = Parameters(fit.parameters.items[model.parameter_sets[groups, items]], fit.parameters.groups)
    expectation = run_e_step(split.exclude_items(~model.is_counted), parameters, fit.nodes)
    distributions = expectation.posterior_sums / expectation.posterior_sums.sum(axis=1, keepdims=True)
    rmsd, md = np.full((2, *model.parameter_sets.shape), np.nan)
    for batch, counts in zip(expectation.batches, expectation.counts, strict=True):
        residuals = _compute_residuals(batch, counts)
        group_items, max_score = (
            (groups[batch.parameter_sets], items[batch.parameter_sets]),
            batch.irf.max_score,
        )
        density = _truncate_distributions(
            distributions[group_items[0]], marginalize_to_ability(counts, len(fit.nodes)).sum(axis=1)
        )
        rmsd[group_items] = np.sqrt(
            np.einsum("skq,skq,sq->s", residuals, residuals, density) / (max_score + 1)
        )
        md[group_items] = np.einsum("skq,sq->sk", residuals, density) @ np.arange(max_score + 1) / max_score
    return rmsd, md


def _truncate_distributions(distributions: FloatArray, respondent_counts: FloatArray) -> FloatArray:
    """Return the groups' distributions [set, node], truncated where the item has almost no respondents.

    An adaptive test may administer an item to high abilities only. At other nodes O is then a ratio of
    vanishing counts, and would show misfit without evidence.
    """
    shares = respondent_counts / np.maximum(respondent_counts.sum(axis=1, keepdims=True), 1e-300)
    truncated = np.minimum(distributions, _MAX_WEIGHT_RATIO * shares)
    return truncated / np.maximum(truncated.sum(axis=1, keepdims=True), 1e-300)


def _compute_residuals(batch: ItemBatch, counts: FloatArray) -> FloatArray:
    """Return O - P as [set, score, node]. Both are averages over any second variable, and over conditions."""
    irf, score_matrix, node_count = batch.irf, batch.irf.build_score_matrix().T, len(batch.nodes)
    if isinstance(irf, OmissionModel):
        residuals = irf.compute_residuals(batch.parameters, batch.nodes, counts)
    else:
        residuals = score_matrix @ marginalize_to_ability(
            counts - irf.predict_counts(counts, batch.probabilities), node_count
        )
    node_totals = score_matrix.sum(axis=0, keepdims=True) @ marginalize_to_ability(counts, node_count)
    return np.divide(residuals, node_totals, out=np.zeros_like(residuals), where=node_totals > 0)
