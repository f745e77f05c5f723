"""Compiled loops over response rows. They read probability tables, not item response functions.

An outcome is one response code of one parameter set. A table row is a pattern of outcomes over a block of
items, and a response row is a list of patterns. Arrays over nodes come from `allocate_aligned`. Functions
that call each other share this file, because Numba's cache does not detect edits in other files.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.kernels.simd import (
    LANES,
    broadcast_scalar,
    has_lane_above,
    load_vector,
    store_vector,
    sum_lanes,
)

# Reassociation lets sums vectorise. NaN and infinity keep their meaning, so a failed fit shows as one.
_JIT_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
_NEAR_UNDERFLOW = 1e-150
_NEGLIGIBLE_SHARE = 1e-14  # a node's share of a posterior. On a long test, most nodes have less.


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code on disk where any directory is writable."""
    try:
        return numba.njit(function, cache=True, **_JIT_OPTIONS)
    except RuntimeError:
        return numba.njit(function, **_JIT_OPTIONS)


_compile_inline = numba.njit(forceinline=True, **_JIT_OPTIONS)


@compile_kernel
def allocate_aligned(row_count: int, node_count: int) -> FloatArray:
    """Return zeros whose rows start on cache lines and are padded to a multiple of `LANES`."""
    column_count = -(-node_count // LANES) * LANES
    memory = np.zeros(row_count * column_count + LANES)
    start = -(np.int64(memory.ctypes.data) // 8) % LANES
    return memory[start : start + row_count * column_count].reshape((row_count, column_count))


def copy_aligned(values: FloatArray) -> FloatArray:
    """Return an aligned copy of `values[row, node]`."""
    copy = allocate_aligned(*values.shape)
    copy[:, : values.shape[1]] = values
    return copy


@_compile_inline
def _multiply_rows(
    initial: FloatArray, table: FloatArray, offsets: IntArray, count: int, product: FloatArray
) -> float:
    """Write `initial` times the `count` rows of `table` at `offsets` to `product`, and return its sum."""
    total, node = broadcast_scalar(0.0), 0
    # Four vectors at a time, to hide the latency of each vector's chain of multiplications.
    while node + 4 * LANES <= len(initial):
        a, b = load_vector(initial, node), load_vector(initial, node + LANES)
        c, d = load_vector(initial, node + 2 * LANES), load_vector(initial, node + 3 * LANES)
        for factor in range(count):
            offset = offsets[factor] + node
            a, b = a * load_vector(table, offset), b * load_vector(table, offset + LANES)
            c, d = c * load_vector(table, offset + 2 * LANES), d * load_vector(table, offset + 3 * LANES)
        store_vector(product, node, a)
        store_vector(product, node + LANES, b)
        store_vector(product, node + 2 * LANES, c)
        store_vector(product, node + 3 * LANES, d)
        total += (a + b) + (c + d)
        node += 4 * LANES
    while node < len(initial):
        a = load_vector(initial, node)
        for factor in range(count):
            a *= load_vector(table, offsets[factor] + node)
        store_vector(product, node, a)
        total += a
        node += LANES
    return float(sum_lanes(total))


@_compile_inline
def _add_vector(table: FloatArray, offset: int, values: Any) -> None:
    store_vector(table, offset, load_vector(table, offset) + values)


@_compile_inline
def _list_offsets(pattern_outcomes: IntArray, pattern: int, node_count: int, offsets: IntArray) -> int:
    count = 0
    for position in range(pattern_outcomes.shape[1]):
        offsets[count] = pattern_outcomes[pattern, position] * node_count
        count += pattern_outcomes[pattern, position] >= 0
    return count


@compile_kernel
def map_codes_to_outcomes(
    first_outcomes: IntArray, blocks: IntArray, pattern_blocks: IntArray, codes: IntArray
) -> IntArray:
    """Return the outcome of each of `codes[pattern, position]`, or -1 for none.

    `first_outcomes[item]` is the outcome of code 1, or -1 if the item is ignored.
    """
    outcomes = np.empty(codes.shape, np.int32)
    for pattern in range(len(codes)):
        for position in range(codes.shape[1]):
            first_outcome, code = (
                first_outcomes[blocks[pattern_blocks[pattern], position]],
                codes[pattern, position],
            )
            outcomes[pattern, position] = first_outcome + code - 1 if min(first_outcome + 1, code) > 0 else -1
    return outcomes


@compile_kernel
def tabulate_patterns(
    outcome_likelihoods: FloatArray,
    pattern_outcomes: IntArray,
    is_selected: BoolArray,
    table: FloatArray,
    log_scales: FloatArray,
) -> None:
    """Write each selected row's likelihood to `table`, scaled to sum to 1, and the log of its scale.

    The last row of `outcome_likelihoods` is 1 at every node.
    """
    node_count, ones = table.shape[1], outcome_likelihoods[-1]
    offsets, product = np.empty(pattern_outcomes.shape[1], np.int64), allocate_aligned(1, node_count)[0]
    for pattern in range(len(pattern_outcomes)):
        if is_selected[pattern]:
            count = _list_offsets(pattern_outcomes, pattern, node_count, offsets)
            total = _multiply_rows(ones, outcome_likelihoods, offsets, count, product)
            for node in range(0, node_count, LANES):
                store_vector(
                    table,
                    pattern * node_count + node,
                    load_vector(product, node) * broadcast_scalar(1 / total),
                )
            log_scales[pattern] = np.log(total)


@compile_kernel
def accumulate_posteriors(
    table: FloatArray,
    log_scales: FloatArray,
    prior: FloatArray,
    starts: IntArray,
    row_patterns: IntArray,
    weights: FloatArray,
    table_counts: FloatArray,
    posterior_sums: FloatArray,
    log_likelihoods: FloatArray,
    posteriors: FloatArray,
) -> None:
    """Compute the posteriors of rows with one prior. Row r is `row_patterns[starts[r]:starts[r + 1]]`.

    Adds each weighted posterior to `posterior_sums` and to the `table_counts` of the row's patterns. If
    `posteriors` has any rows, the posteriors are written there instead. `posterior_sums`, `posteriors` and
    `prior` are not padded.
    """
    node_count, scratch = table.shape[1], allocate_aligned(3, table.shape[1])
    padded_prior, joint, sums = scratch[0], scratch[1], scratch[2]
    for node in range(len(prior)):
        padded_prior[node] = prior[node]
    offsets = np.empty(len(table), np.int64)
    for row in range(len(weights)):
        row_start, count = starts[row], np.int64(starts[row + 1] - starts[row])
        log_scale = 0.0
        for factor in range(count):
            pattern = row_patterns[row_start + np.uint32(factor)]
            offsets[factor] = pattern * node_count
            log_scale += log_scales[pattern]
        total = _multiply_rows(padded_prior, table, offsets, count, joint)
        if total < _NEAR_UNDERFLOW:
            log_scale += _multiply_rows_with_rescaling(padded_prior, table, offsets[:count], joint)
            total = 1.0
        log_likelihoods[row] = np.log(total) + log_scale
        if len(posteriors):
            for node in range(len(prior)):
                posteriors[row, node] = joint[node] / total
            continue
        weight, threshold = (
            broadcast_scalar(weights[row] / total),
            broadcast_scalar(_NEGLIGIBLE_SHARE * total),
        )
        for node in range(0, node_count, LANES):
            if has_lane_above(load_vector(joint, node), threshold):
                weighted = weight * load_vector(joint, node)
                _add_vector(sums, node, weighted)
                for factor in range(count):
                    _add_vector(table_counts, offsets[factor] + node, weighted)
    for node in range(len(posterior_sums)):
        posterior_sums[node] += sums[node]


@compile_kernel
def _multiply_rows_with_rescaling(
    initial: FloatArray, table: FloatArray, offsets: IntArray, product: FloatArray
) -> float:
    """Multiply like `_multiply_rows`, normalizing after each factor, and return the log of the
    total scale.
    """
    log_scale = 0.0
    for factor in range(len(offsets)):
        total = _multiply_rows(product if factor else initial, table, offsets[factor:], 1, product)
        for node in range(len(product)):
            product[node] /= total
        log_scale += np.log(total)
    return log_scale


@compile_kernel
def scatter_counts(
    table_counts: FloatArray, pattern_outcomes: IntArray, is_selected: BoolArray, outcome_counts: FloatArray
) -> None:
    """Move the expected counts of the selected table rows to their outcomes."""
    node_count, offsets = table_counts.shape[1], np.empty(pattern_outcomes.shape[1], np.int64)
    for pattern in range(len(pattern_outcomes)):
        if is_selected[pattern]:
            count = _list_offsets(pattern_outcomes, pattern, node_count, offsets)
            for node in range(0, node_count, LANES):
                counts = load_vector(table_counts, pattern * node_count + node)
                store_vector(table_counts, pattern * node_count + node, broadcast_scalar(0.0))
                for outcome in range(count):
                    _add_vector(outcome_counts, offsets[outcome] + node, counts)


@compile_kernel
def sum_pattern_weights(
    group_starts: IntArray, starts: IntArray, row_patterns: IntArray, weights: FloatArray, pattern_count: int
) -> FloatArray:
    """Return the total weight [group, pattern] of the rows that contain each pattern."""
    totals = np.zeros((len(group_starts) - 1, pattern_count))
    for group in range(len(totals)):
        for row in range(group_starts[group], group_starts[group + 1]):
            for position in range(starts[row], starts[row + 1]):
                totals[group, row_patterns[position]] += weights[row]
    return totals


@compile_kernel
def list_row_outcomes(
    starts: IntArray, row_patterns: IntArray, pattern_outcomes: IntArray, renumbered: IntArray
) -> tuple[IntArray, IntArray]:
    """Return each row's outcomes in compressed row form: outcome 0, then its responses as `renumbered`."""
    row_count = len(starts) - 1
    outcome_starts = np.zeros(row_count + 1, np.uint32)
    outcomes = np.empty(
        row_count + (np.int64(starts[row_count]) - np.int64(starts[0])) * pattern_outcomes.shape[1], np.uint32
    )
    outcome_count = 0
    for row in range(row_count):
        outcomes[outcome_count] = 0
        outcome_count += 1
        for position in range(starts[row], starts[row + 1]):
            for slot in range(pattern_outcomes.shape[1]):
                outcome = pattern_outcomes[row_patterns[position], slot]
                if outcome >= 0 and renumbered[outcome] >= 0:
                    outcomes[outcome_count] = renumbered[outcome]
                    outcome_count += 1
        outcome_starts[row + 1] = outcome_count
    return outcome_starts, outcomes[:outcome_count]


@compile_kernel
def find_node_windows(posteriors: FloatArray) -> IntArray:
    """Return [row, 2]: the start and stop, in multiples of `LANES`, of each posterior's non-
    negligible nodes.
    """
    node_count, windows = posteriors.shape[1], np.zeros((len(posteriors), 2), np.int64)
    for row in range(len(posteriors)):
        for node in range(0, node_count, LANES):
            if has_lane_above(
                load_vector(posteriors, row * node_count + node), broadcast_scalar(_NEGLIGIBLE_SHARE)
            ):
                windows[row, 1] = node + LANES
            elif not windows[row, 1]:
                windows[row, 0] = node + LANES
    return windows


@compile_kernel
def compute_row_gradients(
    posteriors: FloatArray,
    windows: IntArray,
    starts: IntArray,
    outcomes: IntArray,
    log_gradients: FloatArray,
    columns: IntArray,
    sizes: IntArray,
    column_count: int,
) -> FloatArray:
    """Return each row's log-likelihood gradient [row, column]: the posterior mean of its outcomes' gradients.

    An outcome has `sizes[outcome]` parameters from `columns[outcome]` on, with `log_gradients[outcome,
    parameter, node]`. `windows` is from `find_node_windows`.
    """
    means, (_, max_parameter_count, node_count) = (
        np.zeros((len(posteriors), column_count)),
        log_gradients.shape,
    )
    for row in range(len(posteriors)):
        for position in range(starts[row], starts[row + 1]):
            outcome = outcomes[position]
            for parameter in range(sizes[outcome]):
                total, offset = (
                    broadcast_scalar(0.0),
                    (outcome * max_parameter_count + parameter) * node_count,
                )
                for node in range(windows[row, 0], windows[row, 1], LANES):
                    total += load_vector(posteriors, row * node_count + node) * load_vector(
                        log_gradients, offset + node
                    )
                means[row, columns[outcome] + parameter] = sum_lanes(total)
    return means


@compile_kernel
def add_gradient_products(
    weighted: FloatArray,
    windows: IntArray,
    starts: IntArray,
    outcomes: IntArray,
    leading_count: int,
    log_gradients: FloatArray,
    columns: IntArray,
    sizes: IntArray,
    products: FloatArray,
    counts: FloatArray,
) -> None:
    """Add half the weighted posterior mean of the gradients' outer product to `products`.

    The other half is its transpose. `weighted` holds the weighted posteriors. Only pairs whose first outcome
    is below `leading_count` are included. Pairs are counted first and multiplied once. Outcome 0, which every
    row has, yields the expected `counts` of all outcomes.
    """
    _, max_parameter_count, node_count = log_gradients.shape
    pair_counts, is_paired = (
        allocate_aligned(len(log_gradients), node_count),
        np.zeros(len(log_gradients), np.bool_),
    )
    # A linked list of the positions at which each outcome stands, and the row of each position.
    last_occurrence = np.full(len(log_gradients), -1, np.int32)
    previous, rows = np.empty(len(outcomes), np.int32), np.empty(len(outcomes), np.uint32)
    for row in range(len(weighted)):
        for position in range(starts[row], starts[row + 1]):
            rows[position] = row
            previous[position] = last_occurrence[outcomes[position]]
            last_occurrence[outcomes[position]] = position
    for first in range(leading_count):
        occurrence = last_occurrence[first]
        if occurrence < 0:
            continue
        while occurrence >= 0:
            owner_row = rows[occurrence]
            for position in range(np.uint32(occurrence), starts[owner_row + 1]):
                is_paired[outcomes[position]] = True
            for node in range(windows[owner_row, 0], windows[owner_row, 1], LANES):
                values = load_vector(weighted, owner_row * node_count + node)
                for position in range(np.uint32(occurrence), starts[owner_row + 1]):
                    _add_vector(pair_counts, outcomes[position] * node_count + node, values)
            occurrence = previous[occurrence]
        for second in range(len(log_gradients)):
            if not is_paired[second]:
                continue
            share = 0.5 if second == first else 1.0
            for left in range(sizes[first]):
                for right in range(sizes[second]):
                    total, first_row, second_row = (
                        broadcast_scalar(0.0),
                        first * max_parameter_count + left,
                        second * max_parameter_count + right,
                    )
                    for node in range(0, node_count, LANES):
                        product = load_vector(log_gradients, first_row * node_count + node) * load_vector(
                            log_gradients, second_row * node_count + node
                        )
                        total += product * load_vector(pair_counts, second * node_count + node)
                    products[columns[first] + left, columns[second] + right] += share * sum_lanes(total)
            for node in range(0, node_count, LANES):
                if first == 0:
                    _add_vector(
                        counts,
                        second * node_count + node,
                        load_vector(pair_counts, second * node_count + node),
                    )
                store_vector(pair_counts, second * node_count + node, broadcast_scalar(0.0))
            is_paired[second] = False
