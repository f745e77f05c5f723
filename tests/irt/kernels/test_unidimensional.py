"""The compiled loops against plain NumPy, on posteriors so narrow that most nodes are skipped."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from multiverse.irt.kernels import unidimensional as kernel

ROW_COUNT = 12


def draw_narrow_curves(generator, count, node_count, sd):
    """Return curves that sum to 1, with peaks anywhere and a floor far below."""
    distances = np.linspace(-6, 6, node_count) - generator.uniform(-3, 3, (count, 1))
    curves = np.exp(-((distances / sd) ** 2) / 2) + 1e-25
    return curves / curves.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("nodes", [5, 32, 43, 104])
@pytest.mark.parametrize("length", [0, 1, 9, 400])  # the product of 400 underflows
def test_accumulated_posteriors_match_numpy(nodes, length):
    generator = np.random.default_rng(nodes + length)
    table, prior = (
        draw_narrow_curves(generator, 450, nodes, 0.6),
        draw_narrow_curves(generator, 1, nodes, 2)[0],
    )
    log_scales, weights = generator.normal(size=len(table)), generator.random(ROW_COUNT)
    row_patterns = np.array([generator.permutation(len(table))[:length] for _ in range(ROW_COUNT)], np.uint32)
    log_joint = np.log(prior) + (np.log(table) + log_scales[:, None])[row_patterns].sum(axis=1)
    expected = np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True))

    starts = np.arange(ROW_COUNT + 1, dtype=np.uint32) * length
    counts, posterior_sums, log_likelihoods = (
        kernel.allocate_aligned(*table.shape),
        np.zeros(nodes),
        np.empty(ROW_COUNT),
    )
    inputs = kernel.copy_aligned(table), log_scales, prior, starts, row_patterns.ravel(), weights, counts
    kernel.accumulate_posteriors(*inputs, posterior_sums, log_likelihoods, np.empty((0, 0)))
    posteriors = np.empty((ROW_COUNT, nodes))
    kernel.accumulate_posteriors(*inputs, np.empty(0), log_likelihoods, posteriors)

    assert_allclose(log_likelihoods, logsumexp(log_joint, axis=1), rtol=1e-12, atol=1e-14)
    assert_allclose(posteriors, expected, atol=1e-11)  # the logarithms sum to thousands
    assert_allclose(posterior_sums, weights @ expected, atol=1e-11)
    is_present = (row_patterns[..., None] == np.arange(len(table))).any(axis=1)
    assert_allclose(counts[:, :nodes], (is_present.T * weights) @ expected, atol=1e-11)


@pytest.mark.parametrize("nodes", [13, 64])
def test_gradient_moments_match_numpy(nodes):
    """Outcome 0 and two items of two outcomes each, of which a row has one."""
    generator = np.random.default_rng(nodes)
    sizes, columns = np.array([2, 3, 3, 1, 1], np.uint32), np.array([0, 2, 2, 5, 5], np.uint32)
    log_gradients = generator.normal(size=(5, 3, nodes))
    outcomes = (generator.integers(2, size=(ROW_COUNT, 3)) * [0, 1, 1] + [0, 1, 3]).astype(np.uint32)
    posteriors, weights = (
        draw_narrow_curves(generator, ROW_COUNT, nodes, 0.3),
        generator.random((ROW_COUNT, 1)),
    )
    row_gradients = np.array(
        [np.concatenate([log_gradients[outcome, : sizes[outcome]] for outcome in row]) for row in outcomes]
    )

    windows = kernel.find_node_windows(kernel.copy_aligned(posteriors))
    assert nodes < 64 or (np.diff(windows) < 64).all()
    rows = windows, np.arange(ROW_COUNT + 1, dtype=np.uint32) * 3, outcomes.ravel()
    outcome_inputs = kernel.copy_aligned(log_gradients.reshape(-1, nodes)).reshape(5, 3, -1), columns, sizes
    means = kernel.compute_row_gradients(kernel.copy_aligned(posteriors), *rows, *outcome_inputs, 6)
    products, counts = np.zeros((6, 6)), kernel.allocate_aligned(5, nodes)
    kernel.add_gradient_products(
        kernel.copy_aligned(posteriors * weights), *rows, 5, *outcome_inputs, products, counts
    )

    assert_allclose(means, np.einsum("rq,rpq->rp", posteriors, row_gradients), atol=1e-12)
    outer = np.einsum("rq,rpq,rsq->ps", posteriors * weights, row_gradients, row_gradients)
    assert_allclose(products + products.T, outer, atol=1e-12)
    is_present = (outcomes[..., None] == np.arange(5)).any(axis=1)
    assert_allclose(counts[:, :nodes], is_present.T @ (posteriors * weights), atol=1e-12)
