"""Detection of items whose score is an exact function of the scores of other items.

Such items count the same evidence twice: a scored column beside its raw one, or a derived item beside its
parts. Each item is predicted from a few candidates by greedy selection on a sample of students, and an exact
prediction is then verified on all students. Only scored responses take part, because copies of an item often
differ in their missing codes.

An exact prediction can be chance, if there are few students for the number of response patterns. It counts
only if it explains `MIN_EVIDENCE` nats more than the students' other responses do, after a penalty for each
pattern and predictor, and if at least `MIN_STUDENT_COUNT` students have all the scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import xlogy

from multiverse.arrays import FloatArray, IntArray
from multiverse.errors import format_list

MIN_EVIDENCE = 30.0
MIN_STUDENT_COUNT = 100
MAX_PREDICTORS = 8
# The students without the item's most frequent score, below which an exact prediction is not trusted.
_MIN_MINORITY_COUNT = 10
_SAMPLE_SIZE_PER_ITEM = 1000
_CORRELATED_CANDIDATE_COUNT = 10
# Files list a derived item next to its parts, of which an easy one may hardly correlate with it.
_ADJACENT_CANDIDATE_DISTANCE = 6
# If the sample leaves less than this share of an item's entropy unexplained, all students are searched.
_NEAR_EXACT_ENTROPY_SHARE = 0.02
_ABILITY_BIN_COUNT = 8
_STUDENTS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Dependency:
    """An `item` whose score is a function of those of `predictors`, for all `student_count` who have them.

    `item` and `predictors` are row indices of the responses. `kind` is `identical` for equal scores,
    `recoded` for any other function of one predictor, and `composite` for a function of several.
    """

    kind: Literal["identical", "recoded", "composite"]
    item: int
    predictors: tuple[int, ...]
    student_count: int

    @property
    def redundant_items(self) -> tuple[int, ...]:
        """The items to exclude: the parts of a composite, as the studies do, or else the copy."""
        return self.predictors if self.kind == "composite" else (self.item,)

    def describe(self, names: Sequence[str]) -> str:
        """Return a phrase such as `Q1s is identical to Q1`, with the `names` of the responses' rows."""
        relations = {"identical": "identical to", "recoded": "a recode of", "composite": "determined by"}
        predictor_names = format_list((names[index] for index in self.predictors), MAX_PREDICTORS)
        return f"{names[self.item]} is {relations[self.kind]} {predictor_names}"


def find_dependencies(responses: IntArray) -> list[Dependency]:
    """Return the exact dependencies among the rows of `responses[item, student]`; negative means no score.

    Excluding every `redundant_items` leaves one item of each dependent set. Of interchangeable items, the one
    with the most students stays, then the one that marks the most omitted responses, then the first.
    """
    if len(responses) < 2 or responses.shape[1] < MIN_STUDENT_COUNT:
        return []
    sample = responses[:, _sample_students(responses)]
    associations = _compute_residual_associations(sample)
    is_retained = np.ones(len(responses), dtype=bool)
    dependencies = []
    pending_items = list(range(len(responses)))
    while pending_items:
        item = pending_items.pop()
        if not is_retained[item]:
            continue
        ranked_items = np.argsort(-associations[item] * is_retained)[:_CORRELATED_CANDIDATE_COUNT]
        adjacent_items = np.flatnonzero(abs(np.arange(len(responses)) - item) <= _ADJACENT_CANDIDATE_DISTANCE)
        candidates = np.union1d(ranked_items, adjacent_items)
        candidates = candidates[is_retained[candidates] & (associations[item, candidates] > 0)]
        dependency = _find_item_dependency(responses, sample, item, candidates)
        if dependency:
            dependencies.append(dependency)
            is_retained[list(dependency.redundant_items)] = False
            # The item that stays may have further copies.
            pending_items += [dependency.item, *dependency.predictors]
    return sorted(dependencies, key=lambda dependency: dependency.item)


def _sample_students(responses: IntArray) -> IntArray:
    """Return evenly spaced students, such that each item has `_SAMPLE_SIZE_PER_ITEM` scores or all it has."""
    is_sampled = np.zeros(responses.shape[1], dtype=bool)
    students = np.flatnonzero(is_sampled)
    for scores in responses:
        if np.count_nonzero(scores[students] >= 0) < _SAMPLE_SIZE_PER_ITEM // 2:
            is_sampled[_thin_evenly(np.flatnonzero(scores >= 0))] = True
            students = np.flatnonzero(is_sampled)
    return students


def _thin_evenly(students: IntArray) -> IntArray:
    return students[:: max(1, len(students) // _SAMPLE_SIZE_PER_ITEM)]


def _standardize_scores(responses: IntArray) -> FloatArray:
    """Return the z-scores [item, student], with 0 where there is no score."""
    is_scored = responses >= 0
    counts = np.maximum(is_scored.sum(axis=1, keepdims=True), 1).astype(np.float32)
    scores = np.maximum(responses, 0).astype(np.float32)
    scores -= scores.sum(axis=1, keepdims=True) / counts
    scores *= is_scored
    scores /= np.maximum(np.sqrt(np.square(scores).sum(axis=1, keepdims=True) / counts), 1e-6)
    return scores


def _compute_residual_associations(sample: IntArray) -> FloatArray:
    """Return [item, item] absolute correlations of the z-scores less half the student's mean z-score.

    A correlation is shrunk where the pair has few students, and is 0 on the diagonal and without students.
    """
    products = np.zeros((len(sample), len(sample)), dtype=np.float32)
    pair_counts = np.zeros_like(products)
    for start in range(0, sample.shape[1], _STUDENTS_PER_BLOCK):
        block = sample[:, start : start + _STUDENTS_PER_BLOCK]
        items = np.flatnonzero(block.max(axis=1) >= 0)
        is_scored = (block[items] >= 0).astype(np.float32)
        residuals = _standardize_scores(block[items])
        residuals -= is_scored * (0.5 * residuals.sum(axis=0) / np.maximum(is_scored.sum(axis=0), 1))
        products[np.ix_(items, items)] += residuals @ residuals.T
        pair_counts[np.ix_(items, items)] += is_scored @ is_scored.T
    associations = (np.abs(products) + 1e-3) / (pair_counts + 50) * (pair_counts >= 2 * _MIN_MINORITY_COUNT)
    np.fill_diagonal(associations, 0)
    return associations


def _count_scores_by_pattern(patterns: IntArray, scores: IntArray) -> IntArray:
    """Return the contingency table [pattern, score]."""
    score_count = int(scores.max(initial=0)) + 1
    size = (int(patterns.max(initial=0)) + 1) * score_count
    return np.bincount(patterns.astype(np.intp) * score_count + scores, minlength=size).reshape(
        -1, score_count
    )


def _compute_entropy(counts: IntArray) -> FloatArray:
    """Return the entropy of the last axis of `counts` in nats, multiplied by the number of students."""
    totals = counts.sum(axis=-1)
    return np.asarray(xlogy(totals, totals) - xlogy(counts, counts).sum(axis=-1))


def _select_predictors(scores: IntArray, candidate_scores: IntArray) -> tuple[list[int], float]:
    """Return the rows of `candidate_scores` that best predict `scores`, and the share of entropy left.

    Each step adds the candidate that most reduces the conditional entropy, less one nat for each further
    pattern. Students whose pattern already determines the score, or who lack a predictor, drop out.
    """
    score_count, level_count = int(scores.max()) + 1, int(candidate_scores.max(initial=0)) + 2
    initial_entropy = remaining_entropy = float(_compute_entropy(np.bincount(scores)))
    patterns = np.zeros(len(scores), dtype=np.intp)
    # Level 0 is a missing score.
    levels = np.maximum(candidate_scores, -1) + 1
    predictors: list[int] = []
    while len(scores) and len(predictors) < MAX_PREDICTORS:
        shape = (int(patterns.max()) + 1, level_count, score_count)
        offsets = patterns * (level_count * score_count) + scores
        counts = np.array(
            [np.bincount(offsets + row * np.intp(score_count), minlength=np.prod(shape)) for row in levels]
        ).reshape(-1, *shape)[:, :, 1:]
        entropies = _compute_entropy(counts).sum(axis=(1, 2))
        added_pattern_counts = counts.any(axis=3).sum(axis=(1, 2)) - counts.any(axis=(2, 3)).sum(axis=1)
        gains = _compute_entropy(counts.sum(axis=2)).sum(axis=1) - entropies - added_pattern_counts
        best = int(gains.argmax())
        if gains[best] <= 1e-6:
            break
        predictors.append(best)
        remaining_entropy = float(entropies[best])
        is_undetermined = np.pad((counts[best] > 0).sum(axis=2) > 1, ((0, 0), (1, 0))).ravel()
        refined_patterns = patterns * level_count + levels[best]
        student_mask = is_undetermined[refined_patterns]
        patterns = (is_undetermined.cumsum() - 1)[refined_patterns[student_mask]]
        scores, levels = scores[student_mask], levels[:, student_mask]
    return predictors, remaining_entropy / initial_entropy if initial_entropy > 1e-6 else 1.0


def _tabulate(responses: IntArray, item: int, predictors: Sequence[int]) -> tuple[IntArray, IntArray]:
    """Return the students who have all the scores, and their table [pattern of `predictors`, score]."""
    students = np.flatnonzero(responses[[item, *predictors]].min(axis=0) >= 0)
    patterns = np.zeros(len(students), dtype=np.int64)
    for predictor in predictors:
        predictor_scores = responses[predictor, students]
        patterns = patterns * (int(predictor_scores.max(initial=0)) + 1) + predictor_scores
    if patterns.max(initial=0) > len(students):
        patterns = np.unique(patterns, return_inverse=True)[1]
    counts = _count_scores_by_pattern(patterns, responses[item, students])
    return students, counts[counts.any(axis=1)]


def _is_determined(responses: IntArray, item: int, predictors: Sequence[int]) -> bool:
    counts = _tabulate(responses, item, predictors)[1]
    return len(counts) > 1 and np.count_nonzero(counts) == len(counts)


def _find_item_dependency(
    responses: IntArray, sample: IntArray, item: int, candidates: IntArray
) -> Dependency | None:
    if not len(candidates):
        return None
    searches = [(sample, _thin_evenly(np.flatnonzero(sample[item] >= 0)))]
    for searched_responses, students in searches:
        selected, entropy_share = _select_predictors(
            searched_responses[item, students], searched_responses[np.ix_(candidates, students)]
        )
        if entropy_share > _NEAR_EXACT_ENTROPY_SHARE:
            return None
        predictors = candidates[selected].tolist()
        if _is_determined(responses, item, predictors):
            return _build_dependency(responses, item, predictors)
        if searched_responses is sample:
            searches.append((responses, np.flatnonzero(responses[item] >= 0)))
    return None


def _build_dependency(responses: IntArray, item: int, predictors: list[int]) -> Dependency | None:
    """Return the dependency of `item` on the necessary `predictors`; None if it may be chance."""
    for predictor in list(predictors):
        other_predictors = [other for other in predictors if other != predictor]
        if other_predictors and _is_determined(responses, item, other_predictors):
            predictors = other_predictors
    students, counts = _tabulate(responses, item, predictors)
    minority_count = len(students) - counts.sum(axis=0).max()
    if len(students) < MIN_STUDENT_COUNT or minority_count < _MIN_MINORITY_COUNT:
        return None
    penalty = len(counts) * np.log(counts.shape[1]) + len(predictors) * np.log(len(responses))
    if _compute_unexplained_entropy(responses, item, predictors, students) - penalty < MIN_EVIDENCE:
        return None

    # In a sum, each part is also a function of the sum and the other parts; a copy is one of its original.
    members = sorted([item, *predictors])
    determined_members = [
        member
        for member in members
        if member == item
        or _is_determined(responses, member, [other for other in members if other != member])
    ]
    if len(members) > 2:
        item = max(determined_members, key=lambda member: responses[member].max())
        return Dependency(
            "composite", item, tuple(other for other in members if other != item), len(students)
        )
    item = min(
        determined_members,
        key=lambda member: (
            np.count_nonzero(responses[member] != -1),
            np.count_nonzero(responses[member] < -1),
            -member,
        ),
    )
    (original,) = (other for other in members if other != item)
    is_identical = np.array_equal(responses[item, students], responses[original, students])
    return Dependency("identical" if is_identical else "recoded", item, (original,), len(students))


def _compute_unexplained_entropy(
    responses: IntArray, item: int, predictors: Sequence[int], students: IntArray
) -> float:
    """Return the entropy of `item` among `students`, given bins of their mean z-score on the other items."""
    sampled_students = _thin_evenly(students)
    other_responses = np.delete(responses[:, sampled_students], [item, *predictors], axis=0)
    abilities = _standardize_scores(other_responses).sum(axis=0) / np.maximum(
        (other_responses >= 0).sum(axis=0), 1
    )
    bin_count = int(np.clip(len(sampled_students) // 25, 2, _ABILITY_BIN_COUNT))
    bins = np.searchsorted(np.quantile(abilities, np.arange(1, bin_count) / bin_count), abilities)
    entropy = _compute_entropy(_count_scores_by_pattern(bins, responses[item, sampled_students])).sum()
    return float(entropy) * len(students) / len(sampled_students)
