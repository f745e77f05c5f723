"""Simulated test designs: rotated or targeted booklets, and multistage adaptive tests."""

import numpy as np
import pandas as pd

from multiverse.arrays import FloatArray, IntArray
from multiverse.spec.schema.simulation import SimulateSpec


def get_booklet_clusters(settings: SimulateSpec, booklet: int) -> list[int]:
    """Return the cluster indices of booklet b: b and b + 1, cyclically."""
    return list(dict.fromkeys([booklet, (booklet + 1) % settings.booklets]))


def _assign_unit_clusters(settings: SimulateSpec, items: pd.DataFrame) -> IntArray:
    """Return the cluster index of each unit of a cycle: round-robin, or by difficulty under targeting."""
    unit_count = settings.link_units + settings.unique_units
    if not settings.booklet_targeting:
        return np.arange(unit_count) % settings.booklets
    unit_difficulties = items["difficulty"].to_numpy().reshape(unit_count, -1).mean(axis=1)
    difficulty_levels = unit_difficulties.argsort().argsort() * settings.booklets // unit_count
    # The cyclic order 0, 2, 4, ..., 3, 1 pairs only clusters of similar difficulty in a booklet.
    return np.where(
        difficulty_levels % 2, settings.booklets - 1 - difficulty_levels // 2, difficulty_levels // 2
    )


def compute_country_levels(first_cycle_means: FloatArray) -> FloatArray:
    """Return the countries' ranks in the first cycle, scaled to run from -1 (weakest) to 1 (strongest)."""
    return np.linspace(-1, 1, len(first_cycle_means))[first_cycle_means.argsort().argsort()]


def compute_booklet_probabilities(
    settings: SimulateSpec, items: pd.DataFrame, country_level: float
) -> FloatArray:
    """Return the probability of each booklet in a country.

    `country_level` runs from -1 for the weakest country to 1 for the strongest. The probability of a booklet
    is proportional to 1 + `booklet_targeting` * `country_level` in the harder half of the booklets, and to
    1 minus that product in the easier half. The median booklet of an odd count keeps its share.
    """
    is_administered = build_booklet_positions(settings, items) >= 0
    booklet_difficulties = is_administered @ items["difficulty"].to_numpy() / is_administered.sum(axis=1)
    difficulty_signs = np.sign(booklet_difficulties.argsort().argsort() - (settings.booklets - 1) / 2)
    return (1 + settings.booklet_targeting * country_level * difficulty_signs) / settings.booklets


def build_booklet_positions(settings: SimulateSpec, items: pd.DataFrame) -> IntArray:
    """Return [booklet, item of a cycle]: the item's position in the booklet, or -1."""
    item_clusters = np.repeat(_assign_unit_clusters(settings, items), settings.items_per_unit)
    positions = np.full((settings.booklets, len(item_clusters)), -1, dtype=np.int16)
    for booklet in range(settings.booklets):
        order = np.concatenate(
            [np.flatnonzero(item_clusters == cluster) for cluster in get_booklet_clusters(settings, booklet)]
        )
        positions[booklet, order] = np.arange(len(order))
    return positions


def route_students(
    settings: SimulateSpec,
    items: pd.DataFrame,
    scores: IntArray,
    reached_counts: IntArray,
    generator: np.random.Generator,
) -> tuple[IntArray, IntArray]:
    """Simulate a multistage adaptive test; return the forms, from 1, and positions [student, item] or -1.

    `scores[student, item]` is 0 for an omission, and counts only in the first `reached_counts[student]`
    positions. Routing thus depends on observed data alone, which makes it ignorable (Rubin, 1976).

    The first testlet is drawn uniformly. A later one with mean difficulty d has probability proportional to
    exp(-(d - a)**2 / 2), where the provisional ability a is the mean difficulty of the items so far plus
    log((points earned + 1/2) / (points lost + 1/2)).
    """
    student_indices = np.arange(len(scores))[:, None]
    form, position = np.zeros(len(scores), dtype=np.int64), np.full(scores.shape, -1, dtype=np.int16)
    administered_items = np.empty((len(scores), 0), dtype=np.int64)
    for testlets in build_testlets(settings, items):
        utility = generator.gumbel(size=(len(scores), len(testlets)))
        if administered_items.size:
            is_reached = np.arange(administered_items.shape[1]) < reached_counts[:, None]
            points_earned = (scores[student_indices, administered_items] * is_reached).sum(axis=1)
            utility += compute_routing_logits(items, testlets, administered_items, points_earned)
        selected_testlets = utility.argmax(axis=1)
        form = form * len(testlets) + selected_testlets
        administered_items = np.hstack([administered_items, testlets[selected_testlets]])
    position[student_indices, administered_items] = np.arange(administered_items.shape[1])
    return form + 1, position


def compute_routing_logits(
    items: pd.DataFrame, testlets: IntArray, administered_items: IntArray, points_earned: IntArray
) -> FloatArray:
    """Return -(d - a)**2 / 2 of `route_students` as [student, testlet], after `administered_items`."""
    difficulty, max_scores = items["difficulty"].to_numpy(), items["max_score"].to_numpy()
    points_lost = max_scores[administered_items].sum(axis=1) - points_earned
    provisional_ability = difficulty[administered_items].mean(axis=1) + np.log(
        (points_earned + 0.5) / (points_lost + 0.5)
    )
    return -((difficulty[testlets].mean(axis=1) - provisional_ability[:, None]) ** 2) / 2


def build_testlets(settings: SimulateSpec, items: pd.DataFrame) -> list[IntArray]:
    """Return item indices [testlet, item] per stage, from round-robin units sorted by difficulty."""
    units = np.arange(len(items)).reshape(-1, settings.items_per_unit)
    stages = []
    for stage in range(settings.stages):
        stage_units = units[stage :: settings.stages]
        sorted_units = stage_units[items["difficulty"].to_numpy()[stage_units].mean(axis=1).argsort()]
        starts = range(len(sorted_units) - settings.testlet_units + 1)
        stages.append(
            np.array([sorted_units[start : start + settings.testlet_units].ravel() for start in starts])
        )
    return stages
