"""The model of a calibration and its resampling plan. Universes with equal ones share the calibration."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import compress

import numpy as np

from multiverse.arrays import BoolArray
from multiverse.data.study import Items
from multiverse.irt.irf.response_functions import ItemResponseFunction
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.options.base import CalibrationOption
from multiverse.scaling.options.behaviour import BehaviourOption, IgnoreBehaviour
from multiverse.scaling.options.calibration_groups import CalibrationGroupsOption, WholeCountries
from multiverse.scaling.options.dependence import DependenceOption, LocalIndependence
from multiverse.scaling.options.dif import DifOption
from multiverse.scaling.options.item_sets import AllItems, ItemSetOption
from multiverse.scaling.options.populations import PopulationOption
from multiverse.scaling.options.response_functions import (
    IrfOption,
)
from multiverse.scaling.options.scoring import (
    NotReachedOption,
    OmittedIgnored,
    OmittedIndicator,
    OmittedOption,
)
from multiverse.scaling.options.student_weights import StudentWeightsOption
from multiverse.scaling.study_design import StudyDesign
from multiverse.scaling.universe_config import UniverseConfig


@dataclass(frozen=True)
class CalibrationSpec:
    """The model that one calibration fits.

    Several `cycles` share one scale if `concurrent`, and are otherwise fitted side by side.

    `item_set` is `all` unless it selects responses, since `items` already has the items that it selects.
    The countries that are in `non_calibrating_countries` do not contribute to the item parameters.

    `unlinked_items` are the other items of the `adaptive_cycles`. They stay in the likelihood with separate
    parameters in each group, so that routing remains ignorable, and are not reported.
    """

    cycles: tuple[str, ...]
    items: tuple[str, ...]
    merged_items: tuple[tuple[str, ...], ...]
    non_calibrating_countries: tuple[str, ...]
    concurrent: bool
    irf: IrfOption
    omitted: OmittedOption
    not_reached: NotReachedOption
    dif: DifOption
    student_weights: StudentWeightsOption
    item_set: ItemSetOption
    dependence: DependenceOption
    behaviour: BehaviourOption
    population: PopulationOption
    calibration_groups: CalibrationGroupsOption = field(default_factory=WholeCountries)
    adaptive_cycles: tuple[str, ...] = ()
    unlinked_items: tuple[str, ...] = ()

    @property
    def model_options(self) -> tuple[CalibrationOption, ...]:
        return self.item_set, self.omitted, self.not_reached, self.dependence, self.behaviour, self.population

    def build_conditioning_spec(self, by: str | None) -> ConditioningSpec:
        """Return the conditioning that the options request, with subgroups from the column `by`."""
        return reduce(
            lambda conditioning, option: option.configure_conditioning(conditioning),
            self.model_options,
            ConditioningSpec(by),
        )

    @property
    def needs_refits(self) -> bool:
        return self.irf.refit_policy == "always" or (
            self.irf.refit_policy == "alone" and self.dif.links_countries
        )

    def build_irfs(
        self, items: Items, names: tuple[str, ...] | None = None
    ) -> tuple[ItemResponseFunction, ...]:
        """Return the item response functions of `names`, by default `items`, without nuisance dimensions."""
        item_indices = {name: index for index, name in enumerate(items.names)}
        max_scores = items.max_scores.copy()
        for merged_items in self.merged_items:
            max_scores[item_indices[merged_items[0]]] = sum(
                items.max_scores[item_indices[name]] for name in merged_items
            )
        irfs = self.irf.build_irfs(replace(items, max_scores=max_scores))
        return tuple(irfs[item_indices[name]] for name in names or self.items)

    def drop_second_dimension(self) -> CalibrationSpec:
        """Return the spec with the same item response functions and no second latent variable.

        Response indicators are dropped too, so that the model has only the study's items.
        """
        has_response_model = self.omitted.uses_second_dimension or isinstance(self.omitted, OmittedIndicator)
        return replace(
            self,
            omitted=OmittedIgnored() if has_response_model else self.omitted,
            dependence=LocalIndependence() if self.dependence.uses_second_dimension else self.dependence,
            behaviour=IgnoreBehaviour() if self.behaviour.uses_second_dimension else self.behaviour,
        )

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        return compute_short_hash(self)


@dataclass(frozen=True)
class ResamplingPlan:
    """How a fit is repeated under the resamples.

    Without `jackknife`, no unit is left out even if linking errors are requested. Only the closed-form
    linking errors use such a plan.
    """

    jackknife: bool = True

    @property
    def needs_associations(self) -> bool:
        """Whether statistics, and so slopes and between-school shares, are computed from the calibration."""
        return self.jackknife


@dataclass(frozen=True)
class PlannedCalibration:
    """One calibration of a run. Those with an equal `spec` share the fit to the full sample."""

    spec: CalibrationSpec
    resampling: ResamplingPlan

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        return compute_short_hash((self.spec.id, self.resampling))


def compute_short_hash(value: object) -> str:
    """Return 12 hex digits of the SHA-256 of `repr(value)`, which must be deterministic."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def plan_calibrations(
    design: StudyDesign, config: UniverseConfig, cycles: list[int], item_mask: BoolArray, *, concurrent: bool
) -> dict[int, PlannedCalibration]:
    """Return the calibration of each of `cycles`, on the items of `item_mask`."""
    cycle_sets = [cycles] if concurrent or config.dif.couples_cycles else [[cycle] for cycle in cycles]
    by_cycle: dict[int, PlannedCalibration] = {}
    for cycle_set in cycle_sets:
        spec = build_calibration_spec(design, config, cycle_set, item_mask, concurrent=concurrent)
        by_cycle |= dict.fromkeys(cycle_set, PlannedCalibration(spec, ResamplingPlan()))
    return by_cycle


def _add_unlinked_items(
    spec: CalibrationSpec, design: StudyDesign, config: UniverseConfig, item_mask: BoolArray
) -> CalibrationSpec:
    """Return `spec` with its adaptive cycles, and with their items outside `item_mask` as unlinked items."""
    is_in_spec = np.isin(design.cycles, spec.cycles)
    is_adaptive = design.is_adaptive & is_in_spec
    is_unlinked = design.is_administered & is_adaptive[:, None] & ~item_mask
    domain_column = spec.build_conditioning_spec(None).domains
    if domain_column:
        # The other domains are separate dimensions, which the population model calibrates.
        domains = np.array(design.items.columns[domain_column])
        is_unlinked &= np.isin(domains, [*domains[item_mask], ""])
    is_fitted = is_unlinked | (design.is_administered & is_in_spec[:, None] & item_mask)
    return replace(
        spec,
        irf=spec.dif.resolve_irf_option(config.irf.canonicalize_for_items(design, is_fitted)),
        omitted=config.omitted.canonicalize_for_items(design, is_fitted),
        not_reached=config.not_reached.canonicalize_for_items(design, is_fitted),
        adaptive_cycles=tuple(compress(design.cycles, is_adaptive)),
        unlinked_items=tuple(compress(design.items.names, is_unlinked.any(axis=0))),
    )


def build_calibration_spec(
    design: StudyDesign, config: UniverseConfig, cycles: list[int], item_mask: BoolArray, *, concurrent: bool
) -> CalibrationSpec:
    """Return the model that fits `cycles` together, with each option in its canonical form for the items."""
    dif = config.dif
    is_fitted = design.is_administered & item_mask & np.isin(np.arange(len(design.cycles)), cycles)[:, None]
    fitted_item_mask = is_fitted.sum(axis=0) > 0
    countries = {country for cycle in cycles for country in design.countries[cycle]}
    spec = CalibrationSpec(
        cycles=tuple(design.cycles[cycle] for cycle in cycles),
        items=tuple(design.items.names[item] for item in np.flatnonzero(fitted_item_mask)),
        merged_items=config.dependence.find_merged_items(design, fitted_item_mask),
        non_calibrating_countries=tuple(sorted(countries - config.calibrate_on.select_countries(design)))
        if dif.estimates_items
        else (),
        concurrent=concurrent and len(cycles) > 1,
        irf=dif.resolve_irf_option(config.irf.canonicalize_for_items(design, is_fitted)),
        omitted=config.omitted.canonicalize_for_items(design, is_fitted),
        not_reached=config.not_reached.canonicalize_for_items(design, is_fitted),
        dif=dif,
        student_weights=config.student_weights,
        item_set=config.item_set if config.item_set.changes_observations else AllItems(),
        dependence=config.dependence,
        behaviour=config.behaviour,
        population=config.population,
        calibration_groups=WholeCountries() if dif.links_countries else config.calibration_groups,
    )
    return _add_unlinked_items(spec, design, config, item_mask) if design.is_adaptive[cycles].any() else spec
