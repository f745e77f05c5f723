"""The missing information of Louis's identity, and the other derivatives that are sums over rows."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import FloatArray, IntArray, concatenate_ranges
from multiverse.irt.estimation.e_step import build_likelihood_table
from multiverse.irt.estimation.em import Fit
from multiverse.irt.estimation.likelihoods import select_row_range
from multiverse.irt.irf.item_batches import build_batches, index_category_outcomes, index_fractional_outcomes
from multiverse.irt.kernels import unidimensional as kernel
from multiverse.irt.latent.distribution import marginalize_to_ability
from multiverse.irt.replicate_weights import ReplicateWeighting

_ROWS_PER_CHUNK = 1024


@dataclass(frozen=True)
class GroupDerivatives:
    """A group's `columns` of the parameter vector, and the derivatives that involve its rows.

    `missing_information` is the posterior covariance of the complete-data gradients, and
    `posterior_jacobian[column, node]` the derivative of the posterior sums. `gradients[replicate, column]`
    and `posterior_changes[replicate, node]` are the effects of the replicate weights at fixed parameters.
    """

    columns: IntArray
    missing_information: FloatArray
    posterior_jacobian: FloatArray
    gradients: FloatArray
    posterior_changes: FloatArray


class RowAccumulator:
    """Sums over one group's rows at a time, in chunks."""

    def __init__(self, fit: Fit, reweighting: ReplicateWeighting | None) -> None:
        self.fit, self.reweighting = fit, reweighting
        patterns = fit.problem.patterns
        self.table = build_likelihood_table(fit.problem, fit.parameters, fit.nodes)
        self.log_prior_gradients = fit.problem.model.population.compute_log_gradients(
            fit.parameters.groups, fit.nodes
        )
        self.students = np.argsort(patterns.student_rows, kind="stable")
        self.student_starts = np.r_[0, np.bincount(patterns.student_rows).cumsum()]

    def compute_derivatives(self, group: int) -> GroupDerivatives:
        problem, joint_node_count = self.fit.problem, self.table.priors.shape[1]
        ability_node_count = len(self.fit.nodes)
        columns, renumbered, log_gradients, outcome_columns, sizes = self._index_outcomes(group)
        replicate_count = self.reweighting.replicate_count if self.reweighting else 0
        products, pattern_outcomes = (
            np.zeros((len(columns), len(columns))),
            problem.map_pattern_outcomes(group),
        )
        counts, posterior_jacobian = (
            kernel.allocate_aligned(len(log_gradients), joint_node_count),
            np.zeros((len(columns), ability_node_count)),
        )
        gradients, posterior_changes = (
            np.zeros((replicate_count, len(columns))),
            np.zeros((replicate_count, ability_node_count)),
        )
        # With fixed items, only the products with the population's gradients, in outcome 0, are needed.
        leading_count = len(log_gradients) if problem.model.has_estimated_items else 1

        group_start, group_stop = problem.patterns.group_starts[group : group + 2]
        for start in range(group_start, group_stop, _ROWS_PER_CHUNK):
            stop = min(start + _ROWS_PER_CHUNK, group_stop)
            rows = select_row_range(problem, group, start, stop)
            posterior, weights = self.table.compute_posteriors(rows)[0], rows.weights
            row_outcomes = kernel.list_row_outcomes(
                rows.starts, rows.row_patterns, pattern_outcomes, renumbered
            )
            padded_posterior = kernel.copy_aligned(posterior)
            windows = kernel.find_node_windows(padded_posterior)
            used_columns, compact_columns = _find_used_columns(row_outcomes[1], outcome_columns, sizes)
            row_gradients = kernel.compute_row_gradients(
                padded_posterior,
                windows,
                *row_outcomes,
                log_gradients,
                compact_columns,
                sizes,
                len(used_columns),
            )
            padded_posterior *= weights[:, None]
            kernel.add_gradient_products(
                padded_posterior,
                windows,
                *row_outcomes,
                leading_count,
                log_gradients,
                outcome_columns,
                sizes,
                products,
                counts,
            )
            posterior_jacobian[used_columns] -= row_gradients.T @ marginalize_to_ability(
                padded_posterior[:, :joint_node_count], ability_node_count
            )
            if self.reweighting:
                changes = self._compute_weight_changes(self.reweighting, start, stop)
                gradients[:, used_columns] += changes.T @ row_gradients
                posterior_changes += changes.T @ marginalize_to_ability(posterior, ability_node_count)
            row_gradients *= np.sqrt(weights / 2)[:, None]
            products[np.ix_(used_columns, used_columns)] -= row_gradients.T @ row_gradients

        outcome, parameter = np.nonzero(np.arange(log_gradients.shape[1]) < sizes[:, None])
        np.add.at(
            posterior_jacobian,
            outcome_columns[outcome] + parameter,
            marginalize_to_ability(
                (log_gradients[outcome, parameter] * counts[outcome])[:, :joint_node_count],
                ability_node_count,
            ),
        )
        return GroupDerivatives(
            columns, products + products.T, posterior_jacobian, gradients, posterior_changes
        )

    def _index_outcomes(self, group: int) -> tuple[IntArray, IntArray, FloatArray, IntArray, IntArray]:
        """Renumber the outcomes and parameters that `group` uses, with its distribution first in both.

        Returns the group's columns, the new index of each outcome, the log-probability gradients [outcome,
        parameter, node], and each outcome's first column and parameter count.
        """
        problem, model = self.fit.problem, self.fit.problem.model
        sets = model.parameter_sets[group, problem.is_administered[group]]
        sizes, outcome_counts = model.set_parameter_counts[sets], np.diff(problem.outcome_starts)[sets]
        outcomes = concatenate_ranges(problem.outcome_starts[sets], outcome_counts)
        renumbered = np.full(problem.outcome_starts[-1], -1, np.int32)
        renumbered[outcomes] = 1 + np.arange(len(outcomes))
        population_size, joint_node_count = self.log_prior_gradients[group].shape
        max_parameter_count = max(population_size, model.max_parameter_count)
        padded = kernel.allocate_aligned((1 + len(outcomes)) * max_parameter_count, joint_node_count).reshape(
            1 + len(outcomes), max_parameter_count, -1
        )
        log_gradients = padded[..., :joint_node_count]
        log_gradients[0, :population_size] = self.log_prior_gradients[group]
        is_selected = np.isin(np.arange(len(model.set_items)), sets)
        for batch in build_batches(problem, self.fit.parameters.items, self.fit.nodes, is_selected):
            batch_gradients, size = batch.compute_log_gradients(), batch.irf.parameter_count
            log_gradients[renumbered[index_category_outcomes(problem, batch)], :size] = (
                batch_gradients.swapaxes(1, 2)
            )
            set_indices, zero_categories, fractional, fractions = index_fractional_outcomes(problem, batch)
            fractions = fractions[..., None]
            incorrect, correct = (
                batch_gradients[set_indices, :, zero_categories],
                batch_gradients[set_indices, :, zero_categories + 1],
            )
            log_gradients[renumbered[fractional], :size] = (1 - fractions) * incorrect + fractions * correct
        population_columns = (
            self.fit.parameters.items.size + population_size * group + np.arange(population_size)
        )
        columns = np.r_[population_columns, concatenate_ranges(sets * model.max_parameter_count, sizes)]
        first_columns = np.r_[0, np.repeat(population_size + sizes.cumsum() - sizes, outcome_counts)].astype(
            np.uint32
        )
        parameter_counts = np.r_[population_size, np.repeat(sizes, outcome_counts)].astype(np.uint32)
        return columns, renumbered, padded, first_columns, parameter_counts

    def _compute_weight_changes(self, reweighting: ReplicateWeighting, start: int, stop: int) -> FloatArray:
        """Return the change in the row weights as [row, replicate]."""
        students = self.students[self.student_starts[start] : self.student_starts[stop]]
        return reweighting.compute_row_changes(
            students, self.fit.problem.patterns.student_rows[students] - start, stop - start
        )


def _find_used_columns(
    outcomes: IntArray, outcome_columns: IntArray, sizes: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the columns that `outcomes` use, and the index of each outcome's first column among them.

    Rows are sorted by form, so a chunk of a long test has few of the items.
    """
    is_present = np.bincount(outcomes, minlength=len(sizes)) > 0
    used = np.unique(
        concatenate_ranges(outcome_columns[is_present].astype(int), sizes[is_present].astype(int))
    )
    return used, used.searchsorted(outcome_columns).astype(np.uint32)
