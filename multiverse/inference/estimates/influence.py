"""The units whose exclusion moves a universe's estimates, and the items that account for those effects.

The effect of a unit comes from the linking jackknife. The effect of a single item is approximated without
refitting: every link is solved again without the item, and where groups share its parameters, each group's
mean takes the first-order response to the loss of its residual.
"""

from dataclasses import replace

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.inference.estimates.item_details import iter_score_moments
from multiverse.inference.universe_result import MIN_INFLUENCE, UnitInfluence
from multiverse.irt.irf.response_functions import ItemResponseFunction
from multiverse.scaling.calibration.result import Calibration
from multiverse.scaling.calibration.spec import PlannedCalibration
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.scale_linker import ScaleLinker

MIN_ITEM_SHARE = 2 / 3
"""An item accounts for its unit's effect if it alone has this share of it, and twice that of any other."""


def compute_unit_effects(estimates: FloatArray, resamples: Resamples) -> FloatArray:
    """Return [unit, row, statistic]: `estimates[resample]` without each unit, minus those with all units."""
    return estimates[(resamples.unit_indices >= 0) & (resamples.replicate_indices < 0)] - estimates[0]


def list_candidate_items(
    linker: ScaleLinker, unit_effects: FloatArray, item_mask: BoolArray
) -> tuple[str, ...]:
    """Return the items in `item_mask` whose unit moves any estimate by more than `MIN_INFLUENCE`."""
    items = linker.design.items
    is_influential = (np.abs(unit_effects) > MIN_INFLUENCE).any(axis=(1, 2))
    is_candidate = item_mask & np.isin(items.units, np.array(linker.resamples.units)[is_influential])
    return tuple(items.names[index] for index in np.flatnonzero(is_candidate))


def build_item_linker(
    linker: ScaleLinker, planned_calibrations: tuple[PlannedCalibration, ...], item_names: tuple[str, ...]
) -> ScaleLinker:
    """Return a linker whose resamples are the full sample, and then each of `item_names` left out."""
    items, resamples = linker.design.items, Resamples(units=item_names)
    calibrations = {
        planned: _exclude_single_items(linker.calibrations[planned], linker.build_irfs(planned), resamples)
        for planned in planned_calibrations
    }
    return ScaleLinker(
        replace(linker.design, items=replace(items, units=items.names)), resamples, calibrations
    )


def attribute_unit_effects(
    linker: ScaleLinker, unit_effects: FloatArray, item_names: tuple[str, ...], item_effects: FloatArray
) -> UnitInfluence:
    """Find the item that accounts for each of `unit_effects`, from `item_effects[item, row, statistic]`."""
    design = linker.design
    item_units = np.array(design.items.units)[design.get_item_indices(item_names)]
    item_indices = np.full(unit_effects.shape, -1)
    for unit_index, unit in enumerate(linker.resamples.units):
        members = np.flatnonzero(item_units == unit)
        if len(members) == 1:
            item_indices[unit_index] = members[0]
        elif len(members):
            shares = np.nan_to_num(item_effects[members] / unit_effects[unit_index], posinf=0, neginf=0)
            second_largest, largest = np.sort(shares, axis=0)[-2:]
            is_dominant = (largest >= MIN_ITEM_SHARE) & (largest >= 2 * second_largest)
            item_indices[unit_index] = np.where(is_dominant, members[shares.argmax(axis=0)], -1)
    return UnitInfluence(unit_effects, item_names, item_indices)


def _exclude_single_items(
    calibration: Calibration, irfs: tuple[ItemResponseFunction, ...], resamples: Resamples
) -> Calibration:
    """Repeat the full-sample fit for each of `resamples`, and shift the group means for its item."""

    def repeat_full_sample(values: FloatArray) -> FloatArray:
        return np.repeat(values[:1], len(resamples), axis=0)

    mean_shifts = ~resamples.build_item_mask(calibration.items) @ _predict_mean_shifts(calibration, irfs).T
    item_parameters, posteriors = calibration.item_parameters, calibration.posteriors
    associations = calibration.associations
    return replace(
        calibration,
        associations=associations and replace(associations, values=repeat_full_sample(associations.values)),
        resamples=resamples,
        item_parameters=replace(item_parameters, values=repeat_full_sample(item_parameters.values)),
        posteriors=replace(
            posteriors,
            sums=repeat_full_sample(posteriors.sums),
            subgroup_sums=repeat_full_sample(posteriors.subgroup_sums),
            node_shift=posteriors.node_shift[0] + mean_shifts,
            node_scale=repeat_full_sample(posteriors.node_scale),
            prior_means=posteriors.prior_means[0] + mean_shifts,
            prior_sds=repeat_full_sample(posteriors.prior_sds),
        ),
    )


def _predict_mean_shifts(calibration: Calibration, irfs: tuple[ItemResponseFunction, ...]) -> FloatArray:
    """Return [group, item]: the first-order change in a group's mean ability if an item is excluded.

    The mean solves sum_i w_i r_i = 0, with r_i the item's mean score residual, s_i the mean slope of its
    expected score, and w_i = s_i / Var(score). Without item i it changes by -w_i r_i / sum_(j != i) w_j s_j.
    Items are taken to have equally many responses. One with the group's own parameters has no residual.
    """
    item_parameters = calibration.item_parameters
    groups, items = np.nonzero((item_parameters.set_indices >= 0) & ~item_parameters.is_freed)
    gradients, information = np.zeros((2, *item_parameters.set_indices.shape))
    for moments in iter_score_moments(calibration, irfs, groups, items):
        group_items = groups[moments.entries], items[moments.entries]
        residuals = np.nan_to_num(calibration.fit_statistics.md[group_items]) * moments.irf.max_score
        gradients[group_items] = moments.typical_weights * residuals
        information[group_items] = moments.typical_weights * np.vecdot(moments.slopes, moments.distributions)
    gradients, information = np.nan_to_num(gradients), np.nan_to_num(information)
    remaining_information = information.sum(axis=1, keepdims=True) - information
    return np.divide(
        -gradients, remaining_information, out=np.zeros_like(gradients), where=remaining_information > 0
    )
