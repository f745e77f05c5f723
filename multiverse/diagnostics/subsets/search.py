"""Search for the item subsets of a fixed size that give each country its best and worst rank.

A country's score on a subset is the sum of its `means[country, item]`, and rank 1 is the highest score.
Subsets are indicator matrices [subset, item]. Ties share the best rank.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.irt.kernels.unidimensional import compile_kernel

# Smaller differences between sums are rounding error.
_TIE_TOLERANCE = 1e-10
# Limits of the exhaustive search: subsets, and comparisons of two countries.
_MAX_SUBSETS, _MAX_COMPARISONS = 50_000, 3e7
_ITERATION_COUNT = 24
# Subsets are ranked in blocks that fit in the CPU cache.
_BLOCK_SIZE = 512


@dataclass(frozen=True)
class ExtremeRanks:
    """`ranks[side, country]` and `subsets[side, country, item]`, for the best side (0) and the worst (1)."""

    ranks: IntArray
    subsets: BoolArray


def is_exhaustive(country_count: int, item_count: int, size: int) -> bool:
    return comb(item_count, size) <= min(_MAX_SUBSETS, _MAX_COMPARISONS / country_count**2)


def find_extreme_ranks(means: FloatArray, size: int) -> ExtremeRanks:
    """Search all subsets of `size` items if `is_exhaustive`, and otherwise a heuristic selection."""
    country_count, item_count = means.shape
    if is_exhaustive(country_count, item_count, size):
        subsets = _enumerate_subsets(item_count, size)
    else:
        subsets = _generate_candidate_subsets(means, size)
    ranks = rank_countries(means, subsets)
    extreme_indices = np.stack([ranks.argmin(axis=1), ranks.argmax(axis=1)])
    return ExtremeRanks(ranks[np.arange(country_count), extreme_indices], subsets[extreme_indices] > 0)


def rank_countries(means: FloatArray, subsets: BoolArray | FloatArray) -> IntArray:
    """Return the ranks [country, subset]."""
    return _rank_scores(means @ subsets.T)


@compile_kernel
def _rank_scores(scores: FloatArray) -> IntArray:
    country_count, subset_count = scores.shape
    ranks = np.ones((country_count, subset_count), np.int64)
    for start in range(0, subset_count, _BLOCK_SIZE):
        stop = start + _BLOCK_SIZE
        for country in range(country_count):
            thresholds, block_ranks = scores[country, start:stop] + _TIE_TOLERANCE, ranks[country, start:stop]
            for other_country in range(country_count):
                other_scores = scores[other_country, start:stop]
                for subset in range(len(thresholds)):
                    block_ranks[subset] += other_scores[subset] > thresholds[subset]
    return ranks


@lru_cache(maxsize=8)  # Each draw iterates over all the sizes of the named subsets.
def _enumerate_subsets(item_count: int, size: int) -> FloatArray:
    return _build_indicators(np.array(list(combinations(range(item_count), size))), item_count)


def _build_indicators(item_indices: IntArray, item_count: int) -> FloatArray:
    indicators = np.zeros((len(item_indices), item_count))
    np.put_along_axis(indicators, item_indices, 1, axis=1)
    return indicators


def _generate_candidate_subsets(means: FloatArray, size: int) -> FloatArray:
    """Generate a sequence of subsets for each country and side, by iterative reweighting.

    Each iteration selects the items with the largest weighted lead over the other countries. A Gaussian
    kernel then moves the weight to the countries that are narrowly ahead on this subset, and away from those
    far behind or far ahead.
    """
    country_count, item_count = means.shape
    targets, signs = np.tile(np.arange(country_count), 2), np.repeat([1.0, -1.0], country_count)[:, None]
    centered = means - means.mean(axis=1, keepdims=True)
    gram = centered @ centered.T
    squared_distances = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    # The variance, over random subsets, of the score difference between two countries.
    variances = squared_distances.clip(1e-12) * size * (item_count - size) / item_count / (item_count - 1)
    gap_sds = np.sqrt(variances)[targets]
    is_other_country = targets[:, None] != np.arange(country_count)
    subsets, candidates = np.full((len(targets), item_count), size / item_count), []
    weights = np.zeros(gap_sds.shape)
    for iteration in range(_ITERATION_COUNT):
        scores = subsets @ means.T
        leads = signs * (scores[np.arange(len(targets)), targets][:, None] - scores) / gap_sds
        # The bandwidth decays, and is reset halfway to restart from the current subsets.
        bandwidth = 3 * 0.8 ** (iteration % (_ITERATION_COUNT // 2))
        log_kernel = np.where(is_other_country, -(((leads / bandwidth) + 0.5) ** 2) / 2, -np.inf)
        kernel = np.exp(log_kernel - log_kernel.max(axis=1, keepdims=True)) / gap_sds
        weights = 0.6 * weights + kernel / kernel.sum(axis=1, keepdims=True)
        gains = signs * (weights.sum(axis=1, keepdims=True) * means[targets] - weights @ means)
        subsets = _build_indicators(np.argpartition(-gains, size - 1, axis=1)[:, :size], item_count)
        candidates.append(subsets)
    return np.concatenate(candidates)
