"""The options that give each student a second latent variable beside ability."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Gt, Le

from multiverse.arrays import IntArray
from multiverse.data.study import NOT_REACHED, OMITTED
from multiverse.errors import SpecError, format_list
from multiverse.irt.irf import nuisance_models
from multiverse.irt.latent.distribution import SecondVariable
from multiverse.irt.response_times.model import ResponseTimes, TimedOmission
from multiverse.irt.response_times.population import SpeedPopulation
from multiverse.scaling.conditioning_spec import ConditioningSpec
from multiverse.scaling.options.behaviour import BehaviourOption
from multiverse.scaling.options.dependence import DependenceOption
from multiverse.scaling.options.item_sets import ItemsByPosition
from multiverse.scaling.options.scoring import OmittedOption
from multiverse.scaling.sample import Sample
from multiverse.scaling.study_design import StudyDesign

if TYPE_CHECKING:
    from multiverse.scaling.universe_config import UniverseConfig


def _build_nodes(low: float, high: float, count: int) -> tuple[float, ...]:
    return tuple(np.linspace(low, high, count).tolist())


PROPENSITY = SecondVariable("propensity", _build_nodes(-8, 8, 21), typical_sd=1.5, is_centered=True)
DECLINE = SecondVariable("decline", _build_nodes(-3, 2, 11), typical_sd=0.5)
LOG_ALPHA = SecondVariable("log_alpha", _build_nodes(-1.2, 1.2, 7), typical_sd=0.3, has_location=False)
TESTLET_NODES = _build_nodes(-4.2, 4.2, 13)
_MAX_CODES = 255
_MIN_RESPONSE_TIME = 1.0  # seconds; clocks that count whole seconds give times of 0


@dataclass(frozen=True)
class OmittedPropensity(OmittedOption):
    """Responding follows a Rasch model of a second latent variable, which correlates with ability."""

    name = "propensity"
    uses_second_dimension: ClassVar[bool] = True
    changes_observations: ClassVar[bool] = True
    scored = False

    def transform_sample(self, sample: Sample) -> Sample:
        return _add_omission_model(sample, nuisance_models.OmissionModel, delta=0.0)


@dataclass(frozen=True)
class OmittedMislevyWu(OmittedPropensity):
    """As propensity, and responding also depends on whether the answer would have been right."""

    name = "mislevy-wu"
    delta: Annotated[
        Literal["estimated"] | Annotated[float, Ge(-20), Le(20)],
        "What a right answer adds to the log odds of omitting. If estimated, each format has its own.",
    ] = "estimated"

    def transform_sample(self, sample: Sample) -> Sample:
        if self.delta != "estimated":
            return _add_omission_model(sample, nuisance_models.OmissionModel, delta=self.delta)
        sample = _add_omission_model(sample, nuisance_models.OmissionModel, delta=None)
        is_multiple_choice = sample.items.multiple_choice
        if is_multiple_choice is None:
            formats = np.zeros_like(sample.item_indices)
        else:
            formats = is_multiple_choice[sample.item_indices].astype(int)
        return replace(sample, scored=replace(sample.scored, ties=formats))


@dataclass(frozen=True)
class OmittedSpeedModel(OmittedPropensity):
    """As propensity, with the response times: a student has a speed of answering, and one of omitting."""

    name = "speed-omission"

    def validate(self, design: StudyDesign) -> None:
        has_untimed_omissions = design.has_omitted.any(axis=1) & ~design.has_times.any(axis=1)
        if has_untimed_omissions.any() or not design.has_times.any():
            cycles = format_list(
                np.array(design.cycles)[has_untimed_omissions if has_untimed_omissions.any() else ...]
            )
            cycle_clause = f" for {cycles}" if len(design.cycles) > 1 else ""
            raise SpecError(
                f"'speed-omission' needs response times{cycle_clause}: "
                "name their columns with `times` in `data`."
            )

    def transform_sample(self, sample: Sample) -> Sample:
        times = sample.gather_item_values(lambda cycle: cycle.times, np.nan)
        responses = sample.gather_item_values(lambda cycle: cycle.responses, NOT_REACHED)
        is_timed = (responses >= 0) | (responses == OMITTED)
        log_times = np.where(is_timed, np.log(np.maximum(times, _MIN_RESPONSE_TIME)), np.nan)
        sample = _add_omission_model(sample, TimedOmission)
        population = SpeedPopulation(sample.population.is_skewed, sample.population.second_variable)
        return replace(
            sample, scored=replace(sample.scored, auxiliary=ResponseTimes(log_times)), population=population
        )


def _add_omission_model(
    sample: Sample, model_type: type[nuisance_models.OmissionModel], **fields: Any
) -> Sample:
    """Recode omitted and not-reached responses, and add the response propensity as second variable."""
    responses, codes = sample.gather_item_values(lambda cycle: cycle.responses, 0), sample.scored.codes
    omitted_codes = sample.scored.max_scores[:, None].astype(codes.dtype) + 2
    codes = np.where(
        responses == OMITTED,
        omitted_codes,
        np.where(responses == NOT_REACHED, codes * (omitted_codes + 1), codes),
    )
    return _add_second_variable(
        _add_nuisance_model(sample, model_type, PROPENSITY.values, codes, **fields), PROPENSITY
    )


@dataclass(frozen=True)
class DeclineBehaviour(BehaviourOption):
    """Each student's performance changes along the booklet, and ability is that at its start."""

    name = "decline"
    uses_second_dimension = True

    def validate(self, design: StudyDesign) -> None:
        cycles = np.array(design.cycles)
        has_no_positions = np.array(design.last_positions) == 0
        if has_no_positions.any():
            raise SpecError(
                "'decline' needs the position of each item in each booklet, from `booklets` in `data`, "
                f"which is missing for {format_list(cycles[has_no_positions])}."
            )
        is_unrotated = ~design.is_rotated.any(axis=1)
        if is_unrotated.any():
            raise SpecError(
                "'decline' is confounded with item difficulty unless some item stands at two positions, "
                f"and none does in {format_list(cycles[is_unrotated])}."
            )
        if max(design.last_positions) * (design.items.max_scores.max() + 2) > _MAX_CODES:
            raise SpecError("'decline' has too many positions: give those of clusters, not of single items.")

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        return "one position shows no decline" if isinstance(config.item_set, ItemsByPosition) else None

    def transform_sample(self, sample: Sample) -> Sample:
        """Encode the booklet position in each response code. A response of unknown position is not scored."""
        positions = sample.gather_item_values(lambda cycle: cycle.positions, 0).astype(np.int16)
        position_count, codes = max(2, int(positions.max())), sample.scored.codes
        category_counts = sample.scored.max_scores[:, None].astype(np.int16) + 1
        position_codes = np.where(
            codes > category_counts,
            position_count * category_counts + positions,
            codes + (positions - 1) * category_counts,
        )
        position_codes *= (codes > 0) & (positions > 0)
        position_codes = position_codes.astype(np.min_scalar_type(position_codes.max()))
        return _add_second_variable(
            _add_nuisance_model(
                sample,
                nuisance_models.PerformanceDecline,
                DECLINE.values,
                position_codes,
                positions=position_count,
            ),
            DECLINE,
        )


@dataclass(frozen=True)
class PersonFitBehaviour(BehaviourOption):
    """Erratic students count for less: by a latent factor on every item's logit, or by weights."""

    name = "person-fit"
    method: Annotated[
        Literal["latent", "weights"], "A factor in the model, or weights on the posteriors of misfits."
    ] = "latent"
    cutoff: Annotated[float, Gt(0), "With weights, a student counts for less if lz* is below minus this."] = (
        1.645
    )

    @property
    def uses_second_dimension(self) -> bool:  # type: ignore[override]
        return self.method == "latent"

    def validate(self, design: StudyDesign) -> None:
        if self.method == "latent" and self != PersonFitBehaviour():
            raise SpecError("The `cutoff` of 'person-fit' needs `method: weights`.")

    def configure_conditioning(self, conditioning: ConditioningSpec) -> ConditioningSpec:
        return replace(conditioning, misfit_cutoff=self.cutoff) if self.method == "weights" else conditioning

    def find_incompatibility(self, config: UniverseConfig) -> str | None:
        if self.method == "weights":
            conflicts = [option.name for option in config.options if option.uses_second_dimension]
            return (
                f"lz* needs item curves of ability alone, which {conflicts[0]} lacks" if conflicts else None
            )
        irf = config.irf
        return (
            f"{irf.name} items have no slope for a student's factor to act on"
            if irf.requires_curve_linking
            else None
        )

    def transform_sample(self, sample: Sample) -> Sample:
        if self.method == "weights":
            return sample
        return _add_second_variable(
            _add_nuisance_model(
                sample, nuisance_models.PersonDiscrimination, LOG_ALPHA.values, sample.scored.codes
            ),
            LOG_ALPHA,
        )


@dataclass(frozen=True)
class TestletDependence(DependenceOption):
    """Each unit has a latent variable of its own, which its items share."""

    __test__ = False  # pytest would collect the class by its name
    name = "testlet"
    uses_second_dimension = True

    def transform_sample(self, sample: Sample) -> Sample:
        units = np.unique(np.array(sample.items.units)[sample.item_indices], return_inverse=True)[1]
        sample = _add_nuisance_model(sample, nuisance_models.TestletModel, TESTLET_NODES, sample.scored.codes)
        return replace(sample, scored=replace(sample.scored, ties=units, has_testlets=True))


def _add_nuisance_model(
    sample: Sample,
    model_type: type[nuisance_models.NuisanceModel],
    second_nodes: tuple[float, ...],
    codes: IntArray,
    **fields: Any,
) -> Sample:
    """Return `sample` with the response `codes`, and each item response function wrapped in `model_type`."""
    irfs = tuple(model_type.wrap_irf(irf, second_nodes, **fields) for irf in sample.irfs)
    category_counts = np.array([irf.category_count for irf in irfs])
    scored = replace(
        sample.scored, codes=codes, categories=category_counts, condition_count=irfs[0].condition_count
    )
    return replace(sample, irfs=irfs, scored=scored)


def _add_second_variable(sample: Sample, second_variable: SecondVariable) -> Sample:
    return replace(sample, population=replace(sample.population, second_variable=second_variable))
