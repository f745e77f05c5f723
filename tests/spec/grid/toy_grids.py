"""Choices of three sizes for the toy catalog, and functions that summarize their grids."""

import numpy as np

SMALL_CHOICES = {
    "irf": ["1pl", "2pl"],
    "dif": ["ignore", {"partial": {"cutoff": [0.12, 0.08]}}, "separate"],
    "linking": [{"haebara": {"power": [2, 1]}}, "mean-mean"],
}
LARGE_CHOICES = {
    "irf": ["2pl", "1pl", "3pl"],
    "omitted": ["wrong", "ignored"],
    "dif": ["ignore", {"partial": {"cutoff": np.arange(1, 11) / 100}}, "separate"],
    "linking": ["mean-mean", {"haebara": {"power": np.arange(1, 11) / 5}}],
    "item_set": ["all", {"each_without": "unit"}],
}
HUGE_CHOICES = LARGE_CHOICES | {
    "dif": [{"partial": {"cutoff": np.arange(1, 500) / 1000}}, "separate"],
    "linking": [{"haebara": {"power": np.arange(1, 501) / 250}}],
    "calibrate_on": [{"countries": [name]} for name in range(500)],
}


def compute_universe_weights(toy_grid, declared=None):
    """Return the normalized weight of each universe, keyed by its joined labels."""
    totals = np.bincount(toy_grid.cells.universe_indices, toy_grid.cells.compute_weights(declared))
    return {
        " ".join(universe.labels.values()).strip(): weight
        for universe, weight in zip(toy_grid.universes, totals / totals.sum(), strict=True)
    }


def get_reference_labels(toy_grid):
    return next(universe.labels for universe in toy_grid.universes if universe.id == toy_grid.reference_id)
