"""Simulation of one group's students: schools, weights, abilities and responses."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.data.simulation.forms import build_booklet_positions, route_students
from multiverse.data.survey.replicates import HALF_SAMPLE_COUNT, build_balanced_signs
from multiverse.errors import DataError
from multiverse.spec.schema.simulation import SimulateSpec

OMITTED_CODE, NOT_REACHED_CODE = 9, 6
_ZONE_COUNT = 75
_VALUES_PER_BLOCK = 2**16
# The odds of a score of 2 are the product of two step odds, which must not overflow.
_MAX_LOGIT = 300


def draw_students(
    settings: SimulateSpec, mean: float, sd: float, median_weight: float, generator: np.random.Generator
) -> dict[str, Any]:
    """Draw design columns and abilities. Weights vary between and within schools, independent of ability."""
    school = np.arange(settings.students) * settings.schools // settings.students

    def draw_clustered_normal(intraclass_correlation: float) -> FloatArray:
        school_effects = generator.standard_normal(settings.schools)
        student_effects = generator.standard_normal(settings.students)
        return (
            np.sqrt(intraclass_correlation) * school_effects[school]
            + np.sqrt(1 - intraclass_correlation) * student_effects
        )

    ability = mean + sd * draw_clustered_normal(settings.intraclass_correlation)
    weight = median_weight * np.exp(settings.weight_sd * draw_clustered_normal(0.8))
    booklet = (np.arange(settings.students) + generator.integers(settings.booklets)) % settings.booklets
    columns: dict[str, Any] = {"school": school + 1, "booklet": booklet + 1, "weight": weight}

    # Schools are paired, and an unpaired school is split in two, as the IEA does.
    is_in_unpaired_school = (school == settings.schools - 1) & (settings.schools % 2 == 1)
    half = np.where(is_in_unpaired_school, generator.permutation(settings.students), school) % 2
    if settings.replicates == "jk2":
        columns |= {"zone": school // 2 % _ZONE_COUNT + 1, "half": half}
    elif settings.replicates == "fay":
        signs = build_balanced_signs()[generator.permutation(HALF_SAMPLE_COUNT - 1)]
        factors = 1 + (half[:, None] - 0.5) * signs[school // 2 % len(signs)]
        columns |= {f"replicate_{index + 1}": weight * factor for index, factor in enumerate(factors.T)}
    return columns | {"ability": ability}


def draw_background(
    settings: SimulateSpec, ability: FloatArray, mean: float, sd: float, generator: np.random.Generator
) -> dict[str, Any]:
    """Draw the subgroup and covariate.

    A gap reduces the within-subgroup variance, so that the group's `mean` and `sd` are preserved.
    """
    columns: dict[str, Any] = {}
    if settings.gap is not None:
        if abs(settings.gap) >= 2 * sd:
            raise DataError(f"A `gap` of {settings.gap} does not fit an SD of {sd:.2f}. Lower `country_sd`.")
        subgroup = generator.integers(2, size=len(ability))
        within_sd_factor = np.sqrt(1 - (settings.gap / 2 / sd) ** 2)
        ability = mean + within_sd_factor * (ability - mean) + settings.gap * (subgroup - 0.5)
        columns |= {"ability": ability, "subgroup": subgroup}
    if settings.covariate is not None:
        noise = np.sqrt(1 - settings.covariate**2) * generator.standard_normal(len(ability))
        columns["covariate"] = settings.covariate * (ability - mean) / sd + noise
    return columns


def draw_responses(
    settings: SimulateSpec,
    items: pd.DataFrame,
    difficulty_shift: FloatArray,
    students: dict[str, Any],
    is_adaptive: bool,
    generator: np.random.Generator,
) -> tuple[IntArray, IntArray]:
    """Return each student's booklet or form, and int8 responses [student, item].

    `difficulty_shift[item]` is added to the item's steps. Omissions depend on ability but not on the score,
    not-reached responses are random, and items that are not administered are -1.
    """
    ability, booklet = students["ability"], students["booklet"]
    responses = _draw_scores(items, difficulty_shift, ability, generator)
    is_omitted = _draw_omissions(settings, len(items), ability, generator)

    def draw_reached_counts(test_length: IntArray) -> IntArray:
        stops_early = generator.random(len(test_length)) < settings.not_reached
        return test_length - stops_early * generator.integers(1, np.maximum(test_length // 3, 1) + 1)

    if is_adaptive:
        test_length = settings.stages * settings.testlet_units * settings.items_per_unit
        reached_counts = draw_reached_counts(np.full(len(ability), test_length))
        booklet, position = route_students(
            settings, items, responses * ~is_omitted, reached_counts, generator
        )
    else:
        position = build_booklet_positions(settings, items)[booklet - 1]
        reached_counts = draw_reached_counts(position.max(axis=1).astype(np.int64) + 1)
    responses[is_omitted] = OMITTED_CODE
    responses[position >= reached_counts[:, None]] = NOT_REACHED_CODE
    responses[position < 0] = -1
    return booklet, responses


def _iter_row_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Yield row slices whose floats fit in the CPU cache. The block size does not affect the draws."""
    block_size = max(1, _VALUES_PER_BLOCK // column_count)
    return (slice(start, start + block_size) for start in range(0, row_count, block_size))


def _draw_scores(
    items: pd.DataFrame, difficulty_shift: FloatArray, ability: FloatArray, generator: np.random.Generator
) -> IntArray:
    slope, first_step, second_step, guessing = (
        items[["slope", "step_1", "step_2", "guessing"]].to_numpy().T.copy()
    )
    is_polytomous = ~np.isnan(second_step)
    second_step[~is_polytomous] = 0

    def compute_step_odds(theta: FloatArray, step: FloatArray) -> FloatArray:
        return np.exp(np.minimum(slope * (theta - step), _MAX_LOGIT))

    scores = np.empty((len(ability), len(items)), dtype=np.int8)
    for block in _iter_row_blocks(*scores.shape):
        theta = ability[block, None] - difficulty_shift
        first_odds = compute_step_odds(theta, first_step)
        # Inverse-CDF sampling on the unnormalized cumulative odds of the scores 0, 1 and 2.
        uniform_draw = generator.random(theta.shape) * (
            1 + first_odds + first_odds * compute_step_odds(theta, second_step) * is_polytomous
        )
        scores[block] = (uniform_draw >= 1 - guessing).astype(np.int8) + (
            (uniform_draw >= 1 + first_odds) & is_polytomous
        )
    return scores


def _draw_omissions(
    settings: SimulateSpec, item_count: int, ability: FloatArray, generator: np.random.Generator
) -> BoolArray:
    odds = settings.omitted / (1 - settings.omitted)
    probability = expit(np.log(odds) - settings.omission_slope * ability) if odds else np.zeros_like(ability)
    is_omitted = np.empty((len(ability), item_count), dtype=bool)
    for block in _iter_row_blocks(*is_omitted.shape):
        is_omitted[block] = generator.random(is_omitted[block].shape) < probability[block, None]
    return is_omitted


def draw_times(responses: IntArray, seed: int, student_seed: int) -> FloatArray:
    """Draw seconds [item, student]: log time is the item's intensity minus the student's speed plus noise."""
    intensities = np.random.default_rng([5, seed]).normal(np.log(40), 0.4, len(responses))
    generator = np.random.default_rng([6, student_seed])
    speed = generator.normal(0, 0.3, responses.shape[1])
    times = np.empty(responses.shape, dtype=np.float32)
    for row, intensity, item_responses in zip(times, intensities, responses, strict=True):
        row[:] = np.exp(intensity - speed + generator.normal(0, 0.5, len(row)))
        row[(item_responses < 0) | (item_responses == NOT_REACHED_CODE)] = np.nan
    return times
