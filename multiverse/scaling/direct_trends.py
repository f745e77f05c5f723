"""Direct trends: changes between two cycles, estimated from dedicated calibrations."""

from dataclasses import dataclass, replace

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.scaling.calibration.spec import PlannedCalibration, plan_calibrations
from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.options.calibrate_on import AllCountries
from multiverse.scaling.options.dif import SeparateCalibration
from multiverse.scaling.scale_linker import LinkedCycle, ScaleLinker, UnusableItem
from multiverse.scaling.scaled_groups import ScaledGroups, compute_linear_transform
from multiverse.scaling.study_design import StudyDesign
from multiverse.scaling.universe_config import UniverseConfig


@dataclass(frozen=True)
class DirectTrend:
    """The countries of two cycles on the reporting scale, as estimated for a direct trend."""

    before: ScaledGroups
    after: ScaledGroups
    unusable_items: tuple[UnusableItem, ...] = ()


def plan_trend_calibrations(
    design: StudyDesign, config: UniverseConfig, item_mask: BoolArray, pair: tuple[int, int]
) -> dict[int, PlannedCalibration]:
    """Return, by cycle, the calibrations of the direct trend between a `pair` of cycles."""
    if config.trend.links_each_country:
        config = replace(config, dif=SeparateCalibration(), calibrate_on=AllCountries())
    trend_item_mask = config.trend.select_items(design, item_mask, pair)
    return plan_calibrations(design, config, list(pair), trend_item_mask, concurrent=False)


def compute_direct_trend(
    linker: ScaleLinker,
    config: UniverseConfig,
    by_cycle: dict[int, PlannedCalibration],
    estimates: ScaledGroups,
) -> DirectTrend:
    """Link the two cycles of `by_cycle`, of which `estimates` has the earlier on the reporting scale."""
    if not config.trend.links_each_country:
        cycles = [
            linker.link_countries(planned, cycle, config.linking) for cycle, planned in by_cycle.items()
        ]
        return _link_pair(linker, cycles, config.linking, estimates)

    earlier, later = by_cycle
    changes = []
    for country in linker.design.cycle_pairs[earlier, later]:
        cycles = [linker.get_country_scale(planned, cycle, country) for cycle, planned in by_cycle.items()]
        changes.append(_link_pair(linker, cycles, config.linking, estimates.select_countries((country,))))
    return DirectTrend(
        _concatenate_groups([change.before for change in changes]),
        _concatenate_groups([change.after for change in changes]),
        tuple(unusable for change in changes for unusable in change.unusable_items),
    )


def _link_pair(
    linker: ScaleLinker, cycles: list[LinkedCycle], linking: LinkingOption, estimates: ScaledGroups
) -> DirectTrend:
    """Link two cycles, and give the first one's mixture the mean and SD that it has in `estimates`."""
    before, after = cycles
    shift, scale, unusable = linker.link_cycles(cycles, linking)
    reporting_transform = compute_linear_transform(
        before.scaled_groups.compute_mixture_moments(), estimates.compute_mixture_moments()
    )
    linked = after.scaled_groups.apply_transform(shift[:, 1:], scale[:, 1:])
    return DirectTrend(
        before.scaled_groups.apply_transform(*reporting_transform),
        linked.apply_transform(*reporting_transform),
        before.unusable_items + after.unusable_items + unusable,
    )


def _concatenate_groups(scaled_countries: list[ScaledGroups]) -> ScaledGroups:
    return replace(
        scaled_countries[0],
        groups=np.concatenate([country.groups for country in scaled_countries]),
        shift=np.concatenate([country.shift for country in scaled_countries], axis=1),
        scale=np.concatenate([country.scale for country in scaled_countries], axis=1),
    )
