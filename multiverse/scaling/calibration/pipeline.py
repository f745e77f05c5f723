"""The calibration stage: score, fit, resample and condition."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from multiverse.arrays import FloatArray, IntArray
from multiverse.data.study import Cycle, Items
from multiverse.irt.estimation.em import Fit
from multiverse.irt.model import Parameters
from multiverse.scaling.calibration.assembly import ConditionedPosteriors, build_calibration
from multiverse.scaling.calibration.design_effects import compute_replicate_trace
from multiverse.scaling.calibration.fitting import fit_full_sample
from multiverse.scaling.calibration.merging import merge_parts
from multiverse.scaling.calibration.other_domains import add_other_domains
from multiverse.scaling.calibration.resampling import Resampler
from multiverse.scaling.calibration.result import Associations, Calibration
from multiverse.scaling.calibration.scoring import prepare_sample
from multiverse.scaling.calibration.spec import CalibrationSpec, PlannedCalibration, ResamplingPlan
from multiverse.scaling.conditioning.associations import estimate_associations
from multiverse.scaling.conditioning.population_model import ConditioningModel
from multiverse.scaling.conditioning.regressors import build_regression_designs, get_subgroup_levels
from multiverse.scaling.options.calibration_groups import WholeCountries
from multiverse.scaling.resamples import ResampledFits, build_resamples
from multiverse.scaling.sample import Sample
from multiverse.spec.requests import NO_ASSOCIATIONS, AssociationRequest, ErrorRequest

FOLD_COUNT = 5


def calibrate(
    planned: PlannedCalibration,
    items: Items,
    cycles: list[Cycle],
    errors: ErrorRequest,
    fold_seed: int | None = None,
    by: str | None = None,
    associations: AssociationRequest = NO_ASSOCIATIONS,
) -> Calibration:
    """Fit the `planned` model to its `cycles`, with the subgroups of the column `by` in the population model.

    With a `fold_seed`, also compute the likelihoods of held-out schools.
    """
    return calibrate_for_plans(
        planned.spec, [planned.resampling], items, cycles, errors, fold_seed, by, associations
    )[0]


def calibrate_for_plans(
    spec: CalibrationSpec,
    plans: Sequence[ResamplingPlan],
    items: Items,
    cycles: list[Cycle],
    errors: ErrorRequest,
    fold_seed: int | None,
    by: str | None,
    associations: AssociationRequest = NO_ASSOCIATIONS,
) -> list[Calibration]:
    """Return one calibration of `spec` for each of `plans`. They share the fit to the full sample."""
    sample = prepare_sample(spec, items, cycles)
    full_fit = fit_full_sample(spec, sample, cycles)

    refit = errors.refit or spec.needs_refits
    resampler = Resampler(
        full_fit.fits, full_fit.sample.reweighting, full_fit.item_units, refit, sample.is_indicator
    )
    population_model = None
    if spec.build_conditioning_spec(by).is_requested:
        population_model = build_population_model(spec, full_fit.sample, full_fit.fits[-1], by)
    held_out = _cross_validate(resampler, population_model, cycles, fold_seed)
    replicate_trace = compute_replicate_trace(full_fit.fits, resampler.compute_trace_terms(), cycles)

    calibrations = []
    for plan in plans:
        resamples = build_resamples(cycles, full_fit.selected_item_units if plan.jackknife else (), errors)
        resampled = resampler.fit_resamples(resamples)
        conditioned = _condition_posteriors(population_model, resampled, cycles[0], errors)
        calibration = build_calibration(spec, full_fit, resampled, conditioned, held_out, replicate_trace)
        if spec.calibration_groups != WholeCountries():
            countries = tuple((country, cycle.name) for cycle in cycles for country in cycle.countries)
            calibration = merge_parts(calibration, sample.parent_country_indices, countries)
        if associations and plan.needs_associations:
            model = population_model or build_population_model(spec, full_fit.sample, full_fit.fits[-1], by)
            values = estimate_associations(associations, model, resampled, refit=errors.refit)
            calibration = replace(
                calibration,
                associations=Associations(associations.regressors, associations.needs_schools, values),
            )
        calibrations.append(calibration)
    return calibrations


def build_population_model(
    spec: CalibrationSpec, sample: Sample, last_fit: Fit, by: str | None
) -> ConditioningModel:
    """Return the latent regressions that follow `last_fit`, which is a fit to `sample`."""
    conditioning = spec.build_conditioning_spec(by)
    designs = build_regression_designs(conditioning, sample)
    if conditioning.domains:
        designs = add_other_domains(designs, conditioning.domains, spec, sample)
    return ConditioningModel.from_fit(conditioning, sample, last_fit, designs)


def restore_last_fit(sample: Sample, calibration: Calibration) -> Fit:
    """Rebuild the last fit of `calibration` on `sample` from its stored parameters, without iterating."""
    set_indices, item_parameters, group_parameters = calibration.last_fit
    scales = calibration.item_parameters.scales[sample.parent_country_indices]
    problem = sample.build_problem(scales, has_group_parameters=set_indices.max() >= set_indices.shape[1])
    model = replace(problem.model, parameter_sets=set_indices, has_fixed_items=True, unlinked_set_count=0)
    problem = problem.replace_model(model)
    parameters = Parameters(item_parameters, group_parameters)
    return Fit(problem, parameters, calibration.posteriors.nodes, 0, np.ones(1, bool))


def _condition_posteriors(
    model: ConditioningModel | None, resampled: ResampledFits, first_cycle: Cycle, errors: ErrorRequest
) -> ConditionedPosteriors | None:
    if model is None:
        return None
    sums, is_valid = model.fit_resamples(resampled, refit=errors.refit)
    subgroups = get_subgroup_levels(model.evaluator.conditioning, first_cycle)[0]
    return ConditionedPosteriors(model, subgroups, sums, is_valid)


def _cross_validate(
    resampler: Resampler, model: ConditioningModel | None, cycles: list[Cycle], fold_seed: int | None
) -> FloatArray:
    """Return [held-out log-likelihood or weight, student], or an empty array without a `fold_seed`."""
    if fold_seed is None:
        return np.empty(0, np.float32)
    evaluate = model.compute_held_out_likelihoods if model and model.has_likelihood else None
    log_likelihoods = resampler.compute_held_out_likelihoods(_assign_folds(cycles, fold_seed), evaluate)
    return np.array([log_likelihoods, resampler.reweighting.weights], np.float32)


def _assign_folds(cycles: list[Cycle], seed: int) -> IntArray:
    """Assign each country's schools to balanced cross-validation folds at random; return [student]."""
    folds = []
    for cycle in cycles:
        assert cycle.school is not None, "cross-validation requires a school column; the plan validates this"
        first_schools = np.full(len(cycle.countries), cycle.school.max())
        np.minimum.at(first_schools, cycle.country, cycle.school)
        blocks, block_offsets = np.divmod(cycle.school - first_schools[cycle.country], FOLD_COUNT)
        permutations = np.random.default_rng(seed).random((blocks.max() + 1, FOLD_COUNT)).argsort(axis=1)
        folds.append(permutations[blocks, block_offsets])
    return np.concatenate(folds)
