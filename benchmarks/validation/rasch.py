"""Estimate the type I error rates of the conditional tests, and compare the subset search with enumeration.

Usage: python -m benchmarks.validation.rasch
"""

from unittest.mock import patch

import numpy as np

from multiverse.diagnostics import examine_subsets
from multiverse.diagnostics.subsets import search
from tests.diagnostics.rasch.simulated_responses import build_frames, simulate_responses
from tests.diagnostics.rasch.test_inference import compute_p_values


def main() -> None:
    generator = np.random.default_rng(1)
    for booklet_count in (0, 5):
        replications = [
            compute_p_values(simulate_responses(generator, booklets=booklet_count)) for _ in range(500)
        ]
        print(f"Share of p < 0.05 under the model, with {booklet_count or 1} booklets")
        for name in replications[0]:
            pooled = np.concatenate([replication[name] for replication in replications])
            print(f"  {name:16} {np.mean(pooled < 0.05):.3f}")

    p_values = []
    for seed in range(60):
        responses, items = build_frames(
            simulate_responses(generator, students=300, means=np.linspace(-0.2, 0.2, 12))
        )
        extremes = examine_subsets(responses, items, "country", seed=seed, simulations=199).tables[
            "subset_extremes"
        ]
        p_values.append(extremes[["best_p", "worst_p"]])
    print(f"Share of p <= 0.05 for the best and worst subsets: {np.mean(np.array(p_values) <= 0.05):.3f}")

    rank_distances = []
    for _ in range(20):
        means = generator.normal(0, 0.05, (26, 1)) + generator.normal(0, 0.04, (26, 20))
        with patch.object(search, "_MAX_SUBSETS", 0):
            heuristic_ranks = search.find_extreme_ranks(means, 6).ranks
        rank_distances.append(np.abs(heuristic_ranks - search.find_extreme_ranks(means, 6).ranks))
    shares = np.bincount(np.ravel(rank_distances)) / np.size(rank_distances)
    print(f"Shares of searches by rank distance from the extreme: {shares}")


if __name__ == "__main__":
    main()
