"""The response matrix of one cycle, with the margins that conditional inference needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.diagnostics.rasch.symmetric_functions import count_responses


@dataclass(frozen=True)
class ScoreStrata:
    """Students stratified by group and total score.

    `groups`, `totals` and `counts` are [stratum], sorted by group and then by total.
    `student_strata[student]` is the index of a student's stratum.
    """

    groups: IntArray
    totals: IntArray
    counts: FloatArray
    student_strata: IntArray


@dataclass(frozen=True)
class ResponseMatrix:
    """Item scores `scores[student, item]`, as int8 with -1 for missing.

    A *form* is a set of items on which a student has scores: a booklet, minus any ignored responses.
    `form[student]` indexes `forms[form, item]`, and `country[student]` indexes `countries`.
    """

    items: tuple[str, ...]
    units: tuple[str, ...]
    max_scores: IntArray
    countries: tuple[str, ...]
    scores: IntArray
    country: IntArray
    forms: BoolArray
    form: IntArray
    totals: IntArray

    def select_items(self, item_mask: BoolArray) -> ResponseMatrix:
        indices = np.flatnonzero(item_mask)
        return build_response_matrix(
            tuple(self.items[item] for item in indices),
            tuple(self.units[item] for item in indices),
            self.max_scores[item_mask],
            self.countries,
            self.scores[:, item_mask],
            self.country,
        )

    def select_students(self, student_mask: BoolArray) -> ResponseMatrix:
        """Select students. Items and countries keep their indices, even if they have no responses left."""
        if student_mask.all():
            return self
        students = np.flatnonzero(student_mask)
        form = self.form[students]
        is_form_used = np.bincount(form, minlength=len(self.forms)) > 0
        return replace(
            self,
            scores=self.scores.take(students, axis=0),
            country=self.country[students],
            forms=self.forms[is_form_used],
            form=(is_form_used.cumsum() - 1)[form],
            totals=self.totals[students],
        )

    def drop_empty_countries(self) -> ResponseMatrix:
        has_students = np.bincount(self.country, minlength=len(self.countries)) > 0
        return replace(
            self,
            countries=tuple(compress(self.countries, has_students)),
            country=(has_students.cumsum() - 1)[self.country],
        )

    def select_complete_cases(self, *items: int) -> ResponseMatrix:
        """Select the students who have a score on all of `items`."""
        has_all_items = self.forms[:, list(items)].min(axis=1, initial=True)
        return self.select_students(has_all_items[self.form])

    @cached_property
    def counts(self) -> FloatArray:
        """The number of responses [country, item, score]."""
        return count_responses(self.scores, self.country, len(self.countries), int(self.max_scores.max()) + 1)

    @property
    def item_means(self) -> FloatArray:
        """Mean scores [country, item] of the students who have a score on the item; 0 if there are none."""
        return self.counts @ np.arange(self.counts.shape[2]) / self.counts.sum(axis=2).clip(1)

    @property
    def common_item_mask(self) -> BoolArray:
        """The items that have scores in every country."""
        return self.counts.sum(axis=2).min(axis=0) > 0

    @cached_property
    def informative_student_mask(self) -> BoolArray:
        """The students with a non-extreme total on two or more items."""
        max_totals, item_counts = self.forms @ self.max_scores, self.forms.sum(axis=1)
        return (self.totals > 0) & (self.totals < max_totals[self.form]) & (item_counts > 1)[self.form]

    @property
    def observed_category_mask(self) -> BoolArray:
        """The categories [item, score] that occur among the informative students."""
        return self.select_students(self.informative_student_mask).counts.sum(axis=0) > 0

    @cached_property
    def form_strata(self) -> ScoreStrata:
        """Strata whose group is the form."""
        return self._build_strata(self.form)

    @cached_property
    def form_country_strata(self) -> ScoreStrata:
        """Strata whose group is form * len(countries) + country."""
        return self._build_strata(self.form * len(self.countries) + self.country)

    def _build_strata(self, groups: IntArray) -> ScoreStrata:
        stride = int(self.totals.max(initial=0)) + 1
        keys, student_strata, counts = np.unique(
            groups * stride + self.totals, return_inverse=True, return_counts=True
        )
        return ScoreStrata(keys // stride, keys % stride, counts.astype(float), student_strata)


def build_response_matrix(
    items: tuple[str, ...],
    units: tuple[str, ...],
    max_scores: IntArray,
    countries: tuple[str, ...],
    scores: IntArray,
    country: IntArray,
) -> ResponseMatrix:
    """Derive the forms and total scores from `scores[student, item]`, dropping students with no score."""
    has_score = (scores >= 0).any(axis=1)
    scores = np.ascontiguousarray(scores[has_score], np.int8)
    form_bits = np.packbits(scores >= 0, axis=1)
    form_keys = form_bits.view(f"V{form_bits.shape[1]}").ravel()
    _, first_students, form = np.unique(form_keys, return_index=True, return_inverse=True)
    return ResponseMatrix(
        items=items,
        units=units,
        max_scores=max_scores.astype(np.int64),
        countries=countries,
        scores=scores,
        country=country[has_score].astype(np.int64),
        forms=scores[first_students] >= 0,
        form=form,
        totals=scores.clip(0).sum(axis=1, dtype=np.int64),
    )
