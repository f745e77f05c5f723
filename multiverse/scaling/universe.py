"""One universe: the calibrations that it needs, and its groups and trends on the reporting scale."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from multiverse.arrays import BoolArray, FloatArray
from multiverse.errors import ScalingError, format_list
from multiverse.scaling.calibration.spec import PlannedCalibration, plan_calibrations
from multiverse.scaling.direct_trends import DirectTrend, compute_direct_trend, plan_trend_calibrations
from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.scale_linker import LinkedCycle, ScaleLinker, UnusableItem
from multiverse.scaling.scaled_groups import ScaledGroups, compute_linear_transform
from multiverse.scaling.study_design import StudyDesign
from multiverse.scaling.universe_config import UniverseConfig
from multiverse.spec.requests import ScaleRequest

CycleIndexPair = tuple[int, int]


@dataclass(frozen=True)
class RequiredCalibrations:
    """The calibrations of a universe, by cycle: for its `estimates`, and for each `direct_trends` trend.

    `trend_paths` maps each pair of cycles to the pairs whose direct trends sum to its trend.
    """

    item_mask: BoolArray
    estimates: dict[int, PlannedCalibration]
    direct_trends: dict[CycleIndexPair, dict[int, PlannedCalibration]]
    trend_paths: dict[CycleIndexPair, list[CycleIndexPair]]

    @property
    def calibrations(self) -> tuple[PlannedCalibration, ...]:
        all_planned = [
            planned
            for by_cycle in (self.estimates, *self.direct_trends.values())
            for planned in by_cycle.values()
        ]
        return tuple(dict.fromkeys(all_planned))


@dataclass(frozen=True)
class ScaledUniverse:
    """`estimates` by cycle, and the `direct_trends` of the direct trends, on the reporting scale."""

    estimates: tuple[ScaledGroups, ...]
    direct_trends: dict[CycleIndexPair, DirectTrend]
    unusable_items: tuple[UnusableItem, ...]


def plan_required_calibrations(design: StudyDesign, config: UniverseConfig) -> RequiredCalibrations:
    """Return the calibrations that the universe `config` requires."""
    trend, item_mask = config.trend, config.item_set.select_items(design.items)
    cycles = list(range(len(design.cycles)))
    estimates = plan_calibrations(design, config, cycles, item_mask, concurrent=trend.is_concurrent)
    chains = {pair: list(pairwise(design.find_cycle_path(*pair, item_mask))) for pair in design.cycle_pairs}
    steps = (
        {(min(step), max(step)) for chain in chains.values() for step in chain} if trend.is_direct else set()
    )
    direct = {
        step: plan_trend_calibrations(design, config, item_mask, step)
        for step in sorted(steps)
        if step in design.cycle_pairs
    }
    return RequiredCalibrations(item_mask, estimates, direct, chains)


def scale_universe(
    linker: ScaleLinker,
    config: UniverseConfig,
    required: RequiredCalibrations,
    scale: ScaleRequest,
    target_moments: tuple[FloatArray, FloatArray],
) -> ScaledUniverse:
    """Scale all groups so that the first cycle's `scale.countries` have the mixture `target_moments`.

    With `scale.linear_map`, the groups stay on the metric of the fixed item parameters instead.
    """
    if scale.linear_map:
        return _scale_on_published_metric(linker, config, required, *scale.linear_map)
    trend, linking = config.trend, config.linking
    cycles = [linker.link_countries(planned, cycle, linking) for cycle, planned in required.estimates.items()]
    scaled_cycles = [linked.scaled_groups for linked in cycles]
    unusable = tuple(item for linked in cycles for item in linked.unusable_items)
    if len(cycles) > 1 and not trend.is_concurrent:
        if trend.links_jointly:
            scaled_cycles, unusable_between_cycles = _link_cycles_jointly(linker, cycles, linking)
        else:
            scaled_cycles, unusable_between_cycles = _link_cycles_sequentially(
                linker, cycles, linking, required.item_mask
            )
        unusable += unusable_between_cycles
    reporting_transform = compute_linear_transform(
        scaled_cycles[0]
        .select_countries(scale.countries or scaled_cycles[0].countries)
        .compute_mixture_moments(),
        target_moments,
    )
    estimates = tuple(cycle.apply_transform(*reporting_transform) for cycle in scaled_cycles)
    changes = {
        pair: compute_direct_trend(linker, config, by_cycle, estimates[pair[0]])
        for pair, by_cycle in required.direct_trends.items()
    }
    unusable += tuple(item for change in changes.values() for item in change.unusable_items)
    return ScaledUniverse(estimates, changes, tuple(dict.fromkeys(unusable)))


def _scale_on_published_metric(
    linker: ScaleLinker,
    config: UniverseConfig,
    required: RequiredCalibrations,
    intercept: float,
    slope: float,
) -> ScaledUniverse:
    """Report `intercept` + `slope` * node. Fixed items put the nodes of all cycles on one metric."""

    def scale_cycle(cycle: int, planned: PlannedCalibration) -> ScaledGroups:
        groups = linker.link_countries(planned, cycle, config.linking).scaled_groups
        # A NaN shift marks a resample without an estimate.
        shift = np.where(np.isnan(groups.shift), np.nan, intercept)
        return replace(groups, shift=shift, scale=np.full_like(groups.scale, slope))

    changes = {
        (earlier, later): DirectTrend(
            scale_cycle(earlier, by_cycle[earlier]), scale_cycle(later, by_cycle[later])
        )
        for (earlier, later), by_cycle in required.direct_trends.items()
    }
    estimates = tuple(scale_cycle(cycle, planned) for cycle, planned in required.estimates.items())
    return ScaledUniverse(estimates, changes, ())


def _link_cycles_jointly(
    linker: ScaleLinker, cycles: list[LinkedCycle], linking: LinkingOption
) -> tuple[list[ScaledGroups], tuple[UnusableItem, ...]]:
    """Link all cycles to the scale of the first in one optimization."""
    shift, scale, unusable = linker.link_cycles(cycles, linking)
    return [
        linked.scaled_groups.apply_transform(shift[:, [cycle_index]], scale[:, [cycle_index]])
        for cycle_index, linked in enumerate(cycles)
    ], unusable


def _link_cycles_sequentially(
    linker: ScaleLinker, cycles: list[LinkedCycle], linking: LinkingOption, item_mask: BoolArray
) -> tuple[list[ScaledGroups], tuple[UnusableItem, ...]]:
    """Link each cycle to the nearest linked cycle that shares an item, usually its predecessor."""
    is_administered = linker.design.is_administered & item_mask
    transforms: dict[int, tuple[FloatArray | float, FloatArray | float]] = {0: (0.0, 1.0)}
    scaled_cycles, unusable = {0: cycles[0].scaled_groups}, list[UnusableItem]()
    while len(scaled_cycles) < len(cycles):
        unlinked = [cycle for cycle in range(len(cycles)) if cycle not in scaled_cycles]
        candidates = [
            (source, abs(source - target), target)
            for source in unlinked
            for target in scaled_cycles
            if (is_administered[source] & is_administered[target]).any()
        ]
        if not candidates:
            names = format_list(cycles[cycle].cycle for cycle in unlinked)
            raise ScalingError(f"No item links {names} to {cycles[0].cycle}.")
        source, _, target = min(candidates)
        shift, scale, link_unusable = linker.link_cycles([cycles[target], cycles[source]], linking)
        base_shift, base_scale = transforms[target]
        transforms[source] = transform = (base_shift + base_scale * shift[:, 1:], base_scale * scale[:, 1:])
        scaled_cycles[source] = cycles[source].scaled_groups.apply_transform(*transform)
        unusable += link_unusable
    return [scaled_cycles[cycle] for cycle in range(len(cycles))], tuple(unusable)
