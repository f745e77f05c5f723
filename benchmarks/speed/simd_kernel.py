"""Time the E-step kernel, which uses explicit SIMD operations, against the same pass as plain Numba loops.

Usage: python -m benchmarks.speed.simd_kernel

Both versions get the same aligned arrays and compiler options, and both skip negligible nodes. They run
alternately, and the table shows the median CPU time of one pass over all rows.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.kernels import unidimensional as kernel
from multiverse.irt.patterns import ScoredResponses, compress_responses

REPEAT_COUNT = 21
NEAR_UNDERFLOW = 1e-150
NEGLIGIBLE_SHARE = 1e-14
# Name: (students, item clusters, items per cluster, clusters per student, quadrature nodes).
DESIGNS = {
    "PISA-like, 14 of 28 items": (200_000, 4, 7, 2, 40),
    "PISA-like, 30 of 105 items": (200_000, 7, 15, 2, 56),
    "long test, 120 of 240 items": (50_000, 8, 30, 4, 104),
    "long test, 300 of 300 items": (20_000, 1, 300, 1, 160),
}


@kernel.compile_kernel
def accumulate_with_plain_loops(
    table: FloatArray,
    log_scales: FloatArray,
    prior: FloatArray,
    starts: IntArray,
    entries: IntArray,
    weights: FloatArray,
    table_counts: FloatArray,
    posterior_sums: FloatArray,
    log_likelihoods: FloatArray,
) -> None:
    """Accumulate the posteriors with inner loops over nodes, which LLVM vectorizes.

    Unsigned indices avoid Numba's wraparound checks, and factors are multiplied in four at a time to save
    loads and stores of the product. `prior` and `posterior_sums` are padded like the table.
    """
    node_count, one = np.uint64(table.shape[1]), np.uint64(1)
    product = np.empty(table.shape[1])
    for row in range(len(weights)):
        start, stop = np.int64(starts[row]), np.int64(starts[row + 1])
        log_scale = 0.0
        for position in range(start, stop):
            log_scale += log_scales[entries[position]]
        for node in range(node_count):
            product[node] = prior[node]
        unrolled_stop = stop - (stop - start) % 4
        for position in range(start, unrolled_stop, 4):
            a, b = entries[position], entries[position + 1]
            c, d = entries[position + 2], entries[position + 3]
            for node in range(node_count):
                product[node] *= (table[a, node] * table[b, node]) * (table[c, node] * table[d, node])
        for position in range(unrolled_stop, stop):
            entry = entries[position]
            for node in range(node_count):
                product[node] *= table[entry, node]
        total = 0.0
        for node in range(node_count):
            total += product[node]
        if total < NEAR_UNDERFLOW:
            raise FloatingPointError("The benchmark's designs must not need rescaling.")
        log_likelihoods[row] = np.log(total) + log_scale

        # The window is widened to multiples of 8 nodes, so that the vectorized loops have no scalar tail.
        low, high, threshold = np.uint64(0), node_count, NEGLIGIBLE_SHARE * total
        while product[low] <= threshold:
            low += one
        while product[high - one] <= threshold:
            high -= one
        low, high = low & ~np.uint64(7), (high + np.uint64(7)) & ~np.uint64(7)
        factor = weights[row] / total
        for node in range(low, high):
            product[node] *= factor
            posterior_sums[node] += product[node]
        for position in range(start, stop):
            entry = entries[position]
            for node in range(low, high):
                table_counts[entry, node] += product[node]


def build_inputs(
    student_count: int, cluster_count: int, cluster_size: int, clusters_per_student: int, node_count: int
) -> tuple[np.ndarray, ...]:
    """Simulate a 2PL booklet design, and return the kernel's inputs from the table to the row weights."""
    generator = np.random.default_rng(0)
    item_count = cluster_count * cluster_size
    slopes, difficulties = (
        generator.uniform(0.7, 1.8, (item_count, 1)),
        generator.normal(size=(item_count, 1)),
    )
    abilities = generator.normal(size=student_count)
    is_correct = generator.random((item_count, student_count)) < expit(slopes * (abilities - difficulties))
    clusters = np.arange(item_count)[:, None] // cluster_size
    booklets = generator.integers(cluster_count, size=student_count)
    is_administered = (clusters - booklets) % cluster_count < clusters_per_student
    codes = ((1 + is_correct) * is_administered).astype(np.uint8)
    scored = ScoredResponses(codes, np.ones(item_count, int), np.zeros(item_count))
    patterns = compress_responses(scored, np.zeros(student_count, int))

    nodes = np.linspace(-6, 6, node_count)
    correct = expit(slopes * (nodes - difficulties))
    by_code = np.stack([np.ones_like(correct), 1 - correct, correct], axis=1)
    table = by_code[patterns.blocks[patterns.pattern_blocks], patterns.codes].prod(axis=1)
    totals = table.sum(axis=1)
    table, prior = kernel.copy_aligned(table / totals[:, None]), softmax(-(nodes**2) / 2)
    weights = patterns.sum_row_weights(np.ones(student_count))
    return table, np.log(totals), prior, patterns.row_starts, patterns.row_patterns, weights


def accumulate_with_simd(*arguments: Any) -> None:
    kernel.accumulate_posteriors(*arguments, np.empty((0, 0)))


def time_pass(
    accumulate: Callable[..., None], inputs: tuple[np.ndarray, ...]
) -> tuple[float, tuple[FloatArray, ...]]:
    """Return the CPU seconds of one pass, and its outputs."""
    table, *_, weights = inputs
    outputs = kernel.allocate_aligned(*table.shape), np.zeros(table.shape[1]), np.empty(len(weights))
    start_time = time.process_time()
    accumulate(*inputs, *outputs)
    return time.process_time() - start_time, outputs


def main() -> None:
    print(f"{'design':30}{'rows':>8}{'nodes':>7}{'SIMD ms':>9}{'plain ms':>10}{'ratio':>7}")
    versions = accumulate_with_simd, accumulate_with_plain_loops
    for name, design in DESIGNS.items():
        inputs = build_inputs(*design)
        simd_outputs, plain_outputs = (time_pass(version, inputs)[1] for version in versions)
        for simd_output, plain_output in zip(simd_outputs, plain_outputs, strict=True):
            np.testing.assert_allclose(plain_output, simd_output, rtol=1e-9, atol=1e-9)
        seconds = [[time_pass(version, inputs)[0] for version in versions] for _ in range(REPEAT_COUNT)]
        simd, plain = 1000 * np.median(seconds, axis=0)
        print(f"{name:30}{len(inputs[-1]):8}{design[-1]:7}{simd:9.1f}{plain:10.1f}{plain / simd:7.2f}")


if __name__ == "__main__":
    main()
