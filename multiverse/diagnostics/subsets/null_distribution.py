"""The distribution of the countries' item means under the Rasch model."""

from collections.abc import Iterator

import numpy as np

from multiverse.arrays import FloatArray
from multiverse.diagnostics.rasch.country_dif import compute_country_moments
from multiverse.diagnostics.rasch.estimation import fit_cml
from multiverse.diagnostics.rasch.responses import ResponseMatrix


def simulate_item_means(responses: ResponseMatrix, draw_count: int, seed: int) -> Iterator[FloatArray]:
    """Yield draws of `responses.item_means`, conditional on each student's form and total.

    Conditioning removes the abilities, so no ability distribution is assumed. A country's item scores are
    sums over many students, and are drawn from the normal distribution with their exact mean and covariance.
    """
    _, expected, covariance = compute_country_moments(fit_cml(responses)).aggregate_by_item()
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    eigenvalues = np.where(eigenvalues > 1e-10 * eigenvalues.max(), eigenvalues, 0)
    # The symmetric root does not depend on the signs of the eigenvectors, which differ between machines.
    roots = eigenvectors * np.sqrt(eigenvalues)[:, None] @ eigenvectors.transpose(0, 2, 1)
    student_counts, rng = responses.counts.sum(axis=2), np.random.default_rng(seed)
    for _ in range(draw_count):
        deviations = (roots @ rng.standard_normal((*expected.shape, 1)))[..., 0]
        yield (expected + deviations) / student_counts
