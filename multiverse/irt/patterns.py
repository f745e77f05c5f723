"""Responses in the compressed form that the kernels read.

Items that are administered together are partitioned into blocks. A student's responses are then a few block
patterns, and students of one group with the same patterns are merged into one row.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from multiverse.arrays import BoolArray, FloatArray, IntArray, sum_by_label
from multiverse.irt.kernels import unidimensional as kernel

if TYPE_CHECKING:
    from multiverse.irt.estimation.likelihoods import LikelihoodTable

_CLUSTERING_SAMPLE_SIZE = 2000
_MIN_CLUSTER_SIMILARITY = 0.6  # Jaccard similarity of two items' students
_STUDENTS_PER_PATTERN = 24
_PATTERNS_PER_BLOCK = (32, 300)
_MAX_BLOCK_KEYS = 2**20


class AuxiliaryData(Protocol):
    """Extension point: observations of each student, other than scores, that enter the likelihood."""

    def select_rows(self, scored: ScoredResponses, students: IntArray) -> AuxiliaryRows:
        """Return the observations in row order, where row r is student `students[r]`."""


class AuxiliaryRows(Protocol):
    """`AuxiliaryData` in the row order of `ResponsePatterns`."""

    @property
    def table_class(self) -> type[LikelihoodTable]:
        """The likelihood table that includes the density of these observations."""


@dataclass(frozen=True)
class ScoredResponses:
    """Responses as `codes[item, student]`, and the meaning of each code.

    Code 0 is not scored, and code k + 1 is score k. The code after an item's scores counts as the fraction
    `fractions[item]` of score 1 and the remainder of score 0; it is used only where that fraction is
    positive.

    If an item response function has more `categories[item]` than scores, code c + 1 is category c, and each
    of its `condition_count` conditions has a fractional code. Items with equal `ties[item]` share the value
    of their last parameter and, with `has_testlets`, stay in one block. With `auxiliary` data, every student
    has a separate row.
    """

    codes: IntArray
    max_scores: IntArray
    fractions: FloatArray
    categories: IntArray | None = None
    condition_count: int = 1
    ties: IntArray | None = None
    has_testlets: bool = False
    auxiliary: AuxiliaryData | None = None

    @cached_property
    def code_counts(self) -> IntArray:
        categories = self.max_scores + 1 if self.categories is None else self.categories
        return categories + self.condition_count * (self.fractions > 0)


@dataclass(frozen=True)
class ResponsePatterns:
    """Compressed responses. Row r has the patterns `row_patterns[row_starts[r]:row_starts[r + 1]]`.

    Group g has the rows from `group_starts[g]`, sorted by test form and then by raw score. Pattern p assigns
    `codes[p, position]` to the items `blocks[pattern_blocks[p], position]`. Blocks are padded with item 0,
    and patterns with code 0.
    """

    max_scores: IntArray
    fractions: FloatArray
    code_counts: IntArray
    ties: IntArray | None
    has_testlets: bool
    auxiliary: AuxiliaryRows | None
    blocks: IntArray
    pattern_blocks: IntArray
    codes: IntArray
    row_starts: IntArray
    row_patterns: IntArray
    group_starts: IntArray
    student_rows: IntArray

    @property
    def group_count(self) -> int:
        return len(self.group_starts) - 1

    @property
    def row_count(self) -> int:
        return len(self.row_starts) - 1

    @cached_property
    def response_counts(self) -> FloatArray:
        """Each row's number of scored responses."""
        cumulative_counts = np.r_[0.0, np.count_nonzero(self.codes, axis=1)[self.row_patterns].cumsum()]
        return np.diff(cumulative_counts[self.row_starts])

    @cached_property
    def is_observed(self) -> BoolArray:
        """[group, pattern]: whether any row of the group has the pattern."""
        return self._compute_pattern_totals(np.ones(self.row_count)) > 0

    def sum_row_weights(self, student_weights: FloatArray) -> FloatArray:
        """Sum student weights by row. Students whose row index is out of range are excluded."""
        return sum_by_label(self.student_rows, student_weights, self.row_count)[: self.row_count]

    def sum_by_group(self, row_values: FloatArray) -> FloatArray:
        return np.add.reduceat(row_values, self.group_starts[:-1])

    def compute_code_totals(self, row_weights: FloatArray) -> FloatArray:
        """Return the total weight of each code as [group, item, code], with 0 for code 0."""
        totals = self._incidence @ self._compute_pattern_totals(row_weights).T
        return totals.T.reshape(self.group_count, len(self.max_scores), -1)

    @cached_property
    def _incidence(self) -> sparse.csr_array:
        """[item and code, pattern]."""
        pattern, position = np.nonzero(self.codes)
        width = int(self.code_counts.max()) + 2
        items = self.blocks[self.pattern_blocks[pattern], position]
        coordinates = items * width + self.codes[pattern, position], pattern
        return sparse.csr_array(
            (np.ones(len(pattern)), coordinates), (len(self.max_scores) * width, len(self.pattern_blocks))
        )

    def _compute_pattern_totals(self, row_weights: FloatArray) -> FloatArray:
        return kernel.sum_pattern_weights(
            self.group_starts, self.row_starts, self.row_patterns, row_weights, len(self.pattern_blocks)
        )


def compress_responses(
    scored: ScoredResponses, groups: IntArray, *, has_group_parameters: bool = False
) -> ResponsePatterns:
    """Find the blocks, patterns and rows. `groups[student]` runs from 0 without gaps.

    With `has_group_parameters`, each group needs a separate likelihood table, for which smaller blocks are
    faster.
    """
    student_count, group_count = len(groups), int(groups.max()) + 1
    students_per_table = student_count / group_count if has_group_parameters else student_count
    blocks = _partition_items(scored, students_per_table)
    block_keys, key_bounds = zip(*(_encode_block(scored, block) for block in blocks), strict=True)

    if scored.auxiliary is not None:  # students with equal responses still differ in these data
        block_keys, key_bounds = (*block_keys, np.arange(student_count)), (*key_bounds, student_count)
    student_rows, representatives = _merge_students(groups, block_keys, key_bounds)
    order = _sort_rows(scored, groups, block_keys[: len(blocks)], representatives)
    student_rows, representatives = _invert_permutation(order)[student_rows], representatives[order]
    width = max(len(block) for block in blocks)
    row_patterns = np.empty((len(representatives), len(blocks)), np.int32)
    codes, pattern_count = [], 0
    for index, (block, key_bound) in enumerate(zip(blocks, key_bounds, strict=False)):
        row_keys = block_keys[index][representatives]
        student_by_key = np.full(key_bound, -1)
        student_by_key[row_keys] = representatives
        observed_keys = np.flatnonzero(student_by_key[1:] >= 0) + 1
        pattern_by_key = np.full(key_bound, -1, np.int32)
        pattern_by_key[observed_keys] = pattern_count + np.arange(len(observed_keys))
        row_patterns[:, index] = pattern_by_key[row_keys]
        block_codes = np.zeros((len(observed_keys), width), np.int32)
        block_codes[:, : len(block)] = scored.codes[np.ix_(block, student_by_key[observed_keys])].T
        codes.append(block_codes)
        pattern_count += len(observed_keys)

    positions = np.flatnonzero(row_patterns >= 0)
    entry_rows = positions // len(blocks)
    row_groups = groups[representatives].astype(np.int64)
    return ResponsePatterns(
        max_scores=scored.max_scores,
        fractions=scored.fractions,
        code_counts=scored.code_counts,
        ties=scored.ties,
        has_testlets=scored.has_testlets,
        auxiliary=None if scored.auxiliary is None else scored.auxiliary.select_rows(scored, representatives),
        blocks=np.array([np.pad(block, (0, width - len(block))) for block in blocks]),
        pattern_blocks=np.repeat(np.arange(len(blocks)), [len(block_codes) for block_codes in codes]),
        codes=np.concatenate(codes),
        row_starts=np.r_[0, np.bincount(entry_rows, minlength=len(representatives)).cumsum()].astype(
            np.uint32
        ),
        row_patterns=row_patterns.ravel()[positions].astype(np.uint32),
        group_starts=np.searchsorted(row_groups, np.arange(group_count + 1)),
        student_rows=student_rows,
    )


def _partition_items(scored: ScoredResponses, students_per_table: float) -> list[IntArray]:
    """Cluster the items by their respondents, and split each cluster evenly. This affects only speed."""
    stride = max(1, scored.codes.shape[1] // _CLUSTERING_SAMPLE_SIZE)
    is_administered = (scored.codes[:, ::stride] > 0).astype(np.float32)
    joint_counts = is_administered @ is_administered.T
    similarity = joint_counts / np.maximum(
        joint_counts.diagonal() + joint_counts.diagonal()[:, None] - joint_counts, 1
    )
    np.fill_diagonal(similarity, 1)
    # The codes that a nuisance model adds are rare or correlated, so they add few patterns.
    log_sizes = 0.75 * np.log(scored.max_scores + 1 + (scored.fractions > 0)) + 0.25 * np.log(
        scored.code_counts
    )
    is_unassigned = np.ones(len(log_sizes), bool)
    blocks: list[IntArray] = []
    if scored.has_testlets and scored.ties is not None:
        blocks = [
            np.flatnonzero(scored.ties == unit) for unit in np.flatnonzero(np.bincount(scored.ties) > 1)
        ]
        is_unassigned = np.bincount(scored.ties)[scored.ties] == 1
    while is_unassigned.any():
        cluster = np.flatnonzero(
            is_unassigned & (similarity[is_unassigned.argmax()] >= _MIN_CLUSTER_SIMILARITY)
        )
        is_unassigned[cluster] = False
        student_count = students_per_table * is_administered[cluster[0]].mean()
        max_patterns = np.clip(student_count / _STUDENTS_PER_PATTERN, *_PATTERNS_PER_BLOCK)
        total = log_sizes[cluster].sum()
        midpoints = log_sizes[cluster].cumsum() - log_sizes[cluster] / 2
        block_indices = (midpoints / total * np.ceil(total / np.log(max_patterns))).astype(int)
        blocks += np.split(cluster, np.flatnonzero(np.diff(block_indices)) + 1)
    return blocks


def _encode_block(scored: ScoredResponses, block: IntArray) -> tuple[IntArray, int]:
    """Return each student's codes in `block` as one integer key (0 if none is scored), and a bound on the
    keys.
    """
    radices, key_bound = (scored.code_counts[block] + 1).tolist(), 1
    keys = np.zeros(scored.codes.shape[1], np.min_scalar_type(min(prod(radices), 2**32 - 1)))
    for item, radix in zip(block, radices, strict=True):
        keys *= radix
        keys += scored.codes[item]
        key_bound *= radix
        if key_bound > _MAX_BLOCK_KEYS:
            dense_keys, distinct = pd.factorize(np.r_[0, keys])
            keys[:], key_bound = dense_keys[1:], len(distinct)
    return keys, key_bound


def _merge_students(
    groups: IntArray, block_keys: tuple[IntArray, ...], key_bounds: tuple[int, ...]
) -> tuple[IntArray, IntArray]:
    """Return each student's row, and one representative student of each row."""
    keys, span = groups.astype(np.int64), int(groups.max()) + 1
    for student_keys, key_bound in zip(block_keys, key_bounds, strict=True):
        if span * key_bound >= 2**63:
            keys, distinct = pd.factorize(keys)
            span = len(distinct)
        keys *= key_bound
        keys += student_keys
        span *= key_bound
    rows, distinct = pd.factorize(keys)
    representatives = np.empty(len(distinct), np.int64)
    representatives[rows] = np.arange(len(rows))
    return rows, representatives


def _sort_rows(
    scored: ScoredResponses, groups: IntArray, block_keys: tuple[IntArray, ...], representatives: IntArray
) -> IntArray:
    """Order the rows by group, form and raw score, so that adjacent rows use the same patterns and nodes."""
    keys: list[IntArray] = [scored.codes.sum(axis=0, dtype=np.uint16)]
    for start in range(0, len(block_keys), 16):
        keys.append(np.zeros(len(groups), np.uint16))
        for student_keys in block_keys[start : start + 16]:
            keys[-1] = keys[-1] << 1 | (student_keys > 0)
    keys.append(groups.astype(np.min_scalar_type(groups.max())))
    return np.lexsort([key[representatives] for key in keys])


def _invert_permutation(order: IntArray) -> IntArray:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks
