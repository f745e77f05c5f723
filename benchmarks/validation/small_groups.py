"""How often a group's estimated SD collapses, and how biased it is, by the number of students.

The item parameters are known, which favors a small group. Its mean and SD maximize the marginal likelihood
on a grid. Run with `python -m benchmarks.validation.small_groups`.
"""

import numpy as np
from scipy.special import expit

GROUP_SIZES = (1, 2, 5, 10, 20, 30, 50, 100)
REPLICATION_COUNT = 1000
DIFFICULTIES = np.linspace(-1.5, 1.5, 12)
SLOPE = 1.2
NODES = np.linspace(-7, 7, 141)
COLLAPSED_SD = 0.25


def estimate_sds(group_size: int, generator: np.random.Generator) -> np.ndarray:
    """Return the estimated SD of each replication, whose true distribution is N(0, 1)."""
    abilities = generator.normal(size=(REPLICATION_COUNT, group_size, 1))
    probabilities = expit(SLOPE * (abilities - DIFFICULTIES))
    totals = (generator.random(probabilities.shape) < probabilities).sum(axis=2)
    possible_totals = np.arange(len(DIFFICULTIES) + 1)
    total_counts = (totals[..., None] == possible_totals).sum(axis=1)

    # With equal slopes, the total is sufficient for ability.
    log_normalizers = np.logaddexp(0, SLOPE * (NODES[:, None] - DIFFICULTIES)).sum(axis=1)
    likelihoods = np.exp(SLOPE * np.outer(possible_totals, NODES) - log_normalizers)
    means, sds = (values.ravel() for values in np.meshgrid(np.linspace(-3, 3, 121), np.linspace(0.1, 3, 59)))
    densities = np.exp(-0.5 * ((NODES[:, None] - means) / sds) ** 2)
    log_marginals = np.log(likelihoods @ (densities / densities.sum(axis=0)))
    return sds[(total_counts @ log_marginals).argmax(axis=1)]


def main() -> None:
    generator = np.random.default_rng(1)
    print("students  collapsed  bias of the SD")
    for group_size in GROUP_SIZES:
        sds = estimate_sds(group_size, generator)
        print(f"{group_size:8}  {np.mean(sds < COLLAPSED_SD):9.1%}  {sds.mean() - 1:14.1%}")


if __name__ == "__main__":
    main()
