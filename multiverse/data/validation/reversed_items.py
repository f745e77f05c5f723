"""Detection of items on which abler students score less, as after a wrong key or swapped codes."""

from dataclasses import dataclass

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.study import Cycle, Items
from multiverse.errors import DataError, format_list
from multiverse.notices import Notice, format_group_names

# A sample of this size detects a correlation of -0.25 in an item that a tenth of the students took.
_MAX_STUDENTS_PER_GROUP = 4000
_MIN_ABS_Z = 4.0
_MIN_ABS_CORRELATION = 0.1
_MAX_REVERSED_SHARE = 1 / 3


@dataclass(frozen=True)
class _ItemRestSums:
    """Sums over the students who have a score, each [group, item], of centered item scores x and rests r."""

    products: FloatArray  # x r
    squared_products: FloatArray  # (x r)^2
    item_squares: FloatArray  # x^2
    rest_squares: FloatArray  # r^2

    def pool_groups(self) -> _ItemRestSums:
        return _ItemRestSums(*(values.sum(axis=0, keepdims=True) for values in vars(self).values()))

    def compute_signs(self) -> IntArray:
        """Return the sign of each item-rest correlation that is significant and substantial, or else 0."""
        magnitudes = np.abs(self.products)
        is_significant = magnitudes > _MIN_ABS_Z * np.sqrt(self.squared_products)
        is_substantial = magnitudes > _MIN_ABS_CORRELATION * np.sqrt(self.item_squares * self.rest_squares)
        return np.where(is_significant & is_substantial, np.sign(self.products), 0).astype(int)


def check_item_directions(cycle: Cycle, items: Items, location: str) -> list[Notice]:
    """Return a notice of the reversed items; raise `DataError` if the scale's direction is unknown.

    An item is reversed if its correlation with the rest score is clearly negative, within one group or
    pooled within all. The direction is unknown if that holds for over a third of the items that have a clear
    sign. No model is fitted, so the result holds under every `irf`.
    """
    names, countries = np.array(items.names)[cycle.items], np.array(cycle.countries)
    group_sums = [_compute_item_rest_sums(_sample_responses(cycle, index)) for index in range(len(countries))]
    sums = _ItemRestSums(*np.stack(group_sums, axis=1))
    group_signs, pooled_signs = sums.compute_signs(), sums.pool_groups().compute_signs()
    is_reversed = (group_signs < 0) | ((pooled_signs < 0) & (sums.products < 0))
    if not is_reversed.any():
        return []

    is_aligned = ~is_reversed & ((group_signs > 0) | ((pooled_signs > 0) & (sums.products > 0)))
    reversed_counts, item_counts = is_reversed.sum(axis=1), (sums.item_squares > 0).sum(axis=1)
    signed_counts = reversed_counts + is_aligned.sum(axis=1)
    is_ambiguous = (reversed_counts > _MAX_REVERSED_SHARE * signed_counts) & (
        2 * signed_counts >= item_counts
    )
    if is_ambiguous.any():
        group = is_ambiguous.argmax()
        raise DataError(
            f"The direction of the scale is unknown in {format_list(countries[is_ambiguous])}{location}: "
            f"students who score high on [{format_list(names[is_reversed[group]], 30)}] score low on "
            f"[{format_list(names[is_aligned[group]], 30)}]. One of these sets is reversed. "
            "Correct its `key` "
            "or `scores` in the item table, or leave it out of `items`."
        )

    item_mask = is_reversed.any(axis=0)
    labels = [
        _format_item(names[item], countries, is_reversed[:, item], sums.item_squares[:, item] > 0)
        for item in np.flatnonzero(item_mask)
    ]
    notice = Notice(
        f"Students who do better on the other items score less{location} on {format_list(labels, 30)}, so "
        "the scoring is probably reversed. Check `key` and `scores` in the item table, or leave it out.",
        "serious",
        "A reversed item distorts the scale, most under `1pl` or if it is reversed in some groups only.",
        groups=format_group_names(countries[is_reversed.any(axis=1)].tolist(), cycle.name),
        items=tuple(names[item_mask].tolist()),
    )
    return [notice]


def _format_item(name: str, countries: np.ndarray, is_reversed: BoolArray, has_item: BoolArray) -> str:
    return name if is_reversed[has_item].all() else f"{name} (in {format_list(countries[is_reversed], 4)})"


def _sample_responses(cycle: Cycle, country_index: int) -> IntArray:
    """Return a country's responses [item, student]. A stride could alias with the booklet rotation."""
    students = np.flatnonzero(cycle.country == country_index)
    if len(students) > _MAX_STUDENTS_PER_GROUP:
        students = np.sort(np.random.default_rng(0).choice(students, _MAX_STUDENTS_PER_GROUP, replace=False))
    return cycle.responses.take(students, axis=1)


def _compute_item_rest_sums(responses: IntArray) -> FloatArray:
    """Return the fields of `_ItemRestSums`, [field, item], from one group's `responses[item, student]`.

    Scores are centered on the mean of the students who took the item, so that a harder booklet or module
    does not lower the rest score. Missing responses contribute 0.
    """
    has_score = (responses >= 0).astype(np.float32)
    centered = responses * has_score
    centered -= (centered.sum(axis=1) / np.maximum(has_score.sum(axis=1), 1))[:, None] * has_score
    item_squares = np.einsum("is,is->i", centered, centered)
    signs = _orient_items(centered, item_squares)
    rests = (signs @ centered - signs[:, None] * centered) * has_score
    products = centered * rests
    return np.array(
        [
            products.sum(axis=1),
            np.einsum("is,is->i", products, products),
            item_squares,
            np.einsum("is,is->i", rests, rests),
        ],
        dtype=float,
    )


def _orient_items(centered: FloatArray, item_squares: FloatArray) -> FloatArray:
    """Return signs [item], mostly +1, under which no item covaries negatively with the signed rest.

    With many reversed items, the unsigned rest score would cancel to noise. Each flip raises the variance
    of the signed total.
    """
    signs = np.ones(len(centered), np.float32)
    for _ in range(2 * len(signs)):
        covariances = signs * (centered @ (signs @ centered)) - item_squares
        worst_item = covariances.argmin()
        if covariances[worst_item] >= 0:
            break
        signs[worst_item] *= -1
    return signs if signs[item_squares > 0].sum() >= 0 else -signs
