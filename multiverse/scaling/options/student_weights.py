"""The choice `student_weights`: how much each student, and so each country, counts in a fit."""

from dataclasses import dataclass, replace

import numpy as np

from multiverse.arrays import FloatArray, IntArray, sum_by_label
from multiverse.data.study import Cycle
from multiverse.irt.replicate_weights import ReplicateWeighting, sum_weighted_factors
from multiverse.scaling.options.base import ScalingOption
from multiverse.scaling.study_design import StudyContext

SENATE_TOTAL = 5000.0


@dataclass(frozen=True)
class StudentWeightsOption(ScalingOption):
    """Base class of the options of `student_weights`."""

    def get_base_weights(self, cycle: Cycle) -> FloatArray:
        """Return the weights [student] before rescaling."""
        return cycle.weights

    def compute_rescaling(self, totals: FloatArray) -> FloatArray:
        """Return each country's weight factor, from the `totals[country, ...]` of a cycle's base weights."""
        return np.ones_like(totals)


@dataclass(frozen=True)
class SenateWeights(StudentWeightsOption):
    """Each group's weights sum to 5,000, so that all countries count alike."""

    name = "senate"

    def compute_rescaling(self, totals: FloatArray) -> FloatArray:
        return SENATE_TOTAL / totals


@dataclass(frozen=True)
class PopulationWeights(StudentWeightsOption):
    """The weights as given, so that countries count by their populations; scaled to the senate total."""

    name = "population"

    def compute_rescaling(self, totals: FloatArray) -> FloatArray:
        return np.ones_like(totals) * SENATE_TOTAL / totals.mean(axis=0)

    def canonicalize(self, context: StudyContext) -> StudentWeightsOption:
        has_one_group_per_cycle = len(context.design.groups) == len(context.design.cycles)
        return SenateWeights() if has_one_group_per_cycle else self


@dataclass(frozen=True)
class EqualWeights(StudentWeightsOption):
    """Every student counts once."""

    name = "none"

    def get_base_weights(self, cycle: Cycle) -> FloatArray:
        return np.ones_like(cycle.weights)


def compute_replicate_totals(cycle: Cycle, values: FloatArray) -> FloatArray:
    """Return each country's sum of `values[student]` as [country, 1 + replicate], full sample first."""
    full_totals = sum_by_label(cycle.country, values)[:, None]
    if cycle.replicates is None:
        return full_totals
    return np.c_[
        full_totals, sum_weighted_factors(cycle.replicates.factors, values, cycle.country, len(full_totals))
    ]


def build_weighting(
    option: StudentWeightsOption, cycles: list[Cycle], groups: IntArray
) -> ReplicateWeighting:
    """Return the student weights of the concatenated `cycles`, with each replicate rescaled separately."""
    replicate_counts = [
        0 if cycle.replicates is None else cycle.replicates.factors.shape[1] for cycle in cycles
    ]
    weights, rescalings, factor_blocks = list[FloatArray](), [], []
    for cycle_index, cycle in enumerate(cycles):
        base_weights, first_replicate = option.get_base_weights(cycle), sum(replicate_counts[:cycle_index])
        unsplit_cycle = replace(cycle, country=cycle.parent_country_indices[cycle.country])
        rescaling = option.compute_rescaling(compute_replicate_totals(unsplit_cycle, base_weights))[
            cycle.parent_country_indices
        ]
        if cycle.replicates is not None:
            factor_blocks.append((sum(map(len, weights)), first_replicate, cycle.replicates.factors))
        weights.append(base_weights * rescaling[:, 0][cycle.country])
        padding = ((0, 0), (first_replicate, sum(replicate_counts[cycle_index + 1 :])))
        rescalings.append(np.pad(rescaling[:, 1:] / rescaling[:, :1], padding, constant_values=1))
    return ReplicateWeighting(
        np.concatenate(weights), groups, tuple(factor_blocks), np.concatenate(rescalings)
    )
