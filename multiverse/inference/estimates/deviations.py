"""A scaled universe's estimates and trends under every resample, and their deviations."""

from collections.abc import Iterator

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.errors import format_list
from multiverse.inference.estimates.statistics import StatisticCalculator
from multiverse.notices import Notice, format_group_names
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.scaled_groups import ScaledGroups
from multiverse.scaling.study_design import StudyDesign
from multiverse.scaling.universe import CycleIndexPair, RequiredCalibrations, ScaledUniverse


def compute_resampled_estimates(
    design: StudyDesign,
    required: RequiredCalibrations,
    scaled: ScaledUniverse,
    calculator: StatisticCalculator,
    is_suppressed: BoolArray,
) -> tuple[FloatArray, list[Notice]]:
    """Compute the estimates [resample, row, statistic] in `Layout` order, and notices on chained trends.

    They are NaN where `is_suppressed[row, statistic]`. A trend whose chain passes through a suppressed
    estimate is the difference of its two ends.
    """
    estimates = [calculator.compute_statistics(scaled_groups) for scaled_groups in scaled.estimates]
    direct_changes = {
        pair: _compute_direct_changes(calculator, scaled, pair, design) for pair in scaled.direct_trends
    }
    group_rows = {group: row for row, group in enumerate(design.groups)}
    trends, notices = [], list[Notice]()
    for (earlier, later), countries in design.cycle_pairs.items():
        chain, indirect_countries = required.trend_paths[earlier, later], []
        for country in countries:
            signed_changes = []
            for start, end in chain:
                change = direct_changes.get((min(start, end), max(start, end)), {}).get(country)
                if change is not None:
                    signed_changes.append(np.sign(end - start) * change)
            earlier_estimates = estimates[earlier][:, design.countries[earlier].index(country)]
            later_estimates = estimates[later][:, design.countries[later].index(country)]
            trend = later_estimates - earlier_estimates
            if required.direct_trends and len(signed_changes) == len(chain):
                chain_rows = [group_rows[country, design.cycles[end]] for _, end in chain]
                trend = np.where(is_suppressed[chain_rows].any(axis=0), trend, np.sum(signed_changes, axis=0))
            else:
                indirect_countries.append(country)
            trends.append(trend)
        if len(chain) > 1:
            notices += _iter_chain_notices(
                design, chain, indirect_countries if required.direct_trends else []
            )
    values = np.concatenate([*estimates, *(trend[:, None] for trend in trends)], axis=1)
    values[:, is_suppressed] = np.nan
    return values, notices


def count_jackknife_units(
    design: StudyDesign, required: RequiredCalibrations, scaled: ScaledUniverse
) -> IntArray:
    """Count, for each row of `Layout`, the units that take part in its estimate.

    A cycle's estimates use the units of the cycles from the first to it, and a trend those of the cycles that
    it spans. A direct trend uses those of its own calibrations. A unit needs an item that the universe
    selects and does not drop.
    """
    cycle_units = [_collect_units(design, scaled_groups) for scaled_groups in scaled.estimates]
    direct_units = {
        pair: _collect_units(design, trend.before) | _collect_units(design, trend.after)
        for pair, trend in scaled.direct_trends.items()
    }
    unit_counts: list[int] = []
    for cycle, countries in enumerate(design.countries):
        unit_counts += [len(set().union(*cycle_units[: cycle + 1]))] * len(countries)
    for (earlier, later), countries in design.cycle_pairs.items():
        steps = [(min(step), max(step)) for step in required.trend_paths[earlier, later]]
        for country in countries:
            is_direct = all(step in direct_units and country in design.cycle_pairs[step] for step in steps)
            unit_sets = (
                [direct_units[step] for step in steps] if is_direct else cycle_units[earlier : later + 1]
            )
            unit_counts.append(len(set().union(*unit_sets)))
    return np.array(unit_counts)


def compute_deviations(
    estimates: FloatArray, resamples: Resamples, replicate_multipliers: FloatArray, unit_counts: IntArray
) -> FloatArray:
    """Compute [row, statistic, deviation]: each resample minus its parent, times sqrt(its multiplier).

    A unit's multiplier is (K - 1) / K, where K is `unit_counts[row]`. From a unit crossed with a replicate,
    the replicate's deviation is subtracted too, which leaves the part of the unit's deviation that is due to
    sampling.
    """
    deviations = estimates - estimates[resamples.parents]
    is_crossed = resamples.parents > 0
    deviations[is_crossed] -= deviations[1 + resamples.replicate_indices[is_crossed]]
    # The replicate index -1, for the full-sample weights, selects the appended 1.
    multipliers = np.r_[replicate_multipliers, 1.0][resamples.replicate_indices]
    deviations *= np.sqrt(multipliers)[:, None, None]
    deviations[resamples.unit_indices >= 0] *= np.sqrt(1 - 1 / np.maximum(unit_counts, 1))[:, None]
    return np.ascontiguousarray(deviations[1:].transpose(1, 2, 0), np.float32)


def iter_unknown_error_notices(estimates: FloatArray, resamples: Resamples) -> Iterator[Notice]:
    """Yield a notice for each kind of error that a NaN in `estimates[resample, k]` leaves unknown."""
    has_nan = np.isnan(estimates).any(axis=1)
    failed_units = resamples.unit_indices[has_nan & (resamples.replicate_indices < 0)]
    if len(failed_units):
        names = format_list(resamples.units[unit] for unit in failed_units)
        yield Notice(
            f"Some linking errors are unknown: there is no estimate without the unit {names}.",
            "warning",
            "The linking error and the total error of some estimates are empty.",
        )
    if (has_nan & (resamples.unit_indices < 0)).any():
        yield Notice(
            "Some sampling errors are unknown: the model could not be estimated under every replicate.",
            "warning",
            "The sampling error and the total error of some estimates are empty.",
        )


def _collect_units(design: StudyDesign, scaled_groups: ScaledGroups) -> set[str]:
    """Return the units of the items that have reported parameters in any of `scaled_groups`."""
    calibration = scaled_groups.calibration
    is_used = (calibration.item_parameters.set_indices[scaled_groups.groups] >= 0).any(axis=0)
    return {design.items.units[item] for item in design.get_item_indices(calibration.items)[is_used]}


def _compute_direct_changes(
    calculator: StatisticCalculator, scaled: ScaledUniverse, pair: CycleIndexPair, design: StudyDesign
) -> dict[str, FloatArray]:
    """Return each country's direct trend [resample, statistic] between the cycles of `pair`."""
    change, countries = scaled.direct_trends[pair], design.cycle_pairs[pair]
    later_estimates = calculator.compute_statistics(change.after.select_countries(countries))
    earlier_estimates = calculator.compute_statistics(change.before.select_countries(countries))
    return dict(zip(countries, (later_estimates - earlier_estimates).swapaxes(0, 1), strict=True))


def _iter_chain_notices(
    design: StudyDesign, chain: list[CycleIndexPair], indirect_countries: list[str]
) -> Iterator[Notice]:
    cycle_indices = [chain[0][0], *(end for _, end in chain)]
    first, *intermediate, last = (design.cycles[index] for index in cycle_indices)
    intermediate_names = format_list(intermediate)
    yield Notice(
        f"{first} and {last} share no item, so their trends are chained through {intermediate_names}.",
        "info",
        "The errors of the links along the chain add up in these trends.",
    )
    if indirect_countries:
        yield Notice(
            f"The trend of {format_list(indirect_countries)} from {first} to {last} is the difference of the "
            f"estimates, since a chain of its own would need results in {intermediate_names}.",
            "info",
            "The choice `trend` does not act on these trends as it does on the others.",
            groups=format_group_names(indirect_countries, first)
            + format_group_names(indirect_countries, last),
        )
