"""Likelihood tables for two latent variables, which exploit structure to avoid a full joint table."""

from typing import cast

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.estimation.likelihoods import (
    EMPTY_MATRIX,
    MIN_PROBABILITY,
    DenseTable,
    LikelihoodTable,
    RowRange,
    allocate_outcome_likelihoods,
)
from multiverse.irt.irf.item_batches import ItemBatch, index_category_outcomes
from multiverse.irt.irf.nuisance_models import OmissionModel, TestletModel
from multiverse.irt.kernels import two_dimensional as joint_kernel
from multiverse.irt.kernels import unidimensional as kernel
from multiverse.irt.model import Parameters, Problem


class TestletTable(DenseTable):
    """A table over ability alone: each pattern is a whole unit, whose testlet effect is integrated out."""

    @property
    def _unit_weights(self) -> FloatArray:
        return cast(TestletModel, self.problem.model.irfs[0]).weights

    @property
    def _outcome_node_count(self) -> int:
        return len(self._unit_weights) * len(self.nodes)

    def _fill_table(self, outcomes: IntArray, is_selected: BoolArray) -> None:
        joint_kernel.tabulate_testlets(
            self._likelihoods,
            outcomes,
            is_selected,
            self._unit_weights,
            len(self.nodes),
            self._values,
            self._log_scales,
        )

    def _scatter_counts(self, outcomes: IntArray, is_selected: BoolArray) -> None:
        joint_kernel.scatter_testlet_counts(
            self._likelihoods,
            outcomes,
            is_selected,
            self._unit_weights,
            len(self.nodes),
            self._counts,
            self._outcome_counts,
        )


class FactoredTable(LikelihoodTable):
    """A table whose rows concatenate a factor over ability and a factor over the response propensity.

    Only an omission that depends on the unobserved score does not factorize. These coupled terms are stored
    by parameter set, over the joint nodes, and each pattern lists those that it contains.
    """

    def __init__(
        self, problem: Problem, parameters: Parameters, nodes: FloatArray, batches: tuple[ItemBatch, ...]
    ):
        super().__init__(problem, parameters, nodes, batches)
        irf, pattern_count = cast(OmissionModel, problem.model.irfs[0]), len(problem.patterns.pattern_blocks)
        ability_node_count, second_node_count = len(nodes), len(irf.second_nodes)
        self._node_counts = ability_node_count, second_node_count
        ability, second = (
            allocate_outcome_likelihoods(problem, ability_node_count),
            allocate_outcome_likelihoods(problem, second_node_count),
        )
        self._factors = ability, second
        self._coupled = np.empty(
            (len(problem.model.set_items) * (irf.delta != 0), ability_node_count * second_node_count)
        )
        self._coupled_set_by_outcome = np.full(problem.outcome_starts[-1] + 1, -1)
        for batch in batches:
            outcomes = index_category_outcomes(problem, batch)
            joint = batch.probabilities.reshape(*outcomes.shape, -1, ability_node_count)
            margin = joint.sum(axis=3) + 1e-300
            peak = margin.max(axis=2, keepdims=True)
            second[outcomes, :second_node_count] = margin / peak
            ability[outcomes, :ability_node_count] = np.maximum(
                joint.sum(axis=2) * peak / margin.sum(axis=2, keepdims=True), MIN_PROBABILITY
            )
            if len(self._coupled):
                ability[outcomes[:, -2], :ability_node_count] = second[
                    outcomes[:, -2], :second_node_count
                ] = 1
                self._coupled[batch.parameter_sets] = np.maximum(batch.probabilities[:, -2], MIN_PROBABILITY)
                self._coupled_set_by_outcome[outcomes[:, -2]] = batch.parameter_sets
        self._counts = np.zeros((pattern_count, sum(self._node_counts)))
        self._coupled_counts = np.zeros(self._coupled.shape)
        self._outcome_counts = kernel.allocate_aligned(problem.outcome_starts[-1], sum(self._node_counts))

    def _fill_table(self, outcomes: IntArray, is_selected: BoolArray) -> None:
        factor_tables, log_scales = [], np.zeros((2, len(outcomes)))
        for factors, node_count, factor_log_scales in zip(
            self._factors, self._node_counts, log_scales, strict=True
        ):
            factor_table = kernel.allocate_aligned(len(outcomes), node_count)
            kernel.tabulate_patterns(factors, outcomes, is_selected, factor_table, factor_log_scales)
            factor_tables.append(factor_table[:, :node_count])
        sets = self._coupled_set_by_outcome[outcomes]
        starts = np.r_[0, (sets >= 0).sum(axis=1).cumsum()]
        self._table = np.hstack(factor_tables), log_scales.sum(axis=0), starts, sets[sets >= 0], self._coupled

    def _process_rows(
        self,
        rows: RowRange,
        prior: FloatArray,
        posterior_sums: FloatArray,
        posteriors: FloatArray,
        row_factors: FloatArray = EMPTY_MATRIX,
    ) -> FloatArray:
        self._load_group(rows.group, is_accumulating=not len(posteriors))
        log_likelihoods = np.empty(len(rows.weights))
        joint_kernel.accumulate_factored(
            *self._table,
            *(prior.reshape(-1, len(self.nodes)), rows.starts, rows.row_patterns, rows.weights),
            *(self._counts, self._coupled_counts, posterior_sums, log_likelihoods, posteriors, row_factors),
        )
        return log_likelihoods

    def _scatter_counts(self, outcomes: IntArray, is_selected: BoolArray) -> None:
        kernel.scatter_counts(kernel.copy_aligned(self._counts), outcomes, is_selected, self._outcome_counts)
        self._counts[:] = 0

    def _gather_batch_counts(self, batch: ItemBatch) -> FloatArray:
        """Return joint counts with the accumulated margins. The log-likelihood is additive in the two
        factors, so all such counts have the same gradient.
        """
        margins = self._outcome_counts[index_category_outcomes(self.problem, batch)]
        ability, second, _ = np.split(margins, np.cumsum(self._node_counts), axis=2)
        second = second / np.maximum(second.sum(axis=2, keepdims=True), 1e-300)
        counts = (second[..., None] * ability[:, :, None]).reshape(batch.probabilities.shape)
        if len(self._coupled):
            counts[:, -2] = self._coupled_counts[batch.parameter_sets]
        return counts
