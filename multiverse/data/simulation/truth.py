"""The true values of a simulated study: item parameters, ability distributions, DIF and drift."""

from itertools import combinations

import numpy as np
import pandas as pd

from multiverse.arrays import BoolArray, FloatArray
from multiverse.spec.schema.simulation import SimulateSpec

_OPTION_COUNT = 4


def draw_items(settings: SimulateSpec, generator: np.random.Generator) -> pd.DataFrame:
    """Draw the item pool: the link units (`cycle` is -1), followed by the unique units of each cycle."""
    unit_cycles = np.repeat(
        np.arange(-1, settings.cycles), [settings.link_units] + [settings.unique_units] * settings.cycles
    )
    unit_indices = np.repeat(np.arange(len(unit_cycles)), settings.items_per_unit)
    # The index of each unit among the units of its cycle.
    within_cycle_indices = np.arange(len(unit_cycles)) - np.maximum(unit_cycles, 0) * settings.unique_units
    item_count = len(unit_indices)
    is_multiple_choice = generator.permutation(item_count) < round(settings.multiple_choice * item_count)
    constructed_items = generator.permutation(np.flatnonzero(~is_multiple_choice))
    is_polytomous = np.isin(
        np.arange(item_count), constructed_items[: round(settings.polytomous * len(constructed_items))]
    )
    slope = np.exp(generator.normal(0.1, 0.25, item_count))
    difficulty = generator.uniform(-1.5, 1.5, item_count)
    half_step_distance = np.where(is_polytomous, generator.uniform(0.2, 0.7, item_count), 0)
    guessing = generator.uniform(0.15, 0.25, item_count)
    if settings.weak_item_slope is not None:
        slope[0], difficulty[0] = settings.weak_item_slope, settings.weak_item_difficulty
        is_polytomous[0], half_step_distance[0], guessing[0] = False, 0, 0
    unit_names = [f"U{index + 1:02}" for index in unit_indices]
    return pd.DataFrame(
        {
            "item": [
                f"{name}Q{index % settings.items_per_unit + 1}" for index, name in enumerate(unit_names)
            ],
            "unit": unit_names,
            "format": np.where(is_multiple_choice, "mc", "cr"),
            "options": pd.arrays.IntegerArray(np.full(item_count, _OPTION_COUNT), ~is_multiple_choice),
            "max_score": np.where(is_polytomous, 2, 1),
            "link": np.where(unit_cycles[unit_indices] < 0, "yes", "no"),
            "cluster": [f"K{index + 1}" for index in within_cycle_indices[unit_indices] % settings.booklets],
            "cycle": unit_cycles[unit_indices],
            "slope": np.ones(item_count) if settings.irf == "1pl" else slope,
            "difficulty": difficulty,
            "step_1": difficulty - half_step_distance,
            "step_2": np.where(is_polytomous, difficulty + half_step_distance, np.nan),
            "guessing": np.where(is_multiple_choice & (settings.irf == "3pl"), guessing, 0.0),
        }
    )


def build_participation_mask(settings: SimulateSpec) -> BoolArray:
    """Return [cycle, country]: whether the country takes part in the cycle."""
    is_participating = np.ones((settings.cycles, settings.countries), dtype=bool)
    is_participating[0, settings.countries - settings.entering_countries :] = False
    is_participating[-1, : settings.leaving_countries] = False
    return is_participating


def _compute_points_per_logit(reference_means: FloatArray, reference_sds: FloatArray) -> float:
    """Return the slope that gives the equally weighted mixture of the reference groups an SD of 100."""
    return 100 / np.sqrt(np.mean(reference_sds**2) + np.var(reference_means))


def draw_groups(settings: SimulateSpec, generator: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Draw means and SDs [cycle, country].

    They follow a random walk, to which `common_trend` is added. The first cycle's means average 0 over all
    countries, absent ones included.
    """
    initial_means = generator.normal(0, settings.country_sd, settings.countries)
    log_sd = generator.normal(0, settings.country_sd / 4, settings.countries)
    steps = generator.normal(0, settings.trend_sd, (settings.cycles, 2, settings.countries))
    steps[0] = 0
    random_walk = steps.cumsum(axis=0)
    means = initial_means - initial_means.mean() + random_walk[:, 0]
    sds = np.exp(log_sd + random_walk[:, 1] / 4)
    reference_mask = build_participation_mask(settings)[0]
    points_per_logit = _compute_points_per_logit(means[0, reference_mask], sds[0, reference_mask])
    return means + settings.common_trend / points_per_logit * np.arange(settings.cycles)[:, None], sds


def draw_effects(
    settings: SimulateSpec, item_pool: pd.DataFrame, generator: np.random.Generator
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Draw DIF [country, item], drift [cycle, item] and country-by-cycle DIF [cycle, country, item]."""
    effect_indices = pd.factorize(item_pool[settings.dif_level])[0]
    shape = (settings.countries, effect_indices.max() + 1)
    dif = generator.standard_normal(shape)
    has_dif = generator.random(shape).argsort(axis=1) < round(settings.dif_share * shape[1])
    if settings.dif_pattern != "normal":
        dif = has_dif * (np.sign(dif) if settings.dif_pattern == "sparse" else 1.0)
    drift = generator.normal(0, settings.drift_sd, (settings.cycles, shape[1]))
    cycle_dif = generator.normal(0, settings.cycle_dif_sd, (settings.cycles, *shape))
    # With one cycle these are confounded with difficulty and DIF, and `dif_sd: 0` must mean no DIF.
    multi_cycle_factor = float(settings.cycles > 1)
    return (
        settings.dif_sd * dif[:, effect_indices],
        multi_cycle_factor * drift[:, effect_indices],
        multi_cycle_factor * cycle_dif[..., effect_indices],
    )


def compute_true_statistics(
    means: FloatArray, sds: FloatArray, is_participating: BoolArray, countries: list[str], cycles: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables `groups` and `trends` of `Simulated`, from arrays [cycle, country]."""
    reference_means, reference_sds = means[0, is_participating[0]], sds[0, is_participating[0]]
    points_per_logit = _compute_points_per_logit(reference_means, reference_sds)
    reported = {
        "mean": 500 + points_per_logit * (means - reference_means.mean()),
        "sd": points_per_logit * sds,
    }
    groups = pd.DataFrame(
        {"country": countries * len(cycles), "cycle": np.repeat(cycles, len(countries))}
        | {
            name: values.ravel()
            for name, values in ({"mean_logit": means, "sd_logit": sds} | reported).items()
        }
    )
    groups = groups[is_participating.ravel()].reset_index(drop=True)
    trends = [
        (
            country,
            cycles[start],
            cycles[end],
            *(table[end, country_index] - table[start, country_index] for table in reported.values()),
        )
        for country_index, country in enumerate(countries)
        for start, end in combinations(range(len(cycles)), 2)
        if is_participating[[start, end], country_index].all()
    ]
    return groups, pd.DataFrame(trends, columns=["country", "from_cycle", "to_cycle", *reported])
