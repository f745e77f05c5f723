"""DIF and drift: the differences in item difficulty among separately fitted and linked groups.

Arrays of difficulties and effects are in reporting-scale points, with a leading resample axis of length
1 + replicates. Entry 0 is the full sample, and the others are deviations from it, times the square root of
their multiplier. Linear functions preserve this form, so effects carry their sampling errors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.inference.universe_result import ItemEffect
from multiverse.irt.irf.response_functions import compute_step_difficulties
from multiverse.scaling.linking.scales import compute_masked_mean
from multiverse.scaling.scale_linker import UnusableItem
from multiverse.scaling.scaled_groups import ScaledGroups
from multiverse.scaling.study_design import StudyDesign


@dataclass(frozen=True)
class CycleItems:
    """A cycle's `difficulties[resample, country, item]` and `slopes[country, item]`, on one scale.

    The item axis covers the whole study, and `is_usable[country, item]` masks it. A polytomous item's
    difficulty is the mean of its steps. `is_linkable[item]` flags those that may link the cycle to others.
    """

    cycle: str
    countries: tuple[str, ...]
    difficulties: FloatArray
    slopes: FloatArray
    is_usable: BoolArray
    is_linkable: BoolArray

    @cached_property
    def international_difficulties(self) -> FloatArray:
        """The mean difficulties over countries, [resample, item]."""
        return compute_masked_mean(self.difficulties, self.is_usable[None], axis=1)

    @cached_property
    def international_slopes(self) -> FloatArray:
        """The geometric mean slopes over countries, [item]."""
        return np.exp(compute_masked_mean(np.log(self.slopes), self.is_usable, axis=0))

    def compute_dif(self, country_index: int) -> tuple[IntArray, FloatArray]:
        """Return the items that a country shares with another, and their DIF effects e_ic = b_ic - b_i."""
        items = np.flatnonzero(self.is_usable[country_index] & (self.is_usable.sum(axis=0) > 1))
        return items, self.difficulties[:, country_index, items] - self.international_difficulties[:, items]


def build_cycle_items(
    design: StudyDesign,
    scaled_groups: ScaledGroups,
    unusable_items: tuple[UnusableItem, ...],
    replicate_multipliers: FloatArray,
) -> CycleItems:
    """Transform each group's item parameters to the scale of `scaled_groups`."""
    calibration, countries = scaled_groups.calibration, scaled_groups.countries
    item_parameters, posteriors = calibration.item_parameters, calibration.posteriors
    resamples = slice(1 + len(replicate_multipliers))
    cycle, items = calibration.groups[scaled_groups.groups[0]][1], design.get_item_indices(calibration.items)
    max_scores = design.items.max_scores[items]
    scale = (scaled_groups.scale / scaled_groups.select_values(posteriors.node_scale))[resamples]
    shift = (
        scaled_groups.shift[resamples] - scale * scaled_groups.select_values(posteriors.node_shift)[resamples]
    )

    shape = (len(scaled_groups.groups), len(design.items.names))
    is_usable = np.zeros(shape, bool)
    is_usable[:, items] = item_parameters.set_indices[scaled_groups.groups] >= 0
    exclusions = [entry for entry in unusable_items if entry.cycle == cycle]
    for entry in exclusions:
        if entry.country:
            is_usable[countries.index(entry.country), design.get_item_indices((entry.item,))] = False
    is_linkable = is_usable.sum(axis=0) > 0
    is_linkable[design.get_item_indices(tuple(entry.item for entry in exclusions if not entry.country))] = (
        False
    )

    slopes, difficulties = np.ones(shape), np.zeros((len(scale), *shape))
    for country, group in enumerate(scaled_groups.groups):
        parameters = item_parameters.values[
            np.ix_(scaled_groups.resample_indices[resamples], item_parameters.set_indices[group])
        ]
        mean_steps = np.nansum(compute_step_difficulties(parameters, max_scores), axis=-1) / max_scores
        difficulties[:, country, items] = scale[:, [country]] * mean_steps + shift[:, [country]]
        slopes[country, items] = parameters[0, :, 0] / scale[0, country]
    difficulties = np.where(is_usable, difficulties, 0)
    difficulties[1:] = (difficulties[1:] - difficulties[0]) * np.sqrt(replicate_multipliers)[:, None, None]
    return CycleItems(cycle, countries, difficulties, np.where(is_usable, slopes, 1), is_usable, is_linkable)


def compute_drift(
    earlier: CycleItems, later: CycleItems, max_scores: IntArray
) -> tuple[IntArray, FloatArray]:
    """Return the link items and their changes in international difficulty, centered by score points."""
    link_items = np.flatnonzero(earlier.is_linkable & later.is_linkable)
    changes = (later.international_difficulties - earlier.international_difficulties)[:, link_items]
    weights = max_scores[link_items] / max_scores[link_items].sum()
    return link_items, changes - (changes @ weights)[:, None]


def build_effect_records(
    design: StudyDesign, country: str, period: tuple[str, ...], items: IntArray, effects: FloatArray
) -> Iterator[ItemEffect]:
    """Yield one record per item of `effects[resample, item]`. Its `se` is NaN if there are no replicates."""
    errors = np.linalg.norm(effects[1:], axis=0) if len(effects) > 1 else np.full(len(items), np.nan)
    for item, effect, error in zip(items, effects[0].tolist(), errors.tolist(), strict=True):
        yield ItemEffect(country, period, design.items.names[item], design.items.units[item], effect, error)
