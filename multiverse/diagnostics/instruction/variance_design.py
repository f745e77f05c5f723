"""The student weights, and the replicate weights from which standard errors are estimated."""

from dataclasses import dataclass, replace

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.replicate_weights import ReplicateWeighting

# Sums of independent clusters are independent too, so merging clusters only loses degrees of freedom.
MAX_CLUSTERS = 2000


@dataclass(frozen=True)
class VarianceDesign:
    """A design whose variance is `multiplier` times the sum of squared linearized replicate deviations.

    Without replicates, students are independent and equally weighted, and the variance is the inverse
    information. `clusters[student]` indexes the classes or schools, if they are known.
    """

    reweighting: ReplicateWeighting
    multiplier: float = 1.0
    degrees_of_freedom: float = np.inf
    clusters: IntArray | None = None

    def select_students(self, mask: BoolArray) -> VarianceDesign:
        """Select the students in `mask`, and normalize their weights to mean 1."""
        reweighting, new_indices = self.reweighting, np.r_[0, mask.cumsum()]
        blocks = tuple(
            (int(new_indices[start]), replicate, factors[mask[start : start + len(factors)]])
            for start, replicate, factors in reweighting.parts
        )
        weights = reweighting.weights[mask] / reweighting.weights[mask].mean()
        return replace(
            self,
            reweighting=ReplicateWeighting(weights, reweighting.groups[mask], blocks, reweighting.rescaling),
            clusters=None if self.clusters is None else self.clusters[mask],
        )


def build_independent_design(student_count: int) -> VarianceDesign:
    return VarianceDesign(
        ReplicateWeighting(np.ones(student_count), np.zeros(student_count, int), (), np.ones((1, 0)))
    )


def build_sandwich_design(weights: FloatArray, clusters: IntArray | None) -> tuple[VarianceDesign, IntArray]:
    """Return the design of the cluster-robust sandwich estimator, and the order of the students in it.

    Each replicate doubles one cluster's weights, which changes the estimate by that cluster's influence.
    `clusters[student]` are consecutive from 0. If `clusters` is None, each student is a cluster.
    """
    merged_clusters = (np.arange(len(weights)) if clusters is None else clusters) % MAX_CLUSTERS
    order, sizes = np.argsort(merged_clusters, kind="stable"), np.bincount(merged_clusters)
    blocks = tuple(
        (int(stop - size), cluster, np.full((size, 1), 2, np.float32))
        for cluster, (size, stop) in enumerate(zip(sizes, sizes.cumsum(), strict=True))
    )
    cluster_count = len(sizes)
    reweighting = ReplicateWeighting(
        weights[order], np.zeros(len(order), int), blocks, np.ones((1, cluster_count))
    )
    sorted_clusters = None if clusters is None else clusters[order]
    multiplier = cluster_count / max(cluster_count - 1, 1)
    return VarianceDesign(reweighting, multiplier, cluster_count - 1, sorted_clusters), order
