"""The associations of ability with background variables and with the school, under every resample.

Each has a population model of its own: the universe's, extended by that variable or by a school effect. The
results are free of the scale, and leave all other estimates unchanged.

The models are solved without each unit. A replicate takes one Newton step from its parent at the parent's
item parameters, which needs no pass over the responses. With `refit`, it is solved at its own parameters.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from multiverse.arrays import BoolArray, FloatArray, IntArray
from multiverse.errors import ScalingError
from multiverse.irt.latent.between_schools import SchoolSample, estimate_between_school_shares
from multiverse.irt.latent.regression import (
    RegressionDesign,
    RegressionState,
    StudentLikelihoods,
    fit_latent_regression,
)
from multiverse.irt.latent.school_effects import approximate_likelihoods, fit_school_effects
from multiverse.irt.latent.slopes import SlopeModel, reduce_slope_sums
from multiverse.scaling.conditioning.population_model import ConditioningModel
from multiverse.scaling.conditioning.regressors import (
    build_design_matrix,
    encode_numeric,
    standardize_columns,
)
from multiverse.scaling.resamples import ResampledFits
from multiverse.spec.requests import AssociationRequest

# From this count, the students who lack a variable get a residual SD of their own.
_MIN_MISSING_COUNT = 30


class _CountryModel(Protocol):
    """A model of the groups that are the parts of one country."""

    def compute_values(self, parts: list[StudentLikelihoods], weights: list[FloatArray]) -> FloatArray:
        """Return [k, whole group or subgroup, value] under each part's `weights[student, k]`."""


@dataclass(frozen=True)
class _Regression:
    """The regressions of a country's parts on one variable. The values are the standardized slope and R^2."""

    models: list[SlopeModel]

    @staticmethod
    def from_parts(
        designs: list[RegressionDesign], parts: list[StudentLikelihoods], values: list[FloatArray], name: str
    ) -> _Regression:
        known_values = np.concatenate([part_values[~np.isnan(part_values)] for part_values in values])
        center = known_values.mean() if len(known_values) else 0.0
        models = []
        for design, students, part_values in zip(designs, parts, values, strict=True):
            extended_design = _add_variable(design, part_values, students.weights / students.weights.sum())
            state = _require_converged(fit_latent_regression(extended_design, students), name)
            models.append(SlopeModel.from_state(state, part_values - center))
        return _Regression(models)

    def compute_values(self, parts: list[StudentLikelihoods], weights: list[FloatArray]) -> FloatArray:
        sums = np.sum(list(map(SlopeModel.compute_sums, self.models, parts, weights, strict=True)), axis=0)
        return reduce_slope_sums(np.concatenate([sums.sum(axis=1, keepdims=True), sums[:, :-1]], axis=1))


@dataclass(frozen=True)
class _SchoolModel:
    """The two-level model of a country. Its one value is the between-school share.

    The full sample's `states` locate each student's prior given the rest of the school, and the likelihoods
    of every resample are approximated around it. Each subgroup then has school effects of its own.
    """

    states: list[RegressionState]
    schools: IntArray

    @staticmethod
    def from_parts(
        designs: list[RegressionDesign], parts: list[StudentLikelihoods], schools: list[IntArray], name: str
    ) -> _SchoolModel:
        states = []
        for design, students, part_schools in zip(designs, parts, schools, strict=True):
            # Covariates are omitted, since indicators of schools among them would be overfitted.
            subgroup_design = replace(design, location=design.spread)
            state = _require_converged(fit_latent_regression(subgroup_design, students), name)
            school_indices = np.unique(part_schools, return_inverse=True)[1]
            if 1 < school_indices.max() + 1 < len(school_indices):
                state = _require_converged(fit_school_effects(state, school_indices), name)
            states.append(state)
        return _SchoolModel(states, np.concatenate(schools))

    def compute_values(self, parts: list[StudentLikelihoods], weights: list[FloatArray]) -> FloatArray:
        weighted_means, precisions = np.hstack(
            [
                approximate_likelihoods(_transfer_state(state, students), parts[0].mean, parts[0].sd)
                for state, students in zip(self.states, parts, strict=True)
            ]
        )
        levels = np.concatenate([state.design.levels for state in self.states])
        fit_weights = np.concatenate([students.summing_weights / students.weights for students in parts])
        all_weights = np.concatenate(weights)

        def estimate_shares(is_member: BoolArray) -> FloatArray:
            _, schools, sizes = np.unique(self.schools[is_member], return_inverse=True, return_counts=True)
            if not 1 < len(sizes) < len(schools):
                return np.full(all_weights.shape[1], np.nan)
            member_weights = all_weights[is_member]
            # A school's effect correlates with its size, which a random intercept denies.
            log_sizes = standardize_columns(
                np.log(sizes)[schools, None], np.full(len(schools), 1 / len(schools))
            )
            location = np.column_stack([np.ones(len(schools)), log_sizes])
            sample = SchoolSample(weighted_means[is_member], precisions[is_member], schools, location)
            return estimate_between_school_shares(
                sample, member_weights, member_weights * fit_weights[is_member, None]
            )

        masks = [levels >= 0, *(levels == level for level in range(self.states[0].design.level_count - 1))]
        return np.column_stack(list(map(estimate_shares, masks)))[..., None]


def estimate_associations(
    request: AssociationRequest, model: ConditioningModel, resampled: ResampledFits, *, refit: bool
) -> FloatArray:
    """Return [resample, country, whole group or subgroup, value], with NaN where a value is unknown.

    The values are the slope over the SD of ability and R^2 for each of `request.regressors`, and then, if it
    `needs_schools`, the between-school share.
    """
    evaluator, resamples = model.evaluator, resampled.resamples
    country_indices = evaluator.sample.parent_country_indices
    groups_by_country = np.split(
        np.arange(len(country_indices)), np.flatnonzero(np.diff(country_indices)) + 1
    )
    value_count = 2 * len(request.regressors) + request.needs_schools
    values = np.full(
        (len(resamples), len(groups_by_country), model.designs[0].level_count, value_count), np.nan
    )
    evaluate_resample = model.build_resample_evaluator(resampled, refit)
    models_by_country: list[list[_CountryModel]] = []
    is_solved = (resamples.replicate_indices < 0) | refit
    for resample in np.flatnonzero(is_solved & resampled.is_valid).tolist():
        children = np.flatnonzero(~is_solved & (resamples.parents == resample))
        likelihoods = evaluate_resample(resample)
        for country, groups in enumerate(groups_by_country):
            parts = [next(likelihoods)[0] for _ in groups]
            if resample == 0:
                models_by_country.append(list(_iter_country_models(request, model, groups, parts)))
            weights = [
                _collect_weights(model, group, students, resamples.replicate_indices[children])
                for group, students in zip(groups.tolist(), parts, strict=True)
            ]
            with np.errstate(divide="ignore", invalid="ignore"):
                results = [entry.compute_values(parts, weights) for entry in models_by_country[country]]
            values[[resample, *children], country] = np.concatenate(results, axis=-1)
    return values


def _iter_country_models(
    request: AssociationRequest, model: ConditioningModel, groups: IntArray, parts: list[StudentLikelihoods]
) -> Iterator[_CountryModel]:
    sample = model.evaluator.sample
    cycle = sample.sources[sample.cycles[groups[0]]]
    first_group = np.searchsorted(sample.cycles, sample.cycles[groups[0]])
    masks = [cycle.country == group - first_group for group in groups]
    designs, name = [model.designs[group] for group in groups], sample.group_names[groups[0]]
    for column in request.regressors:
        values = cycle.get_numeric_variable(column)
        part_values = [values[mask] for mask in masks]
        yield _Regression.from_parts(designs, parts, part_values, f"'{column}' in {name}")
    if request.needs_schools:
        assert cycle.school is not None, "`check_associations` requires a school column"
        part_schools = [cycle.school[mask] for mask in masks]
        yield _SchoolModel.from_parts(designs, parts, part_schools, f"the school in {name}")


def _collect_weights(
    model: ConditioningModel, group: int, students: StudentLikelihoods, replicates: IntArray
) -> FloatArray:
    """Return [student, k]: the weights of `students`, and then those of `replicates`."""
    weights = students.weights[:, None]
    if not len(replicates):
        return weights
    indices = model.evaluator.members[group].students
    changes = model.evaluator.sample.reweighting.compute_row_changes(
        indices, np.arange(len(indices)), len(indices)
    )
    return np.hstack([weights, weights + changes[:, replicates]])


def _add_variable(
    design: RegressionDesign, values: FloatArray, weight_shares: FloatArray
) -> RegressionDesign:
    """Return `design` with a slope on `values` in each subgroup, and an indicator of a missing value."""
    encoded, is_missing = encode_numeric(values, weight_shares), np.isnan(values)
    interactions = [encoded * (design.levels == level)[:, None] for level in np.unique(design.levels)]
    spread_blocks = [design.spread, is_missing[:, None] * float(is_missing.sum() >= _MIN_MISSING_COUNT)]
    return replace(
        design,
        location=build_design_matrix([design.location, *interactions], weight_shares),
        spread=build_design_matrix(spread_blocks, weight_shares),
    )


def _transfer_state(state: RegressionState, students: StudentLikelihoods) -> RegressionState:
    """Return `state` with the likelihoods of `students`, and its priors rescaled to their mean and SD."""
    sd_ratio = students.sd / state.students.sd
    rescaled = replace(
        students,
        school_means=sd_ratio * state.students.school_means,
        school_variances=sd_ratio**2 * state.students.school_variances,
    )
    return RegressionState(state.design, rescaled, state.coefficients)


def _require_converged(state: RegressionState | None, subject: str) -> RegressionState:
    if state is None:
        raise ScalingError(f"The regression of ability on {subject} did not converge.")
    return state
