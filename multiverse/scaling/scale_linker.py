"""Link countries within a calibration, and calibrations across cycles."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.errors import ScalingError, format_list
from multiverse.irt.irf.response_functions import ItemResponseFunction, rescale_items
from multiverse.scaling.calibration.result import Calibration
from multiverse.scaling.calibration.spec import PlannedCalibration
from multiverse.scaling.linking.calibration_subset import link_through_subset
from multiverse.scaling.linking.link import LinkInput, LinkResult, link_scales
from multiverse.scaling.linking.methods import LinkingOption
from multiverse.scaling.resamples import Resamples
from multiverse.scaling.scaled_groups import ScaledGroups, compute_equal_mixture_moments
from multiverse.scaling.study_design import StudyDesign


@dataclass(frozen=True)
class UnusableItem:
    """An item excluded from a link. `country` is the empty string in a link between cycles."""

    planned: PlannedCalibration
    country: str
    cycle: str
    item: str
    reason: str


@dataclass(frozen=True)
class LinkedCycle:
    """A cycle's groups on one standardized scale, with `parameters[resample, item, parameter]`.

    The resample axis is the calibration's. `is_administered` and `has_all_scores` are masks over the spec's
    items. `country` is set if the scale belongs to one country.
    """

    planned: PlannedCalibration
    cycle: str
    scaled_groups: ScaledGroups
    parameters: FloatArray
    is_administered: BoolArray
    has_all_scores: BoolArray
    unusable_items: tuple[UnusableItem, ...] = ()
    country: str = ""


type CycleLink = tuple[FloatArray, FloatArray, tuple[UnusableItem, ...]]


@dataclass(frozen=True)
class ScaleLinker:
    """The calibrations of a batch of universes, with a cache of the links that they share."""

    design: StudyDesign
    resamples: Resamples
    calibrations: Mapping[PlannedCalibration, Calibration]
    _country_links: dict[tuple[PlannedCalibration, LinkingOption], LinkResult] = field(default_factory=dict)
    _cycle_links: dict[tuple[object, ...], CycleLink] = field(default_factory=dict)

    def link_countries(self, planned: PlannedCalibration, cycle: int, linking: LinkingOption) -> LinkedCycle:
        """Return a cycle's countries on one scale, with its international item parameters."""
        calibration, cycle_name = self.calibrations[planned], self.design.cycles[cycle]
        groups = calibration.get_cycle_groups(cycle_name)
        if not planned.spec.dif.links_countries:
            return self._get_fitted_cycle(planned, cycle_name, groups)

        if (planned, linking) not in self._country_links:
            self._country_links[planned, linking] = link_through_subset(
                linking, self._collect_country_scales(planned), planned.spec.non_calibrating_countries
            )
        country_link = self._country_links[planned, linking]
        group_scales = calibration.item_parameters.scales
        shift, scale = country_link.shift[:, group_scales], country_link.scale[:, group_scales]
        mixture_mean, mixture_sd = compute_equal_mixture_moments(
            np.nan_to_num(shift) + scale * calibration.posteriors.prior_means,
            scale * calibration.posteriors.prior_sds,
        )
        irfs = self.build_irfs(planned)
        if all(irf.has_fixed_slope for irf in irfs):
            mixture_sd = np.ones_like(mixture_sd)
        parameters = rescale_items(country_link.international_parameters, irfs, mixture_mean, mixture_sd)
        scaled_groups = self._build_scaled_groups(calibration, groups)
        scaled_groups = scaled_groups.apply_transform(
            scaled_groups.select_values((shift - mixture_mean) / mixture_sd),
            scaled_groups.select_values(scale / mixture_sd),
        )
        unusable = tuple(
            UnusableItem(planned, calibration.groups[group][0], cycle_name, planned.spec.items[item], reason)
            for scale_index, item, reason in country_link.exclusions
            for group in groups[group_scales[groups] == scale_index]
            if calibration.item_parameters.set_indices[group, item] >= 0
        )
        is_usable = country_link.is_usable.sum(axis=0) > 0
        return LinkedCycle(planned, cycle_name, scaled_groups, parameters, is_usable, is_usable, unusable)

    def get_country_scale(self, planned: PlannedCalibration, cycle: int, country: str) -> LinkedCycle:
        """Return one country of a calibration that fitted each separately, on that country's scale."""
        name = self.design.cycles[cycle]
        group = self.calibrations[planned].groups.index((country, name))
        return replace(self._get_fitted_cycle(planned, name, np.array([group])), country=country)

    def link_cycles(self, cycles: list[LinkedCycle], linking: LinkingOption) -> CycleLink:
        """Return the shifts and scales [resample, cycle] to the first cycle's scale, and the unusable items.

        The countries within `cycles` must have been linked by the same `linking`.
        """
        key = linking, *((linked.planned, linked.cycle, linked.country) for linked in cycles)
        if key not in self._cycle_links:
            self._cycle_links[key] = self._link_cycles(cycles, linking)
        return self._cycle_links[key]

    def _link_cycles(self, cycles: list[LinkedCycle], linking: LinkingOption) -> CycleLink:
        design = self.design
        is_administered, is_complete = np.zeros((2, len(cycles), len(design.items.names)), bool)
        parameter_count = max(linked.parameters.shape[-1] for linked in cycles)
        parameters = np.zeros((len(self.resamples), *is_administered.shape, parameter_count))
        irfs: dict[int, ItemResponseFunction] = {}
        for cycle_index, linked in enumerate(cycles):
            items = design.get_item_indices(linked.planned.spec.items)
            is_administered[cycle_index, items], is_complete[cycle_index, items] = (
                linked.is_administered,
                linked.has_all_scores,
            )
            parameters[:, cycle_index, items, : linked.parameters.shape[-1]] = linked.parameters[
                linked.scaled_groups.resample_indices
            ]
            irfs |= dict(zip(items.tolist(), self.build_irfs(linked.planned), strict=True))
        link_items = np.flatnonzero(is_administered.sum(axis=0) > 1)
        names = tuple(f"{linked.country} {linked.cycle}".strip() for linked in cycles)
        if not len(link_items):
            raise ScalingError(f"No usable item links {format_list(names)}.")
        fitted_scales = LinkInput(
            names,
            parameters[:, :, link_items],
            is_administered[:, link_items],
            is_complete[:, link_items],
            tuple(irfs[item] for item in link_items.tolist()),
            tuple(design.items.units[item] for item in link_items),
            self.resamples,
        )
        cycle_link = link_scales(linking, fitted_scales)
        unusable = tuple(
            UnusableItem(
                cycles[cycle_index].planned,
                cycles[cycle_index].country,
                cycles[cycle_index].cycle,
                design.items.names[link_items[item]],
                reason,
            )
            for cycle_index, item, reason in cycle_link.exclusions
        )
        # The link is undefined in a resample in which any cycle's scale could not be estimated.
        is_undefined = np.any([np.isnan(linked.scaled_groups.shift).any(axis=1) for linked in cycles], axis=0)
        shift = np.where(
            is_undefined[:, None],
            np.nan,
            (cycle_link.shift - cycle_link.shift[:, :1]) / cycle_link.scale[:, :1],
        )
        shift[:, 0] = 0
        return shift, cycle_link.scale / cycle_link.scale[:, :1], unusable

    def _get_fitted_cycle(self, planned: PlannedCalibration, cycle: str, groups: IntArray) -> LinkedCycle:
        calibration = self.calibrations[planned]
        set_indices = _find_shared_sets(calibration, groups)
        scaled_groups = self._build_scaled_groups(calibration, groups)
        return LinkedCycle(
            planned,
            cycle,
            scaled_groups,
            calibration.item_parameters.values[:, set_indices],
            set_indices >= 0,
            calibration.item_parameters.is_complete[set_indices],
        )

    def _build_scaled_groups(self, calibration: Calibration, groups: IntArray) -> ScaledGroups:
        resample_indices = self.resamples.get_indices_in(calibration.resamples)
        shift, scale = (
            values[:, groups][resample_indices]
            for values in (calibration.posteriors.node_shift, calibration.posteriors.node_scale)
        )
        return ScaledGroups(calibration, groups, resample_indices, shift, scale)

    def _collect_country_scales(self, planned: PlannedCalibration) -> LinkInput:
        calibration = self.calibrations[planned]
        groups_by_scale = [
            np.flatnonzero(calibration.item_parameters.scales == scale)
            for scale in range(calibration.item_parameters.scales.max() + 1)
        ]
        set_indices = np.array([_find_shared_sets(calibration, groups) for groups in groups_by_scale])
        return LinkInput(
            tuple(calibration.groups[groups[0]][0] for groups in groups_by_scale),
            calibration.item_parameters.values[:, set_indices],
            set_indices >= 0,
            calibration.item_parameters.is_complete[set_indices],
            self.build_irfs(planned),
            tuple(self.design.items.units[item] for item in self.design.get_item_indices(planned.spec.items)),
            calibration.resamples,
        )

    def build_irfs(self, planned: PlannedCalibration) -> tuple[ItemResponseFunction, ...]:
        return planned.spec.build_irfs(self.design.items)


def _find_shared_sets(calibration: Calibration, groups: IntArray) -> IntArray:
    """Return each item's shared parameter set among `groups` of one scale, or -1 if there is none."""
    return np.where(
        calibration.item_parameters.is_freed[groups], -1, calibration.item_parameters.set_indices[groups]
    ).max(axis=0)
