"""The choice `dif`: which groups share an item's parameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Gt, Lt

from multiverse.arrays import BoolArray, FloatArray
from multiverse.irt.estimation.em import Fit, fit_model
from multiverse.irt.fit_statistics.item_fit import compute_item_fit, split_by_group
from multiverse.irt.model import Parameters, Problem, assign_parameter_sets, compute_starting_values
from multiverse.irt.unlinked_items import assign_linked_sets
from multiverse.notices import Notice
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.options.response_functions import IrfOption
from multiverse.scaling.pooling import assign_pools
from multiverse.scaling.sample import Sample, find_identification_failure, require_identified
from multiverse.scaling.study_design import StudyContext

_MIN_SHARED_ITEMS = 3
_POOLING_TOLERANCE = 1e-3  # of the fit that only decides which countries are pooled
_ROUND_TOLERANCE = 1e-4  # changes an RMSD by about 1e-5; the final fit uses the default tolerance


@dataclass(frozen=True)
class DifResult:
    """The fits of a DIF treatment.

    Attributes:
        fits: The first estimates the items; any later one estimates the groups with those items fixed.
        is_freed: [group, item], the country-specific parameters within a shared fit.
        dropped_item_fit: [RMSD or MD, group, item] of the dropped items at their removal; NaN elsewhere.
    """

    fits: tuple[Fit, ...]
    is_freed: BoolArray | None = None
    dropped_item_fit: FloatArray | None = None
    notices: tuple[Notice, ...] = ()

    @cached_property
    def item_fit(self) -> FloatArray:
        """The item fit statistics, [RMSD or MD, group, item]."""
        statistics = _compute_linked_item_fit(self.fits[-1], split_by_group(self.fits[-1].problem))
        return (
            statistics
            if self.dropped_item_fit is None
            else np.where(np.isnan(statistics), self.dropped_item_fit, statistics)
        )


@dataclass(frozen=True)
class DifOption(CalibrationOption, ABC):
    """Base class of the options of `dif`.

    Attributes:
        links_countries: The countries are calibrated separately, and then linked.
        couples_cycles: All cycles belong to one calibration, even if they do not share a scale.
        estimates_items: The item parameters are estimated from the responses.
    """

    links_countries: ClassVar[bool] = False
    couples_cycles: ClassVar[bool] = False
    estimates_items: ClassVar[bool] = True

    def resolve_irf_option(self, requested_irf: IrfOption) -> IrfOption:
        """Return the `irf` option that is fitted when the spec requests `requested_irf`."""
        return requested_irf

    @abstractmethod
    def calibrate(self, sample: Sample) -> DifResult:
        """Calibrate `sample` under this treatment of DIF."""


@dataclass(frozen=True)
class IgnoreDif(DifOption):
    """One multi-group fit in which all countries share every item."""

    name = "ignore"

    def calibrate(self, sample: Sample) -> DifResult:
        return DifResult((fit_model(_build_shared_problem(sample)),))


@dataclass(frozen=True)
class AnchoredCalibration(DifOption):
    """Items are calibrated with similar countries as one population, and then fixed for each country."""

    name = "anchored"

    def calibrate(self, sample: Sample) -> DifResult:
        group_problem = _build_shared_problem(sample)
        group_parameters = fit_model(group_problem, tolerance=_POOLING_TOLERANCE).parameters.groups
        pools = assign_pools(sample.sources, sample.adaptive_cycles, group_parameters)
        pooled_fit = fit_model(sample.build_pooled_problem(pools))
        fixed_problem = replace(group_problem, model=replace(group_problem.model, has_fixed_items=True))
        start = Parameters(pooled_fit.parameters.items, np.zeros((group_problem.patterns.group_count, 2)))
        return DifResult((pooled_fit, fit_model(fixed_problem, start, pooled_fit.nodes)))

    def canonicalize(self, context: StudyContext) -> DifOption:
        return IgnoreDif() if context.has_one_country and len(context.design.cycles) == 1 else self


@dataclass(frozen=True)
class PartialInvariance(DifOption):
    """Partial invariance: a country gets its own parameters for the items that misfit there."""

    name = "partial"
    cutoff: Annotated[float, Gt(0), Lt(1), "The RMSD above which an item is freed in a country."] = 0.12

    def calibrate(self, sample: Sample) -> DifResult:
        fit = fit_model(_build_shared_problem(sample, has_group_parameters=True), tolerance=_ROUND_TOLERANCE)
        group_split = split_by_group(fit.problem)
        is_freed = np.zeros_like(fit.problem.is_administered)
        while True:
            rmsd = np.where(is_freed, np.nan, _compute_linked_item_fit(fit, group_split)[0])
            next_freed = self._free_worst_items(sample, fit.problem, is_freed, rmsd)
            if (next_freed == is_freed).all():
                break
            is_freed = next_freed
            problem = _free_items(sample, fit.problem, is_freed)
            fit = fit_model(problem, _build_warm_start(fit, problem), fit.nodes, _ROUND_TOLERANCE)
        notice = _build_floor_notice(
            sample,
            rmsd > self.cutoff,
            f"partial(cutoff={self.cutoff:g}) reached a floor: some items stay shared above the cutoff, "
            "since a group keeps a third of its items, and 3, and an item keeps two countries.",
        )
        notices = (notice,) if (rmsd > self.cutoff).any() else ()
        if not is_freed.any():
            return _fit_ignoring_dif(sample, f"partial(cutoff={self.cutoff:g}) freed no item", notices)
        return DifResult((_refine_fit(fit),), is_freed=is_freed & fit.problem.is_linked, notices=notices)

    def _free_worst_items(
        self, sample: Sample, problem: Problem, is_freed: BoolArray, rmsd: FloatArray
    ) -> BoolArray:
        """Return `is_freed` with at most one more item freed for each group.

        Candidates are taken by descending `rmsd`, so that the order of the groups does not determine which of
        them reaches a minimum of shared items.
        """
        is_administered, is_done = problem.is_linked, np.zeros(len(is_freed), bool)
        item_counts = (is_administered & sample.is_selected).sum(axis=1)
        min_shared_counts = np.maximum(np.ceil(item_counts / 3), _MIN_SHARED_ITEMS)
        country_masks = sample.countries == np.arange(sample.countries.max() + 1)[:, None]
        for group, item in _rank_misfits(rmsd, self.cutoff):
            if is_done[group] or is_freed[group, item]:
                is_done[group] = True
                continue
            country_mask, candidate_mask = country_masks[sample.countries[group]], is_freed.copy()
            candidate_mask[country_mask, item] = True
            is_shared = is_administered & ~candidate_mask
            has_two_countries = (country_masks @ is_shared).sum(axis=0) >= 2
            affected_groups = country_mask & is_administered[:, item]
            shared_counts = (is_shared & has_two_countries & sample.is_selected).sum(axis=1)
            if (
                has_two_countries[item]
                and (shared_counts >= min_shared_counts)[affected_groups].all()
                and _is_identified(sample, problem, candidate_mask)
            ):
                is_freed, is_done[group] = candidate_mask, True
        return is_freed

    def canonicalize(self, context: StudyContext) -> DifOption:
        return IgnoreDif() if context.has_one_country else self


@dataclass(frozen=True)
class ItemPurification(DifOption):
    """Items that misfit across the countries are dropped from all of them, worst first."""

    name = "purify"
    # The cycles are purified jointly; separate purifications could together drop every link item.
    couples_cycles = True
    cutoff: Annotated[float, Gt(0), Lt(1), "The root mean square of RMSD above which an item is dropped."] = (
        0.08
    )

    def calibrate(self, sample: Sample) -> DifResult:
        full_problem = _build_shared_problem(sample, has_group_parameters=bool(sample.adaptive_cycles))
        fit, group_split = fit_model(full_problem, tolerance=_ROUND_TOLERANCE), split_by_group(full_problem)
        scales = full_problem.model.scales
        scale_masks = scales == np.arange(scales.max() + 1)[:, None]
        dropped_item_fit = np.full((2, *full_problem.is_administered.shape), np.nan)
        while True:
            statistics, is_administered = _compute_linked_item_fit(fit, group_split), fit.problem.is_linked
            with np.errstate(invalid="ignore"):
                group_counts = scale_masks.astype(int) @ is_administered
                rmsd = np.sqrt(scale_masks @ np.nan_to_num(statistics[0] ** 2) / group_counts)
            # Dropping an indicator would change the observations of a likelihood without a record.
            rmsd[:, sample.is_indicator] = np.nan
            is_retained, is_done = is_administered, np.zeros(len(scale_masks), bool)
            for scale, item in _rank_misfits(rmsd, self.cutoff):
                candidate_mask = is_retained.copy()
                candidate_mask[scale_masks[scale], item] = False
                if not is_done[scale] and _has_enough_items(sample, full_problem, candidate_mask):
                    is_retained, is_done[scale] = candidate_mask, True
            if not is_done.any():
                break
            dropped_item_fit[:, is_administered & ~is_retained] = statistics[
                :, is_administered & ~is_retained
            ]
            set_labels = np.repeat(scales[:, None], is_retained.shape[1], axis=1)
            problem = assign_linked_sets(full_problem, assign_parameter_sets(set_labels, is_retained))
            group_split = split_by_group(problem)
            fit = fit_model(problem, _build_warm_start(fit, problem), fit.nodes, _ROUND_TOLERANCE)
        notice = _build_floor_notice(
            sample,
            (rmsd > self.cutoff)[scales] & is_administered,
            f"purify(cutoff={self.cutoff:g}) reached a floor: some items stay above the cutoff, "
            "since half the items, 3 link items and a connected design must remain.",
        )
        notices = (notice,) if (rmsd > self.cutoff).any() else ()
        if fit.problem is full_problem:
            return _fit_ignoring_dif(sample, f"purify(cutoff={self.cutoff:g}) dropped no item", notices)
        return DifResult((_refine_fit(fit),), dropped_item_fit=dropped_item_fit, notices=notices)


@dataclass(frozen=True)
class SeparateCalibration(DifOption):
    """Each country is fitted alone, and the countries are joined by the linking function."""

    name = "separate"
    links_countries = True

    def calibrate(self, sample: Sample) -> DifResult:
        return DifResult(
            (
                fit_model(
                    require_identified(
                        sample, sample.build_problem(sample.countries, has_group_parameters=True)
                    )
                ),
            )
        )

    def canonicalize(self, context: StudyContext) -> DifOption:
        return IgnoreDif() if context.has_one_country else self


def _build_shared_problem(sample: Sample, *, has_group_parameters: bool = False) -> Problem:
    return require_identified(
        sample, sample.build_problem(sample.shared_scales, has_group_parameters=has_group_parameters)
    )


def _build_floor_notice(sample: Sample, is_misfit: BoolArray, text: str) -> Notice:
    """Return the notice that the entries `is_misfit[group, item]` stay shared above the cutoff."""
    return Notice(
        text,
        "warning",
        "Part of the differential item functioning stays in the results, as it does under `dif: ignore`.",
        groups=sample.get_group_names(is_misfit.any(axis=1)),
        items=sample.get_item_names(is_misfit.any(axis=0)),
    )


def _fit_ignoring_dif(sample: Sample, finding: str, notices: tuple[Notice, ...]) -> DifResult:
    """Return exactly the fit of `ignore`, so that convergence error is not reported as an effect."""
    notice = Notice(
        f"In some fits {finding}, and so equals ignore.",
        "info",
        "In those fits the choice of this option moves no number.",
    )
    return replace(IgnoreDif().calibrate(sample), notices=(*notices, notice))


def _refine_fit(coarse_fit: Fit) -> Fit:
    """Continue `coarse_fit` to the default tolerance."""
    final_fit = fit_model(coarse_fit.problem, coarse_fit.parameters, coarse_fit.nodes)
    return replace(final_fit, iteration_count=coarse_fit.iteration_count + final_fit.iteration_count)


def _rank_misfits(rmsd: FloatArray, cutoff: float) -> list[tuple[int, int]]:
    """Return the (row, column) indices where `rmsd` exceeds `cutoff`, by descending value."""
    rows, columns = np.nonzero(rmsd > cutoff)
    order = np.argsort(-rmsd[rows, columns])
    return list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))


def _compute_linked_item_fit(fit: Fit, group_split: Problem) -> FloatArray:
    """Return [RMSD or MD, group, item], which is NaN for an unlinked item."""
    return np.where(fit.problem.is_linked, compute_item_fit(fit, group_split), np.nan)


def _free_items(sample: Sample, problem: Problem, is_freed: BoolArray) -> Problem:
    """Return `problem` with country-specific parameter sets for `is_freed[group, item]`."""
    owners = np.where(is_freed, 1 + sample.countries[:, None], 0)
    return assign_linked_sets(problem, assign_parameter_sets(owners, problem.is_linked))


def _is_identified(sample: Sample, problem: Problem, is_freed: BoolArray) -> bool:
    """Return whether shared items still connect all groups once `is_freed[group, item]` are freed."""
    if (problem.is_linked & ~is_freed & sample.is_selected).all(axis=0).any():
        return True
    return not find_identification_failure(
        _free_items(sample, problem, is_freed).model, problem.is_administered & ~sample.is_indicator
    )


def _build_warm_start(previous_fit: Fit, problem: Problem) -> Parameters:
    """Return starting values from `previous_fit`, except for parameter sets with an unobserved score."""
    previous_sets = previous_fit.problem.model.parameter_sets[problem.model.set_groups_and_items]
    items = previous_fit.parameters.items[previous_sets]
    return Parameters(
        np.where(problem.has_all_scores[:, None], items, compute_starting_values(problem).items),
        previous_fit.parameters.groups,
    )


def _has_enough_items(sample: Sample, full_problem: Problem, is_retained: BoolArray) -> bool:
    """Return whether `is_retained` keeps the link items, half of each cycle's items, and identification."""
    cycle_masks = sample.cycles == np.arange(sample.cycles.max() + 1)[:, None]
    is_retained = is_retained & sample.is_selected
    original_mask = cycle_masks @ (full_problem.is_linked & sample.is_selected)
    retained_mask = cycle_masks @ is_retained
    has_link_items = all(
        (retained_mask[first] & retained_mask[second]).sum()
        >= min(_MIN_SHARED_ITEMS, (original_mask[first] & original_mask[second]).sum())
        for first, second in combinations(range(len(cycle_masks)), 2)
    )
    has_half_of_items = (2 * retained_mask.sum(axis=1) >= original_mask.sum(axis=1)).all()
    return (
        has_link_items
        and bool(has_half_of_items)
        and not find_identification_failure(full_problem.model, is_retained)
    )
