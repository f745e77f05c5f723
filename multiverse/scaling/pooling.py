"""The pools of groups that may share one normal ability distribution in a calibration.

A pooled fit ignores a student's group. It is biased if a pool spans cycles, if the administered items depend
on the group, or if the mixture of the groups is far from normal. Separating groups causes no bias.
"""

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage

from multiverse.arrays import FloatArray, IntArray, sum_by_label
from multiverse.data.study import NOT_ADMINISTERED, Cycle

# The largest differences between two countries of a pool.
_MAX_RATE_DIFFERENCE = 0.05  # in the share of students who were administered any one item
_MAX_MEAN_DIFFERENCE = 0.8  # in within-country SDs
_MAX_LOG_SD_DIFFERENCE = 0.35


def assign_pools(
    cycles: tuple[Cycle, ...], adaptive_cycles: tuple[str, ...], group_parameters: FloatArray
) -> IntArray:
    """Return the pool index [group] of the countries of `cycles`, numbered by first appearance.

    `group_parameters[group]` begins with the mean and log SD of a multi-group fit. In an adaptive cycle,
    where the administration rates depend on ability, each country is a pool.
    """
    pools: list[int] = []
    for cycle in cycles:
        labels: IntArray = np.arange(len(cycle.countries))
        if len(labels) > 1 and cycle.name not in adaptive_cycles:
            labels = _cluster_countries(cycle, group_parameters[len(pools) + labels])
        pool_count, distinct_labels = len(set(pools)), list(dict.fromkeys(labels))
        pools += [pool_count + distinct_labels.index(label) for label in labels]
    return np.array(pools)


def _cluster_countries(cycle: Cycle, group_parameters: FloatArray) -> IntArray:
    """Return labels [country] such that every two countries with one label are within all limits.

    Complete linkage does not chain countries along a gradient, as single linkage would.
    """
    means, log_sds = group_parameters.T[:2]
    # Sorting by mean makes ties between distances independent of the order of the countries.
    order = np.argsort(means)
    first, second = (order[indices] for indices in np.triu_indices(len(order), 1))
    rates = _compute_administration_rates(cycle)
    within_sds = np.exp((log_sds[first] + log_sds[second]) / 2)
    distances = np.maximum.reduce(
        [
            np.abs(rates[first] - rates[second]).max(axis=1) / _MAX_RATE_DIFFERENCE,
            np.abs(means[first] - means[second]) / within_sds / _MAX_MEAN_DIFFERENCE,
            np.abs(log_sds[first] - log_sds[second]) / _MAX_LOG_SD_DIFFERENCE,
        ]
    )
    labels = np.empty(len(order), int)
    labels[order] = fcluster(linkage(distances, "complete"), 1, "distance")
    return labels


def _compute_administration_rates(cycle: Cycle) -> FloatArray:
    """Return [country, item]: the weighted share of students who were administered the item."""
    administered_weights = [
        sum_by_label(cycle.country, cycle.weights * (responses != NOT_ADMINISTERED))
        for responses in cycle.responses
    ]
    return np.column_stack(administered_weights) / sum_by_label(cycle.country, cycle.weights)[:, None]
