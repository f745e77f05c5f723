"""Decide whether a cycle's test is adaptive: from the spec, from its preset, or from the responses."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import pinvh
from scipy.sparse.csgraph import connected_components

from multiverse.arrays import BoolArray, FloatArray, IntArray, sum_by_label
from multiverse.data.presets.definitions import PRESETS
from multiverse.data.raw_cycle import RawCycle
from multiverse.data.study import NOT_ADMINISTERED, OMITTED, Cycle, Items
from multiverse.errors import format_list
from multiverse.spec.schema.data import CycleSpec

# The booklets of PISA 2006 and ICILS are below 0.02, despite their position effects. PISA 2022 has 0.53.
_MIN_CORRELATION = 0.1
# Two guards against chance: the correlation's z statistic, and the covariance over its estimation bias.
_MIN_Z, _MIN_COVARIANCE_RATIO = 4.0, 10.0
_MAX_STUDENT_COUNT = 8000  # of the random subsample; its correlation has a standard error of 0.011


def find_adaptive_reason(spec: CycleSpec, cycle: Cycle, items: Items) -> str | None:
    """Return why the test of `cycle` is adaptive, or None if it is not. `spec.adaptive` takes precedence."""
    if spec.adaptive is not None:
        is_declared = spec.adaptive if isinstance(spec.adaptive, bool) else cycle.name in spec.adaptive
        return "declared by `adaptive` or the preset" if is_declared else None
    if spec.preset and PRESETS[spec.preset].is_adaptive(cycle.name):
        return "declared by the preset"
    students = _subsample_students(len(cycle.weights))
    responses = cycle.responses[:, students]
    correlation = detect_targeting(
        np.where(responses == OMITTED, 0, responses),
        responses != NOT_ADMINISTERED,
        items.max_scores[cycle.items],
        cycle.country[students],
    )
    if correlation is None:
        return None
    return f"detected: ability and the difficulty of a student's items correlate at {correlation:.2f}"


def check_adaptive_cycles(raw_cycles: Sequence[RawCycle]) -> list[str]:
    """Return an error message for each name in a list `adaptive` that is not a cycle."""
    cycle_names = [raw_cycle.name for raw_cycle in raw_cycles]
    settings = [raw_cycle.spec.adaptive for raw_cycle in raw_cycles]
    listed_names = {name for setting in settings if isinstance(setting, tuple) for name in setting}
    return [
        f"`adaptive` lists '{name}', which is not a cycle. "
        f"Use true, false, or some of {format_list(cycle_names)}."
        for name in sorted(listed_names - set(cycle_names))
    ]


def detect_targeting(
    scores: IntArray, is_administered: BoolArray, max_scores: IntArray, countries: IntArray
) -> float | None:
    """Return the correlation of ability with mean item difficulty, or None if it is negligible.

    Both come from the least-squares fit of score / max_score = ability - difficulty. Under random assignment
    of forms, that ability has the same expectation in every form. The correlation is computed within
    countries, which may have their own booklets, and within connected components of the design.

    `scores[item, student]` is negative where there is no score. `is_administered[item, student]` includes
    not-reached items, of which weak students have more.
    """
    students = _subsample_students(len(countries))
    students = students[(scores[:, students] >= 0).any(axis=0)]
    scores, is_administered = scores[:, students], is_administered[:, students]
    if (is_administered == is_administered[:, :1]).all():
        return None
    is_scored = scores >= 0
    proportions = (scores * is_scored / max_scores[:, None]).astype(np.float32)
    score_counts = is_scored.sum(axis=0)
    student_means = proportions.sum(axis=0) / score_counts
    # The normal equations of the difficulties, with the abilities eliminated.
    joint_weights = _multiply_by_transpose(is_scored / np.sqrt(score_counts))
    inverse = pinvh(np.diag(joint_weights.sum(axis=1)) - joint_weights, rtol=1e-6)
    centered_scores = proportions - is_scored * student_means
    centered_totals = centered_scores.sum(axis=1)
    difficulties = -inverse @ centered_totals
    residual_df = max(score_counts.sum() - len(students) - len(difficulties), 1)
    residual_variance = (np.square(centered_scores).sum() + difficulties @ centered_totals) / residual_df

    components = connected_components(joint_weights > 0, directed=False)[1][is_scored.argmax(axis=0)]
    groups = np.unique(countries[students] * len(scores) + components, return_inverse=True)[1]
    form_weights = is_administered / is_administered.sum(axis=0)
    ability = _center_within_groups(student_means + difficulties @ is_scored / score_counts, groups)
    form_difficulty = _center_within_groups(difficulties @ form_weights, groups)
    covariance = float(np.mean(ability * form_difficulty))
    correlation = covariance / float(ability.std() * form_difficulty.std() + 1e-8)
    if correlation <= max(_MIN_CORRELATION, _MIN_Z / len(students) ** 0.5):
        return None
    # Overestimating a form's difficulty raises its students' abilities too, which is a spurious covariance.
    form_covariance = _multiply_by_transpose(form_weights - form_weights.mean(axis=1, keepdims=True))
    spurious_covariance = residual_variance * np.sum(inverse * form_covariance) / len(students)
    return correlation if covariance > _MIN_COVARIANCE_RATIO * spurious_covariance else None


def _subsample_students(student_count: int) -> IntArray:
    """Return ascending indices. They are random, since a stride could follow the rotation of booklets."""
    size = min(student_count, _MAX_STUDENT_COUNT)
    return np.sort(np.random.default_rng(0).choice(student_count, size, replace=False))


def _multiply_by_transpose(values: FloatArray) -> FloatArray:
    single_precision = values.astype(np.float32)
    return (single_precision @ single_precision.T).astype(float)


def _center_within_groups(values: FloatArray, groups: IntArray) -> FloatArray:
    return values - (sum_by_label(groups, values) / np.bincount(groups))[groups]
