"""Compiled loops for two latent variables, which exploit structure to avoid a full joint table."""

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.kernels.unidimensional import compile_kernel

_RESCALE_MASK = 7  # a product is scaled back after every eighth factor


@compile_kernel
def tabulate_testlets(
    likelihoods: FloatArray,
    pattern_outcomes: IntArray,
    is_selected: BoolArray,
    weights: FloatArray,
    node_count: int,
    table: FloatArray,
    log_scales: FloatArray,
) -> None:
    """Tabulate patterns from `likelihoods[outcome, joint node]`, integrating out each one's testlet
    effect.
    """
    joint, sums = np.empty((len(weights), node_count)), np.empty(node_count)
    for pattern in range(len(pattern_outcomes)):
        if is_selected[pattern]:
            _multiply_testlet_outcomes(likelihoods, pattern_outcomes[pattern], weights, joint, sums)
            total = sums.sum()
            for node in range(node_count):
                table[pattern, node] = sums[node] / total
            log_scales[pattern] = np.log(total)


@compile_kernel
def scatter_testlet_counts(
    likelihoods: FloatArray,
    pattern_outcomes: IntArray,
    is_selected: BoolArray,
    weights: FloatArray,
    node_count: int,
    table_counts: FloatArray,
    outcome_counts: FloatArray,
) -> None:
    """Move the patterns' counts over ability to their outcomes' counts over the joint nodes."""
    joint, factors = np.empty((len(weights), node_count)), np.empty(node_count)
    flat = joint.reshape(-1)
    for pattern in range(len(pattern_outcomes)):
        if not is_selected[pattern]:
            continue
        _multiply_testlet_outcomes(likelihoods, pattern_outcomes[pattern], weights, joint, factors)
        for node in range(node_count):
            factors[node] = table_counts[pattern, node] / max(factors[node], 1e-290)
            table_counts[pattern, node] = 0.0
        for second in range(len(weights)):
            for node in range(node_count):
                joint[second, node] *= factors[node]
        for outcome in pattern_outcomes[pattern]:
            if outcome >= 0:
                for node in range(len(flat)):
                    outcome_counts[outcome, node] += flat[node]


@compile_kernel
def _multiply_testlet_outcomes(
    likelihoods: FloatArray, outcomes: IntArray, weights: FloatArray, joint: FloatArray, sums: FloatArray
) -> None:
    """Write the outcomes' weighted product to `joint[second, node]`, and its sums by node to `sums`."""
    flat = joint.reshape(-1)
    for second in range(len(weights)):
        for node in range(len(sums)):
            joint[second, node] = weights[second]
    for outcome in outcomes:
        if outcome >= 0:
            for node in range(len(flat)):
                flat[node] *= likelihoods[outcome, node]
    sums[:] = 0.0
    for second in range(len(weights)):
        for node in range(len(sums)):
            sums[node] += joint[second, node]


@compile_kernel
def accumulate_factored(
    table: FloatArray,
    log_scales: FloatArray,
    coupled_starts: IntArray,
    coupled_sets: IntArray,
    coupled: FloatArray,
    prior: FloatArray,
    starts: IntArray,
    row_patterns: IntArray,
    weights: FloatArray,
    table_counts: FloatArray,
    coupled_counts: FloatArray,
    posterior_sums: FloatArray,
    log_likelihoods: FloatArray,
    posteriors: FloatArray,
    row_factors: FloatArray,
) -> None:
    """Accumulate posteriors where most outcomes factorize over ability and the second variable.

    A table row concatenates the two factors, and `table_counts` receives the two marginal posteriors. Pattern
    p has the additional factors `coupled[set, joint node]` of `coupled_sets` from `coupled_starts[p]` on,
    whose counts are joint. `prior` is [second, node]. Any `row_factors[row, joint node]` are multiplied in,
    and are overwritten with the posteriors. The other arguments are those of
    `unidimensional.accumulate_posteriors`.
    """
    second_node_count, node_count = prior.shape
    factors, joint = np.empty(node_count + second_node_count), np.empty((second_node_count, node_count))
    ability, second_factor, flat = factors[:node_count], factors[node_count:], joint.reshape(-1)
    for row in range(len(weights)):
        patterns = row_patterns[starts[row] : starts[row + 1]]
        factors[:] = 1.0
        log_scale = 0.0
        for position, pattern in enumerate(patterns):
            log_scale += log_scales[pattern]
            for node in range(len(factors)):
                factors[node] *= table[pattern, node]
            if position & _RESCALE_MASK == _RESCALE_MASK:
                log_scale += _normalize_in_place(ability) + _normalize_in_place(second_factor)
        for second in range(second_node_count):
            factor = second_factor[second]
            for node in range(node_count):
                joint[second, node] = prior[second, node] * ability[node] * factor
        if len(row_factors):
            for node in range(len(flat)):
                flat[node] *= row_factors[row, node]
        factor_count = 0
        for pattern in patterns:
            for position in range(coupled_starts[pattern], coupled_starts[pattern + 1]):
                set_index = coupled_sets[position]
                for node in range(len(flat)):
                    flat[node] *= coupled[set_index, node]
                factor_count += 1
                if factor_count & _RESCALE_MASK == 0:
                    log_scale += _normalize_in_place(flat)
        total = 0.0
        for node in range(len(flat)):
            total += flat[node]
        log_likelihoods[row] = np.log(total) + log_scale
        if len(row_factors):
            for node in range(len(flat)):
                row_factors[row, node] = flat[node] / total
        if len(posteriors):
            for node in range(len(flat)):
                posteriors[row, node] = flat[node] / total
            continue
        factor = weights[row] / total
        for node in range(len(flat)):
            flat[node] *= factor
            posterior_sums[node] += flat[node]
        ability[:] = 0.0
        for second in range(second_node_count):
            total = 0.0
            for node in range(node_count):
                ability[node] += joint[second, node]
                total += joint[second, node]
            second_factor[second] = total
        for pattern in patterns:
            for node in range(len(factors)):
                table_counts[pattern, node] += factors[node]
            for position in range(coupled_starts[pattern], coupled_starts[pattern + 1]):
                set_index = coupled_sets[position]
                for node in range(len(flat)):
                    coupled_counts[set_index, node] += flat[node]


@compile_kernel
def _normalize_in_place(values: FloatArray) -> float:
    """Scale `values` to sum to 1, and return the log of their former sum."""
    total = 0.0
    for node in range(len(values)):
        total += values[node]
    for node in range(len(values)):
        values[node] /= total
    return float(np.log(total))
