"""The likelihoods of a problem's patterns, in the form that the kernel reads."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.irf.item_batches import ItemBatch, index_category_outcomes, index_fractional_outcomes
from multiverse.irt.kernels import unidimensional as kernel
from multiverse.irt.model import Parameters, Problem

MIN_PROBABILITY = 1e-30  # the product of a block's probabilities must not underflow
EMPTY_MATRIX = np.empty((0, 0))


@dataclass(frozen=True)
class RowRange:
    """Consecutive rows of one `group`. Row r has the patterns `row_patterns[starts[r]:starts[r + 1]]`."""

    group: int
    indices: slice
    starts: IntArray
    row_patterns: IntArray
    weights: FloatArray


def select_row_range(problem: Problem, group: int, start: int, stop: int) -> RowRange:
    starts = problem.patterns.row_starts[start : stop + 1]
    return RowRange(
        group, slice(start, stop), starts, problem.patterns.row_patterns, problem.weights[start:stop]
    )


class LikelihoodTable(ABC):
    """The likelihood of each pattern at fixed parameters, and the groups' `priors[group, joint node]`.

    The table is filled for one of `Model.group_runs` at a time, so that it stays in the CPU cache however
    many groups have their own parameters. `accumulate_rows` sums the weighted posteriors by pattern.
    """

    def __init__(
        self, problem: Problem, parameters: Parameters, nodes: FloatArray, batches: tuple[ItemBatch, ...]
    ):
        self.problem, self.parameters, self.nodes, self.batches = problem, parameters, nodes, batches
        self.priors = problem.model.population.compute_joint_weights(parameters.groups, nodes)
        self._group_run: slice | None = None
        self._pending_patterns: tuple[IntArray, BoolArray] | None = None

    def accumulate_rows(self, rows: RowRange) -> tuple[FloatArray, FloatArray]:
        """Add the rows to the expected counts, and return their posterior sum and their log-likelihoods."""
        posterior_sums = np.zeros(self.priors.shape[1])
        return posterior_sums, self._process_rows(rows, self.priors[rows.group], posterior_sums, EMPTY_MATRIX)

    def compute_posteriors(
        self, rows: RowRange, prior: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the posteriors [row, joint node] and log-likelihoods, under `prior` or the group's prior."""
        posteriors = np.empty((len(rows.weights), self.priors.shape[1]))
        prior = self.priors[rows.group] if prior is None else prior
        return posteriors, self._process_rows(rows, prior, np.empty(0), posteriors)

    def compute_row_gradients(self, rows: RowRange, log_gradients: FloatArray) -> FloatArray:
        """Return [row, group parameter], from the log prior's `log_gradients[parameter, joint node]`."""
        return self.compute_posteriors(rows)[0] @ log_gradients.T

    @cached_property
    def auxiliary_derivatives(self) -> Parameters:
        """The terms that the `AuxiliaryData` of the accumulated rows add to the derivatives; 0 without any.

        Index 0 of the leading axis is the gradient, and index 1 the diagonal of the items' complete-data
        information. A subclass that models such data adds to these arrays as it accumulates rows.
        """
        return self.parameters.unpack_vector(
            np.zeros((2, self.parameters.items.size + self.parameters.groups.size))
        )

    def collect_expected_counts(self) -> tuple[FloatArray, ...]:
        """Return the accumulated expected counts [set, category, joint node] of each batch."""
        self._flush_counts()
        return tuple(map(self._gather_batch_counts, self.batches))

    def _load_group(self, group: int, is_accumulating: bool) -> None:
        group_run = self.problem.model.group_runs[group]
        if group_run is not self._group_run:
            self._flush_counts()
            is_selected = np.logical_or.reduce(self.problem.patterns.is_observed[group_run])
            self._group_run, self._patterns = (
                group_run,
                (self.problem.map_pattern_outcomes(group), is_selected),
            )
            self._fill_table(*self._patterns)
        if is_accumulating:
            self._pending_patterns = self._patterns

    def _flush_counts(self) -> None:
        if self._pending_patterns:
            self._scatter_counts(*self._pending_patterns)
        self._pending_patterns = None

    @abstractmethod
    def _fill_table(self, outcomes: IntArray, is_selected: BoolArray) -> None:
        """Fill the table for the `is_selected` patterns, which have these `outcomes[pattern, position]`."""

    @abstractmethod
    def _process_rows(
        self, rows: RowRange, prior: FloatArray, posterior_sums: FloatArray, posteriors: FloatArray
    ) -> FloatArray:
        """Run `kernel.accumulate_posteriors` or its equivalent, and return the rows' log-likelihoods."""

    @abstractmethod
    def _scatter_counts(self, outcomes: IntArray, is_selected: BoolArray) -> None:
        """Move the patterns' counts to their outcomes."""

    @abstractmethod
    def _gather_batch_counts(self, batch: ItemBatch) -> FloatArray: ...


class DenseTable(LikelihoodTable):
    """One value for each pattern and joint node."""

    def __init__(
        self, problem: Problem, parameters: Parameters, nodes: FloatArray, batches: tuple[ItemBatch, ...]
    ):
        super().__init__(problem, parameters, nodes, batches)
        pattern_count, node_count = len(problem.patterns.pattern_blocks), self._outcome_node_count
        self._likelihoods = allocate_outcome_likelihoods(problem, node_count)
        for batch in batches:
            floored = np.maximum(batch.probabilities, MIN_PROBABILITY)
            self._likelihoods[index_category_outcomes(problem, batch), :node_count] = floored
            if problem.patterns.fractions.any():
                set_indices, zero_categories, outcomes, fractions = index_fractional_outcomes(problem, batch)
                incorrect, correct = (
                    floored[set_indices, zero_categories],
                    floored[set_indices, zero_categories + 1],
                )
                self._likelihoods[outcomes, :node_count] = incorrect ** (1 - fractions) * correct**fractions
        self._values, self._counts = (
            kernel.allocate_aligned(pattern_count, self.priors.shape[1]) for _ in range(2)
        )
        self._log_scales, self._outcome_counts = (
            np.zeros(pattern_count),
            kernel.allocate_aligned(*self._likelihoods.shape),
        )

    @property
    def _outcome_node_count(self) -> int:
        return self.priors.shape[1]

    def _fill_table(self, outcomes: IntArray, is_selected: BoolArray) -> None:
        kernel.tabulate_patterns(self._likelihoods, outcomes, is_selected, self._values, self._log_scales)

    def _process_rows(
        self, rows: RowRange, prior: FloatArray, posterior_sums: FloatArray, posteriors: FloatArray
    ) -> FloatArray:
        self._load_group(rows.group, is_accumulating=not len(posteriors))
        log_likelihoods = np.empty(len(rows.weights))
        kernel.accumulate_posteriors(
            *(self._values, self._log_scales, prior, rows.starts, rows.row_patterns, rows.weights),
            *(self._counts, posterior_sums, log_likelihoods, posteriors),
        )
        return log_likelihoods

    def _scatter_counts(self, outcomes: IntArray, is_selected: BoolArray) -> None:
        kernel.scatter_counts(self._counts, outcomes, is_selected, self._outcome_counts)

    def _gather_batch_counts(self, batch: ItemBatch) -> FloatArray:
        outcome_counts = self._outcome_counts[:, : self._outcome_node_count]
        counts = outcome_counts[index_category_outcomes(self.problem, batch)]
        if self.problem.patterns.fractions.any():
            set_indices, zero_categories, outcomes, fractions = index_fractional_outcomes(self.problem, batch)
            counts[set_indices, zero_categories] += outcome_counts[outcomes] * (1 - fractions)
            counts[set_indices, zero_categories + 1] += outcome_counts[outcomes] * fractions
        return counts


def allocate_outcome_likelihoods(problem: Problem, node_count: int) -> FloatArray:
    """Allocate the input of `kernel.tabulate_patterns`: an unfilled row per outcome, and a last row
    of ones.
    """
    likelihoods = kernel.allocate_aligned(problem.outcome_starts[-1] + 1, node_count)
    likelihoods[-1, :node_count] = 1
    return likelihoods
