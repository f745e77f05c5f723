"""Replicate weights, computed on demand for a few students at a time."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.irt.kernels.unidimensional import compile_kernel


@dataclass(frozen=True)
class ReplicateWeighting:
    """Replicate r gives a student of group g the weight times `factors[student, r] * rescaling[g, r]`.

    Each of `parts` is (first student, first replicate, factors), and weights are unchanged outside the parts.
    """

    weights: FloatArray
    groups: IntArray
    parts: tuple[tuple[int, int, FloatArray], ...]
    rescaling: FloatArray

    @property
    def replicate_count(self) -> int:
        return self.rescaling.shape[1]

    def compute_weights(self, replicate: int) -> FloatArray:
        """Return every student's weight in one replicate."""
        weights = self.weights * self.rescaling[:, replicate][self.groups]
        for first_student, first_replicate, factors in self.parts:
            if 0 <= replicate - first_replicate < factors.shape[1]:
                weights[first_student : first_student + len(factors)] *= factors[
                    :, replicate - first_replicate
                ]
        return weights

    def compute_row_changes(self, students: IntArray, rows: IntArray, row_count: int) -> FloatArray:
        """Return the change [row, replicate] in the weights of the rows, where `students[i]` is in
        `rows[i]`.
        """
        changes = np.zeros((row_count, self.replicate_count))
        for first_student, first_replicate, factors in self.parts:
            _add_weight_changes(
                changes,
                students,
                rows,
                self.weights,
                self.groups,
                self.rescaling,
                first_student,
                first_replicate,
                factors,
            )
        return changes


@compile_kernel
def sum_weighted_factors(
    factors: FloatArray, values: FloatArray, groups: IntArray, group_count: int
) -> FloatArray:
    """Sum `values[student] * factors[student, replicate]` to [group, replicate], in double precision."""
    totals = np.zeros((group_count, factors.shape[1]))
    for student in range(len(values)):
        value, student_factors, target = values[student], factors[student], totals[groups[student]]
        for replicate in range(len(student_factors)):
            target[replicate] += value * student_factors[replicate]
    return totals


@compile_kernel
def _add_weight_changes(
    changes: FloatArray,
    students: IntArray,
    rows: IntArray,
    weights: FloatArray,
    groups: IntArray,
    rescaling: FloatArray,
    first_student: int,
    first_replicate: int,
    factors: FloatArray,
) -> None:
    for student, row in zip(students, rows):  # noqa: B905 (Numba's zip has no `strict`)
        if first_student <= student < first_student + len(factors):
            weight, student_factors = weights[student], factors[student - first_student]
            rescaled, target = rescaling[groups[student], first_replicate:], changes[row, first_replicate:]
            for replicate in range(len(student_factors)):
                target[replicate] += weight * (student_factors[replicate] * rescaled[replicate] - 1)
